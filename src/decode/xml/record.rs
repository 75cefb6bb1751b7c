//! One record's attributes and elements as values.
//!
//! Each attribute or element with text is a value of its own, however deep it lies. An element that repeats is one
//! value, a JSON list, together with all that is inside it.

use std::ops::Range;

use foldhash::HashSet;
use quick_xml::events::{BytesStart, Event};

use super::outline::{DOCUMENT, Outline};
use super::syntax::{self, Fault, Result, invalid, local, mismatch};
use crate::decode::limits::XML_DEPTH;
use crate::values::json::push_string;

/// What a file's first records have shown. All its records are read by it, so that they agree.
#[derive(Clone, Default)]
pub struct Shape {
    /// A node that `repeats` is a list, also in a record that has one of it.
    pub outline: Outline,
    /// By node, whether it has been seen with attributes or elements.
    has_children: Vec<bool>,
    /// Names that one element has with two prefixes. Only these keep their prefix.
    prefixed: HashSet<String>,
}

/// A value's place in [`Parser::text`].
#[derive(Clone)]
pub struct Value {
    pub node: usize,
    pub span: Range<usize>,
    pub is_list: bool,
}

/// An element or attribute of the record at hand. Those inside it follow it.
#[derive(Default)]
struct Item {
    node: usize,
    parent: usize,
    /// The first item that is not inside it.
    end: usize,
    /// Its name as the record writes it, if that has a prefix.
    prefixed_name: Option<Box<str>>,
    text: Range<usize>,
    /// Where its content starts in the record.
    content_start: usize,
    /// The next of the same node in the same parent.
    next: Option<usize>,
    is_repeat: bool,
    has_elements: bool,
    /// It has text between elements.
    is_mixed: bool,
    is_nil: bool,
}

#[derive(Default)]
pub struct Parser {
    pub shape: Shape,
    /// The values of all records so far.
    pub text: Vec<u8>,
    items: Vec<Item>,
    open: Vec<usize>,
    /// By node, its latest item in this record or an earlier one.
    latest: Vec<usize>,
    /// Where the text since the last tag starts.
    run_start: usize,
    /// Names that have turned out to need their prefix.
    clashes: HashSet<String>,
}

impl Shape {
    pub fn learn(records: &[&[u8]]) -> Self {
        let (shape, clashes) = Self::learn_with(records, HashSet::default());
        if clashes.is_empty() { shape } else { Self::learn_with(records, clashes).0 }
    }

    fn learn_with(records: &[&[u8]], prefixed: HashSet<String>) -> (Self, HashSet<String>) {
        let mut parser = Parser::new(Self { prefixed, ..Self::default() });
        for record in records {
            if parser.parse(record).is_ok() {
                for item in &parser.items {
                    let node = &mut parser.shape.outline.nodes[item.node];
                    node.repeats |= item.is_repeat;
                    node.has_text |= node.is_attribute || !parser.text[item.text.clone()].trim_ascii().is_empty();
                }
            }
        }
        let has_children = parser.shape.outline.nodes.iter().map(|node| !node.children.is_empty()).collect();
        (Self { has_children, ..parser.shape }, parser.clashes)
    }
}

impl Parser {
    pub fn new(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }

    /// Replaces `values` by those of a record, of which no two have the same node.
    pub fn read(&mut self, record: &[u8], values: &mut Vec<Value>) -> Result<()> {
        values.clear();
        self.parse(record)?;
        self.push_values(0, values);
        Ok(())
    }

    fn parse(&mut self, record: &[u8]) -> Result<()> {
        self.items.clear();
        self.open.clear();
        let mut reader = syntax::reader(record);
        loop {
            let before = reader.buffer_position() as usize;
            let event = reader.read_event();
            match event.as_ref().map_err(invalid)? {
                Event::Start(tag) => {
                    self.start(tag, reader.buffer_position() as usize)?;
                    continue;
                }
                Event::Empty(tag) => self.start(tag, before)?,
                Event::End(end) => self.check_end(end.name().0)?,
                Event::Eof => {
                    let open = self.open.last().map_or("", |item| self.written_name(*item));
                    return Err(invalid(format!("<{open:.60}> is not closed")));
                }
                other => {
                    syntax::push_text(other, &mut self.text)?;
                    continue;
                }
            }
            self.end(&record[..before]);
            if self.open.is_empty() {
                let is_all = reader.buffer_position() as usize == record.len();
                return if is_all { Ok(()) } else { Err(invalid("the record goes on after its end tag")) };
            }
        }
    }

    fn start(&mut self, tag: &BytesStart, content_start: usize) -> Result<()> {
        if self.open.len() == XML_DEPTH {
            return Err(Fault::TooDeep);
        }
        if let Some(&parent) = self.open.last() {
            self.items[parent].has_elements = true;
            self.end_run(parent);
        }
        let item = self.add(tag.name().0, false)?;
        self.items[item].content_start = content_start;
        self.open.push(item);
        if !tag.attributes_raw().is_empty() {
            self.add_attributes(item, tag)?;
        }
        self.run_start = self.text.len();
        Ok(())
    }

