//! What common engines cannot read, although the sink's format allows it.

use super::Format;
use crate::schema::{Column, Type};

/// In a Delta table without column mapping.
const NOT_IN_NAMES: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

/// Why Spark would refuse a sink in this format that has this column, and what to declare.
pub fn spark_obstacle(format: Format, column: &Column) -> Option<String> {
    fn any(column: &Column, test: fn(&Column) -> bool) -> bool {
        test(column) || column.children.iter().any(|child| any(child, test))
    }
    let name = serde_json::Value::from(column.name.as_str());
    let cause = match format {
        Format::Parquet if any(column, |own| own.kind == Type::Time) => "times of day",
        Format::Parquet if any(column, |own| own.nanos) => "nanoseconds",
        Format::Delta if column.name.contains(NOT_IN_NAMES) => {
            let words = column.name.split(NOT_IN_NAMES).filter(|word| !word.is_empty());
            let plain = serde_json::Value::from(Vec::from_iter(words).join("_").to_lowercase());
            return Some(format!(
                "Spark cannot read a Delta table that has the name {name}; for Spark, declare {plain} = {{ from = {name} }} in [columns]"
            ));
        }
        _ => return None,
    };
    Some(format!("Spark cannot read the {cause} of column {name}; for Spark, declare {name} = \"text\" in [columns]"))
}
