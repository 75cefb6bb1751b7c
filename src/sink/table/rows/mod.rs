//! Arrow batches to the bytes that a database takes, without the rows that its table cannot hold.

mod fit;
mod value;
mod wire;

use std::sync::Arc;

use arrow::array::RecordBatch;
use jiff::tz::TimeZone;

pub use wire::{Wire, take_sqlite_value};

use super::kind::{Kind, column_of};
use super::layout::Layout;
use crate::decode::{Reject, Rows};
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::Condition;
use crate::sink::unfit;
use value::{Reader, Value};

const LENGTH_BYTES: usize = size_of::<u32>();

/// A batch, ready but for the columns that only its commit knows.
#[derive(Default)]
pub struct Encoded {
    /// Each row's length, and then its values.
    pub bytes: Vec<u8>,
    /// Those that came with the batch, and those that the table cannot hold, by line.
    pub rejects: Vec<Reject>,
    pub rows_lost: u64,
    pub bad_rows: u64,
    pub first_bad_row: Option<Reject>,
}

pub struct Encoder {
    pub layout: Layout,
    /// The declared type of each target.
    pub sql_types: Vec<String>,
    pub timezone: TimeZone,
    pub is_merge: bool,
    pub delete_when: Option<Arc<Condition>>,
}

impl Encoder {
    pub fn encode(&self, Rows { batch, rejects, origins }: Rows) -> Encoded {
        let mut encoded =
            Encoded { bytes: Vec::with_capacity(batch.get_array_memory_size() * 3 / 2), rejects, ..Encoded::default() };
        let readers: Vec<_> = batch
            .schema_ref()
            .fields()
            .iter()
            .zip(batch.columns())
            .map(|(field, array)| Reader::new(field, array))
            .collect();
        let deletes = self.deletes(&batch);
        let (record_of, mut scratch) =
            (|row| origins.as_ref().map_or(row, |origins| origins.record(row)), Scratch::default());
        // Rows that a recipe has made of one record fail together.
        let mut first = 0;
        while first < batch.num_rows() {
            let end = (first + 1..batch.num_rows())
                .find(|row| record_of(*row) != record_of(first))
                .unwrap_or(batch.num_rows());
            let start = encoded.bytes.len();
            let fault = (first..end).try_for_each(|row| {
                let deletes = deletes.get(row).cloned().unwrap_or(Ok(false));
                let deletes = deletes.map_err(|why| Diagnostic::unvetted(Code::SinkRejected, why))?;
                self.row(&batch, &readers, row, deletes, &mut scratch, &mut encoded.bytes)
            });
            if let Err(reason) = fault {
                encoded.bytes.truncate(start);
                let reject = match &origins {
                    Some(origins) => origins.reject(first, reason),
                    None => Reject::of_row(&batch, first, reason),
                };
                (encoded.rows_lost, encoded.bad_rows) =
                    (encoded.rows_lost + (end - first) as u64, encoded.bad_rows + 1);
                encoded.first_bad_row.get_or_insert_with(|| reject.clone());
                encoded.rejects.push(reject);
            }
            first = end;
        }
        encoded.rejects.sort_by_key(|reject| reject.line);
        encoded
    }

    fn deletes(&self, batch: &RecordBatch) -> Vec<Result<bool, String>> {
        let Some(condition) = self.delete_when.as_ref().filter(|_| self.layout.unmet.is_none()) else {
            return Vec::new();
        };
        let columns: Vec<_> = batch.schema_ref().fields().iter().map(|field| column_of(field)).collect();
        let named = |result: Result<bool, String>| result.map_err(|cause| format!("[sink] delete_when: {cause}"));
        condition.test(&columns, batch).into_iter().map(named).collect()
    }

