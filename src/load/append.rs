//! Append mode: each delivery once, with small files sharing a load.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::commit::Staging;
use super::fetch::{Fetched, SMALL_BYTES};
use super::session::Session;
use super::triage::Verdict;
use super::unit::{Failure, Findings, Item, Plans, Unit};
use super::{Error, Request, Result};
use crate::config::Duplicates;
use crate::ledger::KeptFor;
use crate::select::{Candidate, natural_order};
use crate::sink::Format;

pub(super) const LOAD_BYTES: u64 = 4 * SMALL_BYTES;
/// A row takes two bytes or more, so files that fit in a sheet also fit in it together, unless they are packed.
const SHEET_BYTES: u64 = 2_000_000;
pub(super) const LOAD_FILES: usize = 4096;
/// So many files of a first poll decide the types together, which bounds what is kept about them.
pub(super) const FIRST_LOAD_FILES: usize = 20_000;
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

impl<'a> Session<'a> {
    pub fn append(&mut self, mut due: Vec<&Candidate>, request: Request) -> Result<()> {
        if !due.is_empty() && !self.may_load(due.iter().map(|file| file.entry.size).sum()) {
            return Ok(());
        }
        self.put_off_later_versions(&mut due);
        let mut pending = self.foresee(&due)?;
        let mut fetches = self.source.fetch_all(due.iter().map(|file| file.entry.clone()));
        // A plain folder swaps one output file at a time.
        let swaps_at_once = self.job.sink_abilities().swaps_several_files;
        let mut due = due.iter().copied().cloned().peekable();
        while due.peek().is_some() && !(pending.units.is_empty() && self.gives_way()) {
            // By the output file whose rows they replace, if any.
            let mut groups = BTreeMap::<Option<String>, Vec<Item>>::new();
            let batch = self.next_batch(&mut due);
            let fetched = batch.iter().map(|_| fetches.next()).collect::<Result<Vec<_>>>()?;
            self.read_ahead(&batch, fetched.iter().flatten())?;
            for (file, fetched) in batch.into_iter().zip(fetched) {
                let Some(item) = self.admit(file, fetched)? else { continue };
                let is_twin = self.job.policy.duplicates == Some(Duplicates::Skip)
                    && item.hash.clone().is_some_and(|hash| !pending.hashes.insert(hash));
                if is_twin && item.replaces.is_empty() {
                    self.look_again = true;
                } else {
                    let part = item.replaces.iter().find_map(|old| old.part.clone());
                    groups
                        .entry(if swaps_at_once { part.and(Some(String::new())) } else { part })
                        .or_default()
                        .push(item);
                }
            }
            for (part, items) in groups {
                let is_last = part.is_some()
                    || self.loads_singly
                    || due.peek().is_none()
                    || !self.memory.schema.columns.is_empty();
                if part.is_some() {
                    self.commit_pending(&mut pending)?;
                }
                self.stage(&mut pending, items, is_last)?;
            }
            let bytes =
                || pending.units.iter().flat_map(|unit| &unit.items).map(|item| item.file.entry.size).sum::<u64>();
            if pending.units.iter().map(|unit| unit.items.len()).sum::<usize>() >= FIRST_LOAD_FILES
                || request.dates.is_some() && bytes() >= FIRST_BACKFILL_BYTES
            {
                self.commit_pending(&mut pending)?;
            }
        }
        self.commit_pending(&mut pending)
    }

