//! Which column each of a file's columns goes to, and how its values are read.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::{Format, Input, Outcome, ReadOptions, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{
    Column, Declared, Findings, OtherColumns, Schema, Survey, Type, UniqueNames, align, match_key, name_key,
};
use crate::values::number::Mark;

#[derive(Clone)]
pub struct Plan {
    options: Arc<ReadOptions>,
    schema: Arc<Schema>,
    arrow: SchemaRef,
    names: Arc<Names>,
    /// The marks that this file proved, where they differ from their column's.
    marks: Vec<(usize, Mark)>,
    /// The columns whose types no value can change, beyond the declared and remembered ones.
    fixed: Vec<usize>,
    /// Their spellings follow the schema's columns in each batch, in this order.
    spelled: Vec<Spelled>,
    /// A first guess: a value that does not fit calls for another plan, and is no bad row yet.
    tentative: bool,
}

/// A column that is read twice for a recipe: as its type, and as the file spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spelled {
    pub position: usize,
    /// No step relies on its type, so a value that does not fit is no bad row. It is null, and has its spelling.
    pub keeps_misfits: bool,
}

#[derive(Clone, PartialEq)]
struct Names {
    /// The spellings that a file's names are matched with: the declared, remembered and planned ones.
    spellings: IndexSet<String, foldhash::fast::RandomState>,
    /// The [`match_key`] of each declared or remembered name.
    known: HashSet<String>,
    /// The declared columns that take a file's column, by its spelling.
    takers: HashMap<String, Vec<usize>>,
    /// This and the rest go by [`name_key`].
    planned: HashMap<String, usize>,
    /// Each remembered column, and whether its type is fixed.
    remembered: HashMap<String, bool>,
    declared: HashSet<String>,
}

/// Where one of a file's columns goes.
pub(super) struct Binding<'a> {
    /// Its place among the table's names. A constant of `[columns]` has the place after the last.
    pub source: usize,
    pub name: String,
    pub declared: Option<&'a Declared>,
    /// Its place in the plan, unless it is new.
    pub position: Option<usize>,
    /// Its type is declared or remembered.
    pub fixed: bool,
}

impl Plan {
    pub fn new(options: Arc<ReadOptions>, memory: &Schema, schema: Schema, tentative: bool) -> Self {
        let mut takers: HashMap<_, Vec<_>> = HashMap::default();
        for (index, declared) in options.rules.declared.iter().enumerate() {
            for source in declared.sources() {
                takers.entry(source.trim().to_owned()).or_default().push(index);
            }
        }
        let is_fixed = |column: &Column| column.kind != Type::Untyped && column.doubt.is_none();
        let declared: HashSet<_> = options.rules.declared.iter().map(|declared| name_key(&declared.name)).collect();
        let sources = || options.rules.declared.iter().flat_map(Declared::sources).map(str::trim);
        let undeclared = memory.columns.iter().chain(&schema.columns).map(|column| column.name.as_str());
        let undeclared = undeclared.filter(|name| !declared.contains(&name_key(name)));
        let names = Names {
            spellings: sources().chain(undeclared).map(str::to_owned).collect(),
            known: sources().chain(memory.columns.iter().map(|column| column.name.as_str())).map(match_key).collect(),
            planned: schema
                .columns
                .iter()
                .enumerate()
                .map(|(position, column)| (name_key(&column.name), position))
                .collect(),
            remembered: memory.columns.iter().map(|column| (name_key(&column.name), is_fixed(column))).collect(),
            declared,
            takers,
        };
        Self {
            options,
            arrow: schema.arrow(),
            schema: Arc::new(schema),
            names: Arc::new(names),
            marks: Vec::new(),
            fixed: Vec::new(),
            spelled: Vec::new(),
            tentative,
        }
    }

    /// Adds the names of the job's latest file, which a snapshot has to go by, as it remembers no columns.
    pub fn with_spellings(mut self, names: &[String]) -> Self {
        if names.iter().any(|name| !self.names.spellings.contains(name)) {
            let spellings = &mut Arc::make_mut(&mut self.names).spellings;
            let mut keys: HashSet<_> = spellings.iter().map(|name| match_key(name)).collect();
            spellings.extend(names.iter().filter(|name| keys.insert(match_key(name))).cloned());
        }
        self
    }

    pub fn with_fixed(self, fixed: Vec<usize>) -> Self {
        Self { fixed, ..self }
    }

