//! Where a job's rows go: a folder or a table.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::endpoint::{self, CONNECTION_KEYS};
use super::job_keys::SinkKeys;
use super::section::Section;
use super::{Endpoint, Overrides, Settings, units};
use crate::connect::database::{DatabaseUrl, Engine};
use crate::recipe::Condition;
use crate::schema::name_key;
use crate::select::{Params, Template};
use crate::sink::{self, Address, Format, MergeOptions, Mode, TableOptions};
use crate::store::{Connection, DATABASE_KEYS, Location, sqlite_file};

const MERGE_KEYS: [&str; 4] = ["key", "order_by", "delete_when", "full_dumps"];
const NAME_BYTES: usize = 63;
const USE_DATABASE: &str = "use a `url` that starts with postgres://, mysql:// or sqlite:";

#[derive(Clone, Debug)]
pub enum Destination {
    Folder(Box<Endpoint>),
    Table(Arc<TableOptions>),
}

impl Destination {
    /// Names it for good, without secrets.
    pub fn identity(&self) -> String {
        match self {
            Self::Folder(folder) => folder.identity.clone(),
            Self::Table(table) => table.to_string(),
        }
    }

    pub fn connection(&self) -> &Connection {
        match self {
            Self::Folder(folder) => &folder.connection,
            Self::Table(table) => &table.connection,
        }
    }

    /// The host and port, unless it is on a local disk.
    pub fn server(&self) -> Option<String> {
        match self {
            Self::Folder(folder) => folder.location.server(&folder.connection),
            Self::Table(_) => self.database_url().map(DatabaseUrl::server),
        }
    }

    pub fn abilities(&self, format: Format) -> sink::Abilities {
        match self {
            Self::Folder(_) if format == Format::Delta => sink::Abilities::DELTA,
            Self::Folder(_) if format == Format::Xlsx => sink::Abilities::SHEETS,
            Self::Folder(_) if format == Format::Parquet => sink::Abilities::PARQUET,
            Self::Folder(_) => sink::Abilities::FOLDER,
            Self::Table(_) => sink::Abilities::TABLE,
        }
    }

    pub fn database_url(&self) -> Option<&DatabaseUrl> {
        if let Self::Table(table) = self
            && let Address::Server(url) = &table.address
        {
            Some(url)
        } else {
            None
        }
    }

    /// A SQLite database with its journals.
    pub fn files(&self) -> Vec<PathBuf> {
        let Self::Table(table) = self else { return Vec::new() };
        let Address::Sqlite(path) = &table.address else { return Vec::new() };
        ["", "-wal", "-shm", "-journal"].map(|end| format!("{}{end}", path.display()).into()).into()
    }

    /// A database's login is not for the folder of its rejects.
    pub(super) fn rejects_connection(&self) -> Connection {
        match self {
            Self::Folder(folder) => folder.connection.clone(),
            Self::Table(table) => Connection { user: None, password: None, ..table.connection.clone() },
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.location.fmt(f),
            Self::Table(table) => table.fmt(f),
        }
    }
}

pub(super) struct Surroundings<'a> {
    pub job_name: &'a str,
    pub params: &'a Params,
    pub timezone: &'a TimeZone,
    pub settings: &'a Settings,
    pub overrides: &'a Overrides,
    pub rejects: Option<&'a Location>,
}

/// With the dated end of a folder's URL.
pub(super) fn read(section: &mut Section, job: &Surroundings) -> Option<(Destination, Template)> {
    let table = section.parse(SinkKeys::TABLE, |name: String| table_name(&name, job.params));
    let in_table = |address, connection, table| {
        let options = TableOptions { address, connection, table, timezone: job.timezone.clone() };
        (Destination::Table(Arc::new(options)), Template::default())
    };
    let own = if section.text("url").is_some_and(names_database) {
        let (address, connection) = read_database(section, job)?;
        in_table(address, connection, table.clone()?)
    } else {
        if section.has("table") {
            section.complain("table", &format!("this is for a database; {USE_DATABASE}"));
        }
        let (folder, dated) = endpoint::read(section, (SinkKeys::URL, SinkKeys::CONNECTION), job.params, job.settings)?;
        (Destination::Folder(Box::new(folder)), dated)
    };
    let Some(url) = &job.overrides.sink else { return Some(own) };
    let (own, here) = (own.0, std::env::current_dir().unwrap_or_default());
    // Keys go only to the server that they are for, or to the same kind of bucket.
    let keys = |is_same: bool| if is_same { own.connection().clone() } else { Connection::default() };
    let other = if names_database(url) {
        address(url, job.params, &here).and_then(|address| {
            let name = job.overrides.table.as_deref().or(table.as_deref()).unwrap_or(job.job_name);
            let is_same = matches!(&address, Address::Server(url) if own.server() == Some(url.server()));
            Ok(in_table(address, keys(is_same), table_name(name, job.params)?))
        })
    } else {
        endpoint::parse_url(url, job.params, &here).map(|(location, dated)| {
            let is_alike = matches!(&own, Destination::Folder(own) if own.location.connection_keys() == location.connection_keys());
            let connection = keys(is_alike && location.abilities().shares_keys_between_urls);
            (Destination::Folder(Box::new(Endpoint::new(location, connection))), dated)
        })
    };
    other.inspect_err(|error| section.complain("", &format!("--sink: {error}"))).ok()
}

