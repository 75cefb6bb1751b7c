//! What a draft would do once it is saved: to the rows that have loaded, and at its next load.

use axum::http::StatusCode;
use jiff::Timestamp;
use serde_json::json;

use super::call::Call;
use super::draft::{Checked, Draft, Edit, Purpose};
use super::failure::{Failure, Result};
use super::{preview, values};
use crate::config::Job;
use crate::diagnostic::Diagnostic;
use crate::explore;
use crate::select::Pick;
use crate::sink::Mode;
use crate::values::counted;

/// The job as it runs now, with the same one of its sinks.
fn running<'a>(call: &'a Call, job: &Job) -> Option<&'a Job> {
    call.find(&job.name).filter(|own| own.path == job.path).map(|own| &**own)
}

/// Refuses a draft that could load nothing. A source or sink that cannot be reached is no reason to lose the work.
pub(super) fn check_would_load(call: &Call, draft: &Draft, edit: &Edit, checked: &Checked) -> Result<()> {
    let refuse = |reason: Diagnostic| {
        let (cause, remedy) = reason.cause_and_remedy(None);
        Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, format!("the job could not load: {cause}")).advise(remedy))
    };
    let layout = |job: &Job| {
        let options = &job.sink_options;
        (job.sink_identity(), options.format, options.mode, options.partition_by.clone())
    };
    let changes = |job: &Job| running(call, job).is_none_or(|old| old.settings != job.settings);
    let moves = |job: &&Job| running(call, job).is_none_or(|old| layout(old) != layout(job));
    if let Some(reason) = checked.branches().filter(moves).find_map(|job| explore::sink_obstacle(job, &call.context()))
    {
        return refuse(reason);
    }
    let obstacle = checked.branches().any(changes).then(|| column_obstacle(call, draft, checked)).flatten();
    // One that today's files put in the way of the stored job too must not stop other edits.
    let is_new = |reason: &Diagnostic| {
        let stored = Draft { values: edit.stored.values.clone(), ..draft.clone() };
        let checked = stored.edit(call).and_then(|edit| edit.check(call, Purpose::Save));
        checked.ok().and_then(|checked| column_obstacle(call, &stored, &checked)).as_ref() != Some(reason)
    };
    obstacle.filter(is_new).map_or(Ok(()), refuse)
}

fn column_obstacle(call: &Call, draft: &Draft, checked: &Checked) -> Option<Diagnostic> {
    let look = preview::look(call, &Draft { file: None, ..draft.clone() }, checked).ok()?;
    checked.branches().find_map(|job| explore::column_obstacle(job, &look))
}

/// It asks only the ledger, so it can follow a form as that is filled in.
pub(super) fn effects(call: &Call) -> Result {
    let draft: Draft = call.body()?;
    let checked = draft.edit(call).and_then(|edit| Ok((edit.check(call, Purpose::Save)?, edit)));
    let (checked, edit) = match checked {
        Ok(both) => both,
        Err(failure) => return Ok(failure.as_answer(json!({ "effects": [], "can_rebuild": false, "notes": [] }))),
    };
    let effects: Vec<_> = checked.branches().filter_map(|job| effect(call, &edit, job)).collect();
    let job = &checked.job;
    let piles_up = job.select.pick == Pick::Latest && job.sink_options.mode == Mode::Append;
    let notes = [
        (piles_up && job.select.identity.is_empty()).then(|| {
            "Each later file adds its rows to the earlier ones. A snapshot would hold only the latest.".into()
        }),
        (job.select.is_dated() && job.select.start.is_none() && checked.past.first_run.is_none()).then(|| {
            let first = job.select.label(Timestamp::now());
            format!("The job takes the dates from {first} on. For earlier files, set the first date under Source.")
        }),
    ];
    Ok(json!({
        "problems": [],
        "effects": Vec::from_iter(effects.iter().map(|effect| &effect.text)),
        "can_rebuild": effects.iter().any(|effect| effect.can_rebuild),
        "notes": Vec::from_iter(notes.into_iter().flatten()),
    }))
}

struct Effect {
    text: String,
    can_rebuild: bool,
}

/// On the rows that the job has loaded.
fn effect(call: &Call, edit: &Edit, job: &Job) -> Option<Effect> {
    let old = running(call, job)?;
    let rows = Some(call.monitor().status(old, Timestamp::now()).rows).filter(|rows| *rows > 0)?;
    let loaded = format!("The job has loaded {} into {}.", counted(rows, "row"), old.sink);
    let plain = |text: &str| Some(Effect { text: format!("{loaded} {text}"), can_rebuild: false });
    let has_moved = job.source_identity() != old.source_identity();
    let differs = |table: &str| !values::has_same_table(&edit.values, &edit.stored.values, table);
    // The hash tells whether a parameter has a part in it, and also changes with keys that leave the rows alone.
    let shapes_rows = ["read", "columns", "transform", "params"].into_iter().any(differs) || job.lineage != old.lineage;
    let is_read_otherwise = job.reading_settings != old.reading_settings;
    if job.sink_identity() != old.sink_identity() {
        plain("That stays as it is. The new sink gets only the files that the job finds in its source.")
    } else if job.sink_options.mode != old.sink_options.mode {
        plain("That sink takes no other mode, so choose a new one.")
    } else if job.sink_options.mode == Mode::Snapshot {
        plain("Saving replaces that snapshot at once, under the new settings.")
            .filter(|_| has_moved || is_read_otherwise)
    } else if has_moved {
        plain(
            "That stays, and the files of the new source count as new ones. If they are the same, set `[source] id` to the earlier URL.",
        )
    } else if shapes_rows && is_read_otherwise {
        let clear = if job.hides_values() { " What the job hides from now on stays readable there." } else { "" };
        let text = format!("{loaded} Without a rebuild, only later files get the new settings.{clear}");
        Some(Effect { text, can_rebuild: true })
    } else {
        None
    }
}
