//! `[source]`, apart from its URL: which files, and what becomes of them.

use std::num::NonZeroU64;
use std::time::Duration;

use jiff::tz::TimeZone;
use toml::Value;

use super::endpoint::ConnectionKeys;
use super::keys::table;
use super::section::Section;
use super::shapes::{self, Either};
use super::{After, Duplicates, Keep, OnChange, Policy, parse_time, units};
use crate::select::{NamePattern, Params, Pick, SelectOptions, Template};
use crate::sink::Mode;
use crate::store;

table! {
    /// Which files a job takes, and what becomes of them.
    SourceKeys "`[source]`" + ConnectionKeys {
        /// The folder, or a [database](queries.md), a [web address](web.md) or a [mailbox](mail.md).
        URL: shapes::Url = Required,
        /// Takes connection keys from `[connections.NAME]` in `ingestd.toml`. Keys beside it come first.
        CONNECTION: String = Optional,
        /// Names the source in the sink's records, so that its history survives a move. Set it before the first load.
        ID: String = Otherwise("The URL"),
        /// Matches the whole name, or the relative path when `recursive`. Each named group becomes a text column.
        /// Without it, dot files, `~$` files and `.tmp`, `.part`, `.filepart` and `.crdownload` are left out.
        MATCH: shapes::Regex = Otherwise("Every file"),
        /// For a database: the table to read, as `orders` or `sales.orders`. It may have parameters and dates.
        TABLE: String = Optional,
        /// For a database: one `SELECT`. Its parameters and dates are [bound](queries.md#parameters-and-dates).
        QUERY: String = Optional,
        /// For BigQuery: the most that one query may be billed for.
        MAX_BILLED: shapes::Size = Default("'10GB'"),
        /// For a mailbox, which needs it: matches the whole address of the sender, in any letter case.
        SENDER: shapes::Regex = Optional,
        /// For a mailbox: it must be found in the subject, in any letter case.
        SUBJECT: shapes::Regex = Optional,
        /// Also takes files in the folders below.
        RECURSIVE: bool = Default("false"),
        /// `"latest"` takes only the last match, by date and then by name, with `v10` after `v9`.
        PICK: Pick = Default("'all'"),
        /// The first logical time, such as `2026-03-01`.
        START: shapes::Time = Otherwise("The first run, or a [backfill](service.md#backfill) that leads up to it"),
        /// How far before the last good poll the window of dates begins. A daily sweep covers the dates before.
        LOOKBACK: shapes::Duration = Default("'7d'"),
        /// A file is read once it has not changed for this long. `run` waits once.
        SETTLE: shapes::Duration = Otherwise("`\"10s\"`; `\"60s\"` with `after`; no wait on S3, GCS, databases and mail"),
        /// A marker that must exist first: `"${file}.done"`, `"${stem}.ok"` or a folder's `"_SUCCESS"`. It ends the
        /// wait for `settle`, unless it is older than the file. A `.md5` or `.sha256` marker is verified.
        READY: String = Optional,
        /// What happens when a loaded file [changes](guarantees.md#changed-files).
        ON_CHANGE: OnChange = Otherwise("`\"hold\"`; `\"append\"` with `after`, unless a `${date}` selects the file; `\"replace\"` for a database"),
        /// Named groups that identify a delivery, and `"date"` for its logical date: `["store", "date"]`. A later file
        /// with the same values [replaces the earlier](jobs.md#corrections).
        IDENTITY: shapes::Strings = Optional,
        /// Loaded bytes under a new name load with a warning. `"skip"` leaves them out. `"load"` also loads the same
        /// bytes under the same name again, once `after` has removed their first copy.
        DUPLICATES: Duplicates = Otherwise("`\"load\"`, but a source that seems to have [moved](guarantees.md#a-source-that-moves) is refused"),
        /// What becomes of a loaded file, and of its own marker. `move` takes a folder inside the source, such as
        /// `"done/${date:yyyy/MM}"`.
        AFTER: shapes::After = Default("'keep'"),
        /// How long the spool keeps what `after` deleted. `"0s"` keeps nothing.
        KEEP_DELETED: shapes::Duration = Default("'7d'"),
        /// How long (`"30d"`) or how many (`10`) of the job's deliveries the spool keeps.
        KEEP_VERSIONS: Either<shapes::Duration, NonZeroU64> = Otherwise("None"),
        /// Loads this kept version in place of the source, replacing that file's rows.
        VERSION: NonZeroU64 = Optional,
    }
}

