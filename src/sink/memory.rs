//! What a job remembers of its columns from one load to the next. Load records store it, so it is a stored format.

use serde::{Deserialize, Serialize};

use crate::recipe::Layout;
use crate::schema::{Schema, drift};

/// What a job knows of its columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// As the files are read.
    pub schema: Schema,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<RecipeMemory>,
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
    pub fn drift_to(&self, later: &Self) -> Vec<String> {
        let mut changes = drift(&self.schema, &later.schema);
        let after_recipe = drift(&self.output(), &later.output());
        changes.extend(after_recipe.into_iter().filter(|change| !changes.contains(change)).collect::<Vec<_>>());
        changes
    }

    pub fn layout_under(&self, settings: &str) -> Option<&Layout> {
        self.recipe.as_ref().filter(|recipe| recipe.settings == settings).map(|recipe| &recipe.layout)
    }
}
