//! The directives that a recipe can name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use super::definition::Definition;
use super::directives;
use super::table_file::TableFile;
use crate::values::closest;

static BUILT_IN: LazyLock<Vec<Definition>> = LazyLock::new(directives::all);

/// Wrangler has these, and here they would need a clock's guess, CDAP or an outside service.
pub const REFUSED: [(&str, &str); 13] = [
    ("parse-as-date", "it guesses at dates in free English text; give the pattern to `parse-as-simple-date`"),
    ("table-lookup", "it reads a CDAP dataset; export the table, and use `lookup :column 'table.csv' :key`"),
    ("catalog-lookup", "it needs Wrangler's own ICD code tables; put the codes in a file, and use `lookup`"),
    (
        "invoke-http",
        "it calls an outside service for each row, so a load could not be repeated; use `lookup` on an export",
    ),
    (
        "parse-as-avro",
        "its schema comes from CDAP's schema registry; `parse-as-avro-file` reads Avro that has its schema",
    ),
    ("parse-as-protobuf", "its descriptor comes from CDAP's schema registry; have the data sent in another format"),
    ("data-model-map-column", "it downloads a data model; use `rename` and `set-type`"),
    ("validate-standard", "it needs the standards that are packaged with Wrangler; check fields with `send-to-error`"),
    ("format-unix-timestamp", "Wrangler lists it, but never implemented it; use `parse-timestamp`, then `format-date`"),
    ("parse-as-xml", "Wrangler no longer implements it; use `parse-xml-to-json`"),
    ("xpath", "Wrangler no longer implements it; use `parse-xml-to-json`, then `json-path`"),
    ("xpath-array", "Wrangler no longer implements it; use `parse-xml-to-json`, then `json-path`"),
    ("if", "Wrangler never evaluates a condition around directives; put it in an expression, as `a > 0 ? b : c`"),
];

#[derive(Clone, Default)]
pub struct Library {
    /// The user's own.
    pub scripts: Vec<Definition>,
    /// Where the relative paths of a recipe start.
    pub folder: PathBuf,
    pub gate: Gate,
    /// The job's tables in databases, by name. Each is `None` until its rows have been fetched.
    pub tables: BTreeMap<String, Option<TableFile>>,
}

type MayRead = dyn Fn(&Path) -> Result<(), String> + Send + Sync;

/// Is asked before a directive reads a file. The default lets every file through.
#[derive(Clone, Default)]
pub struct Gate(Option<Arc<MayRead>>);

impl Gate {
    pub fn new(may_read: impl Fn(&Path) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(may_read)))
    }

    pub fn check(&self, path: &Path) -> Result<(), String> {
        self.0.as_ref().map_or(Ok(()), |may_read| may_read(path))
    }
}

impl std::fmt::Debug for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Gate")
    }
}

impl Library {
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        BUILT_IN.iter().chain(&self.scripts)
    }

    pub fn find(&self, name: &str) -> Result<&Definition, String> {
        if let Some(fault) =
            self.scripts.iter().find(|script| script.name == name).and_then(|script| script.fault.clone())
        {
            return Err(fault);
        }
        self.definitions().find(|definition| definition.name == name).ok_or_else(|| {
            if let Some((_, why)) = REFUSED.iter().find(|(refused, _)| *refused == name) {
                return format!("`{name}` is not supported: {why}");
            }
            let names = self.definitions().map(|definition| definition.name.as_str());
            let name: String = name.chars().take(60).collect();
            match closest(&name, names.chain(["filter-rows-on"]).filter(|known| *known != name)) {
                _ if name == "filter-rows-on" => "`filter-rows-on` needs a condition; write condition-true, \
                    condition-false, regex-match, regex-not-match or empty-or-null-columns after it"
                    .to_owned(),
                Some(similar) => format!("unknown directive `{name}`; did you mean `{similar}`?"),
                None => format!("unknown directive `{name}`; `help` in `ingestd wrangle` lists them"),
            }
        })
    }
}
