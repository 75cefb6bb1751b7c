//! Merges rows through two temporary tables, in SQL that needs no unique index on the key.

mod history;
mod late;
mod overlap;
mod terms;
mod tombstones;

use jiff::Timestamp;

use super::database::{Database, Pieces};
use super::kind::{Kind, Text};
use super::layout::Layout;
use crate::sink::merge::{VALID_FROM, VALID_TO};
use crate::sink::{MergeOptions, Result};
pub use late::LateRows;
pub use overlap::Leaving;
use terms::{ALL, DELETES, FILE, KEY_HASH, LATEST, POSITION, RANK, SINCE, Terms, each};
pub use tombstones::Tombstones;

/// They follow the job's columns in each row.
pub fn own_columns(options: &MergeOptions) -> Vec<(&'static str, Kind)> {
    let texts = [KEY_HASH, RANK].map(|name| (name, Kind::Text(Text::UNLIMITED)));
    let [deletes, position, file] = [DELETES, POSITION, FILE].map(|name| (name, Kind::signed(8)));
    let texts = texts.into_iter().filter(|_| options.keeps_tombstones());
    [deletes].into_iter().chain(texts).chain([position, file]).collect()
}

/// Rows that are merged together.
pub struct Round<'a> {
    pub pieces: Pieces<'a>,
    /// Their rows give way whatever their order.
    pub leaving: Option<&'a Leaving<'a>>,
    pub late: Option<LateRows<'a>>,
    /// From when they hold, in a history.
    pub time: Timestamp,
    /// Is given the table's count of keys, and how many of them a dump lacks.
    pub check_dump: &'a dyn Fn(u64, u64) -> Result<()>,
}

pub struct Merger<'a> {
    layout: &'a Layout,
    options: &'a MergeOptions,
    /// Of a whole row.
    columns: &'a [(String, Kind)],
    terms: Terms,
    tombstones: Option<Tombstones>,
    /// What a history does before it adds rows.
    closing: Vec<String>,
    /// The columns of the winners, besides `SINCE`.
    winning: String,
    is_used: bool,
}

impl<'a> Merger<'a> {
    /// Makes the temporary tables. The job's own rows have `job_columns` columns.
    pub fn open(
        database: &mut dyn Database,
        layout: &'a Layout,
        options: &'a MergeOptions,
        columns: &'a [(String, Kind)],
        job_columns: usize,
    ) -> Result<Self> {
        let (terms, tombstones) =
            (Terms::new(database, layout, options), options.keeps_tombstones().then(|| Tombstones::new(database)));
        let own_key = database.required_key().map(|key| format!(" ({key})")).unwrap_or_default();
        let (mut more, join) = tombstones.as_ref().map(Tombstones::columns).unwrap_or_default();
        let mut winning = format!("{}, {DELETES}", terms.stored.join(", "));
        if tombstones.is_some() {
            winning += &format!(", {KEY_HASH}, {RANK}, {FILE}");
        }
        let (mut since, mut closing) = (String::new(), Vec::new());
        if options.keeps_history {
            more += &format!(", t.{VALID_FROM} AS {SINCE}");
            since = format!(", {SINCE}");
            closing = history::close_changed(database, &terms, layout, options, job_columns);
        }
        let mut statements = Vec::from([ALL, LATEST].map(|name| database.drop_temporary(name)));
        // The outer join gives the table's own types and collations, without NOT NULL.
        statements.push(format!(
            "CREATE TEMPORARY TABLE {ALL}{own_key} AS SELECT {}, wide.n AS {DELETES}, wide.n AS {POSITION}, wide.n AS {FILE}{more} \
             FROM (SELECT 9000000000000000000 AS n) AS wide LEFT JOIN {} AS t ON 1 = 0{join} WHERE 1 = 0",
            each(&terms.stored, |name| format!("t.{name}"), ", "),
            terms.table
        ));
        statements.push(format!(
            "CREATE TEMPORARY TABLE {LATEST}{own_key} AS SELECT {winning}{since} FROM {ALL} WHERE 1 = 0"
        ));
        statements.extend(database.index_temporary(LATEST, &terms.key).filter(|_| options.full_dumps));
        statements.iter().try_for_each(|sql| database.execute(sql))?;
        Ok(Self { layout, options, columns, terms, tombstones, closing, winning, is_used: false })
    }

