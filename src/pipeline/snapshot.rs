//! Snapshot mode: the sink is the union of the files that match now.

use tracing::warn;

use super::Result;
use super::session::Session;
use super::unit::{Failure, Item, Unit};
use crate::ledger::FileState;
use crate::schema::{Schema, Survey};
use crate::select::{Candidate, Standing};
use crate::values::counted;

impl Session<'_> {
    pub fn snapshot(&mut self, matching: &[Candidate], due: Vec<Candidate>) -> Result<()> {
        let mut changed = Vec::new();
        // A file of a new name needs no fetch to tell that it is news.
        let (new, known): (Vec<_>, Vec<_>) = due.into_iter().partition(|file| {
            file.entry.size > 0
                && !file.has_checksum()
                && !self.known.deliveries.contains_key(&file.url)
                && self.known.notes.get(&file.url).is_none_or(|note| note.hash.is_none())
        });
        let mut fetches = self.source.fetch_all(known.iter().map(|file| file.entry.clone()).collect());
        for file in known {
            changed.extend(self.admit(file, fetches.next()?)?.map(|item| item.file.url));
        }
        let is_left_out = |file: &&Candidate| {
            matches!(self.standing(file), Standing::Done(FileState::Skipped | FileState::Empty | FileState::Duplicate))
        };
        let emptied = matching.iter().any(|file| {
            self.standing(file) == Standing::Done(FileState::Empty) && self.known.deliveries.contains_key(&file.url)
        });
        let files: Vec<_> = matching.iter().filter(|file| !is_left_out(file)).cloned().collect();
        if !self.may_replace_snapshot(files.is_empty(), emptied) {
            return Ok(());
        }
        let same_files = new.is_empty() && changed.is_empty() && files.len() == self.known.deliveries.len();
        let settings = format!("{} {}", self.job.reading_settings, self.snapshot_folder(&files));
        if same_files && *self.state.snapshot_settings.get_or_insert_with(|| settings.clone()) == settings {
            return Ok(());
        }

        let reader = self.reader(Schema::default())?;
        let mut units = [Unit::new(files.into_iter().map(|file| Item::new(file, None)).collect())];
        let guess = reader.guess(&mut units[0].items)?;
        let plan = reader
            .settle(&mut units, &Survey::default(), guess, true, &mut |position, plan| self.staging(position, plan))?;
        let [mut unit] = units;
        let blocks = |item: &Item| match item.failure {
            Some(Failure::Empty) => self.known.deliveries.contains_key(&item.file.url),
            _ => item.failure.is_some(),
        };
        if unit.items.iter().any(blocks) {
            unit.items.iter_mut().try_for_each(|item| self.deal_with_failure(item))?;
            self.may_replace_snapshot(false, true);
            return Ok(());
        }
        self.commit(unit, plan.schema())?;
        self.state.snapshot_settings = Some(settings);
        Ok(())
    }

    /// A snapshot without one of its files would look like deleted rows.
    fn may_replace_snapshot(&self, no_files: bool, emptied: bool) -> bool {
        let report = &self.report;
        let why = match (report.held.len(), report.files_waiting) {
            (held @ 1.., _) => format!("{} held", counted(held, "file")),
            (_, waiting @ 1..) => format!("{} not complete yet", counted(waiting, "file")),
            _ if self.look_again => return false,
            _ if !report.failed.is_empty() => "a file could not be fetched".to_owned(),
            _ if emptied => "a file that had rows is empty".to_owned(),
            _ if no_files => "no file matches".to_owned(),
            _ => return true,
        };
        warn!("the snapshot keeps its previous rows: {why}");
        false
    }

    pub fn snapshot_folder(&self, files: &[Candidate]) -> String {
        files.iter().max_by_key(|file| file.date).map(|file| self.sink_folder(file)).unwrap_or_default()
    }
}
