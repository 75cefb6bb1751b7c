//! Append mode: each delivery once, with small files sharing a load.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::loader::Loader;
use super::staging::Staging;
use super::triage::Step;
use super::unit::{Findings, Item, Plans, Unit};
use crate::config::Duplicates;
use crate::context::Result;
use crate::select::Candidate;
use crate::sink::{Extent, Mode};
use crate::source::{Fetched, SMALL_BYTES};
use crate::store;
use crate::values::natural_order;

pub const LOAD_BYTES: u64 = 4 * SMALL_BYTES;
pub const LOAD_FILES: usize = 4096;
/// So many files of a first poll decide the types together, which bounds what is kept about them.
pub const FIRST_LOAD_FILES: usize = 20_000;
/// A backfill's first commit comes sooner, since until then it can neither resume nor give way.
const FIRST_BACKFILL_BYTES: u64 = 256 << 20;
/// With fewer files, another pass costs little.
const FEWEST_TO_FORESEE: usize = 16;

/// A job's first loads, staged and waiting for the types that all their files decide.
#[derive(Default)]
struct Pending<'a> {
    units: Vec<Unit<Staging<'a>>>,
    findings: Findings,
    plan: Option<Plans>,
    /// The hashes in them, under `duplicates = "skip"`.
    hashes: HashSet<String>,
}

type Commit<'s, 'a> = fn(&mut Loader<'s, 'a>, Unit<Staging<'a>>, &Plans) -> Result<Step>;

/// Groups files into loads.
pub struct Append<'l, 's, 'a> {
    loader: &'l mut Loader<'s, 'a>,
    commit: Commit<'s, 'a>,
    /// So many bytes of a first load's files decide its types.
    first_load_bytes: u64,
    pending: Pending<'a>,
}

impl<'l, 's, 'a> Append<'l, 's, 'a> {
    pub fn new(loader: &'l mut Loader<'s, 'a>, is_backfill: bool) -> Self {
        let first_load_bytes = if is_backfill { FIRST_BACKFILL_BYTES } else { u64::MAX };
        Self { loader, commit: Loader::commit, first_load_bytes, pending: Pending::default() }
    }

    /// For a writer among others. Each load commits before the next is staged, since theirs may change the types.
    pub fn committing_with(self, commit: Commit<'s, 'a>) -> Self {
        Self { commit, first_load_bytes: 0, ..self }
    }

    pub fn run(mut self, mut due: Vec<&Candidate>) -> Result<Step> {
        if !due.is_empty() && !self.loader.may_load(due.iter().map(|file| file.entry.size).sum()) {
            return Ok(Step::Continue);
        }
        self.defer_later_versions(&mut due);
        self.foresee(&due)?;
        let mut fetches = self.loader.source.fetcher.fetch_all(due.iter().map(|file| file.entry.clone()));
        let mut due = due.iter().copied().cloned().peekable();
        while due.peek().is_some() && !(self.pending.units.is_empty() && self.loader.gives_way()) {
            let batch = next_batch(self.loader, &mut due);
            let fetched = batch.iter().map(|_| fetches.next()).collect::<Result<Vec<_>>>()?;
            for (part, items) in self.admit(batch, fetched)? {
                let is_last = part.is_some()
                    || self.loader.setbacks.loads_singly
                    || due.peek().is_none()
                    || !self.loader.history.has_no_columns();
                if part.is_some() && self.commit_pending()? == Step::StartOver
                    || self.stage(items, is_last)? == Step::StartOver
                {
                    return Ok(Step::StartOver);
                }
            }
            if self.is_full() && self.commit_pending()? == Step::StartOver {
                return Ok(Step::StartOver);
            }
        }
        self.commit_pending()
    }

    /// The files that load, by the output file whose rows they replace, if any.
    fn admit(
        &mut self,
        batch: Vec<Candidate>,
        fetched: Vec<store::Result<Fetched>>,
    ) -> Result<BTreeMap<Option<String>, Vec<Item>>> {
        let (job, mut groups) = (self.loader.job, BTreeMap::<_, Vec<_>>::new());
        let swaps_at_once = job.sink_abilities().swaps_several_files;
        self.loader.triage().comparison().read_ahead(&batch, fetched.iter().flatten())?;
        for (file, fetched) in batch.into_iter().zip(fetched) {
            let Some(item) = self.loader.triage().admit(file, fetched)? else { continue };
            let is_twin = job.policy.duplicates == Some(Duplicates::Skip)
                && item.hash.clone().is_some_and(|hash| !self.pending.hashes.insert(hash));
            if is_twin && item.replaces.is_empty() {
                self.loader.setbacks.deferred += 1;
            } else {
                let part = item.replaces.iter().find_map(|old| old.part.clone());
                groups.entry(if swaps_at_once { part.and(Some(String::new())) } else { part }).or_default().push(item);
            }
        }
        Ok(groups)
    }

