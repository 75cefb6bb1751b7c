//! `parse-xml-to-json`

use indexmap::IndexMap;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::spread::{depth, depth_slot, spread_converted};
use crate::recipe::data::Value;
use crate::recipe::definition::{Action, Definition, Kind, Slot, Use};
use crate::values::{json, parse_bool, quoted};

/// An element can become an object in an array, which is two levels of JSON.
const DEPTH: usize = json::MAX_DEPTH / 2 - 1;

pub(super) fn definition() -> Definition {
    Definition::new(
        "parse-xml-to-json",
        [Slot::column("column", Use::Text), depth_slot(), Slot::new("keep-strings", Kind::Boolean).optional()],
        "Replaces XML by the columns `column_root_child`. Repeated elements become JSON arrays; `true` keeps numbers as text.",
        "parse-xml-to-json :body 3",
        |args| {
            let (column, depth) = (args.string("column"), depth(args)?);
            let keep_strings = args.flag("keep-strings") == Some(true);
            Action::each(move |frame| {
                let Some(values) = frame.remove(&column) else { return };
                spread_converted(frame, &values, &column, depth, |xml| {
                    to_json(xml, keep_strings)
                        .map_err(|cause| format!("{} is not XML: {cause}", quoted(xml.as_bytes())))
                })
            })
        },
    )
}

#[derive(Default)]
struct Element {
    name: String,
    /// The JSON values of each key.
    members: IndexMap<String, Vec<String>>,
    /// It has attributes or children, so its text needs a key.
    is_object: bool,
    /// Since the last tag.
    text: String,
    has_cdata: bool,
}

impl Element {
    fn open(tag: &BytesStart, keep_strings: bool) -> Result<Self, String> {
        let mut element = Self { name: tag.name().0.to_owned(), ..Self::default() };
        // The check for repeats takes quadratic time, and here they become an array.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| error.to_string())?;
            let value = attribute.normalized_value(XmlVersion::Explicit1_0).map_err(|error| error.to_string())?;
            element.add(attribute.key.0.to_owned(), scalar(&value, keep_strings));
        }
        Ok(element)
    }

    fn add(&mut self, key: String, value: String) {
        self.is_object = true;
        self.members.entry(key).or_default().push(value);
    }

    fn end_text(&mut self, keep_strings: bool) {
        let (text, is_verbatim) = (self.text.trim_ascii(), std::mem::take(&mut self.has_cdata));
        if !text.is_empty() {
            self.members.entry("content".into()).or_default().push(scalar(text, keep_strings || is_verbatim));
        }
        self.text.clear();
    }

    fn json(&self) -> String {
        let joined = |values: &Vec<String>| {
            if let [one] = &values[..] { one.clone() } else { format!("[{}]", values.join(",")) }
        };
        if !self.is_object {
            return self.members.first().map_or("\"\"".into(), |(_, content)| joined(content));
        }
        let members: Vec<_> =
            self.members.iter().map(|(key, values)| format!("{}:{}", scalar(key, true), joined(values))).collect();
        format!("{{{}}}", members.join(","))
    }
}

/// Only JSON's own spelling is a number, so `007` stays text.
fn scalar(text: &str, keep_strings: bool) -> String {
    let is_number = text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        && text.ends_with(|last: char| last.is_ascii_digit())
        && json::is_valid(text.as_bytes());
    match parse_bool(text.as_bytes()) {
        Some(flag) if !keep_strings => flag.to_string(),
        _ if is_number && !keep_strings => text.to_owned(),
        _ => Value::from(text).json(),
    }
}

/// Entities that a document defines are never expanded: they can name files, or grow without bound.
fn push_reference(reference: &BytesRef, out: &mut String) -> Result<(), String> {
    match (reference.resolve_char_ref().map_err(|error| error.to_string())?, resolve_xml_entity(reference)) {
        (Some(letter), _) => out.push(letter),
        (_, Some(text)) => out.push_str(text),
        _ => return Err(format!("the entity {} is not one of XML's own five", quoted(reference.as_bytes()))),
    }
    Ok(())
}

