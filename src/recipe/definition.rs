//! What a directive is. One definition feeds the parser, completion, help and the reference page.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::arguments::Arguments;
pub use super::arguments::Use;
use super::data::{Frame, Vector};
use crate::diagnostic::{Code, Diagnostic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Column(Use),
    Columns(Use),
    /// A bare word. These are offered for completion, and the directive checks it.
    Word(&'static [&'static str]),
    /// Quoted text, likewise.
    Text(&'static [&'static str]),
    Number,
    Numbers,
    Boolean,
    Expression,
    Properties,
    Ranges,
    /// Any number of `sum(:x) as :total`.
    Aggregates,
}

/// The place of one argument.
#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    pub kind: Kind,
    pub optional: bool,
}

impl Slot {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.to_owned(), kind, optional: false }
    }

    pub fn column(name: &str, used: Use) -> Self {
        Self::new(name, Kind::Column(used))
    }

    pub fn columns(name: &str, used: Use) -> Self {
        Self::new(name, Kind::Columns(used))
    }

    pub fn text(name: &str) -> Self {
        Self::new(name, Kind::Text(&[]))
    }

    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub fn usage(&self) -> String {
        let name = &self.name;
        let form = match self.kind {
            Kind::Column(_) => format!(":{name}"),
            Kind::Columns(_) => format!(":{name},…"),
            Kind::Word(choices @ [_, _] | choices @ [_, _, _]) => choices.join("|"),
            Kind::Text(choices @ [_, _] | choices @ [_, _, _]) => format!("'{}'", choices.join("|")),
            Kind::Text(_) => format!("'{name}'"),
            Kind::Word(_) | Kind::Number | Kind::Boolean => name.clone(),
            Kind::Numbers => format!("{name},…"),
            Kind::Expression => format!("exp:{{ {name} }}"),
            Kind::Properties => format!("prop:{{ {name}=… }}"),
            Kind::Ranges => "low:high='label',…".to_owned(),
            Kind::Aggregates => "sum(:column) as :name …".to_owned(),
        };
        if self.optional { format!("[{form}]") } else { form }
    }
}

/// What a step that gathers needs of a frame's rows, apart from those that it has rejected.
#[derive(Default)]
pub struct Keyed {
    /// The same for rows that belong together.
    pub keys: Vec<u128>,
    pub values: Vec<Vector>,
}

/// A step that remembers rows across batches. It sees them in file order.
pub trait Gather: Send {
    /// Leaves in the frame the rows that go on at once.
    fn push(&mut self, frame: &mut Frame, keyed: Keyed);

    /// The rows that it has kept back, each a record of its own, a batch at a time. An error holds the file.
    fn next_frame(&mut self) -> Result<Option<Frame>, Diagnostic> {
        Ok(None)
    }
}

pub struct Gathering {
    /// Takes any batch on any thread.
    pub key: Box<dyn Fn(&mut Frame) -> Keyed + Send + Sync>,
    pub start: Box<Start>,
    /// All its rows come from `next_frame`.
    pub keeps_all: bool,
}

type Start = dyn Fn(Room) -> Box<dyn Gather> + Send + Sync;

/// What a step may take to remember rows.
#[derive(Clone)]
pub struct Room {
    pub memory_bytes: usize,
    /// A folder for the rest.
    pub scratch: Arc<Path>,
}

impl Room {
    pub fn new(scratch: &Path) -> Self {
        Self { memory_bytes: super::limits::GATHERED_BYTES, scratch: scratch.into() }
    }

    /// Why the file cannot load now, which is no fault of its own.
    pub fn failed(&self, error: &std::io::Error) -> Diagnostic {
        Diagnostic::new(Code::StateFolder, format!("cannot set rows aside in {}: {error}", self.scratch.display()))
    }
}

/// Names from a file's first record; none if that turned out to be data.
pub type Header = OnceLock<Option<Vec<String>>>;
type Apply = dyn Fn(&mut Frame) + Send + Sync;
type ApplyWithHeader = dyn Fn(&mut Frame, &Header) + Send + Sync;

/// A directive with its arguments, ready to run. It must make its fixed columns even in a frame without rows.
pub enum Action {
    /// Takes any batch on any thread.
    Each(Box<Apply>),
    /// Takes a file's batches in order until it has set the header.
    WithHeader(Box<ApplyWithHeader>),
    Gather(Gathering),
}

impl Action {
    pub fn each(apply: impl Fn(&mut Frame) + Send + Sync + 'static) -> Result<Self, String> {
        Ok(Self::Each(Box::new(apply)))
    }
}

/// Fails with the cause and, after `; `, a fix.
type Build = dyn Fn(&mut Arguments) -> Result<Action, String> + Send + Sync;

/// Which columns a directive may read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Named,
    /// The whole row, if the statement names no column to read.
    NamedOrAll,
    AnyColumn,
}

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    /// The heading that it stands under in the reference.
    pub family: &'static str,
    pub slots: Vec<Slot>,
    /// One line.
    pub help: String,
    /// A statement that a test parses.
    pub example: String,
    /// Why it cannot be used, if it is a broken script.
    pub fault: Option<String>,
    pub(super) reach: Reach,
    pub(super) build: Arc<Build>,
}

impl Definition {
    pub(super) fn new(
        name: &str,
        slots: impl Into<Vec<Slot>>,
        help: &str,
        example: &str,
        build: impl Fn(&mut Arguments) -> Result<Action, String> + Send + Sync + 'static,
    ) -> Self {
        let (name, help, example) = (name.to_owned(), help.to_owned(), example.to_owned());
        Self {
            name,
            family: "",
            slots: slots.into(),
            help,
            example,
            fault: None,
            reach: Reach::AnyColumn,
            build: Arc::new(build),
        }
    }

    /// One whose only argument is a column, or a list of columns that it takes one by one.
    pub(super) fn on_column(name: &str, slot: Slot, help: &str, example: &str, apply: fn(&mut Frame, &str)) -> Self {
        Self::on_columns(name, slot, help, example, move |frame, names| {
            names.iter().for_each(|name| apply(frame, name))
        })
    }

    /// One whose only argument is a list of columns.
    pub(super) fn on_columns(
        name: &str,
        slot: Slot,
        help: &str,
        example: &str,
        apply: impl Fn(&mut Frame, &[String]) + Copy + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, [slot.clone()], help, example, move |args| {
            let names = args.list(&slot.name);
            Action::each(move |frame| apply(frame, &names))
        })
    }

    /// `copy :source :target [force]`
    pub fn usage(&self) -> String {
        [self.name.clone()].into_iter().chain(self.slots.iter().map(Slot::usage)).collect::<Vec<_>>().join(" ")
    }
}
