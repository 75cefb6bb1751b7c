//! The pandas code that reads a job's file as the job does. What pandas cannot express, the code says in a comment.

mod python;
mod reader;

use std::sync::Arc;

use crate::config::Job;
use crate::decode::{Footer, Format, MaxBadRows, ReadOptions};
use crate::explore::{self, FileRead};
use crate::schema::{Column, OtherColumns, Schema, Type, name_key};
use crate::values::moment::DateOrder;
use python::{dict, text, texts};

/// One file, and what the job makes of it.
struct Reading<'a> {
    options: &'a ReadOptions,
    file: &'a FileRead,
    format: Format,
    /// The file's own columns in its order, each with the job's column that it becomes.
    columns: Vec<(&'a str, Option<&'a Column>)>,
    /// The lines that the job drops as totals or notes.
    totals: &'a [u64],
    /// No text of a user's goes into these.
    gaps: Vec<&'static str>,
}

/// `file` is as it reads without `[columns]`, and `schema` as it does with them.
pub(super) fn code(
    job: &Job,
    options: &Arc<ReadOptions>,
    file: &FileRead,
    schema: &Schema,
    totals: &[u64],
    has_recipe: bool,
) -> String {
    let is_constant = |name: &str| file.groups.iter().any(|(group, _)| group == name);
    let names: Vec<_> =
        file.survey.columns().iter().map(|column| column.0.as_str()).filter(|name| !is_constant(name)).collect();
    let fields = explore::fields(options, &names, &[]);
    let target = |index: usize| match fields[index].takers.first() {
        Some(declared) if options.format != Some(Format::Fixed) => &*declared.name,
        _ => names[index],
    };
    let column = |index| schema.columns.iter().find(|column| name_key(&column.name) == name_key(target(index)));
    let columns = names.iter().enumerate().map(|(index, name)| (*name, column(index))).collect();
    let format = file.detected.format.unwrap_or(Format::Text);
    let mut reading = Reading { options, file, format, columns, totals, gaps: Vec::new() };

    let (imports, mut body) = reading.read();
    let renamed = reading.columns.iter().filter_map(|(name, column)| Some((*name, &column.as_ref()?.name)));
    let renamed: Vec<_> = renamed.filter(|(name, new)| name != new).map(|(name, new)| (name, text(new))).collect();
    if !renamed.is_empty() {
        body += &format!("df = df.rename(columns={})\n", dict(renamed));
    }
    for (group, value) in &file.groups {
        body += &format!("df[{}] = {}\n", text(group), value.as_deref().map_or("None".into(), text));
    }
    let mut constants = Vec::new();
    for constant in options.rules.constants() {
        body += &format!("df[{}] = {}\n", text(&constant.name), text(constant.value.as_deref().unwrap_or_default()));
        constants.extend(schema.columns.iter().find(|column| name_key(&column.name) == name_key(&constant.name)));
    }
    for column in reading.columns.clone().into_iter().filter_map(|(_, column)| column).chain(constants) {
        body.extend(reading.conversion(column).map(|value| format!("df[{}] = {value}\n", text(&column.name))));
    }
    let wanted = schema.columns.iter().map(|column| column.name.as_str());
    let made = reading.columns.iter().map(|(name, column)| column.map_or(*name, |column| &column.name));
    if !wanted.clone().eq(made.chain(file.groups.iter().map(|(group, _)| group.as_str()))) {
        body += &format!("df = df.reindex(columns={})\n", texts(wanted));
    }

    let gaps = [
        (has_recipe, "The recipe is not applied."),
        (job.source.location.local_folder().is_none(), "Download the file first, or pass a login in storage_options."),
        (options.decrypt.is_some(), "pandas cannot decrypt PGP: decrypt the file first."),
        (options.password.is_some(), "pandas cannot use a password: save an open copy first."),
        (options.member.is_some(), "pandas cannot choose among the members of an archive: unpack it first."),
        (options.leaves_out_lines(), "pandas applies neither skip_lines nor preamble: take those lines out first."),
        (
            options.footer == Footer::Totals,
            "pandas cannot tell totals and notes from data, and drops only those in skiprows.",
        ),
        (options.trailer.is_some(), "pandas does not check the trailer."),
        (options.max_bad_rows != MaxBadRows::Count(0), "pandas has no limit on bad rows, and keeps no rejects."),
        (options.rules.other_columns == OtherColumns::Hold, "pandas does not refuse new columns."),
    ];
    reading.gaps.extend(gaps.into_iter().filter_map(|(applies, gap)| applies.then_some(gap)));
    let comments: String =
        indexmap::IndexSet::<_>::from_iter(reading.gaps).iter().map(|gap| format!("# {gap}\n")).collect();
    let path = text(&crate::store::join(&job.source.location.to_string(), &file.path));
    format!("{imports}import pandas as pd\n\n{comments}path = {path}\n{body}")
}

