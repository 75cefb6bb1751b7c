//! Joins the small output files of loads that follow each other.
//!
//! The result takes the first one's name, so the files stay in the order of their rows. The other names are never used
//! again, so a writer that wakes up late and deletes them once more does no harm.

use std::collections::BTreeMap;
use std::io;

use super::{FolderSink, LocalCopy, StagedFile, audit};
use crate::diagnostic::{Code, Diagnostic};
use crate::sink::encode::{self, Heading};
use crate::sink::{Compaction, Load, Moved, Part, Result, SinkError};

/// A larger file is left as it is.
const SMALL_BYTES: u64 = 32 << 20;
/// A load ends once one of its files or all of them would be so large, or it moves so many deliveries.
const FILE_BYTES: u64 = 128 << 20;
const LOAD_BYTES: u64 = 1 << 30;
const LOAD_DELIVERIES: usize = 50_000;

/// A part's files on this machine, proven to be those that were written.
struct Verified {
    part: Part,
    files: Vec<VerifiedFile>,
    heading: Option<Heading>,
}

struct VerifiedFile {
    path: String,
    copy: LocalCopy,
    bytes: u64,
    rows: u64,
}

/// Parts that can become one.
#[derive(Default)]
struct Group {
    members: Vec<Verified>,
    /// Of the files in each folder.
    bytes: BTreeMap<String, u64>,
    deliveries: usize,
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// `None` if it has a large file, or files with different columns.
fn verify(sink: &FolderSink, part: Part) -> Result<Option<Verified>> {
    if part.files.values().any(|file| file.checksum.as_ref().is_some_and(|sum| sum.size > SMALL_BYTES)) {
        return Ok(None);
    }
    let (mut files, mut headings) = (Vec::new(), Vec::new());
    for (path, written) in &part.files {
        let refuse = |code, why: &dyn std::fmt::Display| {
            let remedy = "put that file back as it was, or write the output afresh with `ingestd rebuild`";
            SinkError::Inconsistent(Diagnostic::new(code, format!("{path} cannot be joined: {why}")).instruct(remedy))
        };
        let copy = match sink.local_copy(path)? {
            Some(copy) => copy,
            None if written.rows == 0 => continue,
            None => return Err(refuse(Code::OutputMissing, &"it is no longer in the sink")),
        };
        let heading =
            audit::verify(sink, &copy.path, written).and_then(|()| encode::heading(sink.options.format, &copy.path));
        headings.push(heading.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => refuse(Code::SinkInconsistent, &error),
            _ => error.into(),
        })?);
        files.push(VerifiedFile { path: path.clone(), bytes: copy.path.metadata()?.len(), rows: written.rows, copy });
    }
    headings.dedup();
    let is_fit = headings.len() <= 1 && files.iter().all(|file| file.bytes <= SMALL_BYTES);
    Ok(is_fit.then(|| Verified { part, files, heading: headings.pop() }))
}

impl Group {
    fn takes(&self, next: &Verified) -> bool {
        self.members.first().is_none_or(|first| {
            first.heading == next.heading && folder_of(&first.part.name) == folder_of(&next.part.name)
        })
    }

    /// Says whether there is room for more.
    fn add(&mut self, next: Verified) -> bool {
        for file in &next.files {
            *self.bytes.entry(folder_of(&file.path).to_owned()).or_default() += file.bytes;
        }
        self.deliveries += next.part.deliveries.len();
        self.members.push(next);
        self.bytes.values().all(|bytes| *bytes < FILE_BYTES)
            && self.bytes.values().sum::<u64>() < LOAD_BYTES
            && self.deliveries < LOAD_DELIVERIES
    }

    fn files(&self) -> impl Iterator<Item = &VerifiedFile> {
        self.members.iter().flat_map(|member| &member.files)
    }

    /// Takes parts from the front until some are found whose files would become fewer.
    fn next(sink: &FolderSink, compaction: &mut Compaction) -> Result<Option<Self>> {
        while !compaction.parts.is_empty() {
            let mut group = Self::default();
            while let Some(part) = compaction.parts.pop_front() {
                let Some(next) = verify(sink, part)? else { break };
                if next.files.is_empty() {
                    continue;
                } else if !group.takes(&next) {
                    compaction.parts.push_front(next.part);
                    break;
                } else if !group.add(next) {
                    break;
                }
            }
            if group.files().count() > group.bytes.len() {
                return Ok(Some(group));
            }
        }
        Ok(None)
    }
}

/// Fills in the load that joins the next group, and gives its files with their places.
pub(super) fn next<'a>(
    sink: &'a FolderSink,
    load: &mut Load,
    compaction: &mut Compaction,
) -> Result<Option<Vec<(StagedFile<'a>, String)>>> {
    let Some(group) = Group::next(sink, compaction)? else { return Ok(None) };
    let name = &group.members[0].part.name;
    let mut first_row = 0;
    for delivery in group.members.iter().flat_map(|member| &member.part.deliveries) {
        let part = (delivery.part.as_ref() != Some(name)).then(|| name.clone());
        if part.is_some() || first_row != delivery.first_row {
            load.moved.push(Moved { id: delivery.id, first_row, part });
        }
        first_row += delivery.rows;
    }
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for file in group.files() {
        let place = crate::store::join(folder_of(&file.path), crate::store::file_name(name));
        by_place.entry(place).or_default().push(file);
    }
    let mut placed = Vec::new();
    for (place, files) in by_place.into_iter().filter(|(place, files)| files.iter().any(|file| file.path != *place)) {
        load.withdraw.extend(files.iter().map(|file| file.path.clone()).filter(|path| *path != place));
        compaction.files_before += files.len() as u64;
        // No delivery would name a new file without rows.
        if files[0].path != place && files.iter().all(|file| file.rows == 0) {
            continue;
        }
        let (mut staged, out) = StagedFile::create(sink, load.number)?;
        let paths = Vec::from_iter(files.iter().map(|file| &*file.copy.path));
        encode::join(sink.options.format, &paths, out).map_err(|error| sink.write_failed(error))?;
        StagedFile::make_durable([&mut staged])?;
        compaction.files_after += 1;
        placed.push((staged, place));
    }
    Ok(Some(placed))
}