    #[inline]
    fn row(
        &self,
        batch: &RecordBatch,
        readers: &[Reader],
        row: usize,
        deletes: bool,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), Diagnostic> {
        let layout = &self.layout;
        if let Some(reason) = &layout.unmet {
            return Err(reason.clone());
        }
        if let Some(&source) = layout.lacking.iter().find(|source| !deletes && !readers[**source].is_null(row)) {
            let name = batch.schema_ref().field(source).name();
            let remedy = "add one, rename it in [columns], or leave it out with [read] other_columns = \"drop\"";
            return Err(unfit(format!("the table has no column that takes {name:?}"), remedy));
        }
        let start = out.len();
        out.extend_from_slice(&[0; LENGTH_BYTES]);
        for (index, target) in layout.targets.iter().enumerate() {
            // A row that deletes needs no more than its key and its place in the order.
            let is_unused = deletes && !target.is_key && layout.order_by.as_ref() != Some(&target.name);
            let value = if is_unused { Value::Null } else { readers[target.source].get(row, &mut scratch.read) };
            let fitted = match value {
                Value::Null if target.is_nullable || is_unused => Ok(Value::Null),
                Value::Null => Err("it needs a value"),
                value => target.kind.fit(value, &self.timezone, &mut scratch.fit),
            };
            match fitted {
                Ok(fitted) => layout.wire.put(&target.kind, fitted, out),
                Err(why) => return Err(self.explain(index, value, why)),
            }
        }
        if self.is_merge {
            layout.wire.put(&Kind::signed(8), Value::Int(deletes.into()), out);
        }
        let length = out.len() - start - LENGTH_BYTES;
        if length > layout.most_row_bytes {
            return Err(too_large(length, layout.most_row_bytes));
        }
        out[start..start + LENGTH_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        Ok(())
    }

    #[cold]
    fn explain(&self, index: usize, value: Value, why: &str) -> Diagnostic {
        let mut text = Vec::new();
        value.push_text(&mut text);
        let (name, sql_type) = (&self.layout.targets[index].name, &self.sql_types[index]);
        let word = |value: &str| format!("the table's column {name:?} ({sql_type}) cannot hold {value}: {why}");
        match value {
            Value::Null => Diagnostic::new(Code::SinkRejected, word("null")).in_column(name),
            _ => Diagnostic::about(Code::SinkRejected, &text, word).in_column(name),
        }
    }
}

#[cold]
fn too_large(bytes: usize, most: usize) -> Diagnostic {
    let cause =
        format!("the row takes {bytes} bytes to send, and the server's max_allowed_packet leaves room for {most}");
    unfit(cause, "raise that")
}

#[derive(Default)]
struct Scratch {
    read: Vec<u8>,
    fit: Vec<u8>,
}

/// Turns encoded rows into whole ones.
pub struct Finisher {
    wire: Wire,
    columns: usize,
    delivery: Option<Kind>,
    /// In a merge, each row is numbered, and names its delivery even if the table has no column for that.
    next_row: Option<i128>,
}

impl Finisher {
    /// `columns` counts all that a whole row has.
    pub fn new(layout: &Layout, columns: usize, is_merge: bool) -> Self {
        Self { wire: layout.wire, columns, delivery: layout.delivery.clone(), next_row: is_merge.then_some(0) }
    }

    /// Moves rows from `encoded` to `out`, until that has `enough` bytes.
    pub fn finish(&mut self, encoded: &mut &[u8], delivery: i64, enough: usize, out: &mut Vec<u8>) {
        let (mut end, number) = (Vec::new(), Kind::signed(8));
        for kind in self.next_row.map(|_| &number).into_iter().chain(&self.delivery) {
            self.wire.put(kind, Value::Int(delivery.into()), &mut end);
        }
        while out.len() < enough
            && let Some((length, rest)) = encoded.split_first_chunk()
        {
            let (values, rest) = rest.split_at(rest.len().min(u32::from_le_bytes(*length) as usize));
            self.wire.start_row(self.columns, out);
            out.extend_from_slice(values);
            if let Some(row) = &mut self.next_row {
                *row += 1;
                self.wire.put(&number, Value::Int(*row), out);
            }
            out.extend_from_slice(&end);
            self.wire.end_row(out);
            *encoded = rest;
        }
    }
}
