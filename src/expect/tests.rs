use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::ledger::{Arrival, Period, PeriodState::*};
use crate::select::{NamePattern, Params, SelectOptions, Template};

fn expect(by: &str) -> Expect {
    Expect {
        by: by.parse().unwrap(),
        zone: TimeZone::get("Europe/Berlin").unwrap(),
        files: 1,
        min_rows: 0,
        except_dates: BTreeSet::new(),
        each: Vec::new(),
        give_up_after: Duration::ZERO,
        appends: false,
    }
}

fn select(pattern: &str) -> SelectOptions {
    SelectOptions {
        base_url: String::new(),
        folder: Template::default(),
        pattern: NamePattern::new(Template::parse(pattern, &Params::new(), false).unwrap()).ok(),
        recursive: false,
        pick: Default::default(),
        identity: Vec::new(),
        settle: Duration::ZERO,
        ready: None,
        start: None,
        lookback: Duration::ZERO,
        timezone: expect("0 7 * * *").zone,
        own_folders: None,
        is_sink_file: None,
    }
}

/// In March 2026 in Berlin. The 2nd is a Monday, and summer time begins on the 29th.
fn at(time: &str) -> Timestamp {
    format!("2026-03-{time}[Europe/Berlin]").parse::<jiff::ZonedDateTime>().unwrap().timestamp()
}

/// Its store is its name's stem.
fn file(name: &str, came: &str) -> Arrival {
    let store = Path::new(name).file_stem().map(|stem| stem.to_string_lossy().into_owned());
    let (url, hash, groups) = (name.into(), format!("{name}{came}"), vec![("store".into(), store)]);
    Arrival { url, hash, groups, arrived_at: at(came), rows: Some(5), ..Arrival::default() }
}

fn dated(date: &str, came: &str) -> Arrival {
    Arrival { date: Some(at(date)), ..file(date, came) }
}

/// Of the deadlines from Monday the 2nd until `now`, and the next.
fn periods(expect: &Expect, pattern: &str, files: &[Arrival], now: &str) -> Vec<Period> {
    let deadlines = expect.deadlines(at("02T00:00"), at(now));
    let periods = judge(expect, &select(pattern), &deadlines, files, at(now)).into_iter().map(|(period, _)| period);
    periods.filter(|period| period.deadline >= at("02T00:00")).collect()
}

fn states(expect: &Expect, files: &[Arrival], now: &str) -> Vec<crate::ledger::PeriodState> {
    periods(expect, "${date:yyyyMMdd}", files, now).iter().map(|period| period.state).collect()
}

#[test]
fn a_late_file_for_yesterday_does_not_satisfy_today() {
    let daily = expect("0 7 * * *");
    assert_eq!(states(&daily, &[dated("02T23:00", "03T06:00")], "03T08:00"), [Late, Missing, Pending]);
    assert_eq!(states(&daily, &[file("a", "02T09:00")], "03T08:00"), [Late, Missing, Pending]);
}

#[test]
fn a_day_that_is_left_out_does_not_shift_the_days_after_it() {
    let files = [file("a", "03T06:00"), file("b", "03T18:00")];
    assert_eq!(states(&expect("0 7 * * *"), &files, "04T08:00"), [Missing, OnTime, OnTime, Pending]);
}

#[test]
fn a_file_sent_again_counts_once_and_for_its_own_period() {
    let (daily, first) = (expect("0 7 * * *"), file("a", "02T06:00"));
    assert_eq!(states(&daily, &[first.clone(), file("a", "02T09:00")], "03T08:00"), [OnTime, Missing, Pending]);
    assert_eq!(states(&daily, &[first.clone(), file("a", "03T06:00")], "03T08:00"), [OnTime, OnTime, Pending]);
    let copy = Arrival { hash: first.hash.clone(), ..file("b", "03T06:00") };
    assert_eq!(states(&daily, &[first.clone(), copy.clone()], "03T08:00"), [OnTime, Missing, Pending]);
    let quiet_days = [first.clone(), copy].map(|file| Arrival { rows: Some(0), ..file });
    assert_eq!(states(&daily, &quiet_days, "03T08:00"), [OnTime, OnTime, Pending]);
    let two = Expect { files: 2, ..daily };
    assert_eq!(states(&two, &[first, file("a", "02T06:30")], "02T08:00"), [Missing, Pending]);
}

#[test]
fn a_held_file_counts_for_its_own_period_once_it_loads() {
    let (daily, came) = (expect("0 7 * * *"), file("a.csv", "02T06:00"));
    let held = periods(&daily, "", &[Arrival { rows: None, is_held: true, ..came.clone() }], "02T08:00");
    assert_eq!(held[0].lacks.as_deref(), Some("0 of 1 file loaded, and a.csv came but is held"));
    let freed = Arrival { freed_at: Some(at("03T06:00")), ..came };
    assert_eq!(states(&daily, &[freed], "03T08:00"), [Late, Missing, Pending]);
}

