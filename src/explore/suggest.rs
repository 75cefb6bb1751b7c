//! What `init` and the console propose after a look at the files.

use toml::{Table, Value};

use super::look::Look;
use crate::decode::{Detected, Format, is_archive, without_packing};
use crate::diagnostic::{Code, Problem};

/// Whether the extension is one that can be read without `format`.
pub fn is_data_file(name: &str) -> bool {
    Format::from_name(without_packing(name)).is_some() || is_archive(name)
}

/// A `[read]` key that the job lacks, with which files that are held would load. It settles a doubt that only a person
/// can, so it is offered and never applied.
pub fn suggested_setting<O>(look: &Look<O>, read: &Table) -> Option<(String, Value)> {
    // To drop totals does no harm to a file without them. Any other setting must suit every file.
    let suits_all = |own: &&Problem| {
        own.reason.code == Code::TotalRow
            || look.files.is_empty() && look.held.iter().all(|other| other.reason.setting == own.reason.setting)
    };
    let mut settings = look.held.iter().filter(suits_all).filter_map(|problem| problem.reason.setting.as_ref());
    match settings.find(|setting| !read.contains_key(&setting.key)) {
        Some(setting) => Some((setting.key.clone(), Value::try_from(&setting.value).ok()?)),
        None => envelope_setting(look, read),
    }
}

/// `records`, if every file has its records at one place in an envelope. A file that lacks that place is held.
pub fn envelope_setting<O>(look: &Look<O>, read: &Table) -> Option<(String, Value)> {
    agreed(look, |file| file.records.clone())
        .filter(|_| !read.contains_key("records") && look.files.iter().all(|file| file.detected.records.is_some()))
        .map(|pointer| ("records".into(), pointer.into()))
}

/// The value that the files which have one agree on.
pub fn agreed<O, T: PartialEq>(look: &Look<O>, value: impl Fn(&Detected) -> Option<T>) -> Option<T> {
    let mut values = look.files.iter().filter_map(|file| value(&file.detected));
    values.next().filter(|first| values.all(|other| other == *first))
}
