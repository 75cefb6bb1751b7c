//! Cuts a stream of XML into pieces that parse independently, and parses them on the CPU pool.

use std::io::Read;

use indicatif::HumanBytes;
use memchr::{memchr, memchr2_iter, memrchr_iter};
use quick_xml::Reader;

use crate::cpu::Ordered;
use crate::decode::excel::damage::damaged;
use crate::decode::limits::RECORD_BYTES;
use crate::decode::{Result, unreadable};
use crate::diagnostic::Code;

const PIECE_BYTES: usize = 256 << 10;
/// The first piece is small, since it is all that a look at the header needs.
const FIRST_PIECE_BYTES: usize = 32 << 10;
/// Leaves room for the markup and entities of the longest record.
const ITEM_BYTES: usize = 4 * RECORD_BYTES;

/// An element that holds many items, none of which may be cut.
#[derive(Clone, Copy)]
pub(super) struct List {
    pub name: &'static str,
    pub item: &'static str,
}

pub(super) struct Pieces<R> {
    reader: R,
    rest: Vec<u8>,
    /// Without one, and after its end, any tag may start a piece.
    list: Option<List>,
    size: usize,
    full_size: usize,
    at_end: bool,
}

impl<R: Read> Pieces<R> {
    pub fn new(reader: R, list: Option<List>, size: Option<usize>) -> Self {
        let full_size = size.unwrap_or(PIECE_BYTES).max(1);
        Self { reader, rest: Vec::new(), list, size: full_size.min(FIRST_PIECE_BYTES), full_size, at_end: false }
    }

    pub fn next(&mut self) -> Result<Option<Vec<u8>>> {
        if self.at_end {
            return Ok(None);
        }
        let mut text = std::mem::take(&mut self.rest);
        let mut wanted = std::mem::replace(&mut self.size, self.full_size);
        loop {
            text.reserve_exact(wanted);
            let count = self.reader.by_ref().take(wanted as u64).read_to_end(&mut text);
            self.at_end = !count.as_ref().is_ok_and(|count| *count == wanted);
            count.map_err(damaged)?;
            if self.at_end {
                return Ok(Some(text));
            }
            if let Some(end) = self.boundary(&text) {
                self.rest = text.split_off(end);
                return Ok(Some(text));
            }
            if text.len() >= ITEM_BYTES {
                self.at_end = true;
                let limit = HumanBytes(ITEM_BYTES as u64);
                return Err(unreadable(
                    Code::Limit,
                    format!("a row or a string takes more than {limit} of XML, which is the limit"),
                    "",
                ));
            }
            wanted = text.len().min(ITEM_BYTES - text.len());
        }
    }

    /// The last place at which `text` may be cut.
    fn boundary(&mut self, text: &[u8]) -> Option<usize> {
        let stretches = outside_comments(text);
        let mut tags = stretches.iter().rev().flat_map(|stretch| {
            memrchr_iter(b'<', &text[stretch.clone()]).scan(stretch.end, |next, at| {
                let start = stretch.start + at;
                Some(start..std::mem::replace(next, start))
            })
        });
        let Some(list) = self.list else {
            return tags.next().map(|tag| tag.start).or(stretches.last().map(|last| last.start)).filter(|at| *at > 0);
        };
        tags.find_map(|span| {
            let tag = &text[span.start + 1..span.start + memchr(b'>', &text[span.clone()])?];
            let closed = tag.strip_prefix(b"/").or(tag.strip_suffix(b"/"))?;
            let name = closed.split(u8::is_ascii_whitespace).next()?.rsplit(|byte| *byte == b':').next()?;
            if name == list.name.as_bytes() {
                self.list = None;
            }
            (self.list.is_none() || name == list.item.as_bytes()).then_some(span.start + tag.len() + 2)
        })
    }
}

/// The stretches in which each `<` starts a tag, which it need not in a comment, in CDATA or in an instruction.
fn outside_comments(text: &[u8]) -> Vec<std::ops::Range<usize>> {
    let (mut stretches, mut start) = (Vec::new(), 0);
    loop {
        let rest = &text[start..];
        let Some(mark) = memchr2_iter(b'!', b'?', rest).find(|at| rest[..*at].ends_with(b"<")) else {
            stretches.push(start..text.len());
            return stretches;
        };
        stretches.push(start..start + mark - 1);
        let mut reader = Reader::from_reader(&rest[mark - 1..]);
        if reader.read_event().is_err() {
            return stretches;
        }
        start += mark - 1 + reader.buffer_position() as usize;
    }
}

/// What `parse` makes of each piece, in order. It is also told whether the piece is the first.
pub(super) fn parsed<T: Send + 'static>(
    mut pieces: Pieces<impl Read>,
    parse: impl Fn(&[u8], bool) -> T + Clone + Send + 'static,
) -> impl Iterator<Item = Result<T>> {
    let (mut tasks, mut is_first) = (Ordered::per_thread(3 * PIECE_BYTES, 8 << 20), true);
    std::iter::from_fn(move || {
        loop {
            if let Some(result) = tasks.pop_due() {
                return Some(result);
            }
            let Some(piece) = pieces.next().transpose() else { return tasks.pop() };
            if std::mem::take(&mut is_first) {
                return Some(piece.map(|piece| parse(&piece, true)));
            }
            let parse = parse.clone();
            tasks.push(piece.as_ref().map_or(0, Vec::len), move || piece.map(|piece| parse(&piece, false)));
        }
    })
}
