//! One schema from what a job remembers, what it declares and what its files have shown.

use foldhash::{HashMap, HashSet};

use super::column::{Column, Schema, Type};
use super::infer::{adapt, infer, widen};
use super::names::{match_key, name_key};
use super::rules::{Declared, Rules};
use super::survey::{Findings, Survey};
use crate::diagnostic::{Code, Diagnostic};

/// Remembered columns keep their place and spelling, and new ones follow in order of appearance.
pub fn unite(rules: &Rules, memory: &Schema, survey: &Survey) -> Schema {
    let declared: HashMap<_, _> = rules.declared.iter().map(|declared| (name_key(&declared.name), declared)).collect();
    let known: HashMap<_, _> = memory.columns.iter().map(|column| (name_key(&column.name), column)).collect();
    let selects = rules.selects();

    let declared_names = || rules.declared.iter().map(|declared| &declared.name);
    let still_selected =
        |name: &&String| !selects || survey.get(name).is_some() || declared.contains_key(&name_key(name));
    // A new column that two files spell differently takes the first spelling. The later file is then read again.
    let mut spelled = HashSet::default();
    let is_first_spelling = |(name, findings): &&(String, Findings)| {
        let key = name_key(name);
        declared.contains_key(&key)
            || known.contains_key(&key)
            || spelled.insert(match_key(name))
            || findings.is_distinct
    };
    let mut names = Survey::default();
    declared_names()
        .filter(|_| selects)
        .chain(memory.columns.iter().map(|column| &column.name).filter(still_selected))
        .chain(survey.columns().iter().map(AsRef::as_ref).filter(is_first_spelling).map(|column| &column.0))
        .chain(declared_names())
        .for_each(|name| names.add(name, &Findings::default()));

    let column = |(name, nothing): &(String, Findings)| {
        let key = name_key(name);
        decide(name, rules, declared.get(&key).copied(), known.get(&key).copied(), survey.get(name).unwrap_or(nothing))
    };
    Schema { columns: names.columns().iter().map(|named| column(named)).collect() }
}

fn decide(
    name: &str,
    rules: &Rules,
    declared: Option<&Declared>,
    known: Option<&Column>,
    findings: &Findings,
) -> Column {
    let spelling = &rules.spelling_of(declared);
    match declared.and_then(|declared| declared.kind) {
        Some(kind) => {
            let remembered = known.filter(|known| known.kind == kind).cloned();
            let column = remembered.unwrap_or_else(|| Column::new(name, kind));
            adapt(adapt(column, &findings.full, spelling), &findings.short, spelling)
        }
        None => {
            let by_full_rows = match known {
                Some(known) => widen(known, &findings.full, spelling),
                None => infer(name, &findings.full, spelling),
            };
            widen(&by_full_rows, &findings.short, spelling)
        }
    }
}

/// How `now` differs from `before`, in words for the log.
pub fn drift(before: &Schema, now: &Schema) -> Vec<Diagnostic> {
    let known: HashMap<_, _> = before.columns.iter().map(|column| (name_key(&column.name), column)).collect();
    let change = |column: &Column| match known.get(&name_key(&column.name)) {
        None if known.is_empty() => None,
        None => Some(format!("column {:?} was added ({})", column.name, column.type_name())),
        Some(old) if [old.kind, column.kind].contains(&Type::Untyped) || old.type_name() == column.type_name() => None,
        Some(old) => {
            Some(format!("column {:?} changed from {} to {}", column.name, old.type_name(), column.type_name()))
        }
    };
    let diagnose =
        |column: &Column| Some(Diagnostic::new(Code::ColumnChanged, change(column)?).in_column(&column.name));
    now.columns.iter().filter_map(diagnose).collect()
}
