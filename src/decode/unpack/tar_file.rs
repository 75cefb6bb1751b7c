//! Tar archives, whose members are read where they lie.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use foldhash::HashMap;
use tar::EntryType;

use super::entry::{Entry, check_count, clean_name, cut_off, is_wanted};
use crate::decode::{Blob, BlobReader, ReadOptions, Result, limits, unreadable};
use crate::diagnostic::{Code, Diagnostic};

const BLOCK_BYTES: u64 = 512;

/// The oldest kind of tar has no mark of its own, so its name must say what it is.
pub(super) fn is_tar(head: &[u8], is_named_so: bool) -> bool {
    let block = &head[..head.len().min(BLOCK_BYTES as usize)];
    block.contains(&0) && (is_named_so || matches!(block.get(257..263), Some(b"ustar\0" | b"ustar ")))
}

pub(super) fn entries(blob: Arc<dyn Blob>, options: &ReadOptions) -> Result<Vec<Entry>> {
    let damaged = |error: io::Error| match crate::decode::carried_by(&error) {
        Some(limit) => limit.into(),
        None => cut_off("tar", error),
    };
    let mut archive = tar::Archive::new(Headers(BlobReader::new(blob.clone(), 0).take(limits::TAR_HEADER_BYTES)));
    let (mut files, mut end) = (HashMap::<String, Entry>::default(), 0);
    for (index, member) in archive.entries_with_seek().map_err(damaged)?.enumerate() {
        check_count(index + 1)?;
        let member = member.map_err(damaged)?;
        let name = clean_name(&String::from_utf8_lossy(&member.path_bytes()));
        let (place, size) = (member.raw_file_position(), member.size());
        let stored = if member.header().entry_type().is_gnu_sparse() {
            member.header().entry_size().map_err(damaged)?
        } else {
            size
        };
        end = place.saturating_add(stored.div_ceil(BLOCK_BYTES).saturating_mul(BLOCK_BYTES));
        let refuse =
            |what: &str| unreadable(Code::WrongFormat, format!("{name} {what}"), "ask the sender to pack it afresh");
        let (place, size) = match member.header().entry_type() {
            kind if is_wanted(&name, options) && (kind.is_gnu_sparse() || name.contains("GNUSparseFile.")) => {
                return Err(refuse("is stored as a sparse file"));
            }
            EntryType::Regular | EntryType::Continuous => (place, size),
            // A hard link is a file whose bytes an earlier member has.
            EntryType::Link => {
                let target = clean_name(&String::from_utf8_lossy(&member.link_name_bytes().unwrap_or_default()));
                files.get(&target).map(|file| (file.place, file.size)).ok_or_else(|| refuse("is a link to nothing"))?
            }
            _ => continue,
        };
        let earlier = files.insert(name.clone(), Entry { name: name.clone(), size, place });
        if earlier.is_some_and(|earlier| earlier.place != place) && is_wanted(&name, options) {
            return Err(refuse("is in the archive twice"));
        }
    }
    check_end(blob, end)?;
    Ok(files.into_values().filter(|file| is_wanted(&file.name, options)).collect())
}

/// The library takes an archive that is cut off between two members for a whole one, and stops at the end of the first
/// of two that were joined.
fn check_end(blob: Arc<dyn Blob>, end: u64) -> Result<()> {
    if blob.size().saturating_sub(end) < BLOCK_BYTES {
        return Err(cut_off("tar", "it lacks its end mark"));
    }
    let mut rest = BufReader::new(BlobReader::new(blob, end));
    loop {
        let length = match rest.fill_buf().map_err(|error| cut_off("tar", error))? {
            [] => return Ok(()),
            bytes if bytes.iter().all(|byte| *byte == 0) => bytes.len(),
            _ => return Err(cut_off("tar", "it goes on after its end mark")),
        };
        rest.consume(length);
    }
}

/// The library reads a long name into memory whatever its length, and seeks past the members' own bytes.
struct Headers(io::Take<BlobReader>);

impl Read for Headers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            let most = indicatif::HumanBytes(limits::TAR_HEADER_BYTES);
            let cause = format!("the names and headers in the tar archive take more than {most}, which is the limit");
            return Err(io::Error::other(Diagnostic::new(Code::Limit, cause)));
        }
        self.0.read(buffer)
    }
}

impl Seek for Headers {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.get_mut().seek(to)
    }
}
