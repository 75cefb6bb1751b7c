//! What a session keeps for pipelined downloads: early replies, a spare data connection, and whether to go on.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::reply::Reply;
use crate::connect::Route;

/// Servers give up on an unused data connection, some with a reply that nobody asked for.
const SPARE_LASTS: Duration = Duration::from_secs(10);

/// Where data connections go: always to the host of the control connection.
#[derive(Clone)]
pub struct DataServer {
    pub route: Arc<Route>,
    pub host: Arc<str>,
}

impl DataServer {
    pub fn is_ipv6(&self) -> bool {
        self.host.contains(':')
    }

    pub fn connect(&self, port: u16) -> impl Future<Output = std::io::Result<TcpStream>> + use<> {
        let Self { route, host } = self.clone();
        async move { route.connect("its data port", (&host, port)).await.map_err(std::io::Error::other) }
    }
}

pub struct Pipelining {
    /// Shared by the sessions of a store.
    pub given_up: Arc<AtomicBool>,
    server: DataServer,
    /// The control connection's own, whose TLS session a data connection must resume.
    pub tls: Option<TlsConnector>,
    /// Replies that came while later commands were being sent.
    pub early: VecDeque<Reply>,
    pub spare: Option<Spare>,
}

/// A data connection for the next download. Some servers take its closing for the end of a transfer, so even one that
/// is of no more use stays open until PASV has replaced it.
pub struct Spare {
    pub socket: TcpStream,
    pub opened: Instant,
    pub is_usable: bool,
}

impl Pipelining {
    pub fn new(given_up: Arc<AtomicBool>, server: DataServer, tls: Option<TlsConnector>) -> Self {
        Self { given_up, server, tls, early: VecDeque::new(), spare: None }
    }

    pub fn passive_command(&self) -> &'static str {
        if self.server.is_ipv6() { "EPSV" } else { "PASV" }
    }

    pub fn connect(&self, port: u16) -> impl Future<Output = std::io::Result<TcpStream>> + use<> {
        self.server.connect(port)
    }

    pub fn has_stale_spare(&self) -> bool {
        self.spare.as_ref().is_some_and(|spare| spare.opened.elapsed() >= SPARE_LASTS)
    }

    pub fn give_up(&self, reason: &dyn std::fmt::Display) {
        if !self.given_up.swap(true, Relaxed) {
            tracing::debug!("sending one command at a time from now on: {reason}");
        }
    }

    pub fn is_allowed(&self) -> bool {
        !self.given_up.load(Relaxed)
    }
}
