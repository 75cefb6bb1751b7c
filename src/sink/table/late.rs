//! In a merge that goes by file names, keeps a late file from overwriting what a later one has written.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::HashSet;

use super::DELIVERY;
use super::database::Database;
use super::records::Records;
use crate::diagnostic::{Code, Diagnostic};
use crate::sink::{Result, SinkError};

/// The files of a load whose names come before one that has loaded.
pub struct LateFiles {
    pub urls: HashSet<String>,
    /// What the URLs of the job's files have before their names.
    pub base_url: String,
    pub name_order: fn(&str, &str) -> Ordering,
}

/// Those of them that are about to be merged.
pub(super) struct LateRows<'a> {
    files: &'a LateFiles,
    /// By their value of `_delivery`.
    urls: BTreeMap<i64, &'a str>,
}

impl LateFiles {
    pub(super) fn among<'a>(&'a self, deliveries: impl Iterator<Item = (i64, &'a str)>) -> Option<LateRows<'a>> {
        let urls: BTreeMap<_, _> = deliveries.filter(|(_, url)| self.urls.contains(*url)).collect();
        (!urls.is_empty()).then_some(LateRows { files: self, urls })
    }
}

impl LateRows<'_> {
    /// Holds each file that touches a row of a later one. `join` pairs new rows, as `s`, with the table's, as `t`, and
    /// `file` is the delivery of a new row. Rows of the deliveries in the SQL list `removed` are on their way out.
    pub fn check(
        &self,
        database: &mut dyn Database,
        join: &str,
        file: &str,
        are_marked: bool,
        removed: Option<&str>,
    ) -> Result<()> {
        let late = self.urls.keys().map(i64::to_string).collect::<Vec<_>>().join(", ");
        let writer = if are_marked { format!("coalesce(t.{DELIVERY}, 0)") } else { "0".to_owned() };
        let stays = removed.map(|list| format!(" AND {writer} NOT IN ({list})")).unwrap_or_default();
        let pairs =
            format!("SELECT DISTINCT {file} AS late, {writer} AS writer FROM {join} WHERE {file} IN ({late}){stays}");
        let touched = Records(database).with_writers_url(&pairs)?;

        // A row that does not say whose it is may be from any file that has left no mark.
        let has_unmarked = touched.iter().any(|row| row.get(1).is_some_and(|writer| writer == "0"));
        let unmarked = if has_unmarked { Records(database).urls(are_marked)? } else { Vec::new() };
        let order = self.files.name_order;
        let last_unmarked = unmarked.iter().filter_map(|url| self.name(url)).max_by(|one, other| order(one, other));

        let mut held = BTreeMap::new();
        for row in &touched {
            let [late, writer, writer_url] = &row[..] else { continue };
            let url = late.parse().ok().and_then(|late| self.urls.get(&late).copied()).unwrap_or_default();
            let (other, has) = if writer == "0" { (last_unmarked, "may have") } else { (self.name(writer_url), "has") };
            if let Some((own, other)) = self.name(url).zip(other).filter(|(own, other)| order(own, other).is_lt()) {
                held.entry(url.to_owned()).or_insert_with(|| {
                    let cause =
                        format!("it would overwrite rows that {other} {has} written, whose name comes after {own}");
                    Diagnostic::new(Code::Superseded, cause).instruct(
                        "let the rows decide with [sink] order_by, dismiss it with `ingestd skip`, or let its rows win \
                         with `ingestd reload`",
                    )
                });
            }
        }
        if held.is_empty() { Ok(()) } else { Err(SinkError::Hold(held.into_iter().collect())) }
    }

    /// Another job's files have none that can be compared.
    fn name<'u>(&self, url: &'u str) -> Option<&'u str> {
        url.strip_prefix(&self.files.base_url)
    }
}
