//! Which elements and attributes a document has inside which, and how often, without their values.

use foldhash::HashMap;
use quick_xml::events::{BytesStart, Event};

use super::syntax::{self, Fault, Result, check_name, local};
use crate::decode::limits::{XML_DEPTH, XML_NAMES};

/// The node above the root element.
pub const DOCUMENT: usize = 0;

/// Stands for all the elements, or attributes, that have the same path.
#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub is_attribute: bool,
    pub parent: usize,
    /// Attributes and elements, in the order in which they were first seen.
    pub children: Vec<usize>,
    pub count: u64,
    /// One parent has several of it.
    pub repeats: bool,
    pub has_text: bool,
    /// The parent's `count` when this was last seen.
    seen_in: u64,
    /// Places in `children`, of elements and of attributes.
    places: [HashMap<String, usize>; 2],
    /// The place after that of the last child that was looked up.
    expected: usize,
}

#[derive(Clone)]
pub struct Outline {
    pub nodes: Vec<Node>,
}

impl Default for Outline {
    fn default() -> Self {
        Self { nodes: vec![Node { count: 1, ..Node::default() }] }
    }
}

impl Outline {
    /// Outlines the start of a document. It passes over faults, so that a bad record does not hide the good ones.
    pub fn of_start(mut text: &[u8]) -> Self {
        // A fault may show only at the end of the text, so each can cost a pass over it.
        const MOST_FAULTS: usize = 20;
        let (mut outline, mut open) = (Self::default(), vec![DOCUMENT]);
        for _ in 0..MOST_FAULTS {
            let Some(fault) = outline.add_until_fault(text, &mut open) else { break };
            let rest = text.get(fault + 1..).unwrap_or_default();
            text = &rest[memchr::memchr(b'<', rest).unwrap_or(rest.len())..];
        }
        outline
    }

    /// Gives the place of the fault, if there is one.
    fn add_until_fault(&mut self, text: &[u8], open: &mut Vec<usize>) -> Option<usize> {
        let mut reader = syntax::reader(text);
        reader.config_mut().allow_dangling_amp = true;
        loop {
            let (start, parent) = (reader.buffer_position() as usize, *open.last()?);
            let Ok(event) = reader.read_event() else { return Some(start) };
            match &event {
                Event::Start(tag) | Event::Empty(tag) if tag.attributes_raw().contains('<') => return Some(start),
                Event::Start(tag) | Event::Empty(tag) if open.len() <= XML_DEPTH => {
                    open.extend(self.add(parent, tag).ok().filter(|_| matches!(event, Event::Start(_))));
                }
                Event::End(end) => {
                    let closed = open.iter().rposition(|node| self.nodes[*node].name == local(end.name().0));
                    open.truncate(closed.unwrap_or(open.len()).max(1));
                }
                Event::Text(text) => self.nodes[parent].has_text |= !text.trim_ascii().is_empty(),
                Event::CData(_) | Event::GeneralRef(_) => self.nodes[parent].has_text = true,
                Event::Eof => return None,
                _ => {}
            }
        }
    }

    /// Counts an element and its attributes, and gives its node.
    pub fn add(&mut self, parent: usize, tag: &BytesStart) -> Result<usize> {
        let node = self.child(parent, local(tag.name().0), false)?;
        self.count(node);
        for (name, _) in syntax::attributes(tag).map_while(Result::ok) {
            if let Ok(attribute) = self.child(node, local(name), true) {
                self.count(attribute);
            }
        }
        Ok(node)
    }

    fn count(&mut self, node: usize) {
        let parent_count = self.nodes[self.nodes[node].parent].count;
        let node = &mut self.nodes[node];
        node.repeats |= std::mem::replace(&mut node.seen_in, parent_count) == parent_count && !node.is_attribute;
        node.count += 1;
    }

    /// The node of this name inside `parent`, which is added if it is new.
    #[inline(always)]
    pub fn child(&mut self, parent: usize, name: &str, is_attribute: bool) -> Result<usize> {
        let Node { children, expected, .. } = &self.nodes[parent];
        // Records mostly have the same children as the one before, in the same order.
        let place = if *expected < children.len() { *expected } else { 0 };
        let is_it = |child: &usize| self.nodes[*child].name == name && self.nodes[*child].is_attribute == is_attribute;
        let place =
            if children.get(place).is_some_and(is_it) { place } else { self.place(parent, name, is_attribute)? };
        self.nodes[parent].expected = place + 1;
        Ok(self.nodes[parent].children[place])
    }

    #[inline(never)]
    fn place(&mut self, parent: usize, name: &str, is_attribute: bool) -> Result<usize> {
        let (new, own) = (self.nodes.len(), &mut self.nodes[parent]);
        let places = &mut own.places[usize::from(is_attribute)];
        if let Some(place) = places.get(name) {
            return Ok(*place);
        }
        check_name(name)?;
        if new > XML_NAMES {
            return Err(Fault::TooManyNames);
        }
        let place = own.children.len();
        places.insert(name.to_owned(), place);
        own.children.push(new);
        self.nodes.push(Node { name: name.to_owned(), is_attribute, parent, ..Node::default() });
        Ok(place)
    }

    /// The children that are no attributes, and not the schema that .NET puts in front of its records.
    pub fn elements(&self, parent: usize) -> impl Iterator<Item = usize> + Clone {
        let is_schema =
            |node: &Node| node.name == "schema" && node.children.iter().any(|own| self.nodes[*own].name == "element");
        let is_element = move |child: &usize| !self.nodes[*child].is_attribute && !is_schema(&self.nodes[*child]);
        self.nodes[parent].children.iter().copied().filter(is_element)
    }

    /// The node and all elements and attributes inside it.
    pub fn below(&self, node: usize) -> impl Iterator<Item = usize> {
        let mut pending = vec![node];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(&self.nodes[*node].children)))
    }

    /// The node and those around it, from the inside out.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(Some(node), |node| Some(self.nodes[*node].parent)).take_while(|node| *node != DOCUMENT)
    }

    /// The names from the root down to the node.
    pub fn path(&self, node: usize) -> Vec<String> {
        let mut names: Vec<_> = self.ancestry(node).map(|node| self.nodes[node].name.clone()).collect();
        names.reverse();
        names
    }

    pub fn find(&self, path: &[String]) -> Option<usize> {
        path.iter().try_fold(DOCUMENT, |node, name| self.elements(node).find(|child| self.nodes[*child].name == *name))
    }
}
