//! Rows to new data files.

use std::io;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, is_not_null, is_null};
use arrow::datatypes::{DataType, Field, SchemaRef};

use super::actions::Texts;
use super::statistics;
use crate::diagnostic::Diagnostic;
use crate::sink::folder::{FolderSink, Output, StagedFile};
use crate::sink::merge::VALID_TO;
use crate::sink::{FileKey, Mode, Result, SinkError, unfit};

/// In the name of each data file that we write.
pub(super) const OURS: &str = ".ingestd-";
/// In the name of a file with a load's own rows, and of one that was written again.
pub(super) const FRESH: &str = ".ingestd-new-";
pub(super) const COPY: &str = ".ingestd-copy-";
/// A file of so many rows is full. A merge that changes one row must write its whole file again.
const FULL_ROWS: u64 = 1 << 20;

pub(super) struct DataFile<'a> {
    pub staged: StagedFile<'a>,
    /// `FRESH` or `COPY`.
    pub origin: &'static str,
    pub folder: String,
    pub partition_values: Texts,
    pub size: u64,
    pub statistics: String,
}

pub(super) struct FileWriter<'a> {
    folder: &'a FolderSink,
    number: u64,
    schema: SchemaRef,
    origin: &'static str,
    current: Output<'a>,
    /// In a history, closed versions get files of their own, which never have to be written again.
    closed: Option<Output<'a>>,
    pub files: Vec<DataFile<'a>>,
}

/// Why these rows cannot be partitioned by these columns.
pub(super) fn partition_fault(rows: &RecordBatch, partition_by: &[String]) -> Option<Diagnostic> {
    let is_partition =
        |name: &str| partition_by.iter().any(|own| crate::schema::name_key(own) == crate::schema::name_key(name));
    let mut columns =
        rows.schema_ref().fields().iter().zip(rows.columns()).filter(|(field, _)| is_partition(field.name()));
    let (field, _) = columns.find(|(_, column)| {
        column.as_string_opt::<i32>().is_some_and(|texts| texts.iter().any(|text| text == Some("")))
    })?;
    let cause = format!("column {:?} has an empty text, which Delta reads as null in a partition", field.name());
    Some(unfit(cause, "change it in a recipe"))
}

impl<'a> FileWriter<'a> {
    pub fn new(folder: &'a FolderSink, number: u64, schema: &SchemaRef, origin: &'static str) -> Result<Self> {
        let output = || Output::new(folder, number, schema);
        let closed = (folder.options.mode == Mode::History).then(output).transpose()?;
        Ok(Self { folder, number, schema: schema.clone(), origin, current: output()?, closed, files: Vec::new() })
    }

    pub fn write(&mut self, file: &FileKey, rows: &RecordBatch) -> Result<()> {
        let ends = rows.column_by_name(VALID_TO).filter(|ends| ends.null_count() < ends.len());
        let Some((closed, ends)) = self.closed.as_mut().zip(ends) else { return self.current.write(file, rows) };
        for (output, chosen) in [(closed, is_not_null(ends)), (&mut self.current, is_null(ends))] {
            output.write(
                file,
                &chosen.and_then(|chosen| filter_record_batch(rows, &chosen)).map_err(io::Error::other)?,
            )?;
        }
        Ok(())
    }

    pub fn refuse(&mut self, file: &FileKey, reason: Diagnostic) -> SinkError {
        self.current.refuse(file, reason)
    }

    /// Starts new files if the present ones are full.
    pub fn roll(&mut self) -> Result<()> {
        let is_full = |output: &Output| {
            let partitions = &output.partitions.all;
            output.rows >= FULL_ROWS * partitions.len().max(1) as u64 && output.check().is_ok()
        };
        for output in [Some(&mut self.current), self.closed.as_mut()].into_iter().flatten().filter(|own| is_full(own)) {
            self.files.extend(finish(output, &self.schema, self.origin)?);
            *output = Output::new(self.folder, self.number, &self.schema)?;
        }
        Ok(())
    }

    /// Ends the writing. Calling it twice does no harm.
    pub fn seal(&mut self) -> Result<()> {
        for output in [Some(&mut self.current), self.closed.as_mut()].into_iter().flatten() {
            self.files.extend(finish(output, &self.schema, self.origin)?);
        }
        StagedFile::make_durable(self.files.iter_mut().map(|file| &mut file.staged))
    }

    /// Fails unless what was written may be committed.
    pub fn take_files(&mut self) -> Result<Vec<DataFile<'a>>> {
        [Some(&self.current), self.closed.as_ref()].into_iter().flatten().try_for_each(Output::check)?;
        self.seal()?;
        Ok(std::mem::take(&mut self.files))
    }
}

fn finish<'a>(output: &mut Output<'a>, schema: &SchemaRef, origin: &'static str) -> Result<Vec<DataFile<'a>>> {
    output.finish()?;
    let value = |(name, text): (&String, &Option<String>)| {
        let is_zoneless = |field: &Field| matches!(field.data_type(), DataType::Timestamp(_, None));
        let text = match schema.field_with_name(name).is_ok_and(is_zoneless) {
            true => text.as_ref().map(|text| text.replacen('T', " ", 1)),
            false => text.clone(),
        };
        (name.clone(), text)
    };
    let mut files = Vec::new();
    for (staged, partition) in std::mem::take(&mut output.files).into_iter().zip(&output.partitions.all) {
        files.push(DataFile {
            folder: partition.folder.clone(),
            partition_values: output.partitions.names.iter().zip(&partition.values).map(value).collect(),
            size: staged.path().metadata()?.len(),
            statistics: statistics::of_file(staged.path(), &output.schema).map_err(io::Error::other)?,
            staged,
            origin,
        });
    }
    Ok(files)
}
