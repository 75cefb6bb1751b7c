//! Clients and logged-in sessions that outlive a poll. Only the daemon keeps any.

use std::any::Any;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_128;

use super::{Connection, Result};
use crate::sync::lock;

/// Firewalls forget idle connections without a word, and finding that out would cost a whole timeout.
pub const LONGEST_IDLE: Duration = Duration::from_secs(120);
/// A change that only the server knows of, such as an account's new home folder, shows after this time.
const LONGEST_LIFE: Duration = Duration::from_secs(15 * 60);

static SHELF: Mutex<Shelf> = Mutex::new(Shelf { per_host: 0, clients: Vec::new() });

struct Shelf {
    per_host: usize,
    /// The one that was last put back comes last.
    clients: Vec<Client>,
}

struct Client {
    login: Login,
    value: Arc<dyn Any + Send + Sync>,
    made: Instant,
    /// `None` while it is in use.
    idle_since: Option<Instant>,
}

/// All that a client is made from. It is used again only for an equal login.
#[derive(PartialEq)]
pub struct Login {
    /// As the limit per host counts it.
    host: String,
    /// The protocol, and the user, the bucket or the table.
    account: String,
    connection: Connection,
    /// A hash of what the secrets and files held.
    contents: u128,
}

impl Login {
    /// `files` are those that the client reads besides its secrets and `ca_file`, such as a list of host keys.
    pub fn new(host: String, account: String, connection: &Connection, files: &[PathBuf]) -> Self {
        let secrets = connection.secrets().map(|secret| secret.reveal().map(String::into_bytes).ok());
        let files = files.iter().chain(&connection.ca_file).map(|file| std::fs::read(file).ok());
        let hashes = secrets.chain(files).flat_map(|bytes| xxh3_128(&bytes.unwrap_or_default()).to_le_bytes());
        Self { host, account, connection: connection.clone(), contents: xxh3_128(&hashes.collect::<Vec<_>>()) }
    }
}

/// Lets each host have this many clients, counting those in use, and closes the ones that have been idle for too long.
/// Call it every so often.
pub fn keep_clients(per_host: usize) {
    let mut shelf = lock(&SHELF);
    shelf.per_host = per_host;
    shelf.close_expired();
}

impl Shelf {
    fn close_expired(&mut self) {
        self.clients.retain(|client| {
            client.idle_since.is_none_or(|since| since.elapsed() < LONGEST_IDLE && client.made.elapsed() < LONGEST_LIFE)
        });
    }

    fn take<T: Any + Send + Sync>(&mut self, login: &Login) -> Option<Arc<T>> {
        self.close_expired();
        let client = self.clients.iter_mut().rfind(|client| client.idle_since.is_some() && client.login == *login)?;
        client.value.clone().downcast().ok().inspect(|_| client.idle_since = None)
    }

    fn add(&mut self, login: Login, value: Arc<dyn Any + Send + Sync>) {
        // Their secrets may be out of date, and a server that allows an account one session would refuse the new one.
        self.clients.retain(|old| {
            old.idle_since.is_none() || old.login.host != login.host || old.login.account != login.account
        });
        self.push(Client { login, value, made: Instant::now(), idle_since: None });
    }

    /// If its host then has too many clients, closes those that have been idle longest.
    fn push(&mut self, client: Client) {
        let host = client.login.host.clone();
        self.clients.push(client);
        let count = self.clients.iter().filter(|client| client.login.host == host).count();
        let idle = self.clients.extract_if(.., |client| client.login.host == host && client.idle_since.is_some());
        idle.take(count.saturating_sub(self.per_host)).for_each(drop);
    }
}

/// A client that one store or table sink has to itself. When this is dropped, the next with the same login may take it.
pub struct Kept<T>(Arc<T>);

