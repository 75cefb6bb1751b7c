//! Reads files into one output, and reads them again until the types that they were read as are the right ones.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::fetch::{Fetched, SMALL_BYTES, Source};
use super::{Error, Result};
use crate::cpu::Ordered;
use crate::decode::{self, DecodeError, Input, Outcome, Plan, ReadOptions, Rows};
use crate::schema::{Schema, SharedSurveys, Survey, unite};
use crate::select::Candidate;
use crate::sink::Delivery;
use crate::store::StoreError;

/// Up to this size a file is decoded whole on one thread, beside others, before any of its rows is written.
const WHOLE_BYTES: u64 = 1 << 20;
const TASK_BYTES: usize = 256 << 10;
const GUESS_ROWS: usize = 1000;
/// Each pass but the last widens a type or holds a file, so this is reached only by a fault.
const MOST_PASSES: usize = 50;

/// Where the rows of a unit go.
pub trait Output {
    fn write(&mut self, file: &Candidate, rows: Rows) -> Result<()>;
}

pub(super) enum Failure {
    Held(String),
    Empty,
    Unfetched(StoreError),
}

/// A file on its way into a load.
pub(super) struct Item {
    pub file: Candidate,
    /// Kept between passes while memory allows.
    pub fetched: Option<Arc<Fetched>>,
    pub hash: Option<String>,
    /// The deliveries whose rows it takes the place of.
    pub replaces: Vec<Delivery>,
    /// The plan that it was last read under, and what came of that.
    pub read: Option<(Arc<Plan>, Outcome)>,
    pub failure: Option<Failure>,
    written: bool,
}

impl Item {
    pub fn new(file: Candidate, fetched: Option<Arc<Fetched>>) -> Self {
        Self { file, fetched, hash: None, replaces: Vec::new(), read: None, failure: None, written: false }
    }

    /// Of a file that has been read and has not failed.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.read.as_ref().filter(|_| self.failure.is_none()).map(|(_, outcome)| outcome)
    }

    fn plan(&self, plan: &Arc<Plan>) -> Arc<Plan> {
        self.outcome().map_or_else(|| plan.clone(), |outcome| plan.for_file(&outcome.survey))
    }

    fn is_read_as(&self, plan: &Arc<Plan>) -> bool {
        self.failure.is_some()
            || self.read.as_ref().is_some_and(|(used, outcome)| used.reads_like(&self.plan(plan), outcome))
    }
}

/// The files of one load.
pub(super) struct Unit<O> {
    pub items: Vec<Item>,
    /// With the plan that it was made for. `None` until a pass has gone well.
    pub output: Option<(O, Arc<Plan>)>,
}

impl<O> Unit<O> {
    pub fn new(items: Vec<Item>) -> Self {
        Self { items, output: None }
    }

    fn is_read_as(&self, plan: &Arc<Plan>) -> bool {
        self.items.iter().all(|item| item.is_read_as(plan))
    }

    fn is_written_as(&self, plan: &Arc<Plan>) -> bool {
        let is_clean = self.items.iter().all(|item| !(item.written && item.failure.is_some()));
        self.output.as_ref().is_some_and(|(_, used)| used.arrow() == plan.arrow()) && is_clean && self.is_read_as(plan)
    }

    pub fn add_findings_to(&self, survey: &mut Survey) {
        self.items.iter().filter_map(Item::outcome).for_each(|outcome| survey.merge(&outcome.survey));
    }
}

pub(super) struct Reader<'a> {
    pub source: &'a Source<'a>,
    pub options: Arc<ReadOptions>,
    pub memory: Schema,
    /// Read only about this many rows of each file.
    pub sample: Option<usize>,
}

type Decoded = std::result::Result<Outcome, DecodeError>;

