//! A stored secret goes only to a server that a file on disk has already tied it to.

use super::call::Call;
use super::failure::{Failure, Result};
use crate::config::{Destination, Endpoint, Job};
use crate::connect::database::DatabaseUrl;
use crate::store::{Connection, Database, Feed};

/// Who logs in where. The scheme counts, or FTPS could become FTP and send the password in the clear.
#[derive(PartialEq)]
pub(super) struct Tie {
    scheme: String,
    /// `None` for a local path.
    server: Option<String>,
    /// All of it counts, since it has the user and the choice of TLS.
    database: Option<DatabaseUrl>,
    login: Connection,
}

impl From<&Endpoint> for Tie {
    fn from(endpoint: &Endpoint) -> Self {
        let scheme = endpoint.location.to_string().split("://").next().unwrap_or_default().to_owned();
        let server = endpoint.location.server(&endpoint.connection);
        let database = match endpoint.location.feed() {
            Some(Feed::Database(Database::Server(url))) => Some(url.clone()),
            _ => None,
        };
        Self { scheme, server, database, login: login(&endpoint.connection) }
    }
}

impl From<&Destination> for Tie {
    fn from(sink: &Destination) -> Self {
        match sink {
            Destination::Folder(folder) => folder.as_ref().into(),
            Destination::Table(table) => {
                let (server, database) = (sink.server(), sink.database_url().cloned());
                Self { scheme: String::new(), server, database, login: login(&table.connection) }
            }
        }
    }
}

/// Without the keys that bear neither on the secrets nor on who gets them.
fn login(connection: &Connection) -> Connection {
    Connection { connections: None, timeout: None, name_encoding: None, ..connection.clone() }
}

fn ties_of(job: &Job) -> impl Iterator<Item = Tie> {
    [Tie::from(&job.source), Tie::from(&job.sink)].into_iter().chain(job.rejects.as_ref().map(Tie::from))
}

impl Tie {
    /// Without keys of its own, a cloud's client takes those of the daemon, and a database may trust the daemon's user.
    fn uses_secret(&self) -> bool {
        match self.scheme.as_str() {
            _ if self.server.is_some() && (self.login.proxy.is_some() || self.login.jump_host.is_some()) => true,
            "ftp" | "ftps" | "sftp" => self.login.password.is_some() || self.login.private_key.is_some(),
            "s3" | "gs" | "az" => !self.login.anonymous,
            _ => self.server.is_some(),
        }
    }

    /// A key of this kind is good for one service only, whose address is its connection's and not the URL's.
    fn has_own_cloud_key(&self) -> bool {
        match self.scheme.as_str() {
            "s3" => self.login.access_key_id.is_some() || self.login.profile.is_some(),
            "gs" => self.login.service_account.is_some(),
            _ => false,
        }
    }

    /// `stored` is the job that the draft's own file describes.
    pub fn check(&self, call: &Call, stored: Option<&Job>) -> Result<()> {
        let (homes, connections) = (&call.settings().connection_homes, &call.settings().connections);
        let jobs = stored.into_iter().chain(call.jobs().iter().map(|job| &**job));
        let mut tied = homes.values().map(Self::from).chain(jobs.flat_map(ties_of));
        let is_named_key = |(name, named): (&String, &Connection)| {
            self.has_own_cloud_key() && !homes.contains_key(name) && login(named) == self.login
        };
        if !self.uses_secret() || tied.any(|other| other == *self) || connections.iter().any(is_named_key) {
            return Ok(());
        }
        Err(Failure::refused(format!(
            "no config file ties this login to {}, so the console will not use it there",
            self.server.as_deref().unwrap_or_default()
        ))
        .advise("add a connection with this URL, or give the connection a `url` in ingestd.toml"))
    }

    /// Of a connection that the browser has typed in, which must not borrow what is the daemon's.
    pub fn check_self_contained(&self) -> Result<()> {
        let has_own = match (self.scheme.as_str(), &self.database) {
            ("s3" | "gs", _) => self.has_own_cloud_key(),
            (_, Some(url)) => self.login.password.is_some() && !url.is_socket() && url.ca_file(&self.login).is_none(),
            _ => self.login.password.is_some() || self.login.private_key.is_some(),
        };
        if has_own || !self.uses_secret() {
            return Ok(());
        }
        Err(Failure::refused("this would use the daemon's own credentials, sockets or files")
            .advise("type a key or password for a host, or write the connection into ingestd.toml"))
    }
}
