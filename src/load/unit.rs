//! The files of one load, and how each has been read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use crate::checks;
use crate::context::Result;
use crate::decode::{Format, MaxBadRows, Outcome, Plan, Rows};
use crate::diagnostic::Diagnostic;
use crate::recipe::{self, Layout, Tally};
use crate::schema::{Column, Schema, Survey, TableNames};
use crate::select::Candidate;
use crate::sink::{BadRows, Delivery};
use crate::source::{Fetched, Fetcher};
use crate::store::StoreError;

/// Where the rows of a unit go.
pub trait Output {
    fn write(&mut self, file: &Candidate, rows: Rows) -> Result<()>;

    /// After the last write: the rows that it has turned down.
    fn take_bad_rows(&mut self) -> Result<Vec<BadRows>> {
        Ok(Vec::new())
    }
}

pub enum Failure {
    Held(Diagnostic),
    Empty,
    Unfetched(StoreError),
}

/// How files are read, what the job's recipe makes of them, and how the result is checked.
#[derive(Clone)]
pub struct Plans {
    pub read: Arc<Plan>,
    pub recipe: Option<Arc<recipe::Plan>>,
    pub checks: Option<Arc<checks::Plan>>,
    /// The columns of the output that the sink gets in a wider type.
    pub widened: Arc<[Column]>,
}

impl Plans {
    /// Of the output.
    pub fn schema(&self) -> &Schema {
        self.recipe.as_ref().map_or(self.read.schema(), |recipe| recipe.schema())
    }

    pub fn arrow(&self) -> &SchemaRef {
        self.recipe.as_ref().map_or(self.read.arrow(), |recipe| recipe.arrow())
    }
}

/// What the recipe made of a file.
pub struct Transformed {
    pub plan: Arc<recipe::Plan>,
    /// Taken out of the tally, so that files can share it.
    pub seen: Arc<Layout>,
    pub tally: Tally,
}

/// A file on its way into a load.
pub struct Item {
    pub file: Candidate,
    /// Kept between passes while memory allows.
    pub fetched: Option<Arc<Fetched>>,
    pub hash: Option<String>,
    /// The deliveries whose rows it takes the place of.
    pub replaces: Vec<Delivery>,
    /// The plan that it was last read under, and what came of that. Its bad rows include the recipe's.
    pub read: Option<(Arc<Plan>, Outcome)>,
    pub transformed: Option<Box<Transformed>>,
    pub failure: Option<Failure>,
    /// The unit's output has rows of it.
    pub written: bool,
}

impl Item {
    pub fn new(file: Candidate, fetched: Option<Arc<Fetched>>) -> Self {
        let (hash, replaces, read, transformed, failure, written) = Default::default();
        Self { file, fetched, hash, replaces, read, transformed, failure, written }
    }

    /// For the `file` of an earlier delivery, which must still have the bytes that loaded.
    pub fn again(file: Candidate, delivery: &Delivery, fetcher: &Fetcher) -> Self {
        // A database may give the same rows in another order.
        let hash = (!fetcher.store.abilities().stamps_content).then(|| delivery.hash.clone());
        Self { hash, ..Self::new(file, None) }
    }

