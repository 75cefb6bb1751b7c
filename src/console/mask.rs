//! Takes the secrets out of a job file, for the browser to see the rest.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Schema;
use toml_edit::{Decor, DocumentMut, Item, RawString, TableLike, Value};

use crate::config::{job_schema, secret_in};

pub(super) const MASK: &str = "***";

pub(super) static JOB_SCHEMA: LazyLock<Schema> = LazyLock::new(job_schema);
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"://(?:\$\{[^}]*\}|[^/:@\s])*:(.*)@|[?&]password=([^&]*)").expect("the pattern is valid")
});

/// Each password that a URL has in it.
pub(super) fn url_passwords(url: &str) -> Vec<Range<usize>> {
    // In `host:22/a@b` that is a port and a path.
    let is_port = |text: &str| text.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let found = URL_PASSWORD.captures_iter(url);
    let found = found.filter_map(|parts| parts.get(1).filter(|part| !is_port(part.as_str())).or(parts.get(2)));
    found.map(|part| part.range()).collect()
}

pub(super) fn mask_url(url: &str) -> String {
    let mut masked = url.to_owned();
    url_passwords(url).into_iter().rev().for_each(|range| masked.replace_range(range, MASK));
    masked
}

pub(super) fn takes_secret(schema: &Schema) -> bool {
    schema["title"] == "secret" || schema["anyOf"].as_array().is_some_and(|shapes| shapes.iter().any(takes_secret))
}

pub(super) fn mask(document: &DocumentMut) -> DocumentMut {
    let mut masked = document.clone();
    let url_of = |table: &str| document.get(table)?.get("url")?.as_str();
    let urls = ["source", "sink"].into_iter().filter_map(url_of);
    let passwords: String = urls.flat_map(|url| url_passwords(url).into_iter().map(|range| &url[range])).collect();
    let params = masked.get_mut("params").and_then(Item::as_table_like_mut);
    for (name, value) in params.into_iter().flat_map(TableLike::iter_mut) {
        let is_named_so = ["pass", "pw", "secret", "token"].iter().any(|word| name.to_lowercase().contains(word));
        if is_named_so || passwords.contains(&format!("${{{}}}", name.get())) {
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
        let named = schema.get("additionalProperties").filter(|named| named.is_object());
        let own = schema["properties"].get(key.get()).or(named);
        let is_reference = item.as_table_like().is_some_and(|table| {
            table.len() == 1 && ["env", "file", "credential"].iter().any(|key| table.contains_key(key))
        });
        match own {
            // A key that is not known may be a misspelt `password`.
            None if !item.is_table_like() => replace(item, MASK),
            Some(own) if takes_secret(own) && !is_reference => replace(item, MASK),
            Some(own)
                if item.is_table_like() && own.get("properties").or(own.get("additionalProperties")).is_none() => {}
            _ => item.as_table_like_mut().into_iter().for_each(|inner| mask_table(inner, own.unwrap_or(&Schema::Null))),
        }
        let may_be_url = named.is_some() || ["url", "rejects", "endpoint", "id"].contains(&key.get());
        if let Some(url) = item.as_str().filter(|text| may_be_url && !url_passwords(text).is_empty()).map(mask_url) {
            replace(item, &url);
        }
        match item {
            Item::Value(value) => mask_decor(value.decor_mut()),
            Item::Table(table) => mask_decor(table.decor_mut()),
            _ => {}
        }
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
