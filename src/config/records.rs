//! The keys of `[read]` for files with header, detail and trailer records.

use regex::Regex;
use regex_syntax::ast::Ast;
use regex_syntax::ast::parse::Parser;
use toml::Value;

use super::section::Section;
use super::units;
use crate::decode::{Format, ReadOptions, find_column, summed_columns};
use crate::values::whole_regex;

/// One that may match anywhere in a line.
fn line_regex(text: &str) -> Result<Regex, String> {
    whole_regex(text).and_then(|_| Regex::new(text).map_err(|error| error.to_string()))
}

/// One for lines that are no rows, which must leave some lines to be rows.
fn choosing_regex(text: &str) -> Result<Regex, String> {
    let regex = line_regex(text)?;
    if ["", "a", "1,2", "\u{1}"].iter().all(|line| regex.is_match(line)) {
        return Err("it matches every line; start it with what only those lines start with, as in '^#'".into());
    }
    Ok(regex)
}

pub(super) fn skip_lines(text: String) -> Result<Regex, String> {
    let regex = choosing_regex(&text)?;
    if let Some(name) = regex.capture_names().flatten().next() {
        return Err(format!(
            "the group `{name}` would go unused; use `preamble` to make it a column, or else remove its name"
        ));
    }
    Ok(regex)
}

pub(super) fn preamble(value: Value) -> Result<Vec<Regex>, String> {
    let one = |text: &String| {
        let regex = choosing_regex(text)?;
        if regex.capture_names().flatten().next().is_none() {
            return Err("it has no named group to make a column of; write one as in \
                '^Account: (?<account>.+)', or use `skip_lines`"
                .into());
        }
        if matches!(Parser::new().parse(text), Ok(Ast::Alternation(_))) {
            return Err("a match on one side of `|` would empty the columns of the other; write a list of \
                regexes, one for each kind of line"
                .into());
        }
        Ok(regex)
    };
    units::strings(value)?.iter().map(one).collect()
}

pub(super) fn trailer(text: String) -> Result<Regex, String> {
    let regex = line_regex(&text)?;
    let is_used =
        |name: &str| name == "rows" || summed_columns(&regex).any(|column| name.strip_prefix("sum_") == Some(column));
    if let Some(name) = regex.capture_names().flatten().find(|name| !is_used(name)) {
        return Err(format!(
            "the group `{name}` would verify nothing; call it `rows` if it counts the rows, `sum_NAME` if it adds up a \
             column, or else remove its name"
        ));
    }
    Ok(regex)
}

/// Finds what would hold every file of the job's format.
pub(super) fn check(section: &Section, options: &ReadOptions) {
    if let Some(key) = options.key_for_lines().filter(|_| options.format.is_some_and(|own| !own.is_line_based())) {
        section.complain(key, &format!("this `{key}` works only in delimited, fixed-width and text files; remove it"));
    }
    if options.format == Some(Format::Fixed) {
        let positioned = options.rules.declared.iter().filter(|declared| declared.at.is_some());
        let names = Vec::from_iter(positioned.filter_map(|declared| declared.sources().next().map(str::to_owned)));
        for name in options.trailer.iter().flat_map(summed_columns) {
            if let Err(problem) = find_column(name, &names, &options.rules) {
                section.complain("trailer", &problem.to_string());
            }
        }
    }
}
