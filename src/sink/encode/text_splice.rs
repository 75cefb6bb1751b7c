//! Copies ranges of rows from CSV or JSON Lines files into a new one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use csv_async::{AsyncReader, AsyncReaderBuilder, AsyncWriter, ByteRecord};
use futures::executor::block_on;
use futures::io::AllowStdIo;

use super::text::{csv_header, push_cell};
use super::{Splice, invalid, position};
use crate::sink::{Format, SinkOptions};
use crate::values::spreadsheet::{BYTE_ORDER_MARK, unescape};

/// A file's rows, read forwards, each as its fields. A JSON line is one field.
struct Rows {
    reader: Reader,
    names: Vec<String>,
    /// It was written for spreadsheets, as its byte order mark shows. The job may have changed since.
    is_escaped: bool,
    next: u64,
}

enum Reader {
    Csv(Box<AsyncReader<AllowStdIo<BufReader<File>>>>),
    Lines(BufReader<File>),
}

impl Rows {
    async fn open(format: Format, path: &Path) -> io::Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        if format != Format::Csv {
            return Ok(Self { reader: Reader::Lines(file), names: Vec::new(), is_escaped: false, next: 0 });
        }
        let is_escaped = file.fill_buf()?.starts_with(BYTE_ORDER_MARK);
        file.consume(if is_escaped { BYTE_ORDER_MARK.len() } else { 0 });
        let mut reader = AsyncReaderBuilder::new().create_reader(AllowStdIo::new(file));
        let name = |name: &str| String::from_utf8_lossy(value(name.as_bytes(), is_escaped)).into_owned();
        let names = reader.headers().await.map_err(invalid)?.iter().map(name).collect();
        Ok(Self { reader: Reader::Csv(Box::new(reader)), names, is_escaped, next: 0 })
    }

    async fn read(&mut self, record: &mut ByteRecord) -> io::Result<bool> {
        let found = match &mut self.reader {
            Reader::Csv(reader) => reader.read_byte_record(record).await.map_err(invalid)?,
            Reader::Lines(reader) => {
                let mut line = Vec::new();
                reader.read_until(b'\n', &mut line)?;
                record.clear();
                record.push_field(&line);
                !line.is_empty()
            }
        };
        self.next += u64::from(found);
        Ok(found)
    }
}

fn value(cell: &[u8], is_escaped: bool) -> &[u8] {
    if is_escaped { unescape(cell) } else { cell }
}

/// The bytes before the first row.
pub(super) fn header(format: Format, path: &Path) -> io::Result<Vec<u8>> {
    let rows = block_on(Rows::open(format, path))?;
    if format == Format::Csv { csv_header(rows.names.iter(), rows.is_escaped) } else { Ok(Vec::new()) }
}

pub(super) fn count_rows(format: Format, path: &Path) -> io::Result<u64> {
    block_on(async {
        let (mut rows, mut record) = (Rows::open(format, path).await?, ByteRecord::new());
        while rows.read(&mut record).await? {}
        Ok(rows.next)
    })
}

pub(super) fn splice(options: &SinkOptions, splice: &Splice, mut out: File) -> io::Result<()> {
    let &SinkOptions { format, for_spreadsheets, .. } = options;
    let names = splice.names(&block_on(Rows::open(format, splice.old))?.names);
    if format == Format::Csv {
        out.write_all(&csv_header(names.iter(), for_spreadsheets)?)?;
    }
    // Dropping this writer starts an executor, which panics inside another.
    let mut csv = AsyncWriter::from_writer(AllowStdIo::new(&out));
    block_on(async {
        let (mut record, mut copy, mut text) = (ByteRecord::new(), ByteRecord::new(), Vec::new());
        let mut lines = BufWriter::new(&out);
        let mut readers = [None, None];
        for segment in splice.segments {
            let reader = &mut readers[usize::from(segment.is_new)];
            let mut rows = match reader.take().filter(|rows: &Rows| rows.next <= segment.rows.start) {
                Some(rows) => rows,
                None => Rows::open(format, splice.new.filter(|_| segment.is_new).unwrap_or(splice.old)).await?,
            };
            let positions: Vec<_> = names.iter().map(|name| position(&rows.names, name)).collect();
            while rows.next < segment.rows.end && rows.read(&mut record).await? {
                match format {
                    _ if rows.next <= segment.rows.start => {}
                    Format::Csv => {
                        copy.clear();
                        for cell in positions.iter().map(|at| at.and_then(|at| record.get(at)).unwrap_or_default()) {
                            value(cell, rows.is_escaped).clone_into(&mut text);
                            push_cell(&mut copy, &mut text, for_spreadsheets);
                        }
                        csv.write_byte_record(&copy).await?
                    }
                    _ => lines.write_all(record.as_slice())?,
                }
            }
            *reader = Some(rows);
        }
        csv.flush().await?;
        lines.flush()
    })
}
