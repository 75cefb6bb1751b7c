//! A recipe at work: batches go through its steps side by side, and come out in order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::definition::{Action, Gather, Header};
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
    Waiting(Box<Piece>, usize),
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
                Action::Gather(_) => return Progress::Waiting(Box::new(piece), index),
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
    tasks: Ordered<Progress>,
    /// By step.
    gathers: BTreeMap<usize, Box<dyn Gather>>,
    tally: Tally,
}

type Out<'a> = &'a mut dyn FnMut(Rows);

impl Run {
    pub fn new(recipe: Arc<Recipe>, plan: Arc<Plan>) -> Self {
        let (file, tasks) = (File::new(recipe, plan), Ordered::per_thread(2 << 20, 12 << 20));
        Self { file, tasks, gathers: BTreeMap::new(), tally: Tally::default() }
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
        let is_first = file.awaits_header();
        let work = move || file.advance(Piece::from_file(rows, &file.plan), 0);
        if is_first {
            return self.absorb(work(), out);
        }
        self.tasks.push(bytes.max(256 << 10), work);
        while let Some(progress) = self.tasks.pop_due() {
            self.absorb(progress, out);
        }
    }

    fn absorb(&mut self, mut progress: Progress, out: Out) {
        let file = self.file.clone();
        while self.tally.hold.is_none() {
            progress = match progress {
                Progress::Done(done) => {
                    let (rows, tally) = *done;
                    self.tally.add(tally);
                    return rows.filter(|_| !self.tally.disproved).into_iter().for_each(out);
                }
                Progress::Waiting(mut piece, index) => {
                    let step = &file.recipe.steps[index];
                    let Action::Gather(start) = &step.action else { return };
                    let gather = self.gathers.entry(index).or_insert_with(start);
                    piece.step(index, step, &file.plan, |frame| gather.push(frame));
                    if gather.keeps_all() {
                        Progress::Done(Box::new(piece.finish(&file.plan, false)))
                    } else {
                        file.advance(*piece, index + 1)
                    }
                }
            }
        }
    }

    pub fn end_file(&mut self, out: Out) -> Tally {
        while let Some(progress) = self.tasks.pop() {
            self.absorb(progress, out);
        }
        std::mem::take(&mut self.tally)
    }

    /// Ends the last file, and passes on the rows that steps have kept back.
    pub fn finish(mut self, out: Out) -> Tally {
        self.tally = self.end_file(out);
        while let Some((index, mut gather)) = self.gathers.pop_first() {
            while let Some(frame) = gather.next_frame().filter(|_| self.tally.hold.is_none()) {
                self.absorb(self.file.advance(Piece::from_gathered(frame), index + 1), out);
            }
        }
        self.tally
    }
}
