//! What a job remembers of its columns from one load to the next. Load records store it, so it is a stored format.

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::Layout;
use crate::schema::{History, Schema, drift};

/// Ends the line of drift for a column that a file lacks.
const IS_MISSING: &str = "is missing, though the earlier files had it";

/// What a job knows of its columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// As the files are read.
    pub schema: Schema,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<RecipeMemory>,
    /// One for each job that writes to the sink, since one job's files say nothing about another's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histories: Vec<JobHistory>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobHistory {
    #[serde(flatten)]
    pub owner: Owner,
    pub columns: History,
}

/// Tells the jobs of a sink apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub job: String,
    pub source: String,
    /// The job's reading settings, where they are known. They tell a renamed job from a second one on its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
}

/// What a recipe has made, which holds only while the job's settings stay the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecipeMemory {
    pub settings: String,
    pub layout: Layout,
}

impl Memory {
    /// As the rows are written.
    pub fn output(&self) -> Schema {
        self.recipe.as_ref().map_or_else(|| self.schema.clone(), |recipe| recipe.layout.schema())
    }

    /// How the columns of a `later` load differ, as they are read and as they are written.
    pub fn drift_to(&self, later: &Self) -> Vec<Diagnostic> {
        let mut changes = drift(&self.schema, &later.schema);
        let after_recipe = drift(&self.output(), &later.output());
        changes.extend(after_recipe.into_iter().filter(|change| !changes.contains(change)).collect::<Vec<_>>());
        let news = later.histories.iter().filter(|history| !self.histories.contains(history));
        let missing = |name: &String| {
            Diagnostic::new(Code::ColumnMissing, format!("column {name:?} {IS_MISSING}")).in_column(name)
        };
        changes.extend(news.flat_map(|own| &own.columns.missing).map(missing));
        changes
    }

    /// A job keeps its history when either its name or its source changes.
    fn place_of(&self, owner: &Owner) -> Option<usize> {
        let find = |is_it: &dyn Fn(&Owner) -> bool| self.histories.iter().position(|history| is_it(&history.owner));
        find(&|own| own.job == owner.job && own.source == owner.source)
            .or_else(|| {
                find(&|own| own.source == owner.source && (own.settings.is_none() || own.settings == owner.settings))
            })
            .or_else(|| find(&|own| own.job == owner.job))
    }

    pub fn history_of(&self, owner: &Owner) -> Option<&History> {
        self.place_of(owner).map(|place| &self.histories[place].columns)
    }

    pub fn set_history(&mut self, owner: Owner, columns: History) {
        match self.place_of(&owner) {
            Some(place) => self.histories[place] = JobHistory { owner, columns },
            None => self.histories.push(JobHistory { owner, columns }),
        }
    }

    /// The first release kept no history. All that its records tell is the columns of the job that wrote them.
    pub(super) fn derive_history(&mut self, job: &str, source: &str) {
        if self.histories.is_empty() && !self.schema.columns.is_empty() {
            let latest = self.schema.columns.iter().map(|column| column.name.clone()).collect();
            let owner = Owner { job: job.to_owned(), source: source.to_owned(), settings: None };
            self.set_history(owner, History { latest, ..History::default() });
        }
    }

    pub fn layout_under(&self, settings: &str) -> Option<&Layout> {
        self.recipe.as_ref().filter(|recipe| recipe.settings == settings).map(|recipe| &recipe.layout)
    }
}
