//! Sorts a listing into the files that are due and those that wait, are held or are done.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::dates::{Dates, may_be_backfilling, reach, takes_late_files};
use crate::config::{After, Job, check_shares_no_file};
use crate::context::{Context, Error, Report, Result};
use crate::diagnostic::{Code, Diagnostic, Problem};
use crate::history::{History, Neighbour, Neighbours};
use crate::ledger::{Fate, FileNote, FileState, LONGEST_SHARED_URL};
use crate::select::{Candidate, Listing, PassedOver, Standing};
use crate::sink::{Mode, Which};

/// Gives the files that are due, and reports the others.
pub fn sort_out<'l>(
    history: &mut History,
    listing: &'l Listing,
    dates: &Dates,
    report: &mut Report,
) -> Result<Vec<&'l Candidate>> {
    let mut due = Vec::new();
    let gaps = listing.passed_over.iter().filter(|(_, why)| *why == PassedOver::Gap);
    report.failed.extend(
        gaps.map(|(gap, _)| Problem { file: gap.path.clone(), reason: gap.unreadable.clone().unwrap_or_default() }),
    );
    for file in &listing.candidates {
        if !history.ledger.can_hold(&file.url) {
            let reason = Diagnostic::new(
                Code::Limit,
                format!("a shared ledger takes no URL of over {LONGEST_SHARED_URL} bytes"),
            )
            .advise("shorten its path");
            report.failed.push(Problem { file: file.path.clone(), reason });
            continue;
        }
        let standing = history.standing(file);
        let is_dealt_with = matches!(standing, Standing::Done(FileState::Delivered | FileState::Skipped));
        if let Some(reason) = file.entry.unreadable.clone().filter(|_| !is_dealt_with) {
            // Without settings, the note stops holding the file as soon as it can be read.
            let note = history.new_note(file, FileState::Held);
            history.set_note(&file.url, Some(FileNote { reason: Some(reason.clone()), ..note }));
            report.held.push(Problem { file: file.path.clone(), reason });
            continue;
        }
        match standing {
            Standing::Due => due.push(file),
            Standing::Done(_) if history.known.needs_second_hash(file, history.listed_at) => due.push(file),
            Standing::Settling(wait) => {
                note_seen(history, file);
                report.files_waiting += 1;
                report.next_ready = Some(report.next_ready.map_or(wait, |other| other.min(wait)));
            }
            Standing::AwaitingMarker => report.files_waiting += 1,
            Standing::Done(FileState::Held) => {
                let reason = history.known.note(file).and_then(|note| note.reason.clone()).unwrap_or_default();
                report.held.push(Problem { file: file.path.clone(), reason });
            }
            // A note about other bytes, as a replay leaves one, would go on counting as held.
            Standing::Done(_) if history.known.note(file).is_none() => history.set_note(&file.url, None),
            Standing::Done(_) => {}
        }
    }
    if dates.is_own_window() && listing.count(PassedOver::Gap) == 0 && !history.known.notes.is_empty() {
        forget_unlisted(history, listing, dates);
    }
    history.save_notes()?;
    Ok(due)
}

/// Drops the notes about files that have left the source.
fn forget_unlisted(history: &mut History, listing: &Listing, dates: &Dates) {
    let listed: HashSet<_> = listing.candidates.iter().map(|file| file.url.as_str()).collect();
    // What is noted of earlier dates saves the next sweep from fetching their files again.
    let has_seen_all = !takes_late_files(history.job) || dates.is_sweep;
    let of_other_dates: HashSet<_> = listing.of_other_dates().map(|path| history.job.select.url(path)).collect();
    let is_stale = |(url, note): &(&String, &FileNote)| {
        // Without this note, a backfilled file that was only touched would count as changed again.
        if note.state == FileState::Delivered && of_other_dates.contains(*url) {
            return false;
        }
        !matches!(note.state, FileState::Skipped | FileState::Outside)
            && (has_seen_all || matches!(note.state, FileState::Held | FileState::Seen))
            && !listed.contains(url.as_str())
            && !may_be_backfilling(history, note)
    };
    let stale: Vec<_> = history.known.notes.iter().filter(is_stale).map(|(url, _)| url.clone()).collect();
    stale.iter().for_each(|url| history.set_note(url, None));
}

/// Starts our own clock on a version of a file. Of the note before, only a skipped file's hash matters still.
fn note_seen(history: &mut History, file: &Candidate) {
    if history.known.note(file).is_none() {
        let hash = history.skipped_hash(&file.url).cloned();
        history.set_note(&file.url, Some(FileNote { hash, ..history.new_note(file, FileState::Seen) }));
    }
}

/// Notes once which loaded files have left the source, so that one which comes again is seen to be a new copy. From then
/// on `after` notes each. A dated job does not list all of its files, so it cannot tell.
pub fn note_removals(history: &mut History, listing: &Listing, dates: &Dates) -> Result<()> {
    let (job, is_whole) = (history.job, dates.is_own_window() && listing.count(PassedOver::Gap) == 0);
    if history.state.knows_removals || !is_whole || job.select.is_dated() || matches!(job.policy.after, After::Keep) {
        return Ok(());
    }
    let passed_over: Vec<_> = listing.passed_over.iter().map(|(entry, _)| job.select.url(&entry.path)).collect();
    let listed = listing.candidates.iter().map(|file| &file.url).chain(&passed_over).map(String::as_str);
    history.ledger.set_removed_except(history.sink.id, history.state.id, &Vec::from_iter(listed))?;
    history.state.knows_removals = true;
    Ok(())
}

