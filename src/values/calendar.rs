//! Days since 1970 to and from the Gregorian calendar, over the whole range that Arrow can hold.

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
pub const SECONDS_PER_DAY: i64 = 86_400;

static LONGEST_MONTHS: [u32; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/// Counting from 1 March of year 0 puts each leap day at the end of its year.
const DAYS_BEFORE_1970: i64 = 719_468;
const DAYS_PER_400_YEARS: i64 = 146_097;

/// `None` for a day that does not exist, or a year outside 1 to 9999.
#[inline(always)]
pub fn days_from_date(year: u32, month: u32, day: u32) -> Option<i32> {
    let leap = || year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    let longest = *LONGEST_MONTHS.get(month.wrapping_sub(1) as usize)?;
    if !(1..=9999).contains(&year) || day == 0 || day > longest || (month == 2 && day == 29 && !leap()) {
        return None;
    }
    let early = u32::from(month <= 2);
    let (year, month) = (year - early, month + 12 * early - 3);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1;
    Some(days as i32 - DAYS_BEFORE_1970 as i32)
}

pub fn date_from_days(days: i64) -> (i64, u32, u32) {
    let days = days + DAYS_BEFORE_1970;
    let (era, day) = (days.div_euclid(DAYS_PER_400_YEARS), days.rem_euclid(DAYS_PER_400_YEARS) as u32);
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    let early = month >= 10;
    (
        era * 400 + i64::from(year) + i64::from(early),
        if early { month - 9 } else { month + 3 },
        day - (153 * month + 2) / 5 + 1,
    )
}

/// Sunday is 0.
pub fn weekday_from_days(days: i64) -> u32 {
    (days + 4).rem_euclid(7) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_jiff() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (year, month, day) = (random.u32(1..=9999), random.u32(0..=13), random.u32(0..=32));
            let date = jiff::civil::Date::new(year as i16, month as i8, day as i8).ok();
            let days = date.map(|date| (date - jiff::civil::date(1970, 1, 1)).get_days());
            assert_eq!(days_from_date(year, month, day), days);
            if let Some(days) = days {
                assert_eq!(date_from_days(days.into()), (year.into(), month, day));
            }
        }
    }
}
