//! For `init`: a `match` with named groups, and the dates in folders and names as `${date:…}`.

use jiff::civil::Date;

use super::name_pattern::{endings, escape, piece, shape, tokens};

/// The runs of digits that can make a date, best first. Those without a day count only as folders, since in a name
/// they cannot be told from a counter.
const LAYOUTS: [&[&str]; 9] = [
    &["yyyyMMdd"],
    &["yyyy", "MM", "dd"],
    &["ddMMyyyy"],
    &["MMddyyyy"],
    &["dd", "MM", "yyyy"],
    &["MM", "dd", "yyyy"],
    &["yyyy", "MM"],
    &["yyyyMM"],
    &["yyyyMMdd*"],
];
const FIRST_YEAR: i16 = 1990;

#[derive(Debug, Default, PartialEq)]
pub struct Selection {
    /// The dated end of the URL.
    pub folder: String,
    pub pattern: String,
    pub recursive: bool,
    /// The earliest date, if the paths have dates.
    pub start: Option<Date>,
    /// The paths end in several ways, as those of corrections do.
    pub has_suffixes: bool,
}

/// The date in these runs of digits. `*` stands for a time of day.
fn date_in(layout: &str, digits: &str) -> Option<Date> {
    let field =
        |letters: &str| layout.find(letters).and_then(|at| digits.get(at..at + letters.len())?.parse::<i16>().ok());
    let day = if layout.contains("dd") { field("dd")? } else { 1 };
    Date::new(field("yyyy").filter(|year| *year >= FIRST_YEAR)?, field("MM")? as i8, day as i8).ok()
}

/// Each row's date, if `tokens` from `at` on have this layout in all of them. With it, the places of its runs.
fn dates_at(rows: &[Vec<&str>], (at, end): (usize, usize), layout: &[&str]) -> Option<(Vec<usize>, Vec<Date>)> {
    let has_digits = |index: &usize| rows[0][*index].starts_with(|letter: char| letter.is_ascii_digit());
    let places: Vec<_> = (at..end).filter(has_digits).take(layout.len()).collect();
    let last = *places.last().filter(|_| places.len() == layout.len() && places[0] == at)?;
    let whole = layout.concat();
    let date = |row: &Vec<&str>| {
        let fits = |(place, part): (&usize, &&str)| match part.ends_with('*') {
            true => [10, 12, 14].contains(&row[*place].len()),
            false => row[*place].len() == part.len(),
        };
        let is_alike = (at..last).all(|index| places.contains(&index) || row[index] == rows[0][index]);
        let is_folder = row[last + 1] == "/";
        (places.iter().zip(layout).all(fits) && is_alike && (whole.contains("dd") || is_folder))
            .then(|| date_in(&whole, &places.iter().map(|place| row[*place]).collect::<String>()))?
    };
    let dates = rows.iter().map(date).collect::<Option<_>>()?;
    Some((places, dates))
}

/// The layout of each token that is part of the files' date, and each file's date. None is after `today`, save by the
/// day that time zones can make.
fn find_dates(rows: &[Vec<&str>], end: usize, today: Date) -> (Vec<Option<&'static str>>, Vec<Date>) {
    let (mut parts, mut found, mut at) = (vec![None; end], Vec::<Date>::new(), 0);
    while at < end && !parts.iter().flatten().any(|part: &&str| part.contains("dd")) {
        // After a month's folder, only a day of that month.
        let fits = |layout: &[&str], dates: &[Date]| {
            let is_past = dates.iter().all(|date| *date <= today.tomorrow().unwrap_or(today));
            let is_within = layout.concat().contains("dd")
                && found.iter().zip(dates).all(|(month, day)| *month == day.first_of_month());
            is_past && dates.iter().any(|date| *date <= today) && (found.is_empty() || is_within)
        };
        let readings: Vec<_> = LAYOUTS
            .iter()
            .filter_map(|layout| Some((*layout, dates_at(rows, (at, end), layout)?)))
            .filter(|(layout, (_, dates))| fits(layout, dates))
            .collect();
        // Day first or month first is not guessed.
        let is_sure = readings.len() == 1 || readings.first().is_some_and(|(layout, _)| layout[0].starts_with('y'));
        if let Some((layout, (places, dates))) = readings.into_iter().next().filter(|_| is_sure) {
            places.iter().zip(layout).for_each(|(place, part)| parts[*place] = Some(*part));
            (found, at) = (dates, places[places.len() - 1]);
        }
        at += 1;
    }
    (parts, found)
}

/// `${date:yyyy}/${date:MM}` is `${date:yyyy/MM}`.
fn join_dates(text: String) -> String {
    ["/", "-", "_"].iter().fold(text, |text, mark| text.replace(&format!("}}{mark}${{date:"), mark))
}

