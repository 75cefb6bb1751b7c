//! `[limits]` of `ingestd.toml`: how the daemon's jobs share the machine.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::keys::table;
use super::section::Section;
use super::{shapes, units};

/// Each run has a thread from the runtime's pool of 512, and needs others of them for its files.
const MOST_RUNS: usize = 256;
const LEAST_MEMORY: u64 = 64_000_000;
const LONGEST: Duration = Duration::from_secs(24 * 3600);

table! {
    /// How the jobs of `serve` [share the machine](service.md#limits-and-fairness).
    LimitKeys "`[limits]`" {
        /// How many jobs poll or load at once, up to 256.
        MAX_RUNS: NonZeroUsize = Default("16"),
        /// How many of those use one server or bucket, as source or sink. Each opens up to `connections`.
        MAX_RUNS_PER_HOST: NonZeroUsize = Default("4"),
        /// The memory that loads share, by an estimate from their files' sizes.
        MAX_MEMORY: shapes::Size = Default("\"1GiB\""),
        /// The longest pause between the tries of a failing job.
        MAX_BACKOFF: shapes::Duration = Default("\"5m\""),
        /// The most by which a run is moved at random. It is never more than a tenth of the job's period.
        JITTER: shapes::Duration = Default("\"10s\""),
        /// How long a stop waits for the loads that are under way.
        DRAIN: shapes::Duration = Default("\"20s\""),
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub max_runs: usize,
    pub max_runs_per_host: usize,
    pub max_memory: u64,
    pub max_backoff: Duration,
    pub jitter: Duration,
    pub drain: Duration,
}

impl Limits {
    /// The shortest and the longest pause after so many failures in a row.
    pub fn backoff(&self, failures: u32) -> (Duration, Duration) {
        let longest = Duration::from_secs(2 << failures.saturating_sub(1).min(24)).min(self.max_backoff);
        (longest * 3 / 4, longest)
    }
}

pub(super) fn read(section: &mut Section) -> Limits {
    let runs = |count: NonZeroUsize| match count.get() {
        count @ ..=MOST_RUNS => Ok(count),
        _ => Err(format!("this is too many; write at most {MOST_RUNS}")),
    };
    let memory = |text| match units::size(text)? {
        ..LEAST_MEMORY => Err("no load fits in this; write at least \"64MB\"".to_owned()),
        bytes => Ok(bytes),
    };
    let time = |text| match units::duration(text)? {
        time if time > LONGEST => Err("this is too long; write at most \"24h\"".to_owned()),
        time => Ok(time),
    };
    let pause = |text| match time(text)? {
        Duration::ZERO => Err("a failing job needs a pause; write one such as \"1s\"".to_owned()),
        pause => Ok(pause),
    };
    Limits {
        max_runs: section.parse(LimitKeys::MAX_RUNS, runs).unwrap_or_default(),
        max_runs_per_host: section.parse(LimitKeys::MAX_RUNS_PER_HOST, runs).unwrap_or_default(),
        max_memory: section.parse(LimitKeys::MAX_MEMORY, memory).unwrap_or_default(),
        max_backoff: section.parse(LimitKeys::MAX_BACKOFF, pause).unwrap_or_default(),
        jitter: section.parse(LimitKeys::JITTER, time).unwrap_or_default(),
        drain: section.parse(LimitKeys::DRAIN, time).unwrap_or_default(),
    }
}
