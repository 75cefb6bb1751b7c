//! What to do about a problem: words, and commands that are completed so that they can be pasted into a shell.

use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// The job file that commands are completed with, and the source file for those that take one.
pub type Target<'a> = (&'a Path, Option<&'a str>);

/// The `--state` that this process gives its commands, with the space before it.
static STATE_FLAG: OnceLock<String> = OnceLock::new();

/// Adds `--state` to every command from now on, since without it they would act on another ledger.
pub fn name_state_in_commands(state: &Path) {
    // A URL may hold a password.
    let word = match state.to_string_lossy().contains("://") {
        true => Some("URL".into()),
        false => std::path::absolute(state).ok().and_then(|folder| shell_word(folder.to_str()?)),
    };
    STATE_FLAG.get_or_init(|| format!(" --state {}", word.as_deref().unwrap_or("DIR")));
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Words(String),
    /// What follows `ingestd`, without the job and the file: `skip`, or `files --only held`.
    Command(String),
}

/// Turns each `` `ingestd VERB` `` into a command. The text is a literal, so a partner cannot put one into it.
pub(super) fn pieces(literal: &'static str) -> impl Iterator<Item = Piece> {
    literal.split("`ingestd ").enumerate().flat_map(|(index, text)| {
        let (command, words) = text.split_once('`').filter(|_| index > 0).unzip();
        let command = command.map(|command| Piece::Command(command.into()));
        command.into_iter().chain(
            Some(words.unwrap_or(text)).filter(|words| !words.is_empty()).map(|words| Piece::Words(words.into())),
        )
    })
}

/// Completes the commands in one of our own sentences.
pub fn with_arguments(literal: &'static str, target: Target) -> String {
    pieces(literal).map(|piece| piece.render(Some(target))).collect()
}

impl Piece {
    /// Without a target, a command has no arguments.
    pub fn render(&self, target: Option<Target>) -> String {
        let (command, (job_file, file)) = match (self, target) {
            (Self::Words(words), _) => return words.clone(),
            (Self::Command(command), None) => return format!("`ingestd {command}`"),
            (Self::Command(command), Some(target)) => (command, target),
        };
        let (verb, flags) = command.split_at(command.find(' ').unwrap_or(command.len()));
        let file = match file.and_then(shell_word) {
            _ if !matches!(verb, "reload" | "skip" | "unload") => String::new(),
            Some(word) if word.trim_start_matches('\'').starts_with('-') => format!(" -- {word}"),
            Some(word) => format!(" {word}"),
            None => " FILE".into(),
        };
        let job = job_file.to_str().and_then(shell_word).unwrap_or_else(|| "JOB.toml".into());
        let state = STATE_FLAG.get().map_or("", String::as_str);
        format!("`ingestd {verb} {job}{flags}{state}{file}`")
    }
}

/// Quotes an argument. `None` if showing it would change it, or if shells differ on how to quote it.
fn shell_word(text: &str) -> Option<String> {
    if text.is_empty() || text.contains(|letter: char| letter.is_control() || "`\\".contains(letter)) {
        return None;
    }
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/._-@".contains(letter));
    Some(if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) })
}
