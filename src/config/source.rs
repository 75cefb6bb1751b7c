//! `[source]`, apart from its URL: which files, and what becomes of them.

use std::num::NonZeroU64;
use std::time::Duration;

use jiff::tz::TimeZone;
use toml::Value;

use super::section::Section;
use super::{After, Keep, OnChange, Policy, parse_time, units};
use crate::select::{NamePattern, Params, SelectOptions, Template};
use crate::sink::Mode;
use crate::store;

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) fn read_policy(section: &mut Section, params: &Params, mode: Mode) -> Policy {
    let after = section.parse("after", |value| after(value, params)).unwrap_or_default();
    let removes = !matches!(after, After::Keep);
    let on_change = section.get("on_change");
    let version = section.get("version").map(NonZeroU64::get);
    if mode == Mode::Snapshot && removes {
        section.complain("after", "a snapshot is the union of the files that are there, so removing them would empty it; remove `after`, or use [sink] mode = \"append\"");
    }
    if mode == Mode::Snapshot && on_change.is_some_and(|on_change| on_change != OnChange::Replace) {
        section.complain("on_change", "a snapshot always replaces a changed file's rows; remove `on_change`");
    }
    let keep = |value: Value| match value {
        Value::Integer(count @ 1..) => Ok(Keep::Last(count as usize)),
        Value::String(text) => units::duration(text).map(Keep::For),
        _ => Err("this is neither a time nor a count; write one such as \"30d\" or 10".to_owned()),
    };
    let default = if removes { OnChange::Append } else { OnChange::Hold };
    Policy {
        on_change: if version.is_some() { OnChange::Replace } else { on_change.unwrap_or(default) },
        duplicates: section.get("duplicates").unwrap_or_default(),
        keep_versions: section.parse("keep_versions", keep),
        keep_deleted: section.parse("keep_deleted", units::duration).unwrap_or(WEEK),
        after,
        version,
    }
}

fn after(value: Value, params: &Params) -> Result<After, String> {
    match (
        value.as_str(),
        value.as_table().filter(|table| table.len() == 1).and_then(|table| table.get("move")?.as_str()),
    ) {
        (Some("keep"), _) => Ok(After::Keep),
        (Some("delete"), _) => Ok(After::Delete),
        (_, Some(folder)) => {
            below_source(Template::parse(folder.trim_start_matches("./").trim_end_matches('/'), params, false)?)
                .map(After::Move)
        }
        _ => Err("this is no action; write \"keep\", \"delete\" or { move = \"done\" }".into()),
    }
}

fn below_source(path: Template) -> Result<Template, String> {
    store::fault(&path.outline())
        .map_or(Ok(path), |fault| Err(format!("{fault}; give a path inside the source folder")))
}

/// The options that depend on the URL are left for the caller to fill in.
pub(super) fn read_selection(
    section: &mut Section,
    params: &Params,
    timezone: &TimeZone,
    policy: &Policy,
    whole_files: bool,
) -> SelectOptions {
    let pattern = section.parse("match", |text: String| NamePattern::new(Template::parse(&text, params, false)?));
    let identity = section.parse("identity", units::strings).unwrap_or_default();
    let is_group = |name: &&String| {
        pattern.as_ref().map_or(section.has("match"), |pattern| pattern.groups().any(|group| group == *name))
    };
    if let Some(name) = identity.iter().find(|name| !is_group(name)) {
        section.complain(
            "identity",
            &format!("`{name}` is not a named group of `match`; add one such as (?<{name}>\\d+)"),
        );
    }
    let start = |value: Value| parse_time(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), timezone);
    let ready = |text: String| match Template::parse(&text, params, true)? {
        marker if marker.outline() == "{file}" => {
            Err("a file cannot be its own marker; write one such as \"${file}.done\"".to_owned())
        }
        marker => below_source(marker),
    };
    let settle = section
        .parse("settle", units::duration)
        .unwrap_or(Duration::from_secs(if matches!(policy.after, After::Keep) { 10 } else { 60 }));
    SelectOptions {
        base_url: section.get("id").unwrap_or_default(),
        folder: Template::default(),
        recursive: section.get("recursive").unwrap_or(false),
        pick: section.get("pick").unwrap_or_default(),
        settle: if whole_files { Duration::ZERO } else { settle },
        ready: section.parse("ready", ready),
        start: section.parse("start", start),
        lookback: section.parse("lookback", units::duration).unwrap_or(WEEK),
        timezone: timezone.clone(),
        own_folders: None,
        shares_sink: false,
        pattern,
        identity,
    }
}
