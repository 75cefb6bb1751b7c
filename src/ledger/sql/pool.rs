//! A process's few connections to a shared ledger.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_postgres::Client;

use crate::connect::Deadline;
use crate::connect::database::DatabaseUrl;
use crate::connect::database::postgres::{self, Lasting};
use crate::store::{self, Connection, Secret, StoreError};
use crate::sync::lock;

/// Where a shared ledger is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// A secret, since it may hold the password.
    pub url: Secret,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    /// Lower-case letters, digits and `_`.
    pub schema: String,
    pub connections: usize,
    pub timeout: Duration,
    pub lease: Duration,
}

impl Server {
    /// It displays without the user and the password.
    pub fn address(&self) -> store::Result<DatabaseUrl> {
        DatabaseUrl::parse(&self.url.reveal()?).map_err(StoreError::refused)
    }
}

#[derive(Clone, Copy)]
pub enum Lane {
    Work,
    /// A connection of its own, so that leases are renewed however busy the others are.
    Renewal,
}

pub(super) struct Pool {
    pub server: Server,
    runtime: &'static Runtime,
    work: Arc<Semaphore>,
    renewal: Arc<Semaphore>,
    idle: Mutex<Vec<Link>>,
}

pub(super) struct Link {
    pub client: Client,
    pub address: DatabaseUrl,
}

/// Dropping it closes the connection, which is right whenever its state is in doubt.
pub(super) struct Borrowed {
    pub link: Link,
    /// It has been idle, so the server may have restarted since its last use.
    pub was_idle: bool,
    _permit: OwnedSemaphorePermit,
}

impl Pool {
    /// Each job file reads its own copy of the settings, and all of them share one pool.
    pub fn of(server: &Server) -> store::Result<Arc<Self>> {
        static POOLS: Mutex<Vec<Arc<Pool>>> = Mutex::new(Vec::new());
        // A thread of its own, so that transfers cannot keep a lease from being renewed.
        static RUNTIME: LazyLock<std::io::Result<Runtime>> =
            LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("ledger").enable_all().build());
        let mut pools = lock(&POOLS);
        if let Some(pool) = pools.iter().find(|pool| pool.server == *server) {
            return Ok(pool.clone());
        }
        let runtime = RUNTIME.as_ref().map_err(|error| StoreError::unavailable(error.to_string()))?;
        let [work, renewal] = [server.connections, 1].map(|count| Arc::new(Semaphore::new(count)));
        let pool = Arc::new(Self { server: server.clone(), runtime, work, renewal, idle: Mutex::default() });
        pools.push(pool.clone());
        Ok(pool)
    }

    /// Blocks, as SQLite does, on any thread.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let _inside = self.runtime.enter();
        futures::executor::block_on(tokio::task::unconstrained(work))
    }

    pub async fn borrow(&self, lane: Lane) -> store::Result<Borrowed> {
        let permits = match lane {
            Lane::Work => self.work.clone(),
            Lane::Renewal => self.renewal.clone(),
        };
        let permit = Deadline(self.server.timeout).wait("a free connection", permits.acquire_owned()).await?;
        let _permit = permit.map_err(|error| StoreError::unavailable(error.to_string()))?;
        let idle = std::iter::from_fn(|| lock(&self.idle).pop()).find(|link| !link.client.is_closed());
        Ok(match idle {
            Some(link) => Borrowed { link, was_idle: true, _permit },
            None => Borrowed { link: self.connect().await?, was_idle: false, _permit },
        })
    }

    pub fn give_back(&self, borrowed: Borrowed) {
        lock(&self.idle).push(borrowed.link);
    }

    /// What has broken one connection has most likely broken all.
    pub fn close_idle(&self) {
        lock(&self.idle).clear();
    }

    pub async fn connect(&self) -> store::Result<Link> {
        let Server { user, password, ca_file, schema, timeout, .. } = self.server.clone();
        let keys = Connection { user, password, ca_file, timeout: Some(timeout), ..Connection::default() };
        let address = self.server.address()?;
        let client = postgres::connect(&address, &keys).await?;
        // Whoever has waited for a scope's lock must then see what its holder wrote.
        let session = format!(
            "SET search_path = \"{schema}\"; SET default_transaction_isolation = 'read committed'; SET jit = off; {}",
            postgres::safeguards(Lasting::Session)
        );
        let set = Deadline(timeout).wait(&address, client.batch_execute(&session)).await?;
        set.map_err(|error| postgres::classify(&address, &error))?;
        Ok(Link { client, address })
    }
}
