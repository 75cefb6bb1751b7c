//! The values that a merged row keeps from the one that it replaces, in the columns that the job does not fill.

use std::io;

use arrow::array::{Array, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, interleave};
use foldhash::HashMap;
use jiff::tz::TimeZone;

use super::incoming::Incoming;
use super::versions::Probe;
use crate::schema::name_key;
use crate::sink::delta::columns::{DELIVERY, Shape, TableColumn};
use crate::sink::delta::rewrite::Rewrite;
use crate::sink::delta::stored::StoredFile;
use crate::sink::{MergeOptions, Result};

pub struct Inherited {
    /// Only hashes the key.
    options: MergeOptions,
    probe: Probe,
    columns: Vec<TableColumn>,
    /// With the key's columns first.
    batches: Vec<RecordBatch>,
    /// By key, the batch and the row.
    rows: HashMap<u128, (usize, usize)>,
}

impl Inherited {
    pub fn new(incoming: &Incoming, table: &[TableColumn]) -> Self {
        let is_filled = |column: &TableColumn| {
            column.name == DELIVERY || incoming.job.iter().any(|field| name_key(field.name()) == name_key(&column.name))
        };
        let options = MergeOptions { order_by: None, keeps_history: false, ..MergeOptions::clone(&incoming.options) };
        let columns = table.iter().filter(|column| !is_filled(column)).cloned().collect();
        Self {
            probe: Probe::new(&options, &[], table),
            options,
            columns,
            batches: Vec::new(),
            rows: HashMap::default(),
        }
    }

    /// Takes the values of the `replaced` rows of a file.
    pub fn add(&mut self, rewrite: &Rewrite, file: &StoredFile, replaced: &BooleanBuffer) -> Result<()> {
        if !self.columns.iter().any(|column| file.has(&column.name)) {
            return Ok(());
        }
        rewrite.read(file, &[&self.probe.columns[..], &self.columns].concat(), |first, batch| {
            let (count, values) = (batch.num_rows(), &batch.columns()[self.probe.columns.len()..]);
            let counts = |row| replaced.value(first + row) && values.iter().any(|column| column.is_valid(row));
            let rows = filter_record_batch(&batch, &BooleanArray::from(BooleanBuffer::collect_bool(count, counts)));
            let (rows, at) = (rows.map_err(io::Error::other)?, self.batches.len());
            self.probe.versions(&self.options, &rows, |_, _| true, |row, own| _ = self.rows.insert(own.key, (at, row)));
            self.batches.extend((rows.num_rows() > 0).then_some(rows));
            Ok(())
        })
    }

    /// The new rows, with the columns that they inherit at the end.
    pub fn add_to(&self, rows: RecordBatch) -> io::Result<RecordBatch> {
        let Some(first) = self.batches.first() else { return Ok(rows) };
        let keys =
            Shape::whole(&self.probe.columns, rows.schema_ref()).and_then(|key| key.apply(&rows, |_| TimeZone::UTC));
        let (mut places, none) = (Vec::new(), (self.batches.len(), 0));
        let mut find = |key| places.push(self.rows.get(&key).copied().unwrap_or(none));
        self.probe.versions(&self.options, &keys.map_err(io::Error::other)?, |_, _| true, |_, own| find(own.key));
        let inherited = first.schema_ref().fields().iter().enumerate().skip(self.probe.columns.len());
        let is_inherited = |name: &str| self.columns.iter().any(|column| column.name == name);
        let own =
            rows.schema_ref().fields().iter().zip(rows.columns()).filter(|(field, _)| !is_inherited(field.name()));
        let mut columns = Vec::from_iter(own.map(|(field, array)| (field.name(), array.clone(), true)));
        for (at, field) in inherited {
            let null = new_null_array(field.data_type(), 1);
            let arrays =
                Vec::from_iter(self.batches.iter().map(|batch| batch.column(at)).chain([&null]).map(AsRef::as_ref));
            columns.push((field.name(), interleave(&arrays, &places).map_err(io::Error::other)?, true));
        }
        RecordBatch::try_from_iter_with_nullable(columns).map_err(io::Error::other)
    }
}
