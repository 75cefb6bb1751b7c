//! The one declaration of each key. The reader, the JSON Schema and the option reference all follow from it.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value};

/// Parts a description from a default that is given in words.
pub(super) const DEFAULT_IN_WORDS: &str = "\n\nDefault: ";

/// Declares a table with its heading, and each key with its description, type and [`Absent`] rule. The key's name is
/// its constant's in lower case. `+ Other` adds another table's keys. A key that nothing reads is dead code.
macro_rules! table {
    (
        $(#[doc = $intro:literal])+
        $table:ident $heading:literal $(+ $shared:ident)? {
            $($(#[doc = $about:literal])+ $key:ident: $shape:ty = $absent:ident $(($text:literal))?,)+
        }
    ) => {
        pub(super) struct $table;

        impl $table {
            $(pub(super) const $key: $crate::config::keys::Key<$shape> =
                $crate::config::keys::Key::new(stringify!($key), $crate::config::keys::Absent::$absent$(($text))?);)+
        }

        impl $crate::config::keys::IsTable for $table {}

        impl schemars::JsonSchema for $table {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                $heading.into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                use $crate::config::keys::{Absent, Key, TableSchema};
                TableSchema::default()
                    $(.key(Key::<$shape>::new(stringify!($key), Absent::$absent$(($text))?), concat!($($about),+), generator))+
                    $(.share::<$shared>(generator))?
                    .finish($heading, concat!($($intro),+))
            }
        }
    };
}
pub(super) use table;

/// What it means when a file lacks the key.
#[derive(Clone, Copy)]
pub(super) enum Absent {
    /// A mistake, which the key's reader reports in its own words.
    Required,
    Optional,
    /// The key is read as if it had this TOML value.
    Default(&'static str),
    /// A default that no one value stands for, in words.
    Otherwise(&'static str),
}

pub(super) struct Key<Shape> {
    constant: &'static str,
    absent: Absent,
    shape: PhantomData<Shape>,
}

impl<Shape> Key<Shape> {
    pub const fn new(constant: &'static str, absent: Absent) -> Self {
        Self { constant, absent, shape: PhantomData }
    }

    pub fn name(&self) -> String {
        self.constant.to_ascii_lowercase()
    }

    pub fn default(&self) -> Option<&'static str> {
        if let Absent::Default(toml) = self.absent { Some(toml) } else { None }
    }
}

/// Only a key of such a type opens a section, so every table that is read is part of the schema.
pub(super) trait IsTable {}

/// A table whose keys the user names.
pub(super) type Named<T> = BTreeMap<String, T>;

impl<T> IsTable for Named<T> {}

#[derive(Default)]
pub(super) struct TableSchema {
    properties: Map<String, Value>,
    required: Vec<String>,
}

impl TableSchema {
    pub fn key<Shape: JsonSchema>(mut self, key: Key<Shape>, about: &str, generator: &mut SchemaGenerator) -> Self {
        let mut schema = generator.subschema_for::<Shape>();
        let mut about = about.trim().to_owned();
        match key.absent {
            Absent::Required => self.required.push(key.name()),
            Absent::Optional => {}
            Absent::Default(toml) => {
                let value = toml.parse::<toml::Value>().ok().and_then(|value| serde_json::to_value(value).ok());
                schema.insert("default".into(), value.unwrap_or_default());
            }
            Absent::Otherwise(words) => about += &format!("{DEFAULT_IN_WORDS}{words}"),
        }
        // A table keeps its own introduction behind the key's description.
        if let Some(intro) = schema.get("description").and_then(Value::as_str).filter(|_| is_table(schema.as_value())) {
            about += &format!("\n\n{intro}");
        }
        schema.insert("description".into(), about.into());
        self.properties.insert(key.name(), schema.to_value());
        self
    }

    /// Each shared key names its own table in `$comment`, so that the reference lists it once.
    pub fn share<Table: JsonSchema>(mut self, generator: &mut SchemaGenerator) -> Self {
        for (name, mut schema) in properties(Table::json_schema(generator).as_value()) {
            schema["$comment"] = Table::schema_name().into();
            self.properties.insert(name, schema);
        }
        self
    }

    pub fn finish(self, heading: &str, intro: &str) -> Schema {
        json_schema!({
            "title": heading,
            "description": intro.trim(),
            "type": "object",
            "properties": self.properties,
            "required": self.required,
            "additionalProperties": false,
        })
    }
}

pub(super) fn is_table(schema: &Value) -> bool {
    schema.get("title").is_some() && schema.get("properties").is_some()
}

/// Among the ways to write a value, the one that is a table of keys.
pub(super) fn table_form(schema: &Value) -> Option<&Value> {
    let is_named = schema.get("title").is_none() && schema["additionalProperties"].is_object();
    if is_table(schema) || is_named { Some(schema) } else { schema["anyOf"].as_array()?.iter().find_map(table_form) }
}

/// The schema of one of a table's keys.
pub(super) fn key_of<'a>(table: &'a Value, key: &str) -> Option<&'a Value> {
    table["properties"].get(key).or(table.get("additionalProperties").filter(|named| named.is_object()))
}

pub(super) fn properties(schema: &Value) -> Map<String, Value> {
    schema["properties"].as_object().cloned().unwrap_or_default()
}

pub(super) fn names<Table: JsonSchema>() -> Vec<String> {
    properties(Table::json_schema(&mut SchemaGenerator::default()).as_value()).keys().cloned().collect()
}
