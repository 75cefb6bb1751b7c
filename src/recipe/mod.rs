//! Recipes: Wrangler's directives, from batch to batch.
//!
//! What a recipe makes of a file depends on the values, so it runs under a [`Plan`] as reading does. A run also
//! yields the [`Layout`] that it saw. If that calls for another plan, the caller runs it again.

pub mod arguments;
pub mod cast;
mod complete;
mod condition;
pub mod data;
pub mod definition;
mod directives;
pub mod expression;
mod grammar;
mod guards;
mod inputs;
pub mod json_path;
mod keyed_table;
mod layout;
mod library;
pub mod limits;
mod piece;
pub mod regex;
mod run;
pub mod scripts;
mod table_file;
mod widen;

use std::path::PathBuf;

pub use complete::complete;
pub use condition::Condition;
pub use definition::Room;
pub use grammar::column_token;
pub use guards::{Guard, Purpose};
pub use inputs::Inputs;
pub use keyed_table::KeyedTable;
pub use layout::{Layout, Plan};
pub use library::{Gate, Library, REFUSED};
pub use run::{Run, Tally};
pub use table_file::TableFile;

use arguments::{Argument, Arguments};
use definition::{Action, Kind, Reach, Use};

/// What is wrong with a statement: the cause and, after `; `, a fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// In the recipe, counted from 1.
    pub line: usize,
    pub message: String,
}

type Result<T> = std::result::Result<T, Problem>;

struct Step {
    line: usize,
    text: String,
    action: Action,
    uses: Vec<(String, Use)>,
    /// Besides the columns that it names.
    may_read_any: bool,
    /// Set if it must not pass over a missing column.
    purpose: Option<Purpose>,
}

impl Step {
    /// Shows what the step does to the columns, in a frame without rows.
    fn rehearse(&self, frame: &mut data::Frame) {
        match &self.action {
            Action::Each(apply) => apply(frame),
            Action::WithHeader(apply) => apply(frame, &definition::Header::new()),
            Action::Gather(gathering) => {
                // Without rows, nothing goes to disk.
                let (mut gather, keyed) = ((gathering.start)(Room::new("".as_ref())), (gathering.key)(frame));
                gather.push(frame, keyed);
                gather.next_frame().into_iter().flatten().for_each(|gathered| *frame = gathered);
            }
        }
    }
}

pub struct Recipe {
    steps: Vec<Step>,
    /// The tables and scripts that it has read.
    pub files: Vec<PathBuf>,
    /// It hashes, masks or removes columns, or has a script, which may. Its rejects still show their values.
    pub conceals: bool,
}

impl Recipe {
    /// Finds every problem at once.
    pub fn compile(text: &str, library: &Library) -> std::result::Result<Self, Vec<Problem>> {
        let (mut recipe, mut problems) = (Self { steps: Vec::new(), files: Vec::new(), conceals: false }, Vec::new());
        for statement in grammar::parse(text, library) {
            problems.extend(statement.and_then(|statement| recipe.add(statement, library)).err());
        }
        if problems.is_empty() { Ok(recipe) } else { Err(problems) }
    }

    fn add(&mut self, statement: grammar::Statement, library: &Library) -> Result<()> {
        let grammar::Statement { line, text, definition, arguments } = statement;
        let purpose = Purpose::of(&definition.name);
        self.conceals |= matches!(purpose, Some(Purpose::Disguise | Purpose::Drop))
            || definition.name == "keep"
            || definition.family == scripts::FAMILY;
        let mut uses = Vec::new();
        for slot in &definition.slots {
            if let Kind::Column(used) | Kind::Columns(used) = slot.kind
                && let Some((_, Argument::Columns(names))) = arguments.iter().find(|(name, _)| *name == slot.name)
            {
                uses.extend(names.iter().map(|name| (name.clone(), used)));
            }
        }
        let mut arguments = Arguments { bound: arguments, uses, library, files: Vec::new() };
        let action = (definition.build)(&mut arguments).map_err(|message| Problem { line, message })?;
        self.files.extend(arguments.files);
        let uses = arguments.uses;
        let may_read_any = match definition.reach {
            // An expression reaches the whole row through `this`.
            Reach::Named => text.contains("this"),
            Reach::NamedOrAll => uses.iter().all(|(_, used)| *used == Use::Writes),
            Reach::AnyColumn => true,
        };
        self.steps.push(Step { line, text, action, uses, may_read_any, purpose });
        Ok(())
    }

    /// Each statement's line, and its text.
    pub fn statements(&self) -> impl ExactSizeIterator<Item = (usize, &str)> {
        self.steps.iter().map(|step| (step.line, step.text.as_str()))
    }

    /// Whether a step looks at rows beyond the one at hand.
    pub fn gathers(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Gather(_)))
    }
}

impl std::fmt::Debug for Recipe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.statements()).finish()
    }
}
