//! Where a folder is: the `url` of a source or a sink.

mod feed;

use std::fmt;
use std::path::{Path, PathBuf};

pub(super) use feed::Mailbox;
pub use feed::{DATABASE_KEYS, Database, Feed, sqlite_file};

use super::path::decode;
use super::{Abilities, Connection, path};
use crate::connect::kept::Login;

const FORMS: &str = "a local path, or a URL that starts with file://, ftp://, ftps://, sftp://, s3://, gs:// or az://";
const FTP_KEYS: &[&str] = &["user", "password", "name_encoding", "connections", "proxy", "jump_host", "timeout"];
const FTPS_KEYS: &[&str] =
    &["user", "password", "tls", "ca_file", "name_encoding", "connections", "proxy", "jump_host", "timeout"];
const SFTP_KEYS: &[&str] =
    &["user", "password", "private_key", "known_hosts", "host_key", "connections", "proxy", "jump_host", "timeout"];
const S3_KEYS: &[&str] = &[
    "endpoint",
    "region",
    "profile",
    "access_key_id",
    "secret_access_key",
    "addressing",
    "sse",
    "sse_kms_key_id",
    "requester_pays",
    "anonymous",
    "connections",
    "proxy",
    "jump_host",
    "timeout",
];
const GCS_KEYS: &[&str] = &["endpoint", "service_account", "anonymous", "connections", "proxy", "jump_host", "timeout"];
const AZURE_KEYS: &[&str] =
    &["user", "password", "endpoint", "anonymous", "connections", "proxy", "jump_host", "timeout"];

