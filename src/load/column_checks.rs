//! Holds the files whose columns are not those that the job and its recipe count on.

use std::sync::Arc;

use foldhash::HashSet;

use super::unit::Item;
use crate::decode::SHEET_COLUMN;
use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::recipe::{self, Guard, Purpose, Recipe};
use crate::schema::{
    ColumnHistory, Contents, OtherColumns, Rules, TableNames, Tracker, Type, is_near, is_repeat_of, name_key,
};

/// A file of a load, which has been read under the load's plans.
pub(super) struct Judged<'a> {
    pub item: &'a Item,
    /// It will load unless its columns forbid it, so the other files are compared with it.
    pub counts: bool,
}

pub(super) struct ColumnChecks<'a> {
    pub rules: &'a Rules,
    pub history: &'a ColumnHistory,
    pub recipe: Option<(&'a Recipe, &'a recipe::Plan)>,
}

/// The columns that a recipe gets from one table: those that are read, and those that steps find in the file.
struct Shape<'a> {
    label: Option<&'a str>,
    names: Vec<&'a str>,
    keys: HashSet<String>,
    /// Those that are read, without those that steps find.
    columns: &'a [String],
    contents: &'a Contents,
}

/// How much of a protected column a table lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gap {
    Missing,
    Empty,
    SomeRows,
}

impl Shape<'_> {
    fn gap(&self, key: &str) -> Option<Gap> {
        let is_in = |names: &[String]| names.iter().any(|name| name_key(name) == key);
        match self.keys.contains(key) {
            false => Some(Gap::Missing),
            true if is_in(&self.contents.empty) => Some(Gap::Empty),
            true => is_in(&self.contents.sparse).then_some(Gap::SomeRows),
        }
    }
}

