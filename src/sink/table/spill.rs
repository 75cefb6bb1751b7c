//! Encoded rows that wait on the local disk for their commit.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};

use super::rows::Finisher;
use crate::sink::Result;

/// Well below the smallest packet limit that a MySQL server has by default.
pub const PIECE_BYTES: usize = 512 << 10;

/// A scratch file that is made on its first write, and keeps no handle once closed.
pub struct Scratch {
    folder: PathBuf,
    file: Option<File>,
    path: Option<TempPath>,
    length: u64,
}

impl Scratch {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), file: None, path: None, length: 0 }
    }

    /// Gives where the bytes start.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.folder.display()));
        if self.path.is_none() && !bytes.is_empty() {
            (self.file, self.path) = Some(NamedTempFile::new_in(&self.folder).map_err(named)?.into_parts()).unzip();
        }
        self.file.as_mut().map_or(Ok(()), |file| file.write_all(bytes)).map_err(named)?;
        self.length += bytes.len() as u64;
        Ok(self.length - bytes.len() as u64)
    }

    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

/// One encoded batch in a scratch file.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u64,
    pub length: usize,
}

/// The whole rows of these batches, each of which comes with its value of `_delivery`.
pub fn pieces(
    scratch: &Scratch,
    mut spans: impl Iterator<Item = (Span, i64)>,
    mut finisher: Finisher,
) -> Result<impl Iterator<Item = Result<Bytes>>> {
    let file = scratch.path().map(File::open).transpose()?;
    let (mut batch, mut done, mut delivery) = (Vec::new(), 0, 0);
    Ok(std::iter::from_fn(move || {
        let mut piece = Vec::with_capacity(2 * PIECE_BYTES);
        while piece.len() < PIECE_BYTES {
            if done == batch.len() {
                let Some((span, next)) = spans.next() else { break };
                batch.resize(span.length, 0);
                (done, delivery) = (0, next);
                if let Err(error) = file.as_ref()?.read_exact_at(&mut batch, span.start) {
                    return Some(Err(error.into()));
                }
            }
            let mut rest = &batch[done..];
            finisher.finish(&mut rest, delivery, PIECE_BYTES, &mut piece);
            done = batch.len() - rest.len();
        }
        (!piece.is_empty()).then(|| Ok(piece.into()))
    }))
}
