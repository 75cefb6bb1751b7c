//! An interval or cron.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::units;

#[derive(Clone, Debug)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>),
}

impl Default for Schedule {
    fn default() -> Self {
        Self::Every(Duration::from_secs(60))
    }
}

impl Schedule {
    pub(super) const HOURLY: Self = Self::Every(Duration::from_secs(3600));

    /// Whether the text is meant as cron, valid or not.
    pub(super) fn is_cron(text: &str) -> bool {
        text.starts_with('@') || text.split_whitespace().count() >= 4 || text.contains('*')
    }

    pub(super) fn parse(text: String) -> Result<Self, String> {
        if !Self::is_cron(&text) {
            let interval = units::duration(text).map_err(|cause| cause + ", or cron such as \"0 6 * * MON-FRI\"")?;
            return if interval.is_zero() {
                Err("an interval cannot be zero; write one such as \"1s\"".into())
            } else {
                Ok(Self::Every(interval))
            };
        }
        // As in Vixie cron: without a `*` or a step in its time, a job runs once in a repeated hour and after a skipped one.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(&text).map_err(|error| {
            format!(
                "this is not cron ({error}); give the minute, hour, day, month and weekday, as in \"0 6 * * MON-FRI\""
            )
        })?;
        let schedule = Self::Cron(Box::new(cron));
        schedule
            .next_after(Timestamp::now(), &TimeZone::UTC)
            .map(|_| schedule.clone())
            .ok_or_else(|| "this cron never comes due; check its day and month".into())
    }

    /// The earliest and the latest time for the run after one at `time`. Jitter never makes cron early, nor an
    /// interval longer.
    pub fn span_after(&self, time: Timestamp, zone: &TimeZone, jitter: Duration) -> (Timestamp, Timestamp) {
        let after = |time| self.next_after(time, zone).unwrap_or(Timestamp::MAX);
        let next = after(time);
        let jitter = jitter.min(after(next).duration_since(next).unsigned_abs() / 10);
        match self {
            Self::Every(_) => (next.checked_sub(jitter).unwrap_or(next), next),
            Self::Cron(_) => (next, next.checked_add(jitter).unwrap_or(Timestamp::MAX)),
        }
    }

    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Every(interval) => time.checked_add(*interval).ok(),
            Self::Cron(cron) => {
                let whole_second = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&whole_second, false).ok().map(|next| next.timestamp())
            }
        }
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Every(interval) => write!(f, "{:#}", jiff::SignedDuration::try_from(*interval).unwrap_or_default()),
            Self::Cron(cron) => cron.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cron_follows_the_clock_of_the_time_zone() {
        let (schedule, berlin) =
            (Schedule::parse("0 6 * * MON-FRI".into()).unwrap(), TimeZone::get("Europe/Berlin").unwrap());
        // Summer time begins on the Sunday between.
        let next = schedule.next_after("2026-03-27T05:00:00.5Z".parse().unwrap(), &berlin);
        assert_eq!(next, "2026-03-30T04:00:00Z".parse().ok());
    }
}