/// A protected column whose values may have moved to where its step does not look.
struct Move<'a> {
    old: &'a str,
    gap: Gap,
    /// There is at least one, and the likeliest comes first.
    new: Vec<String>,
    /// Set if the new names are nested fields: the column that has the first.
    parent: Option<String>,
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
        let checking = guards.iter().filter(|guard| guard.purpose == Purpose::Check);
        let load = Load {
            had: earlier.iter().chain(loading.iter().flat_map(|shape| &shape.keys)).cloned().collect(),
            hidden: hiding.filter_map(|guard| guard.input.as_deref().map(name_key)).collect(),
            beside: guards.iter().map(|_| Default::default()).collect(),
            steps_reached: files.iter().filter_map(|file| Some(file.item.tally()?.steps_reached)).max().unwrap_or(0),
            checked: checking.filter_map(|guard| guard.input.as_deref().map(name_key)).collect(),
            history: self.history,
            tracker,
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
                Some(self.explain_leak(guard, &load.moved(index, guard, shape, first)?, tracker))
            });
            let leak = leak.or_else(|| find(&|_, guard, shape| load.repeated_column(guard, shape)));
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

    fn explain_leak(&self, guard: &Guard, moved: &Move, tracker: &Tracker) -> Diagnostic {
        let (old, all_new) = (moved.old, &moved.new);
        let (new, others) = (&all_new[0], Vec::from_iter(all_new[1..].iter().map(String::as_str)));
        let others = if others.is_empty() { String::new() } else { format!(" (as may {})", some_of(&others)) };
        let is_found = |name: &str| {
            let found = self.recipe.into_iter().flat_map(|(_, plan)| plan.layout().found_names());
            found.chain(self.history.found.values().flatten()).any(|found| name_key(found) == name_key(name))
        };
        let (does, harm) = match guard.purpose {
            Purpose::Check => ("checks", "unchecked"),
            Purpose::Disguise | Purpose::Drop => ("hides", "in the clear"),
        };
        let remedies = match &moved.parent {
            Some(parent) => {
                format!("add steps for the field if it needs them, and put {} in [columns]", optional(parent))
            }
            // `from` acts before the recipe, so it cannot join the names that a step finds. Nor does it join two
            // columns of one file.
            None if moved.gap != Gap::Missing || is_found(old) || is_found(new) => {
                format!(
                    "put {} in [columns], and add a step for the new column if it needs one",
                    both_optional(old, new)
                )
            }
            None => self.remedies(old, new, tracker),
        };
        let lacks = match moved.gap {
            Gap::Missing => "it lacks",
            Gap::Empty => "it has no values in",
            Gap::SomeRows => "some of its rows have no value in",
        };
        let cause = format!(
            "{lacks} the column {old:?}, which `{}` {does}, and it has the new {} {new:?}, which may hold the same \
             values {harm}{others}",
            guard.statement,
            if moved.parent.is_some() { "field" } else { "column" }
        );
        Diagnostic::new(Code::ColumnExposed, cause).in_column(old).advise(remedies)
    }

    fn remedies(&self, old: &str, new: &str, tracker: &Tracker) -> String {
        let sources = tracker.declared(old).map_or(vec![old], |declared| declared.sources().collect());
        let from: Vec<_> = sources.into_iter().chain([new]).map(in_toml).collect();
        let would_select = self.rules.other_columns == OtherColumns::Drop && !self.rules.selects();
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
    /// The columns that a step filters, rejects or fails on.
    checked: HashSet<String>,
    history: &'a ColumnHistory,
    tracker: &'a Tracker<'a>,
    loading: Vec<&'a Shape<'a>>,
    /// By guard and [`Gap`], the names in this load's tables that have more of the guarded column. Few loads need them.
    beside: Vec<[std::cell::OnceCell<HashSet<&'a String>>; 3]>,
    steps_reached: usize,
    has_history: bool,
}

impl Load<'_> {
    /// Finds names that have never been seen beside a protected column, in a table that lacks that column or its values.
    fn moved<'g>(&self, index: usize, guard: &'g Guard, shape: &Shape, item: &Item) -> Option<Move<'g>> {
        let (old, is_check) = (guard.input.as_deref()?, guard.purpose == Purpose::Check);
        let key = name_key(old);
        // Blanks are a check's own business, and no news in a column that has had nothing else.
        let counts = |gap: &Gap| *gap == Gap::Missing || !(is_check || self.history.never_filled.contains(&key));
        let gap = shape.gap(&key).filter(counts)?;
        let has_more = |other: &&&Shape| match other.gap(&key) {
            Some(Gap::Missing) => false,
            Some(Gap::Empty) => gap == Gap::Missing,
            Some(Gap::SomeRows) => gap != Gap::SomeRows,
            None => true,
        };
        let fuller = || self.loading.iter().filter(has_more);
        let beside = self.beside[index][gap as usize].get_or_init(|| {
            let nested = fuller().flat_map(|shape| &shape.contents.nested).map(|(_, path)| path);
            fuller().flat_map(|shape| &shape.keys).chain(nested).collect()
        });
        let mut sent = self.history.written().chain(self.history.found.values().flatten());
        let has_had = match is_check {
            true => sent.any(|name| name_key(self.tracker.column(name)) == key),
            false => self.has_history && self.earlier.contains(&key),
        };
        if beside.is_empty() && !has_had {
            return None;
        }
        let is_constant = |name: &str| name == SHEET_COLUMN || item.file.groups.iter().any(|(group, _)| group == name);
        let is_flag = |name: &str| {
            let mut columns = item.read.iter().flat_map(|(plan, _)| &plan.schema().columns);
            columns.any(|column| column.kind == Type::Bool && name_key(&column.name) == name_key(name))
        };
        // Blanks in some rows are common, so they count only beside a name that suggests the same values.
        let is_suspect = |name: &str| gap != Gap::SomeRows || (is_near(old, name) && !is_flag(name));
        let is_new =
            |key: String| !self.earlier.contains(&key) && !beside.contains(&key) && !self.hidden.contains(&key);
        let new = shape.names.iter().filter(|name| is_new(name_key(name)) && !is_constant(name) && is_suspect(name));
        let mut new: Vec<_> = new.map(|name| (*name).to_owned()).collect();
        new.sort_by_cached_key(|name| !is_near(old, name));
        if !new.is_empty() || is_check {
            return (!new.is_empty()).then_some(Move { old, gap, new, parent: None });
        }
        let is_new_field = |(parent, path): &&(String, String)| {
            let is_accepted = self.tracker.declared(parent).is_some_and(|declared| declared.optional);
            let is_known = self.history.nested.contains(path) || beside.contains(path);
            !is_known && !is_accepted && !self.hidden.contains(&name_key(parent)) && is_suspect(path)
        };
        let mut fields: Vec<_> = shape.contents.nested.iter().filter(is_new_field).collect();
        fields.sort_by_cached_key(|(_, path)| !is_near(old, path));
        let parent = Some(fields.first()?.0.clone());
        Some(Move { old, gap, new: fields.into_iter().map(|(_, path)| path.clone()).collect(), parent })
    }

    /// Says so if the table has a second column of the protected one's name, which the step would pass over.
    fn repeated_column(&self, guard: &Guard, shape: &Shape) -> Option<Diagnostic> {
        let input = guard.input.as_deref().filter(|input| shape.keys.contains(&name_key(input)))?;
        let sources = self.tracker.declared(input).into_iter().flat_map(|declared| declared.sources());
        let names: Vec<_> = sources.chain([input]).collect();
        let is_repeat = |column: &String| {
            names.iter().any(|name| is_repeat_of(name, column))
                || guard.repeats.iter().any(|repeat| name_key(repeat) == name_key(column))
        };
        let is_settled = |key: String| {
            let has_step =
                self.hidden.contains(&key) || (guard.purpose == Purpose::Check && self.checked.contains(&key));
            has_step || self.earlier.contains(&key)
        };
        let repeat = shape.columns.iter().find(|column| is_repeat(column) && !is_settled(name_key(column)))?;
        let cause = format!(
            "it seems to have the column {input:?} twice, and `{}` would pass over the second, which is read as {repeat:?}",
            guard.statement
        );
        let remedy = format!("put {} in [columns], and add a step for that column if it needs one", optional(repeat));
        Some(Diagnostic::new(Code::ColumnExposed, cause).in_column(input).advise(remedy))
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
        let keys = names.iter().map(|name| name_key(name)).collect();
        Shape { label: table.label.as_deref(), keys, names, columns: &table.columns, contents: &table.contents }
    };
    Group { files, shapes: item.tables().iter().map(shape).collect() }
}

fn in_toml(name: &str) -> String {
    toml::Value::from(name).to_string()
}

pub(super) fn optional(name: &str) -> String {
    format!("`{} = {{ optional = true }}`", in_toml(name))
}

fn both_optional(old: &str, new: &str) -> String {
    format!("{} and {}", optional(old), optional(new))
}
