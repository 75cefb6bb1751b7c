use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::Stop;
use crate::diagnostic::{Code, Diagnostic};

/// Bytes that can be read at any place, by several threads and more than once.
pub trait Blob: Send + Sync {
    fn size(&self) -> u64;

    /// Reads some bytes at `offset`, and none only at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// The content of a compressed file that has been unpacked ahead, at least in part. It is given only once.
    fn take_unpacked(&self) -> Option<Stream> {
        None
    }
}

pub type Stream = Box<dyn Read + Send>;

impl Blob for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        usize::try_from(offset).ok().and_then(|offset| self.get(offset..)).unwrap_or_default().read(buffer)
    }
}

/// The first `size` bytes of an open file.
pub struct FileBlob {
    pub file: File,
    pub size: u64,
}

impl Blob for FileBlob {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if wanted == 0 { Ok(0) } else { self.file.read_at(&mut buffer[..wanted], offset) }
    }
}

/// A stretch of another blob.
pub(super) struct Slice {
    pub blob: Arc<dyn Blob>,
    pub start: u64,
    pub size: u64,
}

impl Blob for Slice {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if wanted == 0 { Ok(0) } else { self.blob.read_at(&mut buffer[..wanted], self.start + offset) }
    }
}

/// Gathers bytes in memory, and once they are many, in a nameless file in `scratch`.
pub(super) struct BlobWriter<'a> {
    scratch: &'a Path,
    file: Option<File>,
    unwritten: Vec<u8>,
    size: u64,
}

impl<'a> BlobWriter<'a> {
    const IN_MEMORY: usize = 4 << 20;

    pub fn new(scratch: &'a Path) -> Self {
        Self { scratch, file: None, unwritten: Vec::new(), size: 0 }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Adds all that `reader` has.
    pub fn append(&mut self, reader: &mut dyn Read) -> super::Result<()> {
        loop {
            let room = Self::IN_MEMORY - self.unwritten.len();
            let count = reader.take(room as u64).read_to_end(&mut self.unwritten).map_err(damaged)?;
            self.size += count as u64;
            if count < room {
                return Ok(());
            }
            self.write().map_err(Stop::Scratch)?;
        }
    }

    fn write(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(self.scratch), Ok)?;
        self.file.insert(file).write_all(&self.unwritten)?;
        self.unwritten.clear();
        Ok(())
    }

    pub fn finish(self) -> super::Result<Arc<dyn Blob>> {
        let Some(mut file) = self.file else { return Ok(Arc::new(Bytes::from(self.unwritten))) };
        file.write_all(&self.unwritten).map_err(Stop::Scratch)?;
        Ok(Arc::new(FileBlob { file, size: self.size }))
    }
}

#[derive(Clone)]
pub struct BlobReader {
    blob: Arc<dyn Blob>,
    offset: u64,
}

impl BlobReader {
    pub fn new(blob: Arc<dyn Blob>, offset: u64) -> Self {
        Self { blob, offset }
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.blob.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.blob.size().checked_add_signed(step),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

pub(super) fn damaged(error: impl Into<io::Error>) -> Stop {
    let error = error.into();
    super::carried_by(&error)
        .unwrap_or_else(|| Diagnostic::new(Code::Damaged, error.to_string()))
        .within("it cannot be unpacked")
        .into()
}

pub(super) fn read_up_to(reader: &mut dyn Read, most: u64) -> super::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(most.min(4096) as usize);
    reader.take(most).read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}
