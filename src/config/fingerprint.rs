//! The text that a job's settings are hashed from.
//!
//! Ledgers and sinks store the hash of the reading settings, and a snapshot is loaded again when it changes. So the
//! text of [`column`] and [`quoted`] must stay as the first release wrote it, however odd it looks.

use xxhash_rust::xxh3::xxh3_64;

use crate::schema::{Declared, Type};
use crate::sink::{Format, MaxShrink, MergeOptions};

pub(super) fn hash(text: &str) -> String {
    format!("{:016x}", xxh3_64(text.as_bytes()))
}

pub(super) fn quoted(text: &str) -> String {
    let parts: Vec<String> = text.split('\'').map(|part| part.chars().flat_map(char::escape_debug).collect()).collect();
    format!("\"{}\"", parts.join("'"))
}

fn list<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    format!("[{}]", Vec::from_iter(texts.into_iter().map(|text| quoted(text))).join(", "))
}

/// Such as `total["sum"]Some(Decimal(12, 2))false`.
pub(super) fn column(column: &Declared) -> String {
    let kind = match column.kind {
        None => "None".into(),
        Some(Type::Decimal(precision, scale)) => format!("Some(Decimal({precision}, {scale}))"),
        Some(kind) => {
            let name = kind.to_string();
            let (first, rest) = name.split_at_checked(1).unwrap_or_default();
            format!("Some({}{rest})", first.to_uppercase())
        }
    };
    let value = column.value.as_deref().map(quoted).unwrap_or_default();
    format!("{}{}{kind}{}{value}", column.name, list(&column.from), column.optional)
}

/// The sink's settings that could free a held file. A change of this text only makes held files be tried again.
pub(super) fn writing(format: Format, partitions: &[String], merge: Option<&MergeOptions>, most: MaxShrink) -> String {
    let merge = merge.map(|MergeOptions { key, order_by, delete_when, full_dumps, .. }| {
        let delete_when = list(delete_when.iter().map(|condition| &condition.source));
        format!("{}{}{delete_when}{full_dumps}", list(key), list(order_by))
    });
    format!("{} {} {} {}", format.extension(), list(partitions), merge.unwrap_or_default(), most.0)
}
