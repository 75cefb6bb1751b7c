//! Reads each file of a unit once, through the recipe and the checks and into the output.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;

use super::unit::{Failure, Item, Output, Plans, Transformed, count_bad_rows, count_failed_checks, reason_to_hold};
use crate::checks;
use crate::config::Transform;
use crate::context::{Error, Result};
use crate::cpu::Ordered;
use crate::decode::{self, DecodeError, Input, Outcome, ReadOptions, Reject, Rows};
use crate::diagnostic::Code;
use crate::recipe::{Layout, Recipe, Room, Run, Tally};
use crate::schema::{SharedSurveys, TableNames};
use crate::select::Candidate;
use crate::sink::SinkError;
use crate::source::{Fetched, Fetcher, SMALL_BYTES, WHOLE_BYTES};
use crate::store::StoreError;

const TASK_BYTES: usize = 256 << 10;

type Decoded = std::result::Result<(Outcome, Option<Tally>), DecodeError>;

/// What stays the same through all passes over a load's files.
pub struct Reading<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub options: Arc<ReadOptions>,
    pub transform: Option<&'a Transform>,
    /// The steps that gather rows take all files together.
    pub gathers_all: bool,
    /// The date of files that have none of their own.
    pub time: Timestamp,
    /// Read only about this many rows of each file.
    pub sample: Option<usize>,
}

impl Reading<'_> {
    /// The job's recipe, with the file's date in it.
    pub fn recipe_for(&self, file: &Candidate) -> Result<Option<Arc<Recipe>>> {
        self.transform.map(|transform| transform.at(file.date.unwrap_or(self.time))).transpose().map_err(Error::Refused)
    }
}

/// Gives the output back unless a value disproved the plans.
pub(super) fn read_all<O: Output>(
    reading: &Reading,
    items: &mut [Item],
    plans: &Plans,
    output: O,
) -> Result<Option<O>> {
    let unfetched = items.iter().filter(|item| item.failure.is_none() && item.fetched.is_none());
    let mut fetches = reading.fetcher.fetch_all(unfetched.map(|item| item.file.entry.clone()).collect::<Vec<_>>());
    let keep_bytes = items.len() == 1 || items.iter().map(|item| item.file.entry.size).sum::<u64>() <= 4 * SMALL_BYTES;
    let mut pass = Pass {
        reading,
        items,
        output: Some(output),
        queued: Vec::new(),
        queued_bytes: 0,
        decoding: Ordered::per_thread(4 << 20, 24 << 20),
        surveys: SharedSurveys::default(),
        last_seen: Arc::default(),
        last_tables: Arc::default(),
        union: None,
    };
    for index in 0..pass.items.len() {
        let item = &mut pass.items[index];
        item.written = false;
        let fetched = match item.fetched.clone() {
            _ if item.failure.is_some() => continue,
            Some(fetched) => Ok(fetched),
            None => fetches.next()?.map(Arc::new),
        };
        match fetched {
            Ok(fetched) => {
                item.fetched = item.fetched.take().or(keep_bytes.then(|| fetched.clone()));
                let plans = item.plans(plans);
                pass.read(index, fetched, plans)?;
            }
            Err(error) => item.failure = Some(Failure::Unfetched(error)),
        }
    }
    pass.drain()?;
    pass.finish_union(plans)?;
    for bad in pass.output.as_mut().map(Output::take_bad_rows).transpose()?.unwrap_or_default() {
        let is_its = |item: &&mut Item| item.file.url == bad.file.url && item.file.earlier == bad.file.earlier;
        pass.items.iter_mut().filter(is_its).for_each(|item| item.count_refused(&bad));
    }
    Ok(pass.output)
}

pub(super) fn input<'a>(file: &'a Candidate, fetched: &Fetched, scratch: &'a Path) -> Input<'a> {
    Input { name: file.name(), blob: fetched.blob(), constants: &file.groups, scratch, sample: None }
}

