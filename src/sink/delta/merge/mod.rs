//! Merges a load's rows into a table's files, or adds them to its history.
//!
//! 1. Each row, new or stored, becomes a small version: its key's hash, its rank and its place. Only the files whose
//!    statistics admit the load's keys are read, and only the columns that versions are made of.
//! 2. The rules go through the versions key by key, and set a bit for each row that comes, goes or changes.
//! 3. The files with such rows are written again, and the new rows that have won get files of their own.

mod bounds;
mod gate;
mod incoming;
mod inherited;
mod rules;
mod tombstones;
mod versions;

use std::io;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use foldhash::{HashMap, HashSet};

use super::actions::Add;
use super::columns::{self, DELIVERY, TableColumn, times, with_column};
use super::commit::Files;
use super::files::{DataFile, FRESH, FileWriter};
use super::rewrite::{Edits, Rewrite};
use super::stored::StoredFile;
use crate::sink::folder::side_by_side;
use crate::sink::merge::{
    Fallback, Touch, VALID_FROM, VALID_TO, check_dump, check_order_is_sure, hold_all, no_longer_compares,
};
use crate::sink::{Delivery, Load, MergeOptions, MergedOver, Placement, Result, SinkError, Which};
use crate::sync::lock;
pub(super) use gate::Gate;
pub(super) use incoming::Incoming;
use inherited::Inherited;
use rules::{Outcome, Rules, Source, Span};
use tombstones::Tombstones;
use versions::{KeyFilter, Kind, NO_MARK, Version, Versions};

pub(super) struct Merge<'a, 'm> {
    pub rewrite: &'m Rewrite<'a, 'm>,
    pub placement: &'m Placement<'m>,
    pub all_files: &'m dyn Fn() -> Result<Vec<Add>>,
}

