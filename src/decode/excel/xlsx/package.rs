//! The parts of an xlsx file, which is a zip archive.

use std::collections::HashMap;
use std::io::{BufReader, Read};

use memchr::memmem;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::pieces::{List, Pieces};
use super::xml::{Xml, local, name, unclosed};
use crate::decode::excel::damage::{damaged, locked_or_damaged};
use crate::decode::{BlobReader, Result};

pub(super) struct Package {
    archive: ZipArchive<BufReader<BlobReader>>,
    indexes: HashMap<Vec<u8>, usize>,
    piece_bytes: Option<usize>,
}

/// Writers differ in the case of a part's name, and in its slashes and in what they escape.
fn path_key(path: &[u8]) -> Vec<u8> {
    let bytes = percent_encoding::percent_decode(path.strip_prefix(b"/").unwrap_or(path));
    bytes.map(|byte| if byte == b'\\' { b'/' } else { byte.to_ascii_lowercase() }).collect()
}

impl Package {
    pub fn open(source: BufReader<BlobReader>, piece_bytes: Option<usize>) -> Result<Self> {
        let archive = ZipArchive::new(source).map_err(damaged)?;
        let indexes = archive.file_names_raw().map(path_key).zip(0..).collect();
        Ok(Self { archive, indexes, piece_bytes })
    }

    pub fn has(&self, path: &str) -> bool {
        self.indexes.contains_key(&path_key(path.as_bytes()))
    }

    pub fn pieces<'a>(&'a mut self, path: &str, list: Option<List>) -> Result<Pieces<impl Read + use<'a>>> {
        let index = self.indexes.get(&path_key(path.as_bytes()));
        let index = *index.ok_or_else(|| damaged(format!("it lacks its part {path}")))?;
        Ok(Pieces::new(self.archive.by_index(index).map_err(locked_or_damaged)?, list, self.piece_bytes))
    }

    /// Visits each tag inside the element `parent`, with its depth from 0, and says whether the part has that element.
    pub fn find_tags(
        &mut self,
        path: &str,
        parent: &str,
        mut visit: impl FnMut(usize, &BytesStart) -> Result<()>,
    ) -> Result<bool> {
        let (mut pieces, mut depth) = (self.pieces(path, None)?, None::<usize>);
        while let Some(piece) = pieces.next()? {
            if depth.is_none() && memmem::find(&piece, parent.as_bytes()).is_none() {
                continue;
            }
            let mut xml = Xml::new(&piece);
            loop {
                match (xml.next()?, &mut depth) {
                    (Event::Eof, _) => break,
                    (Event::Start(tag), None) if name(&tag) == parent => depth = Some(0),
                    (Event::Empty(tag), None) if name(&tag) == parent => return Ok(true),
                    (Event::End(end), Some(_)) if local(end.name().0) == parent => return Ok(true),
                    (Event::End(_), Some(depth)) => *depth = depth.saturating_sub(1),
                    (Event::Empty(tag), Some(depth)) => visit(*depth, &tag)?,
                    (Event::Start(tag), Some(depth)) => {
                        visit(*depth, &tag)?;
                        *depth += 1;
                    }
                    _ => {}
                }
            }
        }
        if depth.is_some() { Err(unclosed(parent)) } else { Ok(false) }
    }

    /// As `find_tags`, for an element that the part must have.
    pub fn each_tag(
        &mut self,
        path: &str,
        parent: &str,
        visit: impl FnMut(usize, &BytesStart) -> Result<()>,
    ) -> Result<()> {
        if self.find_tags(path, parent, visit)? { Ok(()) } else { Err(unclosed(parent)) }
    }
}
