//! Each check in the terms of its column's type, and the words for a value that fails it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt64Type};

use super::keys::{KeySet, Keys};
use super::{Check, Checks, Pattern, Rule};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Column, Schema, Type};
use crate::values::{quoted, render};

/// The checks that can be made on rows of one schema.
pub struct Plan {
    /// Those that judge each row by itself.
    pub(super) tests: Vec<(Target, Test)>,
    pub(super) unique: Vec<Target>,
}

/// A rule, and the column's place in a batch.
pub(super) struct Target {
    pub position: usize,
    rule: Rule,
    provenance: Provenance,
}

/// Whose a column's values are, which decides what the report for a file's sender may say of them.
#[derive(Clone, Copy)]
pub enum Provenance {
    Sender,
    /// The sender's column, after a recipe that may have put something of ours into it.
    Reworked,
    Ours,
}

pub(super) enum Test {
    Required,
    /// In the units that the column counts.
    Within(RangeInclusive<i128>),
    FloatWithin(RangeInclusive<f64>),
    Matches(Arc<Pattern>),
    Among(Arc<KeySet>),
}

enum Planned {
    Test(Test),
    Unique,
    /// The column has no values to fail.
    Needless,
}

impl Checks {
    /// Leaves out the checks whose column is missing or of a type that they cannot apply to, since the schema may be a
    /// guess. The caller must hold the files for those once the types are settled.
    pub fn plan(&self, schema: &Schema, provenance_of: impl Fn(&Column) -> Provenance) -> Plan {
        let mut plan = Plan { tests: Vec::new(), unique: Vec::new() };
        for check in &self.all {
            let Some(position) = check.position(schema) else { continue };
            let provenance = provenance_of(&schema.columns[position]);
            let target = Target { position, rule: check.rule.clone(), provenance };
            match self.plan_one(check, &schema.columns[position]) {
                Some(Planned::Test(test)) => plan.tests.push((target, test)),
                Some(Planned::Unique) => plan.unique.push(target),
                Some(Planned::Needless) | None => {}
            }
        }
        plan
    }

    pub fn can_apply(&self, check: &Check, column: &Column) -> bool {
        self.plan_one(check, column).is_some()
    }

    fn plan_one(&self, check: &Check, column: &Column) -> Option<Planned> {
        Some(Planned::Test(match (&check.rule, column.kind) {
            (Rule::Required, _) => Test::Required,
            (_, Type::Untyped) => return Some(Planned::Needless),
            (Rule::Unique, kind) => return (!kind.is_nested()).then_some(Planned::Unique),
            (Rule::Min(min), Type::Float) => Test::FloatWithin(min.as_float()?..=f64::INFINITY),
            (Rule::Max(max), Type::Float) => Test::FloatWithin(f64::NEG_INFINITY..=max.as_float()?),
            (Rule::Min(min), _) => Test::Within(min.in_units_of(column, false, &self.timezone)?..=i128::MAX),
            (Rule::Max(max), _) => Test::Within(i128::MIN..=max.in_units_of(column, true, &self.timezone)?),
            (Rule::Pattern(pattern), Type::Text | Type::Int | Type::Uint) => Test::Matches(pattern.clone()),
            (Rule::Pattern(_), _) => return None,
            (Rule::OneOf(allowed, _) | Rule::References(allowed, _), _) => Test::Among(allowed.set_for(column)?),
        }))
    }
}

impl Test {
    /// The rows that fail. `None` if the array is not of the planned type.
    pub(super) fn failures(&self, array: &ArrayRef) -> Option<BooleanBuffer> {
        let (rows, nulls) = (array.len(), array.logical_nulls());
        let failures = match (self, array.data_type()) {
            (Self::Required, _) => {
                let blank = array.as_string_opt::<i32>().map_or(BooleanBuffer::new_unset(rows), |texts| {
                    BooleanBuffer::collect_bool(rows, |row| texts.value(row).trim_start().is_empty())
                });
                return Some(nulls.map_or(blank.clone(), |nulls| &blank | &!nulls.inner()));
            }
            (Self::Within(range), DataType::Decimal128(..)) => {
                outside(array.as_primitive::<Decimal128Type>().values(), range)
            }
            (Self::Within(range), DataType::UInt64) => outside(array.as_primitive::<UInt64Type>().values(), range),
            (Self::Within(range), _) => {
                outside(cast(array, &DataType::Int64).ok()?.as_primitive::<Int64Type>().values(), range)
            }
            (Self::FloatWithin(range), _) => outside(array.as_primitive_opt::<Float64Type>()?.values(), range),
            (Self::Matches(pattern), _) => pattern.mismatches(cast(array, &DataType::Utf8).ok()?.as_string()),
            (Self::Among(set), _) => {
                let keys = Keys::of(array)?;
                BooleanBuffer::collect_bool(rows, |row| keys.get(row).is_some_and(|key| !set.contains(key)))
            }
        };
        Some(nulls.map_or(failures.clone(), |nulls| &failures & nulls.inner()))
    }
}

/// NaN is outside every range.
fn outside<Value: Copy + Into<Bound>, Bound: Copy + PartialOrd>(
    values: &[Value],
    range: &RangeInclusive<Bound>,
) -> BooleanBuffer {
    let (least, most) = (*range.start(), *range.end());
    BooleanBuffer::collect_bool(values.len(), |row| {
        let value = values[row].into();
        !((least <= value) & (value <= most))
    })
}

impl Target {
    /// Why the row fails the rule.
    #[cold]
    pub fn explain(&self, batch: &RecordBatch, row: usize) -> Diagnostic {
        let field = batch.schema_ref().field(self.position);
        let (name, value) = (field.name(), render::at(&render::text(field, batch.column(self.position)), row));
        let fault = match &self.rule {
            Rule::Required => {
                let reason = Diagnostic::new(Code::Check, format!("the column {name:?} is required, and has no value"));
                return self.for_sender(reason, name, "a value is required".into());
            }
            Rule::Unique => "is not unique, as an earlier row has it".to_owned(),
            Rule::Min(min) if min.is_number() => format!("is below the minimum of {}", min.text),
            Rule::Max(max) if max.is_number() => format!("is above the maximum of {}", max.text),
            Rule::Min(min) => format!("is before {}, which is the earliest allowed", min.text),
            Rule::Max(max) => format!("is after {}, which is the latest allowed", max.text),
            Rule::Pattern(pattern) => format!("does not match the pattern {}", pattern.source),
            Rule::OneOf(_, values) => format!("is not one of {values}"),
            Rule::References(..) => "is not among the known values".to_owned(),
        };
        let source = if let Rule::References(_, file) = &self.rule { format!(" in {file}") } else { String::new() };
        let reason = Diagnostic::about(Code::Check, value.as_bytes(), |value| {
            format!("{value} in the column {name:?} {fault}{source}")
        });
        let shown =
            if let Provenance::Sender = self.provenance { quoted(value.as_bytes()) } else { "the value".into() };
        self.for_sender(reason, name, format!("{shown} {fault}"))
    }

    fn for_sender(&self, reason: Diagnostic, column: &str, words: String) -> Diagnostic {
        match self.provenance {
            Provenance::Ours => reason.tell_sender("what the recipient works out from this row fails a check"),
            _ => reason.in_column(column).tell_sender(words),
        }
    }
}