    fn add_attributes(&mut self, element: usize, tag: &BytesStart) -> Result<()> {
        for attribute in syntax::attributes(tag) {
            let (name, value) = attribute?;
            if name.ends_with(":nil") {
                self.items[element].is_nil = matches!(&*value, "true" | "1");
                continue;
            }
            let (item, start) = (self.add(name, true)?, self.text.len());
            if self.items[item].is_repeat && !self.clashes.contains(local(name)) {
                return Err(invalid(format!("the attribute {name:.60} comes twice")));
            }
            self.text.extend_from_slice(value.as_bytes());
            self.items[item].text = start..self.text.len();
        }
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, written: &str, is_attribute: bool) -> Result<usize> {
        let (index, parent) = (self.items.len(), self.open.last().copied());
        let (name, has_prefix) = (local(written), local(written).len() < written.len());
        let key = if has_prefix && self.shape.prefixed.contains(name) { written } else { name };
        let node =
            self.shape.outline.child(parent.map_or(DOCUMENT, |item| self.items[item].node), key, is_attribute)?;
        let (parent, prefixed_name) = (parent.unwrap_or(0), has_prefix.then(|| written.into()));
        if node >= self.latest.len() {
            self.latest.resize(node + 1, usize::MAX);
        }
        let latest = self.items.get_mut(std::mem::replace(&mut self.latest[node], index));
        let sibling = latest.filter(|item| item.node == node && item.parent == parent);
        let is_repeat = sibling.is_some();
        if let Some(sibling) = sibling {
            sibling.next = Some(index);
            self.clashes.extend((sibling.prefixed_name != prefixed_name).then(|| name.to_owned()));
        }
        self.items.push(Item { node, parent, end: index + 1, prefixed_name, is_repeat, ..Item::default() });
        Ok(index)
    }

    fn written_name(&self, item: usize) -> &str {
        let item = &self.items[item];
        item.prefixed_name.as_deref().unwrap_or(&self.shape.outline.nodes[item.node].name)
    }

    fn check_end(&self, closed: &str) -> Result<()> {
        let open = self.open.last().map_or("", |item| self.written_name(*item));
        if open == closed { Ok(()) } else { Err(mismatch(open, closed)) }
    }

    /// Drops the text between two elements, which is mostly indentation.
    fn end_run(&mut self, parent: usize) {
        self.items[parent].is_mixed |= !self.text[self.run_start..].trim_ascii().is_empty();
        self.text.truncate(self.run_start);
    }

    /// Closes the innermost element. `record` ends where its content does.
    fn end(&mut self, record: &[u8]) {
        let Some(item) = self.open.pop() else { return };
        if self.items[item].has_elements {
            self.end_run(item);
        }
        // Only the markup itself tells where in the text the elements stood.
        if self.items[item].is_mixed {
            self.text.extend_from_slice(&record[self.items[item].content_start..]);
        }
        (self.items[item].text, self.items[item].end) = (self.run_start..self.text.len(), self.items.len());
        self.run_start = self.text.len();
    }

    /// Whether it holds only other values, or would if it were not empty.
    fn is_group(&self, at: usize) -> bool {
        self.items[at].end > at + 1 || self.shape.has_children.get(self.items[at].node) == Some(&true)
    }

    fn has_text(&self, at: usize) -> bool {
        !self.text[self.items[at].text.clone()].trim_ascii().is_empty()
    }

    /// The first of each node inside `parent` from `child` on, except those that are part of its text.
    fn next_child(&self, parent: usize, child: usize) -> Option<usize> {
        let Item { end, is_mixed, .. } = self.items[parent];
        let children = std::iter::successors(Some(child), |child| Some(self.items.get(*child)?.end));
        children.take_while(|child| *child < end).find(|child| {
            let Item { node, is_repeat, .. } = self.items[*child];
            !is_repeat && (!is_mixed || parent == 0 || self.shape.outline.nodes[node].is_attribute)
        })
    }

    fn is_list(&self, at: usize) -> bool {
        self.items[at].next.is_some() || self.shape.outline.nodes[self.items[at].node].repeats
    }

    fn push_values(&mut self, at: usize, values: &mut Vec<Value>) {
        if (at > 0 && !self.is_group(at)) || self.has_text(at) {
            values.push(Value { node: self.items[at].node, span: self.items[at].text.clone(), is_list: false });
        }
        let mut from = at + 1;
        while let Some(child) = self.next_child(at, from) {
            if self.is_list(child) {
                let (mut list, start) = (Vec::new(), self.text.len());
                self.push_json_list(child, &mut list);
                self.text.append(&mut list);
                values.push(Value { node: self.items[child].node, span: start..self.text.len(), is_list: true });
            } else {
                self.push_values(child, values);
            }
            from = self.items[child].end;
        }
    }

    fn push_json_list(&self, first: usize, out: &mut Vec<u8>) {
        for item in std::iter::successors(Some(first), |item| self.items[*item].next) {
            out.push(if item == first { b'[' } else { b',' });
            self.push_json(item, out);
        }
        out.push(b']');
    }

    fn push_json(&self, at: usize, out: &mut Vec<u8>) {
        let (text, has_text) = (&self.text[self.items[at].text.clone()], self.has_text(at));
        if self.items[at].is_nil && self.items[at].end == at + 1 && !has_text {
            return out.extend_from_slice(b"null");
        } else if !self.is_group(at) {
            return push_string(text, out);
        }
        out.push(b'{');
        if has_text {
            out.extend_from_slice(b"\"#text\":");
            push_string(text, out);
        }
        let mut from = at + 1;
        while let Some(child) = self.next_child(at, from) {
            let node = &self.shape.outline.nodes[self.items[child].node];
            out.extend((has_text || from > at + 1).then_some(b','));
            // A name has nothing in it that JSON escapes.
            out.extend_from_slice(if node.is_attribute { b"\"@" } else { b"\"" });
            out.extend_from_slice(node.name.as_bytes());
            out.extend_from_slice(b"\":");
            if self.is_list(child) {
                self.push_json_list(child, out)
            } else {
                self.push_json(child, out)
            }
            from = self.items[child].end;
        }
        out.push(b'}');
    }
}
