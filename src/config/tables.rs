//! The tables in databases that `lookup` and `references` read. A job is checked without them, and read again with
//! their rows before each run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::endpoint::{self, ConnectionKeys, Endpoint};
use super::keys::table;
use super::request::{self, Request};
use super::section::Section;
use super::{Settings, shapes, units};
use crate::select::{Params, Template};
use crate::store::{self, Feed, Location, Statement, Wanted};

table! {
    /// A [table in a database](queries.md#looking-up-a-table), which `lookup :column 'NAME' :key` reads.
    TableKeys "`[tables.NAME]`" + ConnectionKeys {
        /// The database.
        URL: shapes::Url = Required,
        /// Takes connection keys from `[connections.NAME]` in `ingestd.toml`.
        CONNECTION: String = Optional,
        /// The table to read.
        TABLE: String = Optional,
        /// One `SELECT`, in place of `table`.
        QUERY: String = Optional,
        /// For BigQuery: the most that the query may be billed for.
        MAX_BILLED: shapes::Size = Default("'10GB'"),
    }
}

#[derive(Clone, Debug)]
pub struct RemoteTable {
    pub endpoint: Endpoint,
    statement: Statement,
    most_billed_bytes: u64,
}

/// By name. That of a check's own table starts with `checks.`.
pub(super) type RemoteTables = BTreeMap<String, RemoteTable>;

pub(super) fn is_database(url: &str) -> bool {
    Location::parse_source(url, Path::new("/")).is_ok_and(|own| matches!(own.feed(), Some(Feed::Database(_))))
}

pub(super) fn read_all(section: &mut Section, params: &Params, settings: &Settings) -> RemoteTables {
    let names = section.keys();
    let read = |name: String| Some((name.clone(), read(&mut section.any_section(&name), params, settings)?));
    names.into_iter().filter_map(read).collect()
}

pub(super) fn read(section: &mut Section, params: &Params, settings: &Settings) -> Option<RemoteTable> {
    // The console can set a parameter, and must not send the login elsewhere that way.
    let url = section.parse_path(TableKeys::URL, |url: String, base| match is_database(&url) && !url.contains("${") {
        true => Ok((Location::parse_source(&url, base)?, Template::default())),
        false => {
            Err("it must be a database's URL, without parameters; write one such as postgres://user@host/shop".into())
        }
    });
    let found = endpoint::with_connection(section, url, TableKeys::CONNECTION, settings);
    let feed = found.as_ref().and_then(|(endpoint, _)| endpoint.location.feed());
    let request = request::read_query(section, (TableKeys::TABLE, TableKeys::QUERY), feed, params);
    let most_billed_bytes = section.parse(TableKeys::MAX_BILLED, units::size)?;
    let any_time = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let statement = match request? {
        Request::Table(name) if !name.is_dated() => Statement::Table { name: name.outline(), is_dated: false },
        Request::Query(query) if !query.values().any(Template::is_dated) => query.at(&any_time),
        _ => {
            section.complain("", "a table that is looked up cannot go by date; remove the ${date}");
            return None;
        }
    };
    Some(RemoteTable { endpoint: found?.0, statement, most_billed_bytes })
}

impl RemoteTable {
    /// Gives its rows under any path.
    pub fn request(&self, scratch: &Path) -> store::Request {
        let (statement, most_billed_bytes) = (self.statement.clone(), self.most_billed_bytes);
        let wanted = Wanted::Rows(Arc::new(move |_| Some(statement.clone())));
        store::Request { wanted, scratch: scratch.to_owned(), most_rows: None, most_billed_bytes }
    }
}
