//! Snapshot mode: the sink is the union of the files that match now.

use foldhash::HashSet;
use tracing::warn;
use xxhash_rust::xxh3::Xxh3;

use super::loader::{Loader, Step, too_few};
use super::outputs;
use super::unit::{Failure, Findings, Item, Unit};
use crate::context::Result;
use crate::diagnostic::{Diagnostic, Problem, some_of};
use crate::ledger::{By, FileState};
use crate::select::{Candidate, Listing, Standing};
use crate::source::hex;
use crate::values::counted;

const EMPTIED: &str = "a file that had rows is empty";

pub struct Snapshot<'l, 's, 'a> {
    pub loader: &'l mut Loader<'s, 'a>,
}

impl Snapshot<'_, '_, '_> {
    pub fn run(&mut self, listing: &Listing, due: Vec<&Candidate>) -> Result<()> {
        let matching = &listing.candidates;
        let as_listed = self.fingerprint(matching);
        // Any change may make it whole again, not only one to the files that were held.
        if self.loader.history.state.shrunk_snapshot.take_if(|held| *held != as_listed).is_some() {
            self.loader.history.forget_held();
            self.loader.deferred += 1;
            return Ok(());
        }
        let missing =
            outputs::missing(self.loader.writer.sink, self.loader.history.ledger, &self.loader.history.sink, None)?;
        let last_load = self.loader.history.sink.last_load;
        self.replace_snapshot(listing, due, !missing.is_empty())?;
        match missing.first() {
            Some(first) if self.loader.history.sink.last_load > last_load => {
                warn!("{} was missing, and is written again", first.path)
            }
            Some(first)
                if self.loader.job.check_output && self.loader.deferred == 0 && !self.loader.report.unfinished =>
            {
                self.loader
                    .report
                    .failed
                    .push(Problem { file: first.path.clone(), reason: outputs::explain(self.loader.job, &missing) });
            }
            _ => {}
        }
        Ok(())
    }

    fn fingerprint(&self, files: &[Candidate]) -> String {
        let mut hasher = Xxh3::new();
        hasher.update(self.loader.job.settings.as_bytes());
        files.iter().for_each(|file| hasher.update(format!("{}\n{}\n", file.path, file.stamp()).as_bytes()));
        hex(hasher.digest128())
    }

    fn replace_snapshot(&mut self, listing: &Listing, due: Vec<&Candidate>, is_missing: bool) -> Result<()> {
        let matching = &listing.candidates;
        let bytes = matching.iter().map(|file| file.entry.size).sum();
        if !due.is_empty() && !self.loader.may_load(bytes) {
            return Ok(());
        }
        let mut changed = Vec::new();
        // A file of a new name needs no fetch to tell that it is news.
        let (new, known): (Vec<_>, Vec<_>) = due.into_iter().partition(|file| {
            file.entry.size > 0
                && !file.has_checksum()
                && !self.loader.history.has_delivered(&file.url)
                && self.loader.history.known.notes.get(&file.url).is_none_or(|note| note.hash.is_none())
        });
        let mut fetches = self.loader.source.fetcher.fetch_all(known.iter().map(|file| file.entry.clone()));
        self.loader.history.ledger.read_ahead(
            self.loader.history.sink.id,
            By::Url,
            known.iter().map(|file| &file.url),
        )?;
        for &file in &known {
            changed.extend(self.loader.admit(file.clone(), fetches.next()?)?.map(|item| item.file.url));
        }
        let is_left_out = |file: &&Candidate| {
            matches!(
                self.loader.history.standing(file),
                Standing::Done(FileState::Skipped | FileState::Empty | FileState::Duplicate)
            ) && !changed.contains(&file.url)
        };
        let emptied = matching.iter().any(|file| {
            self.loader.history.standing(file) == Standing::Done(FileState::Empty)
                && self.loader.history.has_delivered(&file.url)
        });
        let files: Vec<_> = matching.iter().filter(|file| !is_left_out(file)).cloned().collect();
        let lacking = [
            (emptied, EMPTIED),
            (self.hides_loaded_files(listing)?, "a folder that had files cannot be listed"),
            (files.is_empty(), "no file matches"),
        ];
        if !self.may_replace_snapshot(lacking.into_iter().find_map(|(applies, why)| applies.then_some(why))) {
            return Ok(());
        }
        let same_files = !is_missing && new.is_empty() && changed.is_empty() && files.len() as u64 == self.totals().0;
        let folder = self.snapshot_folder(&files);
        let settings = format!("{} {folder}", self.loader.job.reading_settings);
        if same_files
            && *self.loader.history.state.snapshot_settings.get_or_insert_with(|| settings.clone()) == settings
            || !self.loader.may_load(bytes)
        {
            return Ok(());
        }

        let reader = self.loader.reader()?;
        let mut units = [Unit::new(files.into_iter().map(|file| Item::new(file, None)).collect())];
        let guess = reader.guess(&mut units[0].items)?;
        let plan = reader.settle(&mut units, &Findings::default(), guess, true, &mut |position, plan| {
            self.loader.stage(position, plan)
        })?;
        let [mut unit] = units;
        let blocks = |item: &Item| match item.failure {
            Some(Failure::Empty) => self.loader.history.has_delivered(&item.file.url),
            _ => item.failure.is_some(),
        };
        if unit.items.iter().any(blocks) {
            unit.items.iter_mut().try_for_each(|item| self.loader.deal_with_failure(item))?;
            self.may_replace_snapshot(Some(EMPTIED));
            return Ok(());
        }
        if let Some(reason) = self.shrinking(&unit.items, &folder)? {
            changed.extend(new.iter().map(|file| file.url.clone()));
            // If files have only gone, the first of those that are left stands for the snapshot.
            let first = changed.is_empty().then(|| unit.items.first().map(|item| item.file.url.clone())).flatten();
            let culprits: HashSet<_> = changed.into_iter().chain(first).collect();
            for item in unit.items.iter_mut().filter(|item| culprits.contains(&item.file.url)) {
                item.failure = Some(Failure::Held(reason.clone()));
                self.loader.deal_with_failure(item)?;
            }
            self.loader.history.state.shrunk_snapshot = Some(self.fingerprint(matching));
            self.may_replace_snapshot(None);
            return Ok(self.loader.history.ledger.save_job(&self.loader.history.state)?);
        }
        if self.loader.commit(unit, &plan)? == Step::Continue && self.loader.report.held.is_empty() {
            self.loader.history.state.lost_snapshot_rows = 0;
            (self.loader.history.state.snapshot_settings, self.loader.history.state.shrunk_snapshot) =
                (Some(settings), None);
        }
        Ok(())
    }

    /// Why the snapshot must be held, if these files would take too many rows from it.
    fn shrinking(&self, items: &[Item], folder: &str) -> Result<Option<Diagnostic>> {
        let (before, after) = (
            if self.loader.history.sink.last_load == 0 {
                self.loader.history.state.lost_snapshot_rows
            } else {
                self.totals().1
            },
            items.iter().map(|item| item.counts().0).sum(),
        );
        if self.loader.job.max_shrink.allows(before, after)
            || !self.loader.history.reloading.is_empty()
            || self.loader.job.policy.version.is_some()
        {
            return Ok(None);
        }
        // In another date's folder it replaces nothing.
        let earlier = self
            .loader
            .history
            .ledger
            .delivery_pages(self.loader.history.sink.id)
            .next()
            .transpose()?
            .unwrap_or_default();
        let part = earlier.iter().find_map(|earlier| earlier.delivery.part.as_deref()).unwrap_or_default();
        if !earlier.is_empty() && part.rsplit_once('/').map_or("", |(parent, _)| parent) != folder {
            return Ok(None);
        }
        let staying: HashSet<_> = items.iter().map(|item| &item.file.url).collect();
        let gone = earlier.iter().map(|earlier| &earlier.delivery.url).filter(|url| !staying.contains(url));
        let gone: Vec<_> = gone.map(|url| self.loader.job.select.name(url)).collect();
        let without = if gone.is_empty() { String::new() } else { format!(" without {}", some_of(&gone)) };
        Ok(Some(too_few(&format!("the snapshot would go from {} to {after}{without}", counted(before, "row")))))
    }

    /// The snapshot's files and rows.
    fn totals(&self) -> (u64, u64) {
        self.loader.history.owners.iter().fold((0, 0), |(files, rows), owner| (files + owner.files, rows + owner.rows))
    }

    fn hides_loaded_files(&self, listing: &Listing) -> Result<bool> {
        for (entry, _) in listing.passed_over.iter().filter(|(entry, _)| entry.unreadable.is_some()) {
            let folder = self.loader.job.select.url(&entry.path) + "/";
            for page in self.loader.history.ledger.delivery_pages(self.loader.history.sink.id) {
                if page?.iter().any(|loaded| loaded.delivery.url.starts_with(&folder)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// A snapshot without one of its files would look like deleted rows.
    fn may_replace_snapshot(&self, lacking: Option<&str>) -> bool {
        let report = &self.loader.report;
        let why = match (report.held.len(), report.files_waiting, lacking) {
            (held @ 1.., ..) => format!("{} held", counted(held, "file")),
            (_, waiting @ 1.., _) => format!("{} not complete yet", counted(waiting, "file")),
            _ if self.loader.deferred > 0 => return false,
            _ if !report.failed.is_empty() => "a file could not be fetched or listed".to_owned(),
            (.., Some(why)) => why.to_owned(),
            _ => return true,
        };
        warn!("the snapshot keeps its previous rows: {why}");
        false
    }

    fn snapshot_folder(&self, files: &[Candidate]) -> String {
        files.iter().max_by_key(|file| file.date).map(|file| self.loader.sink_folder(file)).unwrap_or_default()
    }
}
