//! The types of keys that no Rust type spells: what an editor accepts, and what the reference calls it.
//! A shape may accept more than the key's reader does, but never less.

use std::borrow::Cow;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::keys::IsTable;
use crate::schema::Type;

macro_rules! shapes {
    ($($name:ident = $schema:tt;)+) => {$(
        pub(super) struct $name;

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

shapes! {
    Url = { "title": "URL", "type": "string" };
    Path = { "title": "path", "type": "string" };
    Regex = { "title": "regex", "type": "string" };
    DatePattern = { "title": "date pattern", "type": "string", "examples": ["dd/MM/yyyy"] };
    Time = { "title": "date or time", "type": "string" };
    Cron = { "title": "cron", "type": "string", "pattern": r"^@|\S+\s+\S+\s+\S+", "examples": ["0 6 * * MON-FRI"] };
    Duration = { "title": "duration", "type": "string", "pattern": "^[-+0-9Pp].*[A-Za-z:]", "examples": ["30s", "5m", "7d"] };
    Size = { "title": "size", "type": "string", "pattern": r"^[0-9]+\s*[MGTmgt][Ii]?[Bb]\s*$", "examples": ["500MB"] };
    Percent = { "title": "percentage", "type": "string", "pattern": "%$", "examples": ["1%"] };
    Character = { "title": "character", "type": "string", "maxLength": 1 };
    Encoding = { "title": "encoding", "type": "string", "examples": ["utf-8", "windows-1252", "gb18030", "shift_jis"] };
    Pointer = { "title": "JSON pointer", "type": "string", "pattern": "^(/|$)" };
    Positions = { "type": "string", "pattern": r"^[-+0-9\s]+$", "examples": ["1-10"] };
    Scalar = { "title": "text or number", "type": ["string", "number", "boolean"] };
    Limit = { "title": "number, date or time", "type": ["number", "string"] };
    Strings = { "anyOf": [{ "type": "string" }, { "type": "array", "items": { "type": "string" } }] };
    Tls = { "enum": ["explicit", "implicit"] };
    After = { "anyOf": [{ "enum": ["keep", "delete"] }, one_key("move", "folder")] };
    Footer = { "anyOf": [{ "enum": ["totals"] }, { "type": "integer", "minimum": 0 }] };
    RowCount = {
        "title": "`{ rows = N }`",
        "type": "object",
        "required": ["rows"],
        "additionalProperties": { "type": "integer", "minimum": 1 },
        "maxProperties": 1,
    };
    Sheet = { "anyOf": [{ "type": "string" }, { "type": "integer", "minimum": 1 }, one_key("match", "regex")] };
    Secret = {
        "title": "secret",
        "anyOf": [{ "type": "string" }, one_key("env", "name"), one_key("file", "path"), one_key("credential", "name"), {
            "type": "object",
            "properties": { "command": { "type": "array", "items": { "type": "string" }, "minItems": 1 } },
            "required": ["command"],
            "additionalProperties": false,
        }],
    };
    ColumnType = {
        "anyOf": [
            { "enum": Type::declarable_names().collect::<Vec<_>>() },
            { "title": "`\"decimal(p,s)\"`", "type": "string", "pattern": r"^decimal\s*\(.+,.+\)\s*$" },
        ],
    };
}

/// An inline table such as `{ move = "done" }`.
fn one_key(key: &str, what: &str) -> Value {
    json!({
        "type": "object",
        "properties": { key: { "title": what, "type": "string" } },
        "required": [key],
        "additionalProperties": false,
    })
}

pub(super) struct Either<A, B>(PhantomData<(A, B)>);

impl<A, B: IsTable> IsTable for Either<A, B> {}

impl<A: JsonSchema, B: JsonSchema> JsonSchema for Either<A, B> {
    fn schema_name() -> Cow<'static, str> {
        format!("{} or {}", A::schema_name(), B::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<A>(), generator.subschema_for::<B>()] })
    }
}
