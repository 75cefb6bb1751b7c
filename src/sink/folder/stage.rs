//! One load into a folder sink, from its first row to its commit.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{FolderSink, REJECTS, STAGING, splice};
use crate::crash;
use crate::decode::Reject;
use crate::sink::encode::{self, Encoder};
use crate::sink::load::{Publication, random_token};
use crate::sink::{Load, Mode, Placement, Result, Sink, SinkError, Stage};
use crate::store::{Payload, StoreError, join};

/// A file in the making. It is removed when dropped, unless a load record may name it.
pub(super) struct StagedFile<'a> {
    sink: &'a FolderSink,
    name: String,
    /// In the sink itself if that is on this machine.
    local: PathBuf,
    in_sink: bool,
    durable: bool,
    keep: bool,
}

impl<'a> StagedFile<'a> {
    pub fn create(sink: &'a FolderSink, number: u64) -> Result<(Self, File)> {
        let file_name = format!("{number:010}-{}.tmp", random_token());
        let name = format!("{}/{file_name}", sink.folder(STAGING));
        let in_sink = sink.store.local_path(&name);
        let local = in_sink.clone().unwrap_or_else(|| sink.scratch.join(file_name));
        if in_sink.is_some() && !local.parent().is_some_and(Path::is_dir) {
            // The store makes the folders above a file durable.
            sink.runtime.block_on(sink.store.write(&name, Payload::Bytes(bytes::Bytes::new())))?;
        }
        let file = File::create(&local).map_err(|error| sink.write_failed(error))?;
        Ok((Self { sink, name, local, in_sink: in_sink.is_some(), durable: false, keep: false }, file))
    }

    pub fn path(&self) -> &Path {
        &self.local
    }

    fn make_durable(&mut self) -> Result<()> {
        if self.durable {
            return Ok(());
        }
        if self.in_sink {
            for path in self.local.ancestors().take(2) {
                File::open(path).and_then(|file| file.sync_all()).map_err(|error| self.sink.write_failed(error))?;
            }
        } else {
            self.sink.runtime.block_on(self.sink.store.write(&self.name, Payload::File(self.local.clone())))?;
            std::fs::remove_file(&self.local)?;
        }
        self.durable = true;
        crash::point("staged a file");
        Ok(())
    }
}

impl Drop for StagedFile<'_> {
    fn drop(&mut self) {
        // What cannot be removed now is swept away after a later commit.
        if !self.keep && self.durable && !self.in_sink {
            let _ = self.sink.runtime.block_on(self.sink.store.delete(&self.name));
        } else if !self.keep {
            let _ = std::fs::remove_file(&self.local);
        }
    }
}

pub(super) struct FolderStage<'a> {
    sink: &'a FolderSink,
    number: u64,
    schema: SchemaRef,
    encoder: Option<Box<dyn Encoder>>,
    data: Option<StagedFile<'a>>,
    rejects_writer: Option<BufWriter<File>>,
    rejects: Option<StagedFile<'a>>,
}

impl<'a> FolderStage<'a> {
    pub fn new(sink: &'a FolderSink, number: u64, schema: SchemaRef) -> Self {
        Self { sink, number, schema, encoder: None, data: None, rejects_writer: None, rejects: None }
    }

    fn start_data(&mut self) -> Result<()> {
        if self.data.is_none() {
            let (staged, file) = StagedFile::create(self.sink, self.number)?;
            self.encoder = Some(encode::encoder(self.sink.options.format, file, self.schema.clone())?);
            self.data = Some(staged);
        }
        Ok(())
    }

    fn end_writing(&mut self) -> Result<()> {
        let finished = self.encoder.take().map_or(Ok(()), Encoder::finish);
        let flushed = self.rejects_writer.take().map_or(Ok(()), |mut writer| writer.flush());
        finished.and(flushed).map_err(|error| self.sink.write_failed(error))
    }

