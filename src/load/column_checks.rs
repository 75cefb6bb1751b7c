//! Holds the files whose columns are not those that the job and its recipe count on.

use std::sync::Arc;

use foldhash::HashSet;

use super::unit::Item;
use crate::decode::SHEET_COLUMN;
use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::recipe::{self, Guard, Purpose, Recipe};
use crate::schema::{History, OtherColumns, Rules, TableNames, Tracker, is_near, name_key};

/// A file of a load, which has been read under the load's plans.
pub(super) struct Judged<'a> {
    pub item: &'a Item,
    /// It will load unless its columns forbid it, so the other files are compared with it.
    pub counts: bool,
}

pub(super) struct ColumnChecks<'a> {
    pub rules: &'a Rules,
    pub history: &'a History,
    pub recipe: Option<(&'a Recipe, &'a recipe::Plan)>,
}

/// The columns that a recipe gets from one table: those that are read, and those that steps find in the file.
struct Shape<'a> {
    label: Option<&'a str>,
    names: Vec<&'a str>,
    keys: HashSet<String>,
}

/// Files in a row that have the same columns, and so are judged once.
struct Group<'a> {
    files: &'a [Judged<'a>],
    shapes: Vec<Shape<'a>>,
}

impl Group<'_> {
    fn counts(&self) -> bool {
        self.files.iter().any(|file| file.counts)
    }
}