/// The options that depend on the URL are left for the caller to fill in.
pub(super) fn read(
    section: &mut Section,
    params: &Params,
    timezone: &TimeZone,
    (mode, takes_each_version): (Mode, bool),
    (files_can_grow, is_query, name): (bool, bool, Option<&Template>),
) -> (SelectOptions, Policy) {
    let after = section.parse(SourceKeys::AFTER, |value| after(value, params)).unwrap_or_default();
    let settle = match after {
        _ if !files_can_grow => Duration::ZERO,
        After::Keep => Duration::from_secs(10),
        After::Delete | After::Move(_) => Duration::from_secs(60),
    };
    let mut select = read_selection(section, params, timezone, settle);
    select.pattern = name.and_then(|name| NamePattern::exact(name).ok()).or(select.pattern);
    // A dated name is used for one delivery, so its second coming is a correction.
    let reuses_names = takes_each_version || !matches!(after, After::Keep);
    let on_change = match is_query {
        true => OnChange::Replace,
        false if reuses_names && !is_dated(section, params, select.pattern.as_ref()) => OnChange::Append,
        false => OnChange::Hold,
    };
    (select, read_policy(section, after, mode, on_change))
}

/// The job's `match` with any text in place of its parameters, if it has some.
pub(super) fn match_for_any_params(section: &Section, params: &Params) -> Option<NamePattern> {
    let text = section.text("match")?;
    let open = params.keys().fold(text.to_owned(), |text, name| text.replace(&format!("${{{name}}}"), "(?:.*)"));
    (open != text).then(|| Template::parse(&open, params, false).and_then(NamePattern::new).ok())?
}

fn is_dated(section: &Section, params: &Params, pattern: Option<&NamePattern>) -> bool {
    let url = section.text("url").and_then(|url| Template::parse(url, params, false).ok());
    pattern.is_some_and(NamePattern::is_dated) || url.is_some_and(|url| url.is_dated())
}

fn read_policy(section: &mut Section, after: After, mode: Mode, default: OnChange) -> Policy {
    let removes = !matches!(after, After::Keep);
    let on_change = section.get(SourceKeys::ON_CHANGE);
    let version = section.get(SourceKeys::VERSION).map(NonZeroU64::get);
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
    Policy {
        on_change: if version.is_some() { OnChange::Replace } else { on_change.unwrap_or(default) },
        duplicates: section.get(SourceKeys::DUPLICATES),
        keep_versions: section.parse(SourceKeys::KEEP_VERSIONS, keep),
        keep_deleted: section.parse(SourceKeys::KEEP_DELETED, units::duration).unwrap_or_default(),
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

fn read_selection(
    section: &mut Section,
    params: &Params,
    timezone: &TimeZone,
    usual_settle: Duration,
) -> SelectOptions {
    let pattern =
        section.parse(SourceKeys::MATCH, |text: String| NamePattern::new(Template::parse(&text, params, false)?));
    let identity = section.parse(SourceKeys::IDENTITY, units::strings).unwrap_or_default();
    let is_dated = is_dated(section, params, pattern.as_ref());
    let is_known = |name: &&String| {
        *name == "date" && is_dated
            || pattern.as_ref().map_or(section.has("match"), |pattern| pattern.groups().any(|group| group == *name))
    };
    if let Some(name) = identity.iter().find(|name| !is_known(name)) {
        let remedy =
            format!("add one such as (?<{name}>\\d+), or write \"date\" for the date of a job with ${{date:…}}");
        section.complain("identity", &format!("`{name}` is not a named group of `match`; {remedy}"));
    }
    let start = |value: Value| parse_time(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), timezone);
    let ready = |text: String| match Template::parse(&text, params, true)? {
        marker if marker.outline() == "{file}" => {
            Err("a file cannot be its own marker; write one such as \"${file}.done\"".to_owned())
        }
        marker => crate::values::whole_regex(&marker.regex()).and_then(|_| below_source(marker)),
    };
    SelectOptions {
        base_url: section.get(SourceKeys::ID).unwrap_or_default(),
        folder: Template::default(),
        recursive: section.get(SourceKeys::RECURSIVE).unwrap_or(false),
        pick: section.get(SourceKeys::PICK).unwrap_or_default(),
        settle: section.parse(SourceKeys::SETTLE, units::duration).unwrap_or(usual_settle),
        ready: section.parse(SourceKeys::READY, ready),
        start: section.parse(SourceKeys::START, start),
        lookback: section.parse(SourceKeys::LOOKBACK, units::duration).unwrap_or_default(),
        timezone: timezone.clone(),
        own_folders: None,
        is_sink_file: None,
        pattern,
        identity,
    }
}
