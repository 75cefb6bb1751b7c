//! The keys that `delete_when` has deleted, in a table beside the load records. This is a stored format.

use super::terms::{ALL, DELETES, FILE, KEY_HASH, LATEST, RANK, Terms};
use crate::sink::Result;
use crate::sink::table::DELIVERY;
use crate::sink::table::database::{Database, Dialect};
use crate::sink::table::records::TOMBSTONES;

pub struct Tombstones {
    table: String,
    /// Of our table, as a literal.
    name: String,
}

impl Tombstones {
    pub fn new(dialect: &dyn Dialect) -> Self {
        Self { table: dialect.qualified(TOMBSTONES), name: dialect.literal(dialect.table_name()) }
    }

    /// Forgets those that the deliveries in an SQL `list` have left, or all.
    pub fn forget(database: &mut dyn Database, list: Option<&str>) -> Result<()> {
        if !database.exist(&[TOMBSTONES])? {
            return Ok(());
        }
        let (Self { table, name }, only) =
            (Self::new(database), list.map(|list| format!(" AND {DELIVERY} IN ({list})")));
        database.execute(&format!("DELETE FROM {table} WHERE table_name = {name}{}", only.unwrap_or_default()))
    }

    /// The columns that new rows need, and the join that gives them the same types as ours.
    pub fn columns(&self) -> (String, String) {
        (
            format!(", d.key_hash AS {KEY_HASH}, d.order_value AS {RANK}"),
            format!(" LEFT JOIN {} AS d ON 1 = 0", self.table),
        )
    }

    /// Pairs each new row with the tombstone of its key, as `t`.
    pub fn join(&self) -> String {
        format!("{ALL} AS s JOIN {} AS t ON t.table_name = {} AND t.key_hash = s.{KEY_HASH}", self.table, self.name)
    }

    /// Drops the winners that are older than their key's deletion. The first three digits of a rank tell its kind.
    pub fn keep_out_older(&self) -> String {
        let Self { table, name } = self;
        format!(
            "DELETE FROM {LATEST} WHERE EXISTS (SELECT 1 FROM {table} AS d WHERE d.table_name = {name} \
             AND d.key_hash = {KEY_HASH} AND d.order_value > {RANK} \
             AND ({RANK} = '' OR substr(d.order_value, 1, 3) = substr({RANK}, 1, 3)))"
        )
    }

    /// After the table has taken the winners.
    pub fn follow(&self, terms: &Terms) -> [String; 2] {
        let Self { table, name } = self;
        [
            format!("DELETE FROM {table} WHERE table_name = {name} AND key_hash IN (SELECT {KEY_HASH} FROM {LATEST})"),
            format!(
                "INSERT INTO {table} SELECT {name}, s.{KEY_HASH}, s.{FILE}, s.{RANK} FROM {} AND s.{DELETES} = 1",
                terms.winners_without_row()
            ),
        ]
    }
}