/// Unless the run `goes_on` to another file, it is finished here.
fn read_file(
    decode: impl FnOnce(&mut dyn FnMut(Rows) -> ControlFlow<()>) -> std::result::Result<Outcome, DecodeError>,
    plans: &Plans,
    run: &mut Option<Run>,
    goes_on: bool,
    out: &mut dyn FnMut(Rows) -> ControlFlow<()>,
) -> Decoded {
    let stopped = std::cell::Cell::new(false);
    let write = &mut |rows| stopped.set(stopped.get() || out(rows).is_break());
    let mut checking = checks::Run::new(plans.checks.clone());
    let check = &mut |rows| checking.push(rows, write);
    let decoded = decode(&mut |rows| {
        match run {
            Some(recipe) => recipe.push(rows, check),
            None => check(rows),
        }
        if stopped.get() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let mut tally =
        if goes_on { run.as_mut().map(|run| run.end_file(check)) } else { run.take().map(|run| run.finish(check)) };
    let checked = checking.finish(write);
    let mut outcome = decoded?;
    tally.iter().try_for_each(check_had_room).map_err(DecodeError::Scratch)?;
    outcome.partial |= stopped.get();
    tally.iter().for_each(|tally| count_bad_rows(&mut outcome, tally));
    count_failed_checks(&mut outcome, tally.as_mut(), checked.map_err(DecodeError::Unreadable)?);
    Ok((outcome, tally))
}

/// A recipe that could not set its rows aside has stopped for no fault of the file, which is therefore not held.
fn check_had_room(tally: &Tally) -> std::io::Result<()> {
    let hold = tally.hold.as_ref().filter(|hold| hold.reason.code == Code::StateFolder);
    hold.map_or(Ok(()), |hold| Err(std::io::Error::other(hold.reason.clone())))
}

/// A file whose rows the sink cannot hold is held like one that cannot be read.
fn unless_unfit(written: Result<()>, decoded: Decoded) -> Result<Decoded> {
    match written {
        Err(Error::Sink(SinkError::Unfit(reason))) => Ok(Err(DecodeError::Unreadable(reason))),
        written => written.map(|()| decoded),
    }
}

fn is_disproved(outcome: &Outcome, tally: &Option<Tally>) -> bool {
    outcome.disproved || tally.as_ref().is_some_and(|tally| tally.disproved)
}

/// A small file, to be decoded whole.
struct Small {
    index: usize,
    file: Candidate,
    fetched: Arc<Fetched>,
    plans: Plans,
    recipe: Option<Arc<crate::recipe::Recipe>>,
}

type Whole = (Small, Decoded, Vec<Rows>);

impl Small {
    fn decode(self, scratch: &Path) -> Whole {
        let (mut rows, mut room) = (Vec::new(), (32 * self.fetched.entry.size as usize).clamp(256 << 10, 16 << 20));
        let mut run = self
            .recipe
            .clone()
            .zip(self.plans.recipe.clone())
            .map(|(recipe, plan)| Run::new(recipe, plan, Room::new(scratch)));
        let input = input(&self.file, &self.fetched, scratch);
        let decode = |out: &mut dyn FnMut(Rows) -> ControlFlow<()>| decode::decode(&input, &self.plans.read, out);
        let decoded = read_file(decode, &self.plans, &mut run, false, &mut |next| {
            let rejected: usize =
                next.rejects.iter().map(|reject| 512 + 2 * reject.record.len() + 96 * reject.cells.len()).sum();
            room = room.saturating_sub(next.batch.get_array_memory_size() + rejected);
            rows.push(next);
            if room == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        (self, decoded, rows)
    }
}

struct Pass<'a, O> {
    reading: &'a Reading<'a>,
    items: &'a mut [Item],
    output: Option<O>,
    /// Small files for the next task.
    queued: Vec<Small>,
    queued_bytes: usize,
    decoding: Ordered<Vec<Whole>>,
    surveys: SharedSurveys,
    last_seen: Arc<Layout>,
    last_tables: Arc<Vec<TableNames>>,
    /// The run that takes all files, if the recipe gathers rows across them.
    union: Option<Run>,
}

impl<O: Output> Pass<'_, O> {
    fn read(&mut self, index: usize, fetched: Arc<Fetched>, plans: Plans) -> Result<()> {
        let (size, file) = (fetched.entry.size, &self.items[index].file);
        if size > WHOLE_BYTES || self.reading.sample.is_some() || self.reading.gathers_all {
            self.drain()?;
            return self.stream(index, &fetched, plans);
        }
        self.queued_bytes += (size as usize).max(8 << 10);
        self.queued.push(Small { index, file: file.clone(), fetched, plans, recipe: self.reading.recipe_for(file)? });
        if self.queued_bytes >= TASK_BYTES {
            self.start_queued();
        }
        while let Some(wholes) = self.decoding.pop_due() {
            wholes.into_iter().try_for_each(|whole| self.take(whole))?;
        }
        Ok(())
    }

    fn start_queued(&mut self) {
        let (queued, scratch) = (std::mem::take(&mut self.queued), self.reading.fetcher.scratch.clone());
        let decode = move || queued.into_iter().map(|small| small.decode(&scratch)).collect();
        self.decoding.push(4 * std::mem::take(&mut self.queued_bytes), decode);
    }

    fn drain(&mut self) -> Result<()> {
        if !self.queued.is_empty() {
            self.start_queued();
        }
        while let Some(wholes) = self.decoding.pop() {
            wholes.into_iter().try_for_each(|whole| self.take(whole))?;
        }
        Ok(())
    }

    fn take(&mut self, (Small { index, fetched, plans, .. }, mut decoded, rows): Whole) -> Result<()> {
        self.reading.fetcher.context.check_stop()?;
        match (&decoded, &mut self.output) {
            // It unpacked to more than its share of memory.
            (Ok((outcome, _)), _) if outcome.partial => return self.stream(index, &fetched, plans),
            (Ok((outcome, tally)), Some(output))
                if !is_disproved(outcome, tally)
                    && reason_to_hold(outcome, tally.as_ref(), self.reading.options.max_bad_rows).is_none() =>
            {
                let item = &mut self.items[index];
                item.written = !rows.is_empty();
                let written = rows.into_iter().try_for_each(|rows| output.write(&item.file, rows));
                decoded = unless_unfit(written, decoded)?;
            }
            _ => {}
        }
        self.conclude(index, &fetched, plans, decoded)
    }

    fn stream(&mut self, index: usize, fetched: &Fetched, plans: Plans) -> Result<()> {
        let (reading, item) = (self.reading, &mut self.items[index]);
        if let Some((recipe, plan)) = reading.recipe_for(&item.file)?.zip(plans.recipe.clone()) {
            self.union
                .get_or_insert_with(|| Run::new(recipe.clone(), plan, Room::new(&reading.fetcher.scratch)))
                .start_file(recipe);
        }
        // What it leaves in the steps that gather is as good as written.
        item.written = reading.gathers_all;
        let mut result = Ok(());
        let input = Input { sample: reading.sample, ..input(&item.file, fetched, &reading.fetcher.scratch) };
        let decode = |out: &mut dyn FnMut(Rows) -> ControlFlow<()>| match reading.fetcher.seat {
            Some(seat) => seat.decode(fetched, &input, &plans.read, out),
            None => decode::decode(&input, &plans.read, out),
        };
        let decoded = read_file(decode, &plans, &mut self.union, reading.gathers_all, &mut |rows| {
            item.written |= self.output.is_some();
            let write = |()| self.output.as_mut().map_or(Ok(()), |output| output.write(&item.file, rows));
            result = reading.fetcher.context.check_stop().and_then(write);
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        self.conclude(index, fetched, plans, unless_unfit(result, decoded)?)
    }

    /// The rows that were gathered from all files count as the last file's.
    fn finish_union(&mut self, plans: &Plans) -> Result<()> {
        let last = self.items.iter_mut().rfind(|item| item.failure.is_none());
        let (Some(run), Some(Item { file, read: Some((_, outcome)), transformed: Some(own), .. })) =
            (self.union.take(), last)
        else {
            return Ok(());
        };
        let mut result = Ok(());
        let write = &mut |rows| {
            if let (Ok(()), Some(output)) = (&result, &mut self.output) {
                result = output.write(file, rows);
            }
        };
        let mut checking = checks::Run::new(plans.checks.clone());
        let mut tally = run.finish(&mut |rows| checking.push(rows, write));
        check_had_room(&tally).map_err(Error::State)?;
        count_bad_rows(outcome, &tally);
        match checking.finish(write) {
            Ok(checked) => count_failed_checks(outcome, Some(&mut tally), checked),
            Err(reason) => tally.hold = Some(Reject::because(reason)),
        }
        Arc::make_mut(&mut own.seen).merge(&std::mem::take(&mut tally.seen));
        self.output.take_if(|_| tally.disproved);
        own.tally.add(tally);
        result
    }

    fn conclude(&mut self, index: usize, fetched: &Fetched, plans: Plans, decoded: Decoded) -> Result<()> {
        let (source, item) = (self.reading.fetcher, &mut self.items[index]);
        if item.read.is_none() && fetched.entry.size <= SMALL_BYTES {
            source.context.progress.done.fetch_add(fetched.entry.size, Ordering::Relaxed);
        }
        let hash = fetched.hash().and_then(|hash| source.confirm(fetched).map(|()| hash));
        // A stop breaks off a download, which is no fault of the file.
        hash.as_ref().err().map_or(Ok(()), |_| source.context.check_stop())?;
        item.failure = match (hash, decoded) {
            (Err(error), _) => Some(Failure::Unfetched(error)),
            // Under a coarse stamp, a second fetch can bring other bytes.
            (Ok(hash), _) if item.hash.as_ref().is_some_and(|first| *first != hash) => {
                Some(Failure::Unfetched(StoreError::Changed(item.file.path.clone())))
            }
            // Smaller files may still fit.
            (_, Err(error @ DecodeError::Scratch(_))) => {
                Some(Failure::Unfetched(StoreError::coded(Code::StateFolder, error.to_string())))
            }
            (Ok(hash), Err(DecodeError::Unreadable(reason))) => {
                item.hash = Some(hash);
                Some(Failure::Held(reason))
            }
            (Ok(hash), Ok((mut outcome, tally))) => {
                self.output.take_if(|_| is_disproved(&outcome, &tally));
                self.surveys.share(&mut outcome.survey);
                if outcome.tables != self.last_tables {
                    self.last_tables = outcome.tables;
                }
                outcome.tables = self.last_tables.clone();
                item.transformed = tally.zip(plans.recipe).map(|(mut tally, plan)| {
                    let seen = std::mem::take(&mut tally.seen);
                    if seen != *self.last_seen {
                        self.last_seen = Arc::new(seen);
                    }
                    Box::new(Transformed { plan, seen: self.last_seen.clone(), tally })
                });
                let empty = outcome.empty;
                (item.hash, item.read) = (Some(hash), Some((plans.read, outcome)));
                empty.then_some(Failure::Empty)
            }
        };
        Ok(())
    }
}
