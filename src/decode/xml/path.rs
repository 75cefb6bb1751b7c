//! The path to a document's records, and the proof that no other would do as well.

use super::choose::{Choice, Chooser};
use super::outline::{DOCUMENT, Outline};
use super::syntax::local;
use super::walk::Walker;
use crate::decode::chunks::Chunks;
use crate::decode::feed::Feed;
use crate::decode::impostor::{html_page, speaks_of_failure};
use crate::decode::{Result, Stop, limits};
use crate::diagnostic::{Code, Diagnostic};

/// An error message has no more values than this, and is no longer.
const MESSAGE_VALUES: usize = 6;
const MESSAGE_BYTES: usize = 64 << 10;

/// The records of standard formats, in which other elements repeat too.
const STANDARDS: [&[&str]; 3] =
    [&["rss", "channel", "item"], &["feed", "entry"], &["Document", "BkToCstmrStmt", "Stmt", "Ntry"]];
/// Beside an empty list, so many other elements of one name are details of the header.
const MOST_DETAILS: u64 = 4;

pub(super) struct RecordPath {
    /// From the root down to a record. Empty for a document that has none.
    pub names: Vec<String>,
    /// The attributes and children of a record, if the path was chosen here and not by the job.
    chosen_with: Option<Vec<String>>,
}

fn written(names: &[String]) -> String {
    format!("/{}", names.join("/"))
}

fn hold(cause: String, condition: &str, names: &[String]) -> Stop {
    let problem = Diagnostic::new(Code::WrongFormat, cause);
    let path = written(names);
    problem.advise(format!("{condition}set [read] records = {path:?}")).suggest("records", path).into()
}

fn rivalry(own: &[String], other: &[String]) -> Stop {
    let cause = format!("its records could be {} or {}", written(own), written(other));
    hold(cause, "for the first, ", own)
}

impl RecordPath {
    /// Looks at `window` bytes, and at more while those are only a long preface.
    pub fn find(chunks: &mut Chunks, mut window: usize, feed: &Feed) -> Result<Self> {
        let knows = |name: &str| feed.plan().knows(name);
        loop {
            let (text, at_end) = chunks.peek(window)?;
            let (is_all, text) = (at_end && text.len() <= window, &text[..text.len().min(window)]);
            let outline = Outline::of_start(text);
            let (chooser, root) = (Chooser { outline: &outline, knows: &knows }, outline.elements(DOCUMENT).next());
            if root.is_some_and(|root| outline.nodes[root].name.eq_ignore_ascii_case("html")) {
                return Err(html_page(text).into());
            }
            if let Some(steps) = feed.options().records.as_ref().filter(|steps| !steps.is_empty()) {
                let names: Vec<_> = steps.iter().map(|step| local(step).to_owned()).collect();
                let path = Self { names, chosen_with: None };
                let is_elsewhere = root.is_some_and(|root| outline.nodes[root].name != path.names[0]);
                return if is_elsewhere { Err(path.missing(&chooser, text)) } else { Ok(path) };
            }
            let standards = STANDARDS.iter().map(|path| Vec::from_iter(path.iter().map(|name| name.to_string())));
            // Many a feed of another kind has a root called `feed`.
            let mut standards = standards.filter(|path| path.len() > 2 || outline.find(path).is_some());
            if let Some(names) = standards.find(|path| outline.find(&path[..path.len() - 1]).is_some()) {
                return Ok(Self { names, chosen_with: None });
            }
            let choice = root.map_or(Choice::Nothing, |root| chooser.choose(root));
            let repeats = matches!(choice, Choice::Records(node) | Choice::Doubt(node) if outline.nodes[node].repeats);
            if repeats || is_all || window >= limits::RECORD_BYTES {
                return Self::chosen(choice, &chooser, text);
            }
            window *= 4;
        }
    }

    fn chosen(choice: Choice, chooser: &Chooser, text: &[u8]) -> Result<Self> {
        let outline = chooser.outline;
        check_no_failure(choice, chooser, text)?;
        match choice {
            Choice::Nothing => Ok(Self { names: Vec::new(), chosen_with: Some(Vec::new()) }),
            Choice::Doubt(node) => {
                let (cause, names) = ("no one element repeats below its root".to_owned(), outline.path(node));
                Err(hold(cause, &format!("if each <{}> is a row, ", outline.nodes[node].name), &names))
            }
            Choice::Records(node) => {
                let (names, children) = (outline.path(node), &outline.nodes[node].children);
                let fields: Vec<_> = children.iter().map(|child| outline.nodes[*child].name.clone()).collect();
                match chooser.rival(&names, outline.nodes[node].count, &fields) {
                    Some(other) => Err(rivalry(&names, &outline.path(other))),
                    None => Ok(Self { names, chosen_with: Some(fields) }),
                }
            }
        }
    }

