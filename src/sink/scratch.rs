//! Bytes that wait on the local disk for their commit.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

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

    /// Writes to a file in `folder` that the caller has made, and will remove.
    pub fn in_file(folder: &Path, file: File) -> Self {
        Self { file: Some(file), ..Self::new(folder) }
    }

    /// Gives where the bytes start.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.folder.display()));
        if self.file.is_none() && self.length == 0 && !bytes.is_empty() {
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
