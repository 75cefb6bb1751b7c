//! Matching file names.

use std::sync::{LazyLock, OnceLock};

use jiff::ZonedDateTime;
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};
use unicode_normalization::UnicodeNormalization;

use super::template::{Part, Template};
use crate::decode::without_packing;
use crate::store::file_name;

/// Starts the names of the groups that capture dates, which are not columns.
const DATE_GROUP: &str = "__date";

/// What senders add to a name, between the two groups that stay: the number of a second download, a version, a second
/// extension, and the hyphens of a date.
static SLIPS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let version = r"(?i)()(?: ?\(\d+\)|[ _-]+(?:v\d+|copy|final|new|corrected))(\.[^ ]*)$";
    [version, r"(\.\w{3,4})\.(?i:csv|txt|xlsx?)()$", r"(\d)-(\d)"].into_iter().flat_map(Regex::new).collect()
});

/// A job's `match`: a regex on the whole name, in which each date matches any date.
#[derive(Clone, Debug)]
pub struct NamePattern {
    pub(super) template: Template,
    regex: Regex,
    /// The same in any letter case. Most jobs never need it.
    any_case: OnceLock<Option<Regex>>,
    reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reach {
    /// Any path that matches.
    Paths,
    /// One path at each time, which a store can be asked for.
    Exact,
    /// The names that match, in whatever folder.
    Names,
}

pub(super) struct NameMatch {
    pub groups: Vec<(String, Option<String>)>,
    pub dates: Vec<Option<String>>,
}

impl NamePattern {
    pub fn new(template: Template) -> Result<Self, String> {
        let source = Self::source(&template, |index, date| format!("(?<{DATE_GROUP}{index}>{})", date.pattern.regex()));
        Ok(Self {
            regex: crate::values::whole_regex(&source)?,
            any_case: OnceLock::new(),
            template,
            reach: Reach::Paths,
        })
    }

    pub fn exact(name: &Template) -> Result<Self, String> {
        Ok(Self { reach: Reach::Exact, ..Self::new(name.literal())? })
    }

    pub fn in_any_folder(self) -> Self {
        Self { reach: Reach::Names, ..self }
    }

    pub fn is_exact(&self) -> bool {
        self.reach == Reach::Exact
    }

    fn part_to_match<'a>(&self, path: &'a str) -> &'a str {
        if self.reach == Reach::Names { file_name(path) } else { path }
    }

    fn source(template: &Template, date: impl Fn(usize, &super::template::Date) -> String) -> String {
        let piece = |(index, part): (usize, &Part)| match part {
            Part::Text(text) => text.clone(),
            Part::Value(value) => format!("(?:{})", regex::escape(value)),
            Part::Date(found) => date(index, found),
            Part::File { .. } => String::new(),
        };
        template.parts.iter().enumerate().map(piece).collect()
    }

    /// The regex with its parameters filled in, and its dates as they are at `time`.
    pub fn filled_in(&self, time: &jiff::ZonedDateTime) -> String {
        Self::source(&self.template, |_, date| regex::escape(&date.render(time)))
    }

    pub fn is_dated(&self) -> bool {
        self.template.is_dated()
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.regex.capture_names().flatten().filter(|name| !name.starts_with(DATE_GROUP))
    }

    pub(super) fn find(&self, name: &str) -> Option<NameMatch> {
        let name = self.part_to_match(name);
        if self.regex.capture_names().flatten().next().is_none() {
            return self.regex.is_match(name).then(|| NameMatch { groups: Vec::new(), dates: Vec::new() });
        }
        let captures = self.regex.captures(name)?;
        let value = |group: &str| captures.name(group).map(|value| value.as_str().to_owned());
        let dates =
            self.regex.capture_names().flatten().filter(|group| group.starts_with(DATE_GROUP)).map(value).collect();
        Some(NameMatch { groups: self.groups().map(|group| (group.to_owned(), value(group))).collect(), dates })
    }

    /// For a name that does not match: whether it would in another case or Unicode form, with other separators, in
    /// another format, or without one of the [`SLIPS`].
    pub(super) fn nearly_matches(&self, name: &str) -> bool {
        let name = self.part_to_match(name);
        let build = || RegexBuilder::new(self.regex.as_str()).case_insensitive(true).build().ok();
        let Some(regex) = self.any_case.get_or_init(build).as_ref().filter(|_| !is_temporary(name)) else {
            return false;
        };
        let forms = (!name.is_ascii()).then(|| [name.nfc().collect(), name.nfd().collect()]).into_iter().flatten();
        let separated =
            [("- ", "_"), ("_ ", "-")].into_iter().filter(|(from, _)| name.contains(|letter| from.contains(letter)));
        let separated = separated.map(|(from, to)| name.replace(|letter| from.contains(letter), to));
        let shortened =
            SLIPS.iter().filter(|slip| slip.is_match(name)).map(|slip| slip.replace_all(name, "$1$2").into_owned());
        regex.is_match(name.trim())
            || forms.chain(separated).chain(shortened).chain(in_other_formats(name)).any(|other| regex.is_match(&other))
    }

    /// What every matching name starts with, at one time or at any.
    pub(super) fn prefix(&self, time: Option<&ZonedDateTime>) -> String {
        let source = Self::source(&self.template, |_, date| match time {
            Some(time) => format!("(?:{})", regex::escape(&date.render(time))),
            None => format!("(?:{})", date.pattern.regex()),
        });
        let mut prefix = Vec::new();
        regex_syntax::parse(&source).map(|hir| push_prefix(&hir, &mut prefix)).unwrap_or_default();
        String::from_utf8(prefix).unwrap_or_default()
    }
}

