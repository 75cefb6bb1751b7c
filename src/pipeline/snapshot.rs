//! Snapshot mode: the sink is the union of the files that match now.

use foldhash::HashSet;
use tracing::warn;
use xxhash_rust::xxh3::Xxh3;

use super::commit::too_few;
use super::fetch::hex;
use super::session::Session;
use super::unit::{Failure, Findings, Item, Unit};
use super::{Problem, Result, outputs};
use crate::diagnostic::{Diagnostic, some_of};
use crate::ledger::{By, FileState};
use crate::select::{Candidate, Listing, Standing};
use crate::values::counted;

const EMPTIED: &str = "a file that had rows is empty";

impl Session<'_> {
    pub fn snapshot(&mut self, listing: &Listing, due: Vec<&Candidate>) -> Result<()> {
        let matching = &listing.candidates;
        let as_listed = self.fingerprint(matching);
        // Any change may make it whole again, not only one to the files that were held.
        if self.state.shrunk_snapshot.take_if(|held| *held != as_listed).is_some() {
            self.forget_held();
            self.look_again = true;
            return Ok(());
        }
        let missing = outputs::missing(self.sink, self.ledger, &self.sink_state)?;
        let last_load = self.sink_state.last_load;
        self.replace_snapshot(listing, due, !missing.is_empty())?;
        match missing.first() {
            Some(first) if self.sink_state.last_load > last_load => {
                warn!("{} was missing, and is written again", first.path)
            }
            Some(first) if self.job.check_output && !self.look_again && !self.report.unfinished => {
                self.report
                    .failed
                    .push(Problem { file: first.path.clone(), reason: outputs::explain(self.job, &missing) });
            }
            _ => {}
        }
        Ok(())
    }

    fn fingerprint(&self, files: &[Candidate]) -> String {
        let mut hasher = Xxh3::new();
        hasher.update(self.job.settings.as_bytes());
        files.iter().for_each(|file| hasher.update(format!("{}\n{}\n", file.path, file.stamp()).as_bytes()));
        hex(hasher.digest128())
    }

    fn replace_snapshot(&mut self, listing: &Listing, due: Vec<&Candidate>, is_missing: bool) -> Result<()> {
        let matching = &listing.candidates;
        let bytes = matching.iter().map(|file| file.entry.size).sum();
        if !due.is_empty() && !self.may_load(bytes) {
            return Ok(());
        }
        let mut changed = Vec::new();
        // A file of a new name needs no fetch to tell that it is news.
        let (new, known): (Vec<_>, Vec<_>) = due.into_iter().partition(|file| {
            file.entry.size > 0
                && !file.has_checksum()
                && !self.known.deliveries.contains_key(&file.url)
                && self.known.notes.get(&file.url).is_none_or(|note| note.hash.is_none())
        });
        let mut fetches = self.source.fetch_all(known.iter().map(|file| file.entry.clone()));
        self.ledger.read_ahead(self.sink_state.id, By::Url, known.iter().map(|file| &file.url))?;
        for &file in &known {
            changed.extend(self.admit(file.clone(), fetches.next()?)?.map(|item| item.file.url));
        }
        let is_left_out = |file: &&Candidate| {
            matches!(self.standing(file), Standing::Done(FileState::Skipped | FileState::Empty | FileState::Duplicate))
                && !changed.contains(&file.url)
        };
        let emptied = matching.iter().any(|file| {
            self.standing(file) == Standing::Done(FileState::Empty) && self.known.deliveries.contains_key(&file.url)
        });
        let files: Vec<_> = matching.iter().filter(|file| !is_left_out(file)).cloned().collect();
        let lacking = [
            (emptied, EMPTIED),
            (self.hides_loaded_files(listing), "a folder that had files cannot be listed"),
            (files.is_empty(), "no file matches"),
        ];
        if !self.may_replace_snapshot(lacking.into_iter().find_map(|(applies, why)| applies.then_some(why))) {
            return Ok(());
        }
        let same_files =
            !is_missing && new.is_empty() && changed.is_empty() && files.len() == self.known.deliveries.len();
        let folder = self.snapshot_folder(&files);
        let settings = format!("{} {folder}", self.job.reading_settings);
        if same_files && *self.state.snapshot_settings.get_or_insert_with(|| settings.clone()) == settings
            || !self.may_load(bytes)
        {
            return Ok(());
        }

        let reader = self.reader()?;
        let mut units = [Unit::new(files.into_iter().map(|file| Item::new(file, None)).collect())];
        let guess = reader.guess(&mut units[0].items)?;
        let plan = reader.settle(&mut units, &Findings::default(), guess, true, &mut |position, plan| {
            self.staging(position, plan)
        })?;
        let [mut unit] = units;
        let blocks = |item: &Item| match item.failure {
            Some(Failure::Empty) => self.known.deliveries.contains_key(&item.file.url),
            _ => item.failure.is_some(),
        };
        if unit.items.iter().any(blocks) {
            unit.items.iter_mut().try_for_each(|item| self.deal_with_failure(item))?;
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
                self.deal_with_failure(item)?;
            }
            self.state.shrunk_snapshot = Some(self.fingerprint(matching));
            self.may_replace_snapshot(None);
            return Ok(self.ledger.save_job(&self.state)?);
        }
        self.commit(unit, &plan)?;
        if self.report.held.is_empty() {
            (self.state.snapshot_settings, self.state.shrunk_snapshot) = (Some(settings), None);
        }
        Ok(())
    }

    /// Why the snapshot must be held, if these files would take too many rows from it.
    fn shrinking(&self, items: &[Item], folder: &str) -> Result<Option<Diagnostic>> {
        let ((_, before), after) =
            (self.ledger.totals(self.sink_state.id)?, items.iter().map(|item| item.counts().0).sum());
        if self.job.max_shrink.allows(before, after) || !self.reloading.is_empty() || self.job.policy.version.is_some()
        {
            return Ok(None);
        }
        // In another date's folder it replaces nothing.
        let earlier = self.ledger.delivery_pages(self.sink_state.id).next().transpose()?.unwrap_or_default();
        let part = earlier.iter().find_map(|earlier| earlier.delivery.part.as_deref()).unwrap_or_default();
        if part.rsplit_once('/').map_or("", |(parent, _)| parent) != folder {
            return Ok(None);
        }
        let staying: HashSet<_> = items.iter().map(|item| &item.file.url).collect();
        let gone = earlier.iter().map(|earlier| &earlier.delivery.url).filter(|url| !staying.contains(url));
        let gone: Vec<_> = gone.map(|url| self.short_name(url)).collect();
        let without = if gone.is_empty() { String::new() } else { format!(" without {}", some_of(&gone)) };
        Ok(Some(too_few(&format!("the snapshot would go from {} to {after}{without}", counted(before, "row")))))
    }

    fn hides_loaded_files(&self, listing: &Listing) -> bool {
        listing.passed_over.iter().filter(|(entry, _)| entry.unreadable.is_some()).any(|(entry, _)| {
            let folder = self.job.select.url(&entry.path) + "/";
            self.known.deliveries.keys().any(|url| url.starts_with(&folder))
        })
    }

    /// A snapshot without one of its files would look like deleted rows.
    fn may_replace_snapshot(&self, lacking: Option<&str>) -> bool {
        let report = &self.report;
        let why = match (report.held.len(), report.files_waiting, lacking) {
            (held @ 1.., ..) => format!("{} held", counted(held, "file")),
            (_, waiting @ 1.., _) => format!("{} not complete yet", counted(waiting, "file")),
            _ if self.look_again => return false,
            _ if !report.failed.is_empty() => "a file could not be fetched or listed".to_owned(),
            (.., Some(why)) => why.to_owned(),
            _ => return true,
        };
        warn!("the snapshot keeps its previous rows: {why}");
        false
    }

    fn snapshot_folder(&self, files: &[Candidate]) -> String {
        files.iter().max_by_key(|file| file.date).map(|file| self.sink_folder(file)).unwrap_or_default()
    }
}
