//! Where a folder sink stages the bad rows of one load.

use super::{FolderSink, REJECTS, StagedFile};
use crate::decode::Reject;
use crate::sink::load::Publication;
use crate::sink::scratch::Scratch;
use crate::sink::{Load, Result, rejects};

pub(in crate::sink) struct Rejects<'a> {
    sink: &'a FolderSink,
    number: u64,
    lines: Scratch,
    /// Only if the rejects belong in the sink. Others may show values that the job hides, so they never pass through it.
    pub file: Option<StagedFile<'a>>,
}

impl<'a> Rejects<'a> {
    pub fn new(sink: &'a FolderSink, number: u64) -> Self {
        Self { sink, number, lines: Scratch::new(&sink.scratch), file: None }
    }

    pub fn write(&mut self, url: &str, rejects: &[Reject]) -> Result<()> {
        if self.sink.rejects.is_none() && self.file.is_none() && !rejects.is_empty() {
            let (staged, file) = StagedFile::create(self.sink, self.number)?;
            (self.file, self.lines) = (Some(staged), Scratch::in_file(&self.sink.output_folder(), file));
        }
        rejects::append(&mut self.lines, url, rejects)
    }

    pub fn close(&mut self) {
        self.lines.close();
    }

    /// What the load must publish, if it has any bad rows. The caller makes `file` durable.
    pub fn publication(&self, load: &Load) -> Result<Option<Publication>> {
        let staged = match &self.sink.rejects {
            Some(folder) => folder.stage(&self.lines, load)?.map(|outside| outside.staged),
            None => self.file.as_ref().map(|file| file.name.clone()),
        };
        let path = || format!("{}/{}.jsonl", self.sink.folder(REJECTS), rejects::file_stem(load));
        Ok(staged.map(|staged| Publication::new(staged, path())))
    }
}
