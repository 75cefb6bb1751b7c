//! `[console]` and `[connections]` of `ingestd.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::endpoint::{self, ConnectionKeys};
use super::keys::table;
use super::section::{Document, Section};
use super::{Destination, Endpoint, Result, shapes, units};
use crate::connect::database::{DatabaseUrl, Engine};
use crate::sink::{Address, TableOptions};
use crate::store::Connection;

table! {
    /// What the [console](console.md) may reach.
    ConsoleKeys "`[console]`" {
        /// The local folders in which it may browse, read and write. Uploads go to the first.
        FOLDERS: shapes::Strings = Otherwise("`data` in the config folder"),
        /// The host names under which a proxy serves it. `localhost` and IP addresses always work.
        HOSTS: shapes::Strings = Optional,
        /// The largest file that it takes as an upload.
        MAX_UPLOAD: shapes::Size = Default("'1GiB'"),
    }
}

table! {
    /// The keys for `connection = "NAME"`.
    NamedKeys "`[connections.NAME]`" + ConnectionKeys {
        /// A folder or database. The console starts browsing there, and may use this connection's secrets on that server.
        URL: shapes::Url = Optional,
    }
}

#[derive(Clone, Debug, Default)]
pub struct ConsoleOptions {
    pub folders: Option<Vec<PathBuf>>,
    pub hosts: Vec<String>,
    pub max_upload: u64,
}

pub(super) fn read(section: &mut Section) -> ConsoleOptions {
    let base = section.document.own().folder.clone();
    let folders = section.parse(ConsoleKeys::FOLDERS, units::strings);
    let hosts = |value| {
        let hosts = units::strings(value)?;
        match hosts.iter().any(|host| host.contains([':', '/'])) {
            true => Err("a host has no scheme or port here; write one such as \"ingest.example.com\"".to_owned()),
            false => Ok(hosts),
        }
    };
    ConsoleOptions {
        folders: folders.map(|folders| folders.iter().map(|folder| base.join(folder)).collect()),
        hosts: section.parse(ConsoleKeys::HOSTS, hosts).unwrap_or_default(),
        max_upload: section.parse(ConsoleKeys::MAX_UPLOAD, units::size).unwrap_or_default(),
    }
}

/// Each connection, and the server of each that has a `url`.
pub(super) fn read_connections(tables: &mut Section) -> (BTreeMap<String, Connection>, BTreeMap<String, Destination>) {
    let (mut connections, mut homes) = (BTreeMap::new(), BTreeMap::new());
    for name in tables.keys() {
        let (connection, home) = read_named(&mut tables.any_section(&name));
        homes.extend(home.map(|home| (name.clone(), home)));
        connections.insert(name, connection);
    }
    (connections, homes)
}

fn read_named(section: &mut Section) -> (Connection, Option<Destination>) {
    let (base, connection) =
        (section.document.own().folder.clone(), endpoint::read_connection(section, Connection::default()));
    let home = section.parse(NamedKeys::URL, |url: String| {
        let connection = connection.clone();
        if Engine::of_url(&url).is_none() {
            let (location, _) = endpoint::parse_url(&url, &Default::default(), &base)?;
            return Ok(Destination::Folder(Endpoint::new(location, connection).into()));
        }
        // Each job names its own table. This one need not exist, and serves to try the login.
        let (address, table) = (Address::Server(DatabaseUrl::parse(&url)?), "ingestd".to_owned());
        Ok(Destination::Table(Arc::new(TableOptions { address, connection, table, timezone: TimeZone::UTC })))
    });
    (connection, home)
}

/// From the keys of one `[connections.NAME]`, which has a `url`.
pub fn parse_connection(path: &Path, text: &str) -> Result<Destination> {
    let document = Document::new(path, text);
    let home = read_named(&mut document.root()?).1;
    document.finish(home)
}
