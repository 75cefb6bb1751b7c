//! In a merge that goes by the order of its files, keeps a late file from undoing what a later one has done.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::diagnostic::{Code, Diagnostic};
use crate::sink::{Result, SinkError};
use crate::store::file_name;

/// Whether the file with the first URL comes before that with the second. Another job's files come before none.
type Precedes<'a> = dyn Fn(&str, &str) -> bool + 'a;

/// The files of a load that may come before one that has loaded.
pub struct LateFiles<'a> {
    pub urls: HashSet<String>,
    pub precedes: Box<Precedes<'a>>,
}

/// A late file has a key that another file has written or deleted.
pub(in crate::sink) struct Touch<'u> {
    pub late: &'u str,
    pub writer: &'u str,
    /// Otherwise the row does not say whose it is.
    pub is_certain: bool,
}

impl LateFiles<'_> {
    /// Holds each file that touches a key of a later one.
    pub(in crate::sink) fn check<'u>(&self, touches: impl Iterator<Item = Touch<'u>>) -> Result<()> {
        let mut held = BTreeMap::new();
        for Touch { late, writer, is_certain } in touches {
            if !held.contains_key(late) && (self.precedes)(late, writer) {
                let (own, other) = (file_name(late), file_name(writer));
                let has = if is_certain { "has" } else { "may have" };
                let cause = format!("it would overwrite rows that {other} {has} written, which comes after {own}");
                let reason = Diagnostic::new(Code::Superseded, cause).instruct(
                    "let the rows decide with [sink] order_by, dismiss it with `ingestd skip`, or let its rows win \
                     with `ingestd reload`",
                );
                held.insert(late.to_owned(), reason);
            }
        }
        if held.is_empty() { Ok(()) } else { Err(SinkError::Hold(held.into_iter().collect())) }
    }
}
