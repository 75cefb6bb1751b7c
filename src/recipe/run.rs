//! A recipe at work: batches go through its steps side by side, and come out in order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::definition::{Action, Gather, Header, Keyed, Room};
use super::piece::Piece;
use super::{Layout, Plan, Recipe};
use crate::cpu::Ordered;
use crate::decode::{Reject, Rows};

/// What a recipe made of a file. Its counts hold only if the plan turns out to be the right one.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub seen: Layout,
    /// The rows called for another plan, so some were not passed on.
    pub disproved: bool,
    /// How many steps, from the first on, have been given a row.
    pub steps_reached: usize,
    /// That came out.
    pub rows: u64,
    pub filtered: u64,
    pub sent_to_error: u64,
    pub bad_rows: u64,
    pub first_bad_row: Option<Reject>,
    /// The record at which the recipe stopped, and for which the file is held.
    pub hold: Option<Reject>,
    pub counters: BTreeMap<String, u64>,
    pub warnings: BTreeSet<String>,
}

impl Tally {
    pub fn add(&mut self, later: Self) {
        self.seen.merge(&later.seen);
        self.disproved |= later.disproved;
        self.steps_reached = self.steps_reached.max(later.steps_reached);
        self.rows += later.rows;
        self.filtered += later.filtered;
        self.sent_to_error += later.sent_to_error;
        self.bad_rows += later.bad_rows;
        self.first_bad_row = self.first_bad_row.take().or(later.first_bad_row);
        self.hold = self.hold.take().or(later.hold);
        later.counters.into_iter().for_each(|(name, count)| *self.counters.entry(name).or_default() += count);
        self.warnings.extend(later.warnings);
    }
}

/// What the steps share for one file.
struct File {
    recipe: Arc<Recipe>,
    plan: Arc<Plan>,
    /// By step.
    headers: Vec<Header>,
}

enum Progress {
    Done(Box<(Option<Rows>, Tally)>),
    /// Before the step that gathers.
    Waiting(Box<Piece>, usize, Keyed),
}

impl File {
    fn new(recipe: Arc<Recipe>, plan: Arc<Plan>) -> Arc<Self> {
        Arc::new(Self { headers: recipe.steps.iter().map(|_| Header::new()).collect(), recipe, plan })
    }

    fn advance(&self, mut piece: Piece, from: usize) -> Progress {
        for (index, step) in self.recipe.steps.iter().enumerate().skip(from) {
            match &step.action {
                Action::Each(apply) => piece.step(index, step, &self.plan, apply),
                Action::WithHeader(apply) => {
                    piece.step(index, step, &self.plan, |frame| apply(frame, &self.headers[index]))
                }
                Action::Gather(gathering) => {
                    let mut keyed = Keyed::default();
                    piece.step(index, step, &self.plan, |frame| keyed = (gathering.key)(frame));
                    return Progress::Waiting(Box::new(piece), index, keyed);
                }
            }
        }
        Progress::Done(Box::new(piece.finish(&self.plan, true)))
    }

    fn awaits_header(&self) -> bool {
        let mut steps = self.recipe.steps.iter().zip(&self.headers);
        steps.any(|(step, header)| matches!(step.action, Action::WithHeader(_)) && header.get().is_none())
    }
}

/// Takes one file, or several whose rows are to be gathered together.
pub struct Run {
    file: Arc<File>,
    /// The pieces on the CPU pool, by the step that they started at: the first, or one after a step that gathers.
    tasks: BTreeMap<usize, Ordered<Progress>>,
    /// By step.
    gathers: BTreeMap<usize, Box<dyn Gather>>,
    room: Room,
    tally: Tally,
}

type Out<'a> = &'a mut dyn FnMut(Rows);

impl Run {
    pub fn new(recipe: Arc<Recipe>, plan: Arc<Plan>, room: Room) -> Self {
        let (tasks, gathers, tally) = Default::default();
        Self { file: File::new(recipe, plan), tasks, gathers, room, tally }
    }

    /// After `end_file`. The recipe may differ from the last by the file's date.
    pub fn start_file(&mut self, recipe: Arc<Recipe>) {
        self.file = File::new(recipe, self.file.plan.clone());
    }

    /// Takes rows in the plan's input schema.
    pub fn push(&mut self, rows: Rows, out: Out) {
        if self.tally.hold.is_some() {
            return;
        }
        let (file, bytes) = (self.file.clone(), rows.batch.get_array_memory_size());
        self.start(0, bytes, move || Piece::from_file(rows, &file.plan), out);
    }

    /// Sends a piece of about `bytes` through the steps `from` one on.
    fn start(&mut self, from: usize, bytes: usize, piece: impl FnOnce() -> Piece + Send + 'static, out: Out) {
        let (file, is_first) = (self.file.clone(), self.file.awaits_header());
        let work = move || file.advance(piece(), from);
        if is_first {
            return self.absorb(work(), out);
        }
        let tasks = self.tasks.entry(from).or_insert_with(|| Ordered::per_thread(2 << 20, 12 << 20));
        tasks.push(bytes.max(256 << 10), work);
        while let Some(progress) = self.tasks.get_mut(&from).and_then(Ordered::pop_due) {
            self.absorb(progress, out);
        }
    }

    fn absorb(&mut self, progress: Progress, out: Out) {
        let file = self.file.clone();
        match progress {
            _ if self.tally.hold.is_some() => {}
            Progress::Done(done) => {
                let (rows, tally) = *done;
                self.tally.add(tally);
                rows.filter(|_| !self.tally.disproved).into_iter().for_each(out);
            }
            Progress::Waiting(mut piece, index, keyed) => {
                let step = &file.recipe.steps[index];
                let Action::Gather(gathering) = &step.action else { return };
                let gather = self.gathers.entry(index).or_insert_with(|| (gathering.start)(self.room.clone()));
                piece.step(index, step, &file.plan, |frame| gather.push(frame, keyed));
                if gathering.keeps_all {
                    self.absorb(Progress::Done(Box::new(piece.finish(&file.plan, false))), out);
                } else {
                    self.start(index + 1, piece.bytes(), move || *piece, out);
                }
            }
        }
    }

    fn drain(&mut self, out: Out) {
        while let Some((_, mut tasks)) = self.tasks.pop_first() {
            std::iter::from_fn(|| tasks.pop()).for_each(|progress| self.absorb(progress, out));
        }
    }

    pub fn end_file(&mut self, out: Out) -> Tally {
        self.drain(out);
        std::mem::take(&mut self.tally)
    }

    /// Ends the last file, and passes on the rows that steps have kept back.
    pub fn finish(mut self, out: Out) -> Tally {
        self.drain(out);
        while let Some((index, mut gather)) = self.gathers.pop_first() {
            while self.tally.hold.is_none() {
                match gather.next_frame() {
                    Ok(Some(frame)) => {
                        let piece = Piece::from_gathered(frame);
                        self.start(index + 1, piece.bytes(), move || piece, out);
                    }
                    Ok(None) => break,
                    Err(reason) => {
                        let directive = Some(self.file.recipe.steps[index].text.clone());
                        self.tally.hold = Some(Reject { directive, ..Reject::because(reason) });
                    }
                }
            }
            self.drain(out);
        }
        self.tally
    }
}