impl<'a> Merge<'a, '_> {
    /// `stored` are the table's files that may change.
    pub fn run(&self, incoming: &mut Incoming, stored: &[&Add], load: &mut Load, files: &mut Files<'a>) -> Result<()> {
        let (rewrite, options) = (self.rewrite, incoming.options.clone());
        if let Some(reason) = incoming.gate.unmet.as_ref().filter(|_| options.full_dumps && !load.added.is_empty()) {
            return Err(hold_all(load, reason));
        }
        incoming.gate.ordered_as_text.iter().try_for_each(|column| check_order_is_sure(column, load))?;
        // A tombstone's time has been neither given a zone nor taken from one.
        let has_zone = |column: &TableColumn| column.kind == "timestamp";
        let order_by = options.order_by.as_deref().and_then(|name| columns::find(rewrite.after, name));
        let was_otherwise = |new: &&TableColumn| {
            rewrite
                .retyped
                .iter()
                .any(|old| old.name == new.name && !old.is_untyped() && has_zone(old) != has_zone(new))
        };
        if let Some(column) = order_by.filter(was_otherwise).filter(|_| !load.tombstones.is_empty() && !load.rebuilds) {
            return Err(hold_all(load, &no_longer_compares(&column.name)));
        }
        let is_needed = !(options.full_dumps || stored.is_empty() && load.tombstones.is_empty());
        let filter = is_needed.then(|| incoming.versions.filter()).transpose()?;
        let tombstones = Tombstones::read(rewrite.folder, load, rewrite.removed, |own| {
            if options.keeps_tombstones() && is_wanted(filter.as_ref(), own.key) || rewrite.removed.contains(&own.mark)
            {
                incoming.versions.push(&own);
            }
        })?;
        let mut opened = scan(rewrite, incoming, stored, load, filter.as_ref())?;

        let sources = self.sources(incoming, load)?;
        let times = Vec::from_iter(load.added.iter().map(|new| new.valid_from.unwrap_or(load.at).as_microsecond()));
        let file_rows = Vec::from_iter(opened.iter().map(|file| file.as_ref().map_or(0, StoredFile::rows)));
        let (leaving, outcome) = (rewrite.removed, Outcome::new(incoming.rows));
        let mut rules =
            Rules { options: &options, sources: &sources, times: &times, leaving, file_rows: &file_rows, outcome };
        incoming.versions.for_keys(|versions| rules.decide(versions))?;
        let mut outcome = rules.outcome;
        self.check(&options, &outcome, incoming, load)?;
        self.placement.merged_over.iter().try_for_each(|own| self.check_leaves_no_values(own, stored, &outcome))?;

        let mut inherited = Inherited::new(incoming, rewrite.after);
        for (index, old) in stored.iter().enumerate() {
            let edits = outcome.fates.remove(&index).map(|mut fates| Edits {
                dropped: fates.dropped.finish(),
                closed: fates.closed.finish(),
                confirmed: fates.confirmed.finish(),
                time: times.first().copied().unwrap_or_default(),
                mark: sources.last().map_or(NO_MARK, |last| last.mark),
            });
            if edits.is_none() && !rewrite.may_touch(old) {
                continue;
            }
            let file = opened[index].take().map_or_else(|| rewrite.open(old), Ok)?;
            if let Some(edits) = edits.as_ref().filter(|_| !options.keeps_history) {
                inherited.add(rewrite, &file, &edits.dropped)?;
            }
            if let Some(copies) = rewrite.replace(&file, edits.as_ref())? {
                files.removed.push((*old).clone());
                files.added.extend(copies);
            }
        }
        files.added.extend(self.write_winners(incoming, &mut outcome, (&sources, &times), &inherited, load)?);
        files.others.extend(tombstones.write(rewrite.folder, load, &outcome.tombstones)?);
        Ok(())
    }

    fn staying(&self, which: Which) -> Result<Vec<Delivery>> {
        self.placement.staying.as_ref().map_or(Ok(Vec::new()), |staying| staying(which))
    }

    fn sources(&self, incoming: &Incoming, load: &Load) -> Result<Vec<Source>> {
        let restored = self.staying(Which::Ids(&Vec::from_iter(self.placement.restoring.iter().map(|(_, id)| *id))))?;
        let marks = HashMap::from_iter(restored.iter().map(|own| (Some(own.id), own.mark.unwrap_or(NO_MARK))));
        let places = HashMap::from_iter(load.added.iter().enumerate().map(|(place, new)| (load.key_of(new), place)));
        let source = |key| match places.get(key) {
            Some(&place) => {
                let Delivery { url, mark, .. } = &load.added[place];
                let is_late = self.placement.late.as_ref().is_some_and(|late| late.urls.contains(url));
                Source { mark: mark.unwrap_or(NO_MARK), place: Some(place), is_late }
            }
            None => Source { mark: marks.get(&key.earlier).copied().unwrap_or(NO_MARK), place: None, is_late: false },
        };
        Ok(incoming.sources.iter().map(source).collect())
    }

    /// Fails if the load would undo a later file's work, delete too many keys, or lose those of another delivery.
    fn check(&self, options: &MergeOptions, outcome: &Outcome, incoming: &Incoming, load: &Load) -> Result<()> {
        if let Some(late) = &self.placement.late {
            let marks = std::collections::BTreeSet::from_iter(outcome.touches.iter().map(|(_, mark)| *mark));
            let writers = self.staying(Which::Marks(&Vec::from_iter(marks)))?;
            let writers = HashMap::from_iter(writers.iter().map(|own| (own.mark, &*own.url)));
            late.check(outcome.touches.iter().filter_map(|(source, mark)| {
                Some(Touch {
                    late: &incoming.sources[*source].url,
                    writer: writers.get(&Some(*mark))?,
                    is_certain: true,
                })
            }))?;
        }
        check_dump(outcome.keys, outcome.lacking, load, self.placement)?;
        let Some(fallback) = Fallback::of(options, load, self.placement).filter(|_| outcome.uncovers) else {
            return Ok(());
        };
        let mut rows_left = HashMap::<_, u64>::default();
        for file in (self.all_files)()? {
            self.rewrite.read_marks(&self.rewrite.open(&file)?, |mark| *rows_left.entry(mark).or_default() += 1)?;
        }
        let is_overwritten = |own: &&Delivery| rows_left.get(&own.mark).copied().unwrap_or(0) < own.rows;
        fallback
            .check(&Vec::from_iter(self.staying(Which::All)?.iter().filter(is_overwritten).map(|own| own.id)), false)
    }

    /// The new rows take back those with their keys, so those do not count.
    fn check_leaves_no_values(&self, merged: &MergedOver, stored: &[&Add], outcome: &Outcome) -> Result<()> {
        let marks = |all: &[Delivery]| HashSet::from_iter(all.iter().filter_map(|own| own.mark));
        let (leaving, later, rewrite) = (marks(&merged.leaving), marks(&merged.later), self.rewrite);
        let own = rewrite.after.iter().filter(|column| merged.has_column(&column.name)).cloned();
        let columns = Vec::from_iter([TableColumn::delivery()].into_iter().chain(own));
        let fates = HashMap::from_iter(outcome.fates.iter().map(|(index, fates)| (&stored[*index].path, fates)));
        let (mut rows_left, mut has_values) = (0, false);
        for file in (self.all_files)()? {
            rewrite.read(&rewrite.open(&file)?, &columns, |first, batch| {
                let marks = batch.column(0).as_primitive::<Int64Type>().iter().enumerate();
                for (row, mark) in marks.filter_map(|(row, mark)| Some((row, mark? as u64))) {
                    rows_left += u64::from(leaving.contains(&mark));
                    has_values |= later.contains(&mark)
                        && batch.columns()[1..].iter().any(|column| column.is_valid(row))
                        && fates.get(&file.path).is_none_or(|fates| !fates.dropped.get_bit(first + row));
                }
                Ok(())
            })?;
        }
        let loaded: u64 = merged.leaving.iter().map(|old| old.rows).sum();
        if has_values && rows_left < loaded { Err(merged.refusal()) } else { Ok(()) }
    }

    fn write_winners(
        &self,
        incoming: &mut Incoming,
        outcome: &mut Outcome,
        (sources, starts): (&[Source], &[i64]),
        inherited: &Inherited,
        load: &Load,
    ) -> Result<Vec<DataFile<'a>>> {
        let (kept, keys, keeps_history) =
            (outcome.kept.finish(), incoming.sources.clone(), incoming.options.keeps_history);
        let schema = inherited.add_to(RecordBatch::new_empty(incoming.schema.clone()))?.schema();
        let mut writer = FileWriter::new(self.rewrite.folder, load.number, &schema, FRESH)?;
        incoming.read(|source, first, batch| {
            let (keep, Source { mark, place, .. }) = (kept.slice(first, batch.num_rows()), sources[source]);
            let usual = Span { from: place.map_or(0, |place| starts[place]), to: None, mark };
            let spans =
                Vec::from_iter(keep.set_indices().map(|row| *outcome.spans.get(&(first + row)).unwrap_or(&usual)));
            let finish = || {
                let marks = Int64Array::from_iter_values(spans.iter().map(|span| span.mark as i64));
                let rows =
                    with_column(&filter_record_batch(&batch, &BooleanArray::from(keep))?, DELIVERY, Arc::new(marks))?;
                if !keeps_history {
                    return Ok(rows);
                }
                let rows = with_column(&rows, VALID_FROM, times(spans.iter().map(|span| Some(span.from))))?;
                with_column(&rows, VALID_TO, times(spans.iter().map(|span| span.to)))
            };
            writer.roll()?;
            match writer.write(&keys[source], &inherited.add_to(finish().map_err(io::Error::other)?)?) {
                Err(SinkError::Unfit(why)) if place.is_some() => {
                    Err(SinkError::Hold(vec![(keys[source].url.clone(), why)]))
                }
                Err(SinkError::Unfit(why)) => Err(SinkError::CannotReplace(why)),
                written => written,
            }
        })?;
        writer.take_files()
    }
}

