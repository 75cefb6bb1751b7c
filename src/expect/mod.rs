//! Expected deliveries: which period each file counts for, and how each period went. No I/O and no clock.

mod assign;
mod judge;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use croner::Cron;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

pub use judge::judge;

/// A server's clock may be wrong, but a file that a poll has seen before the deadline was on time.
const LAST_CALL: SignedDuration = SignedDuration::from_mins(1);
const QUICKEST_LOOK: SignedDuration = SignedDuration::from_secs(10);
const SLOWEST_LOOK: SignedDuration = SignedDuration::from_mins(15);

/// A job's `[expect]`.
#[derive(Clone, Debug)]
pub struct Expect {
    pub by: Cron,
    pub zone: TimeZone,
    pub files: u64,
    pub min_rows: u64,
    pub except_dates: BTreeSet<Date>,
    /// Named groups with their values. Every combination must have a file.
    pub each: Vec<(String, Vec<String>)>,
    pub give_up_after: Duration,
    /// Changed bytes under a loaded name add rows, rather than replace them.
    pub appends: bool,
}

impl Expect {
    /// With excepted dates, whose files must not count for another day. Nearest first.
    fn times_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let next = |time: &Timestamp| {
            let whole_second = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
            let next = self.by.find_next_occurrence(&whole_second, false).ok()?.timestamp();
            (next > *time).then_some(next)
        };
        std::iter::successors(next(&time), next)
    }

    fn times_before(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let previous = |time: &Timestamp| {
            let previous = self.by.find_previous_occurrence(&time.to_zoned_datetime(self.zone.clone()), false);
            Some(previous.ok()?.timestamp()).filter(|previous| previous < time)
        };
        std::iter::successors(previous(&time), previous)
    }

    fn day(&self, time: Timestamp) -> Date {
        time.to_zoned_datetime(self.zone.clone()).date()
    }

    fn is_excepted(&self, deadline: Timestamp) -> bool {
        !self.except_dates.is_empty() && self.except_dates.contains(&self.day(deadline))
    }

    pub fn deadline_after(&self, time: Timestamp) -> Option<Timestamp> {
        let mut next = self.times_after(time).next()?;
        while self.is_excepted(next) {
            let day_end = next.to_zoned_datetime(self.zone.clone()).end_of_day().ok()?.timestamp();
            next = self.times_after(day_end).next()?;
        }
        Some(next)
    }

    /// Changes with whatever could make a complete period incomplete.
    pub fn terms(&self) -> String {
        fingerprint((self.by.as_str(), self.zone.iana_name(), self.files, self.min_rows, &self.each))
    }

    pub fn exceptions(&self) -> String {
        fingerprint(&self.except_dates)
    }

    /// A deadline on the job's clock.
    pub fn name(&self, deadline: Timestamp) -> String {
        let pattern = if deadline.as_second() % 60 == 0 { "%a %Y-%m-%d %H:%M %Z" } else { "%a %Y-%m-%d %H:%M:%S %Z" };
        deadline.to_zoned_datetime(self.zone.clone()).strftime(pattern).to_string()
    }

    /// When to poll, whatever the schedule says: around the next deadline, and ever more slowly after the last one
    /// that is `outstanding`.
    pub fn next_extra_poll(&self, last_poll: Timestamp, outstanding: Option<Timestamp>) -> Option<Timestamp> {
        let around = self
            .deadline_after(last_poll)
            .map(|deadline| deadline.checked_sub(LAST_CALL).ok().filter(|call| *call > last_poll).unwrap_or(deadline));
        let again = outstanding.and_then(|deadline| {
            last_poll.checked_add((last_poll.duration_since(deadline) / 10).clamp(QUICKEST_LOOK, SLOWEST_LOOK)).ok()
        });
        around.into_iter().chain(again).min()
    }
}

/// A store that the list calls 7 may be 007 in a name.
pub fn plain(value: &str) -> &str {
    if value.bytes().all(|byte| byte.is_ascii_digit()) { value.trim_start_matches('0') } else { value }
}

fn fingerprint(value: impl std::fmt::Debug) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(format!("{value:?}").as_bytes()))
}
