//! Logged-in sessions, each doing one thing at a time.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::connect::kept::{Kept, LONGEST_IDLE, Login};
use crate::connect::reveal;
use crate::diagnostic::Diagnostic;
use crate::store::{Connection, Result, StoreError};
use crate::sync::lock;

/// How long a refusal, of a login or of one more connection, is remembered.
const REFUSAL_LASTS: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// In the middle of an exchange. If it is abandoned there, it cannot be used again.
    Busy,
    Broken,
}

#[async_trait]
pub trait Dialer: Send + Sync + 'static {
    type Session: Send + 'static;

    /// Connects and logs in.
    async fn dial(&self) -> Result<Self::Session>;
    /// Whether the session can take another call, judged without asking the server.
    fn health(session: &Self::Session) -> Health;
    /// Takes over a session from an earlier poll, and clears what it learnt there.
    fn adopt(&self, _session: &mut Self::Session) {}
}

/// Sessions, each with the time of its last use.
type Idle<S> = Vec<(S, Instant)>;

pub struct Pool<D: Dialer> {
    dialer: D,
    origin: String,
    connection: Connection,
    slots: Arc<Semaphore>,
    /// Has room for all slots but one.
    parking: Arc<Semaphore>,
    /// The only part that outlives a poll.
    idle: Kept<Mutex<Idle<D::Session>>>,
    leased: AtomicUsize,
    /// Each call that waits for a session holds a clone.
    waiting: Arc<()>,
    /// Counts uses of leases, to tell a long transfer from a stuck one.
    activity: AtomicU64,
    /// Held while dialling, so that a wrong password is sent once and not by every waiting call.
    refusal: tokio::sync::Mutex<Option<Refusal>>,
}

struct Refusal {
    secrets: [Option<String>; 2],
    reason: Diagnostic,
    at: Instant,
}

impl<D: Dialer> Pool<D> {
    pub fn new(dialer: D, origin: String, login: Login, connection: &Connection) -> Result<Arc<Self>> {
        let size = connection.connections().min(Semaphore::MAX_PERMITS);
        let pool = Self {
            dialer,
            origin,
            connection: connection.clone(),
            slots: Arc::new(Semaphore::new(size)),
            parking: Arc::new(Semaphore::new(size - 1)),
            idle: Kept::sessions(Some(login)),
            leased: AtomicUsize::new(0),
            waiting: Arc::default(),
            activity: AtomicU64::new(0),
            refusal: tokio::sync::Mutex::default(),
        };
        pool.secrets()?;
        lock(&pool.idle).iter_mut().for_each(|(session, _)| pool.dialer.adopt(session));
        Ok(Arc::new(pool))
    }

    pub async fn lease(self: &Arc<Self>) -> Result<Lease<D>> {
        let _waiting = self.waiting.clone();
        loop {
            let slot = self.free_slot().await?;
            if let Some(session) = self.take_idle() {
                return Ok(Lease::new(self, session, slot));
            }
            let mut refusal = self.refusal.lock().await;
            let dialled = match self.take_idle() {
                Some(session) => Ok(session),
                None => self.dial(&mut refusal).await,
            };
            match dialled {
                Ok(session) => return Ok(Lease::new(self, session, slot)),
                // Other sessions are open, so this is most likely the server's limit.
                Err(error @ (StoreError::Unavailable(_) | StoreError::LoginRefused(_))) if self.has_sessions() => {
                    tracing::debug!("doing without one connection: {error}");
                    self.park(slot);
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn dial(&self, refusal: &mut Option<Refusal>) -> Result<D::Session> {
        let secrets = self.secrets()?;
        if let Some(known) = refusal.as_ref().filter(|it| it.secrets == secrets && it.at.elapsed() < REFUSAL_LASTS) {
            return Err(StoreError::LoginRefused(known.reason.clone()));
        }
        let dialled = self.dialer.dial().await;
        if let Err(StoreError::LoginRefused(reason)) = &dialled {
            *refusal = Some(Refusal { secrets, reason: reason.clone(), at: Instant::now() });
        }
        dialled
    }

    /// Takes a slot out of use for a while, unless it is the last.
    fn park(&self, slot: OwnedSemaphorePermit) {
        if let Ok(turn) = self.parking.clone().try_acquire_owned() {
            tokio::spawn(async move {
                tokio::time::sleep(REFUSAL_LASTS).await;
                drop((slot, turn));
            });
        }
    }

    /// Waits for as long as the sessions in use are getting somewhere.
    async fn free_slot(&self) -> Result<OwnedSemaphorePermit> {
        let mut acquiring = std::pin::pin!(self.slots.clone().acquire_owned());
        loop {
            let activity = self.activity.load(SeqCst);
            // Longer than a lease's own waits, so that a stalled one fails first and frees its slot.
            match tokio::time::timeout(self.connection.timeout().saturating_mul(3), &mut acquiring).await {
                Ok(Ok(slot)) => return Ok(slot),
                Err(_) if self.activity.load(SeqCst) != activity => {}
                _ => return Err(StoreError::unavailable(format!("{}: every connection stayed busy", self.origin))),
            }
        }
    }

    fn secrets(&self) -> Result<[Option<String>; 2]> {
        Ok([reveal(&self.connection.password)?, reveal(&self.connection.private_key)?])
    }

    fn has_sessions(&self) -> bool {
        self.leased.load(SeqCst) > 0 || !lock(&self.idle).is_empty()
    }

    fn take_idle(&self) -> Option<D::Session> {
        let mut idle = lock(&self.idle);
        idle.retain(|(session, since)| since.elapsed() < LONGEST_IDLE && D::health(session) == Health::Ready);
        idle.pop().map(|(session, _)| session)
    }
}

/// The use of one session, which goes back to the pool if it is left in order.
pub struct Lease<D: Dialer> {
    pool: Arc<Pool<D>>,
    /// `None` only while being dropped.
    session: Option<D::Session>,
    _slot: OwnedSemaphorePermit,
}

impl<D: Dialer> Lease<D> {
    fn new(pool: &Arc<Pool<D>>, session: D::Session, slot: OwnedSemaphorePermit) -> Self {
        pool.leased.fetch_add(1, SeqCst);
        Self { pool: pool.clone(), session: Some(session), _slot: slot }
    }

    /// Whether other calls wait for a session.
    pub fn is_awaited(&self) -> bool {
        Arc::strong_count(&self.pool.waiting) > 1
    }
}

impl<D: Dialer> Deref for Lease<D> {
    type Target = D::Session;

    fn deref(&self) -> &D::Session {
        self.pool.activity.fetch_add(1, SeqCst);
        self.session.as_ref().expect("a lease keeps its session until it is dropped")
    }
}

impl<D: Dialer> DerefMut for Lease<D> {
    fn deref_mut(&mut self) -> &mut D::Session {
        self.pool.activity.fetch_add(1, SeqCst);
        self.session.as_mut().expect("a lease keeps its session until it is dropped")
    }
}

impl<D: Dialer> Drop for Lease<D> {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            match D::health(&session) {
                Health::Ready => lock(&self.pool.idle).push((session, Instant::now())),
                Health::Busy => {}
                // What broke this one has probably broken those that sat idle for longer.
                Health::Broken => lock(&self.pool.idle).clear(),
            }
        }
        self.pool.leased.fetch_sub(1, SeqCst);
    }
}
