//! `init`: a job for the files in a folder. What it has only inferred or guessed is written as comments, so that the job
//! holds every file that one without settings would.

use std::fmt::Write;
use std::path::Path;

use toml::{Table, Value};
use tracing::warn;

use super::args::Init;
use super::init_source::Source;
use super::jobs::{PASSWORD_VARIABLE, password_reference};
use super::terminal::{self, print, print_json, printable};
use super::{App, Failure, Result};
use crate::config::{Job, names_database};
use crate::diagnostic::{Problem, by_cause};
use crate::explore::{self, Look, agreed, envelope_setting, suggested_setting};
use crate::schema::{Column, Type};
use crate::sink::{Format, spark_obstacle};
use crate::values::counted;

/// Past this, the types come from a sample.
const READ_IN_FULL_BYTES: u64 = 1 << 30;
const MOST_CAUSES: usize = 10;

impl App {
    pub fn init(&self, init: &Init) -> Result {
        let Source { mut tables, bytes, comments } = self.find_source(init)?;
        let first = self.bare_job(&tables)?;
        let (context, sink) = (self.context(first.settings.clone()), sink_table(&init.sink));
        let to_check =
            Table::from_iter([("source".to_owned(), Value::Table(tables.0.clone()))]).to_string() + sink.as_str();
        if init.sink != "out" {
            Job::parse(Path::new("arguments"), &to_check, &self.overrides(), &first.settings)?;
        }
        let sample = (bytes > READ_IN_FULL_BYTES).then_some(100_000);
        let look = |tables: &(Table, Table)| -> Result<Look<u64>> {
            let job = self.bare_job(tables)?.job;
            Ok(terminal::with_progress("reading", &context.progress, || {
                explore::look(&job, &context, None, sample, |_| 0)
            })?)
        };
        let mut found = look(&tables)?;
        if let Some((key, value)) = envelope_setting(&found, &tables.1) {
            tables.1.insert(key, value);
            found = look(&tables)?;
        }
        found.notes.iter().for_each(explore::log_note);
        let (held, mut proposed) = (found.held.clone(), tables.clone());
        causes(&held).iter().for_each(|cause| warn!("{cause}"));
        while let Some((key, value)) = suggested_setting(&found, &proposed.1) {
            proposed.1.insert(key, value);
            found = look(&proposed)?;
        }
        proposed.1.retain(|key, _| !tables.1.contains_key(key));
        let job = write_source(tables.0, &comments, found.files_matched)
            + write_read(&tables.1, &proposed.1, &held, &found).as_str()
            + write_columns(&found, !names_database(&init.sink)).as_str()
            + sink.as_str();
        if self.global.json {
            print_json(&serde_json::json!({ "toml": job, "held": held }))
        } else {
            print(job.trim_end())
        }
        if held.is_empty() { Ok(()) } else { Err(Failure::Reported) }
    }
}

/// A line for each distinct cause.
fn causes(held: &[Problem]) -> Vec<String> {
    let causes = by_cause(held);
    let more =
        (causes.len() > MOST_CAUSES).then(|| format!("and {}", counted(causes.len() - MOST_CAUSES, "more cause")));
    causes.iter().take(MOST_CAUSES).map(|alike| alike.line(" would be held")).chain(more).collect()
}

fn sink_table(url: &str) -> String {
    let rest = match url {
        "out" => "  # beside this file\nformat = \"parquet\"",
        _ if names_database(url) => "\ntable = \"data\"  # made by the first load",
        _ => "\nformat = \"parquet\"",
    };
    let login =
        if url.contains("://") { "# Its login goes here, or `connection` names one of ingestd.toml.\n" } else { "" };
    format!("\n[sink]\nurl = {}{rest}\n{login}", Value::from(url))
}

fn write_source(mut source: Table, comments: &[String], files: usize) -> String {
    let mut job = format!(
        "# Written from {}. Try it with `ingestd preview`, and load with `ingestd run`.\n\n",
        counted(files, "file")
    );
    // Each poll of a database reads all of it, and may be billed.
    let every = if source.contains_key("table") || source.contains_key("query") { "1h" } else { "5m" };
    job += &format!(
        "schedule = \"{every}\"  # for `ingestd serve`: an interval, or cron such as \"0 6 * * MON-FRI\"\n\n[source]\n"
    );
    if source.get("password").is_some_and(Value::is_str) {
        source.insert("password".into(), password_reference());
        warn!("the job takes its password from ${PASSWORD_VARIABLE}");
    }
    for (key, value) in &source {
        if key == "match" {
            job += "# A regex on the whole name. A named group such as (?<shop>\\d+) becomes a column, so name each well.\n";
        } else if key == "start" {
            job += "# The earliest date among the files. None from before it loads.\n";
        }
        let _ = writeln!(job, "{key} = {value}");
    }
    comments.iter().for_each(|comment| _ = writeln!(job, "# {}", printable(comment)));
    job
}

