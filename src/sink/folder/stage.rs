//! One load into a folder sink, from its first row to its commit.

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;

use super::{FolderSink, Output, Rejects, StagedFile, file_name, is_numbered, side_by_side, splice, widen};
use crate::decode::Rows;
use crate::sink::load::path_in;
use crate::sink::{FileKey, Load, Mode, Placement, Result, Sink, SinkError, Stage, race};
use crate::store::{Scope, join};

/// Files to publish, each with its final path.
type Placed<'a> = Vec<(StagedFile<'a>, String)>;

pub(super) struct FolderStage<'a> {
    sink: &'a FolderSink,
    data: Output<'a>,
    rejects: Rejects<'a>,
}

impl<'a> FolderStage<'a> {
    pub fn new(sink: &'a FolderSink, number: u64, schema: SchemaRef) -> Result<Self> {
        Ok(Self { sink, data: Output::new(sink, number, &schema)?, rejects: Rejects::new(sink, number) })
    }

    fn place(&mut self, load: &mut Load, placement: &Placement) -> Result<Placed<'a>> {
        let (mut next_row, keys) = (0, Vec::from_iter(load.added.iter().map(|new| load.key_of(new))));
        for (delivery, key) in load.added.iter_mut().zip(&keys) {
            delivery.first_row = next_row;
            next_row += delivery.rows;
            // A snapshot's rows are never taken out by themselves.
            if load.mode == Mode::Append {
                delivery.partitions = self.data.partitions.share_of(key);
            }
        }
        load.withdraw.clone_from(&placement.superseded);
        let folders = self.data.partitions.all.iter().map(|partition| partition.folder.clone());
        let files: BTreeMap<_, _> = folders.zip(std::mem::take(&mut self.data.files)).collect();
        if !placement.neighbours.is_empty() && placement.missing.is_empty() && !load.rebuilds {
            return splice::rewrite(self.sink, load, placement, Some(files), &self.data.schema);
        }
        // The new rows get a file of their own. Other deliveries may still lack theirs in one that is missing.
        let rewritten = splice::rewrite(self.sink, load, placement, None, &self.data.schema)?;
        let extension = self.sink.options.format.extension();
        let name = match load.mode {
            Mode::Append | Mode::Merge | Mode::History => format!("part-{:010}.{extension}", load.number),
            Mode::Snapshot if self.sink.options.partition_by.is_empty() => format!("snapshot.{extension}"),
            Mode::Snapshot => format!("snapshot-{:010}.{extension}", load.number),
        };
        let part = join(&placement.folder, &name);
        let mut placed: Placed = files.into_iter().map(|(folder, file)| (file, path_in(&part, &folder))).collect();
        if load.mode == Mode::Append || load.number == 1 {
            let sink = self.sink;
            side_by_side(placed.iter(), |(_, path)| sink.check_absent(path, load))?;
        }
        if load.mode == Mode::Snapshot && !self.sink.options.partition_by.is_empty() {
            self.supersede(load, &placement.folder, &mut placed)?;
        }
        for delivery in load.added.iter_mut().filter(|delivery| delivery.rows > 0) {
            delivery.part = Some(part.clone());
        }
        placed.extend(rewritten);
        Ok(placed)
    }

    /// A partition that stays keeps its file's name, so that one rename swaps its rows. The name of one that goes is
    /// never used again, so a writer that wakes up late and deletes it once more does no harm.
    fn supersede(&self, load: &mut Load, folder: &str, placed: &mut Placed) -> Result<()> {
        let parent = |path: &str| path.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned();
        let mut coming: BTreeMap<_, _> = placed.iter_mut().map(|(_, path)| (parent(path), path)).collect();
        let first = format!("{}=", self.sink.options.partition_by[0].trim().to_lowercase());
        for entry in self.sink.list_in(&Scope { folder: folder.to_owned(), recursive: true, ..Scope::default() })? {
            let below = entry.path[folder.len()..].trim_start_matches('/').to_lowercase();
            if below.starts_with(&first) && is_numbered(file_name(&entry), "snapshot-") {
                if load.number == 1 {
                    self.sink.check_absent(&entry.path, load)?;
                }
                match coming.remove(&parent(&entry.path)) {
                    Some(path) => *path = entry.path,
                    None => load.withdraw.push(entry.path),
                }
            }
        }
        Ok(())
    }

    fn commit_record(&mut self, load: &mut Load, placement: &Placement) -> Result<()> {
        // A snapshot of no rows must still replace the one before.
        if load.mode == Mode::Snapshot && !self.data.schema.fields().is_empty() {
            self.data.ensure_file()?;
        }
        self.data.check()?;
        self.data.finish()?;
        self.rejects.close();
        let mut files = self.place(load, placement)?;
        files.extend(widen::rewrite(self.sink, load, placement, &files)?);
        self.sink.commit(load, &mut files, &mut self.rejects)
    }
}

impl FolderSink {
    fn check_absent(&self, path: &str, load: &Load) -> Result<()> {
        if self.stat(path)?.is_none() {
            return Ok(());
        }
        race::has_committed(load, self.load(load.number)?)?;
        Err(SinkError::inconsistent(
            format!("the sink has {path} but no record of its load, so its rows could load twice"),
            format!("restore the sink's {} folder, or use an empty sink", self.folder(super::LOADS)),
        ))
    }
}

impl Stage for FolderStage<'_> {
    fn write(&mut self, file: &FileKey, rows: Rows) -> Result<()> {
        self.rejects.write(&file.url, &rows.rejects)?;
        self.data.write(file, &rows.batch)
    }

    fn seal(&mut self) -> Result<()> {
        self.data.finish()?;
        self.rejects.close();
        StagedFile::make_durable(self.data.files.iter_mut().chain(&mut self.rejects.file))
    }

    fn commit(mut self: Box<Self>, load: &mut Load, placement: &Placement) -> Result<()> {
        let committed = self.commit_record(load, placement);
        self.sink.conclude(load, committed)
    }
}
