//! A draft on a sample of its files: the grid, the files' own columns, and statistics.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type};
use serde_json::{Value, json};

use super::call::Call;
use super::draft::{Checked, Draft, Purpose};
use super::failure::{Failure, Result};
use super::recent::Keep;
use super::values;
use crate::config::Job;
use crate::decode::{Note, Reject};
use crate::diagnostic::Problem;
use crate::explore::{self, Files, Look, Sample};
use crate::profile::Profile;
use crate::recipe::column_token;
use crate::schema::Column;
use crate::select::Window;
use crate::values::render;

const SAMPLE_ROWS: usize = 1000;
/// However few rows they have, or however many of them are held.
const SAMPLE_FILES: usize = 64;
/// A wide file shows fewer rows.
const MOST_CELLS: usize = 200_000;
const LONGEST_TEXT: usize = 2000;
const MOST_LISTED: usize = 100;

/// Its batches have no more than the sample's rows.
pub(super) fn look(call: &Call, draft: &Draft, checked: &Checked) -> Result<Look<Sample>> {
    let job = &checked.job;
    // With the resolved places in it, a key never leads to files that another check let in.
    let of_values = ["params", "timezone", "source"].map(|name| draft.values.get(name));
    let of_job = (&job.path, &job.source, job.is_bare, job.sink_identity(), job.sink_options.mode, checked.is_fenced());
    let key = format!("{of_values:?}{of_job:?}{:?}", draft.file);
    let open = || {
        // A held file may be of a date that only a backfill has reached.
        let date = draft.file.as_ref().and_then(|file| job.select.at_own_date(file)?.date);
        let mut files =
            Files::within(job, &call.context(), date.map_or_else(|| checked.window(), Window::at), Some(SAMPLE_ROWS))?;
        files.ignores_bad_rows = true;
        let chosen = files.narrow(job, SAMPLE_FILES, |file| draft.file.as_ref().is_none_or(|name| file.path == *name));
        if chosen.is_empty() {
            return Err(
                Failure::bad_input("the job does not take the chosen file, or it has gone").advise("choose another")
            );
        }
        checked.check_files(chosen)?;
        Ok(files)
    };
    let keep = if draft.fresh { Keep::No } else { Keep::WhileUsed };
    let mut look = call.console.samples.with(key, keep, open, |files| Ok(files.look(job, |_| Sample::default())?))?;
    let mut room = SAMPLE_ROWS;
    for batch in &mut look.output.batches {
        look.sampled |= batch.num_rows() > room;
        *batch = batch.slice(0, batch.num_rows().min(room));
        room -= batch.num_rows();
    }
    Ok(look)
}

/// Also gives the steps of the whole recipe.
fn look_at_step(call: &Call, draft: &Draft) -> Result<(Look<Sample>, Vec<Value>)> {
    let mut edit = draft.edit(call)?;
    let mut checked = edit.check(call, Purpose::Sample)?;
    let statements = checked.job.transform.iter().flat_map(|transform| transform.recipe.statements());
    let steps: Vec<_> = statements.map(|(line, text)| (line, text.to_owned())).collect();
    if let Some((line, _)) = draft.steps.and_then(|count| steps.get(count)) {
        let before: String = edit.recipe().unwrap_or_default().split_inclusive('\n').take(line - 1).collect();
        values::set(&mut edit.values, "transform", "recipe", before);
        checked = edit.check(call, Purpose::Sample)?;
        // Checks are about the rows after the last step.
        checked.job.checks = None;
    }
    let steps = steps.into_iter().map(|(line, text)| json!({ "line": line, "text": text })).collect();
    Ok((look(call, draft, &checked)?, steps))
}

pub(super) fn shortened(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_TEXT);
    [&text[..end], if end < text.len() { "…" } else { "" }].concat()
}

/// A column's values in a batch.
fn texts(batch: &RecordBatch, index: usize) -> impl Iterator<Item = Option<String>> {
    let array = batch.column(index);
    let (render, nulls) = (render::text(batch.schema_ref().field(index), array), array.logical_nulls());
    (0..array.len()).map(move |row| {
        let mut text = Vec::new();
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| {
            render(row, &mut text);
            shortened(&String::from_utf8_lossy(&text))
        })
    })
}