    /// Starts a first load of many small files. Not on FTP or SFTP, where a file may be there for only one download.
    fn foresee(&self, due: &[&Candidate]) -> Result<Pending<'a>> {
        let location = &self.job.source.location;
        let is_worth_it = self.memory.schema.columns.is_empty()
            && (FEWEST_TO_FORESEE..=FIRST_LOAD_FILES).contains(&due.len())
            && location.abilities().keeps_downloaded_files;
        let ends = due.first().zip(due.last()).map(|(first, last)| [*first, *last]).filter(|_| is_worth_it);
        let ends = ends.filter(|ends| ends.iter().all(|file| file.entry.size <= SMALL_BYTES));
        let found = ends.map(|ends| self.reader()?.foresee(ends)).transpose()?.flatten();
        Ok(found
            .map(|(plan, findings)| Pending { plan: Some(plan), findings, ..Pending::default() })
            .unwrap_or_default())
    }

    /// Of files with the same identity the earliest goes first, so that the later ones replace it in their turn.
    fn put_off_later_versions(&mut self, due: &mut Vec<&Candidate>) {
        if self.job.select.identity.is_empty() {
            return;
        }
        let mut in_order: Vec<_> = due.iter().collect();
        in_order.sort_by(|first, second| natural_order(&first.path, &second.path));
        let mut seen = HashSet::default();
        let later: HashSet<_> = in_order
            .into_iter()
            .filter(|file| !seen.insert(file.identity(&self.job.select)))
            .map(|file| file.url.clone())
            .collect();
        due.retain(|file| !later.contains(&file.url));
        self.put_off += later.len();
    }

    /// Small files that go to the same folder, or one large file.
    pub fn next_batch(&self, due: &mut std::iter::Peekable<impl Iterator<Item = Candidate>>) -> Vec<Candidate> {
        let mut batch: Vec<_> = due.next().into_iter().collect();
        let Some((mut bytes, folder)) = batch.first().map(|first| (first.entry.size, self.sink_folder(first))) else {
            return batch;
        };
        let alone = bytes > SMALL_BYTES || self.loads_singly;
        let most_bytes = if self.job.sink_options.format == Format::Xlsx { SHEET_BYTES } else { LOAD_BYTES };
        while let Some(file) = due.next_if(|file| {
            !alone
                && file.entry.size <= SMALL_BYTES
                && bytes + file.entry.size <= most_bytes
                && batch.len() < LOAD_FILES
                && self.sink_folder(file) == folder
        }) {
            bytes += file.entry.size;
            batch.push(file);
        }
        batch
    }

    /// The file as an item to load, unless it needs no loading or cannot have it.
    pub fn admit(&mut self, file: Candidate, fetched: crate::store::Result<Fetched>) -> Result<Option<Item>> {
        let judged = fetched.map_err(Error::Source).and_then(|fetched| {
            let verdict = self.triage(&file, &fetched)?;
            let is_wanted_now = !matches!(verdict, Verdict::Load(_))
                || self.job.policy.duplicates == Some(Duplicates::Skip)
                || self.job.policy.keep_versions.is_some();
            let hash = is_wanted_now
                .then(|| fetched.hash().and_then(|hash| self.source.confirm(&fetched).map(|()| hash)))
                .transpose()?;
            Ok((Arc::new(fetched), verdict, hash))
        });
        let mut item = Item::new(file, None);
        match judged {
            Ok((fetched, verdict, hash)) => {
                (item.fetched, item.hash) = (Some(fetched), hash);
                match verdict {
                    Verdict::Load(replaces) => {
                        item.replaces = replaces;
                        if self.job.policy.keep_versions.is_some() {
                            self.keep(&mut item, KeptFor::Replay)?;
                        }
                        if item.failure.is_none() {
                            return Ok(Some(item));
                        }
                    }
                    Verdict::Hold(reason) => item.failure = Some(Failure::Held(reason)),
                    Verdict::Note(state, reason) => self.pass_over(&item, state, reason),
                }
            }
            Err(Error::Source(error)) => item.failure = Some(Failure::Unfetched(error)),
            Err(error) => return Err(error),
        }
        self.deal_with_failure(&mut item)?;
        Ok(None)
    }

    fn stage(&mut self, pending: &mut Pending<'a>, mut items: Vec<Item>, is_last: bool) -> Result<()> {
        let reader = self.reader()?;
        let plan = match pending.plan.take() {
            Some(plan) => plan,
            None => reader.guess(&mut items)?,
        };
        let mut unit = Unit::new(items);
        if is_last {
            pending.plan = Some(plan);
            pending.units.push(unit);
            return self.commit_pending(pending);
        }
        let position = pending.units.len();
        pending.plan =
            Some(reader.settle(std::slice::from_mut(&mut unit), &pending.findings, plan, false, &mut |_, plan| {
                self.staging(position, plan)
            })?);
        unit.add_findings_to(&mut pending.findings);
        unit.items.iter_mut().for_each(|item| item.fetched = None);
        unit.output.iter_mut().try_for_each(|(staging, _)| staging.seal())?;
        pending.units.push(unit);
        Ok(())
    }

    fn commit_pending(&mut self, pending: &mut Pending<'a>) -> Result<()> {
        let Pending { mut units, plan: Some(plan), .. } = std::mem::take(pending) else { return Ok(()) };
        let plan = self
            .reader()?
            .settle(&mut units, &Findings::default(), plan, true, &mut |position, plan| self.staging(position, plan))?;
        units.into_iter().try_for_each(|unit| self.commit(unit, &plan))
    }
}
