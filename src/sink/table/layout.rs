//! Which column of the table takes each of the job's, and how the table must change for that.

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::DELIVERY;
use super::database::{Database, Dialect, Table, TableColumn, has_any};
use super::kind::Kind;
use super::records::Records;
use super::retype::{PINNED, has_other_type, is_spelled_otherwise, retyped, type_for};
use super::rows::Wire;
use crate::diagnostic::Diagnostic;
use crate::schema::{Column, Type, name_key};
use crate::sink::merge::{VALID_FROM, VALID_TO, no_longer_compares, sorts_as_text};
use crate::sink::value::column_of;
use crate::sink::{Extent, MergeOptions, Result, unfit};
use crate::values::moment::MomentKind;

/// Of the columns that ingestd adds for a while.
const OWN_PREFIX: &str = "_ingestd_";
/// With a hash after them, so many bytes fit in a name everywhere.
const KEPT_NAME_BYTES: usize = 54;
/// PostgreSQL cuts a longer name when a table is created.
const CUT_NAME_BYTES: usize = 63;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// The position of the job's column.
    pub source: usize,
    pub name: String,
    pub kind: Kind,
    pub is_nullable: bool,
    /// Rows are merged on it, so even a row that deletes needs a value.
    pub is_key: bool,
    /// The column would take the job's type, but a view, an index or a foreign key keeps it as it is.
    pub is_pinned: bool,
}

/// All that the encoding of rows depends on.
#[derive(Debug, PartialEq)]
pub struct Layout {
    pub targets: Vec<Target>,
    /// The job's columns that the table lacks. A value in one makes a bad row.
    pub lacking: Vec<usize>,
    /// Why no row can go in, if the table needs a column that the job lacks.
    pub unmet: Option<Diagnostic>,
    pub delivery: Option<Kind>,
    /// The name of the table's column that orders a key's versions.
    pub order_by: Option<String>,
    /// That column has times with a zone as text, where a `Z` follows a fraction of any length.
    pub orders_by_zoned_text: bool,
    pub wire: Wire,
    pub most_row_bytes: usize,
}

/// A layout, with what is true of the table only at the moment.
pub struct Plan {
    pub layout: Layout,
    /// The declared type of each target, for messages.
    pub sql_types: Vec<String>,
    pub is_new: bool,
    pub is_ours: bool,
    pub has_unique_index: bool,
    /// The DDL that must come before the rows.
    pub changes: Vec<String>,
    /// In a rebuild, the columns that do not get the job's type, and why.
    warnings: Vec<String>,
}

impl Plan {
    /// Under `Extent::All` the rows of all deliveries must go before the plan is applied.
    pub fn new(
        database: &mut dyn Database,
        fields: &arrow::datatypes::Fields,
        merge: Option<&MergeOptions>,
        extent: Extent,
    ) -> Result<Self> {
        let (mut table, mut changes) = (database.describe()?, Vec::new());
        if table.as_ref().is_some_and(|table| table.is_ours)
            && Records(database).is_unused()?
            && !has_any(database, "1 = 1")?
        {
            changes.push(format!("DROP TABLE {}", database.table()));
            table = None;
        }
        let is_new = table.is_none();
        let table = table.unwrap_or(Table { columns: Vec::new(), is_ours: true, has_unique_index: false });
        let columns: Vec<_> = fields.iter().map(|field| column_of(field)).collect();
        let names = names_in(&table, &columns, own_names(merge), database)?;
        let key: Vec<_> = merge.iter().flat_map(|merge| &merge.key).map(|name| name_key(name)).collect();
        let by_name: HashMap<_, _> = table.columns.iter().map(|column| (&column.name, column)).collect();

        let (mut targets, mut sql_types, mut lacking, mut added) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut warnings, mut respelled) = (Vec::new(), None);
        for (source, (column, name)) in columns.iter().zip(names).enumerate() {
            let is_key = key.contains(&name_key(&column.name));
            let (key_columns, old) = (if is_key { key.len() } else { 0 }, by_name.get(&name).copied());
            let differs = old.is_some_and(|old| table.is_ours && has_other_type(database, old, column, key_columns));
            let is_pinned = differs && old.is_some_and(|old| old.is_pinned);
            let (sql_type, kind) = match old {
                Some(old) if !old.is_generated => {
                    let may_change = differs && !is_pinned;
                    let new =
                        may_change.then(|| retyped(database, old, column, key_columns, extent)).transpose()?.flatten();
                    if differs && extent == Extent::All && new.as_ref().is_none_or(|(_, has_values)| *has_values) {
                        let why = if is_pinned { PINNED } else { "rows that ingestd has not loaded have values in it" };
                        warnings.push(format!("the table's column {name:?} does not become {}: {why}", column.kind));
                    }
                    let kind =
                        new.as_ref().map_or_else(|| old.kind.clone(), |(sql_type, _)| database.kind_of(sql_type));
                    let keeps_values = extent == Extent::Some && new.as_ref().is_none_or(|(_, has_values)| *has_values);
                    let as_text = merge.filter(|_| keeps_values && matches!(kind, Kind::Text(_)));
                    if as_text.map_or(Ok(false), |merge| is_spelled_otherwise(database, merge, old, column))? {
                        respelled.get_or_insert_with(|| no_longer_compares(&name));
                        (old.sql_type.clone(), old.kind.clone())
                    } else if let Some((sql_type, has_values)) = new {
                        changes.extend(database.retype(&name, &sql_type, has_values));
                        (sql_type, kind)
                    } else {
                        (old.sql_type.clone(), kind)
                    }
                }
                None if table.is_ours => {
                    let sql_type = type_for(database, column, key_columns);
                    added.push(format!("{} {sql_type}", database.quoted(&name)));
                    (sql_type.clone(), database.kind_of(&sql_type))
                }
                _ => {
                    lacking.push(source);
                    continue;
                }
            };
            targets.push(Target {
                source,
                name,
                kind,
                is_nullable: !is_key && old.is_none_or(|old| old.is_nullable),
                is_key,
                is_pinned,
            });
            sql_types.push(sql_type);
        }
        let times =
            own_names(merge).iter().filter(|name| **name != DELIVERY && !by_name.contains_key(&name.to_string()));
        let time = database.type_for(Type::Timestamptz, 0);
        added.extend(times.filter(|_| table.is_ours).map(|name| format!("{name} {time}")));
        if is_new {
            let mut key: Vec<_> =
                targets.iter().filter(|target| target.is_key).map(|target| target.name.as_str()).collect();
            let is_whole = merge.is_some_and(|merge| merge.key.len() == key.len());
            key.extend(merge.filter(|merge| merge.keeps_history).map(|_| DELIVERY));
            changes.extend(create(database, added, if is_whole { &key } else { &[] }));
        } else if !added.is_empty() {
            changes.extend(database.add_columns(&added, table.columns.len()));
        }