    /// The data files to publish, each with its final path.
    fn place(&mut self, load: &mut Load, placement: &Placement) -> Result<Vec<(StagedFile<'a>, String)>> {
        let extension = self.sink.options.format.extension();
        let mut next_row = 0;
        for delivery in &mut load.added {
            delivery.first_row = next_row;
            next_row += delivery.rows;
        }
        if !placement.neighbours.is_empty() {
            return splice::rewrite(self.sink, load, &placement.neighbours, self.data.take(), &self.schema);
        }
        let Some(data) = self.data.take() else { return Ok(Vec::new()) };
        let path = match load.mode {
            Mode::Append => join(&placement.folder, &format!("part-{:010}.{extension}", load.number)),
            Mode::Snapshot => join(&placement.folder, &format!("snapshot.{extension}")),
        };
        if (load.mode == Mode::Append || load.number == 1) && self.sink.stat(&path)?.is_some() {
            return Err(match self.sink.load(load.number)? {
                Some(_) => SinkError::LostRace,
                None => SinkError::Inconsistent(format!(
                    "the sink has {path} but no record of its load, so its rows could load twice; restore the sink's {} folder, or use an empty sink",
                    self.sink.folder(super::LOADS)
                )),
            });
        }
        load.added
            .iter_mut()
            .filter(|delivery| delivery.rows > 0)
            .for_each(|delivery| delivery.part = Some(path.clone()));
        Ok(vec![(data, path)])
    }

    fn commit_record(&mut self, load: &mut Load, placement: &Placement) -> Result<()> {
        // A snapshot of no rows must still replace the one before.
        if load.mode == Mode::Snapshot && !self.schema.fields().is_empty() {
            self.start_data()?;
        }
        self.end_writing()?;
        let mut files = self.place(load, placement)?;
        files.extend(self.rejects.take().map(|file| {
            (file, format!("{}/{:010}-{}.jsonl", self.sink.folder(REJECTS), load.number, &load.token[..6]))
        }));
        for (file, path) in &mut files {
            file.make_durable()?;
            load.publish.push(Publication { staged: file.name.clone(), path: path.clone() });
        }
        let created = self.sink.create_record(load);
        files.iter_mut().for_each(|(file, _)| file.keep = !matches!(created, Err(SinkError::LostRace)));
        created
    }
}

impl Stage for FolderStage<'_> {
    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            self.start_data()?;
            let written = self.encoder.as_mut().map_or(Ok(()), |encoder| encoder.write(batch));
            written.map_err(|error| self.sink.write_failed(error))?;
        }
        Ok(())
    }

    fn reject(&mut self, file: &str, rejects: &[Reject]) -> Result<()> {
        if self.rejects.is_none() && !rejects.is_empty() {
            let (staged, file) = StagedFile::create(self.sink, self.number)?;
            (self.rejects, self.rejects_writer) = (Some(staged), Some(BufWriter::new(file)));
        }
        let Some(writer) = &mut self.rejects_writer else { return Ok(()) };
        for reject in rejects {
            let mut entry = serde_json::json!({ "file": file, "line": reject.line, "reason": reject.reason, "record": reject.record });
            for (key, value) in [("part", &reject.part), ("directive", &reject.directive)] {
                value.iter().for_each(|value| entry[key] = value.as_str().into());
            }
            writeln!(writer, "{entry}").map_err(|error| self.sink.write_failed(error))?;
        }
        Ok(())
    }

    fn seal(&mut self) -> Result<()> {
        self.end_writing()?;
        self.data.iter_mut().chain(&mut self.rejects).try_for_each(StagedFile::make_durable)
    }

    fn commit(mut self: Box<Self>, load: &mut Load, placement: &Placement) -> Result<()> {
        match self.commit_record(load, placement) {
            // The winner of a race sweeps our staged files and rewrites the ones that we read, which we notice first.
            Err(
                SinkError::Write(_)
                | SinkError::CannotReplace(_)
                | SinkError::Store(StoreError::Changed(_) | StoreError::NotFound(_)),
            ) if self.sink.load(load.number)?.is_some() => {
                return Err(SinkError::LostRace);
            }
            committed => committed?,
        }
        crash::point("created the load record");
        self.sink.recover(load)
    }
}
