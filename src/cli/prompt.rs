//! The line editor of `wrangle`, with completion and a hint at each directive's arguments.

use std::borrow::Cow;

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::history::MemHistory;
use rustyline::validate::Validator;
use rustyline::{CompletionType, Config, Context, Editor};

use super::terminal::printable;
use crate::recipe::{self, Library};

pub(super) const COMMANDS: [(&str, &str); 8] = [
    ("help [WORD]", "The directives, or those that mention a word"),
    ("show [N]", "The first rows"),
    ("columns", "The columns and their types"),
    ("rejects", "The rejected rows, and why"),
    ("steps", "The recipe so far"),
    ("undo", "Takes back the last step"),
    ("save", "Writes the recipe into the job"),
    ("quit", "Leaves"),
];

#[derive(Default)]
pub(super) struct Words {
    pub library: Library,
    pub columns: Vec<String>,
}

pub(super) type Prompt = Editor<Words, MemHistory>;

pub(super) fn open() -> rustyline::Result<Prompt> {
    let config = Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    Editor::with_history(config, MemHistory::new())
}

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = line[..end].strip_prefix("help ").unwrap_or(&line[..end]);
        let (start, mut options) = recipe::complete(typed, &self.library, &self.columns);
        let commands = COMMANDS.iter().filter_map(|(usage, _)| usage.split(' ').next());
        options.extend(commands.filter(|command| command.starts_with(&line[..end])).map(String::from));
        options.retain(|option| printable(option) == *option);
        Ok((end - typed.len() + start, options))
    }
}

/// Shown, and never inserted.
pub(super) struct Usage(String);

impl Hint for Usage {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Words {
    type Hint = Usage;

    fn hint(&self, line: &str, _: usize, _: &Context) -> Option<Usage> {
        let usage = self.library.find(line.strip_suffix(' ')?).ok()?.usage();
        usage.strip_prefix(line).map(|arguments| Usage(arguments.to_owned()))
    }
}

impl Highlighter for Words {
    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        format!("\x1b[2m{hint}\x1b[0m").into()
    }
}

impl Validator for Words {}
impl rustyline::Helper for Words {}
