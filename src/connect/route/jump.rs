//! Tunnels through an SSH server, as `ssh -J` makes them.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use russh::{ChannelOpenFailure, Error};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

use crate::connect::ssh::{self, Session};
use crate::connect::{Deadline, JumpHost, Result, StoreError};

/// An HTTP client takes a refusal for an outage and tries again at once, which could get the account locked.
const REFUSAL_KEPT_FOR: Duration = Duration::from_secs(30);

pub(super) struct Jump {
    pub host: JumpHost,
    pub name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It ends with its last tunnel.
    session: Option<Weak<dyn Session>>,
    refusal: Option<(StoreError, Instant)>,
}

impl Jump {
    pub fn new(host: JumpHost) -> Self {
        Self { name: format!("the jump host {}:{}", host.host, host.port), host, state: Mutex::default() }
    }

    pub fn server(&self) -> (&str, u16) {
        (&self.host.host, self.host.port)
    }

    /// `socket` leads to the jump host, and is awaited only if there is no session yet.
    pub async fn tunnel(
        &self,
        name: &str,
        (host, port): (&str, u16),
        socket: impl Future<Output = Result<TcpStream>> + Send,
        deadline: Deadline,
    ) -> Result<TcpStream> {
        let session = self.session(socket).await?;
        let opened = deadline.wait(name, session.tunnel(host, port)).await;
        let failed = |why: &dyn std::fmt::Display| format!("cannot connect to {name} through {}: {why}", self.name);
        let mut channel = match opened {
            Ok(Ok(channel)) => channel,
            Ok(Err(Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited))) => {
                return Err(StoreError::refused(failed(&"it forbids that")).advise("have it allow TCP forwarding"));
            }
            Ok(Err(error)) => return Err(StoreError::unavailable(failed(&error))),
            Err(silence) => {
                self.state.lock().await.session = None;
                return Err(silence);
            }
        };
        let (ours, mut theirs) = socket_pair().await.map_err(|error| StoreError::unavailable(failed(&error)))?;
        tokio::spawn(async move {
            let _ = tokio::io::copy_bidirectional(&mut theirs, &mut channel).await;
            drop((channel, session));
        });
        Ok(ours)
    }

    async fn session(&self, socket: impl Future<Output = Result<TcpStream>> + Send) -> Result<Arc<dyn Session>> {
        let mut state = self.state.lock().await;
        if let Some(session) = state.session.as_ref().and_then(Weak::upgrade).filter(|session| !session.is_closed()) {
            return Ok(session);
        } else if let Some((refusal, _)) = state.refusal.as_ref().filter(|(_, at)| at.elapsed() < REFUSAL_KEPT_FOR) {
            return Err(refusal.clone());
        }
        let JumpHost { user, connection, .. } = &self.host;
        let opened = ssh::Account { origin: &self.name, server: self.server(), user, connection }.open(socket).await;
        let refusal = opened.as_ref().err().filter(|error| matches!(error, StoreError::LoginRefused(_)));
        state.refusal = refusal.map(|error| (error.clone(), Instant::now()));
        let session = opened?;
        state.session = Some(Arc::downgrade(&session));
        Ok(session)
    }
}

/// The clients of FTP take nothing but a TCP socket.
async fn socket_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let ours = TcpStream::connect(listener.local_addr()?).await?;
    loop {
        let (theirs, peer) = listener.accept().await?;
        if peer == ours.local_addr()? {
            return ours.set_nodelay(true).and(theirs.set_nodelay(true)).map(|()| (ours, theirs));
        }
    }
}
