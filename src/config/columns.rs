//! `[columns]`, and the Avro schema that `[read] schema` imports.

use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::Value;

use super::keys::table;
use super::read::ReadKeys;
use super::section::Section;
use super::shapes;
use super::units;
use crate::decode::{Format, ReadOptions, check_constant};
use crate::schema::{Declared, Type, import_avro_schema, name_key};
use crate::select::{Params, Template};
use crate::values::number::Rounding;

table! {
    /// An entry of `[columns]`, such as `placed = { from = "Order Date", type = "date" }`. `placed = "date"` sets the
    /// type alone. [Reading](reading.md#columns) says what a declared type accepts.
    ColumnKeys "A column" {
        /// The type of its values.
        TYPE: shapes::ColumnType = Otherwise("Inferred"),
        /// Its name in the files, or a list of names.
        FROM: shapes::Strings = Otherwise("Its own name"),
        /// How this column's dates or times are written.
        FORMAT: shapes::DatePattern = Otherwise("`date_format`"),
        /// [Rounds](checks.md#rounding) values that have more decimal places than a `decimal`, `int` or `uint` type.
        ROUND: Rounding = Otherwise("Such a value is a bad row"),
        /// Without it, a file that lacks the column is held.
        OPTIONAL: bool = Default("false"),
        /// Its characters in a fixed-width line, counted from 1, such as `"1-10"`.
        AT: shapes::Positions = Optional,
        /// Makes it a [constant column](reading.md#constant-columns), with this value in every row. It may have parameters.
        VALUE: shapes::Scalar = Optional,
    }
}

/// An entry of `[columns]` takes the place of the imported field that it names. Gives the schema's file.
pub(super) fn read(
    columns: &mut Section,
    read: &mut Section,
    params: &Params,
    options: &mut ReadOptions,
) -> Option<PathBuf> {
    let mut schema_file = None;
    let import = |path: PathBuf, base: &Path| {
        schema_file = Some(base.join(&path));
        let text = std::fs::read_to_string(base.join(&path)).map_err(|error| {
            format!("cannot read {}: {error}; a relative path starts at this file's folder", path.display())
        })?;
        import_avro_schema(&text)
    };
    let mut declared = read.parse_path(ReadKeys::SCHEMA, import).unwrap_or_default();
    options.rules.by_position = declared.iter().map(|field| field.name.clone()).collect();
    let mut own = Vec::new();
    for name in columns.keys() {
        if name.trim().is_empty() || own.contains(&name_key(&name)) {
            columns.complain(
                &name,
                &format!("`{name}` is empty or declared twice; names that differ only by case are the same column"),
            );
        }
        own.push(name_key(&name));
        let Some(column) = read_column(columns, &name, params, options.format == Some(Format::Fixed)) else { continue };
        let is_overridden = |field: &Declared| {
            column.sources().chain([column.name.as_str()]).any(|source| name_key(source) == name_key(&field.name))
        };
        match declared.iter().take(options.rules.by_position.len()).position(is_overridden) {
            Some(index) => declared[index] = Declared { kind: column.kind.or(declared[index].kind), ..column },
            None => declared.push(column),
        }
    }
    if options.format == Some(Format::Fixed) && own.is_empty() {
        read.complain(
            "format",
            "a fixed-width file needs its columns' positions; add [columns], as in sku = { at = \"1-10\" }",
        );
    }
    options.rules.declared = declared;
    super::records::check(read, options);
    schema_file
}

fn read_column(columns: &mut Section, name: &str, params: &Params, is_fixed_width: bool) -> Option<Declared> {
    let kind = |text: String| text.parse::<Type>();
    let name = name.to_owned();
    if !columns.is_table(&name) {
        return Some(Declared { kind: Some(columns.parse_any(&name, kind)?), name, ..Declared::default() });
    }
    let mut section = columns.any_section(&name);
    let (value, own_kind) = section.parse(ColumnKeys::VALUE, |value| constant(value, params)).unzip();
    let column = Declared {
        value,
        from: section.parse(ColumnKeys::FROM, units::strings).unwrap_or_default(),
        kind: section.parse(ColumnKeys::TYPE, kind).or(own_kind),
        format: section.parse(ColumnKeys::FORMAT, |text: String| text.parse()),
        round: section.get(ColumnKeys::ROUND),
        optional: section.get(ColumnKeys::OPTIONAL).unwrap_or(false),
        at: section.parse(ColumnKeys::AT, positions),
        name,
    };
    if column.format.is_some() && column.kind.is_some_and(|kind| kind.moment_kind().is_none()) {
        section.complain("format", "`format` is for dates and times; remove it, or set type = \"date\"");
    }
    if column.round.is_some() && !matches!(column.kind, Some(Type::Decimal(..) | Type::Int | Type::Uint)) {
        section.complain("round", "`round` needs the places to round to; set type = \"decimal(12,2)\" or \"int\"");
    }
    if column.at.is_some() && !is_fixed_width {
        section.complain("at", "`at` is for fixed-width files; set [read] format = \"fixed\"");
    }
    if column.value.is_some() {
        for key in ["from", "at"].into_iter().filter(|key| section.has(key)) {
            section.complain(
                key,
                &format!("a column with a `value` is not read from the files; remove `{key}` or `value`"),
            );
        }
        if let Some(kind) = column.kind.filter(|kind| *kind != Type::Text && !check_constant(&column)) {
            let remedy = "write numbers as 1234.5 and dates as 2026-03-01, or change `type`";
            section.complain("value", &format!("`value` does not fit the type {kind}; {remedy}"));
        }
    }
    Some(column)
}

/// The text of a `value`, and the type that it has unless one is declared.
fn constant(value: Value, params: &Params) -> Result<(String, Type), String> {
    let kind = match &value {
        Value::String(text) => {
            let text = Template::parse(text, params, false)?;
            let undated = (!text.is_dated()).then(|| (text.outline(), Type::Text));
            return undated.ok_or("a constant cannot have a date; use `set-column` in a recipe".into());
        }
        Value::Integer(_) => Type::Int,
        Value::Float(_) => Type::Float,
        Value::Boolean(_) => Type::Bool,
        Value::Datetime(moment) if moment.time.is_none() => Type::Date,
        _ => {
            return Err(
                "a constant is text, a number, a boolean or a date; put anything else in quotes, and set `type`".into(),
            );
        }
    };
    Ok((value.as_datetime().map_or_else(|| value.to_string(), ToString::to_string), kind))
}

fn positions(text: String) -> Result<Range<usize>, String> {
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    match (first.trim().parse::<usize>(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first - 1..last),
        _ => Err(format!("`{text}` is not a range of characters; write one such as \"1-10\", counted from 1")),
    }
}