        let target_of =
            |name: &str| targets.iter().find(|target| name_key(&columns[target.source].name) == name_key(name));
        let order_by = merge.and_then(|merge| target_of(merge.order_by.as_deref()?));
        let orders_by_zoned_text = order_by.is_some_and(|target| {
            matches!(target.kind, Kind::Text(_)) && columns[target.source].kind == Type::Timestamptz
        });
        let order_by = order_by.map(|target| target.name.clone());
        let unmet = unmet(&table, &targets, &columns, merge).or(respelled);
        let tested = merge.and_then(|merge| merge.delete_when.as_ref());
        lacking.retain(|source| tested.is_none_or(|condition| !condition.reads(&columns[*source].name)));
        let delivery = by_name.get(&DELIVERY.to_owned()).map(|column| column.kind.clone());
        let delivery = delivery.or(is_new.then(|| Kind::signed(8)));
        // A narrower one would wrap around.
        let delivery = delivery.filter(|kind| matches!(kind, Kind::Int { bytes: 4.., .. }));
        let wire = database.wire(&targets.iter().map(|target| &target.kind).collect::<Vec<_>>());
        let most_row_bytes = database.most_row_bytes();
        let layout = Layout { targets, lacking, unmet, delivery, order_by, orders_by_zoned_text, wire, most_row_bytes };
        let Table { is_ours, has_unique_index, .. } = table;
        Ok(Self { layout, sql_types, is_new, is_ours, has_unique_index, changes, warnings })
    }

    /// Under the table's lock.
    pub fn apply(&self, database: &mut dyn Database) -> Result<()> {
        if self.is_new {
            Records(database).start_afresh()?;
        }
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.changes.iter().try_for_each(|change| database.execute(change))
    }
}

/// The columns that ingestd fills by itself.
fn own_names(merge: Option<&MergeOptions>) -> &'static [&'static str] {
    if merge.is_some_and(|merge| merge.keeps_history) { &[DELIVERY, VALID_FROM, VALID_TO] } else { &[DELIVERY] }
}

fn create(dialect: &dyn Dialect, mut parts: Vec<String>, key: &[&str]) -> impl Iterator<Item = String> + use<> {
    let (delivery, mark) = dialect.marked_delivery();
    parts.push(delivery);
    if !key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", dialect.list(&mut key.iter().copied())));
    } else {
        parts.extend(dialect.required_key().map(str::to_owned));
    }
    [format!("CREATE TABLE {} ({}){}", dialect.table(), parts.join(", "), dialect.table_options())]
        .into_iter()
        .chain(mark)
}

