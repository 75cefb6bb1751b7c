//! Lets the branches of a job, while they run side by side, fetch and decode each file once.
//!
//! Whichever branch comes to a file first does the work, and keeps the result for the others that want the file. That
//! only ever saves work: a branch that finds nothing kept, or waits too long, does the same work itself.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::OnceCell;
use tracing::debug;

use super::fetched::Fetched;
use crate::decode::{self, DecodeError, Input, Outcome, Plan, Rows};
use crate::store::Entry;
use crate::sync::lock;

/// A branch waits for one that is further behind than this. It must be more than a load's files and those fetched ahead.
const MOST_KEPT_BYTES: u64 = 64 << 20;
/// How long a branch waits for another to take its next step, before it goes on without it.
const PATIENCE: Duration = Duration::from_secs(3);

/// A file's path, and how often it has been fetched or decoded before in this look.
type Turn = (String, u32);

/// One branch's place among those that run together. The others stop waiting for it when it is dropped.
pub struct Seat {
    group: Arc<Group>,
    own: usize,
}

struct Group {
    members: Mutex<Vec<Member>>,
    changed: Condvar,
}

#[derive(Default)]
struct Member {
    /// It has ended, or has kept the others waiting.
    is_out: bool,
    /// By path. `None` until it has listed the source, and may want anything.
    wanted: Option<HashMap<String, Wanted>>,
    /// What the others keep for it.
    downloads: HashMap<Turn, Download>,
    recordings: HashMap<Turn, Recording>,
    kept_bytes: u64,
}

struct Wanted {
    /// A later change of the file would change its stamp.
    is_sure: bool,
    fetches: u32,
    decodes: u32,
}

#[derive(Clone)]
struct Download {
    stamp: String,
    size: u64,
    is_sure: bool,
    fetched: Arc<OnceCell<Fetched>>,
}

struct Recording {
    by: usize,
    fetched: Fetched,
    plan: Arc<Plan>,
    /// With their sizes.
    rows: VecDeque<(Rows, u64)>,
    /// Once it is over, the outcome if all rows were recorded.
    end: Option<Option<Outcome>>,
}

impl Member {
    /// `done` is how many turns it has had with a file.
    fn awaits(&self, (path, turn): &Turn, done: fn(&Wanted) -> u32) -> bool {
        !self.is_out && self.wanted.as_ref().is_none_or(|wanted| wanted.get(path).is_some_and(|own| done(own) <= *turn))
    }

    fn drop_unless(&mut self, keeps: impl Fn(&Turn) -> bool) {
        self.downloads.retain(|turn, _| keeps(turn));
        self.recordings.retain(|turn, _| keeps(turn));
        let rows = self.recordings.values().flat_map(|recording| &recording.rows).map(|(_, size)| size);
        self.kept_bytes = self.downloads.values().map(|download| &download.size).chain(rows).sum();
    }

    fn drop_recording(&mut self, turn: &Turn) {
        let dropped = self.recordings.remove(turn).into_iter().flat_map(|recording| recording.rows);
        self.kept_bytes -= dropped.map(|(_, size)| size).sum::<u64>();
    }

    fn leave(&mut self) {
        self.is_out = true;
        self.drop_unless(|_| false);
    }
}

impl Seat {
    /// One for each of so many branches that start together. A single one needs none.
    pub fn for_branches(count: usize) -> impl Iterator<Item = Option<Self>> {
        let members = Mutex::new(std::iter::repeat_with(Member::default).take(count).collect());
        let group = Arc::new(Group { members, changed: Condvar::new() });
        (0..count).map(move |own| (count > 1).then(|| Self { group: group.clone(), own }))
    }