fn is_wanted(filter: Option<&KeyFilter>, key: u128) -> bool {
    filter.is_none_or(|filter| filter.may_have(key))
}

/// Adds the versions of the table's rows that may matter, and gives the files that have any.
fn scan(
    rewrite: &Rewrite,
    incoming: &mut Incoming,
    stored: &[&Add],
    load: &Load,
    filter: Option<&KeyFilter>,
) -> Result<Vec<Option<StoredFile>>> {
    let is_relevant = |file: &Add| incoming.may_meet(file, load) || !load.rebuilds && rewrite.may_lose_rows(file);
    // After a change of type, the statistics say nothing about the key.
    let is_key = |column: &&TableColumn| columns::find(incoming.probe.key(), &column.name).is_some();
    let has_new_key = !load.rebuilds && rewrite.retyped.iter().any(is_key);
    let relevant = Vec::from_iter(stored.iter().map(|file| has_new_key || is_relevant(file)));
    let (options, probe, versions) =
        (&*incoming.options, &incoming.probe, Mutex::<&mut Versions>::new(&mut incoming.versions));
    let own_times = [VALID_FROM, VALID_TO].into_iter().filter(|_| options.keeps_history);
    let own_times = own_times.filter_map(|name| columns::find(rewrite.after, name).cloned());
    let wanted = Vec::from_iter(probe.columns.iter().cloned().chain([TableColumn::delivery()]).chain(own_times));
    let mut opened = Vec::from_iter(stored.iter().map(|_| None));
    side_by_side(opened.iter_mut().enumerate().filter(|(source, _)| relevant[*source]), |(source, slot)| {
        let (file, mut has_any) = (rewrite.open(stored[source])?, false);
        rewrite.read(&file, &wanted, |first, batch| {
            let (marks, times) = batch.columns()[probe.columns.len()..].split_at(1);
            let marks = marks[0].as_primitive::<Int64Type>();
            let mark = |row| if marks.is_valid(row) { marks.value(row) as u64 } else { NO_MARK };
            let time = |at: usize, row| {
                let column = times.get(at).and_then(|column| column.as_primitive_opt::<TimestampMicrosecondType>());
                column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
            };
            let matters = |row, key| match !rewrite.removed.is_empty() && rewrite.removed.contains(&mark(row)) {
                true => !load.rebuilds,
                false => is_wanted(filter, key),
            };
            let mut found = Vec::new();
            probe.versions(options, &batch, matters, |row, own| {
                let kind = if time(1, row).is_some() { Kind::Closed } else { Kind::Current };
                let since = time(1, row).or(time(0, row)).unwrap_or(if options.keeps_history { i64::MIN } else { 0 });
                Version { kind, source, row: first + row, mark: mark(row), since, ..own }.write(&mut found);
            });
            has_any |= !found.is_empty();
            Ok(lock(&versions).extend(&found)?)
        })?;
        *slot = has_any.then_some(file);
        Ok(())
    })?;
    Ok(opened)
}