#[test]
fn a_day_without_a_deadline_stands_in_for_no_other() {
    let mut weekdays = expect("0 7 * * MON-FRI");
    weekdays.except_dates.insert("2026-03-03".parse().unwrap());
    let files = [dated("01T12:00", "01T13:00"), dated("03T12:00", "03T13:00")];
    assert_eq!(states(&weekdays, &files, "04T08:00"), [Missing, Missing, Pending]);
    assert_eq!(states(&weekdays, &[file("a", "03T06:00")], "04T08:00"), [Missing, Missing, Pending]);
    assert_eq!(states(&expect("0 7 * * FRI"), &[dated("04T12:00", "04T13:00")], "06T08:00"), [OnTime, Pending]);
}

#[test]
fn a_name_may_be_finer_or_coarser_than_the_deadlines() {
    let states = |pattern, files: &[Arrival]| -> Vec<_> {
        periods(&expect("0 7 * * *"), pattern, files, "03T08:00").iter().map(|period| period.state).collect()
    };
    assert_eq!(states("${date:yyyyMMddHHmm}", &[dated("02T22:15", "02T22:20")]), [Late, Missing, Pending]);
    assert_eq!(states("${date:yyyyMM}", &[dated("01T09:00", "03T06:00")]), [Missing, OnTime, Pending]);
}

#[test]
fn names_who_is_missing_and_what_else_lacks() {
    let each = vec![("store".into(), ["7", "8", "9"].map(String::from).to_vec())];
    let stores = Expect { each, min_rows: 11, ..expect("0 7 * * *") };
    let period = periods(&stores, "", &[file("007", "02T06:00"), file("55", "02T06:00")], "02T08:00").remove(0);
    assert_eq!(period.lacks.as_deref(), Some("no file for store=8, 9, and 10 of at least 11 rows"));
}

#[test]
fn each_day_has_one_deadline_when_the_clocks_change() {
    for (by, now) in
        [("0 7 * * *", "2026-03-31T12:00Z"), ("30 2 * * *", "2026-03-31T12:00Z"), ("30 2 * * *", "2026-10-27T12:00Z")]
    {
        let (daily, now) = (expect(by), now.parse::<Timestamp>().unwrap());
        let deadlines = daily.deadlines(now - SignedDuration::from_hours(24 * 5), now);
        assert_eq!(deadlines.len(), 9, "{by} {deadlines:?}");
        for pair in deadlines.windows(2) {
            assert_eq!(daily.day(pair[0]).tomorrow().unwrap(), daily.day(pair[1]));
            assert_eq!(daily.deadline_after(pair[0]), Some(pair[1]));
        }
    }
}

#[test]
fn looks_around_a_deadline_and_ever_more_slowly_after_it() {
    let (daily, missed) = (expect("0 7 * * *"), Some(at("02T07:00")));
    assert_eq!(daily.next_extra_poll(at("02T06:00"), None), Some(at("02T06:59")));
    assert_eq!(daily.next_extra_poll(at("02T06:59"), None), missed);
    assert_eq!(daily.next_extra_poll(at("02T07:00"), missed), Some(at("02T07:00:10")));
    assert_eq!(daily.next_extra_poll(at("02T17:00"), missed), Some(at("02T17:15")));
}

#[test]
fn each_period_of_a_random_month_is_judged_by_its_own_file() {
    for seed in 0..200 {
        let (mut random, has_dates) = (fastrand::Rng::with_seed(seed), seed % 2 == 0);
        let (mut files, mut wanted) = (Vec::new(), Vec::new());
        for day in 2..=30 {
            let deadline = format!("{day:02}T07:00");
            let minutes = random.i64(-600..if has_dates { (31 - day) * 1440 - 600 } else { 600 });
            let arrival = if has_dates { dated(&deadline, &deadline) } else { file(&deadline, &deadline) };
            let comes = random.u8(..4) > 0;
            files.extend(
                comes.then(|| Arrival { arrived_at: at(&deadline) + SignedDuration::from_mins(minutes), ..arrival }),
            );
            wanted.push(if !comes {
                Missing
            } else if minutes > 0 {
                Late
            } else {
                OnTime
            });
        }
        files.sort_by_key(|file| file.arrived_at);
        wanted.push(Pending);
        assert_eq!(states(&expect("0 7 * * *"), &files, "30T23:00"), wanted, "seed {seed}");
    }
}