pub(super) fn column_texts(look: &Look<Sample>, index: usize) -> impl Iterator<Item = Option<String>> {
    look.output.batches.iter().flat_map(move |batch| texts(batch, index))
}

/// Whether the row was rejected for its value in this column.
fn is_wrong_type(reject: &Reject, column: &Column) -> bool {
    match &reject.directive {
        Some(step) if step.starts_with("set-type") || step.starts_with("parse-") => {
            format!("{step} ").contains(&format!(" {} ", column_token(&column.name)))
        }
        _ => reject.reasons().any(|reason| reason.place.column.as_ref() == Some(&column.name)),
    }
}

pub(super) fn preview(call: &Call) -> Result {
    let draft: Draft = call.body()?;
    let empty =
        || json!({ "columns": [], "rows": [], "rejects": [], "notes": [], "held": [], "files": [], "steps": [] });
    Ok(look_at_step(call, &draft)
        .map_or_else(|failure| failure.as_answer(empty()), |(look, steps)| grid(&draft, &look, steps)))
}

fn grid(draft: &Draft, look: &Look<Sample>, steps: Vec<Value>) -> Value {
    let count: usize = look.output.batches.iter().map(RecordBatch::num_rows).sum();
    let mut rows = vec![Vec::new(); count.min(MOST_CELLS / look.schema.columns.len().max(1))];
    let mut columns = Vec::new();
    for (index, column) in look.schema.columns.iter().enumerate() {
        let mut blank = 0;
        for (row, text) in column_texts(look, index).enumerate() {
            blank += usize::from(text.as_ref().is_none_or(|text| text.trim().is_empty()));
            rows.get_mut(row).into_iter().zip([text]).for_each(|(row, text)| row.push(Value::from(text)));
        }
        let wrong = look.output.rejects.iter().take(SAMPLE_ROWS).filter(|(_, reject)| is_wrong_type(reject, column));
        columns.push(json!({
            "name": column.name, "type": column.type_name(), "token": column_token(&column.name),
            "valid": count - blank, "blank": blank, "wrong": wrong.count(),
        }));
    }
    let reject = |(file, reject): &(String, Reject)| json!({ "file": file, "line": reject.line, "reason": reject.all_reasons(false).to_string(), "code": reject.reason.code, "raw": shortened(&reject.record) });
    let for_bad_rows = look
        .files
        .iter()
        .filter_map(|file| Some(Problem { file: file.path.clone(), reason: file.too_many_bad_rows.clone()? }));
    let for_columns = look.may_be_held.iter().filter(|_| !look.sampled);
    let mut seen = foldhash::HashSet::default();
    let is_first = |problem: &Problem| seen.insert(problem.file.clone());
    let warnings = look.notes.iter().filter_map(|note| if let Note::Warning(text) = note { Some(text) } else { None });
    let detected = look.files.first().map(|file| file.detected.clone()).unwrap_or_default();
    let read = draft.values.get("read").and_then(|read| toml::Table::try_from(read).ok()).unwrap_or_default();
    let mut answer = json!({
        "problems": [],
        "columns": columns,
        "rows_sampled": count,
        "rows_rejected": look.rows_rejected,
        "rows_filtered": look.rows_filtered,
        "rejects": Vec::from_iter(look.output.rejects.iter().take(MOST_LISTED).map(reject)),
        "notes": Vec::from_iter(look.notes.iter().take(MOST_LISTED).map(|(Note::Info(text) | Note::Warning(text))| text)),
        "warnings": Vec::from_iter(warnings.take(MOST_LISTED)),
        "held": Vec::from_iter(look.held.iter().chain(for_columns).cloned().chain(for_bad_rows).filter(is_first)),
        "sampled": look.sampled,
        "files": Vec::from_iter(look.files.iter().map(|file| &file.path)),
        "files_matched": look.files_matched,
        "detected": {
            "format": detected.format, "delimiter": detected.delimiter, "header_row": detected.header_row,
            "sheets": detected.sheets, "records": detected.records,
        },
        "suggest": explore::suggested_setting(look, &read).map(|(key, value)| json!({ key: value })),
        "steps": steps,
    });
    answer["rows"] = rows.into_iter().map(Value::Array).collect();
    answer
}