    pub fn merge(&mut self, database: &mut dyn Database, mut round: Round) -> Result<()> {
        if std::mem::replace(&mut self.is_used, true) {
            [ALL, LATEST].into_iter().try_for_each(|name| database.execute(&database.empty_temporary(name)))?;
        }
        database.copy(ALL, self.columns, self.layout.wire, &mut round.pieces)?;
        self.check(database, &round)?;
        let time = database.instant(round.time);
        database.execute(&self.choose_winners(round.leaving, &time))?;
        database.analyze(LATEST).iter().try_for_each(|sql| database.execute(sql))?;
        if let Some(tombstones) = self.tombstones.as_ref().filter(|_| self.options.ranks_against_table()) {
            database.execute(&tombstones.keep_out_older())?;
        }
        if self.options.full_dumps {
            self.end_lacking(database, &round, &time)?;
        }
        let mut statements =
            if self.options.keeps_history { self.closing.clone() } else { self.overwrite(database, round.leaving) };
        statements.push(self.insert(database));
        statements.extend(self.tombstones.iter().flat_map(|tombstones| tombstones.follow(&self.terms)));
        statements.iter().try_for_each(|sql| database.execute(sql))
    }

    pub fn close(self, database: &mut dyn Database) -> Result<()> {
        [ALL, LATEST].into_iter().try_for_each(|name| database.execute(&database.drop_temporary(name)))
    }

    /// Fails if the new rows would undo a later file's, or if the leaving ones hide another's.
    fn check(&self, database: &mut dyn Database, Round { leaving, late, .. }: &Round) -> Result<()> {
        let Terms { table, same_key, is_current, .. } = &self.terms;
        if let Some(late) = late {
            database.analyze(ALL).iter().try_for_each(|sql| database.execute(sql))?;
            let (join, removed) =
                (format!("{ALL} AS s JOIN {table} AS t ON {is_current}"), leaving.map(|own| own.list));
            late.check(database, &join, self.layout.delivery.is_some(), removed)?;
            self.tombstones.iter().try_for_each(|tombstones| late.check(database, &tombstones.join(), true, None))?;
        }
        let unreplaced =
            format!("LEFT JOIN {ALL} AS s ON {same_key}{} WHERE {FILE} IS NULL", self.terms.and_wins(None));
        leaving.iter().try_for_each(|leaving| leaving.check(database, &unreplaced))
    }

    fn choose_winners(&self, leaving: Option<&Leaving>, time: &str) -> String {
        let Self { terms, winning, .. } = self;
        let (key, order) = (terms.key.join(", "), terms.order());
        let counting = leaving.map(|leaving| leaving.rows_that_count(terms)).unwrap_or_default();
        let since =
            if self.options.keeps_history { format!(", {}", history::since(terms, time)) } else { String::new() };
        format!(
            "INSERT INTO {LATEST} SELECT {winning}{since} FROM (SELECT {winning}, \
             ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY {order}) AS _ingestd_rank FROM {ALL}{counting}) AS s \
             WHERE _ingestd_rank = 1"
        )
    }

    /// Deletes or closes the rows whose keys a dump lacks.
    fn end_lacking(&self, database: &mut dyn Database, round: &Round, time: &str) -> Result<()> {
        let Terms { table, key, .. } = &self.terms;
        let is_current = if self.options.keeps_history { format!("{VALID_TO} IS NULL") } else { "1 = 1".to_owned() };
        let is_lacking = format!("{is_current} AND {}", database.is_lacking_from(LATEST, key));
        let mut count = |condition: &str| -> Result<u64> {
            let found = database.scan(&format!("SELECT count(*) FROM {table} WHERE {condition}"))?;
            Ok(found.concat().concat().parse().unwrap_or(0))
        };
        let lacking = count(&is_lacking)?;
        if lacking == 0 {
            return Ok(());
        }
        (round.check_dump)(count(&is_current)?, lacking)?;
        database.execute(&match self.options.keeps_history {
            true => history::close_lacking(&self.terms, &is_lacking, time),
            false => format!("DELETE FROM {table} WHERE {is_lacking}"),
        })
    }

    fn overwrite(&self, database: &dyn Database, leaving: Option<&Leaving>) -> Vec<String> {
        let Terms { stored, key, same_key, .. } = &self.terms;
        let wins = self.terms.and_wins(leaving.map(|leaving| leaving.list));
        let mut statements =
            vec![database.delete_matching(LATEST, key, &format!("{same_key} AND s.{DELETES} = 1{wins}"))];
        let values =
            Vec::from_iter(stored.iter().filter(|name| !key.contains(name)).map(|name| (name.clone(), name.clone())));
        if !values.is_empty() {
            statements.push(database.update_from(LATEST, &values, &format!("{same_key} AND s.{DELETES} = 0{wins}")));
        }
        statements
    }

    fn insert(&self, database: &dyn Database) -> String {
        let Terms { table, stored, .. } = &self.terms;
        let (mut columns, mut values) = (stored.join(", "), each(stored, |name| format!("s.{name}"), ", "));
        if self.options.keeps_history {
            (columns, values) = (format!("{columns}, {VALID_FROM}"), format!("{values}, s.{SINCE}"));
        }
        let (options, rows) = (database.insert_options(), self.terms.winners_without_row());
        format!("INSERT INTO {table} ({columns}){options} SELECT {values} FROM {rows} AND s.{DELETES} = 0")
    }
}
