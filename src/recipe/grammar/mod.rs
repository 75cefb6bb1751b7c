//! A recipe's text to statements. Each line is tried in the current syntax, and then in the older one.

mod bind;
mod older;
mod tokens;

use super::arguments::Argument;
use super::definition::Definition;
use super::library::Library;
use super::{Problem, Result};
use tokens::Cursor;

pub use tokens::column_token;

pub(super) struct Statement<'l> {
    /// Counted from 1.
    pub line: usize,
    pub text: String,
    pub definition: &'l Definition,
    pub arguments: Vec<(String, Argument)>,
}

/// Gives every statement, or in its place what is wrong with it.
pub(super) fn parse<'l>(text: &str, library: &'l Library) -> Vec<Result<Statement<'l>>> {
    let (mut cursor, mut statements) = (Cursor::new(text), Vec::new());
    loop {
        if let Err(message) = cursor.skip_between_statements() {
            statements.push(Err(Problem { line: cursor.line(), message }));
            return statements;
        }
        if cursor.rest().is_empty() {
            return statements;
        }
        let (line, source) = (cursor.line(), cursor.rest_of_line());
        let mut ahead = cursor.clone();
        let parsed = if source.starts_with('#') {
            pragma(source, library).map(|()| Vec::new())
        } else {
            current_line(&mut ahead, library).or_else(|complaint| {
                let older = older::parse(source, line, library);
                let is_current = older::is_current_only(source);
                // Past an expression of several lines, if it had one.
                if older.is_ok() && !is_current {
                    ahead = cursor.clone();
                }
                match older {
                    Ok(statement) if !is_current => Ok(vec![statement]),
                    Err(own) if !is_current && !source.contains(" :") => Err(own),
                    _ => Err(complaint),
                }
            })
        };
        cursor = ahead;
        cursor.skip_line();
        match parsed {
            Ok(parsed) => statements.extend(parsed.into_iter().map(Ok)),
            Err(message) => statements.push(Err(Problem { line, message })),
        }
    }
}

/// The statements up to the end of the line, where the cursor stays.
fn current_line<'l>(cursor: &mut Cursor, library: &'l Library) -> std::result::Result<Vec<Statement<'l>>, String> {
    let mut statements = Vec::new();
    while !cursor.is_at_line_end()? {
        let (line, start) = (cursor.line(), cursor.rest());
        let definition = library.find(cursor.name())?;
        let with_usage = |cause: String| format!("{cause}; write `{}`", definition.usage());
        let arguments = cursor.arguments().and_then(|found| bind::current(definition, found)).map_err(with_usage)?;
        let text = start[..start.len() - cursor.rest().len()].trim().to_owned();
        statements.push(Statement { line, text, definition, arguments });
        while cursor.eat(";") {}
    }
    Ok(statements)
}

/// Any other line that starts with `#` is a comment.
fn pragma(line: &str, library: &Library) -> std::result::Result<(), String> {
    let Some(rest) = line.strip_prefix("#pragma") else { return Ok(()) };
    let (pragma, after) = rest.split_once(';').unwrap_or((rest, ""));
    if !Cursor::new(after).is_at_line_end()? {
        return Err("there is more after the pragma; put it on a line of its own".into());
    }
    let Some(names) = pragma.trim().strip_prefix("load-directives") else {
        return match pragma.trim().starts_with("version") {
            true => Ok(()),
            false => Err("unknown pragma; the pragmas are `version` and `load-directives`".into()),
        };
    };
    match names.split(',').map(str::trim).find(|name| library.find(name).is_err()) {
        Some(name) => Err(format!(
            "`load-directives` names the Java plug-in `{name}`, which needs a JVM; write it as a script, directives/{name}.rhai"
        )),
        None => Ok(()),
    }
}