fn to_json(xml: &str, keep_strings: bool) -> Result<String, String> {
    let mut reader = Reader::from_str(xml.trim_start_matches('\u{feff}'));
    reader.config_mut().expand_empty_elements = true;
    let (mut parents, mut current) = (Vec::new(), Element::default());
    loop {
        match reader.read_event().map_err(|error| error.to_string().chars().take(200).collect::<String>())? {
            Event::Start(_) if parents.len() == DEPTH => {
                return Err(format!("it nests deeper than {DEPTH} elements, which is the limit"));
            }
            Event::Start(tag) => {
                current.end_text(keep_strings);
                parents.push(std::mem::replace(&mut current, Element::open(&tag, keep_strings)?));
            }
            Event::End(_) => {
                current.end_text(keep_strings);
                let child = std::mem::replace(&mut current, parents.pop().ok_or("a tag closes that never opened")?);
                let value = child.json();
                current.add(child.name, value);
            }
            Event::Text(text) => current.text += &text.xml10_content(),
            Event::CData(text) => {
                current.text += &text.xml10_content();
                current.has_cdata = true;
            }
            Event::GeneralRef(reference) => push_reference(&reference, &mut current.text)?,
            Event::Eof if !parents.is_empty() => {
                return Err(format!("{} never closes", quoted(current.name.as_bytes())));
            }
            Event::Eof if current.is_object => return Ok(current.json()),
            Event::Eof => return Err("it has no element".into()),
            _ => {}
        }
        if parents.is_empty() && !std::mem::take(&mut current.text).trim_ascii().is_empty() {
            return Err("it has text outside any element".into());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Tree, json};

    use super::*;

    /// An element's content, and the JSON that it should give.
    fn random_content(random: &mut fastrand::Rng, depth: usize) -> (String, Tree) {
        if depth == 0 || random.bool() {
            let leaves = [
                (" a &amp; b&#x21; ", json!("a & b!")),
                ("007", json!("007")),
                ("-1.5", json!(-1.5)),
                ("TRUE", json!(true)),
                ("<![CDATA[12]]>", json!("12")),
                ("\"é\\<!-- c -->", json!("\"é\\")),
                ("", json!("")),
            ];
            return random.choice(leaves).map(|(xml, tree)| (xml.to_owned(), tree)).unwrap();
        }
        let (mut xml, mut object) = (String::new(), serde_json::Map::new());
        for name in ["a", "n:b", "c"].into_iter().take(random.usize(1..4)) {
            let (parts, mut trees): (Vec<_>, Vec<_>) =
                (0..random.usize(1..3)).map(|_| random_content(random, depth - 1)).unzip();
            xml.extend(parts.iter().map(|part| format!("\n<{name}>{part}</{name}>")));
            object.insert(name.into(), if trees.len() == 1 { trees.remove(0) } else { trees.into() });
        }
        (xml, object.into())
    }

    #[test]
    fn trees_come_back_and_damaged_ones_give_json_or_an_error() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let (content, tree) = random_content(&mut random, 3);
            let xml = format!("<?xml version=\"1.0\"?><r>{content}</r>");
            assert_eq!(
                serde_json::from_str::<Tree>(&to_json(&xml, false).unwrap()).unwrap(),
                json!({"r": tree}),
                "{xml}"
            );
            let mut letters: Vec<_> = xml.chars().collect();
            let at = random.usize(..letters.len());
            assert!(to_json(&String::from_iter(&letters[..at]), false).is_err(), "{xml} cut at {at}");
            letters[at] = random.choice(['<', '>', '&', '"', '/', '=', ' ', 'é', '\0']).unwrap();
            let damaged = String::from_iter(letters);
            assert!(to_json(&damaged, false).iter().all(|json| json::is_valid(json.as_bytes())), "{damaged}");
        }
    }

    #[test]
    fn depth_is_limited_and_entities_are_not_expanded() {
        let nested = |depth| "<a/><a>".repeat(depth) + "</a>".repeat(depth).as_str();
        assert!(json::is_valid(to_json(&nested(DEPTH), false).unwrap().as_bytes()));
        assert!(to_json(&nested(100_000), false).unwrap_err().contains("limit"));
        assert!(to_json("<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>", false).unwrap_err().contains("entity \"e\""));
        assert!(to_json("<!DOCTYPE a [<!ENTITY e 'x'>]><a b='&e;'/>", false).is_err());
    }
}