    fn is_full(&self) -> bool {
        let items = || self.pending.units.iter().flat_map(|unit| &unit.items);
        items().count() >= FIRST_LOAD_FILES
            || items().map(|item| item.file.entry.size).sum::<u64>() >= self.first_load_bytes
    }

    /// Starts a first load of many small files. Not where a file may be there for only one download.
    fn foresee(&mut self, due: &[&Candidate]) -> Result<()> {
        let is_worth_it = self.loader.history.has_no_columns()
            && (FEWEST_TO_FORESEE..=FIRST_LOAD_FILES).contains(&due.len())
            && self.loader.job.source.location.abilities().keeps_downloaded_files;
        let ends = due.first().zip(due.last()).map(|(first, last)| [*first, *last]).filter(|_| is_worth_it);
        let ends = ends.filter(|ends| ends.iter().all(|file| file.entry.size <= SMALL_BYTES));
        if let Some((plan, findings)) = ends.map(|ends| self.loader.reader()?.foresee(ends)).transpose()?.flatten() {
            (self.pending.plan, self.pending.findings) = (Some(plan), findings);
        }
        Ok(())
    }

    /// Of files with the same identity the earliest goes first, so that the later ones replace it in their turn.
    fn defer_later_versions(&mut self, due: &mut Vec<&Candidate>) {
        if self.loader.job.select.identity.is_empty() {
            return;
        }
        let mut in_order: Vec<_> = due.iter().collect();
        in_order.sort_by(|first, second| natural_order(&first.path, &second.path));
        let mut seen = HashSet::default();
        let later: HashSet<_> = in_order
            .into_iter()
            .filter(|file| !seen.insert(file.identity(&self.loader.job.select)))
            .map(|file| file.url.clone())
            .collect();
        due.retain(|file| !later.contains(&file.url));
        self.loader.setbacks.deferred += later.len();
    }

    fn stage(&mut self, mut items: Vec<Item>, is_last: bool) -> Result<Step> {
        let (reader, pending) = (self.loader.reader()?, &mut self.pending);
        let plan = match pending.plan.take() {
            Some(plan) => plan,
            None => reader.guess(&mut items)?,
        };
        let mut unit = Unit::new(items);
        if is_last {
            pending.plan = Some(plan);
            pending.units.push(unit);
            return self.commit_pending();
        }
        let position = pending.units.len();
        pending.plan =
            Some(reader.settle(std::slice::from_mut(&mut unit), &pending.findings, plan, false, &mut |_, plan| {
                self.loader.stage(position, plan)
            })?);
        unit.add_findings_to(&mut pending.findings);
        unit.set_aside()?;
        pending.units.push(unit);
        Ok(Step::Continue)
    }

    /// A reload of all that the sink has, in one load, need not keep to the types that it had.
    fn extent_of(&self, units: &[Unit<Staging>]) -> Extent {
        let ([Unit { items, .. }], Loader { job, history, .. }) = (units, &*self.loader) else { return Extent::Some };
        let is_all = job.sink_options.mode == Mode::Append
            && items.iter().all(|item| history.reloading.contains(&item.file.url))
            && items.iter().map(|item| item.replaces.len() as u64).sum::<u64>() == history.files_in_sink();
        if is_all { Extent::All } else { Extent::Some }
    }

    fn commit_pending(&mut self) -> Result<Step> {
        let Pending { mut units, plan: Some(plan), .. } = std::mem::take(&mut self.pending) else {
            return Ok(Step::Continue);
        };
        let (Loader { writer, history, .. }, extent) = (&*self.loader, self.extent_of(&units));
        let open = &mut |position, plan: &_| writer.stage(history, position, plan, extent);
        let plan = self.loader.reader()?.settle(&mut units, &Findings::default(), plan, true, open)?;
        for unit in units {
            if (self.commit)(self.loader, unit, &plan)? == Step::StartOver {
                return Ok(Step::StartOver);
            }
        }
        Ok(Step::Continue)
    }
}

/// Small files that go to the same folder, or one large file.
pub fn next_batch(loader: &Loader, due: &mut std::iter::Peekable<impl Iterator<Item = Candidate>>) -> Vec<Candidate> {
    let mut batch: Vec<_> = due.next().into_iter().collect();
    let Some((mut bytes, folder)) = batch.first().map(|first| (first.entry.size, loader.sink_folder(first))) else {
        return batch;
    };
    let alone = bytes > SMALL_BYTES || loader.setbacks.loads_singly;
    let most_bytes = LOAD_BYTES.min(loader.job.sink_abilities().most_shared_bytes);
    while let Some(file) = due.next_if(|file| {
        !alone
            && file.entry.size <= SMALL_BYTES
            && bytes + file.entry.size <= most_bytes
            && batch.len() < LOAD_FILES
            && loader.sink_folder(file) == folder
    }) {
        bytes += file.entry.size;
        batch.push(file);
    }
    batch
}
