//! The numbers that a pattern has read, and the day and time that they come to.

use crate::values::calendar::{date_from_days, days_from_date, weekday_from_days};
use crate::values::moment::seconds_of_day;

#[derive(Clone, Copy, Default)]
pub(super) struct Fields {
    pub year: Option<u32>,
    /// The year was two digits, and legacy rules may yet move it a century on.
    pub is_year_short: bool,
    pub month: Option<u32>,
    pub day: Option<u32>,
    pub day_of_year: Option<u32>,
    pub week_year: Option<u32>,
    pub week: Option<u32>,
    pub week_of_month: Option<u32>,
    /// 2 for the second Tuesday.
    pub weekday_in_month: Option<u32>,
    /// Sunday is 0.
    pub weekday: Option<u32>,
    pub hour: Option<u32>,
    /// On the 12-hour clock.
    pub half_day_hour: Option<u32>,
    pub afternoon: Option<bool>,
    pub minute: Option<u32>,
    pub second: Option<u32>,
    pub nanos: u32,
    pub offset: Option<i32>,
}

/// Weeks are those of Java in the US: they start on Sunday, and the first has 1 January in it.
pub(super) fn week_start(days: i64) -> i64 {
    days - i64::from(weekday_from_days(days))
}

impl Fields {
    pub fn has_date(&self) -> bool {
        self.year.or(self.week_year).or(self.month).or(self.day).or(self.day_of_year).is_some()
    }

    /// A month or day that is absent is the first. `None` if there is no such day.
    pub fn days(&self, year: u32) -> Option<i32> {
        if let Some(day) = self.day_of_year {
            let days = days_from_date(year, 1, 1)? + day.checked_sub(1)? as i32;
            return (days <= days_from_date(year, 12, 31)?).then_some(days);
        }
        let given = days_from_date(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?;
        let in_week = |first: i32, week: u32| {
            let days = week_start(first.into()) as i32 + 7 * week.checked_sub(1).filter(|week| *week < 53)? as i32;
            Some(days + self.weekday.unwrap_or(0) as i32)
        };
        match (self.day, self.week, self.week_of_month, self.weekday_in_month) {
            (None, Some(week), ..) => in_week(days_from_date(year, 1, 1)?, week),
            (None, _, Some(week @ ..=6), _) => in_week(given, week),
            (None, _, _, Some(nth @ 1..=5)) => {
                let ahead = (self.weekday.unwrap_or(0) + 7 - weekday_from_days(given.into())) % 7;
                days_from_date(year, self.month.unwrap_or(1), 1 + ahead + 7 * (nth - 1))
            }
            (None, None, None, None) | (Some(_), ..) => Some(given),
            _ => None,
        }
    }

    /// By modern rules the text must name the day in full, and not contradict itself.
    pub fn exact_days(&self) -> Option<i32> {
        let days = match (self.year, self.month.and(self.day).or(self.day_of_year)) {
            (Some(year), Some(_)) => self.days(year)?,
            _ => self.week.and(self.weekday).and(self.days(self.week_year?))?,
        };
        let (_, month, day) = date_from_days(days.into());
        let stated = [(self.month, month), (self.day, day), (self.weekday, weekday_from_days(days.into()))];
        stated.iter().all(|(stated, own)| stated.is_none_or(|stated| stated == *own)).then_some(days)
    }

    pub fn seconds(&self, hour: u32, afternoon: Option<bool>) -> Option<u32> {
        seconds_of_day(hour, self.minute.unwrap_or(0), self.second.unwrap_or(0), afternoon)
    }

    /// Java also takes 0 for 12 on the 12-hour clock.
    pub fn half_day_seconds(&self, afternoon: bool) -> Option<u32> {
        self.seconds(self.half_day_hour.filter(|hour| *hour > 0).unwrap_or(12), Some(afternoon))
    }
}
