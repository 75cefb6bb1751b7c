//! Who a job logs in as.

use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use super::{Destination, Endpoint, Job};
use crate::store::Secret;

pub struct Login<'a> {
    /// The server and the user.
    account: String,
    pub secrets: Vec<&'a Secret>,
}

impl<'a> Login<'a> {
    fn of_store(Endpoint { location, connection, .. }: &'a Endpoint) -> Self {
        let url = location.to_string();
        let (scheme, server) = (url.split(':').next(), location.server(connection));
        let account = format!("{:?}", (scheme, server, location.user(connection), &connection.profile));
        Self { account, secrets: connection.secrets().collect() }
    }

    fn of_sink(sink: &'a Destination) -> Self {
        if let Destination::Folder(folder) = sink {
            return Self::of_store(folder);
        }
        let (url, connection) = (sink.database_url(), sink.connection());
        let account = format!("{:?}", url.map(|url| (url.to_string(), url.user(connection).ok())));
        Self { account, secrets: Vec::from_iter(url.and_then(|url| url.password(connection))) }
    }

    /// The same for all jobs with this login. It changes with the secrets, and has too few bits to give them away.
    pub fn key(&self) -> String {
        format!("{} {:04x}", self.account, secrets_check(self.secrets.iter().copied()))
    }
}

/// It runs no command, since `check` and the daemon's loop ask for it too.
pub(super) fn secrets_check<'a>(secrets: impl Iterator<Item = &'a Secret>) -> u16 {
    let secrets = secrets.filter(|secret| !matches!(secret, Secret::Command(_)));
    let revealed: Vec<_> = secrets.map(|secret| secret.reveal().unwrap_or_default()).collect();
    xxh3_64(revealed.join("\0").as_bytes()) as u16
}

impl Job {
    /// Of the source and of the sink.
    pub fn logins(&self) -> [Login<'_>; 2] {
        [Login::of_store(&self.source), Login::of_sink(&self.sink)]
    }

    pub fn secret_files(&self) -> Vec<PathBuf> {
        let file = |secret: &Secret| if let Secret::File(path) = secret { Some(path.clone()) } else { None };
        self.logins().into_iter().flat_map(|login| login.secrets).filter_map(file).collect()
    }
}
