//! Directives that users write in Rhai.

mod declaration;
mod engine;
mod row;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhai::{AST, Dynamic, Scope};

use super::arguments::Arguments;
use super::data::{Frame, Verdict};
use super::definition::{Action, Definition};
use super::library::Library;
use crate::diagnostic::{Code, Diagnostic};
use declaration::Declaration;
use engine::{ENGINE, Failure};
use row::{Changes, Row};

pub(super) const FAMILY: &str = "Scripts";
const SOURCE_BYTES: u64 = 1 << 20;

/// One for each `directives/NAME.rhai` in the config folder. A broken script's has its `fault`.
pub fn load(folder: &Path) -> Vec<Definition> {
    let entries = std::fs::read_dir(folder.join("directives")).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let definition = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".rhai").filter(|name| !name.starts_with('.'))?;
        let definition = define(name, &path).unwrap_or_else(|(line, cause)| {
            let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
            let fault = format!("the script {}{line}: {cause}", path.display());
            let refusal = fault.clone();
            Definition {
                fault: Some(fault.clone()),
                ..Definition::new(name, [], &fault, name, move |_| Err(refusal.clone()))
            }
        });
        Some(Definition { family: FAMILY, ..definition })
    };
    paths.into_iter().filter_map(definition).collect()
}

/// The line, if it has one, and the cause.
type Fault = (Option<usize>, String);

struct Script {
    file_name: String,
    code: AST,
}

fn define(name: &str, path: &Path) -> Result<Definition, Fault> {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"-_".contains(&letter));
    // The older syntax has forms that start with these.
    let is_taken =
        Library::default().find(name).is_ok() || ["set", "if"].contains(&name) || name.starts_with("filter-row");
    if is_taken || !is_word {
        let cause =
            if is_taken { "belongs to a built-in directive" } else { "is not a word of letters, digits and `-`" };
        return Err((None, format!("the name `{name}` {cause}; rename the file")));
    }
    if std::fs::metadata(path).is_ok_and(|about| !about.is_file() || about.len() > SOURCE_BYTES) {
        return Err((
            None,
            format!("it is not a file of at most {} MiB; keep tables apart, for `lookup`", SOURCE_BYTES >> 20),
        ));
    }
    let source = std::fs::read_to_string(path).map_err(|error| (None, format!("it cannot be read ({error})")))?;
    let source = source.trim_start_matches('\u{feff}');
    let Declaration { help, example, slots } = Declaration::parse(source)?;
    let mut scope = Scope::new();
    for name in slots.iter().map(|slot| slot.name.as_str()).chain(["row"]) {
        scope.push(name, ());
    }
    let code = ENGINE.compile_with_scope(&scope, source).map_err(|error| (error.1.line(), error.0.to_string()))?;
    let (script, path, own_slots) =
        (Arc::new(Script { file_name: format!("{name}.rhai"), code }), path.to_owned(), slots.clone());
    let build = move |args: &mut Arguments| {
        args.files.push(path.clone());
        let arguments = own_slots.iter().map(|slot| Ok((slot.name.clone(), declaration::value(slot, args)?)));
        let (arguments, script) = (arguments.collect::<Result<Vec<_>, String>>()?, script.clone());
        Action::each(move |frame| script.apply(frame, &arguments))
    };
    let definition = Definition::new(name, slots, &help, "", build);
    Ok(Definition { example: example.unwrap_or_else(|| definition.usage()), ..definition })
}

impl Script {
    fn apply(&self, frame: &mut Frame, arguments: &[(String, Dynamic)]) {
        let (before, mut changes) = (Arc::new(frame.clone()), Changes::default());
        let mut scope = Scope::new();
        for index in 0..frame.len() {
            let row = Row::new(before.clone(), index);
            scope.clear();
            scope.extend(arguments.iter().map(|(name, value)| (name.as_str(), value.clone())));
            scope.push("row", row.clone());
            match ENGINE
                .run_ast_with_scope(&mut scope, &self.code)
                .map_err(|error| Failure::of(&error, &self.file_name))
            {
                Ok(()) => changes.add(&row),
                Err(Failure::Row(message)) => frame.fault(index, Verdict::Bad, message),
                // Otherwise every row would run up to the limit.
                Err(Failure::Limit(message)) => return frame.hold(index, Diagnostic::new(Code::Recipe, message)),
            }
            if changes.is_too_large() {
                return frame.hold(index, super::limits::too_large());
            }
        }
        changes.apply(frame);
    }
}
