//! Rows as text, and the file of expected rows that holds them.

use std::collections::BTreeMap;
use std::path::Path;

use arrow::array::RecordBatch;
use csv_async::{AsyncReaderBuilder, AsyncWriterBuilder};
use futures::TryStreamExt;
use futures::executor::block_on;
use indexmap::IndexSet;
use serde_json::value::RawValue;

use crate::values::render;

pub(super) const MOST_CELLS: usize = 5_000_000;
const MOST_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Notation {
    /// A cell is its plain text, and a null is empty.
    Csv,
    /// A cell is its JSON.
    JsonLines,
}

#[derive(Default)]
pub(super) struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    /// The line of an expected row, or the sample file that gave the row.
    pub origin: String,
    pub cells: Vec<String>,
}

impl Notation {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "csv" => Some(Self::Csv),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            _ => None,
        }
    }

    pub fn rows(self, batch: &RecordBatch, origin: &str) -> Vec<Row> {
        let render = if self == Self::Csv { render::text } else { render::json };
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns: Vec<_> = columns.map(|(field, array)| render(field, array.as_ref())).collect();
        let cell = |column: &render::Renderer, row| {
            let mut text = Vec::new();
            column(row, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        };
        let row = |row| Row { origin: origin.to_owned(), cells: columns.iter().map(|own| cell(own, row)).collect() };
        (0..batch.num_rows()).map(row).collect()
    }

    pub fn json(self, cell: &str) -> Box<RawValue> {
        // A JSON column may have line breaks between its parts.
        let exact = (self == Self::JsonLines).then(|| RawValue::from_string(cell.replace(['\r', '\n'], " ")).ok());
        exact.flatten().unwrap_or_else(|| serde_json::value::to_raw_value(cell).unwrap_or_default())
    }

    pub fn object(self, table: &Table, row: &Row) -> Box<RawValue> {
        let member = |(name, cell): (&String, &String)| format!("{}:{}", serde_json::json!(name), self.json(cell));
        let members = Vec::from_iter(table.columns.iter().zip(&row.cells).map(member));
        RawValue::from_string(format!("{{{}}}", members.join(","))).unwrap_or_default()
    }

    pub fn read(self, path: &Path) -> Result<Table, String> {
        if path.metadata().map_err(|error| error.to_string())?.len() > MOST_BYTES {
            return Err("it is larger than 256 MiB".into());
        }
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
        match self {
            Self::Csv => block_on(read_csv(text)).map_err(|error| error.to_string()),
            Self::JsonLines => read_json_lines(text),
        }
    }

    pub fn write(self, table: &Table, path: &Path) -> std::io::Result<()> {
        let mut bytes = Vec::new();
        if self == Self::Csv {
            let mut writer = AsyncWriterBuilder::new().create_writer(&mut bytes);
            for cells in [&table.columns].into_iter().chain(table.rows.iter().map(|row| &row.cells)) {
                block_on(writer.write_record(cells))?;
            }
            block_on(writer.flush())?;
        } else {
            bytes.extend(table.rows.iter().flat_map(|row| format!("{}\n", self.object(table, row)).into_bytes()));
        }
        std::fs::write(path, bytes)
    }
}

async fn read_csv(text: &str) -> csv_async::Result<Table> {
    let mut reader = AsyncReaderBuilder::new().create_reader(text.as_bytes());
    let columns = reader.headers().await?.iter().map(str::to_owned).collect();
    let rows = reader.records().map_ok(|record| {
        // A record's place may be that of the line breaks before it.
        let (byte, line) = record.position().map_or((0, 0), |place| (place.byte() as usize, place.line() as usize));
        let breaks = text.bytes().skip(byte).take_while(|byte| b"\r\n".contains(byte)).filter(|byte| *byte == b'\n');
        Row { origin: (line + breaks.count()).to_string(), cells: record.iter().map(str::to_owned).collect() }
    });
    Ok(Table { columns, rows: rows.try_collect().await? })
}

/// A key that a line lacks is null there.
fn read_json_lines(text: &str) -> Result<Table, String> {
    let (mut columns, mut rows) = (IndexSet::new(), Vec::new());
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        // The values stay text, so that no number is rounded.
        let members: BTreeMap<String, &RawValue> =
            serde_json::from_str(line).map_err(|_| format!("line {number} is not a JSON object"))?;
        let mut cells = Vec::new();
        for (name, value) in members {
            let (place, _) = columns.insert_full(name);
            cells.resize(columns.len(), "null".to_owned());
            cells[place] = value.get().to_owned();
        }
        rows.push(Row { origin: number.to_string(), cells });
        if rows.len() * columns.len() > MOST_CELLS {
            return Err("it has more than 5,000,000 cells".into());
        }
    }
    rows.iter_mut().for_each(|row| row.cells.resize(columns.len(), "null".to_owned()));
    Ok(Table { columns: columns.into_iter().collect(), rows })
}