/// `look` is at the files with the `proposed` settings, and `held` are those that would be held without them.
fn write_read(read: &Table, proposed: &Table, held: &[Problem], look: &Look<u64>) -> String {
    let mut job = "\n[read]\n".to_owned();
    for (key, value) in read {
        let is_secret = key == "password" && value.is_str();
        let _ = writeln!(
            job,
            "{key} = {}",
            if is_secret { r#"{ env = "FILE_PASSWORD" }"#.into() } else { value.to_string() }
        );
    }
    causes(held).iter().for_each(|cause| _ = writeln!(job, "# {}", printable(cause)));
    for (key, value) in proposed {
        let _ = writeln!(
            job,
            "# {key} = {}  # look at the files, and remove the `#` if this is right",
            printable(&value.to_string())
        );
    }
    let is_open = |key| !read.contains_key(key) && !proposed.contains_key(key);
    if let Some(delimiter) = agreed(look, |file| file.delimiter.clone()).filter(|_| is_open("delimiter")) {
        let _ = writeln!(job, "# delimiter = {}  # detected in each file", Value::from(delimiter));
    }
    if let Some(row) = agreed(look, |file| file.header_row).filter(|row| *row > 1 && is_open("header")) {
        let _ = writeln!(job, "# header = {row}  # found below the title rows; set it if it never moves");
    }
    if let Some(sheets) =
        agreed(look, |file| Some(file.sheets.clone()).filter(|sheets| sheets.len() > 1)).filter(|_| is_open("sheet"))
    {
        let _ = writeln!(
            job,
            "# sheet = {}  # the first is read; the others: {}",
            Value::from(sheets[0].as_str()),
            printable(&sheets[1..].join(", "))
        );
    }
    job + "# max_bad_rows = \"1%\"  # by default, one bad row holds its whole file\n"
}

fn write_columns(look: &Look<u64>, is_for_files: bool) -> String {
    let job = format!(
        "\n# These types are inferred from {}, and the first load remembers them. Declare one only to change it: a declared\n\
         # type accepts more, so that \"int\" reads 02134 as 2134. Rename with new_name = {{ from = \"Old Name\" }}.\n[columns]\n",
        if look.sampled { "a sample" } else { "all values" }
    );
    // Groups are left undeclared, so that they can be renamed in one place.
    let groups = look.files.first().map_or(&[][..], |file| &file.groups);
    let own = look.schema.columns.iter().filter(|column| groups.iter().all(|(name, _)| *name != column.name));
    let advice = |column| spark_obstacle(Format::Parquet, column).filter(|_| is_for_files);
    let advice = |column| advice(column).map(|advice| format!("# {}\n", printable(&advice))).unwrap_or_default();
    own.fold(job, |job, column| job + column_line(column, look).as_str() + advice(column).as_str())
}

fn column_line(column: &Column, look: &Look<u64>) -> String {
    let is_bare = column.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let key = if is_bare {
        column.name.clone()
    } else {
        serde_json::Value::from(column.name.as_str()).to_string().replace('\u{7f}', "\\u007f")
    };
    if let Some(doubt) = column.doubt {
        return format!("# {key} stays text: {}\n", doubt.advice());
    }
    if !column.kind.can_be_declared() {
        let what = if column.kind == Type::Untyped {
            "has no values yet".into()
        } else {
            format!("is {}", printable(&column.type_name()))
        };
        return format!("# {key} {what}\n");
    }
    // The members of an archive may each lack it.
    let is_everywhere = look
        .files
        .iter()
        .all(|file| file.survey.get(&column.name).is_some() && !file.path.to_lowercase().ends_with(".zip"));
    let value = if is_everywhere {
        format!("\"{}\"", column.kind)
    } else {
        format!("{{ type = \"{}\", optional = true }}", column.kind)
    };
    format!("# {key} = {value}\n")
}
