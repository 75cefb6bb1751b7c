//! Where the rows of a table to look up lie: in a file of the operator's, or in a query's saved result.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use crate::decode::Format;

#[derive(Clone)]
pub struct TableFile {
    pub path: PathBuf,
    /// Unless its name tells it.
    pub format: Option<Format>,
    /// Changes with the rows.
    pub version: String,
    /// What a temporary file must not outlive.
    pub owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl TableFile {
    pub fn at(path: PathBuf) -> Self {
        Self { path, format: None, version: String::new(), owner: None }
    }
}

impl std::fmt::Debug for TableFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}
