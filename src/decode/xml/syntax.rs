//! Names, attributes and text, on top of the XML library. Entities other than XML's own five are never expanded.

use std::borrow::Cow;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    CutOff,
    TooDeep,
    TooManyNames,
    /// With a detail that may quote the file.
    Invalid(String),
}

pub type Result<T> = std::result::Result<T, Fault>;

#[cold]
pub fn invalid(detail: impl ToString) -> Fault {
    Fault::Invalid(detail.to_string().chars().take(200).collect())
}

#[cold]
pub fn mismatch(open: &str, closed: &str) -> Fault {
    invalid(format!("</{closed:.60}> stands where <{open:.60}> must be closed"))
}

/// The caller matches end tags with start tags, since `text` may be any part of a document.
pub fn reader(text: &[u8]) -> Reader<&[u8]> {
    let mut reader = Reader::from_reader(text);
    reader.config_mut().allow_unmatched_ends = true;
    reader.config_mut().check_end_names = false;
    reader
}

/// Without the namespace prefix.
#[inline(always)]
pub fn local(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

#[inline(always)]
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b':' | b'-' | b'.' | 0x80..)
}

/// The library takes anything after `<` for a name, so that `a < b` would open an element.
pub fn check_name(name: &str) -> Result<()> {
    let is_name = !local(name).is_empty() && name.bytes().all(is_name_byte);
    if is_name { Ok(()) } else { Err(invalid(format!("{name:?} is not a name, so a `<` may lack its escape"))) }
}

/// The attributes and their values, without those that declare namespaces.
pub fn attributes<'t>(tag: &'t BytesStart) -> impl Iterator<Item = Result<(&'t str, Cow<'t, str>)>> {
    // The library's check for repeats takes quadratic time.
    let mut all = tag.attributes();
    all.with_checks(false);
    all.filter(|found| !found.as_ref().is_ok_and(|found| found.key.0.split(':').next() == Some("xmlns"))).map(|found| {
        let found = found.map_err(invalid)?;
        Ok((found.key.0, found.normalized_value(XmlVersion::Explicit1_0).map_err(invalid)?))
    })
}

/// Appends the characters of text, CDATA or a reference. Other events have none.
#[inline(always)]
pub fn push_text(event: &Event, out: &mut Vec<u8>) -> Result<()> {
    match event {
        Event::Text(text) if !text.bytes().any(|byte| byte == b'\r') => out.extend_from_slice(text.as_bytes()),
        Event::Text(text) => out.extend_from_slice(text.xml10_content().as_bytes()),
        Event::CData(text) => out.extend_from_slice(text.xml10_content().as_bytes()),
        Event::GeneralRef(entity) => match (resolve_xml_entity(entity), entity.resolve_char_ref()) {
            (Some(known), _) => out.extend_from_slice(known.as_bytes()),
            (_, Ok(Some(letter))) => out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
            _ => return Err(invalid(format!("&{:.20}; is no character, and no DTD is read", &**entity))),
        },
        _ => {}
    }
    Ok(())
}