impl Reader<'_> {
    fn plan(&self, survey: &Survey, tentative: bool) -> Arc<Plan> {
        Arc::new(Plan::new(
            self.options.clone(),
            &self.memory,
            unite(&self.options.rules, &self.memory, survey),
            tentative,
        ))
    }

    /// A first plan from the head of the first readable file. For small files, what the job remembers is as good.
    pub fn guess(&self, items: &mut [Item]) -> Result<Arc<Plan>> {
        let blank = self.plan(&Survey::default(), true);
        let worth_a_look = |item: &&mut Item| self.memory.columns.is_empty() || item.file.entry.size > WHOLE_BYTES;
        for item in items.iter_mut().take(3).filter(worth_a_look) {
            if item.fetched.is_none() {
                item.fetched = self.source.fetch(&item.file.entry)?.ok().map(Arc::new);
            }
            let Some(fetched) = &item.fetched else { continue };
            let input = Input {
                sample: Some(self.sample.unwrap_or(GUESS_ROWS)),
                ..input(&item.file, fetched, &self.source.scratch)
            };
            if let Ok(outcome) = decode::decode(&input, &blank, &mut |_| ControlFlow::Continue(())) {
                return Ok(self.plan(&outcome.survey, true));
            }
        }
        Ok(blank)
    }

    /// Brings the units to the plan that all their values, and those of `earlier` files, call for.
    /// Only the `last` word on them can hold a file for its bad rows, since those depend on the plan.
    pub fn settle<O: Output>(
        &self,
        units: &mut [Unit<O>],
        earlier: &Survey,
        mut plan: Arc<Plan>,
        last: bool,
        open: &mut dyn FnMut(usize, &Plan) -> Result<O>,
    ) -> Result<Arc<Plan>> {
        let called_for = |units: &[Unit<O>]| {
            let mut survey = earlier.clone();
            units.iter().for_each(|unit| unit.add_findings_to(&mut survey));
            self.plan(&survey, false)
        };
        for _ in 0..MOST_PASSES {
            for (index, unit) in units.iter_mut().enumerate().filter(|(_, unit)| !unit.is_written_as(&plan)) {
                unit.output = None;
                let output = self.pass(&mut unit.items, &plan, open(index, &plan)?)?;
                unit.output = output.map(|output| (output, plan.clone()));
            }
            plan = called_for(units);
            if last && units.iter().all(|unit| unit.is_read_as(&plan)) && self.hold_for_bad_rows(units) {
                plan = called_for(units);
            }
            if units.iter().all(|unit| unit.is_written_as(&plan)) {
                return Ok(plan);
            }
        }
        Err(Error::Refused("the column types do not settle; declare them in [columns]".into()))
    }

    fn hold_for_bad_rows<O>(&self, units: &mut [Unit<O>]) -> bool {
        let mut any = false;
        for item in units.iter_mut().flat_map(|unit| &mut unit.items) {
            if let Some(reason) =
                item.outcome().and_then(|outcome| outcome.too_many_bad_rows(self.options.max_bad_rows))
            {
                (item.failure, any) = (Some(Failure::Held(reason)), true);
            }
        }
        any
    }

    /// Reads every file once. Gives the output back unless a value disproved the plan.
    fn pass<O: Output>(&self, items: &mut [Item], plan: &Arc<Plan>, output: O) -> Result<Option<O>> {
        let unfetched = items.iter().filter(|item| item.failure.is_none() && item.fetched.is_none());
        let mut fetches = self.source.fetch_all(unfetched.map(|item| item.file.entry.clone()).collect::<Vec<_>>());
        let keep_bytes =
            items.len() == 1 || items.iter().map(|item| item.file.entry.size).sum::<u64>() <= 4 * SMALL_BYTES;
        let mut pass = Pass {
            reader: self,
            items,
            output: Some(output),
            queued: Vec::new(),
            queued_bytes: 0,
            decoding: Ordered::per_thread(4 << 20, 24 << 20),
            surveys: SharedSurveys::default(),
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
                    let plan = item.plan(plan);
                    pass.read(index, fetched, plan)?;
                }
                Err(error) => item.failure = Some(Failure::Unfetched(error)),
            }
        }
        pass.drain()?;
        Ok(pass.output)
    }
}

fn input<'a>(file: &'a Candidate, fetched: &Fetched, scratch: &'a std::path::Path) -> Input<'a> {
    Input { name: file.name(), blob: fetched.blob(), constants: &file.groups, scratch, sample: None }
}

/// A small file, decoded whole.
struct Whole {
    index: usize,
    fetched: Arc<Fetched>,
    plan: Arc<Plan>,
    decoded: Decoded,
    rows: Vec<Rows>,
}

