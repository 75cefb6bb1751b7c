//! Decides, for one key at a time, which rows a merge or a history keeps. It knows nothing of files or the log.

use std::collections::BTreeSet;

use arrow::array::BooleanBufferBuilder;
use foldhash::{HashMap, HashSet};

use super::versions::{Kind, Version};
use crate::sink::MergeOptions;
use crate::sink::merge::outranks;

/// A staged delivery.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub mark: u64,
    /// Its position among the load's deliveries. One that is only restored from has none.
    pub place: Option<usize>,
    pub is_late: bool,
}

/// When a new version holds, in microseconds, and the last delivery that had it.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub from: i64,
    pub to: Option<i64>,
    pub mark: u64,
}

/// One bit for each row of a file of the table.
pub struct Fates {
    pub dropped: BooleanBufferBuilder,
    pub closed: BooleanBufferBuilder,
    pub confirmed: BooleanBufferBuilder,
}

pub fn unset_bits(count: usize) -> BooleanBufferBuilder {
    let mut bits = BooleanBufferBuilder::new(count);
    bits.append_n(count, false);
    bits
}

pub struct Tombstone {
    pub key: u128,
    pub rank: Vec<u8>,
    pub mark: u64,
}

pub struct Outcome {
    /// One bit for each of the load's rows.
    pub kept: BooleanBufferBuilder,
    /// Of those kept rows that are not simply current from their delivery's time on.
    pub spans: HashMap<usize, Span>,
    /// For each file of the table that has a changed row.
    pub fates: HashMap<usize, Fates>,
    pub tombstones: Vec<Tombstone>,
    /// Each late source, with the mark of a delivery that has written or deleted one of its keys.
    pub touches: BTreeSet<(usize, u64)>,
    /// The table's keys, and those of them that a dump lacks.
    pub keys: u64,
    pub lacking: u64,
    /// A row or a tombstone leaves that may have hidden another delivery's.
    pub uncovers: bool,
}

pub struct Rules<'r> {
    pub options: &'r MergeOptions,
    pub sources: &'r [Source],
    /// From when each of the load's deliveries holds.
    pub times: &'r [i64],
    /// The marks of the deliveries that the load takes out.
    pub leaving: &'r HashSet<u64>,
    /// The rows of each file of the table.
    pub file_rows: &'r [usize],
    pub outcome: Outcome,
}

impl Outcome {
    pub fn new(rows: usize) -> Self {
        let (spans, fates, tombstones, touches) = Default::default();
        Self { kept: unset_bits(rows), spans, fates, tombstones, touches, keys: 0, lacking: 0, uncovers: false }
    }
}

/// Of two with the same rank, the later wins.
fn winner<'v, 'r>(versions: impl Iterator<Item = &'v Version<'r>>) -> Option<&'v Version<'r>> {
    versions.reduce(|best, next| if outranks(best.rank, next.rank) { best } else { next })
}