/// A folder. It displays as its canonical URL, without the user.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub(super) kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Local(PathBuf),
    Server(Address),
    Bucket(Bucket),
    Feed(Feed),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Protocol {
    Ftp,
    Ftps,
    Sftp,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub protocol: Protocol,
    user: Option<String>,
    /// An IPv6 address keeps its brackets.
    host: String,
    port: Option<u16>,
    /// Absolute, or relative to the folder that a login starts in.
    pub folder: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Service {
    S3,
    Gcs,
    Azure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Bucket {
    pub service: Service,
    pub name: String,
    /// Without a trailing slash.
    pub folder: String,
}

impl Location {
    /// A relative local path starts at `base`. No error repeats the URL, which may hold a password.
    pub fn parse(url: &str, base: &Path) -> Result<Self, String> {
        if url.is_empty() {
            return Err(format!("the URL is empty; use {FORMS}"));
        }
        let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
            return match url.split_once(":/") {
                Some((scheme @ ("file" | "ftp" | "ftps" | "sftp" | "s3" | "gs" | "az"), _)) => {
                    Err(format!("a slash is missing; start the URL with {scheme}://"))
                }
                _ => Ok(Self { kind: local(&base.join(url))? }),
            };
        };
        let kind = match scheme.to_ascii_lowercase().as_str() {
            "file" => match rest.strip_prefix("localhost").unwrap_or(rest) {
                path if path.starts_with('/') => local(Path::new(&decode(path)?))?,
                _ => return Err("a file URL has three slashes, as in file:///srv/in; or give a plain path".into()),
            },
            "ftp" => Kind::Server(Address::parse(Protocol::Ftp, rest)?),
            "ftps" => Kind::Server(Address::parse(Protocol::Ftps, rest)?),
            "sftp" => Kind::Server(Address::parse(Protocol::Sftp, rest)?),
            "s3" => Kind::Bucket(Bucket::parse(Service::S3, rest)?),
            "gs" => Kind::Bucket(Bucket::parse(Service::Gcs, rest)?),
            "az" => Kind::Bucket(Bucket::parse(Service::Azure, rest)?),
            other => return Err(format!("{other}:// is not a kind of folder; use {}", instead_of(other))),
        };
        Ok(Self { kind })
    }

    /// As [`Self::parse`], for a source, which may be more than a folder.
    pub fn parse_source(url: &str, base: &Path) -> Result<Self, String> {
        Feed::parse(url, base).map_or_else(|| Self::parse(url, base), |feed| Ok(Self { kind: Kind::Feed(feed?) }))
    }

    pub fn feed(&self) -> Option<&Feed> {
        if let Kind::Feed(feed) = &self.kind { Some(feed) } else { None }
    }

    /// Names this folder for good: it holds no secret, and survives a new password or a move from FTP to FTPS.
    /// It has the account and the endpoint, since they decide which folder a URL means, and ends with the path.
    pub fn identity(&self, connection: &Connection) -> String {
        match &self.kind {
            Kind::Local(_) => self.to_string(),
            Kind::Feed(feed) => feed.identity(connection),
            Kind::Server(address) => {
                let scheme = if address.protocol == Protocol::Sftp { "sftp" } else { "ftp" };
                let user = address.user(connection).map(|user| format!("{user}@")).unwrap_or_default();
                let port = address.port.filter(|&port| port != address.default_port(connection.implicit_tls));
                format!("{scheme}://{user}{}{}", address.authority(port), address.url_path(&address.folder))
            }
            Kind::Bucket(bucket) => {
                let account = connection.user.clone().filter(|_| bucket.service == Service::Azure);
                let endpoint = connection.endpoint.as_deref().and_then(private_endpoint);
                let owner: String = account.into_iter().chain(endpoint).map(|part| part + "@").collect();
                path::join(&format!("{}://{owner}{}", bucket.scheme(), bucket.name), &bucket.folder)
            }
        }
    }

    /// What a limit per host counts by: a server and its port, or else a bucket.
    pub fn server(&self, connection: &Connection) -> Option<String> {
        match &self.kind {
            Kind::Local(_) => None,
            Kind::Feed(feed) => feed.server(),
            Kind::Server(address) => Some(address.authority(Some(address.port(connection)))),
            Kind::Bucket(bucket) => Some(bucket.server(connection)),
        }
    }

    pub fn user<'a>(&'a self, connection: &'a Connection) -> Option<&'a str> {
        match &self.kind {
            Kind::Server(address) => address.user(connection),
            Kind::Feed(feed) => feed.user(connection),
            _ => connection.user.as_deref(),
        }
    }

    /// As it displays, with the user if the URL had one.
    pub fn url(&self) -> String {
        match &self.kind {
            Kind::Server(Address { user: Some(user), .. }) => {
                let user = percent_encoding::utf8_percent_encode(user, percent_encoding::NON_ALPHANUMERIC);
                self.to_string().replacen("://", &format!("://{user}@"), 1)
            }
            _ => self.to_string(),
        }
    }

    /// The URL of a subfolder. Only the URLs of servers have `%` escapes.
    pub fn url_of_subfolder(&self, name: &str) -> String {
        let is_escaped = matches!(self.kind, Kind::Server(_) | Kind::Feed(_));
        path::join(&self.url(), &if is_escaped { name.replace('%', "%25") } else { name.into() })
    }

    pub fn local_folder(&self) -> Option<&Path> {
        match &self.kind {
            Kind::Local(folder) => Some(folder),
            _ => None,
        }
    }

    pub fn abilities(&self) -> Abilities {
        let server = Abilities { renames_in_place: true, ..Abilities::default() };
        match &self.kind {
            Kind::Server(_) => server,
            Kind::Feed(feed) => feed.abilities(),
            Kind::Local(_) => {
                Abilities { keeps_downloaded_files: true, has_create_only: true, reads_blocking: true, ..server }
            }
            Kind::Bucket(bucket) => Abilities {
                // Azure has append blobs.
                hides_unfinished_files: bucket.service != Service::Azure,
                lists_by_prefix: true,
                keeps_downloaded_files: true,
                has_create_only: true,
                shares_keys_between_urls: true,
                ..Abilities::default()
            },
        }
    }

    /// The connection keys that apply to this kind of store.
    pub fn connection_keys(&self) -> &'static [&'static str] {
        match &self.kind {
            Kind::Local(_) => &[],
            Kind::Feed(feed) => feed.connection_keys(),
            Kind::Server(address) => match address.protocol {
                Protocol::Ftp => FTP_KEYS,
                Protocol::Ftps => FTPS_KEYS,
                Protocol::Sftp => SFTP_KEYS,
            },
            Kind::Bucket(bucket) => match bucket.service {
                Service::S3 => S3_KEYS,
                Service::Gcs => GCS_KEYS,
                Service::Azure => AZURE_KEYS,
            },
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Local(folder) => folder.display().fmt(f),
            Kind::Feed(feed) => feed.fmt(f),
            Kind::Server(address) => f.pad(&address.url(&address.folder)),
            Kind::Bucket(bucket) => f.pad(&bucket.url("")),
        }
    }
}

