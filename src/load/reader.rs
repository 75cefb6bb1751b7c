//! Reads files into one output, and reads them again until the types that they were read as are the right ones.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;

use super::column_checks::{ColumnChecks, Judged};
use super::pass::{self, Reading};
use super::unchecked::Unchecked;
use super::unit::{Failure, Findings, Item, Output, Plans, Unit, reason_to_hold};
use crate::checks::{self, Checks, Provenance};
use crate::config::{Job, Transform};
use crate::context::{Error, Result};
use crate::decode::{self, Input, Plan, Rows};
use crate::diagnostic::Diagnostic;
use crate::history::History;
use crate::recipe::{self, Inputs, Layout, Recipe, Run};
use crate::schema::{Column, ColumnHistory, Tracker, Type, name_key, unite};
use crate::select::Candidate;
use crate::sink::{Memory, Mode, RecipeMemory, Remembered, Sink};
use crate::source::{Fetcher, Source, WHOLE_BYTES};

const GUESS_ROWS: usize = 1000;
/// Each pass but the last widens a type, finds a step's columns or holds a file, so this is reached only by a fault.
const MOST_PASSES: usize = 50;

pub struct Reader<'a> {
    job: &'a Job,
    pub reading: Reading<'a>,
    remembered: Remembered,
    remembered_layout: Option<Layout>,
    /// Of this job's files.
    history: ColumnHistory,
    /// The time of the recipe's clock.
    now: Timestamp,
    /// The keys of the columns that the sink has as text.
    text_columns: Vec<String>,
}

impl<'a> Reader<'a> {
    /// `time` is the run's logical time, and `now` the time of the recipe's clock.
    pub fn new(
        job: &'a Job,
        fetcher: &'a Fetcher,
        remembered: &Remembered,
        time: Timestamp,
        now: Timestamp,
    ) -> Result<Self> {
        if let Some((name, _)) = job.awaited_tables().next() {
            return Err(Error::Bug(format!("the table {name} has not been fetched")));
        }
        let transform = job.transform.as_ref();
        let gathers_all = job.sink_options.mode == Mode::Snapshot && transform.is_some_and(|own| own.recipe.gathers());
        let mut history = remembered.own.history.clone().unwrap_or_default();
        // Records from before there were histories have the names that steps found only in their layout.
        if let Some((transform, layout)) = transform.zip(remembered.own.layout_under(&job.reading_settings)) {
            transform.recipe.found_by_statement(layout).for_each(|(step, names)| history.add_found(step, names));
        }
        // A snapshot reads all of its files each time, so they alone decide the types.
        let remembered =
            if job.sink_options.mode == Mode::Snapshot { Remembered::default() } else { remembered.clone() };
        Ok(Self {
            job,
            reading: Reading { fetcher, options: job.read_options()?, transform, gathers_all, time, sample: None },
            remembered_layout: remembered.own.layout_under(&job.reading_settings).cloned(),
            remembered,
            history,
            now,
            text_columns: Vec::new(),
        })
    }

    pub fn for_load(source: Source<'a>, history: &History, sink: &dyn Sink) -> Result<Self> {
        Self::remembering(&history.columns, source, history, sink)
    }

    /// For a load that starts from these `columns` in place of the history's.
    pub fn remembering(columns: &Remembered, source: Source<'a>, history: &History, sink: &dyn Sink) -> Result<Self> {
        let mut reader = Self::new(source.job, source.fetcher, columns, source.time, history.opened_at)?;
        history.state.columns.iter().for_each(|kept| reader.history.recall(kept));
        // A recipe computes with the inferred types, so it keeps them.
        if reader.reading.transform.is_none() {
            reader.text_columns = sink.text_columns()?.iter().map(|name| name_key(name)).collect();
        }
        Ok(reader)
    }

