//! The browser sees a job with its templates' values in it. The job's file gets only what differs from those.

use serde_json::{Value as Json, json};

use super::stored::Stored;
use super::values::Values;
use crate::config::default_of;

/// Such as `columns`, `price`, `type`.
pub(super) type KeyPath = Vec<String>;

/// The keys whose values come from a template, such as `read.encoding`.
pub(super) fn keys(stored: &Stored) -> Vec<String> {
    let of_entry = |(name, value): (&String, &Json)| {
        let own = stored.own.get(name);
        let Some(table) = value.as_object() else { return Vec::from_iter(own.is_none().then(|| name.clone())) };
        let is_inherited = |key: &&String| own.and_then(|own| own.get(key)).is_none();
        table.keys().filter(is_inherited).map(|key| format!("{name}.{key}")).collect()
    };
    let entries = stored.inherited.iter().filter(|(name, _)| *name != "transform" || stored.recipe_file.is_none());
    entries.flat_map(of_entry).collect()
}

/// What the job's own file must have for the job to be as `wanted`, and the inherited keys that `wanted` lacks.
pub(super) fn own_part(stored: &Stored, wanted: &Values) -> (Values, Vec<KeyPath>) {
    let [own, merged, inherited, wanted] =
        [&stored.own, &stored.values, &stored.inherited, wanted].map(|all| json!(all));
    let (top, mut removed) = (Versions([&own, &merged, &inherited, &wanted]), Vec::new());
    (top.own_part(&[], &mut removed).as_object().cloned().unwrap_or_default(), removed)
}

/// One key in the job's file, in the merged job, in the templates and in the draft. Null stands for none.
struct Versions<'a>([&'a Json; 4]);

impl Versions<'_> {
    fn own_part(&self, path: &[&str], removed: &mut Vec<KeyPath>) -> Json {
        let [own, merged, inherited, wanted] = self.0;
        let is_column = matches!(path, ["columns", _]);
        let in_full =
            |entry: &Json| if is_column && entry.is_string() { json!({ "type": entry }) } else { entry.clone() };
        if inherited.is_null() {
            return wanted.clone();
        }
        if path.len() < 2 && inherited.is_object() && (wanted.is_object() || wanted.is_null()) {
            return self.own_keys(path, removed);
        }
        if in_full(wanted) == in_full(merged) {
            return own.clone();
        } else if in_full(wanted) == in_full(inherited) {
            return Json::Null;
        } else if is_column && wanted.is_object() {
            return Versions([&in_full(own), &in_full(merged), &in_full(inherited), wanted]).own_keys(path, removed);
        } else if !wanted.is_null() {
            return wanted.clone();
        }
        // A form leaves out a key that is at its default, so here the default must be spelled out.
        let default = match path {
            ["transform", "recipe"] => json!(""),
            _ => default_of(path),
        };
        removed.extend(default.is_null().then(|| path.iter().map(|key| key.to_string()).collect()));
        default
    }

    fn own_keys(&self, path: &[&str], removed: &mut Vec<KeyPath>) -> Json {
        let [own, merged, inherited, wanted] =
            self.0.map(|table| Vec::from_iter(table.as_object().into_iter().flat_map(Values::keys)));
        // The file keeps its order, unless the draft has another.
        let first = if merged == wanted { own } else { Vec::new() };
        let keys: indexmap::IndexSet<_> = first.into_iter().chain(wanted).chain(inherited).collect();
        let entry = |key: &String| {
            let value = Versions(self.0.map(|table| &table[key])).own_part(&[path, &[key.as_str()]].concat(), removed);
            (!value.is_null()).then(|| (key.clone(), value))
        };
        let table: Values = keys.into_iter().filter_map(entry).collect();
        if table.is_empty() { Json::Null } else { table.into() }
    }
}
