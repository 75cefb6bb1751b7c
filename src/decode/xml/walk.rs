//! Walks a document and finds where its records start and end, without parsing them.

use std::ops::Range;

use memchr::{memchr, memmem};
use quick_xml::events::Event;

use super::outline::{DOCUMENT, Outline};
use super::syntax::{self, Fault, Result, invalid, is_name_byte, local, mismatch};
use crate::decode::limits::{RECORD_BYTES, XML_DEPTH};

pub enum Step {
    Record(Range<usize>),
    /// Something that is no record ends here.
    Passed(usize),
    NeedsMore,
    End,
}

pub struct Walker {
    /// The names from the root down to a record.
    path: Vec<String>,
    /// The open elements, as they are written and as nodes.
    open: Vec<(String, usize)>,
    /// How many of them are the start of `path`.
    matched: usize,
    /// Of all that lies outside the records.
    pub around: Outline,
    pub records: u64,
}

impl Walker {
    pub fn new(path: Vec<String>) -> Self {
        Self { path, open: Vec::new(), matched: 0, around: Outline::default(), records: 0 }
    }

    /// Reads what starts at `at`. `is_all` says that the document ends where `text` does.
    pub fn step(&mut self, text: &[u8], at: usize, is_all: bool) -> Result<Step> {
        let rest = &text[at..];
        match memchr(b'<', rest).unwrap_or(rest.len()) {
            _ if rest.is_empty() && !is_all => return Ok(Step::NeedsMore),
            _ if rest.is_empty() => {
                let has_root = self.records > 0 || !self.around.nodes[DOCUMENT].children.is_empty();
                return if has_root && self.open.is_empty() { Ok(Step::End) } else { Err(Fault::CutOff) };
            }
            0 => {}
            length => return self.pass_text(&rest[..length]).map(|()| Step::Passed(at + length)),
        }
        let name = name_at(rest, 1);
        if name.len() + 1 == rest.len() {
            return if is_all { Err(Fault::CutOff) } else { Ok(Step::NeedsMore) };
        }
        if self.is_record(name) {
            let parent = self.open.last().map(|(name, _)| name.as_bytes());
            let Some(length) = record_length(rest, name, parent, is_all)? else { return Ok(Step::NeedsMore) };
            self.records += 1;
            return Ok(Step::Record(at..at + length));
        }
        let mut reader = syntax::reader(rest);
        match reader.read_event() {
            Ok(event) => self.pass_markup(&event).map(|()| Step::Passed(at + reader.buffer_position() as usize)),
            Err(_) if !is_all => Ok(Step::NeedsMore),
            Err(quick_xml::Error::Syntax(_)) => Err(Fault::CutOff),
            Err(error) => Err(invalid(error)),
        }
    }

    fn is_record(&self, name: &[u8]) -> bool {
        let name = memchr(b':', name).map_or(name, |colon| &name[colon + 1..]);
        self.matched == self.open.len()
            && matches!(&self.path[self.matched..], [last] if last.as_bytes() == name && !name.is_empty())
    }

    fn pass_text(&mut self, text: &[u8]) -> Result<()> {
        // Some writers pad a file with zero bytes, or end it with Ctrl-Z.
        if text.iter().any(|byte| !byte.is_ascii_whitespace() && !matches!(byte, 0 | 0x1a)) {
            let (_, node) = self.open.last().ok_or_else(|| invalid("it has text outside its root element"))?;
            self.around.nodes[*node].has_text = true;
        }
        Ok(())
    }

    fn pass_markup(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Start(_) if self.open.len() == XML_DEPTH => return Err(Fault::TooDeep),
            Event::Start(tag) | Event::Empty(tag) => {
                let (name, parent) = (tag.name().0, self.open.last().map_or(DOCUMENT, |(_, node)| *node));
                let node = self.around.add(parent, tag)?;
                if self.around.nodes[DOCUMENT].children.len() > 1 || (parent == DOCUMENT && self.path.len() == 1) {
                    return Err(invalid(format!("<{name:.60}> stands beside its root element")));
                }
                if matches!(event, Event::Start(_)) {
                    let is_next = self.path.get(self.matched).is_some_and(|next| next == local(name));
                    self.matched += usize::from(is_next && self.matched == self.open.len());
                    self.open.push((name.to_owned(), node));
                }
            }
            Event::End(end) => {
                let closed = end.name().0;
                let (open, _) = self.open.pop().ok_or_else(|| invalid(format!("</{closed:.60}> closes nothing")))?;
                if open != closed {
                    return Err(mismatch(&open, closed));
                }
                self.matched = self.matched.min(self.open.len());
            }
            Event::CData(text) => self.pass_text(text.as_bytes())?,
            _ => {}
        }
        Ok(())
    }
}

fn name_at(text: &[u8], at: usize) -> &[u8] {
    let rest = text.get(at..).unwrap_or_default();
    &rest[..rest.iter().take_while(|byte| is_name_byte(**byte)).count()]
}

/// The length of the record that `text` starts with, or `None` if more text is needed to tell.
///
/// Only tags of the record's own name count, so no fault inside it spreads. One that is never closed ends where the
/// next starts, or where its parent ends.
fn record_length(text: &[u8], name: &[u8], parent: Option<&[u8]>, is_all: bool) -> Result<Option<usize>> {
    let is_named = |rest: &[u8], name: &[u8]| {
        rest.first() == name.first()
            && rest.starts_with(name)
            && rest.get(name.len()).is_some_and(|next| !is_name_byte(*next))
    };
    let (mut depth, mut at, mut end_if_unclosed) = (0, 0, None);
    while depth <= XML_DEPTH
        && let Some(start) = memchr(b'<', &text[at..]).map(|found| at + found)
    {
        let after = |end: &[u8]| memmem::find(&text[start..], end).map(|found| start + found + end.len());
        let end = match &text[start + 1..] {
            [b'/', rest @ ..] if is_named(rest, name) => after(b">").inspect(|_| depth -= 1),
            [b'/', rest @ ..] => {
                if parent.is_some_and(|parent| is_named(rest, parent)) {
                    end_if_unclosed.get_or_insert(start);
                }
                Some(start + 1)
            }
            [b'!', b'-', b'-', ..] => after(b"-->"),
            [b'!', b'[', ..] => after(b"]]>"),
            [b'?', ..] => after(b"?>"),
            rest if is_named(rest, name) => {
                end_if_unclosed = end_if_unclosed.or(Some(start).filter(|start| *start > 0));
                let end = tag_length(rest).map(|length| start + 1 + length);
                end.inspect(|end| depth += usize::from(!text[..*end].ends_with(b"/>")))
            }
            _ => Some(start + 1),
        };
        match end {
            Some(end) if depth == 0 => return Ok(Some(end)),
            Some(end) => at = end,
            None => break,
        }
    }
    match end_if_unclosed {
        Some(end) if is_all || depth > XML_DEPTH || text.len() > RECORD_BYTES => Ok(Some(end)),
        None if is_all => Err(Fault::CutOff),
        _ => Ok(None),
    }
}

/// Up to the tag's `>`, which a value may have too. No value has a `<`, so one ends a tag whose quote is left open.
fn tag_length(tag: &[u8]) -> Option<usize> {
    let mut quote = None;
    for (at, &byte) in tag.iter().enumerate() {
        match (byte, quote) {
            (b'<', _) => return Some(at),
            (b'>', None) => return Some(at + 1),
            (b'"' | b'\'', None) => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
    }
    None
}
