//! Takes the secrets out of a job file, so that the rest can be shown.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Schema;
use toml_edit::{Decor, DocumentMut, Item, RawString, TableLike, Value};

use super::keys::{key_of, table_form};
use super::layers::Layers;
use super::problem::secret_in;
use super::reference::JOB_SCHEMA;

pub const MASK: &str = "***";

static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"://(?:\$\{[^}]*\}|[^/:@\s])*:(.*)@|[?&]password=([^&]*)").expect("the pattern is valid")
});

/// Each password that a URL has in it.
pub fn url_passwords(url: &str) -> Vec<Range<usize>> {
    // In `host:22/a@b` that is a port and a path.
    let is_port = |text: &str| text.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let found = URL_PASSWORD.captures_iter(url);
    let found = found.filter_map(|parts| parts.get(1).filter(|part| !is_port(part.as_str())).or(parts.get(2)));
    found.map(|part| part.range()).collect()
}

pub fn mask_url(url: &str) -> String {
    let mut masked = url.to_owned();
    url_passwords(url).into_iter().rev().for_each(|range| masked.replace_range(range, MASK));
    masked
}

pub fn takes_secret(schema: &Schema) -> bool {
    schema["title"] == "secret" || schema["anyOf"].as_array().is_some_and(|shapes| shapes.iter().any(takes_secret))
}

/// The passwords in the URLs of a file or a part of one, joined.
fn passwords_in(value: &toml::Value) -> String {
    match value {
        toml::Value::String(url) => url_passwords(url).into_iter().map(|range| &url[range]).collect(),
        toml::Value::Array(list) => list.iter().map(passwords_in).collect(),
        toml::Value::Table(table) => {
            table.iter().filter(|(key, _)| *key != "match").map(|(_, own)| passwords_in(own)).collect()
        }
        _ => String::new(),
    }
}

/// Names such as `dbpass` have no word boundary, so any part counts unless it is of a known, harmless word.
fn is_named_as_secret(name: &str) -> bool {
    const HARMLESS: [&str; 8] =
        ["passenger", "passage", "passive", "passed", "bypass", "compass", "secretar", "upward"];
    let rest = HARMLESS.iter().fold(name.to_lowercase(), |name, word| name.replace(word, " "));
    ["pass", "pw", "secret", "token"].iter().any(|word| rest.contains(word))
}

/// `document` is made from `layers`, any of which may put a parameter into a password.
pub fn mask(document: &DocumentMut, layers: &Layers) -> DocumentMut {
    let mut masked = document.clone();
    let passwords: String = layers.tables().map(|table| passwords_in(&table.into())).collect();
    let params = masked.get_mut("params").and_then(Item::as_table_like_mut);
    for (name, value) in params.into_iter().flat_map(TableLike::iter_mut) {
        if is_named_as_secret(name.get()) || passwords.contains(&format!("${{{}}}", name.get())) {
            replace(value, MASK);
        }
    }
    mask_table(masked.as_table_mut(), &JOB_SCHEMA);
    masked.set_trailing(mask_comments(masked.trailing()));
    masked
}

fn mask_table(table: &mut dyn TableLike, schema: &Schema) {
    for (mut key, item) in table.iter_mut() {
        mask_decor(key.leaf_decor_mut());
        let own = key_of(schema, key.get());
        let is_reference = item.as_table_like().is_some_and(|table| {
            table.len() == 1 && ["env", "file", "credential"].iter().any(|key| table.contains_key(key))
        });
        let form = own.map_or(Some(&Schema::Null), |own| table_form(own).or_else(|| table_form(&own["items"])));
        match own {
            // A key that is not known may be a misspelt `password`.
            None if !item.is_table_like() => replace(item, MASK),
            Some(own) if takes_secret(own) && !is_reference => replace(item, MASK),
            _ => {
                form.into_iter().for_each(|form| tables_in(item).into_iter().for_each(|inner| mask_table(inner, form)))
            }
        }
        let may_be_url =
            schema["additionalProperties"].is_object() || ["url", "rejects", "endpoint", "id"].contains(&key.get());
        if let Some(url) = item.as_str().filter(|text| may_be_url && !url_passwords(text).is_empty()).map(mask_url) {
            replace(item, &url);
        }
        match item {
            Item::Value(value) => mask_decor(value.decor_mut()),
            Item::Table(table) => mask_decor(table.decor_mut()),
            Item::ArrayOfTables(tables) => tables.iter_mut().for_each(|table| mask_decor(table.decor_mut())),
            Item::None => {}
        }
    }
}

/// A table, or those of a list.
fn tables_in(item: &mut Item) -> Vec<&mut dyn TableLike> {
    match item {
        Item::ArrayOfTables(tables) => tables.iter_mut().map(|table| table as _).collect(),
        Item::Value(Value::Array(list)) => {
            list.iter_mut().filter_map(|own| Some(own.as_inline_table_mut()? as _)).collect()
        }
        _ => Vec::from_iter(item.as_table_like_mut()),
    }
}

fn replace(item: &mut Item, text: &str) {
    let mut value = Value::from(text);
    item.as_value().into_iter().for_each(|old| *value.decor_mut() = old.decor().clone());
    *item = value.into();
}

fn mask_decor(decor: &mut Decor) {
    let (prefix, suffix) = (decor.prefix().map(mask_comments), decor.suffix().map(mask_comments));
    prefix.into_iter().for_each(|prefix| decor.set_prefix(prefix));
    suffix.into_iter().for_each(|suffix| decor.set_suffix(suffix));
}

/// An old password is often left behind in one.
fn mask_comments(comments: &RawString) -> String {
    let mask_line = |line: &str| {
        let mut line = line.to_owned();
        secret_in(&line).into_iter().for_each(|range| line.replace_range(range, MASK));
        line
    };
    comments.as_str().unwrap_or_default().split_inclusive('\n').map(mask_line).collect()
}
