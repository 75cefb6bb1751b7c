//! Snapshot mode: the sink is the union of the files that match now.

use tracing::warn;

use super::Result;
use super::session::Session;
use super::unit::{Failure, Findings, Item, Unit};
use crate::ledger::{By, FileState};
use crate::select::{Candidate, Listing, Standing};
use crate::values::counted;

const EMPTIED: &str = "a file that had rows is empty";

impl Session<'_> {
    pub fn snapshot(&mut self, listing: &Listing, due: Vec<&Candidate>) -> Result<()> {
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
        let same_files = new.is_empty() && changed.is_empty() && files.len() == self.known.deliveries.len();
        let settings = format!("{} {}", self.job.reading_settings, self.snapshot_folder(&files));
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
        self.commit(unit, &plan)?;
        if self.report.held.is_empty() {
            self.state.snapshot_settings = Some(settings);
        }
        Ok(())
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
