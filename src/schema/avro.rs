//! An Avro schema file as declared columns.

use serde::Deserialize;
use serde_json::Value;

use super::column::Type;
use super::rules::Declared;

#[derive(Deserialize)]
struct Record {
    fields: Vec<Field>,
}

#[derive(Deserialize)]
struct Field {
    name: String,
    #[serde(rename = "type")]
    kind: Value,
    #[serde(default)]
    aliases: Vec<String>,
}

/// A field is found by its name or an alias, and a nullable one may be missing.
pub fn import_avro_schema(text: &str) -> Result<Vec<Declared>, String> {
    let record: Record =
        serde_json::from_str(text).map_err(|error| format!("it is not an Avro record schema: {error}"))?;
    let declare = |field: Field| {
        let branches = field.kind.as_array().map_or(std::slice::from_ref(&field.kind), Vec::as_slice);
        let values: Vec<_> = branches.iter().filter(|branch| *branch != "null").collect();
        let kind = match values[..] {
            [only] => column_type(only).map_err(|error| format!("field `{}`: {error}", field.name))?,
            _ => None,
        };
        let optional = values.len() < branches.len();
        let from = std::iter::once(field.name.clone()).chain(field.aliases).collect();
        Ok(Declared { name: field.name, from, kind, optional, ..Declared::default() })
    };
    record.fields.into_iter().map(declare).collect()
}

/// `None` for nested types, which keep the shape of their values.
fn column_type(schema: &Value) -> Result<Option<Type>, String> {
    let logical = schema["logicalType"].as_str().unwrap_or_default();
    Ok(Some(match logical.trim_end_matches("-millis").trim_end_matches("-micros").trim_end_matches("-nanos") {
        "date" => Type::Date,
        "time" => Type::Time,
        "timestamp" => Type::Timestamptz,
        "local-timestamp" | "datetime" => Type::Timestamp,
        "uuid" => Type::Text,
        "decimal" => format!("decimal({},{})", schema["precision"], schema["scale"].as_u64().unwrap_or(0)).parse()?,
        _ => match schema.as_str().or(schema["type"].as_str()).unwrap_or_default() {
            "string" | "enum" => Type::Text,
            "int" | "long" => Type::Int,
            "float" | "double" => Type::Float,
            "boolean" => Type::Bool,
            "bytes" | "fixed" => Type::Bytes,
            "record" | "array" | "map" => return Ok(None),
            other if other.starts_with(char::is_uppercase) || other.contains('.') => return Ok(None),
            other => return Err(format!("`{other}` is not an Avro type")),
        },
    }))
}
