//! CSV and JSON Lines output.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use csv_async::{AsyncWriterBuilder, ByteRecord};
use futures::executor::block_on;

use super::Encoder;
use super::synced::EagerFile;
use crate::cpu::Ordered;
use crate::sink::{Format, SinkOptions};
use crate::values::{render, spreadsheet};

pub(super) struct TextEncoder {
    format: Format,
    for_spreadsheets: bool,
    file: io::BufWriter<EagerFile>,
    encoding: Ordered<io::Result<Vec<u8>>>,
}

impl TextEncoder {
    pub fn new(options: &SinkOptions, file: EagerFile, schema: &Schema) -> io::Result<Self> {
        let &SinkOptions { format, for_spreadsheets, .. } = options;
        let mut file = io::BufWriter::with_capacity(128 << 10, file);
        if format == Format::Csv {
            file.write_all(&csv_header(schema.fields().iter().map(|field| field.name()), for_spreadsheets)?)?;
        }
        Ok(Self { format, for_spreadsheets, file, encoding: Ordered::per_thread(2 << 20, 16 << 20) })
    }
}

/// All that a CSV file has before its rows.
pub(super) fn csv_header<'a>(
    names: impl Iterator<Item = &'a String> + Clone,
    for_spreadsheets: bool,
) -> io::Result<Vec<u8>> {
    let line = csv_lines(1, 0, |_, record| {
        names.clone().for_each(|name| push_cell(record, &mut name.as_bytes().to_vec(), for_spreadsheets))
    })?;
    Ok(if for_spreadsheets { [spreadsheet::BYTE_ORDER_MARK, &line].concat() } else { line })
}

pub(super) fn push_cell(record: &mut ByteRecord, text: &mut Vec<u8>, for_spreadsheets: bool) {
    if for_spreadsheets {
        spreadsheet::escape(text);
    }
    record.push_field(text);
}

/// `fill` gives the fields of each of `count` records.
fn csv_lines(count: usize, capacity: usize, mut fill: impl FnMut(usize, &mut ByteRecord)) -> io::Result<Vec<u8>> {
    // Writing to memory never waits.
    block_on(async {
        let mut writer =
            AsyncWriterBuilder::new().buffer_capacity(32 << 10).create_writer(Vec::with_capacity(capacity));
        let mut record = ByteRecord::new();
        for row in 0..count {
            record.clear();
            fill(row, &mut record);
            writer.write_byte_record(&record).await?;
        }
        writer.into_inner().await.map_err(|error| io::Error::other(error.to_string()))
    })
}

fn encode(format: Format, for_spreadsheets: bool, batch: &RecordBatch) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if format == Format::Csv {
        let columns: Vec<_> = batch
            .schema_ref()
            .fields()
            .iter()
            .zip(batch.columns())
            .map(|(field, array)| render::text(field, array))
            .collect();
        return csv_lines(batch.num_rows(), 2 * batch.get_array_memory_size(), |row, record| {
            for column in &columns {
                text.clear();
                column(row, &mut text);
                push_cell(record, &mut text, for_spreadsheets);
            }
        });
    }
    let object = render::row(batch);
    text.reserve(3 * batch.get_array_memory_size());
    for row in 0..batch.num_rows() {
        object(row, &mut text);
        text.push(b'\n');
    }
    Ok(text)
}

impl Encoder for TextEncoder {
    fn write(&mut self, batch: RecordBatch) -> io::Result<()> {
        let Self { format, for_spreadsheets, .. } = *self;
        self.encoding.push(batch.get_array_memory_size(), move || encode(format, for_spreadsheets, &batch));
        while let Some(text) = self.encoding.pop_due() {
            self.file.write_all(&text?)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        while let Some(text) = self.encoding.pop() {
            self.file.write_all(&text?)?;
        }
        self.file.flush()?;
        self.file.get_mut().finish()
    }
}