/// Says whether all of `hir` was literal, so that the prefix may go on after it.
fn push_prefix(hir: &Hir, prefix: &mut Vec<u8>) -> bool {
    match hir.kind() {
        HirKind::Literal(literal) => {
            prefix.extend_from_slice(&literal.0);
            true
        }
        HirKind::Empty | HirKind::Look(_) => true,
        HirKind::Capture(capture) => push_prefix(&capture.sub, prefix),
        HirKind::Concat(parts) => parts.iter().all(|part| push_prefix(part, prefix)),
        _ => false,
    }
}

/// The names that a table would have if it were not packed, or saved in one of the other usual formats.
pub fn in_other_formats(name: &str) -> impl Iterator<Item = String> {
    const USUAL: [&str; 4] = ["csv", "txt", "xlsx", "xls"];
    let unpacked = without_packing(name);
    let stem = unpacked.rsplit_once('.').filter(|(_, own)| USUAL.iter().any(|usual| own.eq_ignore_ascii_case(usual)));
    let others = stem.into_iter().flat_map(|(stem, own)| {
        USUAL.into_iter().filter(|usual| !own.eq_ignore_ascii_case(usual)).map(move |usual| [stem, ".", usual].concat())
    });
    (unpacked != name).then(|| unpacked.to_owned()).into_iter().chain(others)
}

/// What is left out when a job has no `match`.
pub(super) fn is_temporary(path: &str) -> bool {
    let name = file_name(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    path.split('/').any(|part| part.starts_with('.'))
        || name.starts_with("~$")
        || ["tmp", "part", "filepart", "crdownload"].iter().any(|temporary| extension.eq_ignore_ascii_case(temporary))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::select::Params;

    fn pattern(text: &str) -> NamePattern {
        NamePattern::new(Template::parse(text, &Params::from([("p".into(), "a.b".into())]), false).unwrap()).unwrap()
    }

    #[test]
    fn matches_whole_names_and_parameters_literally() {
        let pattern = pattern(r"${p}_(?<n>\d+)\.csv|x");
        assert_eq!(pattern.find("a.b_12.csv").unwrap().groups, [("n".to_owned(), Some("12".to_owned()))]);
        assert!(
            ["aXb_12.csv", "a.b_12.csv.bak", "old_a.b_1.csv", "xx"].iter().all(|name| pattern.find(name).is_none())
        );
    }

    #[test]
    fn tells_near_misses_from_other_files() {
        let pattern = pattern(r"gerät_\d+\.csv");
        let near =
            ["gerät_1.CSV", "gera\u{308}t_1.csv", "gerät-1.csv", "gerät_1 (2).csv", "gerät_1.xlsx", "gerät_1.csv.gz"];
        assert_eq!(near.map(|name| pattern.nearly_matches(name)), [true; 6]);
        let slips = ["gerät_1_v2.csv", "gerät_1 - Copy.csv", "gerät_1.csv.csv", "gerät_2026-01-02.csv"];
        assert_eq!(slips.map(|name| pattern.nearly_matches(name)), [true; 4]);
        let far = ["gerät_1.csv.part", "gerät_1.pdf", "gerät_1.csv.md5", "gerät_x.csv", "lager_1.csv"];
        assert_eq!(far.map(|name| pattern.nearly_matches(name)), [false; 5]);
    }

    #[test]
    fn finds_the_literal_prefix() {
        let time = "2026-03-01T00:00[UTC]".parse().unwrap();
        assert_eq!(pattern(r"^o_${p}_${date:yyyyMMdd}_\d+").prefix(Some(&time)), "o_a.b_20260301_");
        assert_eq!(pattern(r"o_${date:yyyyMMdd}").prefix(None), "o_");
        assert_eq!([r"orders?\.csv", "(?i)orders", "ab|cd"].map(|text| pattern(text).prefix(None)), ["order", "", ""]);
    }
}
