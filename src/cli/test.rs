//! `test`: jobs on their sample files.

use std::path::{Path, PathBuf};

use serde_json::json;
use tracing::debug;

use super::args::Test;
use super::jobs::{Loaded, with_jobs_of_templates};
use super::terminal::{print, print_json, printable, shortened};
use super::{App, Failure, Result};
use crate::config::Job;
use crate::decode::Note;
use crate::diagnostic::{Code, Diagnostic, Problem, by_cause, some_of};
use crate::explore::{self, Difference, TestCase, TestResult};
use crate::values::counted;

const MOST_SHOWN: usize = 20;
const MOST_IN_JSON: usize = 1000;
const LONGEST_SHOWN: usize = 300;

/// `tests/STEM` beside the job's file, or beside its folder if that is `jobs`.
fn usual_folder(job: &Job) -> PathBuf {
    let folder = job.path.with_file_name("");
    let top = if folder.ends_with("jobs") { folder.with_file_name("") } else { folder };
    let here = std::env::current_dir().unwrap_or_default();
    top.strip_prefix(here).unwrap_or(&top).join("tests").join(job.path.file_stem().unwrap_or_default())
}

impl App {
    pub fn test(&self, test: &Test) -> Result {
        let mut jobs = self.load_jobs(&with_jobs_of_templates(&test.jobs))?;
        jobs.dedup_by(|next, first| next.job.is_fellow_of(&first.job));
        if jobs.len() != 1 && test.input.is_some() {
            return Err(Failure::Usage("--input and --expect are for one job; give its file".into()));
        }
        let (mut passed, mut failed, mut untested) = (0, 0, Vec::new());
        for Loaded { job, settings, .. } in &jobs {
            let folder = usual_folder(job);
            if jobs.len() > 1 && !folder.exists() {
                untested.push(&*job.name);
                continue;
            }
            let usual = Some(folder.join("expected.csv")).filter(|file| file.exists());
            let case = TestCase {
                input: test.input.clone().unwrap_or_else(|| folder.join("input")),
                expect: test.expect.clone().or(usual).unwrap_or_else(|| folder.join("expected.jsonl")),
                at: test.when.request(job)?.at,
                ignored: &test.ignore,
                update: test.update,
            };
            let result = explore::test(job, &self.context(settings.clone()), &case).map_err(|error| error.diagnostic());
            for Note::Info(note) | Note::Warning(note) in result.iter().flat_map(|result| &result.notes) {
                debug!("{}: {note}", job.name);
            }
            match &result {
                _ if self.global.json => show_json(&job.name, &result),
                Ok(result) => describe(&job.name, result, &case.expect).iter().for_each(|line| print(printable(line))),
                Err(error) => print(printable(&format!("{}: FAILED; {error}", job.name))),
            }
            *(if result.is_ok_and(|result| result.is_ok()) { &mut passed } else { &mut failed }) += 1;
        }
        if self.global.json {
            untested.iter().for_each(|job| print_json(&json!({ "job": job, "ok": null })));
        } else if jobs.len() > 1 {
            let names = if untested.is_empty() { String::new() } else { format!(": {}", some_of(&untested)) };
            print(printable(&format!("{passed} passed, {failed} failed, {} without samples{names}", untested.len())));
        }
        match (passed, failed) {
            (0, 0) => Err(Failure::Failed("no job was tested; put a job's sample files in tests/JOB/input".into())),
            (_, 0) => Ok(()),
            _ => Err(Failure::Reported),
        }
    }
}

fn show_json(job: &str, result: &std::result::Result<TestResult, Diagnostic>) {
    #[derive(serde::Serialize)]
    struct Line<'a> {
        job: &'a str,
        ok: bool,
        written: bool,
        files: usize,
        rows: usize,
        rows_rejected: u64,
        rows_filtered: u64,
        passed_over: &'a [String],
        held: &'a [Problem],
        difference_count: usize,
        differences: &'a [Difference],
        error: Option<String>,
        code: Option<Code>,
    }
    let (nothing, error) = (TestResult::default(), result.as_ref().err());
    let result = result.as_ref().unwrap_or(&nothing);
    print_json(&Line {
        job,
        ok: error.is_none() && result.is_ok(),
        written: result.is_written,
        files: result.files,
        rows: result.rows,
        rows_rejected: result.rows_rejected,
        rows_filtered: result.rows_filtered,
        passed_over: &result.passed_over,
        held: &result.held,
        difference_count: result.differences.len(),
        differences: &result.differences[..result.differences.len().min(MOST_IN_JSON)],
        error: error.map(ToString::to_string),
        code: error.map(|error| error.code),
    });
}

fn describe(job: &str, result: &TestResult, expect: &Path) -> Vec<String> {
    let count = result.differences.len();
    let verdict = match result.held.len() {
        0 if result.is_written => format!("wrote {}", expect.display()),
        0 if count == 0 => "ok".to_owned(),
        0 => format!("FAILED, with {} from {}", counted(count, "difference"), expect.display()),
        held => format!("FAILED, with {} held", counted(held, "file")),
    };
    let mut heading =
        format!("{job}: {verdict}; {} from {}", counted(result.rows, "row"), counted(result.files, "file"));
    for (count, what) in [(result.rows_rejected, "rejected"), (result.rows_filtered, "filtered")] {
        heading.extend((count > 0).then(|| format!(", {count} {what}")));
    }
    let passed_over = some_of(&Vec::from_iter(result.passed_over.iter().map(String::as_str)));
    heading.extend((!passed_over.is_empty()).then(|| format!("; passed over {passed_over}")));

    let mut lines: Vec<_> = by_cause(&result.held).iter().map(|alike| alike.line(" is held")).collect();
    lines.extend(result.differences.iter().take(MOST_SHOWN).map(describe_difference));
    lines.extend((count > MOST_SHOWN).then(|| format!("and {} more", count - MOST_SHOWN)));
    lines.extend(result.first_rejects.iter().filter(|_| count > 0 || result.is_written).cloned());
    [heading].into_iter().chain(lines.iter().map(|line| format!("  {line}"))).collect()
}

fn describe_difference(difference: &Difference) -> String {
    let short = |value: &serde_json::value::RawValue| shortened(value.get(), LONGEST_SHOWN);
    match difference {
        Difference::MissingColumn { column } => format!("- column {column:?} is missing"),
        Difference::UnexpectedColumn { column } => format!("+ column {column:?} is not expected"),
        Difference::MissingRow { line, row } => format!("- line {line} is missing: {}", short(row)),
        Difference::UnexpectedRow { file, row } => format!("+ a row from {file} is not expected: {}", short(row)),
        Difference::ChangedRow { line, file, cells } => {
            let cells = cells
                .iter()
                .map(|own| format!("{} is {}, not {}", own.column, short(&own.found), short(&own.expected)));
            format!("~ line {line}, from {file}: {}", Vec::from_iter(cells).join("; "))
        }
    }
}
