//! A few numbers for each job, which become series only when they are scraped. So a job's series go with it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::records::JobRecord;
use crate::context::{Fault, Report};
use crate::ledger::PeriodState;
use crate::sync::lock;

const SECONDS: [f64; 5] = [0.1, 1.0, 10.0, 60.0, 600.0];

#[derive(Debug, Default)]
pub(super) struct Metrics {
    pub jobs: BTreeMap<String, JobMetrics>,
    pub config_problems: usize,
    pub alerts_queued: u64,
    pub events_queued: u64,
}

#[derive(Debug)]
struct Durations(Histogram);

impl Default for Durations {
    fn default() -> Self {
        Self(Histogram::new(SECONDS))
    }
}

#[derive(Debug, Default)]
pub(super) struct JobMetrics {
    /// Loaded, rejected, filtered and removed.
    rows: [u64; 4],
    bytes: u64,
    loads: u64,
    drift: u64,
    errors: BTreeMap<Fault, u64>,
    recipe_errors: BTreeMap<String, u64>,
    durations: Durations,
    files_loaded: u64,
    files_held: u64,
    files_waiting: u64,
    files_failed: u64,
    is_failing: bool,
    last_success: Option<Timestamp>,
    last_load: Option<Timestamp>,
    expected: Option<Expected>,
}

#[derive(Debug)]
struct Expected {
    missing: u64,
    last: Option<PeriodState>,
    next_deadline: Option<Timestamp>,
}

impl JobMetrics {
    /// Takes in what the ledger knows, which outlasts a restart.
    pub fn recall(&mut self, record: &JobRecord) {
        let state = &record.state;
        (self.last_success, self.last_load) = (state.last_good_poll, state.last_loaded);
        self.is_failing = state.last_run.as_ref().is_some_and(|run| run.error.is_some());
        (self.files_held, self.files_loaded) = (record.held.len() as u64, state.totals.0);
        let now = Timestamp::now();
        let past = record.periods.iter().filter(|period| period.deadline <= now).map(|period| period.state);
        self.expected = record.next_deadline.map(|next| Expected {
            missing: record.missing.len() as u64,
            last: past.into_iter().find(|state| *state != PeriodState::Pending),
            next_deadline: Some(next),
        });
    }

    pub fn count(&mut self, report: &Report) {
        let rows = [report.rows, report.rows_rejected, report.rows_filtered, report.rows_removed];
        self.rows.iter_mut().zip(rows).for_each(|(total, count)| *total += count);
        self.bytes += report.bytes;
        self.loads += report.files_loaded as u64;
        self.drift += report.drift.len() as u64;
        report.counters.iter().for_each(|(name, count)| *self.recipe_errors.entry(name.clone()).or_default() += count);
        if report.was_stopped() {
            return;
        }
        self.durations.0.observe(report.seconds);
        (self.files_waiting, self.files_failed) = (report.files_waiting as u64, report.failed.len() as u64);
        self.is_failing = report.has_failed();
        if self.is_failing {
            *self.errors.entry(report.fault.unwrap_or(Fault { stage: "run", kind: "other" })).or_default() += 1;
        }
    }
}

/// The values of a family's labels besides `job_name`, and its number.
type Series<'a> = Vec<(Vec<&'a str>, u64)>;
type Family = (&'static str, MetricType, &'static [&'static str], &'static str, fn(&JobMetrics) -> Series);

fn one<'a>(value: impl Into<u64>) -> Series<'a> {
    vec![(Vec::new(), value.into())]
}

fn each<'a, const N: usize>(labels: [&'a str; N], values: [u64; N]) -> Series<'a> {
    labels.into_iter().map(|label| vec![label]).zip(values).collect()
}

fn time<'a>(time: Option<Timestamp>) -> Series<'a> {
    one(time.map_or(0, |time| time.as_second().unsigned_abs()))
}