impl<'a> ColumnChecks<'a> {
    /// For each file, in order, why it must be held.
    pub fn reasons(&self, files: &'a [Judged<'a>]) -> Vec<Option<Diagnostic>> {
        let mut tracker = Tracker::new(self.history, self.rules);
        let mut reasons = self.unguarded(files, &tracker);
        for (file, reason) in files.iter().zip(&mut reasons) {
            let tables = file.item.tables();
            // The tables of a file are compared with each other too, but those of a held file with no later ones.
            let mut trial = (tables.len() > 1).then(|| tracker.clone());
            let renamed = tables.iter().find_map(|table| {
                let renamed = trial.as_ref().unwrap_or(&tracker).renamed(table);
                trial.iter_mut().for_each(|trial| trial.add(table));
                renamed.map(|(old, new)| self.explain_rename(table, &old, &new, &tracker))
            });
            *reason = reason.take().or(renamed);
            if file.counts && reason.is_none() {
                tables.iter().for_each(|table| tracker.add(table));
            }
        }
        reasons
    }

    /// For each file, which of the recipe's protective steps could not do its work.
    fn unguarded(&self, files: &'a [Judged<'a>], tracker: &Tracker<'a>) -> Vec<Option<Diagnostic>> {
        let read: Vec<_> = self.history.written().map(|name| tracker.column(name).to_owned()).collect();
        let guards = self.recipe.map(|(recipe, plan)| recipe.guards(plan, &read, &self.history.found));
        let Some(guards) = guards.filter(|guards| !guards.is_empty()) else { return vec![None; files.len()] };

        let groups: Vec<_> = files.chunk_by(|one, other| has_same_columns(one.item, other.item)).map(group).collect();
        let declared = self.rules.declared.iter().map(|own| &own.name);
        let earlier = read.iter().chain(self.history.found.values().flatten()).chain(declared);
        let earlier: HashSet<_> = earlier.map(|name| name_key(name)).collect();
        let loading: Vec<_> = groups.iter().filter(|group| group.counts()).flat_map(|group| &group.shapes).collect();
        let hiding = guards.iter().filter(|guard| guard.purpose != Purpose::Check);
        let load = Load {
            had: earlier.iter().chain(loading.iter().flat_map(|shape| &shape.keys)).cloned().collect(),
            hidden: hiding.filter_map(|guard| guard.input.as_deref().map(name_key)).collect(),
            beside: guards.iter().map(|_| Default::default()).collect(),
            steps_reached: files.iter().filter_map(|file| Some(file.item.tally()?.steps_reached)).max().unwrap_or(0),
            has_history: !read.is_empty(),
            earlier,
            loading,
        };
        let reasons_of = |group: &Group| {
            let first = group.files[0].item;
            let find = |reason: &dyn Fn(usize, &Guard, &Shape) -> Option<Diagnostic>| {
                group.shapes.iter().find_map(|shape| {
                    let reason = guards.iter().enumerate().find_map(|(index, guard)| reason(index, guard, shape))?;
                    Some(reason.in_part(shape.label))
                })
            };
            let leak = find(&|index, guard, shape| {
                let (lacking, new) = load.replacement(index, guard, shape, first)?;
                Some(self.explain_leak(guard, lacking, &new, tracker))
            });
            let unknown = find(&|_, guard, shape| load.unknown_column(guard, shape));
            // A step has nothing to do in a file without rows.
            let has_rows = |file: &Judged| file.item.outcome().is_some_and(|outcome| outcome.rows_read > 0);
            let reason = |file: &Judged| leak.clone().or_else(|| unknown.clone().filter(|_| has_rows(file)));
            group.files.iter().map(reason).collect::<Vec<_>>()
        };
        groups.iter().flat_map(reasons_of).collect()
    }

    fn explain_rename(&self, table: &TableNames, old: &str, new: &str, tracker: &Tracker) -> Diagnostic {
        let cause = format!("it lacks the column {old:?}, which all earlier files had, and has {new:?} in its place");
        Diagnostic::new(Code::ColumnRenamed, cause)
            .in_part(table.label.as_deref())
            .in_column(old)
            .advise(self.remedies(old, new, tracker))
    }

    fn explain_leak(&self, guard: &Guard, old: &str, all_new: &[String], tracker: &Tracker) -> Diagnostic {
        let (new, others) = (&all_new[0], Vec::from_iter(all_new[1..].iter().map(String::as_str)));
        let others = if others.is_empty() { String::new() } else { format!(" (as may {})", some_of(&others)) };
        let is_found = |name: &str| {
            let found = self.recipe.into_iter().flat_map(|(_, plan)| plan.layout().found_names());
            found.chain(self.history.found.values().flatten()).any(|found| name_key(found) == name_key(name))
        };
        // `from` acts before the recipe, so it cannot join the names that a step finds.
        let remedies = match is_found(old) || is_found(new) {
            true => format!(
                "put {} in [columns], and add a step for the new column if it must be hidden",
                both_optional(old, new)
            ),
            false => self.remedies(old, new, tracker),
        };
        let cause = format!(
            "it lacks the column {old:?}, which `{}` hides, and has the new column {new:?}, which may hold the same \
             values in the clear{others}",
            guard.statement
        );
        Diagnostic::new(Code::ColumnExposed, cause).in_column(old).advise(remedies)
    }

    fn remedies(&self, old: &str, new: &str, tracker: &Tracker) -> String {
        let sources = tracker.declared(old).map_or(vec![old], |declared| declared.sources().collect());
        let from: Vec<_> = sources.into_iter().chain([new]).map(in_toml).collect();
        let would_select = self.rules.other_columns == OtherColumns::Drop && self.rules.declared.is_empty();
        format!(
            "if they are one column, put `{} = {{ from = [{}] }}` in [columns], and if they are two, {}{}",
            in_toml(old),
            from.join(", "),
            both_optional(old, new),
            if would_select {
                "; list there all other columns to keep, as [read] other_columns is \"drop\""
            } else {
                ""
            }
        )
    }
}

/// What the job's earlier files and those of this load have shown, as keys of names.
struct Load<'a> {
    /// The columns of earlier loads, and the declared ones.
    earlier: HashSet<String>,
    /// Those, and the columns of this load.
    had: HashSet<String>,
    /// The columns that a step hashes, masks or drops.
    hidden: HashSet<String>,
    loading: Vec<&'a Shape<'a>>,
    /// By guard, the columns that this load has in one table with the guarded one. Few loads need them.
    beside: Vec<std::cell::OnceCell<HashSet<&'a String>>>,
    steps_reached: usize,
    has_history: bool,
}

