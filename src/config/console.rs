//! `[console]` and `[connections]` of `ingestd.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::endpoint::{self, ConnectionKeys};
use super::keys::table;
use super::section::{Document, Section};
use super::{Endpoint, Result, shapes, units};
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
        /// Where the console starts browsing. It lets the console use this connection's secrets on that server.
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
    let base = section.document.folder.clone();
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
pub(super) fn read_connections(tables: &mut Section) -> (BTreeMap<String, Connection>, BTreeMap<String, Endpoint>) {
    let (mut connections, mut homes) = (BTreeMap::new(), BTreeMap::new());
    for name in tables.keys() {
        let (connection, home) = read_named(&mut tables.any_section(&name));
        homes.extend(home.map(|home| (name.clone(), home)));
        connections.insert(name, connection);
    }
    (connections, homes)
}

fn read_named(section: &mut Section) -> (Connection, Option<Endpoint>) {
    let (base, connection) =
        (section.document.folder.clone(), endpoint::read_connection(section, Connection::default()));
    let home = section.parse(NamedKeys::URL, |url: String| endpoint::parse_url(&url, &Default::default(), &base));
    (connection.clone(), home.map(|(location, _)| Endpoint::new(location, connection)))
}

/// From the keys of one `[connections.NAME]`, which has a `url`.
pub fn parse_connection(path: &Path, text: &str) -> Result<Endpoint> {
    let document = Document::new(path, text);
    let home = read_named(&mut document.root()?).1;
    document.finish(home)
}
