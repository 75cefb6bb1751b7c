//! A stored secret goes only to a server that a file on disk has already tied it to.

use super::call::Call;
use super::failure::{Failure, Result};
use crate::config::{Endpoint, Job};
use crate::store::Connection;

/// The scheme counts, or FTPS could become FTP and send the password in the clear.
#[derive(PartialEq)]
struct Tie {
    scheme: String,
    server: Option<String>,
    login: Connection,
}

impl Tie {
    fn of(endpoint: &Endpoint) -> Self {
        let scheme = endpoint.location.to_string().split_once("://").map(|(scheme, _)| scheme.to_owned());
        let login = login(&endpoint.connection);
        Self { scheme: scheme.unwrap_or_default(), server: endpoint.location.server(&endpoint.connection), login }
    }

    /// Without keys of its own, the client of a cloud or a database takes those of the daemon's surroundings.
    fn uses_secret(&self) -> bool {
        match self.scheme.as_str() {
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
}

/// Without the keys that bear neither on the secrets nor on who gets them.
fn login(connection: &Connection) -> Connection {
    Connection { connections: None, timeout: None, name_encoding: None, ..connection.clone() }
}

pub(super) fn endpoints(job: &Job) -> impl Iterator<Item = &Endpoint> {
    [&job.source, &job.sink].into_iter().chain(&job.rejects)
}

/// `stored` is the job that the draft's own file describes.
pub(super) fn check(call: &Call, endpoint: &Endpoint, stored: Option<&Job>) -> Result<()> {
    let (tie, settings) = (Tie::of(endpoint), call.settings());
    let jobs = stored.into_iter().chain(call.jobs().iter().map(|job| &**job));
    let mut tied = settings.connection_homes.values().chain(jobs.flat_map(endpoints));
    let is_named_key = |(name, named): (&String, &Connection)| {
        tie.has_own_cloud_key() && !settings.connection_homes.contains_key(name) && login(named) == tie.login
    };
    if !tie.uses_secret() || tied.any(|other| Tie::of(other) == tie) || settings.connections.iter().any(is_named_key) {
        return Ok(());
    }
    Err(Failure::refused(format!(
        "no config file ties this login to {}, so the console will not send it there; \
         add a connection for that server, or give the connection a `url` in ingestd.toml",
        endpoint.location
    )))
}

/// Of a connection that the browser has typed in, which must not borrow the daemon's own credentials.
pub(super) fn check_self_contained(endpoint: &Endpoint) -> Result<()> {
    let tie = Tie::of(endpoint);
    let has_own = tie.has_own_cloud_key() || tie.scheme != "s3" && tie.scheme != "gs" && tie.login.password.is_some();
    if has_own || !tie.uses_secret() || tie.login.private_key.is_some() {
        return Ok(());
    }
    Err(Failure::refused(
        "without a key or password it would use the daemon's own credentials; \
         type its own, or write the connection into ingestd.toml",
    ))
}
