//! The keys of a job file that the browser may set, as JSON, and how they go back into the file.

use serde_json::{Map, Value as Json};
use toml_edit::{DocumentMut, Item, Value};

use super::failure::{Failure, Result};
use super::patch::patch;

pub(super) type Values = Map<String, Json>;

const PLAIN_KEYS: [&str; 2] = ["schedule", "timezone"];
/// Each table with its keys, or `*` if the user names them. None of them holds a secret or moves one to another host.
const TABLES: [(&str, &str); 6] = [
    ("params", "*"),
    (
        "source",
        "url connection id match recursive pick start lookback settle ready on_change identity duplicates after \
         keep_deleted keep_versions version",
    ),
    (
        "read",
        "format member skip_members max_unpacked encoding delimiter quote escape header skip_footer skip_lines trailer \
         sheet range records decimal thousands date_format null_values infer schema other_columns max_bad_rows",
    ),
    ("columns", "*"),
    ("transform", "recipe"),
    (
        "sink",
        "url connection table format mode key order_by delete_when full_dumps partition_by lineage rejects keep_rejects",
    ),
];

fn may_set(keys: &str, key: &str) -> bool {
    keys == "*" || keys.split(' ').any(|own| own == key)
}

/// The values of a masked file, and the names of the keys that are not among them.
pub(super) fn read(document: &DocumentMut) -> (Values, Vec<String>) {
    let (mut values, mut kept) = (Values::new(), Vec::new());
    for (name, item) in document.iter() {
        match (TABLES.iter().find(|(own, _)| *own == name), to_json(item)) {
            (Some((_, keys)), Json::Object(table)) => {
                let (own, others): (Vec<_>, Vec<_>) = table.into_iter().partition(|(key, _)| may_set(keys, key));
                kept.extend(others.iter().map(|(key, _)| format!("{name}.{key}")));
                values.insert(name.into(), Json::Object(own.into_iter().collect()));
            }
            (None, value) if PLAIN_KEYS.contains(&name) => drop(values.insert(name.into(), value)),
            _ => kept.push(name.to_owned()),
        }
    }
    (values, kept)
}

pub(super) fn to_json(item: &Item) -> Json {
    match (item.as_table_like(), item.as_value()) {
        (Some(table), _) => Json::Object(table.iter().map(|(key, item)| (key.to_owned(), to_json(item))).collect()),
        (_, Some(Value::String(text))) => text.value().as_str().into(),
        (_, Some(Value::Integer(number))) => (*number.value()).into(),
        (_, Some(Value::Float(number))) => (*number.value()).into(),
        (_, Some(Value::Boolean(flag))) => (*flag.value()).into(),
        (_, Some(Value::Datetime(time))) => time.value().to_string().into(),
        (_, Some(Value::Array(values))) => values.iter().map(|value| to_json(&value.clone().into())).collect(),
        _ => Json::Null,
    }
}

pub(super) fn get<'a>(values: &'a Values, table: &str, key: &str) -> Option<&'a Json> {
    values.get(table)?.get(key).filter(|value| !value.is_null())
}

pub(super) fn set(values: &mut Values, table: &str, key: &str, value: impl Into<Json>) {
    if let Some(table) = values.entry(table).or_insert(Values::new().into()).as_object_mut() {
        table.insert(key.into(), value.into());
    }
}

/// Each value that `wanted` sets and `before` lacks, with its table and key.
pub(super) fn changed<'a>(
    before: &'a Values,
    wanted: &'a Values,
) -> impl Iterator<Item = (&'a str, &'a str, &'a Json)> {
    let tables = wanted.iter().filter_map(|(name, table)| Some((name, table.as_object()?)));
    let all = tables.flat_map(|(name, table)| table.iter().map(|(key, value)| (name.as_str(), key.as_str(), value)));
    all.filter(|(table, key, value)| !value.is_null() && get(before, table, key) != Some(value))
}

fn check(wanted: &Values) -> Result<()> {
    let refuse = |key: &str| {
        Failure::refused(format!("the console cannot set `{key}`"))
            .advise("use a connection, or edit the job's file")
            .at(key)
    };
    for (name, value) in wanted.iter().filter(|(name, value)| !value.is_null() && !PLAIN_KEYS.contains(&name.as_str()))
    {
        let (_, keys) = TABLES.iter().find(|(own, _)| own == name).ok_or_else(|| refuse(name))?;
        let table = value.as_object().ok_or_else(|| Failure::bad_input(format!("`{name}` must be a table")))?;
        if let Some((key, _)) = table.iter().find(|(key, value)| !value.is_null() && !may_set(keys, key)) {
            return Err(refuse(&format!("{name}.{key}")));
        }
    }
    Ok(())
}

/// The keys of a table that are set.
fn keys_of(values: &Values, table: &str) -> Values {
    let all = values.get(table).and_then(Json::as_object).into_iter().flatten();
    all.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone())).collect()
}

pub(super) fn has_same_table(one: &Values, other: &Values, table: &str) -> bool {
    keys_of(one, table).iter().eq(&keys_of(other, table))
}

/// Touches only what differs from `before`, so all else keeps its layout, its comments and its secrets.
pub(super) fn apply(document: &mut DocumentMut, before: &Values, wanted: &Values) -> Result<()> {
    check(wanted)?;
    // A table that the browser leaves out may still have keys that it never saw.
    let changed = Vec::from_iter(TABLES.iter().filter(|(name, _)| !has_same_table(before, wanted, name)));
    let [before, wanted] = [before, wanted].map(|values| {
        let plain = PLAIN_KEYS.iter().filter_map(|key| Some((key.to_string(), values.get(*key)?.clone())));
        Values::from_iter(plain.chain(changed.iter().map(|(name, _)| (name.to_string(), keys_of(values, name).into()))))
    });
    patch(document, &before, &wanted);
    Ok(())
}

/// The key, such as `read.delimiter`, that a line of a job file belongs to.
pub(super) fn key_at(text: &str, line: usize) -> Option<String> {
    let document = toml_edit::Document::parse(text).ok()?;
    let line_of = |at: usize| text.as_bytes().iter().take(at).filter(|byte| **byte == b'\n').count() + 1;
    let covers =
        |item: &Item| item.span().is_some_and(|span| (line_of(span.start)..=line_of(span.end)).contains(&line));
    document.iter().find_map(|(name, item)| {
        let inner = item.as_table_like().and_then(|table| table.iter().find(|(_, item)| covers(item)));
        inner.map(|(key, _)| format!("{name}.{key}")).or_else(|| covers(item).then(|| name.to_owned()))
    })
}
