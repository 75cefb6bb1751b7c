//! Makes messages fit to act on: one for all the files with one cause, and with commands that can be pasted.

use std::path::Path;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};

use crate::context::Problem;

const NAMED_FILES: usize = 3;

/// Values, numbers and plurals differ from file to file. The first group is what does not: a column or a setting.
static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(column "[^"]*"|= \[[^\]]*\]|= [0-9]+)|"(?:[^"\\]|\\.)*"…?|[0-9][0-9,xA-F]*|s(?-u:\b)"#)
        .expect("the pattern is valid")
});
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"`ingestd (check|files|history|reload|replay|resync|retry|skip|unload)( --[a-z0-9 -]+)?`")
        .expect("the pattern is valid")
});

/// Files with one cause.
pub struct Alike<'a> {
    /// Never empty.
    pub files: Vec<&'a str>,
    /// That of the first file.
    pub reason: &'a str,
}

impl Alike<'_> {
    /// Such as "a.csv is held (like b.csv, c.csv and 197 more)".
    pub fn subject(&self, predicate: &str) -> String {
        let Some((first, others)) = self.files.split_first() else { return String::new() };
        let like = if others.is_empty() { String::new() } else { format!(" (like {})", some_of(others)) };
        format!("{first}{predicate}{like}")
    }

    pub fn line(&self, predicate: &str) -> String {
        format!("{}: {}", self.subject(predicate), self.reason)
    }
}

pub fn some_of(files: &[&str]) -> String {
    match files.split_at_checked(NAMED_FILES) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => files.join(", "),
    }
}

/// In the order of each cause's first file.
pub fn by_cause<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> Vec<Alike<'a>> {
    let mut groups = IndexMap::new();
    for Problem { file, reason } in problems {
        let cause = PARTICULARS.replace_all(reason, "$1");
        groups.entry(cause).or_insert_with(|| Alike { files: Vec::new(), reason }).files.push(file);
    }
    groups.into_values().collect()
}

/// Messages name commands without arguments. This puts in the job, and the `file` for those that need one.
pub fn with_arguments(text: &str, job_file: &Path, file: Option<&str>) -> String {
    let complete = |command: &Captures| {
        let (verb, flags) = (&command[1], command.get(2).map_or("", |flags| flags.as_str()));
        let file = match file.and_then(shell_word) {
            _ if !matches!(verb, "reload" | "skip" | "unload") => String::new(),
            Some(word) if word.trim_start_matches('\'').starts_with('-') => format!(" -- {word}"),
            Some(word) => format!(" {word}"),
            None => " FILE".into(),
        };
        let job = job_file.to_str().and_then(shell_word).unwrap_or_else(|| "JOB.toml".into());
        format!("`ingestd {verb} {job}{flags}{file}`")
    };
    COMMAND.replace_all(text, complete).into_owned()
}

/// `None` if it would not outlast being shown, or if shells differ on how to quote it.
fn shell_word(text: &str) -> Option<String> {
    if text.is_empty() || text.contains(|letter: char| letter.is_control() || "`\\".contains(letter)) {
        return None;
    }
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
    Some(if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_alike_whatever_their_lines_and_values_but_not_their_columns_or_remedies() {
        let reasons = [
            r#"line 5: "many" does not fit the int column "qty" (1 bad row)"#,
            r#"line 1,200: "a \"few\"" does not fit the int column "qty" (2 bad rows)"#,
            r#"line 5: "many" does not fit the int column "price" (1 bad row)"#,
            "set header = [1, 2]",
            "set header = [2, 3]",
        ];
        let problem = |(place, reason): (usize, &&str)| Problem { file: place.to_string(), reason: (*reason).into() };
        let problems: Vec<_> = reasons.iter().enumerate().map(problem).collect();
        let subjects: Vec<_> = by_cause(&problems).iter().map(|alike| alike.subject("")).collect();
        assert_eq!(subjects, ["0 (like 1)", "2", "3", "4"]);
    }

    #[test]
    fn a_name_in_a_command_stays_one_argument() {
        let command = |file| with_arguments("`ingestd skip`", Path::new("/my jobs/a.toml"), Some(file));
        assert_eq!(command("销售.csv"), "`ingestd skip '/my jobs/a.toml' 销售.csv`");
        assert_eq!(command("-it's $(x).csv"), r"`ingestd skip '/my jobs/a.toml' -- '-it'\''s $(x).csv'`");
        assert_eq!(command("`x`\n.csv"), "`ingestd skip '/my jobs/a.toml' FILE`");
    }
}
