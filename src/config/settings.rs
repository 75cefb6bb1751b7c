//! `ingestd.toml`: what the jobs of one folder share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::alerts::{self, AlertKeys, AlertOptions};
use super::console::{self, ConsoleKeys, ConsoleOptions, NamedKeys};
use super::endpoint::ConnectionKeys;
use super::keys::{Named, table};
use super::limits::{self, LimitKeys, Limits};
use super::section::{Document, Section, folder_of, read_text};
use super::shapes::{self, Either};
use super::state::{self, StateKeys};
use super::units;
use super::{Endpoint, Problem, Result, endpoint};
use crate::ledger::Server;
use crate::store::{Connection, Location};

pub const SETTINGS_FILE: &str = "ingestd.toml";

table! {
    /// What the jobs of one folder share. [Commands](commands.md#ingestdtoml) says where it is looked for.
    SettingsKeys "`ingestd.toml`" {
        /// The state folder, on a local disk. Or the `postgres://` URL of a ledger that [several machines](cluster.md)
        /// share. `--state` overrides it.
        STATE: Either<shapes::Secret, StateKeys> = Otherwise("`$XDG_STATE_HOME/ingestd`, or `~/.local/state/ingestd`"),
        /// Where copies of held, deleted and versioned files go.
        SPOOL: Either<shapes::Url, SpoolKeys> = Otherwise("`spool` in the state folder, or a table of a shared ledger"),
        /// The address and port of the console, `/healthz`, `/readyz` and `/metrics`. `serve --listen` overrides it.
        LISTEN: String = Default("'127.0.0.1:9470'"),
        /// How long the ledger keeps runs and periods.
        KEEP_HISTORY: shapes::Duration = Default("'90d'"),
        /// Who is told when something is wrong.
        ALERTS: AlertKeys = Optional,
        /// `[connections.NAME]` holds the keys for `connection = "NAME"`.
        CONNECTIONS: Named<NamedKeys> = Optional,
        /// What the console may reach.
        CONSOLE: ConsoleKeys = Optional,
        /// Concurrency, memory and pauses in the daemon.
        LIMITS: LimitKeys = Optional,
    }
}

table! {
    /// For a spool that needs a login.
    SpoolKeys "`[spool]`" + ConnectionKeys {
        /// The folder.
        URL: shapes::Url = Required,
        /// Takes connection keys from `[connections.NAME]`. Keys beside it come first.
        CONNECTION: String = Optional,
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// Where `ingestd.toml` is, if there is one.
    pub folder: Option<PathBuf>,
    /// With a shared ledger it holds only what this machine can lose.
    pub state: PathBuf,
    pub shared_ledger: Option<Server>,
    pub spool: Endpoint,
    /// The spool is in the shared ledger, and not at `spool`.
    pub spool_is_in_ledger: bool,
    pub listen: SocketAddr,
    pub keep_history: Duration,
    pub alerts: AlertOptions,
    pub connections: BTreeMap<String, Connection>,
    /// Of the connections that have a `url`.
    pub connection_homes: BTreeMap<String, super::Destination>,
    pub console: ConsoleOptions,
    pub limits: Limits,
}

impl Settings {
    /// From the `ingestd.toml` in `folder` or the nearest folder above it. `state` overrides its key.
    pub fn find(folder: &Path, state: Option<&Path>) -> Result<Self> {
        Self::find_without(folder, state, None, &[])
    }

    /// The file as it is now, with the state where these settings have it.
    pub fn read_again(&self, folder: &Path) -> Result<Self> {
        Self::find_without(folder, Some(&self.state), self.shared_ledger.clone(), &[])
    }

    /// A guess at a broken file's last good version: what is left without the lines that have problems.
    pub fn guess(folder: &Path, state: Option<&Path>) -> Result<Self> {
        let mut left_out = Vec::new();
        loop {
            let read = Self::find_without(folder, state, None, &left_out);
            let problems = read.as_ref().err().into_iter().flat_map(|error| &error.problems);
            let new: Vec<_> =
                problems.filter_map(|problem| problem.line).filter(|line| !left_out.contains(line)).collect();
            if new.is_empty() {
                return read;
            }
            left_out.extend(new);
        }
    }

    fn find_without(folder: &Path, state: Option<&Path>, kept_ledger: Option<Server>, lines: &[usize]) -> Result<Self> {
        let found = folder_of(&folder.join(SETTINGS_FILE))
            .ancestors()
            .map(|folder| folder.join(SETTINGS_FILE))
            .find(|path| path.is_file());
        let text = found.as_deref().map(read_text).transpose()?.unwrap_or_default();
        let kept =
            text.split_inclusive('\n').zip(1..).map(|(line, number)| if lines.contains(&number) { "\n" } else { line });
        let text: String = kept.collect();
        let path = found.clone().unwrap_or_else(|| folder.join(SETTINGS_FILE));
        let document = Document::new(&path, &text);
        let settings = Self::read(document.root()?, state, kept_ledger);
        document
            .finish(settings.map(|settings| Self { folder: found.map(|_| document.own().folder.clone()), ..settings }))
    }

    /// The settings that apply to a job file.
    pub fn for_job(path: &Path, state: Option<&Path>) -> Result<Self> {
        Self::find(&folder_of(path), state)
    }

    /// The keys that differ from those that a daemon `started` with, and that it cannot change while it runs.
    pub fn needs_restart(&self, started: &Self) -> Vec<&'static str> {
        [
            ("state", self.state != started.state || self.shared_ledger != started.shared_ledger),
            ("listen", self.listen != started.listen),
        ]
        .into_iter()
        .filter_map(|(key, differs)| differs.then_some(key))
        .collect()
    }

    fn read(mut root: Section, state: Option<&Path>, kept_ledger: Option<Server>) -> Option<Self> {
        let base = root.document.own().folder.clone();
        let (connections, connection_homes) = console::read_connections(&mut root.section(SettingsKeys::CONNECTIONS));
        let console = console::read(&mut root.section(SettingsKeys::CONSOLE));
        let limits = limits::read(&mut root.section(SettingsKeys::LIMITS));
        let (state, shared_ledger) = state::read(&mut root, SettingsKeys::STATE, state)?;
        let shared_ledger = kept_ledger.or(shared_ledger);
        let spool_is_in_ledger = shared_ledger.is_some() && !root.has("spool");
        let local = |path: &Path| {
            Location::parse(&path.to_string_lossy(), &base)
                .ok()
                .map(|location| Endpoint::new(location, Connection::default()))
        };
        let listen = root.parse(SettingsKeys::LISTEN, |text: String| parse_address(&text));
        let keep_history = root.parse(SettingsKeys::KEEP_HISTORY, units::duration).unwrap_or_default();
        let alerts = alerts::read(&mut root.section(SettingsKeys::ALERTS), &AlertOptions::default());
        let listen = listen.unwrap_or(([127, 0, 0, 1], 0).into());
        let mut settings = Self {
            listen,
            keep_history,
            alerts,
            folder: None,
            spool: local(&state.join("spool"))?,
            state,
            shared_ledger,
            spool_is_in_ledger,
            connections,
            connection_homes,
            console,
            limits,
        };
        if root.is_table("spool") {
            let keys = (SpoolKeys::URL, SpoolKeys::CONNECTION);
            settings.spool =
                endpoint::read(&mut root.section(SettingsKeys::SPOOL), keys, &Default::default(), &settings)?.0;
        } else if let Some(location) = root.parse(SettingsKeys::SPOOL, |url: String| Location::parse(&url, &base)) {
            settings.spool = Endpoint::new(location, Connection::default());
        }
        Some(settings)
    }
}

