//! The JSON Schemas of the two kinds of file, and the option reference, which is those schemas as Markdown.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::endpoint::ConnectionKeys;
use super::job_keys::JobKeys;
use super::keys::{DEFAULT_IN_WORDS, is_table, key_of, properties, table_form};
use super::settings::SettingsKeys;

const INTRO: &str = r#"# Options

<!-- Generated from src/config/ by `INGESTD_UPDATE_DOCS=1 cargo test --test it reference`. -->

Every key of a job file and of `ingestd.toml`. An unknown key is an error. Editors can
[complete and check them](install.md#editors).

| Type | Written as |
|---|---|
| duration | `"30s"`, `"5m"`, `"12h"` or `"7d"` |
| size | `"500MB"` or `"20GiB"` |
| cron | `"0 6 * * MON-FRI"`. With six fields, it starts with seconds |
| path, URL | A relative path starts at the folder of the file that has the key. [Stores](stores.md#urls) lists the URLs |
| secret | `{ env = "NAME" }`, `{ file = "path" }`, a systemd [`{ credential = "name" }`](install.md#secrets), or a string |
| encoding | Any WHATWG label, such as `"windows-1252"` or `"gb18030"` |
| date pattern | Java's letters, such as `"dd/MM/yyyy"`. With `yy`, 69 to 99 are in the 1900s |
"#;

pub static JOB_SCHEMA: LazyLock<Value> = LazyLock::new(job_schema);

/// Of a job's key, by its path from the top. Null if it has none.
pub fn default_of(path: &[&str]) -> Value {
    let key = path.iter().try_fold(&*JOB_SCHEMA, |schema, key| key_of(table_form(schema)?, key));
    key.map_or(Value::Null, |key| key["default"].clone())
}

/// Keys are required only of a job that extends no template.
pub fn job_schema() -> Value {
    let mut job = schema::<JobKeys>();
    job["else"] = take_required(&mut job).unwrap_or_default();
    job["if"] = json!({ "required": ["extends"] });
    job
}

pub fn template_schema() -> Value {
    let mut template = schema::<JobKeys>();
    take_required(&mut template);
    template
}

/// Makes the keys of all tables that merge optional, and gives a schema that asks for them.
fn take_required(schema: &mut Value) -> Option<Value> {
    if let Some(forms) = schema.get_mut("anyOf").and_then(Value::as_array_mut) {
        return forms.iter_mut().find_map(take_required);
    }
    let mut rules = serde_json::Map::new();
    if is_table(schema) {
        let required = schema.as_object_mut()?.shift_remove("required").filter(|keys| *keys != json!([]));
        let keys = schema["properties"].as_object_mut()?.iter_mut();
        let inner: Value = keys.filter_map(|(name, key)| Some((name.clone(), take_required(key)?))).collect();
        rules.extend(required.map(|keys| ("required".into(), keys)));
        rules.extend((inner != json!({})).then(|| ("properties".into(), inner)));
    }
    let named = schema.get_mut("additionalProperties").and_then(take_required);
    rules.extend(named.map(|named| ("additionalProperties".into(), named)));
    (!rules.is_empty()).then(|| rules.into())
}

pub fn settings_schema() -> Value {
    schema::<SettingsKeys>()
}

/// Draft 7 without references, which every TOML editor follows.
fn schema<Table: JsonSchema>() -> Value {
    // Formats such as `uint64` are unknown to validators.
    let without_format = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("format")));
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(without_format).into_generator().into_root_schema_for::<Table>().to_value()
}

pub fn option_reference() -> String {
    let (job, settings) = (schema::<JobKeys>(), settings_schema());
    let mut tables = Vec::new();
    collect_tables(&job, &mut tables);
    // Other tables take these keys in, so no schema has them as a table.
    let connection = schema::<ConnectionKeys>();
    tables.push(&connection);
    collect_tables(&settings, &mut tables);
    tables.into_iter().fold(INTRO.to_owned(), |page, table| page + section(table).as_str())
}

fn collect_tables<'a>(schema: &'a Value, tables: &mut Vec<&'a Value>) {
    if is_table(schema) && !tables.iter().any(|table| table["title"] == schema["title"]) {
        tables.push(schema);
    }
    let keys = schema["properties"].as_object().into_iter().flat_map(|keys| keys.values());
    for inner in keys.chain(alternatives(schema)).chain(schema.get("additionalProperties")) {
        collect_tables(inner, tables);
    }
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf"].into_iter().filter_map(|word| schema[word].as_array()).flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn section(table: &Value) -> String {
    let keys = properties(table);
    let shared = keys.values().find_map(|key| key["$comment"].as_str());
    let mut page = format!(
        "\n## {}\n\n{}{}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n",
        text(&table["title"]),
        text(&table["description"]).rsplit("\n\n").next().unwrap_or_default(),
        shared.map(|heading| format!(" {} go here too.", link(heading))).unwrap_or_default(),
    );
    for (name, key) in keys.iter().filter(|(_, key)| key.get("$comment").is_none()) {
        let description = text(&key["description"]);
        let default = match (key.get("default"), description.split_once(DEFAULT_IN_WORDS)) {
            (Some(value), _) => literal(value),
            (_, Some((_, words))) => first_paragraph(words).to_owned(),
            _ if table["required"].as_array().is_some_and(|keys| keys.contains(&name.as_str().into())) => {
                "Required".to_owned()
            }
            _ => String::new(),
        };
        let cells = [&format!("`{name}`"), &kinds(key).join(", "), &default, first_paragraph(description)];
        page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    }
    page
}

fn first_paragraph(text: &str) -> &str {
    text.split("\n\n").next().unwrap_or_default()
}

fn literal(value: &Value) -> String {
    format!("`{}`", toml::Value::try_from(value).map_or_else(|_| value.to_string(), |value| value.to_string()))
}

fn link(heading: &str) -> String {
    let anchor = heading.to_lowercase().replace(|letter: char| letter.is_ascii_punctuation() && letter != '_', "");
    format!("[{heading}](#{})", anchor.replace(' ', "-"))
}

/// The ways to write a value, in words.
fn kinds(schema: &Value) -> Vec<String> {
    if let Some(title) = schema["title"].as_str() {
        return vec![if is_table(schema) { link(title) } else { title.to_owned() }];
    }
    if let Some(values) = schema["enum"].as_array() {
        return values.iter().map(literal).collect();
    }
    if alternatives(schema).next().is_some() {
        return alternatives(schema).flat_map(kinds).collect();
    }
    let inner = |schema| kinds(schema).join(", ");
    vec![match (text(&schema["type"]), properties(schema).iter().next()) {
        _ if schema.get("const").is_some() => literal(&schema["const"]),
        ("object", Some((name, value))) => format!("`{{ {name} = \"{}\" }}`", text(&value["title"])),
        ("object", None) if is_table(&schema["additionalProperties"]) => {
            format!("by name: {}", inner(&schema["additionalProperties"]))
        }
        ("object", None) => "table".to_owned(),
        ("array", _) => format!("list of {}", inner(&schema["items"])),
        ("string", _) => "text".to_owned(),
        (other, _) => other.to_owned(),
    }]
}
