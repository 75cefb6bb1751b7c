//! What is worth saying about files that have been read.

use std::collections::BTreeSet;

use foldhash::HashMap;
use tracing::{info, warn};

use super::unit::Item;
use crate::decode::Note;
use crate::diagnostic::{Code, Diagnostic, Problem, SameCause, by_cause, some_of};
use crate::schema::Schema;
use crate::values::counted;

pub fn of_doubts(schema: &Schema) -> impl Iterator<Item = Note> {
    schema.columns.iter().filter_map(|column| {
        Some(Note::Warning(format!("column {:?} stays text: {}", column.name, column.doubt?.advice())))
    })
}

/// Each once, however many files gave it. A file that is held has them too, and they may say why.
pub fn of_recipe(items: &[Item]) -> impl Iterator<Item = Note> {
    let transformed = items.iter().filter_map(|item| item.transformed.as_ref());
    let warnings: BTreeSet<_> = transformed.flat_map(|transformed| &transformed.tally.warnings).collect();
    warnings.into_iter().map(|warning| Note::Warning(format!("the recipe: {warning}")))
}

/// One for each cause, however many files gave it.
pub fn of_files(items: &[Item]) -> Vec<Note> {
    let (mut infos, mut warnings) = (Vec::new(), Vec::new());
    for item in items.iter().filter(|item| item.failure.is_none()) {
        for note in item.outcome().into_iter().flat_map(|outcome| &outcome.notes) {
            let (Note::Info(text) | Note::Warning(text)) = note;
            let list = if matches!(note, Note::Info(_)) { &mut infos } else { &mut warnings };
            list.push(Problem { file: item.file.path.clone(), reason: text.clone() });
        }
    }
    lines(&infos).map(Note::Info).chain(lines(&warnings).map(Note::Warning)).collect()
}

pub fn of_rejects(items: &[Item]) -> Vec<Note> {
    let problem =
        |item: &Item| Some(Problem { file: item.file.path.clone(), reason: item.outcome()?.first_bad_row.clone()? });
    let bad_rows: HashMap<_, _> =
        items.iter().filter_map(|item| Some((&*item.file.path, item.outcome()?.bad_rows))).collect();
    let note = |alike: &SameCause| {
        let count = counted(alike.files.first().and_then(|file| bad_rows.get(file)).copied().unwrap_or(0), "bad row");
        Note::Warning(format!("{}: rejected {count}; the first is {}", alike.subject(""), alike.reason))
    };
    by_cause(&Vec::from_iter(items.iter().filter_map(problem))).iter().map(note).collect()
}

fn lines(problems: &[Problem]) -> impl Iterator<Item = String> {
    by_cause(problems).into_iter().map(|alike| alike.line(""))
}

/// The files of a load that can have made a `change` of its columns: those that have the column, or that lack
/// one that is missing, if any do.
pub fn origin_of(change: &Diagnostic, items: &[Item]) -> String {
    let column = change.place.column.as_ref();
    let has_it = |item: &Item| item.outcome().zip(column).is_some_and(|(own, it)| own.survey.get(it).is_some());
    let made_it = |item: &Item| has_it(item) != (change.code == Code::ColumnMissing);
    let any_made_it = items.iter().any(made_it);
    let files: Vec<_> =
        items.iter().filter(|item| !any_made_it || made_it(item)).map(|item| &*item.file.path).collect();
    format!("in {}{}", if files.len() > 1 { "one or more of " } else { "" }, some_of(&files))
}

pub fn log(note: &Note) {
    match note {
        Note::Info(text) => info!("{text}"),
        Note::Warning(text) => warn!("{text}"),
    }
}
