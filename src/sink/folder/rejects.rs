//! The bad rows of one load, as a staged file of JSON Lines.

use std::fs::File;
use std::io::{BufWriter, Write};

use tempfile::{NamedTempFile, TempPath};

use super::{FolderSink, REJECTS, StagedFile};
use crate::decode::Reject;
use crate::sink::load::Publication;
use crate::sink::{Load, Result};

pub(in crate::sink) struct Rejects<'a> {
    sink: &'a FolderSink,
    number: u64,
    writer: Option<BufWriter<File>>,
    /// If the rejects belong in the sink.
    pub file: Option<StagedFile<'a>>,
    /// If they do not. They show the values that a job hides, so they never pass through the sink.
    outside: Option<TempPath>,
}

impl<'a> Rejects<'a> {
    pub fn new(sink: &'a FolderSink, number: u64) -> Self {
        Self { sink, number, writer: None, file: None, outside: None }
    }

    fn create(&mut self) -> Result<File> {
        if self.sink.rejects.is_some() {
            let (file, path) = NamedTempFile::new_in(&self.sink.scratch)?.into_parts();
            self.outside = Some(path);
            return Ok(file);
        }
        let (staged, file) = StagedFile::create(self.sink, self.number)?;
        self.file = Some(staged);
        Ok(file)
    }

    pub fn write(&mut self, file: &str, rejects: &[Reject]) -> Result<()> {
        if self.file.is_none() && self.outside.is_none() && !rejects.is_empty() {
            self.writer = Some(BufWriter::new(self.create()?));
        }
        let Some(writer) = &mut self.writer else { return Ok(()) };
        for reject in rejects {
            writer.write_all(reject.json_line(file).as_bytes()).map_err(|error| self.sink.write_failed(error))?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.writer.take().map_or(Ok(()), |mut writer| writer.flush()).map_err(|error| self.sink.write_failed(error))
    }

    /// What the load must publish, if it has any bad rows. The caller makes `file` durable.
    pub fn publication(&self, load: &Load) -> Result<Option<Publication>> {
        let staged = match (&self.file, self.outside.as_ref().zip(self.sink.rejects.as_ref())) {
            (Some(file), _) => file.name.clone(),
            (None, Some((path, folder))) => folder.stage(path, load)?.staged,
            (None, None) => return Ok(None),
        };
        let path = format!("{}/{:010}-{}.jsonl", self.sink.folder(REJECTS), load.number, &load.token[..6]);
        Ok(Some(Publication::new(staged, path)))
    }
}
