//! What a table asks of its writers, and whether we can do it.

use serde_json::Value;

use super::actions::{Metadata, Protocol};
use super::columns::TableColumn;

const ZONELESS: &str = "timestampNtz";
/// Features with the writer version that implies each. We honour them, or refuse the table once it uses them.
const FEATURES: [(&str, u32); 12] = [
    ("appendOnly", 2),
    ("invariants", 2),
    ("checkConstraints", 3),
    ("changeDataFeed", 4),
    ("generatedColumns", 4),
    ("columnMapping", 5),
    ("identityColumns", 6),
    (ZONELESS, 7),
    ("domainMetadata", 7),
    ("vacuumProtocolCheck", 7),
    ("allowColumnDefaults", 7),
    ("variantType", 7),
];
/// Keys in a column's metadata that ask for SQL to be evaluated, or for values to be made up.
const COLUMN_RULES: [(&str, &str); 4] = [
    ("delta.invariants", "a column invariant"),
    ("delta.generationExpression", "a generated column"),
    ("delta.identity.start", "an identity column"),
    ("CURRENT_DEFAULT", "a column default"),
];

/// What the table has that we cannot honour.
pub(super) fn obstacle(protocol: &Protocol, metadata: &Metadata) -> Option<String> {
    let mut features = protocol.reader_features.iter().chain(&protocol.writer_features).flatten();
    let schema: Value = serde_json::from_str(&metadata.schema_string).unwrap_or_default();
    if protocol.min_reader_version > 3 || protocol.min_writer_version > 7 {
        Some(format!(
            "reader version {} and writer version {}",
            protocol.min_reader_version, protocol.min_writer_version
        ))
    } else if let Some(feature) = features.find(|feature| FEATURES.iter().all(|(known, _)| known != feature)) {
        Some(format!("the feature {feature}"))
    } else if metadata.setting("delta.columnMapping.mode").is_some_and(|mode| !mode.eq_ignore_ascii_case("none")) {
        Some("column mapping".into())
    } else if metadata.configuration.keys().any(|key| key.starts_with("delta.constraints.")) {
        Some("a CHECK constraint".into())
    } else if metadata.setting("delta.setTransactionRetentionDuration").is_some() {
        Some("delta.setTransactionRetentionDuration (which makes it forget what has loaded)".into())
    } else if metadata.format.provider != "parquet" {
        Some(format!("{} files", metadata.format.provider))
    } else {
        let is_used = |key| any_member(&schema, &|name, _| name == key);
        COLUMN_RULES.into_iter().find(|(key, _)| is_used(*key)).map(|(_, rule)| rule.into())
    }
}

/// Why no file may leave the table. `in_part`: some of their rows would come back in other files.
pub(super) fn forbids_removal(metadata: &Metadata, in_part: bool) -> Option<&'static str> {
    if metadata.is_on("delta.appendOnly") {
        Some("the Delta table has delta.appendOnly set")
    } else if in_part && metadata.is_on("delta.enableChangeDataFeed") {
        Some("the Delta table has delta.enableChangeDataFeed set, and ingestd writes no change files")
    } else {
        None
    }
}

/// The oldest protocol that has all of `current`, and allows these columns.
pub(super) fn allowing(current: Option<&Protocol>, columns: &[TableColumn]) -> Protocol {
    let oldest =
        Protocol { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None };
    let current = current.cloned().unwrap_or(oldest);
    let is_zoneless = |kind: &Value| *kind == "timestamp_ntz";
    let is_needed = |column: &TableColumn| {
        is_zoneless(&column.kind) || any_member(&column.kind, &|name, value| name != "name" && is_zoneless(value))
    };
    if !columns.iter().any(is_needed) || current.writer_features.iter().flatten().any(|name| name == ZONELESS) {
        return current;
    }
    let implied = FEATURES.iter().filter(|(_, since)| *since <= current.min_writer_version.min(6));
    let mut writer = current.writer_features.unwrap_or_else(|| implied.map(|(name, _)| (*name).to_owned()).collect());
    let mapping = || writer.iter().filter(|name| *name == "columnMapping").cloned().collect::<Vec<_>>();
    let mut reader = current.reader_features.unwrap_or_else(mapping);
    reader.push(ZONELESS.into());
    writer.push(ZONELESS.into());
    Protocol {
        min_reader_version: 3,
        min_writer_version: 7,
        reader_features: Some(reader),
        writer_features: Some(writer),
    }
}

fn any_member(value: &Value, test: &dyn Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Object(members) => members.iter().any(|(name, value)| test(name, value) || any_member(value, test)),
        Value::Array(items) => items.iter().any(|item| any_member(item, test)),
        _ => false,
    }
}