impl Address {
    fn parse(protocol: Protocol, rest: &str) -> Result<Self, String> {
        const PASSWORD: &str = "the URL holds a password; take it out and set `password = { env = \"NAME\" }`";
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, server) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        if user.is_some_and(|user| user.contains(':')) {
            return Err(PASSWORD.into());
        }
        let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
            None => (server, None),
            Some((host, port)) => match port.parse() {
                Ok(port) if port > 0 => (host, Some(port)),
                // A slash in a password ends the authority early.
                _ if path.contains('@') => return Err(PASSWORD.into()),
                _ => return Err("the port is not a number from 1 to 65535; write it as in host:2121/folder".into()),
            },
        };
        let host = url::Host::parse(host).map_err(|_| "the URL has no valid host; write it as in ftp://host/folder")?;

        // As in curl: an FTP path starts at the login folder unless its slash is doubled, an SFTP path only after `~`.
        let path = decode(path)?;
        let (root, path) = match protocol {
            Protocol::Sftp if path == "~" || path.starts_with("~/") => ("", &path[1..]),
            Protocol::Sftp => ("/", path.as_str()),
            _ => (if path.starts_with('/') { "/" } else { "" }, path.as_str()),
        };
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let folder = root.to_owned() + checked(&parts.join("/"))?;
        let user = user.filter(|user| !user.is_empty()).map(decode).transpose()?;
        let mut address = Self { protocol, user, host: host.to_string(), port, folder };
        // The default port of FTPS depends on `tls`, so one that is spelled out stays.
        address.port = port.filter(|&port| protocol == Protocol::Ftps || port != address.default_port(false));
        Ok(address)
    }

    pub fn user<'a>(&'a self, connection: &'a Connection) -> Option<&'a str> {
        self.user.as_deref().or(connection.user.as_deref())
    }

    pub fn login(&self, connection: &Connection, files: &[PathBuf]) -> Login {
        let account = format!("{} {}", self.origin(), self.user(connection).unwrap_or_default());
        Login::new(self.authority(Some(self.port(connection))), account, connection, files)
    }

    pub fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn port(&self, connection: &Connection) -> u16 {
        self.port.unwrap_or(self.default_port(connection.implicit_tls))
    }

    /// The URL of a path on this server.
    pub fn url(&self, path: &str) -> String {
        format!("{}{}", self.origin(), self.url_path(path))
    }

    pub fn origin(&self) -> String {
        let scheme = match self.protocol {
            Protocol::Ftp => "ftp",
            Protocol::Ftps => "ftps",
            Protocol::Sftp => "sftp",
        };
        format!("{scheme}://{}", self.authority(self.port))
    }

    fn default_port(&self, implicit_tls: bool) -> u16 {
        match self.protocol {
            Protocol::Sftp => 22,
            Protocol::Ftps if implicit_tls => 990,
            _ => 21,
        }
    }

    fn authority(&self, port: Option<u16>) -> String {
        port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    fn url_path(&self, path: &str) -> String {
        let path = path.replace('%', "%25");
        match (self.protocol, path.as_str()) {
            (Protocol::Sftp, "/") | (Protocol::Ftp | Protocol::Ftps, "") => String::new(),
            (Protocol::Sftp, _) if path.starts_with('/') => path,
            (Protocol::Sftp, _) => path::join("/~", &path),
            (_, "/") => "/%2F".into(),
            _ => format!("/{path}"),
        }
    }
}

