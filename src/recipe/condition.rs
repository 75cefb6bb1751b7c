//! An expression that is true or false of each row, outside any recipe.

use std::fmt;

use arrow::array::RecordBatch;

use super::data::{Frame, from_array};
use super::directives::test;
use super::expression::Expression;
use super::limits::too_large;
use crate::schema::{Column, name_key};

pub struct Condition {
    pub source: String,
    expression: Expression,
    /// The columns that it reads.
    names: Vec<String>,
}

impl Condition {
    /// Fails with the cause and, after `; `, a fix.
    pub fn parse(source: &str) -> Result<Self, String> {
        let inner = source.trim().strip_prefix("exp:{").and_then(|rest| rest.strip_suffix('}'));
        let expression = Expression::parse(inner.unwrap_or(source))?;
        let names = expression.uses().into_iter().map(|(name, _)| name).collect();
        Ok(Self { source: source.to_owned(), expression, names })
    }

    pub fn reads(&self, column: &str) -> bool {
        self.names.iter().any(|name| name_key(name) == name_key(column))
    }

    pub fn missing_from(&self, columns: &[Column]) -> Option<&String> {
        self.names.iter().find(|name| columns.iter().all(|column| name_key(&column.name) != name_key(name)))
    }

    /// For each row, the answer or why there is none.
    pub fn test(&self, columns: &[Column], batch: &RecordBatch) -> Vec<Result<bool, String>> {
        let mut frame = Frame::new(batch.num_rows(), jiff::Timestamp::now());
        for (column, array) in columns.iter().zip(batch.columns()).filter(|(column, _)| self.reads(&column.name)) {
            if *array.data_type() != column.data_type() {
                return vec![Err(format!("{:?} is nested; test it in a recipe", column.name)); batch.num_rows()];
            }
            frame.put(&column.name, from_array(column, array));
        }
        let outcome = self.expression.evaluate(&frame, None);
        if outcome.is_too_large {
            return vec![Err(too_large().to_string()); batch.num_rows()];
        }
        let (holds, errors) = test(outcome);
        let mut answers: Vec<_> = holds.iter().map(Ok).collect();
        errors.into_iter().for_each(|(row, message)| answers[row] = Err(message.to_string()));
        answers
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
