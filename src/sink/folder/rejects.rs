//! The bad rows of one load, as a staged file of JSON Lines.

use std::fs::File;
use std::io::{BufWriter, Write};

use super::{FolderSink, REJECTS, StagedFile};
use crate::decode::Reject;
use crate::sink::{Load, Result};

pub(in crate::sink) struct Rejects<'a> {
    sink: &'a FolderSink,
    number: u64,
    writer: Option<BufWriter<File>>,
    pub file: Option<StagedFile<'a>>,
}

impl<'a> Rejects<'a> {
    pub fn new(sink: &'a FolderSink, number: u64) -> Self {
        Self { sink, number, writer: None, file: None }
    }

    pub fn write(&mut self, file: &str, rejects: &[Reject]) -> Result<()> {
        if self.file.is_none() && !rejects.is_empty() {
            let (staged, file) = StagedFile::create(self.sink, self.number)?;
            (self.file, self.writer) = (Some(staged), Some(BufWriter::new(file)));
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

    /// The finished file, if there is one, with its final path.
    pub fn place(&mut self, load: &Load) -> Option<(StagedFile<'a>, String)> {
        let path = format!("{}/{:010}-{}.jsonl", self.sink.folder(REJECTS), load.number, &load.token[..6]);
        self.file.take().map(|file| (file, path))
    }
}
