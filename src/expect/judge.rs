//! How each period went.

use std::ops::Range;

use foldhash::HashMap;
use jiff::Timestamp;

use super::Expect;
use super::assign::{Tallies, Tally};
use crate::ledger::{Arrival, Period, PeriodState};
use crate::select::SelectOptions;
use crate::values::counted;

/// Bounds the work after a long stop, or with a deadline every second.
const MOST_PERIODS: usize = 1000;
const NAMED_IN_WORDS: usize = 50;
const NAMED_IN_A_LIST: usize = 1000;

impl Expect {
    /// From three deadlines before `from`, since each period depends on the one before, to the first after `now`.
    pub fn deadlines(&self, from: Timestamp, now: Timestamp) -> Vec<Timestamp> {
        let Some(next) = self.deadline_after(now).or_else(|| Timestamp::from_second(now.as_second() + 1).ok()) else {
            return Vec::new();
        };
        let mut earlier = 0;
        let wanted = |time: &Timestamp| {
            earlier += usize::from(*time < from);
            earlier <= 3
        };
        let mut deadlines: Vec<_> = self.times_before(next).take_while(wanted).take(MOST_PERIODS).collect();
        deadlines.reverse();
        deadlines.extend(self.deadline_after(now));
        deadlines
    }
}

/// The periods of all `deadlines` but the first, each with its loaded files. `arrivals` are in order, and the source is
/// known up to `as_of`.
pub fn judge<'a>(
    expect: &'a Expect,
    select: &SelectOptions,
    deadlines: &'a [Timestamp],
    arrivals: &'a [Arrival],
    as_of: Timestamp,
) -> Vec<(Period, Vec<&'a Arrival>)> {
    let (mut tallies, mut spans) = (Tallies::new(expect, deadlines), HashMap::<_, Range<_>>::default());
    for file in arrivals {
        tallies.add(file, file.date.map(|date| spans.entry(date).or_insert_with(|| select.span_of(date)).clone()));
    }
    let senders = tallies.senders_wanted();
    let period = |(&deadline, tally): (&Timestamp, &Tally<'a>)| {
        let completed_at = tally.completed_at.map(|time| time.max(tally.freed_at.unwrap_or(time)));
        let state = match completed_at {
            Some(time) if time <= deadline => PeriodState::OnTime,
            Some(_) => PeriodState::Late,
            None if deadline <= as_of => PeriodState::Missing,
            None => PeriodState::Pending,
        };
        let absent = (0..senders).filter(|sender| !tally.senders.contains(sender));
        let absent: Vec<_> = absent.take(NAMED_IN_A_LIST).map(|sender| sender_name(expect, sender)).collect();
        let lacks = completed_at.is_none().then(|| lacks(expect, select, tally, &absent, senders));
        let loaded = tally.loaded();
        let load = loaded.iter().map(|file| file.load).max().unwrap_or(0);
        (Period { deadline, state, files: tally.files(), rows: tally.rows, load, completed_at, lacks, absent }, loaded)
    };
    let all = deadlines.iter().zip(&tallies.tallies).skip(1);
    all.filter(|(deadline, _)| !expect.is_excepted(**deadline)).map(period).collect()
}

fn sender_name(expect: &Expect, mut place: usize) -> String {
    let mut parts = Vec::new();
    for (group, values) in expect.each.iter().rev() {
        parts.insert(0, format!("{group}={}", values[place % values.len()]));
        place /= values.len();
    }
    parts.join(" ")
}

fn lacks(expect: &Expect, select: &SelectOptions, tally: &Tally, absent: &[String], senders: usize) -> String {
    let mut parts = Vec::new();
    if !absent.is_empty() {
        let (named, count) = (&absent[..absent.len().min(NAMED_IN_WORDS)], senders - tally.senders.len());
        let more = if count > named.len() { format!(" and {} more", count - named.len()) } else { String::new() };
        let mut named: Vec<_> = named.iter().map(String::as_str).collect();
        // A lone group is named once.
        for name in named.iter_mut().skip(1).filter(|_| expect.each.len() == 1) {
            *name = name.split_once('=').map_or(*name, |(_, value)| value);
        }
        parts.push(format!("no file for {}{more}", named.join(", ")));
    }
    if tally.files() < expect.files && (absent.is_empty() || expect.files > senders as u64) {
        parts.push(format!("{} of {} loaded", tally.files(), counted(expect.files, "file")));
    }
    if tally.rows < expect.min_rows && tally.files() > 0 {
        parts.push(format!("{} of at least {}", tally.rows, counted(expect.min_rows, "row")));
    }
    if let Some(file) = tally.not_loaded.iter().find(|file| file.is_held).or(tally.not_loaded.first()) {
        let state = match file {
            Arrival { is_held: true, .. } => "came but is held",
            Arrival { hash, .. } if hash.is_empty() => "came but has not loaded",
            _ => "was unloaded",
        };
        parts.push(format!("{} {state}", select.path(&file.url).unwrap_or(&file.url)));
    }
    parts.join(", and ")
}
