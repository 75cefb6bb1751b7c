//! Old load records, a hundred to a file, so that recovery needs few requests and `_loads/` stays small.
//!
//! A pack is the records' JSON, one to a line, under Zstandard. This is a stored format. Once it exists the single records
//! are deleted, which frees their names: a writer that has slept since then can create one again. So a pack always counts
//! over a single record, and a writer looks for one after its commit.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Cursor, Write};
use std::ops::RangeInclusive;
use std::sync::Mutex;

use bytes::Bytes;

use super::{FolderSink, LOADS, file_name, side_by_side};
use crate::crash;
use crate::sink::{Result, SinkError};
use crate::store::StoreError;
use crate::sync::lock;

const RECORDS: u64 = 100;
/// At one go, so that a sink from before there were packs does not hold up a poll.
const MOST_WRITTEN: usize = 20;

/// Packs count from 0, and loads from 1.
fn pack_of(number: u64) -> u64 {
    number.saturating_sub(1) / RECORDS
}

fn numbers_in(pack: u64) -> RangeInclusive<u64> {
    pack * RECORDS + 1..=(pack + 1) * RECORDS
}

fn path(sink: &FolderSink, pack: u64) -> String {
    let numbers = numbers_in(pack);
    format!("{}/{:010}-{:010}.jsonl.zst", sink.folder(LOADS), numbers.start(), numbers.end())
}

/// Whether the record with this number is in a pack.
pub(super) fn has(sink: &FolderSink, number: u64) -> Result<bool> {
    Ok(sink.stat(&path(sink, pack_of(number)))?.is_some())
}

/// Finds records, whether single or packed.
#[derive(Default)]
pub(super) struct Packs {
    /// The one that was read last, since records are mostly read in order.
    open: Mutex<Option<Pack>>,
    /// The one that was last found missing.
    absent: Mutex<Option<u64>>,
}

struct Pack {
    index: u64,
    bytes: Bytes,
    lines: io::Split<BufReader<zstd::Decoder<'static, Cursor<Bytes>>>>,
    /// The number of the record that `lines` gives next.
    next: u64,
}

impl Pack {
    fn new(index: u64, bytes: Bytes) -> io::Result<Self> {
        let lines = BufReader::new(zstd::Decoder::with_buffer(Cursor::new(bytes.clone()))?).split(b'\n');
        Ok(Self { index, bytes, lines, next: *numbers_in(index).start() })
    }

    fn record(&mut self, number: u64) -> io::Result<Vec<u8>> {
        if number < self.next {
            *self = Self::new(self.index, self.bytes.clone())?;
        }
        let before = number - std::mem::replace(&mut self.next, number + 1);
        self.lines.nth(before as usize).ok_or(io::ErrorKind::UnexpectedEof)?
    }
}

impl Packs {
    /// The JSON of the record with this number.
    pub fn record(&self, sink: &FolderSink, number: u64) -> Result<Option<Bytes>> {
        if number == 0 {
            return Ok(None);
        }
        let (index, mut open) = (pack_of(number), lock(&self.open));
        let mut pack = match open.take_if(|open| open.index == index) {
            Some(pack) => pack,
            None => {
                // In this order, since a single record goes only after its pack has come.
                let single = sink.read(&sink.record_path(number))?;
                if single.is_some() && *lock(&self.absent) == Some(index) {
                    return Ok(single);
                }
                let Some(bytes) = sink.read(&path(sink, index))? else {
                    *lock(&self.absent) = Some(index);
                    return Ok(single);
                };
                Pack::new(index, bytes)?
            }
        };
        let json = pack.record(number).map_err(|error| {
            SinkError::inconsistent(format!("{} is damaged ({error})", path(sink, index)), "restore it from a backup")
        })?;
        *open = Some(pack);
        Ok(Some(json.into()))
    }
}

/// What a listing shows of the records.
#[derive(Default)]
pub(super) struct Listed {
    singles: BTreeSet<u64>,
    packs: BTreeSet<u64>,
}

impl Listed {
    pub fn of(sink: &FolderSink) -> Result<Self> {
        let mut listed = Self::default();
        for entry in sink.list(LOADS)? {
            let name = file_name(&entry);
            listed.singles.extend(name.strip_suffix(".json").and_then(|number| number.parse::<u64>().ok()));
            let first = name.strip_suffix(".jsonl.zst").and_then(|numbers| numbers.split_once('-')?.0.parse().ok());
            listed.packs.extend(first.map(pack_of));
        }
        Ok(listed)
    }

    pub fn last(&self) -> u64 {
        let last_packed = self.packs.last().map(|pack| *numbers_in(*pack).end());
        self.singles.last().copied().max(last_packed).unwrap_or(0)
    }

    pub fn has(&self, number: u64) -> bool {
        self.singles.contains(&number) || self.packs.contains(&pack_of(number))
    }
}

/// Leaves the newest hundred records single, or more. Says whether others still wait.
pub(super) fn write_due(sink: &FolderSink, last: u64) -> Result<bool> {
    let Some(newest) = (last / RECORDS).checked_sub(2) else { return Ok(false) };
    // This is the last to be deleted.
    let end = *numbers_in(newest).end();
    if sink.stat(&sink.record_path(end))?.is_none() {
        return Ok(false);
    }
    let listed = Listed::of(sink)?;
    let due = BTreeSet::from_iter(listed.singles.range(..=end).map(|number| pack_of(*number)));
    for &pack in due.iter().take(MOST_WRITTEN) {
        if !listed.packs.contains(&pack) {
            write(sink, pack, last)?;
        }
        let (first, last) = numbers_in(pack).into_inner();
        side_by_side(first..last, |number| Ok(sink.delete(&sink.record_path(number))?))?;
        crash::point("deleted packed records");
        sink.delete(&sink.record_path(last))?;
    }
    Ok(due.len() > MOST_WRITTEN)
}

fn write(sink: &FolderSink, pack: u64, last: u64) -> Result<()> {
    let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    for number in numbers_in(pack) {
        let json = sink.packs.record(sink, number)?.ok_or_else(|| SinkError::lacks_record(number, last))?;
        json.split(|byte| *byte == b'\n').try_for_each(|line| encoder.write_all(line))?;
        encoder.write_all(b"\n")?;
    }
    match sink.create(&path(sink, pack), encoder.finish()?.into()) {
        Ok(()) | Err(StoreError::AlreadyExists(_)) => crash::point("packed old records"),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
