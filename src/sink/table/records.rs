//! The load records, in tables beside the one that they are about. This is a stored format.

use foldhash::HashMap;

use super::DELIVERY;
use super::database::Database;
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::Type;
use crate::sink::{Load, Removal, Result, SinkError};

const TABLES: &str = "_ingestd_tables";
const LOADS: &str = "_ingestd_loads";
const DELIVERIES: &str = "_ingestd_deliveries";
pub const TOMBSTONES: &str = "_ingestd_deleted";
const ROWS_PER_INSERT: usize = 500;
const RECORDS_PER_QUERY: u64 = 32;

/// Those of the connection's table. They count only while it exists, so a dropped table is filled again.
pub struct Records<'a>(pub &'a mut dyn Database);

impl Records<'_> {
    /// The condition for the rows about our table.
    fn ours(&self) -> String {
        format!("table_name = {}", self.0.literal(self.0.table_name()))
    }

    fn rows(&mut self, values: &str, from: &str, condition: &str) -> Result<Vec<Vec<String>>> {
        let name = self.0.table_name().to_owned();
        if !self.0.exist(&[from, &name])? {
            return Ok(Vec::new());
        }
        self.0.query(&format!("SELECT {values} FROM {} WHERE {}{condition}", self.0.qualified(from), self.ours()))
    }

    fn select(&mut self, value: &str, from: &str, condition: &str) -> Result<Option<String>> {
        Ok(self.rows(value, from, condition)?.concat().pop())
    }

    pub fn load(&mut self, number: u64) -> Result<Option<Load>> {
        let json = self.select("record", LOADS, &format!(" AND load_number = {number}"))?;
        json.map(|json| Load::from_json(json.as_bytes(), &format!("{number} in {LOADS}"))).transpose()
    }

    /// Up to the first gap.
    pub fn loads_from(&mut self, first: u64) -> Result<Vec<Load>> {
        let end = first + RECORDS_PER_QUERY;
        let range = format!(" AND load_number >= {first} AND load_number < {end} ORDER BY load_number");
        let rows = self.rows("load_number, record", LOADS, &range)?;
        let records = rows.iter().zip(first..).map_while(|(row, number)| match &row[..] {
            [found, json] if *found == number.to_string() => Some((json, number)),
            _ => None,
        });
        records.map(|(json, number)| Load::from_json(json.as_bytes(), &format!("{number} in {LOADS}"))).collect()
    }

    pub fn last_number(&mut self) -> Result<u64> {
        Ok(self.select("max(load_number)", LOADS, "")?.and_then(|number| number.parse().ok()).unwrap_or(0))
    }

    /// Where DDL commits by itself, a table can be left over from a first load that never committed.
    pub fn is_unused(&mut self) -> Result<bool> {
        Ok(self.select("1", TABLES, " AND is_unused = 1")?.is_some())
    }

    /// Creates the tables that are missing, in a transaction of its own.
    pub fn prepare(&mut self, keeps_tombstones: bool) -> Result<()> {
        let database = &mut *self.0;
        let wanted = &[TABLES, LOADS, DELIVERIES, TOMBSTONES][..if keeps_tombstones { 4 } else { 3 }];
        if database.exist(wanted)? {
            return Ok(());
        }
        let [name, text, time] =
            [(Type::Text, 2), (Type::Text, 0), (Type::Timestamptz, 0)].map(|(kind, key)| database.type_for(kind, key));
        let definitions = [
            (TABLES, "last_delivery bigint NOT NULL, is_unused smallint NOT NULL, PRIMARY KEY (table_name)".to_owned()),
            (
                LOADS,
                format!("load_number bigint NOT NULL, record {text} NOT NULL, PRIMARY KEY (table_name, load_number)"),
            ),
            (
                DELIVERIES,
                format!(
                    "{DELIVERY} bigint NOT NULL, load_number bigint NOT NULL, id_in_record bigint, url {text} NOT NULL, \
                     hash {text} NOT NULL, bytes bigint NOT NULL, rows_loaded bigint NOT NULL, rows_rejected bigint NOT NULL, \
                     loaded_at {time} NOT NULL, PRIMARY KEY (table_name, {DELIVERY})"
                ),
            ),
            (
                TOMBSTONES,
                format!(
                    "key_hash {name} NOT NULL, {DELIVERY} bigint NOT NULL, order_value {text} NOT NULL, \
                     PRIMARY KEY (table_name, key_hash)"
                ),
            ),
        ];
        database.begin()?;
        database.lock(TABLES)?;
        for (table, columns) in definitions.into_iter().filter(|(table, _)| wanted.contains(table)) {
            let (table, options) = (database.qualified(table), database.table_options());
            database.execute(&format!(
                "CREATE TABLE IF NOT EXISTS {table} (table_name {name} NOT NULL, {columns}){options}"
            ))?;
        }
        database.commit()
    }

    /// Locks the table against other committers.
    pub fn lock(&mut self) -> Result<()> {
        let name = self.0.table_name().to_owned();
        self.0.lock(&name)?;
        if !self.has_counter()? {
            let sql = format!("INSERT INTO {} VALUES ({}, 0, 0)", self.0.qualified(TABLES), self.0.literal(&name));
            self.0.execute(&sql)?;
        }
        Ok(())
    }

    pub fn has_counter(&mut self) -> Result<bool> {
        Ok(!self.0.query(&format!("SELECT 1 FROM {} WHERE {}", self.0.qualified(TABLES), self.ours()))?.is_empty())
    }

    /// The first of `count` values for `_delivery` that no other writer gets.
    pub fn reserve(&mut self, count: usize) -> Result<i64> {
        let (table, ours) = (self.0.qualified(TABLES), self.ours());
        self.0.execute(&format!("UPDATE {table} SET last_delivery = last_delivery + {count} WHERE {ours}"))?;
        let last = self.0.query(&format!("SELECT last_delivery FROM {table} WHERE {ours}"))?.concat().concat();
        last.parse().map(|last: i64| last + 1 - count as i64).map_err(|_| SinkError::StaleStage)
    }

    /// Before the table is created: forgets any earlier one of its name.
    pub fn start_afresh(&mut self) -> Result<()> {
        for table in [LOADS, DELIVERIES] {
            self.0.execute(&format!("DELETE FROM {} WHERE {}", self.0.qualified(table), self.ours()))?;
        }
        self.0.execute(&format!("UPDATE {} SET is_unused = 1 WHERE {}", self.0.qualified(TABLES), self.ours()))
    }

    /// The values of `_delivery` that the load takes out, as an SQL list.
    pub fn removed_by(&mut self, load: &Load) -> Result<Option<String>> {
        if load.removed.is_empty() {
            return Ok(None);
        }
        let found = self.deliveries_of(load.removed.iter().map(|removed| removed.id))?;
        if found.len() != load.removed.len() {
            let cause =
                format!("the file's earlier rows were loaded before the table had {DELIVERY}, so they cannot be found");
            let remedy = "set [source] on_change to \"append\" or \"ignore\"";
            let reason = Diagnostic::new(Code::CannotReplace, cause).advise(remedy);
            return Err(unfound(load, reason, |id| !found.contains_key(&id)));
        }
        Ok(Some(list(found.into_values())))
    }

    /// By id, the value of `_delivery` that the rows of these deliveries have.
    pub fn deliveries_of(&mut self, ids: impl Iterator<Item = u64>) -> Result<HashMap<u64, i64>> {
        let (ids, table, ours) = (list(ids), self.0.qualified(DELIVERIES), self.ours());
        if ids.is_empty() {
            return Ok(HashMap::default());
        }
        let sql = format!("SELECT id_in_record, {DELIVERY} FROM {table} WHERE {ours} AND id_in_record IN ({ids})");
        let pair = |row: &Vec<String>| Some((row.first()?.parse().ok()?, row.get(1)?.parse().ok()?));
        Ok(self.0.scan(&sql)?.iter().filter_map(pair).collect())
    }

    /// For a delivery that a snapshot carries over, and whose rows now have another value.
    pub fn set_delivery(&mut self, id: u64, delivery: i64) -> Result<()> {
        let (table, ours) = (self.0.qualified(DELIVERIES), self.ours());
        self.0.execute(&format!("UPDATE {table} SET {DELIVERY} = {delivery} WHERE {ours} AND id_in_record = {id}"))
    }

    /// The ids of the deliveries of which some rows have been overwritten or deleted, in load order.
    pub fn with_fewer_rows_than_loaded(&mut self) -> Result<Vec<u64>> {
        let (table, deliveries, ours) = (self.0.table(), self.0.qualified(DELIVERIES), self.ours());
        let found = self.0.scan(&format!(
            "SELECT id_in_record FROM {deliveries} LEFT JOIN \
             (SELECT {DELIVERY} AS writer, count(*) AS rows_left FROM {table} GROUP BY {DELIVERY}) AS counts \
             ON writer = {DELIVERY} WHERE {ours} AND coalesce(rows_left, 0) < rows_loaded ORDER BY id_in_record"
        ))?;
        Ok(found.concat().iter().filter_map(|id| id.parse().ok()).collect())
    }

    /// The rows of a query whose column `writer` is a value of `_delivery`, each with that delivery's URL after it.
    pub fn with_writers_url(&mut self, query: &str) -> Result<Vec<Vec<String>>> {
        let (table, ours) = (self.0.qualified(DELIVERIES), self.ours());
        self.0.scan(&format!("SELECT q.*, url FROM ({query}) AS q LEFT JOIN {table} ON {ours} AND {DELIVERY} = writer"))
    }

    /// Of all deliveries, or only of those whose rows were given no `_delivery`.
    pub fn urls(&mut self, only_unmarked: bool) -> Result<Vec<String>> {
        let (table, ours) = (self.0.qualified(DELIVERIES), self.ours());
        let only = if only_unmarked { " AND id_in_record IS NULL" } else { "" };
        Ok(self.0.scan(&format!("SELECT url FROM {table} WHERE {ours}{only}"))?.concat())
    }

    /// `deliveries` has the value of `_delivery` for each of `load.added`, which its rows carry if `are_marked`.
    pub fn add(&mut self, load: &Load, deliveries: &[i64], are_marked: bool) -> Result<()> {
        let (ours, database) = (self.ours(), &mut *self.0);
        let (name, number) = (database.literal(database.table_name()), load.number);
        if number == 1 {
            database.execute(&format!("DELETE FROM {} WHERE {ours}", database.qualified(DELIVERIES)))?;
            database.execute(&format!("UPDATE {} SET is_unused = 0 WHERE {ours}", database.qualified(TABLES)))?;
        }
        if load.rebuilds && !load.added.is_empty() {
            let (table, ids) = (database.qualified(DELIVERIES), list(load.added.iter().map(|added| added.id)));
            database.execute(&format!("DELETE FROM {table} WHERE {ours} AND id_in_record IN ({ids})"))?;
        }
        let record = database.literal(&serde_json::to_string(load).map_err(std::io::Error::other)?);
        database.execute(&format!("INSERT INTO {} VALUES ({name}, {number}, {record})", database.qualified(LOADS)))?;
        let at = load.at.to_string()[..19].replace('T', " ");
        let row = |(added, delivery): (&crate::sink::Delivery, &i64)| {
            let (url, hash) = (database.literal(&added.url.replace('\0', "%00")), database.literal(&added.hash));
            let counts = format!("{}, {}, {}", added.size, added.rows, added.rows_rejected);
            let id = if are_marked { added.id.to_string() } else { "NULL".to_owned() };
            format!("({name}, {delivery}, {number}, {id}, {url}, {hash}, {counts}, '{at}')")
        };
        let rows: Vec<_> = load.added.iter().zip(deliveries).map(row).collect();
        let table = database.qualified(DELIVERIES);
        rows.chunks(ROWS_PER_INSERT)
            .try_for_each(|rows| database.execute(&format!("INSERT INTO {table} VALUES {}", rows.join(", "))))
    }
}

pub fn list(numbers: impl Iterator<Item = impl ToString>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(", ")
}

/// Holds the files that would replace a delivery whose rows cannot be found or deleted.
pub fn unfound(load: &Load, reason: Diagnostic, is_unfound: impl Fn(u64) -> bool) -> SinkError {
    let replaces = |by| load.removed.iter().any(|old| old.why == Removal::Replaced { by } && is_unfound(old.id));
    let held: Vec<_> =
        load.added.iter().filter(|new| replaces(new.id)).map(|new| (new.url.clone(), reason.clone())).collect();
    if held.is_empty() { SinkError::CannotReplace(reason) } else { SinkError::Hold(held) }
}