    fn members(&self) -> MutexGuard<'_, Vec<Member>> {
        lock(&self.group.members)
    }

    /// Gives the lock back, and whether `is_blocked` has held for all of the [`PATIENCE`].
    fn wait<'a>(
        &self,
        members: MutexGuard<'a, Vec<Member>>,
        is_blocked: impl FnMut(&mut Vec<Member>) -> bool,
    ) -> (MutexGuard<'a, Vec<Member>>, bool) {
        let waited = self.group.changed.wait_timeout_while(members, PATIENCE, is_blocked);
        let (members, timeout) = waited.unwrap_or_else(PoisonError::into_inner);
        (members, timeout.timed_out())
    }

    /// Names the files that this branch is about to load, each with whether its stamp is sure. Only those are shared.
    pub fn announce<'e>(&self, files: impl Iterator<Item = (&'e Entry, bool)>) {
        let wanted: HashMap<_, _> =
            files.map(|(entry, is_sure)| (entry.path.clone(), Wanted { is_sure, fetches: 0, decodes: 0 })).collect();
        let own = &mut self.members()[self.own];
        own.drop_unless(|(path, _)| wanted.contains_key(path));
        own.wanted = Some(wanted);
        self.group.changed.notify_all();
    }

    /// Blocks while another branch is too far behind, and still moving.
    pub(super) fn keep_pace(&self) {
        let mut members = self.members();
        while let Some(behind) =
            (0..members.len()).find(|at| *at != self.own && members[*at].kept_bytes > MOST_KEPT_BYTES)
        {
            let (before, has_stalled);
            before = members[behind].kept_bytes;
            (members, has_stalled) = self.wait(members, |members| members[behind].kept_bytes >= before);
            if has_stalled {
                debug!("another sink is not keeping up, and reads its files alone");
                members[behind].leave();
                self.group.changed.notify_all();
            }
        }
    }

    /// Where the file's bytes are, or are to be put by whoever gets there first.
    pub(super) fn download(&self, entry: &Entry) -> Option<Arc<OnceCell<Fetched>>> {
        let mut members = self.members();
        let own = &mut members[self.own];
        let wanted = own.wanted.as_mut()?.get_mut(&entry.path)?;
        let (turn, is_sure) = ((entry.path.clone(), wanted.fetches), wanted.is_sure);
        wanted.fetches += 1;
        if let Some(kept) = own.downloads.remove(&turn) {
            own.kept_bytes -= kept.size;
            self.group.changed.notify_all();
            // Bytes that were fetched while the file could still change unseen must not be taken for its last ones.
            return (kept.stamp == entry.stamp && (kept.is_sure || !is_sure)).then_some(kept.fetched);
        }
        let new = Download { stamp: entry.stamp.clone(), size: entry.size, is_sure, fetched: Arc::default() };
        for other in members.iter_mut().filter(|other| other.awaits(&turn, |wanted| wanted.fetches)) {
            if other.downloads.insert(turn.clone(), new.clone()).is_none() {
                other.kept_bytes += new.size;
            }
        }
        Some(new.fetched)
    }

    /// Does what [`decode::decode`] does. `input` has the bytes of `fetched`.
    pub fn decode(
        &self,
        fetched: &Fetched,
        input: &Input,
        plan: &Arc<Plan>,
        out: &mut dyn FnMut(Rows) -> ControlFlow<()>,
    ) -> Result<Outcome, DecodeError> {
        let mut members = self.members();
        let own = &mut members[self.own];
        let Some(wanted) = own.wanted.as_mut().and_then(|wanted| wanted.get_mut(&fetched.entry.path)) else {
            drop(members);
            return decode::decode(input, plan, out);
        };
        let turn = (fetched.entry.path.clone(), wanted.decodes);
        wanted.decodes += 1;
        if own.recordings.get(&turn).is_some_and(|kept| kept.fetched.is_same(fetched) && kept.plan.is_same(plan, input))
        {
            drop(members);
            return self.play(&turn, input, plan, out);
        }
        own.drop_recording(&turn);
        for other in members.iter_mut().filter(|other| other.awaits(&turn, |wanted| wanted.decodes)) {
            let (by, fetched, plan) = (self.own, fetched.clone(), plan.clone());
            other.recordings.entry(turn.clone()).or_insert(Recording { by, fetched, plan, rows: [].into(), end: None });
        }
        drop(members);
        self.group.changed.notify_all();
        self.record(&turn, input, plan, out)
    }

    fn record(
        &self,
        turn: &Turn,
        input: &Input,
        plan: &Arc<Plan>,
        out: &mut dyn FnMut(Rows) -> ControlFlow<()>,
    ) -> Result<Outcome, DecodeError> {
        let for_others = |change: &dyn Fn(&mut Recording) -> u64| {
            for other in self.members().iter_mut() {
                other.kept_bytes += other.recordings.get_mut(turn).filter(|own| own.by == self.own).map_or(0, change);
            }
            self.group.changed.notify_all();
        };
        let decoded = decode::decode(input, plan, &mut |rows| {
            // The text that the rows came from is about as large again.
            let rejected: usize = rows.rejects.iter().map(|reject| 256 + reject.record.len()).sum();
            let size = (2 * rows.batch.get_array_memory_size() + rejected) as u64;
            for_others(&|recording| {
                recording.rows.push_back((rows.clone(), size));
                size
            });
            self.keep_pace();
            out(rows)
        });
        for_others(&|recording| {
            recording.end = Some(decoded.as_ref().ok().filter(|outcome| !outcome.partial).cloned());
            0
        });
        decoded
    }

    fn play(
        &self,
        turn: &Turn,
        input: &Input,
        plan: &Arc<Plan>,
        out: &mut dyn FnMut(Rows) -> ControlFlow<()>,
    ) -> Result<Outcome, DecodeError> {
        let (mut played, mut flow) = (0_usize, ControlFlow::Continue(()));
        let outcome = loop {
            let is_pending = |own: &Recording| own.rows.is_empty() && own.end.is_none();
            let (mut members, _) =
                self.wait(self.members(), |members| members[self.own].recordings.get(turn).is_some_and(is_pending));
            let own = &mut members[self.own];
            let recording = own.recordings.get_mut(turn).filter(|_| flow.is_continue());
            let (next, end) = recording.map_or((None, None), |own| (own.rows.pop_front(), Some(&mut own.end)));
            self.group.changed.notify_all();
            let Some((rows, size)) = next else {
                let outcome = end.and_then(Option::take).flatten();
                own.drop_recording(turn);
                break outcome;
            };
            own.kept_bytes -= size;
            drop(members);
            (played, flow) = (played + 1, out(rows));
        };
        match outcome {
            Some(outcome) => {
                debug!("{}: took the rows that were decoded for another sink", turn.0);
                Ok(outcome)
            }
            None if flow.is_break() => Ok(Outcome { partial: true, ..Outcome::default() }),
            // The same bytes and plan give the same batches, so it can go on where the recording ended.
            None => decode::decode(input, plan, &mut |rows| match played.checked_sub(1) {
                Some(left) => {
                    played = left;
                    ControlFlow::Continue(())
                }
                None => out(rows),
            }),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.members()[self.own].leave();
        self.group.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::schema::{Column, Schema, Type};

    /// Each branch stops after a random number of batches, or has a plan of its own.
    #[test]
    fn each_branch_gets_every_row_once_whatever_the_others_do() {
        let text: String =
            ["n".to_owned()].into_iter().chain((0..30_000).map(|n| n.to_string())).map(|n| n + "\n").collect();
        let entry = Entry::new("a.csv".into(), text.len() as u64, None, "1");
        let fetched = Fetched::in_memory(entry.clone(), Bytes::from(text));
        let options = Arc::new(decode::ReadOptions { chunk_bytes: Some(4000), ..Default::default() });
        let read = |seat: Option<&Seat>, kind, most: usize| {
            let schema = Schema { columns: vec![Column::new("n", kind)] };
            let plan = Arc::new(Plan::new(options.clone(), &schema, schema.clone(), false));
            let (scratch, mut batches) = (std::env::temp_dir(), Vec::new());
            let input = Input { name: "a.csv", blob: fetched.blob(), constants: &[], scratch: &scratch, sample: None };
            let out = &mut |rows: Rows| {
                batches.push(rows.batch);
                if batches.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let outcome = match seat {
                Some(seat) => seat.decode(&fetched, &input, &plan, out),
                None => decode::decode(&input, &plan, out),
            };
            (outcome.ok().filter(|outcome| !outcome.partial).map(|outcome| outcome.rows_read), batches)
        };
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            std::thread::scope(|scope| {
                for seat in Seat::for_branches(3) {
                    let kind = if random.u8(..4) == 0 { Type::Text } else { Type::Int };
                    let (most, entry) = (if random.bool() { usize::MAX } else { random.usize(1..20) }, &entry);
                    scope.spawn(move || {
                        seat.iter().for_each(|seat| seat.announce([(entry, true)].into_iter()));
                        assert_eq!(read(seat.as_ref(), kind, most), read(None, kind, most), "seed {seed}");
                    });
                }
            });
        }
    }

    #[test]
    fn bytes_that_were_not_sure_serve_no_branch_that_is() {
        let entry = Entry::new("a.csv".into(), 1, None, "1");
        for (first, second, is_shared) in [(true, true, true), (false, false, true), (false, true, false)] {
            let seats: Vec<_> = Seat::for_branches(2).flatten().collect();
            let [one, other] = [(0, first), (1, second)].map(|(at, is_sure)| {
                seats[at].announce([(&entry, is_sure)].into_iter());
                seats[at].download(&entry)
            });
            assert_eq!(one.zip(other).is_some_and(|(one, other)| Arc::ptr_eq(&one, &other)), is_shared);
        }
    }
}