    pub fn with_spelled(self, spelled: Vec<Spelled>) -> Self {
        if spelled.is_empty() {
            return self;
        }
        let columns = &self.schema.columns;
        let spellings = spelled.iter().map(|own| Field::new(&columns[own.position].name, DataType::Utf8, true));
        let fields: Vec<_> = columns.iter().map(Column::field).chain(spellings).collect();
        Self { arrow: Arc::new(arrow::datatypes::Schema::new(fields)), spelled, ..self }
    }

    /// The place in a batch of a column's spelling, if it is read.
    pub(super) fn spelling_of(&self, position: usize) -> Option<(usize, Spelled)> {
        let index = self.spelled.iter().position(|spelled| spelled.position == position)?;
        Some((self.schema.columns.len() + index, self.spelled[index]))
    }

    pub fn options(&self) -> &Arc<ReadOptions> {
        &self.options
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// What is worth remembering: a fixed column's values have taught nothing.
    pub fn learnt_schema(&self) -> Schema {
        let mut schema = self.schema().clone();
        self.fixed.iter().for_each(|position| schema.columns[*position].kind = Type::Untyped);
        // Words among the numbers that a step converts must not make the column text for good.
        for spelled in self.spelled.iter().filter(|spelled| spelled.keeps_misfits) {
            let column = &mut schema.columns[spelled.position];
            if column.kind == Type::Text {
                *column = Column::new(&column.name, Type::Untyped);
            }
        }
        schema
    }

    pub fn arrow(&self) -> &SchemaRef {
        &self.arrow
    }

    /// Whether it decodes `input` exactly as the plan of another branch of its job does.
    pub fn is_same(&self, other: &Self, input: &Input) -> bool {
        let format = self.options.format.or(Format::from_name(super::without_packing(input.name)));
        let is_flat =
            matches!(format, Some(Format::Csv | Format::Tsv | Format::Delimited | Format::Excel | Format::Fixed));
        (is_flat || self.options.rules.nest == other.options.rules.nest)
            && (&self.schema, &self.names, self.tentative) == (&other.schema, &other.names, other.tentative)
            && (&self.marks, &self.fixed, &self.spelled) == (&other.marks, &other.fixed, &other.spelled)
    }

    pub(super) fn is_tentative(&self) -> bool {
        self.tentative
    }

    /// The plan for a file that has been surveyed, which keeps the decimal marks that it proved.
    pub fn for_file(self: &Arc<Self>, survey: &Survey) -> Arc<Self> {
        let own_mark = |(name, findings): &(String, Findings)| {
            let (mark, position) = (findings.file_mark()?, self.position(name)?);
            (self.schema.columns[position].mark != Some(mark)).then_some((position, mark))
        };
        let marks: Vec<_> = survey.columns().iter().map(Arc::as_ref).filter_map(own_mark).collect();
        if marks.is_empty() { self.clone() } else { Arc::new(Self { marks, ..Self::clone(self) }) }
    }

    /// Whether a file that was read under `self` would give the same rows under `other`.
    pub fn reads_like(&self, other: &Self, outcome: &Outcome) -> bool {
        let same_reading = |(name, findings): &(String, Findings)| {
            if !findings.depends_on_column() {
                return true;
            }
            let reading = |plan: &Self| {
                let column = &plan.schema.columns[plan.position(name)?];
                let mark = plan.mark(plan.position(name)?).filter(|_| column.kind.is_number());
                Some((mark, column.order, column.far, column.currency.clone()))
            };
            reading(self) == reading(other)
        };
        !outcome.disproved
            && self.arrow == other.arrow
            && self.spelled == other.spelled
            && outcome.survey.columns().iter().map(Arc::as_ref).all(same_reading)
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.names.planned.get(&name_key(name)).copied()
    }

    pub(super) fn mark(&self, position: usize) -> Option<Mark> {
        let own = self.marks.iter().find(|(at, _)| *at == position).map(|(_, mark)| *mark);
        own.or(self.schema.columns[position].mark)
    }

    /// Whether the job remembers or declares a type for this column that is no list.
    pub(super) fn has_single_values(&self, name: &str) -> bool {
        let declared =
            self.names.takers.get(name).into_iter().flatten().map(|index| &self.options.rules.declared[*index]);
        let is_single = |name: &str| {
            let kind = self.position(name).map(|position| self.schema.columns[position].kind);
            self.names.remembered.get(&name_key(name)) == Some(&true) && !matches!(kind, Some(Type::List | Type::Json))
        };
        is_single(name) || declared.into_iter().any(|own| own.kind.is_some() || is_single(&own.name))
    }

    /// Whether the job remembers or declares a column of this name.
    pub(super) fn knows(&self, name: &str) -> bool {
        self.names.known.contains(&match_key(name))
    }

    /// Whether the job knows columns by name, and none of them is among these.
    pub(super) fn knows_none_of(&self, names: &[String]) -> bool {
        let is_any_known = names.iter().any(|name| self.knows(name));
        !self.names.remembered.is_empty() && self.options.rules.by_position.is_empty() && !is_any_known
    }

    /// Gives a file the names of an imported schema, if that has as many and mentions none of the file's.
    pub fn rename_by_position(&self, names: Vec<String>) -> Vec<String> {
        let imported = &self.options.rules.by_position;
        let unknown = || {
            let sources: HashSet<_> = self.names.takers.keys().map(|source| match_key(source)).collect();
            !names.iter().any(|name| sources.contains(&match_key(name)))
        };
        if imported.len() == names.len() && unknown() { imported.clone() } else { names }
    }

    /// A table's names as the job spells them.
    pub fn respell<'n>(&self, names: impl Iterator<Item = &'n str> + Clone) -> Vec<String> {
        if names.clone().all(|name| self.names.spellings.contains(name)) {
            return names.map(str::to_owned).collect();
        }
        let (names, known) = (UniqueNames::for_header(names), &self.names.spellings);
        let found =
            align(&Vec::from_iter(known.iter().map(String::as_str)), &Vec::from_iter(names.iter().map(String::as_str)));
        let mut unique = UniqueNames::default();
        let kept = found.iter().flatten().map(|at| &known[*at]).filter(|name| !self.names.takers.contains_key(*name));
        kept.for_each(|name| unique.reserve(name));
        names.iter().zip(found).map(|(name, at)| at.map_or_else(|| unique.next(name), |at| known[at].clone())).collect()
    }

