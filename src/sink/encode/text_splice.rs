//! Copies ranges of rows from CSV or JSON Lines files into a new one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use csv_async::{AsyncReader, AsyncReaderBuilder, AsyncWriter, ByteRecord};
use futures::executor::block_on;
use futures::io::AllowStdIo;

use super::{Splice, invalid, position};
use crate::sink::Format;

/// A file's rows, read forwards, each as its fields. A JSON line is one field.
struct Rows {
    reader: Reader,
    names: Vec<String>,
    next: u64,
}

enum Reader {
    Csv(Box<AsyncReader<AllowStdIo<File>>>),
    Lines(BufReader<File>),
}

impl Rows {
    async fn open(format: Format, path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if format != Format::Csv {
            return Ok(Self { reader: Reader::Lines(BufReader::new(file)), names: Vec::new(), next: 0 });
        }
        let mut reader = AsyncReaderBuilder::new().create_reader(AllowStdIo::new(file));
        let names = reader.headers().await.map_err(invalid)?.iter().map(str::to_owned).collect();
        Ok(Self { reader: Reader::Csv(Box::new(reader)), names, next: 0 })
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

pub(super) fn count_rows(format: Format, path: &Path) -> io::Result<u64> {
    block_on(async {
        let (mut rows, mut record) = (Rows::open(format, path).await?, ByteRecord::new());
        while rows.read(&mut record).await? {}
        Ok(rows.next)
    })
}

pub(super) fn splice(format: Format, splice: &Splice, out: File) -> io::Result<()> {
    // Dropping this writer starts an executor, which panics inside another.
    let mut csv = AsyncWriter::from_writer(AllowStdIo::new(&out));
    block_on(async {
        let mut record = ByteRecord::new();
        let names = splice.names(&Rows::open(format, splice.old).await?.names);

        let mut lines = BufWriter::new(&out);
        if format == Format::Csv {
            csv.write_record(&names).await?;
        }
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
                        csv.write_record(
                            positions.iter().map(|at| at.and_then(|at| record.get(at)).unwrap_or_default()),
                        )
                        .await?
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
