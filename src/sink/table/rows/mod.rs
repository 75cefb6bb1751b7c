//! Arrow batches to the bytes that a database takes, without the rows that its table cannot hold.

mod fit;
mod wire;

use std::sync::Arc;

use arrow::array::RecordBatch;
use jiff::tz::TimeZone;

pub use wire::{Wire, take_sqlite_value};

use super::kind::{Kind, Text};
use super::layout::Layout;
use super::retype::PINNED;
use crate::decode::Rows;
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::name_key;
use crate::sink::merge::{Refused, RowHasher, deletions, push_rank, screen};
use crate::sink::value::{Reader, Value};
use crate::sink::{MergeOptions, unfit};

const LENGTH_BYTES: usize = size_of::<u32>();

/// A batch, ready but for the columns that only its commit knows.
#[derive(Default)]
pub struct Encoded {
    /// Each row's length, and then its values.
    pub bytes: Vec<u8>,
    pub(in crate::sink) refused: Refused,
}

pub struct Encoder {
    pub layout: Layout,
    /// The declared type of each target.
    pub sql_types: Vec<String>,
    pub timezone: TimeZone,
    pub merge: Option<Arc<MergeOptions>>,
}

/// Gives each row what its key's tombstone has, or would have.
struct TombstoneValues<'r> {
    hasher: RowHasher,
    key: Vec<&'r Reader<'r>>,
    order_by: Option<&'r Reader<'r>>,
    rank: Vec<u8>,
}

impl<'r> TombstoneValues<'r> {
    fn new(options: &MergeOptions, batch: &RecordBatch, readers: &'r [Reader<'r>]) -> Self {
        let fields = batch.schema_ref().fields();
        let reader = |name: &String| readers.get(fields.iter().position(|own| name_key(own.name()) == name_key(name))?);
        let (key, order_by) =
            (options.key.iter().filter_map(reader).collect(), options.order_by.as_ref().and_then(reader));
        Self { hasher: RowHasher::for_keys(options), key, order_by, rank: Vec::new() }
    }

    /// The rank has three digits for each byte, since digits sort alike under every collation.
    fn put(&mut self, row: usize, wire: Wire, text: &mut Vec<u8>, out: &mut Vec<u8>) {
        let (kind, hash) = (Kind::Text(Text::UNLIMITED), self.hasher.hash(self.key.iter().copied(), row));
        wire.put(&kind, Value::Text(data_encoding::HEXLOWER.encode(&hash.to_be_bytes()).as_bytes()), out);
        self.rank.clear();
        self.order_by.iter().for_each(|column| push_rank(column.get(row, text), &mut self.rank));
        text.clear();
        text.extend(
            self.rank.iter().flat_map(|byte| [byte / 100, byte / 10 % 10, byte % 10].map(|digit| b'0' + digit)),
        );
        wire.put(&kind, Value::Text(text), out);
    }
}

impl Encoder {
    pub fn encode(&self, rows: Rows) -> Encoded {
        let batch = rows.batch.clone();
        let mut bytes = Vec::with_capacity(batch.get_array_memory_size() * 3 / 2);
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let readers: Vec<_> = columns.map(|(field, array)| Reader::new(field, array)).collect();
        let merge = self.merge.as_deref().filter(|_| self.layout.unmet.is_none());
        let deletes = merge.and_then(|own| Some(deletions(own.delete_when.as_ref()?, &batch))).unwrap_or_default();
        let tombstone =
            merge.filter(|own| own.keeps_tombstones()).map(|own| TombstoneValues::new(own, &batch, &readers));
        let mut scratch = Scratch { tombstone, read: Vec::new(), fit: Vec::new() };
        let refused = screen(rows, |mut record| {
            let start = bytes.len();
            let encoded = record.try_for_each(|row| {
                let deletes = deletes.get(row).cloned().unwrap_or(Ok(false))?;
                self.row(&batch, &readers, row, deletes, &mut scratch, &mut bytes)
            });
            encoded.inspect_err(|_| bytes.truncate(start))
        });
        Encoded { bytes, refused }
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
                Ok(fitted) if target.is_pinned && is_respelled(value, fitted) => {
                    return Err(self.explain(index, value, "it would lose its spelling"));
                }
                Ok(fitted) => layout.wire.put(&target.kind, fitted, out),
                Err(why) => return Err(self.explain(index, value, why)),
            }
        }
        if self.merge.is_some() {
            layout.wire.put(&Kind::signed(8), Value::Int(deletes.into()), out);
            scratch.tombstone.iter_mut().for_each(|tombstone| tombstone.put(row, layout.wire, &mut scratch.read, out));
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
        let remedy = format!("{PINNED}, so drop that for one load");
        match value {
            Value::Null => Diagnostic::new(Code::SinkRejected, word("null")).in_column(name),
            _ if self.layout.targets[index].is_pinned => {
                Diagnostic::about(Code::SinkRejected, &text, word).in_column(name).advise(remedy)
            }
            _ => Diagnostic::about(Code::SinkRejected, &text, word).in_column(name),
        }
    }
}

/// Whether text has become a number or a flag that reads otherwise, as `007` does.
fn is_respelled(value: Value, fitted: Value) -> bool {
    let (Value::Text(text), Value::Int(_) | Value::Float(_) | Value::Decimal(..) | Value::Bool(_)) = (value, fitted)
    else {
        return false;
    };
    let mut spelled = Vec::new();
    fitted.push_text(&mut spelled);
    spelled != text
}

#[cold]
fn too_large(bytes: usize, most: usize) -> Diagnostic {
    let cause =
        format!("the row takes {bytes} bytes to send, and the server's max_allowed_packet leaves room for {most}");
    unfit(cause, "raise that")
}

struct Scratch<'r> {
    tombstone: Option<TombstoneValues<'r>>,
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
