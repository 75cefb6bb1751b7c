//! Finds the files whose rows or deletions a late file would undo.

use std::collections::BTreeMap;

use super::terms::FILE;
use crate::sink::merge::Touch;
use crate::sink::table::DELIVERY;
use crate::sink::table::database::Database;
use crate::sink::table::records::Records;
use crate::sink::{LateFiles, Result};

/// The late files that are about to be merged.
pub struct LateRows<'a> {
    files: &'a LateFiles<'a>,
    /// By their value of `_delivery`.
    urls: BTreeMap<i64, &'a str>,
}

impl<'a> LateRows<'a> {
    pub fn among(files: &'a LateFiles, deliveries: impl Iterator<Item = (i64, &'a str)>) -> Option<Self> {
        let urls: BTreeMap<_, _> = deliveries.filter(|(_, url)| files.urls.contains(*url)).collect();
        (!urls.is_empty()).then_some(Self { files, urls })
    }

    /// `join` pairs new rows with earlier ones, as `t`, which say whose they are if they `are_marked`. Rows of the
    /// deliveries in the SQL list `removed` are on their way out.
    pub fn check(
        &self,
        database: &mut dyn Database,
        join: &str,
        are_marked: bool,
        removed: Option<&str>,
    ) -> Result<()> {
        let late = self.urls.keys().map(i64::to_string).collect::<Vec<_>>().join(", ");
        let writer = if are_marked { format!("coalesce(t.{DELIVERY}, 0)") } else { "0".to_owned() };
        let stays = removed.map(|list| format!(" AND {writer} NOT IN ({list})")).unwrap_or_default();
        let pairs =
            format!("SELECT DISTINCT {FILE} AS late, {writer} AS writer FROM {join} WHERE {FILE} IN ({late}){stays}");
        let touched = Records(database).with_writers_url(&pairs)?;

        // A row that does not say whose it is may be from any file that has left no mark.
        let has_unmarked = touched.iter().any(|row| row.get(1).is_some_and(|writer| writer == "0"));
        let unmarked = if has_unmarked { Records(database).urls(are_marked)? } else { Vec::new() };
        let mut touches = Vec::new();
        for row in &touched {
            let [late, writer, writer_url] = &row[..] else { continue };
            let late = late.parse().ok().and_then(|late| self.urls.get(&late).copied()).unwrap_or_default();
            let writers = if writer == "0" { &unmarked[..] } else { std::slice::from_ref(writer_url) };
            touches.extend(writers.iter().rev().map(|url| Touch { late, writer: url, is_certain: writer != "0" }));
        }
        self.files.check(touches.into_iter())
    }
}
