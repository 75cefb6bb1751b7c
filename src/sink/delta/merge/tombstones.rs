//! The keys that `delete_when` has deleted, in Parquet files beside the table. This is a stored format.
//!
//! The last load's record lists the files, oldest first. Of a key's tombstones the last one counts, unless it has a row.

use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use foldhash::HashSet;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::rules::Tombstone;
use super::versions::{Kind, Version};
use crate::sink::delta::columns::DELIVERY;
use crate::sink::folder::{FolderSink, LocalCopy, StagedFile, TOMBSTONES};
use crate::sink::load::Publication;
use crate::sink::{Load, Result, SinkError};

struct TombstoneFile {
    copy: LocalCopy,
    rows: usize,
    loses_rows: bool,
}

pub struct Tombstones<'t> {
    files: Vec<TombstoneFile>,
    /// The marks of the deliveries that the load takes out.
    leaving: &'t HashSet<u64>,
}

fn batch_of(tombstones: &[Tombstone]) -> io::Result<RecordBatch> {
    let columns: [(_, ArrayRef); 3] = [
        ("key_hash", Arc::new(BinaryArray::from_iter_values(tombstones.iter().map(|own| own.key.to_be_bytes())))),
        ("order_value", Arc::new(BinaryArray::from_iter_values(tombstones.iter().map(|own| &own.rank)))),
        (DELIVERY, Arc::new(Int64Array::from_iter_values(tombstones.iter().map(|own| own.mark as i64)))),
    ];
    RecordBatch::try_from_iter(columns).map_err(io::Error::other)
}

fn read(copy: &LocalCopy, mut each: impl FnMut(RecordBatch) -> io::Result<()>) -> io::Result<()> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(&copy.path)?)?;
    if reader.schema().fields() != batch_of(&[])?.schema().fields() {
        return Err(io::Error::other("it has other columns"));
    }
    reader.with_batch_size(8192).build()?.try_for_each(|batch| each(batch.map_err(io::Error::other)?))
}

fn marks(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    batch.column(2).as_primitive::<Int64Type>().values().iter().map(|mark| *mark as u64)
}

impl<'t> Tombstones<'t> {
    /// Shows `each` those that `load.tombstones` lists, oldest first.
    pub fn read(
        folder: &FolderSink,
        load: &Load,
        leaving: &'t HashSet<u64>,
        mut each: impl FnMut(Version),
    ) -> Result<Self> {
        let mut files = Vec::new();
        // A rebuild makes them all afresh, so it mends a table that has lost some.
        for path in load.tombstones.iter().filter(|_| !load.rebuilds) {
            let refuse = |why: &dyn std::fmt::Display| {
                let cause = format!("{path}, which has the table's deleted keys, cannot be read: {why}");
                SinkError::cannot_replace(cause, "put it back and run `ingestd retry`, or run `ingestd rebuild`")
            };
            let copy = folder.local_copy(path)?.ok_or_else(|| refuse(&"it has gone"))?;
            let (mut rows, mut loses_rows) = (0, false);
            let show = |batch: RecordBatch| {
                let [keys, ranks] = [0, 1].map(|at| batch.column(at).as_binary::<i32>());
                for (row, mark) in marks(&batch).enumerate() {
                    let key = u128::from_be_bytes(keys.value(row).try_into().map_err(io::Error::other)?);
                    loses_rows |= leaving.contains(&mark);
                    let (rank, since) = (ranks.value(row), i64::MIN);
                    each(Version { key, kind: Kind::Tombstone, mark, rank, since, ..Version::default() });
                }
                rows += batch.num_rows();
                Ok(())
            };
            read(&copy, show).map_err(|error| refuse(&error))?;
            files.push(TombstoneFile { copy, rows, loses_rows });
        }
        Ok(Self { files, leaving })
    }

    /// Adds the `new` ones and drops those that leave, in `load` and in the file that it gives. That file also takes in
    /// the last ones that are no larger than itself, so that they stay few.
    pub fn write<'a>(
        self,
        folder: &'a FolderSink,
        load: &mut Load,
        new: &[Tombstone],
    ) -> Result<Option<StagedFile<'a>>> {
        let mut first = self.files.iter().position(|file| file.loses_rows).unwrap_or(self.files.len());
        let mut rows = new.len() + self.files[first..].iter().map(|file| file.rows).sum::<usize>();
        while first > 0 && rows > 0 && self.files[first - 1].rows <= rows {
            first -= 1;
            rows += self.files[first].rows;
        }
        load.withdraw = load.tombstones.split_off(first);
        if rows == 0 {
            return Ok(None);
        }
        let (staged, file) = StagedFile::create(folder, load.number)?;
        let write = || {
            let mut writer = ArrowWriter::try_new(file, batch_of(&[])?.schema(), None)?;
            for file in &self.files[first..] {
                read(&file.copy, |batch| {
                    let stays = BooleanArray::from_iter(marks(&batch).map(|mark| Some(!self.leaving.contains(&mark))));
                    Ok(writer.write(&filter_record_batch(&batch, &stays).map_err(io::Error::other)?)?)
                })?;
            }
            new.chunks(8192).try_for_each(|some| io::Result::Ok(writer.write(&batch_of(some)?)?))?;
            io::Result::Ok(writer.close()?)
        };
        write()?;
        let path = format!("{TOMBSTONES}/{:010}-{}.parquet", load.number, load.token);
        load.publish.push(Publication::new(staged.name.clone(), path.clone()));
        load.tombstones.push(path);
        Ok(Some(staged))
    }
}
