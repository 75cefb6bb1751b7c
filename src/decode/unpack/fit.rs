//! Whether an archive's members are parts of one table, or some are only about it, as a manifest is.

use std::collections::BTreeSet;

use super::entry::{Entry, base_name, matches};
use super::without_packing;
use crate::decode::{Format, Header, ReadOptions};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::whole_regex;

/// Words in the names of members that describe the data. They raise the bar for a fit, and decide only where columns
/// have no names.
const PAPERWORK: &str = "manifest readme checksum checksums md md5 sums md5sums sha sha1 sha256 sha256sums sha512 sfv \
                         license licence info meta metadata control ctl summary";
const SMALL_BYTES: u64 = 1024;
/// A suggestion that lists more names than this is of no use.
const MOST_NAMES: usize = 20;

/// A member's columns by their keys, or `None` if it cannot be read.
pub(super) type Columns = Option<BTreeSet<String>>;

/// It is not even tried as a table.
pub(super) fn is_readme(name: &str) -> bool {
    base_name(name).split('.').next().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"))
}

fn is_paperwork(name: &str) -> bool {
    let name = base_name(name).to_lowercase();
    name.split(|letter: char| !letter.is_alphanumeric()).any(|word| PAPERWORK.split_whitespace().any(|own| own == word))
}

fn extension(name: &str) -> String {
    base_name(without_packing(name)).rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase()
}

/// The members that do not belong with the main table, by index.
pub(super) fn strays(entries: &[Entry], columns: &[Columns], options: &ReadOptions) -> Vec<usize> {
    let tables = entries.iter().zip(columns).filter_map(|(entry, own)| Some((entry, own.as_ref()?)));
    // Among small members, size says little, and a manifest is more often a line of text or JSON than a CSV file.
    let likelihood = |(entry, own): &(&Entry, &BTreeSet<String>)| {
        let is_tabular = !matches!(extension(&entry.name).as_str(), "txt" | "json" | "xml");
        (!is_paperwork(&entry.name), entry.size / SMALL_BYTES, is_tabular, own.len() > 1, entry.size)
    };
    let main = tables.filter(|(_, own)| !own.is_empty()).max_by_key(likelihood);
    let has_names = options.header != Header::None && options.format != Some(Format::Fixed);
    let is_stray = |(entry, own): (&Entry, &Columns)| {
        let Some((main, usual)) = main else { return is_readme(&entry.name) };
        let is_suspect = is_paperwork(&entry.name) && !is_paperwork(&main.name);
        match own {
            Some(own) if own.is_empty() => false,
            Some(own) if is_suspect => !has_names || own != usual,
            Some(own) => 2 * own.intersection(usual).count() <= own.len().min(usual.len()),
            // A data file that is broken is to be mended, and not left out.
            None => {
                let is_data =
                    Format::from_name(without_packing(&entry.name)).is_some_and(|format| format != Format::Delimited);
                is_readme(&entry.name) || is_suspect || (!is_data && extension(&entry.name) != extension(&main.name))
            }
        }
    };
    entries.iter().zip(columns).enumerate().filter(|(_, member)| is_stray(*member)).map(|(index, _)| index).collect()
}

pub(super) fn explain(entries: &[Entry], strays: &[usize]) -> Diagnostic {
    let (mut left_out, mut kept) = (Vec::new(), Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        if strays.binary_search(&index).is_ok() { &mut left_out } else { &mut kept }.push(entry.name.as_str());
    }
    let stray = left_out.first().copied().unwrap_or_default();
    let Some(data) = kept.first() else {
        return Diagnostic::new(Code::WrongFormat, format!("the archive has only a note, {stray}, and no data"))
            .advise("if that is the data, name it with [read] member");
    };
    let problem =
        Diagnostic::new(Code::WrongFormat, format!("its member {stray} is not part of the same table as {data}"));
    let any_digits = |name: &&str| {
        let runs = base_name(name).as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
        let part = |run: &[u8]| {
            if run[0].is_ascii_digit() { r"\d+".into() } else { regex::escape(&String::from_utf8_lossy(run)) }
        };
        runs.map(part).collect::<String>()
    };
    // Leaving out the strays, where naming the data would leave out tomorrow's new members too.
    let ways: [&dyn Fn(&&str) -> String; 2] = [&any_digits, &|name| regex::escape(name)];
    let pattern = ways.iter().find_map(|way| {
        let choices = Some(BTreeSet::from_iter(left_out.iter().map(way))).filter(|all| all.len() <= MOST_NAMES)?;
        // A TOML literal string cannot have an apostrophe in it.
        let pattern = Vec::from_iter(choices).join("|").replace('\'', r"\x27");
        let regex = whole_regex(&pattern).ok()?;
        (!kept.iter().any(|name| matches(&regex, name))).then_some(pattern)
    });
    let all = "or member = '.*' to load them all";
    match pattern {
        Some(pattern) => {
            problem.advise(format!("set [read] skip_members = '{pattern}', {all}")).suggest("skip_members", pattern)
        }
        None => problem.advise(format!("name the data with [read] member, {all}")),
    }
}