impl Bucket {
    fn parse(service: Service, rest: &str) -> Result<Self, String> {
        let (name, folder) = rest.split_once('/').unwrap_or((rest, ""));
        if name.contains([':', '@']) {
            return Err("only the bucket's name goes before the path; set a server with `endpoint`, and credentials \
                        with `secret_access_key`, `service_account` or `password`"
                .into());
        }
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c)) {
            return Err("the URL has no valid bucket name; write it as in s3://bucket/folder".into());
        }
        Ok(Self { service, name: name.into(), folder: checked(folder.trim_end_matches('/'))?.into() })
    }

    fn server(&self, connection: &Connection) -> String {
        let endpoint = connection.endpoint.as_deref().and_then(private_endpoint);
        endpoint.unwrap_or_else(|| format!("{}://{}", self.scheme(), self.name))
    }

    pub fn login(&self, connection: &Connection, files: &[PathBuf]) -> Login {
        Login::new(self.server(connection), format!("{}://{}", self.scheme(), self.name), connection, files)
    }

    pub fn key(&self, path: &str) -> String {
        path::join(&self.folder, path)
    }

    /// What the keys of the files in `folder` start with.
    pub fn key_prefix(&self, folder: &str) -> String {
        let key = self.key(folder);
        if key.is_empty() { key } else { key + "/" }
    }

    /// The path of a listed key, unless it is a folder marker.
    pub fn path_of<'a>(&self, key: &'a str) -> Option<&'a str> {
        let path = if self.folder.is_empty() { key } else { key.strip_prefix(&self.folder)?.strip_prefix('/')? };
        (!key.ends_with('/') && !key.ends_with("_$folder$")).then_some(path)
    }

    pub fn url(&self, path: &str) -> String {
        path::join(&format!("{}://{}", self.scheme(), self.name), &self.key(path))
    }

    fn scheme(&self) -> &'static str {
        match self.service {
            Service::S3 => "s3",
            Service::Gcs => "gs",
            Service::Azure => "az",
        }
    }
}

fn local(path: &Path) -> Result<Kind, String> {
    path::absolute(path).map(Kind::Local)
}

fn checked(folder: &str) -> Result<&str, String> {
    match path::fault(folder) {
        Some(fault) if !folder.is_empty() => Err(format!("the URL's path cannot be used, as {fault}; take that out")),
        _ => Ok(folder),
    }
}

fn instead_of(scheme: &str) -> &'static str {
    match scheme {
        "s3a" | "s3n" => "s3://",
        "gcs" => "gs://",
        "azure" | "abfs" | "abfss" | "wasb" | "wasbs" => "az://container/folder, with the account in `user`",
        "ssh" | "scp" => "sftp://",
        "ftpes" => "ftps://",
        "http" | "https" => "s3://, gs:// or az:// for an object store, with its address in `endpoint`",
        _ => FORMS,
    }
}

/// The host, port and path of an endpoint. `None` for the public clouds, where all endpoints share one set of names.
fn private_endpoint(endpoint: &str) -> Option<String> {
    let url = url::Url::parse(endpoint).ok()?;
    let host = url.host_str()?;
    let public = [".amazonaws.com", ".googleapis.com", ".core.windows.net"].iter().any(|cloud| host.ends_with(cloud));
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    (!public).then(|| format!("{host}{port}{}", url.path().trim_end_matches('/')))
}

#[cfg(test)]
mod tests;
