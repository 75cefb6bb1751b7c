//! What `init` and the console propose after a look at the files.

use toml::{Table, Value};

use super::look::Look;
use crate::context::Problem;
use crate::decode::{Detected, Format, without_packing};

/// Whether the extension is one that can be read without `format`.
pub fn is_data_file(name: &str) -> bool {
    Format::from_name(without_packing(name)).is_some() || name.to_lowercase().ends_with(".zip")
}

/// A `[read]` key that all the files plainly need. It goes by the words of `decode/header/` and `decode/footer.rs`.
pub fn remedy<O>(look: &Look<O>, read: &Table) -> Option<(&'static str, Value)> {
    let all_say = |words: &[&str]| {
        let says = |reason: &str| words.iter().any(|words| reason.contains(words));
        look.files.is_empty() && !look.held.is_empty() && look.held.iter().all(|problem| says(&problem.reason))
    };
    if all_say(&["header = false"]) && !read.contains_key("header") {
        return Some(("header", false.into()));
    }
    let joined = look.held.first().and_then(|problem| problem.reason.split_once("header = [")?.1.split_once(']'));
    if let Some((rows, _)) = joined.filter(|(rows, _)| all_say(&[&format!("header = [{rows}]")])) {
        let rows = Vec::from_iter(rows.split(", ").filter_map(|row| row.parse::<i64>().ok()));
        return (!read.contains_key("header")).then(|| ("header", rows.into()));
    }
    let has_totals = |problem: &Problem| problem.reason.contains("skip_footer = \"totals\"");
    if look.held.iter().any(has_totals) && !read.contains_key("skip_footer") {
        return Some(("skip_footer", "totals".into()));
    }
    agreed(look, |file| file.records.clone())
        .filter(|_| !read.contains_key("records") && look.files.iter().all(|file| file.detected.records.is_some()))
        .map(|pointer| ("records", pointer.into()))
}

/// The value that the files which have one agree on.
pub fn agreed<O, T: PartialEq>(look: &Look<O>, value: impl Fn(&Detected) -> Option<T>) -> Option<T> {
    let mut values = look.files.iter().filter_map(|file| value(&file.detected));
    values.next().filter(|first| values.all(|other| other == *first))
}