/// The draft without its recipe, and with `is_raw` also without what it says of its columns.
pub(super) fn look_before_recipe(call: &Call, draft: &Draft, is_raw: bool) -> Result<(Job, Look<Sample>)> {
    let mut draft = draft.clone();
    draft.values.remove("transform");
    // The columns of a fixed-width file are only what the job says.
    if is_raw && values::get(&draft.values, "read", "format").is_none_or(|format| format != "fixed") {
        draft.values.remove("columns");
        for key in ["schema", "other_columns"] {
            values::set(&mut draft.values, "read", key, Value::Null);
        }
    }
    let mut checked = draft.edit(call)?.check(call, Purpose::Sample)?;
    (checked.job.is_bare, checked.job.checks) = (true, None);
    let look = look(call, &draft, &checked)?;
    match look.held.first().filter(|_| look.files.is_empty()) {
        Some(held) => Err(Failure::bad_input(format!("{}: {}", held.file, held.reason))),
        None => Ok((checked.job, look)),
    }
}

pub(super) fn pandas(call: &Call, draft: &Draft) -> Result<String> {
    let (_, raw) = look_before_recipe(call, draft, true)?;
    let file = raw.files.first().ok_or_else(|| Failure::bad_input("the files are empty"))?;
    let (job, typed) = look_before_recipe(call, draft, false)?;
    let has_recipe = values::get(&draft.values, "transform", "recipe").is_some_and(|recipe| recipe != "");
    Ok(super::pandas::code(&job, &job.read_options()?, file, &typed.schema, &totals(call, draft)?, has_recipe))
}

/// The lines of the first file that `skip_footer = "totals"` drops: they are the bad rows that call for it.
fn totals(call: &Call, draft: &Draft) -> Result<Vec<u64>> {
    let mut draft = draft.clone();
    if values::get(&draft.values, "read", "skip_footer").is_none_or(|footer| footer != "totals") {
        return Ok(Vec::new());
    }
    values::set(&mut draft.values, "read", "skip_footer", Value::Null);
    let (_, look) = look_before_recipe(call, &draft, true)?;
    // pandas counts records, which are then no longer the lines.
    let mut cells = (0..look.schema.columns.len()).flat_map(|index| column_texts(&look, index).flatten());
    let has_breaks =
        look.schema.columns.iter().any(|column| column.name.contains('\n')) || cells.any(|cell| cell.contains('\n'));
    let is_total = |(file, reject): &&(String, Reject)| {
        look.files.first().is_some_and(|first| first.path == *file)
            && reject.reason.setting.as_ref().is_some_and(|setting| setting.value == "totals")
    };
    Ok(look.output.rejects.iter().filter(|own| !has_breaks && is_total(own)).map(|(_, reject)| reject.line).collect())
}

pub(super) fn profile(call: &Call) -> Result {
    let look = match look_at_step(call, &call.body()?) {
        Ok((look, _)) => look,
        Err(failure) => return Ok(failure.as_answer(json!({ "rows": 0, "columns": [] }))),
    };
    let mut profile = Profile::new(&look.schema);
    look.output.batches.iter().for_each(|batch| profile.add(batch));
    let (rows, mut columns) = (profile.rows, Vec::new());
    for (index, (mut found, column)) in profile.finish().into_iter().zip(&look.schema.columns).enumerate() {
        let values = found.top.iter_mut().map(|top| &mut top.value).chain(&mut found.min).chain(&mut found.max);
        values.for_each(|text| *text = shortened(text));
        let mut found = json!(found);
        found["mean"] = json!(column.kind.is_number().then(|| mean(&look.output.batches, index)));
        columns.push(found);
    }
    Ok(json!({ "problems": [], "rows": rows, "sampled": look.sampled, "columns": columns }))
}

/// Not a number, which JSON writes as null, if there are no values.
fn mean(batches: &[RecordBatch], index: usize) -> f64 {
    let arrays = batches.iter().filter_map(|batch| arrow::compute::cast(batch.column(index), &DataType::Float64).ok());
    let numbers: Vec<_> =
        arrays.flat_map(|array| Vec::from_iter(array.as_primitive::<Float64Type>().iter().flatten())).collect();
    numbers.iter().sum::<f64>() / numbers.len() as f64
}