const FAMILIES: [Family; 13] = [
    ("ingestd_rows", Counter, &["outcome"], "Rows, by what became of them.", |job| {
        each(["loaded", "rejected", "filtered", "removed"], job.rows)
    }),
    ("ingestd_read_bytes", Counter, &[], "Bytes of the files that loaded.", |job| one(job.bytes)),
    ("ingestd_loaded_files", Counter, &[], "Files that loaded.", |job| one(job.loads)),
    ("ingestd_drift", Counter, &[], "Changes of the columns.", |job| one(job.drift)),
    ("ingestd_errors", Counter, &["stage", "kind"], "Polls that failed.", |job| {
        job.errors.iter().map(|(fault, count)| (vec![fault.stage, fault.kind], *count)).collect()
    }),
    ("ingestd_recipe_errors", Counter, &["metric"], "What send-to-error steps counted.", |job| {
        job.recipe_errors.iter().map(|(name, count)| (vec![name.as_str()], *count)).collect()
    }),
    ("ingestd_files", Gauge, &["state"], "Files in each state now.", |job| {
        each(
            ["loaded", "held", "waiting", "failed"],
            [job.files_loaded, job.files_held, job.files_waiting, job.files_failed],
        )
    }),
    ("ingestd_job_failing", Gauge, &[], "1 if the last poll failed.", |job| one(job.is_failing)),
    ("ingestd_last_success_timestamp_seconds", Gauge, &[], "The last good poll, or 0.", |job| time(job.last_success)),
    ("ingestd_last_load_timestamp_seconds", Gauge, &[], "The last load, or 0.", |job| time(job.last_load)),
    ("ingestd_missing_deliveries", Gauge, &[], "Periods that are missing and still waited for.", |job| {
        job.expected.iter().flat_map(|expected| one(expected.missing)).collect()
    }),
    ("ingestd_last_delivery", Gauge, &["state"], "1 for the state of the last period that was judged.", |job| {
        let states = [PeriodState::OnTime, PeriodState::Late, PeriodState::Missing];
        let flags = |expected: &Expected| states.map(|state| u64::from(expected.last == Some(state)));
        job.expected.iter().flat_map(|expected| each(["on_time", "late", "missing"], flags(expected))).collect()
    }),
    ("ingestd_next_deadline_timestamp_seconds", Gauge, &[], "The next deadline.", |job| {
        job.expected.iter().flat_map(|expected| time(expected.next_deadline)).collect()
    }),
];

#[derive(Debug)]
struct Scrape(Arc<Mutex<Metrics>>);

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let metrics = lock(&self.0);
        for (name, kind, keys, help, series) in FAMILIES {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (job, numbers) in &metrics.jobs {
                for (values, number) in series(numbers) {
                    let labels: Vec<_> =
                        [("job_name", &**job)].into_iter().chain(keys.iter().copied().zip(values)).collect();
                    let mut metric = family.encode_family(&labels)?;
                    match kind {
                        Counter => metric.encode_counter::<NoLabelSet, _, u64>(&number, None)?,
                        _ => metric.encode_gauge(&number)?,
                    }
                }
            }
        }
        let mut family = encoder.encode_descriptor(
            "ingestd_run_duration_seconds",
            "How long polls took.",
            None,
            MetricType::Histogram,
        )?;
        for (job, numbers) in &metrics.jobs {
            numbers.durations.0.encode(family.encode_family(&[("job_name", job.as_str())])?)?;
        }
        for (name, help, number) in [
            ("ingestd_config_problems", "Config files that cannot be taken in.", metrics.config_problems as u64),
            ("ingestd_alerts_queued", "Alerts that their webhook has not taken yet.", metrics.alerts_queued),
            ("ingestd_events_queued", "Events that [on_load] has not taken yet.", metrics.events_queued),
        ] {
            encoder.encode_descriptor(name, help, None, Gauge)?.encode_gauge(&number)?;
        }
        Ok(())
    }
}

pub(super) fn text(metrics: &Arc<Mutex<Metrics>>) -> Result<String, fmt::Error> {
    let (mut registry, mut body) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape(metrics.clone())));
    prometheus_text::encode(&mut body, &registry).map(|()| body)
}
