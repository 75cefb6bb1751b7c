//! The steps that protect the sink, and the columns of the files that they depend on.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::data::{Frame, Vector};
use super::definition::Use;
use super::{Layout, Plan, Recipe, Step};
use crate::schema::{is_near, is_repeat_of, name_key};
use crate::values::closest;

/// What a step is for, if passing over a missing column would let wrong rows or clear values through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It hashes or masks.
    Disguise,
    Drop,
    /// It filters, rejects or fails.
    Check,
}

impl Purpose {
    pub(super) fn of(directive: &str) -> Option<Self> {
        Some(match directive {
            "hash" | "mask-number" | "mask-shuffle" => Self::Disguise,
            "drop" => Self::Drop,
            "filter-row"
            | "filter-by-regex"
            | "filter-empty-or-null"
            | "drop-nulls"
            | "deduplicate"
            | "fail"
            | "send-to-error"
            | "send-to-error-and-continue" => Self::Check,
            _ => return None,
        })
    }
}

/// One column that a protective step names.
pub struct Guard<'a> {
    /// Counted from 0.
    pub step: usize,
    pub statement: &'a str,
    pub purpose: Purpose,
    /// As the step has it.
    pub name: &'a str,
    /// The column's name as it is read, or as a step finds it in the data. `None` if there is no such column.
    pub input: Option<String>,
    /// The other columns that the step sees and that the name may be a slip for, each with its own `input`.
    pub alike: Vec<(String, Option<String>)>,
    /// The inputs that the step sees under the name of a repeat, as `email_1` is of `email`.
    pub repeats: Vec<String>,
}

impl Recipe {
    /// The names that steps have taken from the data, by statement, so that they outlast an edit of other steps.
    pub fn found_by_statement<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = (&'a str, &'a [String])> {
        layout.found.iter().filter_map(|(step, names)| Some((self.steps.get(*step)?.text.as_str(), &names[..])))
    }

    /// Follows the plan's columns through the steps, in a frame without rows. Those that only earlier files had are
    /// followed too: `read` as the reader names them, and `found` by statement. Columns that steps make need no guard.
    pub fn guards(&self, plan: &Plan, read: &[String], found: &BTreeMap<String, Vec<String>>) -> Vec<Guard<'_>> {
        let Some(last) = self.steps.iter().rposition(|step| step.purpose.is_some()) else { return Vec::new() };
        let mut walk = Walk::new(plan, read);
        let mut guards = Vec::new();
        for (index, step) in self.steps.iter().enumerate().take(last + 1) {
            let named = || step.uses.iter().filter(|(_, used)| *used != Use::Writes).map(|(name, _)| name);
            let first_own = guards.len();
            for (name, purpose) in named().filter_map(|name| Some((name, step.purpose?))) {
                let guard = walk.guard(name, purpose);
                let statement = &step.text;
                guards.extend(guard.map(|(input, alike)| Guard {
                    step: index,
                    statement,
                    purpose,
                    name,
                    input,
                    alike,
                    repeats: walk.repeats(name),
                }));
            }
            walk.step(step);
            let own = guards.split_off(first_own);
            let is_variable =
                |guard: &Guard| guard.purpose == Purpose::Check && walk.frame.variables.contains_key(guard.name);
            guards.extend(own.into_iter().filter(|guard| !is_variable(guard)));
            let names = plan.layout().found.get(&index).into_iter().chain(found.get(&step.text)).flatten();
            names.for_each(|name| walk.add_input(name));
        }
        guards
    }

    /// By the key of each output column that stems from one input, that input's name as it is read or found.
    pub fn inputs_of_output(&self, plan: &Plan) -> HashMap<String, String> {
        let mut walk = Walk::new(plan, &[]);
        for (index, step) in self.steps.iter().enumerate() {
            walk.step(step);
            plan.layout().found.get(&index).into_iter().flatten().for_each(|name| walk.add_input(name));
        }
        let columns = walk.frame.columns();
        columns.filter_map(|column| Some((name_key(&column.name), walk.inputs[column.source?].clone()))).collect()
    }
}

struct Walk {
    frame: Frame,
    /// What the `source` of the frame's columns refers to.
    inputs: Vec<String>,
    /// The keys of the inputs, and of the names that earlier steps have used.
    known: HashSet<String>,
}

type Alike = Vec<(String, Option<String>)>;

impl Walk {
    fn new(plan: &Plan, more_inputs: &[String]) -> Self {
        let mut walk = Self { frame: Frame::new(0, plan.now), inputs: Vec::new(), known: HashSet::default() };
        plan.input.columns.iter().map(|column| &column.name).chain(more_inputs).for_each(|name| walk.add_input(name));
        walk
    }

    fn step(&mut self, step: &Step) {
        let named = step.uses.iter().filter(|(_, used)| *used != Use::Writes).map(|(name, _)| name);
        let sources: Vec<_> = named.map(|name| (name, self.frame.named(name).and_then(|own| own.source))).collect();
        step.rehearse(&mut self.frame);
        // A column that the step has changed in its place still stems from the same input.
        for (name, source) in sources {
            self.frame.named_mut(name).into_iter().for_each(|column| column.source = column.source.or(source));
            self.known.insert(name_key(name));
        }
    }

    fn add_input(&mut self, name: &str) {
        if self.frame.named(name).is_none() {
            self.frame.put(name, Vector::nulls(0)).source = Some(self.inputs.len());
            self.inputs.push(name.to_owned());
        }
        self.known.insert(name_key(name));
    }

    fn repeats(&self, name: &str) -> Vec<String> {
        let repeats = self.frame.columns().filter(|column| is_repeat_of(name, &column.name));
        repeats.filter_map(|column| Some(self.inputs[column.source?].clone())).collect()
    }

    fn guard(&self, name: &str, purpose: Purpose) -> Option<(Option<String>, Alike)> {
        let input = match self.frame.named(name) {
            Some(column) => Some(self.inputs[column.source?].clone()),
            // An earlier step has taken it away, as `parse-as-json` does.
            None if purpose == Purpose::Drop && self.known.contains(&name_key(name)) => return None,
            None => None,
        };
        let others = self.frame.columns().filter(|column| name_key(&column.name) != name_key(name));
        let alike = others.filter(|column| {
            is_near(name, &column.name)
                || (purpose != Purpose::Drop && closest(name, [&*name_key(&column.name)]).is_some())
        });
        Some((
            input,
            alike.map(|own| (own.name.clone(), own.source.map(|source| self.inputs[source].clone()))).collect(),
        ))
    }
}
