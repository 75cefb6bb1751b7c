//! What is worth saying about files that have been read.

use std::collections::BTreeSet;

use tracing::{info, warn};

use super::unit::Item;
use crate::decode::{Note, Outcome};
use crate::schema::Schema;

pub(super) fn of_doubts(schema: &Schema) -> impl Iterator<Item = Note> {
    schema.columns.iter().filter_map(|column| {
        Some(Note::Warning(format!("column {:?} stays text: {}", column.name, column.doubt?.advice())))
    })
}

/// Each once, however many files gave it. A file that is held has them too, and they may say why.
pub(super) fn of_recipe(items: &[Item]) -> impl Iterator<Item = Note> {
    let transformed = items.iter().filter_map(|item| item.transformed.as_ref());
    let warnings: BTreeSet<_> = transformed.flat_map(|transformed| &transformed.tally.warnings).collect();
    warnings.into_iter().map(|warning| Note::Warning(format!("the recipe: {warning}")))
}

pub(super) fn of_file(file: &str, outcome: &Outcome) -> impl Iterator<Item = Note> {
    outcome.notes.iter().map(move |note| match note {
        Note::Info(text) => Note::Info(format!("{file}: {text}")),
        Note::Warning(text) => Note::Warning(format!("{file}: {text}")),
    })
}

pub fn log(note: &Note) {
    match note {
        Note::Info(text) => info!("{text}"),
        Note::Warning(text) => warn!("{text}"),
    }
}
