//! Joins whole output files that have the same columns.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use arrow::datatypes::SchemaRef;

use super::parquet::ParquetEncoder;
use super::synced::EagerFile;
use super::{CHANGED, Encoder, invalid, parquet_splice, text_splice};
use crate::sink::Format;

/// What files must have in common to be joined.
#[derive(PartialEq)]
pub(in crate::sink) enum Heading {
    Schema(SchemaRef),
    /// The bytes before the first row.
    Text(Vec<u8>),
}

pub(in crate::sink) fn heading(format: Format, path: &Path) -> io::Result<Heading> {
    match format {
        Format::Parquet | Format::Delta => Ok(Heading::Schema(parquet_splice::open(path)?.schema().clone())),
        Format::Csv | Format::Jsonl => text_splice::header(format, path).map(Heading::Text),
        Format::Xlsx => Err(invalid("workbooks are never joined")),
    }
}

/// All `paths` have the same heading.
pub(in crate::sink) fn join(format: Format, paths: &[&Path], mut out: File) -> io::Result<()> {
    match paths.first().map(|first| heading(format, first)).transpose()? {
        Some(Heading::Schema(schema)) => {
            let mut encoder = Box::new(ParquetEncoder::new(EagerFile::new(out), schema));
            for path in paths {
                let mut batches = parquet_splice::open(path)?.with_batch_size(8192).build().map_err(invalid)?;
                batches.try_for_each(|batch| encoder.write(batch.map_err(invalid)?))?;
            }
            encoder.finish()
        }
        Some(Heading::Text(header)) => {
            out.write_all(&header)?;
            for path in paths {
                let (mut file, mut start) = (File::open(path)?, vec![0; header.len()]);
                file.read_exact(&mut start)?;
                if start != header {
                    return Err(invalid(CHANGED));
                }
                io::copy(&mut file, &mut out)?;
            }
            Ok(())
        }
        None => Ok(()),
    }
}