impl Load<'_> {
    /// A hidden column that the table lacks, and those of its columns that have never been seen beside that one.
    /// There is at least one, and the likeliest to be its new name comes first.
    fn replacement<'g>(
        &self,
        index: usize,
        guard: &'g Guard,
        shape: &Shape,
        item: &Item,
    ) -> Option<(&'g str, Vec<String>)> {
        let input = guard.input.as_deref().filter(|_| guard.purpose != Purpose::Check)?;
        let key = name_key(input);
        if shape.keys.contains(&key) {
            return None;
        }
        let beside = self.beside[index].get_or_init(|| {
            self.loading.iter().filter(|shape| shape.keys.contains(&key)).flat_map(|shape| &shape.keys).collect()
        });
        if beside.is_empty() && !(self.has_history && self.earlier.contains(&key)) {
            return None;
        }
        let is_constant = |name: &str| name == SHEET_COLUMN || item.file.groups.iter().any(|(group, _)| group == name);
        let is_new =
            |key: String| !self.earlier.contains(&key) && !beside.contains(&key) && !self.hidden.contains(&key);
        let new = shape.names.iter().filter(|name| is_new(name_key(name)) && !is_constant(name));
        let mut new: Vec<_> = new.map(|name| (*name).to_owned()).collect();
        new.sort_by_cached_key(|name| !is_near(input, name));
        (!new.is_empty()).then_some((input, new))
    }

    /// Says so if the step names a column that no file of the job has had.
    fn unknown_column(&self, guard: &Guard, shape: &Shape) -> Option<Diagnostic> {
        let has_had = |input: &String| self.had.contains(&name_key(input)) || shape.keys.contains(&name_key(input));
        if guard.step >= self.steps_reached || guard.input.as_ref().is_some_and(has_had) {
            return None;
        }
        let is_at_hand =
            |input: &String| shape.keys.contains(&name_key(input)) && !self.hidden.contains(&name_key(input));
        let alike = guard.alike.iter().find(|(_, input)| input.as_ref().is_none_or(is_at_hand));
        // To drop what is not there does no harm, unless another column was meant.
        if guard.purpose == Purpose::Drop && alike.is_none() {
            return None;
        }
        let (name, hint) =
            (guard.name, alike.map(|(name, _)| format!(" (did you mean {name:?}?)")).unwrap_or_default());
        let cause = format!("`{}`: no file of the job has had a column {name:?} at this step{hint}", guard.statement);
        let optional = optional(guard.input.as_deref().unwrap_or(name));
        let remedy = format!("correct the name, or if files may lack the column, put {optional} in [columns]");
        Some(Diagnostic::new(Code::ColumnMissing, cause).in_column(name).advise(remedy))
    }
}

fn has_same_columns(one: &Item, other: &Item) -> bool {
    let same_found =
        |(one, other): (&Arc<recipe::Layout>, &Arc<recipe::Layout>)| one.found_names().eq(other.found_names());
    let [own, others] = [one, other].map(|item| item.transformed.as_ref().map(|transformed| &transformed.seen));
    one.tables() == other.tables() && own.zip(others).is_none_or(same_found)
}

fn group<'a>(files: &'a [Judged<'a>]) -> Group<'a> {
    let item = files[0].item;
    let shape = |table: &'a TableNames| {
        let found = item.transformed.iter().flat_map(|transformed| transformed.seen.found_names());
        let names: Vec<_> = table.columns.iter().chain(found).map(String::as_str).collect();
        Shape { label: table.label.as_deref(), keys: names.iter().map(|name| name_key(name)).collect(), names }
    };
    Group { files, shapes: item.tables().iter().map(shape).collect() }
}

fn in_toml(name: &str) -> String {
    toml::Value::from(name).to_string()
}

fn optional(name: &str) -> String {
    format!("`{} = {{ optional = true }}`", in_toml(name))
}

fn both_optional(old: &str, new: &str) -> String {
    format!("{} and {}", optional(old), optional(new))
}
