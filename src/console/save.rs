//! A draft as a job file: shown, or written.

use axum::http::StatusCode;
use serde_json::json;
use tracing::info;

use super::call::Call;
use super::draft::{Draft, Edit, Purpose};
use super::failure::{Failure, Result};
use super::stored::Stored;
use super::{disk, preview, review, values};
use crate::config::{Job, OnLoad, Roster, SETTINGS_FILE, check_stays_put, mask, read_text, with_line_ends_of};
use crate::explore;
use crate::sync::lock;

pub(super) fn code(call: &Call) -> Result {
    let draft: Draft = call.body()?;
    let mut edit = match draft.edit(call) {
        Ok(edit) => edit,
        Err(failure) => return Ok(failure.as_answer(json!({ "toml": "", "masked": false, "pandas": null }))),
    };
    let has_sink = edit.stored.has_sink_list() || values::get(&draft.values, "sink", "url").is_some();
    let purpose = if has_sink { Purpose::Save } else { Purpose::Sample };
    let problems = edit.check(call, purpose).err().map(|failure| failure.problems).unwrap_or_default();
    // A download is one file, so it must not leave the new steps behind.
    if let Some(recipe) = changed_recipe_file(&edit).map(|(_, recipe)| crate::config::recipe_value(recipe)) {
        edit.document.insert("transform", toml_edit::Table::from_iter([("recipe", recipe)]).into());
    }
    let toml = mask(&edit.document, &edit.stored.layers).to_string();
    let masked = toml != edit.document.to_string();
    let toml = with_line_ends_of(&read_text(&edit.stored.path).unwrap_or_default(), &toml);
    Ok(json!({ "toml": toml, "masked": masked, "pandas": preview::pandas(call, &draft).ok(), "problems": problems }))
}

pub(super) fn save(call: &Call) -> Result {
    let draft: Draft = call.body()?;
    if draft.job.is_none() {
        disk::check_name(draft.name.as_deref().unwrap_or_default())?;
    }
    let edit = draft.edit(call)?;
    let (path, changed) = (&edit.stored.path, || {
        Failure::conflict("the job's file has changed since it was opened")
            .advise("open it again, and repeat your changes")
    });
    match &draft.job {
        Some(_) if draft.revision != edit.stored.revision => return Err(changed()),
        None if path.exists()
            || path.ends_with(SETTINGS_FILE)
            || draft.name.iter().any(|name| call.find(name).is_some()) =>
        {
            return Err(Failure::conflict("this name is taken").advise("choose another").at("name"));
        }
        _ => {}
    }
    let checked = edit.check(call, Purpose::Save)?;
    let job = &checked.job;
    check_command(&edit, job)?;
    checked.branches().try_for_each(|branch| check_beside_others(call, branch))?;
    if checked.is_fenced() {
        // A folder that cannot be listed is the job's first failure, and no reason to lose the work.
        checked.check_files(&explore::matching_files(job, &call.context()).unwrap_or_default())?;
    }
    review::check_would_load(call, &draft, &edit, &checked)?;
    // The checks take time, in which a slow server must not hold up other saves.
    let _writing = lock(&call.console.writing);
    let latest = call.console.control.view().map(|view| call.with_view(view));
    let call = latest.as_ref().unwrap_or(call);
    checked.branches().try_for_each(|branch| check_beside_others(call, branch))?;
    if draft.job.iter().any(|name| Stored::read(call, name).is_ok_and(|now| now.revision != draft.revision)) {
        return Err(changed());
    }
    let mut is_in_force = true;
    if write(call, &edit)? {
        info!("the console saved {}", path.display());
        let before = call.jobs().iter().find(|old| old.name == job.name);
        let is_new = |now: &std::sync::Arc<Job>| before.is_none_or(|before| !std::sync::Arc::ptr_eq(before, now));
        is_in_force =
            call.await_reload(|context| context.siblings.iter().any(|now| now.name == job.name && is_new(now)));
    }
    let view = call.console.control.view();
    let revision = view.and_then(|view| Stored::read(&call.with_view(view), &job.name).ok()?.revision);
    Ok(json!({ "job": job.name, "revision": revision, "in_force": is_in_force }))
}

/// A command runs with the daemon's rights, so only a file on disk chooses one. This looks at the job that would result,
/// and so holds however a draft has come by it.
fn check_command(edit: &Edit, job: &Job) -> Result<()> {
    let Some(command) = job.on_load.as_ref().and_then(OnLoad::command) else { return Ok(()) };
    // The text counts, so that a broken job can be mended too.
    let written =
        edit.stored.layers.merged().get("on_load").and_then(|table| table.get("command")).map(values::to_json);
    let words = Vec::from_iter([&command.program].into_iter().chain(&command.arguments));
    if written == Some(json!(words)) {
        return Ok(());
    }
    Err(Failure::refused("the console cannot set or change [on_load] command")
        .advise("edit the job's file")
        .at("on_load"))
}

fn check_beside_others(call: &Call, job: &Job) -> Result<()> {
    let mut roster = Roster::default();
    let (own, others): (Vec<_>, Vec<_>) = call.jobs().iter().partition(|other| other.path == job.path);
    others.iter().for_each(|other| drop(roster.admit(other)));
    roster.admit(job).map_err(|problem| Failure::from(problem).at("sink.url"))?;
    let folder = std::path::absolute(&call.console.control.folder).unwrap_or_default();
    check_stays_put(job, &folder, own.first().map(|own| &***own))
        .map_err(|problem| Failure::from(problem).at("source.url"))
}

fn changed_recipe_file(edit: &Edit) -> Option<(&std::path::PathBuf, &str)> {
    let (file, recipe) = (edit.stored.recipe_file.as_ref()?, edit.recipe().unwrap_or_default());
    (values::get(&edit.stored.values, "transform", "recipe") != Some(&recipe.into())).then_some((file, recipe))
}

/// Says whether anything had to be written.
fn write(call: &Call, edit: &Edit) -> Result<bool> {
    let (path, text, recipe) = (&edit.stored.path, edit.document.to_string(), changed_recipe_file(edit));
    let has_changed = text != edit.stored.document.to_string();
    disk::require_writable(path)?;
    if let Some((file, recipe)) = recipe {
        let uses_it = |job: &&std::sync::Arc<Job>| {
            let used = job.transform.as_ref().and_then(|transform| transform.file.as_ref());
            job.path != *path && used.is_some_and(|used| used.canonicalize().ok() == file.canonicalize().ok())
        };
        if let Some(other) = call.jobs().iter().find(uses_it) {
            let failure =
                Failure::new(StatusCode::UNPROCESSABLE_ENTITY, format!("job {} uses the same recipe file", other.name));
            return Err(failure.advise(format!("edit {} itself", file.display())).at("transform.recipe"));
        }
        disk::require_writable(file)?;
        disk::replace(file, recipe)?;
    }
    match edit.stored.revision {
        None => disk::create(path, &text, 0o666)?,
        Some(_) if has_changed => disk::replace(path, &text)?,
        Some(_) => {}
    }
    Ok(has_changed || recipe.is_some())
}