impl<T: Any + Send + Sync> Kept<T> {
    /// A place for sessions, which has those that the last user of this login left in it. Without a login it is not kept.
    pub fn sessions(login: Option<Login>) -> Self
    where
        T: Default,
    {
        let mut shelf = lock(&SHELF);
        Self(login.as_ref().and_then(|login| shelf.take(login)).unwrap_or_else(|| {
            let value = Arc::<T>::default();
            login.into_iter().for_each(|login| shelf.add(login, value.clone()));
            value
        }))
    }

    /// An idle client of this login, or else the one that `make` gives.
    pub async fn get(login: Login, make: impl Future<Output = Result<T>>) -> Result<Self> {
        if let Some(value) = lock(&SHELF).take(&login) {
            return Ok(Self(value));
        }
        let value = Arc::new(make.await?);
        lock(&SHELF).add(login, value.clone());
        Ok(Self(value))
    }
}

impl<T> Deref for Kept<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Kept<T> {
    fn drop(&mut self) {
        let mut shelf = lock(&SHELF);
        let is_ours = |client: &Client| std::ptr::addr_eq(Arc::as_ptr(&client.value), Arc::as_ptr(&self.0));
        if let Some(client) = shelf.clients.iter().position(is_ours).map(|index| shelf.clients.remove(index)) {
            shelf.push(Client { idle_since: Some(Instant::now()), ..client });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connect::Secret;

    fn login(host: &str, account: &str, password: &str) -> Login {
        let connection = Connection { password: Some(Secret::Literal(password.into())), ..Connection::default() };
        Login::new(host.into(), account.into(), &connection, &[])
    }

    /// Shelves a client of this age. The result tells whether it is still open.
    fn put_back(shelf: &mut Shelf, login: Login, age: Duration, idle: Option<Duration>) -> std::sync::Weak<()> {
        let (value, now) = (Arc::new(()), Instant::now());
        let open = Arc::downgrade(&value);
        shelf.push(Client { login, value, made: now - age, idle_since: idle.map(|idle| now - idle) });
        open
    }

    const NEW: Duration = Duration::ZERO;

    #[test]
    fn a_full_host_closes_its_longest_idle_client_and_none_that_is_in_use() {
        let mut shelf = Shelf { per_host: 3, clients: Vec::new() };
        let clients = [
            ("other", "a", Some(NEW)),
            ("host", "busy", None),
            ("host", "a", Some(NEW)),
            ("host", "b", Some(NEW)),
            ("host", "c", Some(NEW)),
        ]
        .map(|(host, account, idle)| put_back(&mut shelf, login(host, account, ""), NEW, idle));
        assert_eq!(clients.map(|client| client.strong_count()), [1, 1, 0, 1, 1]);
    }

    #[test]
    fn an_idle_client_expires_by_its_rest_or_its_age() {
        let (mut shelf, almost) = (Shelf { per_host: 9, clients: Vec::new() }, Duration::from_secs(30));
        let clients = [
            (LONGEST_LIFE - almost, Some(LONGEST_IDLE - almost)),
            (LONGEST_IDLE, Some(LONGEST_IDLE)),
            (LONGEST_LIFE, Some(NEW)),
            (LONGEST_LIFE, None),
        ]
        .map(|(age, idle)| put_back(&mut shelf, login("host", "a", ""), age, idle));
        shelf.close_expired();
        assert_eq!(clients.map(|client| client.strong_count()), [1, 0, 0, 1]);
    }

    #[test]
    fn a_client_serves_one_user_of_an_equal_login_and_a_new_secret_closes_it() {
        let mut shelf = Shelf { per_host: 9, clients: Vec::new() };
        put_back(&mut shelf, login("host", "a", "old"), NEW, Some(NEW));
        let taken = ["new", "old", "old"].map(|password| shelf.take::<()>(&login("host", "a", password)).is_some());
        assert_eq!(taken, [false, true, false]);
        let idle = put_back(&mut shelf, login("host", "a", "old"), NEW, Some(NEW));
        shelf.add(login("host", "a", "new"), Arc::new(()));
        assert_eq!(idle.strong_count(), 0);
    }
}