    /// Of a file that has been read and has not failed.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.read.as_ref().filter(|_| self.failure.is_none()).map(|(_, outcome)| outcome)
    }

    pub fn tables(&self) -> &[TableNames] {
        self.outcome().map_or(&[], |outcome| &outcome.tables)
    }

    pub fn tally(&self) -> Option<&Tally> {
        self.transformed.as_ref().filter(|_| self.failure.is_none()).map(|transformed| &transformed.tally)
    }

    /// The rows that it gave, and the records of it that were rejected.
    pub fn counts(&self) -> (u64, u64) {
        let (read, bad) = self.outcome().map_or((0, 0), |outcome| (outcome.rows_read, outcome.bad_rows));
        self.tally().map_or_else(|| (read - bad, bad), |tally| (tally.rows, bad + tally.sent_to_error))
    }

    pub fn count_refused(&mut self, bad: &BadRows) {
        if let Some((_, outcome)) = &mut self.read {
            outcome.bad_rows += bad.count;
            outcome.first_bad_row = outcome.first_bad_row.take().or(Some(outcome.describe(&bad.first)));
        }
        self.transformed.iter_mut().for_each(|own| own.tally.rows = own.tally.rows.saturating_sub(bad.rows_lost));
    }

    pub fn plans(&self, plans: &Plans) -> Plans {
        let read = self.outcome().map_or_else(|| plans.read.clone(), |outcome| plans.read.for_file(&outcome.survey));
        Plans { read, ..plans.clone() }
    }

    fn is_read_as(&self, plans: &Plans) -> bool {
        let runs_alike =
            |(used, plan): (&Transformed, &recipe::Plan)| !used.tally.disproved && used.plan.runs_like(plan);
        self.failure.is_some()
            || (self.read.as_ref().is_some_and(|(used, outcome)| used.reads_like(&self.plans(plans).read, outcome))
                && self.transformed.as_deref().zip(plans.recipe.as_deref()).is_none_or(runs_alike))
    }
}

/// Why a file must be held, if the plans that it was read under are the right ones.
pub fn reason_to_hold(outcome: &Outcome, tally: Option<&Tally>, limit: MaxBadRows) -> Option<Diagnostic> {
    let halted = tally.and_then(|tally| tally.hold.as_ref()).map(|reject| outcome.describe(reject));
    halted.or_else(|| outcome.too_many_bad_rows(limit))
}

pub fn count_bad_rows(outcome: &mut Outcome, tally: &Tally) {
    outcome.bad_rows += tally.bad_rows;
    let first = tally.first_bad_row.as_ref().map(|reject| outcome.describe(reject));
    outcome.first_bad_row = outcome.first_bad_row.take().or(first);
}

/// `recipe` is the tally of the recipe that made the rows, if there is one.
pub fn count_failed_checks(outcome: &mut Outcome, recipe: Option<&mut Tally>, checks: checks::Tally) {
    outcome.bad_rows += checks.bad_rows;
    recipe.into_iter().for_each(|recipe| recipe.rows = recipe.rows.saturating_sub(checks.rows_lost));
    let Some(own) = checks.first_bad_row.map(|reject| outcome.describe(&reject)) else { return };
    outcome.first_bad_row.take_if(|first| first.place.part == own.place.part && first.place.line >= own.place.line);
    outcome.first_bad_row.get_or_insert(own);
}

/// What files have shown of their columns, before and after the recipe.
#[derive(Clone, Default)]
pub struct Findings {
    pub survey: Survey,
    pub layout: Layout,
    /// Whether all files store their dates as dates, once one has been read.
    pub typed_dates: Option<bool>,
}

impl Findings {
    pub fn add(&mut self, outcome: &Outcome) {
        self.survey.merge(&outcome.survey);
        let own = outcome.detected.format.map(Format::has_typed_dates);
        self.typed_dates = self.typed_dates.into_iter().chain(own).min();
    }
}

pub struct Unit<O> {
    pub items: Vec<Item>,
    /// With the plans that it was made for. `None` until a pass has gone well.
    pub output: Option<(O, Plans)>,
}

impl<O> Unit<O> {
    pub fn new(items: Vec<Item>) -> Self {
        Self { items, output: None }
    }

    pub fn is_read_as(&self, plans: &Plans) -> bool {
        self.items.iter().all(|item| item.is_read_as(plans))
    }

    pub fn is_written_as(&self, plans: &Plans) -> bool {
        let is_clean = self.items.iter().all(|item| !(item.written && item.failure.is_some()));
        self.output.as_ref().is_some_and(|(_, used)| used.arrow() == plans.arrow() && used.widened == plans.widened)
            && is_clean
            && self.is_read_as(plans)
    }

    pub fn add_findings_to(&self, findings: &mut Findings) {
        for item in self.items.iter().filter(|item| item.failure.is_none()) {
            item.outcome().into_iter().for_each(|outcome| findings.add(outcome));
            item.transformed.iter().for_each(|transformed| findings.layout.merge(&transformed.seen));
        }
    }
}
