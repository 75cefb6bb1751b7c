//! The pieces of SQL that a merge's statements share. In all of them `t` is a row of the table, and `s` a new row.

use crate::sink::MergeOptions;
use crate::sink::merge::VALID_TO;
use crate::sink::table::DELIVERY;
use crate::sink::table::database::Dialect;
use crate::sink::table::layout::Layout;

/// The temporary table with all new rows, and the one with the winner of each key.
pub const ALL: &str = "_ingestd_rows";
pub const LATEST: &str = "_ingestd_latest";

/// The columns that those have besides the table's.
pub const DELETES: &str = "_ingestd_deletes";
pub const POSITION: &str = "_ingestd_position";
pub const FILE: &str = "_ingestd_file";
pub const KEY_HASH: &str = "_ingestd_key";
pub const RANK: &str = "_ingestd_order";
pub const SINCE: &str = "_ingestd_since";

pub struct Terms {
    pub table: String,
    /// Quoted, as all names here: the table's columns that new rows fill.
    pub stored: Vec<String>,
    pub key: Vec<String>,
    pub same_key: String,
    /// `t` is the row that `s` would take the place of.
    pub is_current: String,
    order_by: Option<String>,
    orders_by_zoned_text: bool,
    ranks_against_table: bool,
}

pub fn each(names: &[String], form: impl Fn(&String) -> String, between: &str) -> String {
    names.iter().map(form).collect::<Vec<_>>().join(between)
}

impl Terms {
    pub fn new(dialect: &dyn Dialect, layout: &Layout, options: &MergeOptions) -> Self {
        let names = layout.targets.iter().map(|target| &*target.name).chain(layout.delivery.as_ref().map(|_| DELIVERY));
        let key = layout.targets.iter().filter(|target| target.is_key);
        let key: Vec<_> = key.map(|target| dialect.quoted(&target.name)).collect();
        let same_key = each(&key, |name| format!("t.{name} = s.{name}"), " AND ");
        Self {
            table: dialect.table(),
            stored: names.map(|name| dialect.quoted(name)).collect(),
            is_current: if options.keeps_history {
                format!("{same_key} AND t.{VALID_TO} IS NULL")
            } else {
                same_key.clone()
            },
            order_by: layout.order_by.as_ref().map(|name| dialect.quoted(name)),
            orders_by_zoned_text: layout.orders_by_zoned_text,
            ranks_against_table: options.ranks_against_table(),
            key,
            same_key,
        }
    }

    fn rank(&self, value: String) -> String {
        // The letter would sort above the digits of a longer fraction.
        if self.orders_by_zoned_text { format!("REPLACE({value}, 'Z', '')") } else { value }
    }

    /// Puts the winner among the new rows of a key first.
    pub fn order(&self) -> String {
        let by_value = |name: &String| format!("{name} IS NULL, {} DESC, ", self.rank(name.clone()));
        format!("{}{POSITION} DESC", self.order_by.as_ref().map(by_value).unwrap_or_default())
    }

    /// Continues a condition. The rows of the deliveries in the SQL list `leaving` give way whatever their order.
    pub fn and_wins(&self, leaving: Option<&str>) -> String {
        let Some(name) = self.order_by.as_ref().filter(|_| self.ranks_against_table) else { return String::new() };
        let (new, old) = (self.rank(format!("s.{name}")), self.rank(format!("t.{name}")));
        let leaves = leaving.map(|list| format!(" OR t.{DELIVERY} IN ({list})")).unwrap_or_default();
        format!(" AND (t.{name} IS NULL OR {new} >= {old}{leaves})")
    }

    /// Follows a `FROM`, and gives the winners whose keys have no current row.
    pub fn winners_without_row(&self) -> String {
        let is_missing = each(&self.key, |name| format!("t.{name} IS NULL"), " AND ");
        format!("{LATEST} AS s LEFT JOIN {} AS t ON {} WHERE {is_missing}", self.table, self.is_current)
    }
}
