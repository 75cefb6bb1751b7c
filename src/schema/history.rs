//! Which columns a job's files have had, so that one that goes missing or changes its name is noticed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::column::Schema;
use super::contents::{Contents, MOST_PATHS, nested_paths};
use super::names::{is_near, name_key};
use super::rules::{Declared, Rules};

/// The column names of one table: a file, a sheet or a member of an archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableNames {
    /// Of a sheet or a member.
    pub label: Option<String>,
    /// It lists its columns in a fixed order, where JSON has only the keys that its records happen to use.
    pub has_header: bool,
    /// As the file has them.
    pub written: Arc<Vec<String>>,
    /// As they are read: after `from` and `other_columns`, and with the named groups of the file's name.
    pub columns: Vec<String>,
    /// Only for a job that hides values.
    pub contents: Contents,
}

/// Names are kept as the files have them, so that they stay true when `[columns]` is edited. Load records store this,
/// so its form is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnHistory {
    /// The names of the latest table, in its order.
    pub latest: Vec<String>,
    /// The names that some tables have had and others have not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sometimes: Vec<String>,
    /// The columns that a table of the latest load was the first to lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// By statement of the recipe, the names that it has taken from the data.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub found: BTreeMap<String, Vec<String>>,
    /// The names from loads that the sink has forgotten. Only the steps that protect the sink go by them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub former: BTreeSet<String>,
    /// The paths of the nested fields that tables have had.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub nested: BTreeSet<String>,
    /// The keys of the columns that have been empty in every table.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub never_filled: BTreeSet<String>,
}

/// Carries a history through the tables of a load, under the job's present `[columns]`.
#[derive(Clone)]
pub struct Tracker<'a> {
    history: ColumnHistory,
    /// By the key of each name that a declared column has or takes.
    declared: HashMap<String, &'a Declared>,
    /// `[columns]` selects, so other names are of no account.
    selects: bool,
    /// The keys of the columns that any table has had, and of those that all have.
    ever: HashSet<String>,
    always: HashSet<String>,
}

impl<'a> Tracker<'a> {
    pub fn new(history: &ColumnHistory, rules: &'a Rules) -> Self {
        let own_names = rules.declared.iter().map(|own| (name_key(&own.name), own));
        let sources = rules.declared.iter().flat_map(|own| own.sources().map(move |name| (name_key(name), own)));
        let mut tracker = Self {
            history: ColumnHistory { missing: Vec::new(), ..history.clone() },
            declared: own_names.chain(sources).collect(),
            selects: rules.selects(),
            ever: HashSet::default(),
            always: HashSet::default(),
        };
        let (latest, sometimes) = (tracker.keys(&history.latest), tracker.keys(&history.sometimes));
        (tracker.ever, tracker.always) = (&latest | &sometimes, &latest - &sometimes);
        tracker
    }

