//! Tags, attributes and text in a piece of a workbook's XML.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event};

use crate::decode::excel::damage::damaged;
use crate::decode::{Result, Stop};

pub(super) struct Xml<'a> {
    reader: Reader<&'a [u8]>,
    text: String,
}

impl<'a> Xml<'a> {
    pub fn new(piece: &'a [u8]) -> Self {
        let mut reader = Reader::from_reader(piece);
        // A piece closes elements that an earlier one opened.
        reader.config_mut().allow_unmatched_ends = true;
        reader.config_mut().check_end_names = false;
        Self { reader, text: String::new() }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Event<'a>> {
        self.reader.read_event().map_err(damaged)
    }

    /// For the hot loops, which look at the event where it is. Moving it out of the result is slow.
    #[inline(always)]
    pub fn next_in_place(&mut self) -> quick_xml::Result<Event<'a>> {
        self.reader.read_event()
    }

    /// The text up to the end of the element that `tag` has just opened.
    #[inline(always)]
    pub fn text(&mut self, tag: &BytesStart) -> Result<&str> {
        self.text.clear();
        loop {
            match &self.reader.read_event() {
                Ok(Event::Text(part)) if !part.bytes().any(|byte| byte == b'\r') => self.text.push_str(part),
                Ok(Event::End(end)) if end.name() == tag.name() => return Ok(&self.text),
                Ok(Event::Text(part)) => self.text.push_str(&part.xml10_content()),
                Ok(Event::CData(part)) => self.text.push_str(&part.xml10_content()),
                Ok(Event::GeneralRef(entity)) => match (resolve_xml_entity(entity), entity.resolve_char_ref()) {
                    (Some(known), _) => self.text.push_str(known),
                    (_, Ok(Some(letter))) => self.text.push(letter),
                    _ => return Err(damaged(format!("&{:.20}; is no character", &**entity))),
                },
                Ok(Event::Eof) => return Err(unclosed(name(tag))),
                Ok(_) => {}
                Err(error) => return Err(damaged(error)),
            }
        }
    }

    /// Appends the string that `tag` has just opened: all its runs, without their reading aids.
    pub fn push_string(&mut self, tag: &BytesStart, out: &mut Vec<u8>) -> Result<()> {
        let mut is_phonetic = false;
        loop {
            match self.next()? {
                Event::Start(run) if name(&run) == "t" && !is_phonetic => {
                    let [space] = attributes(&run, ["xml:space"])?;
                    let text = self.text(&run)?;
                    let blanks: &[char] = if space == Some("preserve") { &[] } else { &[' ', '\t', '\r', '\n'] };
                    push_unescaped(text.trim_matches(blanks), out);
                }
                Event::Start(aid) if name(&aid) == "rPh" => is_phonetic = true,
                Event::End(end) if end.name() == tag.name() => return Ok(()),
                Event::End(end) if local(end.name().0) == "rPh" => is_phonetic = false,
                Event::Eof => return Err(unclosed(name(tag))),
                _ => {}
            }
        }
    }
}

pub(super) fn unclosed(element: &str) -> Stop {
    damaged(format!("its XML ends before </{element}>"))
}

/// Without the namespace prefix.
#[inline(always)]
pub(super) fn local(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

#[inline(always)]
pub(super) fn name<'t>(tag: &'t BytesStart) -> &'t str {
    local(tag.name().0)
}

/// The values as they are written, with their entities.
#[inline(always)]
pub(super) fn attributes<'t, const N: usize>(tag: &'t BytesStart, keys: [&str; N]) -> Result<[Option<&'t str>; N]> {
    let mut values = [None; N];
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(damaged)?;
        if let (Some(at), Cow::Borrowed(value)) = (keys.iter().position(|key| *key == attribute.key.0), attribute.value)
        {
            values[at] = Some(value);
            if values.iter().all(Option::is_some) {
                break;
            }
        }
    }
    Ok(values)
}

pub(super) fn attribute_text(value: Option<&str>) -> Result<String> {
    Ok(unescape(value.unwrap_or_default()).map_err(damaged)?.into_owned())
}

/// A workbook writes what XML cannot hold as UTF-16 units, such as `_x000D_`.
pub(super) fn push_unescaped(mut text: &str, out: &mut Vec<u8>) {
    const ESCAPE_BYTES: usize = "_x000D_".len();
    let unit = |text: &str| {
        let digits = text.get(..ESCAPE_BYTES)?.strip_prefix("_x")?.strip_suffix('_')?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    };
    while let Some(at) = memchr::memchr_iter(b'_', text.as_bytes()).find(|at| unit(&text[*at..]).is_some()) {
        out.extend_from_slice(&text.as_bytes()[..at]);
        text = &text[at..];
        let units = std::iter::from_fn(|| unit(text).inspect(|_| text = &text[ESCAPE_BYTES..]));
        for letter in char::decode_utf16(units) {
            out.extend_from_slice(letter.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    out.extend_from_slice(text.as_bytes());
}