/// How to select these paths, of which there is at least one. Dates are looked for only with `today`.
pub fn selection_of(paths: &[&str], today: Option<Date>) -> Selection {
    let (rows, shapes): (Vec<_>, Vec<_>) = paths.iter().map(|path| (tokens(path), shape(path))).unzip();
    let is_shared =
        |index: &usize| shapes.iter().all(|shape| *index + 1 < shape.len() && shape[*index] == shapes[0][*index]);
    let shared = (0..).take_while(is_shared).count();
    let (parts, dates) = today.map_or((vec![None; shared], Vec::new()), |today| find_dates(&rows, shared, today));
    let varies = |index: usize| rows.iter().any(|row| row[index] != rows[0][index]);

    // The URL takes the folders that have only dates and plain text, if there is a date among them.
    let is_plain = |index: &usize| match parts[*index] {
        Some(part) => !part.ends_with('*'),
        None => {
            !varies(*index)
                && rows[0][*index].chars().all(|letter| letter.is_alphanumeric() || "/-_=.".contains(letter))
        }
    };
    let slash = (0..shared).take_while(is_plain).filter(|index| rows[0][*index] == "/").last();
    let slash = slash.filter(|slash| parts[..*slash].iter().any(Option::is_some));
    let date = |part: &str| format!("${{date:{}}}", part.trim_end_matches('*'));
    let folder = (0..slash.unwrap_or(0)).map(|index| parts[index].map_or(rows[0][index].to_owned(), date)).collect();

    let (first, mut groups) = (slash.map_or(0, |slash| slash + 1), 0);
    let mut named = |regex: &str| {
        groups += 1;
        format!("(?<name_{groups}>{regex})")
    };
    let mut pattern = String::new();
    for index in first..shared {
        pattern += &match (parts[index], piece(&rows, index)) {
            (Some(part), _) if part.ends_with('*') => date(part) + named(r"\d+").as_str(),
            (Some(part), _) => date(part),
            (None, Some(regex)) if varies(index) => named(&regex),
            (None, Some(regex)) => regex,
            (None, None) => escape(rows[0][index]),
        };
    }
    let tails: Vec<_> = rows.iter().map(|row| row[shared..].concat()).collect();
    let has_suffixes = shared > 0 && shapes.iter().any(|shape| *shape != shapes[0]);
    let tail = endings(tails.iter().map(String::as_str), if shared == 0 { "[^.~].*" } else { ".*" });
    pattern += &if has_suffixes { format!("({tail})") } else { tail };
    Selection {
        folder: join_dates(folder),
        pattern: join_dates(pattern),
        recursive: rows.iter().any(|row| row[first..].iter().any(|token| token.contains('/'))),
        start: dates.into_iter().min(),
        has_suffixes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::select::{NamePattern, Params, Template};

    const TODAY: Option<Date> = Some(jiff::civil::date(2026, 6, 1));

    #[test]
    fn finds_dates_in_folders_and_names() {
        for (paths, folder, pattern) in [
            (&["2026/03/01/p-0.csv", "2026/03/02/p-1.csv"][..], "${date:yyyy/MM/dd}", r"p-(?<name_1>\d+)\.(?i:csv)"),
            (&["y=2026/m=03/s_20260301.csv"], "y=${date:yyyy}/m=${date:MM}", r"s_${date:yyyyMMdd}\.(?i:csv)"),
            (&["2026/03/01.csv"], "${date:yyyy/MM}", r"${date:dd}\.(?i:csv)"),
            (
                &["s_1_20260301.csv", "s_2_20260301_v2.csv"],
                "",
                r"s_(?<name_1>\d+)_${date:yyyyMMdd}(\.(?i:csv)|_v(\d+)\.(?i:csv))",
            ),
            (&["s20260301120000.csv"], "", r"s${date:yyyyMMdd}(?<name_1>\d+)\.(?i:csv)"),
            (&["s_13-03-2026.csv"], "", r"s_${date:dd-MM-yyyy}\.(?i:csv)"),
        ] {
            let found = selection_of(paths, TODAY);
            assert_eq!((&*found.folder, &*found.pattern, found.recursive), (folder, pattern, false));
            assert_eq!(found.start.map(Date::first_of_month), Some(jiff::civil::date(2026, 3, 1)));
        }
    }

    #[test]
    fn takes_no_doubtful_number_for_a_date() {
        for paths in
            [&["s_20260301.csv", "s_20260332.csv"][..], &["s_01032026.csv"], &["s_2026_03.csv"], &["20300101.csv"]]
        {
            assert_eq!(selection_of(paths, TODAY).start, None, "{paths:?}");
        }
    }

    #[test]
    fn the_selection_takes_every_path_that_it_came_from() {
        let mut random = fastrand::Rng::with_seed(9);
        let parts = ["a", "Öl", "2026/03/", "_20260301", "07", "_", "-", "b/", "(", "$", "v.1", "}"];
        for _ in 0..300 {
            let mut text = |most| (0..random.usize(0..most)).map(|_| random.choice(parts).unwrap()).collect::<String>();
            let head = text(5);
            let paths: Vec<_> =
                [".csv", ".csv", ".json.gz"].iter().map(|end| format!("{head}{}x{end}", text(3))).collect();
            let found = selection_of(&paths.iter().map(String::as_str).collect::<Vec<_>>(), TODAY);
            let time = found.start.or(TODAY).unwrap().to_zoned_datetime(jiff::tz::TimeZone::UTC).unwrap();
            let template = |text| Template::parse(text, &Params::new(), false).unwrap();
            let regex = NamePattern::new(template(&found.pattern)).unwrap().filled_in(&time);
            let (folder, regex) =
                (template(&found.folder).render(&time, ""), crate::values::whole_regex(&regex).unwrap());
            let takes = |path: &String| {
                path.strip_prefix(&folder).is_some_and(|name| regex.is_match(name.trim_start_matches('/')))
            };
            assert!(paths.iter().all(takes), "{found:?} for {paths:?}");
        }
    }
}
