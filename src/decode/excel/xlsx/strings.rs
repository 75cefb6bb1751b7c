//! The shared strings, read only as far as the cells ask for them, so that a look at the first rows is quick.

use indicatif::HumanBytes;
use quick_xml::events::Event;

use super::package::Package;
use super::pieces::{List, parsed};
use super::xml::{Xml, local, name, unclosed};
use crate::decode::excel::damage::damaged;
use crate::decode::limits::IN_MEMORY_BYTES;
use crate::decode::{Result, unreadable};
use crate::diagnostic::Code;

const TABLE: List = List { name: "sst", item: "si" };

#[derive(Default)]
pub(super) struct Strings {
    text: Vec<u8>,
    ends: Vec<u32>,
    /// The table's end tag has been read.
    is_closed: bool,
    /// So has the part's checksum.
    is_complete: bool,
}

impl Strings {
    fn parse(piece: &[u8]) -> Result<Self> {
        let (mut xml, mut strings) = (Xml::new(piece), Self::default());
        while !strings.is_closed {
            match xml.next()? {
                Event::Start(tag) if name(&tag) == TABLE.item => {
                    xml.push_string(&tag, &mut strings.text)?;
                    strings.ends.push(strings.text.len() as u32);
                }
                Event::Empty(tag) if name(&tag) == TABLE.item => strings.ends.push(strings.text.len() as u32),
                Event::Empty(tag) => strings.is_closed = name(&tag) == TABLE.name,
                Event::End(end) => strings.is_closed = local(end.name().0) == TABLE.name,
                Event::Eof => break,
                _ => {}
            }
        }
        Ok(strings)
    }

    fn append(&mut self, piece: &Self) -> Result<()> {
        let offset = self.text.len();
        if (offset + piece.text.len()) as u64 > IN_MEMORY_BYTES {
            let limit = HumanBytes(IN_MEMORY_BYTES);
            return Err(unreadable(
                Code::Limit,
                format!("its shared strings are larger than {limit}, which is the limit"),
                "",
            ));
        }
        self.ends.extend(piece.ends.iter().map(|end| offset as u32 + end));
        self.text.extend_from_slice(&piece.text);
        self.is_closed = piece.is_closed;
        Ok(())
    }
}

pub(super) struct StringReader<'a> {
    strings: &'a mut Strings,
    pieces: Box<dyn Iterator<Item = Result<Result<Strings>>> + 'a>,
}

impl<'a> StringReader<'a> {
    /// Starts over, unless an earlier reader has completed `strings`.
    pub fn new(strings: &'a mut Strings, package: &'a mut Package, path: &str) -> Result<Self> {
        strings.is_complete |= !package.has(path);
        if strings.is_complete {
            return Ok(Self { strings, pieces: Box::new(std::iter::empty()) });
        }
        *strings = Strings::default();
        let pieces = parsed(package.pieces(path, Some(TABLE))?, |piece, _| Strings::parse(piece));
        Ok(Self { strings, pieces: Box::new(pieces) })
    }

    #[inline]
    pub fn get(&mut self, index: usize) -> Result<&[u8]> {
        while index >= self.strings.ends.len() {
            if self.strings.is_complete {
                return Err(damaged(format!("a cell refers to shared string {index}, which it lacks")));
            }
            self.read_piece()?;
        }
        let Strings { text, ends, .. } = &*self.strings;
        Ok(&text[index.checked_sub(1).map_or(0, |before| ends[before]) as usize..ends[index] as usize])
    }

    /// Reads the rest, in which damage may yet show.
    pub fn finish(mut self) -> Result<()> {
        while !self.strings.is_complete {
            self.read_piece()?;
        }
        Ok(())
    }

    fn read_piece(&mut self) -> Result<()> {
        match (self.pieces.next().transpose()?, self.strings.is_closed) {
            (Some(piece), false) => self.strings.append(&piece?)?,
            (Some(_), true) => {}
            (None, false) => return Err(unclosed(TABLE.name)),
            (None, true) => self.strings.is_complete = true,
        }
        Ok(())
    }
}
