//! Holds the files on which one of the job's `[checks]`, its `order_by` or its `delete_when` could not be applied.

use foldhash::HashMap;

use super::unit::{Findings, Item, Plans};
use crate::checks::{Check, Checks, Rule};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Column, name_key};
use crate::sink::MergeOptions;
use crate::values::closest;

pub(super) struct Unchecked<'a> {
    /// Those that the files were read under.
    pub plans: &'a Plans,
    /// With a recipe, the input that each output column stems from, by that column's key.
    pub inputs: Option<HashMap<String, String>>,
    /// Gives the plans that some of the files would call for by themselves.
    pub plan_for: &'a dyn Fn(&Findings) -> Plans,
}

impl Unchecked<'_> {
    /// For each file, in order, why it must be held.
    pub fn reasons(
        &self,
        checks: Option<&Checks>,
        merge: Option<&MergeOptions>,
        items: &[&Item],
    ) -> Vec<Option<Diagnostic>> {
        let of_checks =
            checks.into_iter().flat_map(|all| all.all.iter().map(move |own| self.reasons_for(all, own, items)));
        let of_merge = self.plans.schema().columns.iter().filter_map(|column| {
            let (setting, input) = (merge?.setting_that_reads(&column.name)?, self.input_of(column)?);
            Some(items.iter().map(|item| self.missing_column(input, setting, item)).collect())
        });
        let mut reasons = vec![None; items.len()];
        for found in of_checks.chain(of_merge) {
            for ((reason, item), own) in reasons.iter_mut().zip(items).zip(found) {
                // There is nothing to apply them to in a file without rows.
                if item.outcome().is_some_and(|outcome| outcome.rows_read > 0) {
                    *reason = reason.take().or(own);
                }
            }
        }
        reasons
    }

    fn input_of<'c>(&'c self, column: &'c Column) -> Option<&'c String> {
        self.inputs.as_ref().map_or(Some(&column.name), |inputs| inputs.get(&name_key(&column.name)))
    }

    fn reasons_for(&self, checks: &Checks, check: &Check, items: &[&Item]) -> Vec<Option<Diagnostic>> {
        let schema = self.plans.schema();
        let Some(column) = check.position(schema).map(|position| &schema.columns[position]) else {
            return vec![Some(self.unknown_column(check)); items.len()];
        };
        let input = self.input_of(column);
        if checks.can_apply(check, column) {
            return items.iter().map(|item| self.missing_column(input?, "[checks]", item)).collect();
        }
        let at_fault = input.map_or_else(|| vec![true; items.len()], |input| self.cause_its_type(input, items));
        at_fault.into_iter().map(|is_at_fault| is_at_fault.then(|| wrong_type(check, column))).collect()
    }

    /// Which files the column owes its type to. One with words among its numbers must not hold those beside it.
    fn cause_its_type(&self, input: &str, items: &[&Item]) -> Vec<bool> {
        let type_under = |plans: &Plans| {
            let mut columns = plans.read.schema().columns.iter();
            columns.find(|column| name_key(&column.name) == name_key(input)).map(|column| column.kind)
        };
        let cause_it = |items: &[&Item]| {
            let mut findings = Findings::default();
            items.iter().filter_map(|item| item.outcome()).for_each(|outcome| findings.add(outcome));
            type_under(&(self.plan_for)(&findings)) == type_under(self.plans)
        };
        let alone: Vec<_> = items.chunks(1).map(cause_it).collect();
        // If they do not cause it together either, the files that did have been held, and these are read again.
        if alone.contains(&true) { alone } else { vec![cause_it(items); items.len()] }
    }

    fn unknown_column(&self, check: &Check) -> Diagnostic {
        let keys: Vec<_> = self.plans.schema().columns.iter().map(|column| name_key(&column.name)).collect();
        let similar = closest(&check.column, keys.iter().map(String::as_str));
        let hint = similar.map(|similar| format!(" (did you mean {similar:?}?)")).unwrap_or_default();
        let when = if self.inputs.is_some() { " after the recipe" } else { "" };
        lacks(&check.column, format!("it has no column {:?}{when}, which [checks] names{hint}", check.column))
    }

    fn missing_column(&self, input: &str, setting: &str, item: &Item) -> Option<Diagnostic> {
        let key = name_key(input);
        let is_input = |name: &String| name_key(name) == key;
        let is_optional =
            self.plans.read.options().rules.declared.iter().any(|own| own.optional && is_input(&own.name));
        if is_optional || item.transformed.iter().any(|transformed| transformed.seen.found_names().any(is_input)) {
            return None;
        }
        let table = item.tables().iter().find(|table| !table.columns.iter().any(is_input))?;
        Some(
            lacks(input, format!("it lacks the column {input:?}, which {setting} needs"))
                .in_part(table.label.as_deref()),
        )
    }
}

fn lacks(column: &str, cause: String) -> Diagnostic {
    let optional = super::column_checks::optional(column);
    Diagnostic::new(Code::ColumnMissing, cause)
        .in_column(column)
        .advise(format!("correct the name, or if files may lack the column, put {optional} in [columns]"))
}

fn wrong_type(check: &Check, column: &Column) -> Diagnostic {
    let (key, name, kind) = (check.rule.key(), &column.name, column.type_name());
    let (remedy, for_sender) = match &check.rule {
        Rule::Min(limit) | Rule::Max(limit) if limit.is_number() => (
            "declare it a number in [columns], so that its other values are bad rows",
            "not all of its values can be read as numbers",
        ),
        Rule::Min(_) | Rule::Max(_) => (
            "declare it in [columns] with a type like the limit's, so that its other values are bad rows",
            "not all of its values can be read as dates or times",
        ),
        _ => ("declare it \"text\" in [columns]", "its values are not of the expected kind"),
    };
    Diagnostic::new(Code::Check, format!("`{key}` in [checks] cannot apply to the {kind} column {name:?}"))
        .in_column(name)
        .advise(remedy)
        .tell_sender(for_sender)
}
