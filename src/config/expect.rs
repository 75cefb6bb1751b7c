//! A job's `[expect]`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use toml::Value;

use super::keys::{Named, table};
use super::section::{Section, read_text};
use super::shapes::{self, Either};
use super::{OnChange, Policy, Schedule, units};
use crate::expect::{Expect, plain};
use crate::select::SelectOptions;

const MOST_COMBINATIONS: usize = 100_000;

type ListOrFile<Item> = Either<Vec<Item>, shapes::Path>;

table! {
    /// What must have come by each deadline. [Monitoring](monitoring.md#expected-deliveries) has the rules.
    ExpectKeys "`[expect]`" {
        /// The deadlines, in the job's `timezone`.
        BY: shapes::Cron = Required,
        /// The least number of files for each deadline.
        FILES: u64 = Default("1"),
        /// The least number of rows that those files load together.
        MIN_ROWS: u64 = Default("0"),
        /// Days on which nothing is expected, such as `[2026-12-25]`, or a file with one on each line.
        EXCEPT_DATES: ListOrFile<shapes::Time> = Optional,
        /// For named groups of `match`, the values that must each have a file: a list, or a file with one on each
        /// line. Several groups ask for every combination, up to 100,000.
        EACH: Named<ListOrFile<shapes::Scalar>> = Optional,
        /// How long a missing delivery is waited for and reported. The latest one is never given up.
        GIVE_UP_AFTER: shapes::Duration = Default("'7d'"),
    }
}

/// With the files that it has read.
pub(super) fn read(section: &mut Section, select: &SelectOptions, policy: &Policy) -> Option<(Expect, Vec<PathBuf>)> {
    let mut lists = Vec::new();
    let by = section.parse(ExpectKeys::BY, |text: String| {
        match Schedule::is_cron(&text).then(|| Schedule::parse(text)).transpose()? {
            Some(Schedule::Cron(cron)) => Ok(*cron),
            _ => Err("a deadline is cron; write one such as \"0 7 * * MON-FRI\"".to_owned()),
        }
    });
    let date = |text: &String| {
        text.parse::<Date>().map_err(|_| format!("`{text}` is not a date; write one such as 2026-12-25"))
    };
    let except_dates = section
        .parse_path(ExpectKeys::EXCEPT_DATES, |value, base| list(value, base, &mut lists)?.iter().map(date).collect());
    let mut groups = section.section(ExpectKeys::EACH);
    let names = groups.keys();
    let read_group = |name: String| {
        let base = groups.folder(&name);
        let values = groups.parse_any(&name, |value| {
            if !select.pattern.as_ref().is_some_and(|pattern| pattern.groups().any(|group| group == name)) {
                return Err(format!("[source] match has no such group; add one such as (?<{name}>\\d+)"));
            }
            let (mut values, mut seen) = (list(value, base, &mut lists)?, BTreeSet::new());
            values.retain(|value| seen.insert(plain(value).to_owned()));
            if values.is_empty() { Err("it has no values; add some, or remove it".into()) } else { Ok(values) }
        });
        Some((name, values?))
    };
    let each: Vec<_> = names.into_iter().filter_map(read_group).collect();
    if each.iter().fold(1, |count: usize, (_, values)| count.saturating_mul(values.len())) > MOST_COMBINATIONS {
        section.complain("each", "`each` asks for more than 100,000 files by each deadline; name fewer values");
    }
    let (files, min_rows) = (section.get(ExpectKeys::FILES), section.parse(ExpectKeys::MIN_ROWS, Ok));
    if files == Some(0) {
        section.complain("files", "with no files, nothing is expected; set at least 1, or remove [expect]");
    }
    let give_up_after = section.parse(ExpectKeys::GIVE_UP_AFTER, units::duration);
    if !section.has("by") && !section.keys().is_empty() {
        section.complain("by", "[expect] has no `by`; add the deadlines, as in by = \"0 7 * * MON-FRI\"");
    }
    let expect = Expect {
        by: by?,
        zone: select.timezone.clone(),
        files: files?,
        min_rows: min_rows?,
        except_dates: except_dates.unwrap_or_default(),
        each,
        give_up_after: give_up_after?,
        appends: policy.on_change == OnChange::Append,
    };
    Some((expect, lists))
}

/// A list, or the lines of a file without its blank ones and `#` comments.
fn list(value: Value, base: &Path, files: &mut Vec<PathBuf>) -> Result<Vec<String>, String> {
    let text = |value: Value| match value {
        Value::String(text) => Ok(text),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Datetime(date) => Ok(date.to_string()),
        _ => Err("each value must be text or a whole number; put it in quotes".to_owned()),
    };
    match value {
        Value::Array(values) => values.into_iter().map(text).collect(),
        Value::String(path) => {
            let content = read_text(&base.join(&path)).map_err(|_| {
                format!(
                    "cannot read {path}; give a UTF-8 file with a value on each line, or a list such as [\"{path}\"]"
                )
            })?;
            files.push(base.join(path));
            let lines = content.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            Ok(lines.map(str::to_owned).collect())
        }
        _ => Err("this is neither a list nor a file; write one such as [\"a\", \"b\"] or \"values.txt\"".into()),
    }
}
