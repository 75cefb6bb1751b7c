//! `[checks]`, and the files that it refers to.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use toml::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::keys::{Key, table};
use super::section::Section;
use super::tables::{self, RemoteTables, TableKeys};
use super::{Overrides, Settings, endpoint, shapes};
use crate::checks::{Allowed, Check, Checks, Limit, Pattern, Rule};
use crate::recipe::{Gate, KeyedTable, TableFile};
use crate::select::Params;
use crate::values::quoted;

/// Of `one_of`, in the reason for a bad row.
const MOST_NAMED_VALUES: usize = 20;

table! {
    /// An entry of `[checks]`, such as `price = { required = true, min = 0.01 }`. A row that fails is a bad row, and a
    /// null fails only `required`. See [Checks](checks.md).
    CheckKeys "A column's checks" {
        /// Every row has a value that is not blank.
        REQUIRED: bool = Default("false"),
        /// No two rows of one delivery have the same value. The first one stays.
        UNIQUE: bool = Default("false"),
        /// The lowest value allowed.
        MIN: shapes::Limit = Optional,
        /// The highest value allowed. A date includes its whole day.
        MAX: shapes::Limit = Optional,
        /// The values allowed.
        ONE_OF: Vec<shapes::Scalar> = Optional,
        /// It must match the whole value.
        PATTERN: shapes::Regex = Optional,
        /// A file that has the values allowed.
        REFERENCES: ReferenceKeys = Optional,
    }
}

table! {
    /// Such as `references = { url = "products.csv", column = "code" }`.
    /// Its `url` is a local file in any format that `lookup` reads, or a database with the keys of `[tables.NAME]`.
    ReferenceKeys "A reference" + TableKeys {
        /// The column that has the values.
        COLUMN: String = Otherwise("The name of the column that is checked"),
    }
}

/// `None` if the job has no checks.
pub(super) fn read(
    table: &mut Section,
    params: &Params,
    timezone: &TimeZone,
    (overrides, settings): (&Overrides, &Settings),
    tables: &mut RemoteTables,
) -> Option<Arc<Checks>> {
    let (all, files, fingerprint) = (Vec::new(), Vec::new(), timezone.iana_name().unwrap_or_default().to_owned());
    let mut checks = Checks { all, timezone: timezone.clone(), files, fingerprint };
    for column in table.keys() {
        let mut section = table.any_section(&column);
        let mut rules = read_rules(&mut section);
        let has_reference = section.is_table("references");
        let mut reference = section.section(CheckKeys::REFERENCES);
        let key = reference.get(ReferenceKeys::COLUMN).unwrap_or_else(|| column.clone());
        // A reference counts by its values, and so its login stays out.
        checks.fingerprint += &format!("{column:?}{key:?}{}", section.content(&["references".into()]));
        if reference.text("url").is_some_and(tables::is_database) {
            let (name, shown) = (format!("checks.{column}"), reference.text("table").unwrap_or("the query").to_owned());
            let file = overrides.tables.get(&name);
            tables.extend(tables::read(&mut reference, params, settings).map(|table| (name, table)));
            checks.fingerprint.extend(file.map(|file| &*file.version));
            // Until the rows are there, nothing is allowed.
            let allowed = file
                .map_or(Ok(Allowed::of_list(Vec::new())), |file| KeyedTable::read(file, &key).map(Allowed::of_table));
            let allowed =
                allowed.inspect_err(|cause| reference.complain("url", &format!("the table {shown}: {cause}")));
            rules.extend(allowed.map(|allowed| Rule::References(Arc::new(allowed), shown)));
        } else if has_reference
            && let Some((path, rule)) = read_reference(&mut reference, &key, params, &overrides.references_gate)
        {
            checks.fingerprint += &format!(" {:x}", xxh3_64(&std::fs::read(&path).unwrap_or_default()));
            checks.files.push(path);
            rules.push(rule);
        }
        // A limit may have more digits than the table's content shows.
        checks.fingerprint.extend(["min", "max"].into_iter().filter_map(|key| section.digits(key)));
        checks.all.extend(rules.into_iter().map(|rule| Check { column: column.clone(), rule }));
    }
    (!checks.all.is_empty()).then(|| Arc::new(checks))
}

/// All but `references`.
fn read_rules(section: &mut Section) -> Vec<Rule> {
    let (min, max) = (read_limit(section, CheckKeys::MIN), read_limit(section, CheckKeys::MAX));
    if min.as_ref().zip(max.as_ref()).is_some_and(|(min, max)| min.contradicts(max)) {
        section.complain("max", "no value can be within both `min` and `max`; correct one of them");
    }
    let rules = [
        (section.get(CheckKeys::REQUIRED) == Some(true)).then_some(Rule::Required),
        (section.get(CheckKeys::UNIQUE) == Some(true)).then_some(Rule::Unique),
        min.map(Rule::Min),
        max.map(Rule::Max),
        section.parse(CheckKeys::ONE_OF, one_of),
        section.parse(CheckKeys::PATTERN, Pattern::new).map(|pattern| Rule::Pattern(Arc::new(pattern))),
    ];
    rules.into_iter().flatten().collect()
}

fn read_limit(section: &mut Section, key: Key<shapes::Limit>) -> Option<Limit> {
    let digits = section.digits(&key.name()).map(str::to_owned);
    section.parse(key, |value: Value| Limit::parse(digits.map_or_else(|| text_of(value), Ok)?))
}

fn text_of(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Datetime(time) => Ok(time.to_string()),
        Value::Array(_) | Value::Table(_) => Err("this is not one value; write text, a number or a date".to_owned()),
        other => Ok(other.to_string()),
    }
}

fn one_of(values: Vec<Value>) -> Result<Rule, String> {
    let values = values.into_iter().map(text_of).collect::<Result<Vec<_>, _>>()?;
    let words = match values.len() {
        0 => return Err("the list is empty, so every value would fail; name the values".to_owned()),
        1..=MOST_NAMED_VALUES => Vec::from_iter(values.iter().map(|value| quoted(value.as_bytes()))).join(", "),
        count => format!("the {count} values allowed"),
    };
    Ok(Rule::OneOf(Arc::new(Allowed::of_list(values)), words))
}

fn read_reference(section: &mut Section, key: &str, params: &Params, gate: &Gate) -> Option<(PathBuf, Rule)> {
    if !section.has("url") {
        section.complain("url", "`references` has no `url`; add the file, as in url = \"products.csv\"");
    }
    section.parse_path(TableKeys::URL, |url: String, folder| {
        let (location, dated) = endpoint::parse_url(&url, params, folder)?;
        let path = location.local_folder().filter(|_| !dated.is_dated());
        let path = path
            .ok_or("it must be a database, or a local file without a date; have another job copy the table to one")?;
        gate.check(path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let table = KeyedTable::read(&TableFile::at(path.to_owned()), key)
            .map_err(|cause| format!("the table {name}: {cause}"))?;
        Ok((path.to_owned(), Rule::References(Arc::new(Allowed::of_table(table)), name)))
    })
}
