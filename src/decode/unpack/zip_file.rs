//! Zip archives, whose members are inflated as they are read.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use zip::ZipArchive;
use zip::result::ZipError;

use super::BUFFER_BYTES;
use super::entry::{Entry, check_count, clean_name, cut_off, is_wanted};
use crate::decode::blob::damaged;
use crate::decode::password::{Password, locked};
use crate::decode::{Blob, BlobReader, ReadOptions, Result};
use crate::diagnostic::{Code, Diagnostic};

pub(super) struct Zip(ZipArchive<BufReader<BlobReader>>);

pub(super) fn open(blob: Arc<dyn Blob>, options: &ReadOptions) -> Result<(Zip, Vec<Entry>)> {
    let cut_off = |error| cut_off("zip", error);
    let mut archive =
        ZipArchive::new(BufReader::with_capacity(BUFFER_BYTES, BlobReader::new(blob, 0))).map_err(cut_off)?;
    check_count(archive.len())?;
    let mut entries = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(cut_off)?;
        let name = clean_name(&entry.name().map_err(cut_off)?);
        if name == "[Content_Types].xml" || name == "META-INF/manifest.xml" {
            let problem = Diagnostic::new(Code::WrongFormat, "it is a workbook, whatever its name says");
            return Err(problem.advise("set [read] format = \"excel\"").suggest("format", "excel").into());
        }
        if is_wanted(&name, options) {
            entries.push(Entry { name, size: entry.size(), place: index as u64 });
        }
    }
    Ok((Zip(archive), entries))
}

impl Zip {
    pub fn stream(&mut self, entry: &Entry, password: Option<&Password>) -> Result<Box<dyn Read + '_>> {
        let index = entry.place as usize;
        if !self.0.by_index_raw(index).map_err(damaged)?.encrypted() {
            return Ok(Box::new(self.0.by_index(index).map_err(damaged)?));
        }
        let locked = || locked(&entry.name, password);
        let key = password.ok_or_else(locked)?.0.as_bytes();
        let refused = |error| if matches!(error, ZipError::InvalidPassword) { locked() } else { damaged(error) };
        // ZipCrypto lets one wrong password in 256 through, and only the checksum at the end tells.
        let mut trial = self.0.by_index_decrypt(index, key).map_err(refused)?.take(entry.size.saturating_add(1));
        if io::copy(&mut trial, &mut io::sink()).ok() != Some(entry.size) {
            return Err(locked());
        }
        drop(trial);
        Ok(Box::new(self.0.by_index_decrypt(index, key).map_err(refused)?))
    }
}