/// `format` is the job's own, whatever a command line sets.
pub(super) fn for_spreadsheets(section: &mut Section, format: Option<Format>) -> bool {
    let is_set = section.get(SinkKeys::FOR_SPREADSHEETS).unwrap_or(false);
    if is_set && format != Some(Format::Csv) {
        section.complain("for_spreadsheets", "this is for CSV files; set format = \"csv\", or remove it");
    }
    is_set
}

fn read_database(section: &mut Section, job: &Surroundings) -> Option<(Address, Connection)> {
    let address = section.parse_path(SinkKeys::URL, |url: String, base| address(&url, job.params, base));
    let connection = endpoint::read_named(section, SinkKeys::CONNECTION, job.settings);
    if !section.has("table") {
        section.complain("url", "a database needs the table's name; add one, as in table = \"orders\"");
    }
    for key in ["format", "partition_by"].into_iter().filter(|key| section.has(key)) {
        section.complain(key, &format!("`{key}` is for a folder, and this sink is a table; remove it"));
    }
    let own: &[&str] = if matches!(address, Some(Address::Sqlite(_))) { &[] } else { DATABASE_KEYS };
    let applies =
        |key: &str| own.contains(&key) || job.rejects.is_some_and(|folder| folder.connection_keys().contains(&key));
    for key in CONNECTION_KEYS.iter().filter(|key| section.has(key) && !applies(key)) {
        section.complain(key, &format!("`{key}` does not apply to this database; remove it"));
    }
    Some((address?, connection))
}

pub fn names_database(url: &str) -> bool {
    Engine::of_url(url).is_some() || url.starts_with("sqlite:")
}

fn undated(text: &str, params: &Params) -> Result<String, String> {
    match Template::parse(text, params, false)?.split_at_first_date() {
        (_, dated) if dated.is_dated() => Err("a table cannot go by date; put the date in a column".into()),
        (fixed, _) => Ok(fixed),
    }
}

fn address(url: &str, params: &Params, base: &Path) -> Result<Address, String> {
    let url = undated(url, params)?;
    let Some(path) = url.strip_prefix("sqlite:") else { return DatabaseUrl::parse(&url).map(Address::Server) };
    sqlite_file(path, base).map(Address::Sqlite)
}

fn table_name(name: &str, params: &Params) -> Result<String, String> {
    let name = undated(name, params)?;
    let is_fit =
        |part: &str| (1..=NAME_BYTES).contains(&part.len()) && !part.contains('\0') && !part.starts_with("_ingestd_");
    match name.splitn(2, '.').all(is_fit) {
        true => Ok(name),
        false => Err(format!(
            "a table's name has 1 to {NAME_BYTES} bytes, and does not start with _ingestd_; choose another"
        )),
    }
}

/// `format` is the job's own, whatever a command line sets.
pub(super) fn read_merge(
    section: &mut Section,
    mode: Mode,
    format: Option<Format>,
    has_lineage: bool,
) -> Option<Arc<MergeOptions>> {
    let key = section.parse(SinkKeys::KEY, |value| {
        let names = units::strings(value)?;
        let distinct: foldhash::HashSet<_> = names.iter().map(|name| name_key(name)).collect();
        let is_fit = !names.is_empty() && distinct.len() == names.len();
        if is_fit {
            Ok(names)
        } else {
            Err("a key has each of its columns once; write it as in key = [\"id\"]".to_owned())
        }
    });
    let order_by = section.get(SinkKeys::ORDER_BY);
    let delete_when = section.parse(SinkKeys::DELETE_WHEN, |source: String| Condition::parse(&source).map(Arc::new));
    let full_dumps = section.get(SinkKeys::FULL_DUMPS).unwrap_or(false);
    if !mode.is_keyed() {
        for key in MERGE_KEYS.into_iter().filter(|key| section.has(key)) {
            section
                .complain(key, &format!("`{key}` is for merging; add mode = \"merge\" or \"history\", or remove it"));
        }
        return None;
    }
    if format != Some(Format::Delta) && !section.text("url").is_some_and(names_database) {
        let message = format!("this is for a database or a Delta table; set format = \"delta\", or {USE_DATABASE}");
        section.complain("mode", &message);
    }
    let keeps_history = mode == Mode::History;
    if !section.has("key") {
        let what = if keeps_history { "history" } else { "merge" };
        let message = format!("a {what} needs the columns that tell rows apart; add them, as in key = [\"id\"]");
        section.complain("mode", &message);
    }
    // Tombstones have a hash of the key, which must not depend on the order of its names.
    let mut key = key?;
    key.sort_by_key(|name| crate::schema::name_key(name));
    Some(Arc::new(MergeOptions { key, order_by, delete_when, full_dumps, keeps_history, has_lineage }))
}