fn unmet(table: &Table, targets: &[Target], columns: &[Column], merge: Option<&MergeOptions>) -> Option<Diagnostic> {
    let taken: HashSet<_> =
        targets.iter().map(|target| target.name.as_str()).chain(own_names(merge).iter().copied()).collect();
    let is_needed = |column: &&TableColumn| !column.is_nullable && !column.has_default && !column.is_generated;
    if let Some(column) = table.columns.iter().filter(is_needed).find(|column| !taken.contains(column.name.as_str())) {
        return Some(unfit(
            format!("the table's column {:?} is NOT NULL and the file lacks it", column.name),
            "name its source in [columns], or give it a default",
        ));
    }
    let merge = merge?;
    let is_target = |name: &str| targets.iter().any(|target| name_key(&columns[target.source].name) == name_key(name));
    let has_time = |name| {
        let is_time =
            |kind: &Kind| matches!(kind, Kind::Moment { kind: MomentKind::Instant | MomentKind::Timestamp, .. });
        table.columns.iter().find(|column| column.name == name).map_or(table.is_ours, |column| is_time(&column.kind))
    };
    if merge.keeps_history && !(has_time(VALID_FROM) && has_time(VALID_TO)) {
        let cause = format!("a history needs the timestamp columns {VALID_FROM} and {VALID_TO}");
        return Some(unfit(cause, "add them to the table, or let ingestd create it"));
    }
    let sorts_wrongly = |target: &&Target| {
        let column = &columns[target.source];
        let orders = merge.order_by.as_ref().is_some_and(|name| name_key(name) == name_key(&column.name));
        let is_sorted_by_spelling = match column.kind {
            Type::Text | Type::Untyped => true,
            // Another program may have spelled its times otherwise.
            Type::Date | Type::Time | Type::Timestamp | Type::Timestamptz => table.is_ours,
            _ => false,
        };
        orders && !is_sorted_by_spelling && matches!(target.kind, Kind::Text(_))
    };
    let misordered = || targets.iter().find(sorts_wrongly).map(|own| sorts_as_text(&columns[own.source], &own.name));
    merge.lacking_column(columns, is_target).or_else(misordered)
}

/// The table's name for each column, which it may not have yet. The same name gives the same one in every load.
fn names_in(table: &Table, columns: &[Column], own: &[&str], database: &mut dyn Database) -> Result<Vec<String>> {
    let old: Vec<_> =
        table.columns.iter().map(|column| column.name.clone()).filter(|name| !own.contains(&&**name)).collect();
    let (mut free, mut by_key) = (old.iter().collect::<HashSet<_>>(), HashMap::<_, Vec<_>>::default());
    old.iter().for_each(|name| by_key.entry(name_key(name)).or_default().push(name.clone()));
    let found = |column: &Column| {
        let name = &column.name;
        let alike = by_key.get(&name_key(name)).filter(|alike| alike.len() == 1).map(|alike| alike[0].clone());
        let cut = (!table.is_ours).then(|| name[..name.floor_char_boundary(CUT_NAME_BYTES)].to_owned());
        [Some(stand_in(name)), Some(name.clone()), alike, cut].into_iter().flatten().find(|name| free.remove(name))
    };
    let found: Vec<_> = columns.iter().map(found).collect();
    let is_valid = |name: &str| {
        database.is_valid_name(name) && !own.contains(&&*name_key(name)) && !name_key(name).starts_with(OWN_PREFIX)
    };
    let wanted = |column: &Column| if is_valid(&column.name) { column.name.clone() } else { stand_in(&column.name) };
    let wanted: Vec<_> = columns.iter().map(wanted).collect();
    if !table.is_ours || found.iter().all(Option::is_some) {
        // A name that the table lacks must not be taken for one that another column has.
        return Ok(found.into_iter().map(Option::unwrap_or_default).collect());
    }
    let mut keys = database.name_keys(&[&wanted[..], &old].concat())?;
    let mut taken: HashSet<_> = keys.split_off(wanted.len().min(keys.len())).into_iter().collect();
    let name = |(((found, wanted), key), column): (((Option<String>, String), String), &Column)| {
        found.unwrap_or_else(|| if taken.insert(key) { wanted } else { stand_in(&column.name) })
    };
    Ok(found.into_iter().zip(wanted).zip(keys).zip(columns).map(name).collect())
}

/// For a name that the table cannot have: its start, and a hash of all of it.
fn stand_in(name: &str) -> String {
    let key = name_key(name);
    let start = key.replace(|letter: char| !(' '..='\u{ffff}').contains(&letter), "_");
    format!("{}_{:08x}", &start[..start.floor_char_boundary(KEPT_NAME_BYTES)], xxh3_64(key.as_bytes()) as u32)
}