impl Whole {
    fn decode(
        index: usize,
        file: &Candidate,
        fetched: Arc<Fetched>,
        plan: Arc<Plan>,
        scratch: &std::path::Path,
    ) -> Self {
        let (mut rows, mut room) = (Vec::new(), (32 * fetched.entry.size as usize).clamp(256 << 10, 16 << 20));
        let decoded = decode::decode(&input(file, &fetched, scratch), &plan, &mut |next| {
            let rejected: usize = next.rejects.iter().map(|reject| 256 + reject.record.len()).sum();
            room = room.saturating_sub(next.batch.get_array_memory_size() + rejected);
            rows.push(next);
            if room == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        Self { index, fetched, plan, decoded, rows }
    }
}

struct Pass<'a, O> {
    reader: &'a Reader<'a>,
    items: &'a mut [Item],
    output: Option<O>,
    /// Small files for the next task.
    queued: Vec<(usize, Candidate, Arc<Fetched>, Arc<Plan>)>,
    queued_bytes: usize,
    decoding: Ordered<Vec<Whole>>,
    surveys: SharedSurveys,
}

impl<O: Output> Pass<'_, O> {
    fn read(&mut self, index: usize, fetched: Arc<Fetched>, plan: Arc<Plan>) -> Result<()> {
        let size = fetched.entry.size;
        if size > WHOLE_BYTES || self.reader.sample.is_some() {
            self.drain()?;
            return self.stream(index, &fetched, plan);
        }
        self.queued_bytes += (size as usize).max(8 << 10);
        self.queued.push((index, self.items[index].file.clone(), fetched, plan));
        if self.queued_bytes >= TASK_BYTES {
            self.start_queued();
        }
        while let Some(wholes) = self.decoding.pop_due() {
            wholes.into_iter().try_for_each(|whole| self.take(whole))?;
        }
        Ok(())
    }

    fn start_queued(&mut self) {
        let (queued, scratch) = (std::mem::take(&mut self.queued), self.reader.source.scratch.clone());
        let decode = move || {
            queued
                .into_iter()
                .map(|(index, file, fetched, plan)| Whole::decode(index, &file, fetched, plan, &scratch))
                .collect()
        };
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

    fn take(&mut self, Whole { index, fetched, plan, decoded, rows }: Whole) -> Result<()> {
        self.reader.source.context.check_stop()?;
        match (&decoded, &mut self.output) {
            // It unpacked to more than its share of memory.
            (Ok(outcome), _) if outcome.partial => return self.stream(index, &fetched, plan),
            (Ok(outcome), Some(output))
                if !outcome.disproved && outcome.too_many_bad_rows(plan.options().max_bad_rows).is_none() =>
            {
                let item = &mut self.items[index];
                item.written = !rows.is_empty();
                rows.into_iter().try_for_each(|rows| output.write(&item.file, rows))?;
            }
            _ => {}
        }
        self.conclude(index, &fetched, plan, decoded)
    }

    fn stream(&mut self, index: usize, fetched: &Fetched, plan: Arc<Plan>) -> Result<()> {
        let (source, item) = (self.reader.source, &mut self.items[index]);
        let mut result = Ok(());
        let input = Input { sample: self.reader.sample, ..input(&item.file, fetched, &source.scratch) };
        let decoded = decode::decode(&input, &plan, &mut |rows| {
            item.written = self.output.is_some();
            result = source
                .context
                .check_stop()
                .and_then(|()| self.output.as_mut().map_or(Ok(()), |output| output.write(&item.file, rows)));
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        result?;
        self.conclude(index, fetched, plan, decoded)
    }

    fn conclude(&mut self, index: usize, fetched: &Fetched, plan: Arc<Plan>, decoded: Decoded) -> Result<()> {
        let (source, item) = (self.reader.source, &mut self.items[index]);
        if item.read.is_none() && fetched.entry.size <= SMALL_BYTES {
            source.context.progress.done.fetch_add(fetched.entry.size, Ordering::Relaxed);
        }
        let hash = fetched.hash().and_then(|hash| source.confirm(fetched).map(|()| hash));
        item.failure = match (hash, decoded) {
            (Err(error), _) => Some(Failure::Unfetched(error)),
            // Under a coarse stamp, a second fetch can bring other bytes.
            (Ok(hash), _) if item.hash.as_ref().is_some_and(|first| *first != hash) => {
                Some(Failure::Unfetched(StoreError::Changed(item.file.path.clone())))
            }
            (_, Err(DecodeError::Scratch(error))) => return Err(Error::State(error)),
            (Ok(hash), Err(DecodeError::Unreadable(reason))) => {
                item.hash = Some(hash);
                Some(Failure::Held(reason))
            }
            (Ok(hash), Ok(mut outcome)) => {
                self.surveys.share(&mut outcome.survey);
                self.output.take_if(|_| outcome.disproved);
                let empty = outcome.empty;
                (item.hash, item.read) = (Some(hash), Some((plan, outcome)));
                empty.then_some(Failure::Empty)
            }
        };
        Ok(())
    }
}