/// A sink has one history for each URL, so of two jobs that take the same file into it, the second would load nothing.
pub fn refuse_shared_files(history: &History, listing: &Listing, neighbours: Neighbours) -> Result<()> {
    if history.others().next().is_none() || history.job.policy.version.is_some() {
        return Ok(());
    }
    let is_news =
        |file: &&Candidate| history.known.deliveries.get(&file.url).is_none_or(|last| last.job != history.state.id);
    let files: Vec<_> = listing.candidates.iter().filter(is_news).collect();
    for owner in history.others() {
        // A source's dates are in braces.
        let folder = owner.source.split('{').next().unwrap_or_default();
        let mut within = files.iter().filter(|file| file.url.starts_with(folder)).peekable();
        match within.peek().map(|_| neighbours.find(owner)) {
            Some(Neighbour::Job(other)) if other.policy.version.is_none() => {
                // Working out the other's dates is the dear part.
                let recognise =
                    LazyCell::new(|| other.select.recogniser(reach(&other, &owner.state(), history.listed_at)));
                let takes = |url| other.select.may_take(url) && other.select.path(url).and_then(&*recognise).is_some();
                if let Some(file) = within.find(|file| takes(&file.url)) {
                    return Err(sharing_refusal(history, &other, file));
                }
            }
            Some(Neighbour::Broken(path))
                if owner.greatest_url.as_ref().is_some_and(|url| history.job.select.may_take(url)) =>
            {
                let cause = format!(
                    "job {} has loaded this job's files into the same sink, and {} is broken",
                    owner.name,
                    path.display()
                );
                return Err(Error::refused(
                    cause,
                    "remove that file if this job takes its place, and otherwise mend it",
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

/// The ledger cannot tell of a job that was paused before its first load, so a copy of it would take its files.
pub fn refuse_files_of_paused(history: &History, listing: &Listing, context: &Context) -> Result<()> {
    let is_first_load = history.state.totals.0 == 0 && !listing.candidates.is_empty();
    let Some(is_paused) = context.is_paused.as_ref().filter(|_| is_first_load) else { return Ok(()) };
    let urls = || listing.candidates.iter().map(|file| file.url.clone()).collect();
    let refusal = |other: &Job| check_shares_no_file(history.job, other, urls).err().filter(|_| is_paused(other));
    let mut problems = context.siblings.iter().filter_map(|other| refusal(other)).flat_map(|error| error.problems);
    problems.try_for_each(|problem| Err(Error::Refused(problem.diagnostic())))
}

/// An edit that gives the results of a query other names would load their rows a second time, beside the first.
pub fn refuse_renamed_results(history: &History, listing: &Listing) -> Result<()> {
    let (job, has_loaded) = (history.job, history.own().is_some_and(|own| own.files > 0));
    let replaces_by_key = job.sink_options.merge.as_ref().is_some_and(|merge| merge.goes_file_by_file());
    let keeps_all = job.sink_options.mode != Mode::Snapshot && !replaces_by_key && job.policy.version.is_none();
    let Some(new) = listing.candidates.first().filter(|_| job.select.has_exact_names() && has_loaded && keeps_all)
    else {
        return Ok(());
    };
    let last = history.ledger.last_url(history.sink.id, history.state.id)?.filter(|url| job.select.may_take(url));
    if last.map(|url| history.latest_of(&url)).transpose()?.iter().flatten().any(|own| own.fate == Fate::Live) {
        return Ok(());
    }
    let mut live = history.ledger.live_among(history.sink.id, Which::All)?;
    live.retain(|own| own.job == history.state.id);
    let mut urls = live.iter().map(|own| &*own.delivery.url);
    let is_its = |url: &&str| job.select.may_take(url) || job.is_for_other_params(url);
    // A command line asks for values of their own, but a new default may just as well correct the earlier one.
    let has_new_default = urls.clone().filter(is_its).all(|url| job.is_for_other_defaults(url));
    let Some(old) = urls.find(|url| if is_its(url) { has_new_default } else { job.is_query() }) else { return Ok(()) };
    let otherwise = match is_its(&old) {
        true => "run once with a --param for each value, or if the job has other parameters now, give it a [source] id",
        false => "give the job a [source] id",
    };
    let old = job.select.name(old);
    let cause = format!("the job has loaded {old}, and would now add {} beside it", new.path);
    let remedy = format!(
        "if these rows take the place of those, first unload {old} and any others like it; if not, {otherwise}"
    );
    Err(Error::Refused(Diagnostic::new(Code::Refused, cause).advise(remedy)))
}

fn sharing_refusal(history: &History, other: &Job, file: &Candidate) -> Error {
    let cause = format!("job {} takes {} into the same sink", other.name, file.path);
    // Under a new id, a job loads all of its files again.
    let (first, last) = match history.own().is_some_and(|own| own.files > 0) {
        true => ("unload this job's files, ", ", and reload those files in the other job"),
        false => ("", ""),
    };
    if history.job.is_query() {
        let remedy = format!("{first}give this job a [source] id of its own{last}");
        return Error::Refused(Diagnostic::new(Code::Refused, cause).advise(remedy));
    }
    Error::Refused(Diagnostic::new(Code::Refused, cause).advise(format!(
        "narrow one's [source] match, or remove {} if this job takes its place. If both should load the file, as for two \
         sheets of a workbook, {first}give this job a [source] id of its own{last}",
        other.path.display()
    )))
}