    /// A file without records may still have a header, which must not be taken for its only record.
    pub fn check_columns(&self, names: &[String], feed: &Feed) -> Result<()> {
        if self.chosen_with.is_some() && !names.is_empty() && feed.plan().knows_none_of(names) {
            let cause = format!("{} has none of the job's columns", written(&self.names));
            let remedy = "if the file has no records, set [read] records to the path of those in earlier files";
            return Err(Diagnostic::new(Code::WrongFormat, cause).advise(remedy).into());
        }
        Ok(())
    }

    /// Checks what only the whole document can tell. `start` is its beginning.
    pub fn confirm(&self, walker: &Walker, start: &[u8], feed: &mut Feed) -> Result<()> {
        let (plan, around) = (feed.plan(), &walker.around);
        let chooser = Chooser { outline: around, knows: &|name| plan.knows(name) };
        let parent = around.find(&self.names[..self.names.len().saturating_sub(1)]);
        let Some(fields) = &self.chosen_with else {
            // An empty list is a quiet day, but a slip in the path must not pass for one.
            let may_be_record = |node: usize| {
                let own = &around.nodes[node];
                let is_likely = match plan.schema().columns.is_empty() {
                    true => {
                        (own.repeats || !own.children.is_empty()) && !STANDARDS.iter().any(|path| self.names == *path)
                    }
                    false => own.repeats && own.count > MOST_DETAILS,
                };
                is_likely || chooser.is_known(node)
            };
            let is_quiet = || parent.is_some_and(|list| !around.elements(list).any(may_be_record));
            let is_right = walker.records > 0 || (is_quiet() && !speaks_of_failure(start));
            return if is_right { Ok(()) } else { Err(self.missing(&chooser, start)) };
        };
        if let Some(other) = chooser.rival(&self.names, walker.records, fields) {
            return Err(rivalry(&self.names, &around.path(other)));
        }
        let has_values = |root: &usize| {
            let mut attributes = around.nodes[*root].children.iter().map(|child| &around.nodes[*child]);
            self.names.is_empty() && attributes.any(|own| !own.name.to_lowercase().ends_with("schemalocation"))
        };
        if let Some(root) =
            around.elements(DOCUMENT).find(|root| around.elements(*root).count() == 0 && has_values(root))
        {
            let (note, path) = (Diagnostic::new(Code::WrongFormat, "it has no records"), written(&around.path(root)));
            feed.warn(note.advise(format!("if the root's attributes are a row, set [read] records = {path:?}")));
        }
        let wrappers: Vec<_> = parent.into_iter().flat_map(|parent| around.ancestry(parent)).collect();
        let has_content = |node: &usize| around.nodes[*node].has_text || !around.nodes[*node].children.is_empty();
        let beside = wrappers.iter().flat_map(|wrapper| around.elements(*wrapper));
        if let Some(node) = beside.filter(|node| !wrappers.contains(node)).find(has_content) {
            let (left_out, path) = (written(&around.path(node)), written(&self.names));
            let note = Diagnostic::new(Code::WrongFormat, format!("left out {left_out}, which is outside the records"));
            feed.warn(note.advise(format!("if that is right, set [read] records = {path:?}")).suggest("records", path));
        }
        Ok(())
    }

    fn missing(&self, chooser: &Chooser, text: &[u8]) -> Stop {
        let cause = format!("it has nothing at {:?}, where [read] records points", written(&self.names));
        let choice = chooser.outline.elements(DOCUMENT).next().map_or(Choice::Nothing, |root| chooser.choose(root));
        match (check_no_failure(choice, chooser, text), choice) {
            (Err(failure), _) => failure,
            (_, Choice::Records(node) | Choice::Doubt(node)) => hold(cause, "", &chooser.outline.path(node)),
            (_, Choice::Nothing) => Diagnostic::new(Code::WrongFormat, cause).into(),
        }
    }
}

/// Servers answer a failed request with a small document, which must not load as one row, or as none.
fn check_no_failure(choice: Choice, chooser: &Chooser, text: &[u8]) -> Result<()> {
    let nodes = &chooser.outline.nodes;
    let is_data = match choice {
        Choice::Records(node) if chooser.is_known(node) => true,
        Choice::Records(node) if speaks_of_failure(chooser.outline.path(node).join(" ").as_bytes()) => {
            nodes[node].repeats && !nodes[node].children.is_empty()
        }
        Choice::Records(node) => {
            let is_listed = chooser.listed(nodes[node].parent) == Some(node);
            nodes[node].repeats || is_listed || nodes[node].children.len() > MESSAGE_VALUES
        }
        Choice::Doubt(node) => nodes[node].repeats,
        Choice::Nothing => false,
    };
    if is_data || text.len() > MESSAGE_BYTES || !speaks_of_failure(text) {
        return Ok(());
    }
    let mut remedy = "the sender's export or download probably failed".to_owned();
    if let Choice::Records(node) | Choice::Doubt(node) = choice {
        remedy += &format!(", but if it is data, set [read] records = {:?}", written(&chooser.outline.path(node)));
    }
    Err(Diagnostic::new(Code::WrongFormat, "it is an error message in XML, not data").advise(remedy).into())
}
