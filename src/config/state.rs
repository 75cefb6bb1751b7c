//! Where the state is: in a folder, or in a PostgreSQL that machines share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::endpoint::secret;
use super::keys::{IsTable, Key, table};
use super::section::Section;
use super::{shapes, units};
use crate::connect::database::{DatabaseUrl, Engine};
use crate::ledger::Server;
use crate::store::Secret;

table! {
    /// For a ledger that [several machines](cluster.md) share.
    StateKeys "`[state]`" {
        /// Such as `"postgres://ingestd@db/ingestd"`. TLS is verified, except to this machine or with `?sslmode=disable`.
        URL: shapes::Secret = Required,
        /// Unless the URL has one.
        USER: String = Optional,
        /// Unless the URL has one.
        PASSWORD: shapes::Secret = Otherwise("`$PGPASSWORD`"),
        /// PEM certificates to trust besides the system's.
        CA_FILE: shapes::Path = Optional,
        /// The schema for the ledger's tables. It is created if need be.
        SCHEMA: String = Default("\"ingestd\""),
        /// The most that a process uses at once, besides one for its leases.
        CONNECTIONS: NonZeroUsize = Default("4"),
        /// The longest wait for a reply.
        TIMEOUT: shapes::Duration = Default("\"60s\""),
        /// How long a silent node keeps its work, from 1 to 30 seconds.
        LEASE: shapes::Duration = Default("\"20s\""),
        /// This machine's folder for downloads and output in the making.
        FOLDER: shapes::Path = Otherwise("`$XDG_STATE_HOME/ingestd`, or `~/.local/state/ingestd`"),
    }
}

enum Place {
    Folder(PathBuf),
    Url(Secret),
}

/// No error repeats the text, which may hold a password.
fn place(text: &Path, base: &Path) -> Result<Place, String> {
    let url = text.to_string_lossy();
    if Engine::of_url(&url) == Some(Engine::Postgres) {
        DatabaseUrl::parse(&url).map(|_| Place::Url(Secret::Literal(url.into())))
    } else if url.contains("://") || url.starts_with("postgres:") || url.starts_with("postgresql:") {
        Err("the state must be a local folder or a PostgreSQL database; give a path or a postgres:// URL".into())
    } else {
        Ok(Place::Folder(base.join(text)))
    }
}

fn place_or_reference(value: toml::Value, base: &Path) -> Result<Place, String> {
    match secret(value, base)? {
        Secret::Literal(text) => place(Path::new(&text), base),
        reference => Ok(Place::Url(reference)),
    }
}

/// The local folder, and the shared ledger if there is one. `flag` is the value of `--state`.
pub(super) fn read(
    root: &mut Section,
    key: Key<impl IsTable>,
    flag: Option<&Path>,
) -> Option<(PathBuf, Option<Server>)> {
    let base = root.document.own().folder.clone();
    let is_table = root.is_table("state") && {
        let is_reference = |key: &String| ["env", "file", "credential"].contains(&key.as_str());
        let keys = root.parse_any("state", |table: toml::Table| Ok(Vec::from_iter(table.keys().cloned())))?;
        !keys.iter().any(is_reference)
    };
    let (own, mut keys) = if is_table {
        let mut keys = root.section(key);
        if !keys.has("url") {
            keys.complain("url", "[state] has no `url`; add one such as url = \"postgres://ingestd@db/ingestd\"");
        }
        let url = keys.parse(StateKeys::URL, |value| match place_or_reference(value, &base)? {
            Place::Folder(_) => Err("this is not a postgres:// URL; for a folder write state = \"path\"".into()),
            url => Ok(url),
        });
        (url, keys)
    } else {
        (root.parse(key, |value| place_or_reference(value, &base)), root.absent_section("state"))
    };
    let own_folder = keys.parse(StateKeys::FOLDER, |path: PathBuf| Ok(base.join(path)));
    let mut server = read_server(&mut keys)?;
    let given = flag.map(|flag| place(flag, Path::new(""))).transpose();
    let given = given.inspect_err(|problem| root.complain("state", &format!("--state: {problem}"))).ok()?;
    if given.is_some() {
        // The file's login is for the file's server.
        (server.user, server.password) = (None, None);
    }
    let from_environment = || std::env::var_os("PGPASSWORD").map(|_| Secret::Env("PGPASSWORD".into()));
    let (folder, server) = match given.or(own) {
        Some(Place::Folder(folder)) => (Some(folder), None),
        Some(Place::Url(url)) => {
            (own_folder, Some(Server { url, password: server.password.or_else(from_environment), ..server }))
        }
        None => (None, None),
    };
    let user_state = || dirs::state_dir().or(dirs::data_local_dir()).map(|folder| folder.join("ingestd"));
    let folder = folder.or_else(user_state).and_then(|path| std::path::absolute(path).ok());
    if folder.is_none() {
        let remedy = if server.is_some() { "set [state] folder" } else { "set `state`, or pass --state" };
        root.complain("state", &format!("there is no home folder to keep the state in; {remedy}"));
    }
    Some((folder?, server))
}

/// All but the URL.
fn read_server(keys: &mut Section) -> Option<Server> {
    let base = keys.document.own().folder.clone();
    let user = keys.get(StateKeys::USER);
    let password = keys.parse(StateKeys::PASSWORD, |value| secret(value, &base));
    let ca_file = keys.parse(StateKeys::CA_FILE, |path: PathBuf| Ok(base.join(path)));
    let schema = keys.parse(StateKeys::SCHEMA, |name: String| {
        let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        match is_plain && name.len() < 64 && name.starts_with(|first: char| !first.is_ascii_digit()) {
            true => Ok(name),
            false => Err("this is not a plain name; use up to 63 lower-case letters, digits and `_`".into()),
        }
    });
    let connections = keys.get(StateKeys::CONNECTIONS).map(|count| count.get().min(1000));
    let timeout = keys.parse(StateKeys::TIMEOUT, units::duration);
    let lease = keys.parse(StateKeys::LEASE, |text| {
        let allowed = Duration::from_secs(1)..=Duration::from_secs(30);
        Some(units::duration(text)?)
            .filter(|lease| allowed.contains(lease))
            .ok_or_else(|| "a lease lasts from 1 to 30 seconds; write one such as \"20s\"".into())
    });
    let url = Secret::Literal(String::new());
    Some(Server {
        url,
        user,
        password,
        ca_file,
        schema: schema?,
        connections: connections?,
        timeout: timeout?,
        lease: lease?,
    })
}