pub fn parse_address(text: &str) -> std::result::Result<SocketAddr, String> {
    let numeric = text.strip_prefix("localhost:").map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    numeric.parse().map_err(|_| format!("`{text}` is not an address and port; write one such as 127.0.0.1:9470"))
}

/// Where a config folder has its jobs: in its `jobs` folder or, if it has none, in itself.
pub fn jobs_folder(folder: &Path) -> PathBuf {
    Some(folder.join("jobs")).filter(|jobs| jobs.is_dir()).unwrap_or_else(|| folder.to_owned())
}

pub fn is_template(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.starts_with('_') && name.ends_with(".toml"))
}

/// With each file that is named like a template but may be meant as a job. It fails to load, so it is never silently idle.
pub fn job_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = toml_files(folder)?;
    Ok(files.iter().filter(|file| !is_template(file) || may_be_meant_as_job(file, &files)).cloned().collect())
}

/// Those that lie among the jobs.
pub fn template_files(folder: &Path) -> Vec<PathBuf> {
    toml_files(folder).into_iter().flatten().filter(|file| is_template(file)).collect()
}

/// It has all that a job needs, and no file beside it extends it.
fn may_be_meant_as_job(template: &Path, beside: &[PathBuf]) -> bool {
    let is_whole = |table: toml::Table| {
        !table.contains_key("extends")
            && ["source", "sink"].iter().all(|name| {
                table.get(*name).is_some_and(|own| super::tables_of(own).any(|own| own.contains_key("url")))
            })
    };
    let name = template.file_name().unwrap_or_default().to_string_lossy();
    // This goes by lines, since a job that is broken further down still extends it.
    let names_it = |line: &str| {
        line.trim_start_matches([' ', '\t', '"', '\'']).starts_with("extends")
            && line.split(['"', '\'', '/']).any(|part| part == name)
    };
    read_text(template).is_ok_and(|text| text.parse().is_ok_and(is_whole))
        && !beside.iter().any(|file| read_text(file).is_ok_and(|text| text.lines().any(names_it)))
}

fn toml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let folder = jobs_folder(folder);
    let entries =
        std::fs::read_dir(&folder).map_err(|error| Problem::new(&folder, &format!("cannot be listed: {error}")))?;
    let is_wanted = |name: &str| name.ends_with(".toml") && !name.starts_with('.') && name != SETTINGS_FILE;
    let mut files: Vec<_> = entries
        .flatten()
        .filter(|entry| entry.file_name().to_str().is_some_and(is_wanted))
        .map(|entry| entry.path())
        .collect();
    files.sort();
    Ok(files)
}
