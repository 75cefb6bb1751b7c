//! The keys of a job file that the browser may set, as JSON, and how they go back into the file.

use serde_json::{Map, Value as Json};
use toml_edit::{Array, DocumentMut, InlineTable, Item, RawString, Table, TableLike, Value};

use super::failure::{Failure, Result};
use crate::config::recipe_value;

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

pub(super) fn to_toml(json: &Json) -> Option<Value> {
    Some(match json {
        Json::Null => return None,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or(number.as_f64()?.into(), Value::from),
        Json::String(text) => text.into(),
        Json::Array(values) => values.iter().filter_map(to_toml).collect::<Array>().into(),
        Json::Object(table) => {
            table.iter().filter_map(|(key, value)| Some((key, to_toml(value)?))).collect::<InlineTable>().into()
        }
    })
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

/// Touches only what differs from `before`, so all else keeps its layout, its comments and its secrets.
pub(super) fn apply(document: &mut DocumentMut, before: &Values, wanted: &Values) -> Result<()> {
    check(wanted)?;
    let plain = |values: &Values| -> Values {
        PLAIN_KEYS.iter().filter_map(|key| Some((key.to_string(), values.get(*key)?.clone()))).collect()
    };
    let (mut orphans, is_new) = (update(document.as_table_mut(), &plain(before), &plain(wanted)), document.is_empty());
    for (name, _) in TABLES {
        let [before, mut wanted] =
            [before, wanted].map(|values| values.get(name).and_then(Json::as_object).cloned().unwrap_or_default());
        wanted.retain(|_, value| !value.is_null());
        if wanted.is_empty() && before.is_empty() {
            continue;
        }
        let item = document.entry(name).or_insert(Item::Table(Table::new()));
        let Some(table) = item.as_table_like_mut() else { continue };
        orphans += &update(table, &before, &wanted);
        if name == "columns" && !table.iter().map(|(key, _)| key).eq(wanted.keys().map(String::as_str)) {
            order(item, &wanted);
        }
    }
    if !is_new && !orphans.is_empty() {
        document.set_trailing(orphans + text(Some(document.trailing())));
    }
    Ok(())
}

/// The order of `[columns]` is that of the output. Only entries on one line can be moved.
fn order(columns: &mut Item, wanted: &Values) {
    let places: foldhash::HashMap<_, _> = wanted.keys().map(String::as_str).zip(0..).collect();
    let compare = |first: &str, second: &str| places.get(first).cmp(&places.get(second));
    match columns {
        Item::Table(table) => {
            table.set_implicit(false);
            table.iter_mut().for_each(|(_, item)| item.make_value());
            table.sort_values_by(|first, _, second, _| compare(first, second));
        }
        Item::Value(Value::InlineTable(table)) => table.sort_values_by(|first, _, second, _| compare(first, second)),
        _ => {}
    }
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// The comments of a key that goes pass to the next one. Gives those that no key follows.
fn update(table: &mut dyn TableLike, before: &Values, wanted: &Values) -> String {
    for (key, json) in wanted.iter().filter(|(key, json)| before.get(*key) != Some(json)) {
        let recipe = json.as_str().filter(|_| key == "recipe").map(recipe_value);
        let Some(mut value) = recipe.or_else(|| to_toml(json)) else { continue };
        let item = table.entry(key).or_insert(Item::None);
        item.as_value().into_iter().for_each(|old| *value.decor_mut() = old.decor().clone());
        *item = value.into();
    }
    let is_gone = |key: &str| before.contains_key(key) && wanted.get(key).is_none_or(Json::is_null);
    let mut orphans = String::new();
    for (mut key, item) in table.iter_mut() {
        let above = text(key.leaf_decor().prefix()).to_owned();
        if is_gone(key.get()) {
            let beside = text(item.as_value().and_then(|value| value.decor().suffix())).trim();
            orphans += if above.contains('#') { above.trim_end_matches([' ', '\t']) } else { "" };
            orphans.extend(beside.starts_with('#').then(|| format!("{beside}\n")));
        } else if let Some(inner) = item.as_table_mut().filter(|inner| !orphans.is_empty() && !inner.is_implicit()) {
            let above = std::mem::take(&mut orphans) + text(inner.decor().prefix());
            inner.decor_mut().set_prefix(above);
        } else if !orphans.is_empty() && item.is_value() {
            key.leaf_decor_mut().set_prefix(std::mem::take(&mut orphans) + above.as_str());
        }
    }
    before.keys().filter(|key| is_gone(key)).for_each(|key| drop(table.remove(key)));
    orphans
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
