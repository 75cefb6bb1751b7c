//! The keys that `--json` and the console have for a diagnostic. Each is for a field with `#[serde(flatten)]`.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::problem::Diagnostic;

pub fn reason<S: Serializer>(reason: &Diagnostic, out: S) -> Result<S::Ok, S::Error> {
    json!({ "reason": reason.to_string(), "code": reason.code, "setting": reason.setting }).serialize(out)
}

pub fn error<S: Serializer>(error: &Option<Diagnostic>, out: S) -> Result<S::Ok, S::Error> {
    let (text, code) = error.as_ref().map(|error| (error.to_string(), error.code)).unzip();
    json!({ "error": text, "code": code }).serialize(out)
}

/// For a message that another field has rendered already.
pub fn code_and_commands<S: Serializer>(problem: &Option<Diagnostic>, out: S) -> Result<S::Ok, S::Error> {
    let commands = Vec::from_iter(problem.iter().flat_map(Diagnostic::commands));
    json!({ "code": problem.as_ref().map(|problem| problem.code), "commands": commands }).serialize(out)
}

/// A plain list of messages, for a field that is not flattened.
pub fn texts<S: Serializer>(all: &[Diagnostic], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(all.iter().map(Diagnostic::to_string))
}