impl Reading<'_> {
    /// The code for a column's values, where the reader does not leave them in the column's type.
    fn conversion(&mut self, column: &Column) -> Option<String> {
        let values = format!("df[{}]", text(&column.name));
        let is_typed = matches!(self.format, Format::Parquet | Format::Avro | Format::Arrow | Format::Blob);
        let declared = self.options.rules.declared.iter().find(|own| own.name == column.name);
        if is_typed && declared.is_none_or(|own| own.kind.is_none()) {
            return None;
        }
        let spelling = self.options.rules.spelling_of(declared);
        let is_spelled = reader::is_delimited(self.format) || matches!(self.format, Format::Fixed | Format::Xml);
        let mut digits = format!("{values}.astype(\"string\")");
        if let Some(mark) = column.mark.or(spelling.mark()).filter(|_| is_spelled) {
            let thousands = spelling.thousands.as_deref().unwrap_or(mark.other().text());
            digits.extend((!thousands.is_empty()).then(|| format!(".str.replace({}, \"\")", text(thousands))));
            digits.extend((mark.text() != ".").then_some(".str.replace(\",\", \".\")"));
        } else if let Some(thousands) = spelling.thousands.as_ref().filter(|mark| is_spelled && !mark.is_empty()) {
            digits += &format!(".str.replace({}, \"\")", text(thousands));
        }
        Some(match column.kind {
            Type::Text if is_spelled || self.format == Format::Text => return None,
            Type::Text => digits,
            Type::Int => format!("pd.to_numeric({digits}).astype(\"Int64\")"),
            Type::Uint => format!("pd.to_numeric({digits}).astype(\"UInt64\")"),
            Type::Float | Type::Decimal(..) => {
                self.gaps
                    .extend((column.kind != Type::Float).then_some("pandas has no exact decimals: they are floats."));
                format!("{digits}.astype(\"Float64\")")
            }
            Type::Bool => format!(
                "{values}.map(lambda value: str(value).strip().lower()[0] in \"ty1\", na_action=\"ignore\").astype(\"boolean\")"
            ),
            Type::Date | Type::Timestamp | Type::Timestamptz => {
                let pattern = spelling.date_format.as_ref().map(|pattern| python::time_format(pattern.as_str()));
                self.gaps
                    .extend((pattern == Some(None)).then_some("pandas lacks a field of the date format, and guesses."));
                let format = match pattern.flatten() {
                    Some(format) => text(&format),
                    None if column.order == Some(DateOrder::DayFirst) => "\"mixed\", dayfirst=True".into(),
                    None => text("mixed"),
                };
                let utc = if column.kind == Type::Timestamptz { ", utc=True" } else { "" };
                format!("pd.to_datetime({values}, format={format}{utc})")
            }
            Type::Time | Type::Duration => {
                self.gaps.push("Times of day and durations stay as the file has them.");
                return None;
            }
            _ => return None,
        })
    }
}