    /// The pairs of respelled names that one declared column takes.
    pub(super) fn alternatives(&self, names: &[String]) -> Vec<[usize; 2]> {
        let mut firsts = HashMap::default();
        let takers = names.iter().enumerate().filter_map(|(at, name)| Some((at, self.names.takers.get(name)?)));
        let pairs = takers.map(|(at, takers)| [*firsts.entry(takers).or_insert(at), at]);
        pairs.filter(|[first, later]| first != later).collect()
    }

    /// Binds respelled names. Those after the table's `own` are of constant columns, which are never dropped.
    pub(super) fn bind(&self, names: &[String], own: usize) -> Result<Vec<Binding<'_>>> {
        let rules = &self.options.rules;
        let mut unique = UniqueNames::default();
        let mut bindings = Vec::with_capacity(names.len());
        // The constants are named first, so that no column of a file takes a name of theirs.
        let constants = rules.constants().map(|constant| (names.len(), &constant.name, Some(constant)));
        for (source, name, constant) in constants.chain(names.iter().enumerate().map(|(at, name)| (at, name, None))) {
            let key = name_key(name);
            let mut add = |name: &str, declared: Option<_>| {
                let unique = unique.next(name);
                let declared: Option<&Declared> = declared.filter(|_| unique == name);
                let key = name_key(&unique);
                let position = self.names.planned.get(&key).copied();
                let fixed = declared.is_some_and(|declared| declared.kind.is_some())
                    || position.is_some_and(|position| self.fixed.contains(&position))
                    || self.names.remembered.get(&key) == Some(&true);
                bindings.push(Binding { source, declared, position, fixed, name: unique });
            };
            if constant.is_some() {
                add(name, constant);
                continue;
            }
            if let Some(takers) = self.names.takers.get(name) {
                takers
                    .iter()
                    .map(|index| &rules.declared[*index])
                    .for_each(|declared| add(&declared.name, Some(declared)));
                continue;
            }
            let is_displaced = rules.constants().any(|constant| name_key(&constant.name) == key);
            let kept_as = if is_displaced { &format!("{key}_1") } else { &key };
            let is_new = !self.names.remembered.is_empty() && !self.names.remembered.contains_key(kept_as);
            let undeclared = rules.names_file_columns();
            match rules.other_columns {
                OtherColumns::Drop if source < own && (undeclared || is_new) => {}
                OtherColumns::Hold if source < own && (is_new || (undeclared && self.names.remembered.is_empty())) => {
                    let cause = format!("it has a new column {name:?}, and [read] other_columns is \"hold\"");
                    let remedy = "add the column to [columns], or set \"keep\" or \"drop\"";
                    return Err(Diagnostic::new(Code::ColumnChanged, cause).in_column(name).advise(remedy).into());
                }
                // A rename or a constant has taken this column's name.
                _ if self.names.declared.contains(&key) => add(&format!("{name}_1"), None),
                _ => add(name, None),
            }
        }
        bindings.rotate_left(rules.constants().count());
        Ok(bindings)
    }
}
