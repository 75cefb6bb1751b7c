//! Fresh folders on the servers that `scripts/servers start` runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ingestd::store::{self, Connection, Location, Secret, Store};
use serde_json::Value;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// A temporary folder, which needs no server.
    Local,
    /// Unix listings to the minute, in another time zone.
    Vsftpd,
    /// pyftpdlib.
    Mlsd,
    /// pyftpdlib acting as IIS: DOS listings, and no rename onto a file.
    Windows,
    /// vsftpd, demanding TLS session reuse.
    Ftps,
    /// vsftpd, with a self-signed certificate and TLS 1.2.
    FtpsImplicit,
    /// SFTP with a key.
    Openssh,
    /// SFTP with a password.
    Asyncssh,
    /// AsyncSSH with only a group exchange, and only a group of 2048 bits.
    Group2048,
    /// The same, but with no group that is large enough.
    Group1024,
    Minio,
    /// A stand-in.
    Gcs,
    Azurite,
    /// The databases also speak TLS, under the `ca.pem` in their home.
    Postgres,
    Mariadb,
    /// With `local_infile` off.
    Mysql,
    /// A temporary file.
    Sqlite,
    /// HTTPS with index pages, behind a login.
    Apache,
    /// The same server, for the tests that go by its index pages and not by a file's URL.
    Index,
    /// IMAP over TLS. Any user has a mailbox, and the one password is also a good access token.
    Dovecot,
    /// A stand-in.
    Bigquery,
    /// microsocks, with a login.
    Socks,
    /// A CONNECT proxy with a login.
    Tinyproxy,
    /// OpenSSH, which forwards connections to loopback.
    Jump,
}

/// A URL and its connection keys.
#[derive(Clone)]
pub struct Folder {
    pub url: String,
    keys: toml::Table,
    /// Where the files are on this machine, except on object stores.
    disk: Option<PathBuf>,
    _temporary: Option<Arc<TempDir>>,
}

impl Server {
    /// A folder that no other test uses. It does not exist until something is written to it.
    pub fn folder(self) -> Folder {
        let name = format!("t{:016x}", fastrand::u64(..));
        if self == Self::Local {
            let temporary = TempDir::new().unwrap();
            let disk = temporary.path().join(name);
            let url = disk.display().to_string();
            return Folder { disk: Some(disk), _temporary: Some(Arc::new(temporary)), ..Folder::at(&url) };
        }
        let state = self.state();
        Folder {
            keys: serde_json::from_value(state["keys"].clone()).unwrap(),
            disk: (!matches!(self, Self::Minio | Self::Gcs | Self::Azurite))
                .then(|| self.home().join("data").join(&name)),
            ..Folder::at(&format!("{}/{name}", state["url"].as_str().unwrap()))
        }
    }

    pub fn is_database(self) -> bool {
        matches!(self, Self::Postgres | Self::Mariadb | Self::Mysql | Self::Sqlite)
    }

    /// The URL of a database that all tests share, with the keys of an account that may create others.
    pub fn database(self) -> Folder {
        let state = self.state();
        let url = state["url"].as_str().unwrap_or_else(|| panic!("{self:?} is not running"));
        Folder { keys: serde_json::from_value(state["keys"].clone()).unwrap(), ..Folder::at(url) }
    }

    /// Holds the server's keys, certificates and log.
    pub fn home(self) -> PathBuf {
        self.state()["home"].as_str().unwrap().into()
    }

    fn state(self) -> Value {
        let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-servers.json");
        let file = std::env::var_os("INGESTD_TEST_SERVERS").map_or_else(default, PathBuf::from);
        let text = std::fs::read_to_string(&file)
            .unwrap_or_else(|error| panic!("{}: {error}; run `scripts/servers start`", file.display()));
        let name = format!("{:?}", if self == Self::Index { Self::Apache } else { self });
        serde_json::from_str::<Value>(&text).unwrap()["servers"][name.to_lowercase()].take()
    }
}

impl Folder {
    pub fn at(url: &str) -> Self {
        Self { url: url.to_owned(), keys: toml::Table::new(), disk: None, _temporary: None }
    }

    pub fn with(mut self, key: &str, value: impl Into<toml::Value>) -> Self {
        self.keys.insert(key.to_owned(), value.into());
        self
    }

    pub fn without(mut self, key: &str) -> Self {
        self.keys.remove(key);
        self
    }

    pub fn keys(&self) -> &toml::Table {
        &self.keys
    }

    pub fn key(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str()
    }

    pub fn disk(&self) -> &Path {
        self.disk.as_deref().expect("an object store has no folder on disk")
    }

    /// The `url` line and the connection keys, to follow `[source]` or `[sink]` in a job.
    pub fn toml(&self) -> String {
        let line = |(key, value)| format!("{key} = {value}\n");
        format!("url = {}\n{}", toml::Value::from(self.url.as_str()), String::from_iter(self.keys.iter().map(line)))
    }

    pub async fn open(&self) -> Arc<dyn Store> {
        self.try_open().await.unwrap()
    }

    pub async fn try_open(&self) -> store::Result<Arc<dyn Store>> {
        store::open(&Location::parse(&self.url, Path::new("/")).unwrap(), &self.connection()).await
    }

    pub fn connection(&self) -> Connection {
        let text = |key| self.key(key).map(str::to_owned);
        let secret = |key| text(key).map(Secret::Literal);
        Connection {
            user: text("user"),
            password: secret("password"),
            private_key: secret("private_key"),
            known_hosts: text("known_hosts").map(Into::into),
            host_key: text("host_key"),
            ca_file: text("ca_file").map(Into::into),
            implicit_tls: self.key("tls") == Some("implicit"),
            name_encoding: self
                .key("name_encoding")
                .and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes())),
            connections: self.keys.get("connections").and_then(toml::Value::as_integer).map(|count| count as usize),
            timeout: self.key("timeout").map(|text| Duration::from_secs(text.trim_end_matches('s').parse().unwrap())),
            endpoint: text("endpoint"),
            region: text("region"),
            profile: text("profile"),
            access_key_id: secret("access_key_id"),
            secret_access_key: secret("secret_access_key"),
            addressing: self.keys.get("addressing").map(|value| value.clone().try_into().unwrap()),
            sse: self.keys.get("sse").map(|value| value.clone().try_into().unwrap()),
            sse_kms_key_id: text("sse_kms_key_id"),
            requester_pays: self.keys.get("requester_pays").and_then(toml::Value::as_bool).unwrap_or_default(),
            service_account: secret("service_account"),
            anonymous: self.keys.get("anonymous").and_then(toml::Value::as_bool).unwrap_or_default(),
            ..Connection::default()
        }
    }
}

#[test]
fn a_folder_is_written_as_the_lines_of_a_job() {
    let lines = Folder::at("s3://lake/a").with("region", "eu-west-1").with("anonymous", true).toml();
    assert_eq!(lines, "url = \"s3://lake/a\"\nregion = \"eu-west-1\"\nanonymous = true\n");
}