    pub fn declared(&self, name: &str) -> Option<&'a Declared> {
        self.declared.get(&name_key(name)).copied()
    }

    /// The name that a file's column is read under.
    pub fn column<'n>(&self, written: &'n str) -> &'n str
    where
        'a: 'n,
    {
        self.declared(written).map_or(written, |declared| &declared.name)
    }

    fn key(&self, written: &str) -> String {
        name_key(self.column(written))
    }

    fn keys(&self, names: &[String]) -> HashSet<String> {
        names.iter().map(|name| self.key(name)).collect()
    }

    fn counts(&self, written: &str) -> bool {
        !self.selects || self.declared(written).is_some()
    }

    /// The names that all earlier tables had and this one lacks.
    fn lacking(&self, table: &TableNames) -> Vec<&String> {
        let mut present = self.keys(&table.written);
        present.extend(table.columns.iter().map(|name| name_key(name)));
        let is_lacking = |key: String| self.always.contains(&key) && !present.contains(&key);
        self.history.latest.iter().filter(|name| self.counts(name) && is_lacking(self.key(name))).collect()
    }

    /// A name that all earlier tables had, and a new one that stands in its place in this one. The job has said what
    /// it wants of the columns that it declares.
    pub fn renamed(&self, table: &TableNames) -> Option<(String, String)> {
        let (before, now) = (&self.history.latest, &*table.written);
        if !table.has_header || before == now {
            return None;
        }
        let is_new = |name: &&String| self.declared(name).is_none() && !self.ever.contains(&name_key(name));
        let new: Vec<_> = now.iter().filter(is_new).collect();
        let lacking: Vec<_> = self.lacking(table).into_iter().filter(|name| self.declared(name).is_none()).collect();
        let pairs = || lacking.iter().flat_map(|old| new.iter().map(move |new| (*old, *new)));
        let shared = &self.keys(before) & &self.keys(now);
        let (gaps_before, gaps_now) = (self.gaps(before, &shared), self.gaps(now, &shared));
        let pair = pairs().take(MOST_COMPARISONS).find(|(old, new)| is_near(old, new));
        let pair = pair.or_else(|| pairs().find(|(old, new)| gaps_before.get(old) == gaps_now.get(new)));
        pair.map(|(old, new)| (old.clone(), new.clone()))
    }

    /// For each name that is not `shared`, the keys of the nearest shared columns before and after it.
    fn gaps<'n>(&self, names: &'n [String], shared: &HashSet<String>) -> HashMap<&'n String, [Option<String>; 2]> {
        let (mut gaps, mut waiting, mut before) = (HashMap::default(), Vec::new(), None);
        for name in names {
            let key = Some(self.key(name)).filter(|key| shared.contains(key));
            if key.is_some() {
                gaps.extend(waiting.drain(..).map(|name| (name, [before.clone(), key.clone()])));
                before = key;
            } else {
                waiting.push(name);
            }
        }
        gaps.extend(waiting.into_iter().map(|name| (name, [before.clone(), None])));
        gaps
    }

    fn add_contents(&mut self, table: &TableNames) {
        let ColumnHistory { nested, never_filled, former, .. } = &mut self.history;
        for (_, path) in &table.contents.nested {
            if nested.len() < MOST_PATHS {
                nested.insert(path.clone());
            }
        }
        let empty: HashSet<_> = table.contents.empty.iter().map(|name| name_key(name)).collect();
        if !never_filled.is_empty() {
            for key in table.columns.iter().map(|name| name_key(name)).filter(|key| !empty.contains(key)) {
                never_filled.remove(&key);
            }
        }
        let is_first = |key: &String| !self.ever.contains(key) && former.iter().all(|name| name_key(name) != *key);
        never_filled.extend(empty.into_iter().filter(is_first));
    }

    pub fn add(&mut self, table: &TableNames) {
        self.add_contents(table);
        if self.history.latest == *table.written {
            return;
        }
        for name in self.lacking(table).into_iter().cloned().collect::<Vec<_>>() {
            self.always.remove(&self.key(&name));
            self.history.missing.push(self.column(&name).to_owned());
            self.history.sometimes.push(name);
        }
        let is_first = self.ever.is_empty();
        self.history.latest = table.written.iter().filter(|name| self.counts(name)).cloned().collect();
        for name in &self.history.latest {
            let key = self.key(name);
            if self.ever.insert(key.clone()) && !is_first {
                self.history.sometimes.push(name.clone());
            } else if is_first {
                self.always.insert(key);
            }
        }
    }

    pub fn finish(self) -> ColumnHistory {
        self.history
    }
}

/// Of names by their spelling, for one table. Two headers can each have thousands that the other lacks.
const MOST_COMPARISONS: usize = 100_000;

impl ColumnHistory {
    /// Every name that a table has had, some of them twice.
    pub fn written(&self) -> impl Iterator<Item = &String> {
        self.latest.iter().chain(&self.sometimes).chain(&self.former)
    }

    /// Takes in what the ledger has kept, which outlasts the sink's records.
    pub fn recall(&mut self, kept: &Self) {
        if self.written().next().is_none() {
            self.never_filled.clone_from(&kept.never_filled);
        }
        self.former.extend(kept.written().cloned());
        self.latest.iter().chain(&self.sometimes).for_each(|name| _ = self.former.remove(name));
        self.nested.extend(kept.nested.iter().cloned());
        kept.found.iter().for_each(|(statement, names)| self.add_found(statement, names));
    }

    /// What the ledger keeps: the names without their order, so that it seldom changes.
    pub fn into_kept(self) -> Self {
        let former = self.written().cloned().collect();
        Self { former, latest: Vec::new(), sometimes: Vec::new(), missing: Vec::new(), ..self }
    }

    /// A history from before the job hid values, or from the first release, has its nested fields only in the schema.
    pub fn recall_nested(&mut self, schema: &Schema) {
        if self.nested.is_empty() && !self.latest.is_empty() {
            self.nested.extend(schema.columns.iter().flat_map(|column| nested_paths(&column.name, column, None)));
        }
    }

    pub fn add_found(&mut self, statement: &str, names: &[String]) {
        let known = self.found.entry(statement.to_owned()).or_default();
        if known != names {
            let keys: HashSet<_> = known.iter().map(|name| name_key(name)).collect();
            known.extend(names.iter().filter(|name| !keys.contains(&name_key(name))).cloned());
        }
    }
}
