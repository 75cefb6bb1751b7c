//! Where a source is that only gives: a web server, a mailbox or a database.

use std::fmt;
use std::path::{Path, PathBuf};

use url::Url;

use crate::connect::Connection;
use crate::connect::database::{DatabaseUrl, Engine};
use crate::store::Abilities;
use crate::store::path::{absolute, decode};

const WEB_KEYS: &[&str] = &["user", "password", "headers", "ca_file", "proxy", "jump_host", "timeout"];
const MAIL_KEYS: &[&str] = &["user", "password", "oauth", "ca_file", "proxy", "jump_host", "timeout"];
const BIGQUERY_KEYS: &[&str] = &["service_account", "endpoint", "proxy", "jump_host", "timeout"];
pub const DATABASE_KEYS: &[&str] = &["user", "password", "ca_file", "proxy", "jump_host", "timeout"];
const IMAPS_PORT: u16 = 993;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Feed {
    /// A folder's URL, which ends in a slash and has no login or query.
    Web {
        folder: Url,
        user: Option<String>,
    },
    Mail(Mailbox),
    Database(Database),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mailbox {
    user: Option<String>,
    pub host: String,
    pub port: u16,
    /// With `/` between its parts, whatever the server has there.
    pub folder: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Database {
    Server(DatabaseUrl),
    Sqlite(PathBuf),
    BigQuery { project: String, dataset: String },
}

/// With its user, which is taken out of it.
fn parse_url(text: &str, example: &str) -> Result<(Url, Option<String>), String> {
    let url = Url::parse(text).ok().filter(Url::has_host);
    let mut url = url.ok_or_else(|| format!("the URL is not valid; write it as in {example}"))?;
    if url.password().is_some() {
        return Err("the URL holds a password; take it out and set `password = { env = \"NAME\" }`".into());
    }
    let user = Some(decode(url.username())?).filter(|user| !user.is_empty());
    // It has a host, so this cannot fail.
    let _ = url.set_username("");
    Ok((url, user))
}

impl Feed {
    /// `None` for the URL of a folder. No error repeats the URL, which may hold a password.
    pub(super) fn parse(text: &str, base: &Path) -> Option<Result<Self, String>> {
        let (scheme, rest) = text.split_once(':')?;
        Some(match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
            ("http" | "https", Some(_)) => parse_url(text, "https://host/folder/").map(|(mut folder, user)| {
                folder.set_path(&format!("{}/", folder.path().trim_end_matches('/')));
                folder.set_query(None);
                folder.set_fragment(None);
                Self::Web { folder, user }
            }),
            ("imaps", Some(_)) => Mailbox::parse(text).map(Self::Mail),
            ("imap", Some(_)) => Err("mail is read only over TLS; start the URL with imaps://".into()),
            ("bigquery", Some(rest)) => Database::parse_bigquery(rest).map(Self::Database),
            ("sqlite", _) => sqlite_file(rest, base).map(|file| Self::Database(Database::Sqlite(file))),
            _ => {
                Engine::of_url(text).map(|_| DatabaseUrl::parse(text))?.map(|url| Self::Database(Database::Server(url)))
            }
        })
    }

    /// A message is the same in every folder of its account, so that one which is moved does not load again.
    pub(super) fn identity(&self, connection: &Connection) -> String {
        match self {
            Self::Web { folder, .. } => format!("https{}", folder[url::Position::AfterScheme..].trim_end_matches('/')),
            Self::Mail(own) => format!("imaps://{}@{}", self.user(connection).unwrap_or_default(), own.authority()),
            Self::Database(_) => self.to_string(),
        }
    }

    pub(super) fn server(&self) -> Option<String> {
        match self {
            Self::Web { folder, .. } => Some(format!("{}:{}", folder.host_str()?, folder.port_or_known_default()?)),
            Self::Mail(own) => Some(format!("{}:{}", own.host, own.port)),
            Self::Database(Database::Server(url)) => Some(url.server()),
            Self::Database(Database::Sqlite(_)) => None,
            Self::Database(Database::BigQuery { project, .. }) => Some(format!("bigquery://{project}")),
        }
    }

    pub fn user<'a>(&'a self, connection: &'a Connection) -> Option<&'a str> {
        match self {
            Self::Web { user, .. } | Self::Mail(Mailbox { user, .. }) => user.as_deref().or(connection.user.as_deref()),
            Self::Database(Database::Server(url)) => url.user(connection).ok(),
            Self::Database(_) => None,
        }
    }

    pub(super) fn abilities(&self) -> Abilities {
        let whole = Abilities { keeps_downloaded_files: true, hides_unfinished_files: true, ..Abilities::default() };
        match self {
            Self::Web { .. } => Abilities { lists_only_names: true, hides_unfinished_files: false, ..whole },
            Self::Mail(_) => Abilities { estimates_sizes: true, removes_only_messages: true, ..whole },
            Self::Database(_) => Abilities { lists_only_names: true, stamps_content: true, ..whole },
        }
    }

    pub(super) fn connection_keys(&self) -> &'static [&'static str] {
        match self {
            Self::Web { .. } => WEB_KEYS,
            Self::Mail(_) => MAIL_KEYS,
            Self::Database(Database::Server(_)) => DATABASE_KEYS,
            Self::Database(Database::Sqlite(_)) => &[],
            Self::Database(Database::BigQuery { .. }) => BIGQUERY_KEYS,
        }
    }
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web { folder, .. } => f.pad(folder.as_str()),
            Self::Mail(own) => own.fmt(f),
            Self::Database(own) => own.fmt(f),
        }
    }
}

impl Mailbox {
    fn parse(text: &str) -> Result<Self, String> {
        let (url, user) = parse_url(text, "imaps://user@host/INBOX")?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err("a folder's name has ? or #; write them as %3F and %23".into());
        }
        let folder = Some(decode(url.path().trim_matches('/'))?).filter(|folder| !folder.is_empty());
        Ok(Self {
            user,
            host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase(),
            port: url.port().unwrap_or(IMAPS_PORT),
            folder: folder.filter(|folder| !folder.eq_ignore_ascii_case("inbox")).unwrap_or("INBOX".into()),
        })
    }

    pub fn authority(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        if self.port == IMAPS_PORT { host } else { format!("{host}:{}", self.port) }
    }
}

impl fmt::Display for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "imaps://{}/{}", self.authority(), self.folder)
    }
}

impl Database {
    fn parse_bigquery(rest: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c))
        };
        let parts =
            rest.trim_end_matches('/').split_once('/').filter(|(first, second)| is_name(first) && is_name(second));
        let (project, dataset) = parts.ok_or("the URL is not valid; write it as in bigquery://project/dataset")?;
        Ok(Self::BigQuery { project: project.into(), dataset: dataset.into() })
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(url) => url.fmt(f),
            Self::Sqlite(file) => write!(f, "sqlite:{}", file.display()),
            Self::BigQuery { project, dataset } => write!(f, "bigquery://{project}/{dataset}"),
        }
    }
}

/// From what follows `sqlite:` in a URL.
pub fn sqlite_file(rest: &str, base: &Path) -> Result<PathBuf, String> {
    let path = Some(rest.strip_prefix("//").unwrap_or(rest)).filter(|path| !path.is_empty() && !path.starts_with(':'));
    absolute(&base.join(path.ok_or("SQLite needs a file; write it as in sqlite:orders.db")?))
}