impl Rules<'_> {
    /// `versions` are those of one key: the load's in order, and then the table's.
    pub fn decide(&mut self, versions: &[Version]) {
        let (new, stored) = versions.split_at(versions.partition_point(Version::is_new));
        let rows = || stored.iter().filter(|own| own.kind == Kind::Current);
        // Other programs may have left several rows of one key.
        let standing = winner(rows().filter(|own| !self.leaving.contains(&own.mark)))
            .or_else(|| rows().next())
            .or_else(|| stored.iter().rfind(|own| own.kind == Kind::Tombstone));
        self.outcome.keys += u64::from(rows().next().is_some());
        if let Some(standing) = standing.filter(|own| !self.leaving.contains(&own.mark)) {
            let late = new.iter().filter(|own| self.sources[own.source].is_late);
            self.outcome.touches.extend(late.map(|own| (own.source, standing.mark)));
        }
        if self.options.keeps_history { self.history(new, stored, standing) } else { self.merge(new, stored, standing) }
    }

    /// Sets one of the bits of each current row.
    fn mark(&mut self, stored: &[Version], bits: fn(&mut Fates) -> &mut BooleanBufferBuilder) {
        for row in stored.iter().filter(|own| own.kind == Kind::Current) {
            let unset = || unset_bits(self.file_rows[row.source]);
            let fates = self.outcome.fates.entry(row.source);
            bits(fates.or_insert_with(|| Fates { dropped: unset(), closed: unset(), confirmed: unset() }))
                .set_bit(row.row, true);
        }
    }

    fn keeps_out(&self, standing: Option<&Version>, new: &Version) -> bool {
        self.options.ranks_against_table() && standing.is_some_and(|own| outranks(own.rank, new.rank))
    }

    fn leave_tombstone(&mut self, deletion: &Version) {
        let (key, mark) = (deletion.key, self.sources[deletion.source].mark);
        let tombstone = self.options.keeps_tombstones().then(|| Tombstone { key, rank: deletion.rank.to_vec(), mark });
        self.outcome.tombstones.extend(tombstone);
    }

    fn merge(&mut self, new: &[Version], stored: &[Version], standing: Option<&Version>) {
        let is_own = |version: &&Version| self.sources[version.source].place.is_some();
        let (own, leaving) =
            (winner(new.iter().filter(is_own)), standing.filter(|own| self.leaving.contains(&own.mark)));
        self.outcome.uncovers |= leaving.is_some() && own.is_none_or(|own| self.keeps_out(leaving, own));
        let best = if leaving.is_some() { winner(new.iter()) } else { own };
        match best {
            Some(best) if leaving.is_none() && self.keeps_out(standing, best) => return,
            Some(best) if best.kind == Kind::Deletion => self.leave_tombstone(best),
            Some(best) => self.outcome.kept.set_bit(best.row, true),
            None if self.options.full_dumps && !self.times.is_empty() => {
                self.outcome.lacking += u64::from(standing.is_some_and(|own| own.kind == Kind::Current));
            }
            None => return,
        }
        self.mark(stored, |fates| &mut fates.dropped);
    }

    /// The load's deliveries take their turns. `standing` is the key's current row or its tombstone.
    fn history<'v>(&mut self, new: &'v [Version], stored: &[Version], mut standing: Option<&'v Version<'v>>) {
        let (mut span, mut next_place) = (Span { from: i64::MIN, to: None, mark: 0 }, 0);
        // A key's times never go back, even where a delivery's does.
        let mut since = stored.iter().map(|own| own.since).max().unwrap_or(i64::MIN);
        let rounds = new.chunk_by(|first, next| first.source == next.source).filter_map(|round| winner(round.iter()));
        for best in rounds.map(Some).chain([None]) {
            let source = best.map(|best| self.sources[best.source]);
            let place = source.and_then(|source| source.place).unwrap_or(self.times.len());
            if self.options.full_dumps && place > next_place && standing.is_some_and(is_row) {
                since = since.max(self.times[next_place]);
                self.outcome.lacking += 1;
                self.end(standing.take(), stored, Span { to: Some(since), ..span });
            }
            next_place = place + 1;
            let Some((best, Source { mark, .. })) =
                best.zip(source).filter(|(best, _)| !self.keeps_out(standing, best))
            else {
                continue;
            };
            if best.kind == Kind::New && standing.is_some_and(|own| is_row(own) && own.digest == best.digest) {
                // A late file must be able to tell that a later one has had the row.
                span.mark = if self.options.goes_by_file_order() { mark } else { span.mark };
                continue;
            }
            if best.kind == Kind::New || standing.is_some_and(is_row) {
                since = since.max(self.times[place]);
            }
            self.end(standing.replace(best), stored, Span { to: Some(since), ..span });
            span = Span { from: since, to: None, mark };
        }
        match standing {
            Some(last) if last.kind == Kind::Deletion => self.leave_tombstone(last),
            last => self.end(last, stored, span),
        }
    }

    /// Notes what has become of a version once no later delivery can change that.
    fn end(&mut self, version: Option<&Version>, stored: &[Version], span: Span) {
        match version {
            Some(new) if new.kind == Kind::New => {
                self.outcome.kept.set_bit(new.row, true);
                let Source { mark, place, .. } = self.sources[new.source];
                if span != (Span { from: self.times[place.unwrap_or(0)], to: None, mark }) {
                    self.outcome.spans.insert(new.row, span);
                }
            }
            Some(old) if old.kind == Kind::Current && span.to.is_some() => self.mark(stored, |fates| &mut fates.closed),
            Some(old) if old.kind == Kind::Current && span.mark != 0 => self.mark(stored, |fates| &mut fates.confirmed),
            _ => {}
        }
    }
}

fn is_row(version: &Version) -> bool {
    matches!(version.kind, Kind::New | Kind::Current)
}