    /// What the job remembers once these files have loaded under `plans`.
    pub fn memory_after<'i>(&self, plans: &Plans, items: impl Iterator<Item = &'i Item>) -> Memory {
        let settings = self.job.reading_settings.clone();
        let recipe = plans.recipe.as_ref().map(|plan| RecipeMemory { settings, layout: plan.layout().clone() });
        let mut tracker = Tracker::new(&self.history, &self.reading.options.rules);
        items.flat_map(Item::tables).for_each(|table| tracker.add(table));
        let mut history = tracker.finish();
        if let Some((transform, plan)) = self.reading.transform.zip(plans.recipe.as_ref()) {
            transform.recipe.found_by_statement(plan.layout()).for_each(|(step, names)| history.add_found(step, names));
            history.found.retain(|step, _| transform.recipe.statements().any(|(_, text)| text == step));
        }
        Memory { schema: plans.read.learnt_schema(), recipe, history: Some(history), widened: plans.widened.to_vec() }
    }

    fn plans(&self, findings: &Findings, tentative: bool) -> Plans {
        let rules = &self.reading.options.rules;
        let mut memory = self.remembered.to_read(self.reading.transform.is_some());
        // A merge would overwrite with nulls the columns that only other jobs' files have.
        let (own, is_keyed) = (self.remembered.own.schema.columns.len(), self.job.sink_options.mode.is_keyed());
        if is_keyed && memory.columns.len() > own && !findings.survey.columns().is_empty() {
            let others = memory.to_mut().columns.split_off(own);
            memory
                .to_mut()
                .columns
                .extend(others.into_iter().filter(|other| findings.survey.get(&other.name).is_some()));
        }
        let (mut schema, mut fixed) = (unite(rules, &memory, &findings.survey), Vec::new());
        let is_declared =
            |name: &str| rules.declared.iter().any(|own| own.kind.is_some() && name_key(&own.name) == name_key(name));
        for (index, column) in schema.columns.iter_mut().enumerate().filter(|_| !self.text_columns.is_empty()) {
            let is_spelled = !matches!(column.kind, Type::Bytes | Type::Json);
            if is_spelled && self.text_columns.contains(&name_key(&column.name)) && !is_declared(&column.name) {
                *column = Column::new(&column.name, Type::Text);
                fixed.push(index);
            }
        }
        let mut inputs = Inputs::default();
        if let Some(Transform { recipe, .. }) = self.reading.transform.filter(|_| rules.infer) {
            inputs = recipe.plan_inputs(&mut schema, &rules.spelling, findings.typed_dates, |name| !is_declared(name));
            fixed.clone_from(&inputs.fixed);
        }
        let spelled = inputs.spelled();
        let recipe = self.reading.transform.map(|_| {
            let mut layout = self.remembered_layout.clone().unwrap_or_default();
            layout.merge(&findings.layout);
            layout.widen_to(&self.remembered.others);
            Arc::new(recipe::Plan::new(schema.clone(), layout, self.now).with_inputs(inputs))
        });
        let read = Plan::new(self.reading.options.clone(), &memory, schema, tentative);
        let read = read.with_spellings(&self.history.latest);
        let read = Arc::new(read.with_fixed(fixed).with_spelled(spelled));
        let mut plans = Plans { read, recipe, checks: None, widened: Arc::default() };
        plans.checks = self.job.checks.as_ref().map(|checks| Arc::new(self.plan_checks(checks, &plans)));
        if self.job.sink_abilities().has_types_in_each_file {
            plans.widened = self.remembered.widened(plans.schema()).into();
        }
        plans
    }

    fn plan_checks(&self, checks: &Checks, plans: &Plans) -> checks::Plan {
        let recipe = self.reading.transform.zip(plans.recipe.as_deref());
        let inputs = recipe.map(|(transform, plan)| transform.recipe.inputs_of_output(plan));
        checks.plan(plans.schema(), |column| match &inputs {
            None => Provenance::Sender,
            Some(inputs) if inputs.contains_key(&name_key(&column.name)) => Provenance::Reworked,
            Some(_) => Provenance::Ours,
        })
    }

    /// First plans from the head of the first readable file. For small files, what the job remembers is as good.
    pub fn guess(&self, items: &mut [Item]) -> Result<Plans> {
        let blank = self.plans(&Findings::default(), true);
        let knows_nothing = self.remembered.own.schema.columns.is_empty() || blank.schema().columns.is_empty();
        for item in items.iter_mut().take(3).filter(|item| knows_nothing || item.file.entry.size > WHOLE_BYTES) {
            let mut findings = Findings::default();
            if let Some(is_partial) = self.add_head(item, &blank, &mut findings)? {
                if is_partial && self.reading.sample.is_none() {
                    findings.survey.bet_on_date_orders();
                }
                return Ok(self.plans(&findings, true));
            }
        }
        Ok(blank)
    }

    /// First plans from the heads of the first and the last of many files, and what those show. Senders add columns
    /// and widen types as time goes by, and each such find would otherwise cost a pass over all the files before it.
    pub fn foresee(&self, ends: [&Candidate; 2]) -> Result<Option<(Plans, Findings)>> {
        let (blank, mut findings) = (self.plans(&Findings::default(), true), Findings::default());
        for file in ends {
            if self.add_head(&mut Item::new(file.clone(), None), &blank, &mut findings)?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some((self.plans(&findings, true), findings)))
    }

    /// `None` if the file cannot be read. Otherwise says whether it goes on past its head.
    fn add_head(&self, item: &mut Item, blank: &Plans, findings: &mut Findings) -> Result<Option<bool>> {
        if item.fetched.is_none() {
            item.fetched = self.reading.fetcher.fetch(&item.file.entry)?.ok().map(Arc::new);
        }
        let Some(fetched) = &item.fetched else { return Ok(None) };
        let sample = Some(self.reading.sample.unwrap_or(GUESS_ROWS));
        let input = Input { sample, ..pass::input(&item.file, fetched, &self.reading.fetcher.scratch) };
        let Ok(outcome) = decode::decode(&input, &blank.read, &mut |_| ControlFlow::Continue(())) else {
            return Ok(None);
        };
        findings.add(&outcome);
        if let Some(recipe) = self.reading.recipe_for(&item.file)? {
            self.guess_layout(&input, &recipe, findings);
        }
        Ok(Some(outcome.partial))
    }

    /// A step that finds columns changes what the later ones see, so the sample goes through until nothing changes.
    fn guess_layout(&self, input: &Input, recipe: &Arc<Recipe>, findings: &mut Findings) {
        let mut batches = Vec::new();
        let _ = decode::decode(input, &self.plans(findings, true).read, &mut |rows| {
            batches.push(rows.batch);
            ControlFlow::Continue(())
        });
        for _ in 0..MOST_PASSES {
            let Some(plan) = self.plans(findings, true).recipe else { return };
            let mut run = Run::new(recipe.clone(), plan.clone(), recipe::Room::new(input.scratch));
            for batch in batches.iter().cloned() {
                run.push(Rows { batch, rejects: Vec::new(), origins: None }, &mut drop);
            }
            findings.layout = run.finish(&mut drop).seen;
            if self.plans(findings, true).recipe.is_some_and(|next| next.finds_like(&plan)) {
                return;
            }
        }
    }

    /// Brings the units to the plans that all their values, and those of `earlier` files, call for.
    /// Only the `last` word on them can hold a file for its bad rows or its columns, since those depend on the plans.
    pub fn settle<O: Output>(
        &self,
        units: &mut [Unit<O>],
        earlier: &Findings,
        mut plans: Plans,
        last: bool,
        open: &mut dyn FnMut(usize, &Plans) -> Result<O>,
    ) -> Result<Plans> {
        let called_for = |units: &[Unit<O>]| {
            let mut findings = earlier.clone();
            units.iter().for_each(|unit| unit.add_findings_to(&mut findings));
            self.plans(&findings, false)
        };
        for _ in 0..MOST_PASSES {
            for (index, unit) in units.iter_mut().enumerate().filter(|(_, unit)| !unit.is_written_as(&plans)) {
                unit.output = None;
                let output = pass::read_all(&self.reading, &mut unit.items, &plans, open(index, &plans)?)?;
                unit.output = output.map(|output| (output, plans.clone()));
            }
            plans = called_for(units);
            if last && units.iter().all(|unit| unit.is_read_as(&plans)) && self.hold_unfit(units, &plans) {
                plans = called_for(units);
            }
            if units.iter().all(|unit| unit.is_written_as(&plans)) {
                return Ok(plans);
            }
        }
        let remedy =
            if self.reading.transform.is_some() { "fix them with `set-type`" } else { "declare them in [columns]" };
        Err(Error::refused("the column types do not settle", remedy))
    }

    /// Says whether it has held any file.
    fn hold_unfit<O>(&self, units: &mut [Unit<O>], plans: &Plans) -> bool {
        let mut any = false;
        // A file that is held no longer shows that the job has its columns, so the others are judged again.
        loop {
            let mut items: Vec<_> = units.iter_mut().flat_map(|unit| &mut unit.items).collect();
            items.retain(|item| item.outcome().is_some());
            let for_rows: Vec<_> = items.iter().map(|item| self.reason_for_rows(item)).collect();
            // A sample cannot show that a file lacks a column.
            let for_columns = match self.reading.sample {
                Some(_) => vec![None; items.len()],
                None => self.reasons_for_columns(items.iter().map(|item| &**item), plans),
            };
            let mut holds_more = false;
            for ((item, for_columns), for_rows) in items.into_iter().zip(for_columns).zip(for_rows) {
                holds_more |= for_columns.is_some();
                item.failure = for_columns.or(for_rows).map(Failure::Held);
                any |= item.failure.is_some();
            }
            if !holds_more {
                return any;
            }
        }
    }

    fn reason_for_rows(&self, item: &Item) -> Option<Diagnostic> {
        reason_to_hold(item.outcome()?, item.tally(), self.reading.options.max_bad_rows)
    }

    /// For each of a load's files, why its columns hold it.
    pub fn reasons_for_columns<'i>(
        &self,
        items: impl Iterator<Item = &'i Item>,
        plans: &Plans,
    ) -> Vec<Option<Diagnostic>> {
        let files: Vec<_> = items.map(|item| Judged { item, counts: self.reason_for_rows(item).is_none() }).collect();
        let recipe = self.reading.transform.map(|transform| &*transform.recipe).zip(plans.recipe.as_deref());
        let mut reasons =
            ColumnChecks { rules: &self.reading.options.rules, history: &self.history, recipe }.reasons(&files);
        let (checks, merge) = (self.job.checks.as_deref(), self.job.sink_options.merge.as_deref());
        if checks.is_some() || merge.is_some() {
            let inputs = recipe.map(|(recipe, plan)| recipe.inputs_of_output(plan));
            let unchecked = Unchecked { plans, inputs, plan_for: &|findings| self.plans(findings, false) };
            let found = unchecked.reasons(checks, merge, &Vec::from_iter(files.iter().map(|file| file.item)));
            reasons.iter_mut().zip(found).for_each(|(reason, found)| *reason = reason.take().or(found));
        }
        // A recipe that has halted has not shown all that it would find.
        let has_halted = |file: &Judged| file.item.tally().is_some_and(|tally| tally.hold.is_some());
        files.iter().zip(&mut reasons).filter(|(file, _)| has_halted(file)).for_each(|(_, reason)| *reason = None);
        reasons
    }
}
