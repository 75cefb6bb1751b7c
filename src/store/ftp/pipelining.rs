//! Sends the commands of a small download without waiting for each reply, which halves its round trips or better.
//!
//! ```text
//! MDTM RETR        on the data connection that the download before left open
//! PASV SIZE MDTM   once all bytes and the final reply are here; the next data connection opens meanwhile
//! ```
//!
//! RFC 959 has a client wait, and some servers and firewalls hold it to that. So at the first surprise all sessions go
//! back to one command at a time.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::civil::DateTime;
use suppaftp::tokio::{AsyncDataStream, AsyncRustlsConnector, AsyncTlsConnector};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::reply::{Reply, classify};
use super::session::{Session, Transfer};
use crate::store::Result;
use crate::store::deadline::Deadline;
use crate::store::server::Health;

/// A reply that takes longer may never come, and doing without pipelining costs less than a whole timeout.
const PATIENCE: Duration = Duration::from_secs(3);
/// Servers give up on an unused data connection, some with a reply that nobody asked for.
const SPARE_LASTS: Duration = Duration::from_secs(10);

pub struct Pipelining {
    /// Shared by the sessions of a store.
    given_up: Arc<AtomicBool>,
    server: SocketAddr,
    /// The control connection's own, whose TLS session a data connection must resume.
    tls: Option<TlsConnector>,
    /// vsftpd reads no command until a transfer is over, so PASV can wait right behind RETR. Others would act on it.
    queues_behind_transfers: bool,
    /// PASV has been sent, and its reply not read.
    port_asked: bool,
    /// Replies that came while later commands were being sent.
    early: VecDeque<Reply>,
    pub spare: Option<Spare>,
}

/// A data connection for the next download. Some servers take its closing for the end of a transfer, so even one that
/// is of no more use stays open until PASV has replaced it.
pub struct Spare {
    socket: TcpStream,
    opened: Instant,
    is_usable: bool,
}

impl Pipelining {
    pub fn new(given_up: Arc<AtomicBool>, server: SocketAddr, tls: Option<TlsConnector>, greeting: &str) -> Self {
        let queues_behind_transfers = greeting.contains("vsFTPd");
        Self { given_up, server, tls, queues_behind_transfers, port_asked: false, early: VecDeque::new(), spare: None }
    }

    /// Whether the server and we agree on what comes next.
    pub fn is_in_step(&self) -> bool {
        !self.port_asked && self.spare.as_ref().is_none_or(|spare| spare.opened.elapsed() < SPARE_LASTS)
    }

    pub fn give_up(&self, reason: &dyn std::fmt::Display) {
        if !self.given_up.swap(true, Relaxed) {
            tracing::debug!("sending one command at a time from now on: {reason}");
        }
    }

    fn is_allowed(&self) -> bool {
        !self.given_up.load(Relaxed)
    }
}

impl Session {
    /// Starts a download on the spare data connection, if there is one, with the file's time just before it.
    pub async fn start_pipelined(
        &mut self,
        path: &str,
        more_to_come: bool,
    ) -> Result<Option<(Option<DateTime>, Transfer)>> {
        let is_allowed = self.pipelining.is_allowed();
        let Some(spare) = self.pipelining.spare.take_if(|spare| is_allowed && spare.is_usable) else { return Ok(None) };
        let started = self.retrieve_on(spare, path, more_to_come).await;
        started.inspect_err(|error| self.pipelining.give_up(error))
    }

    async fn retrieve_on(
        &mut self,
        spare: Spare,
        path: &str,
        more_to_come: bool,
    ) -> Result<Option<(Option<DateTime>, Transfer)>> {
        let (name, absolute) = (self.address.url(path), self.absolute(path));
        self.tell(&format!("MDTM {absolute}"), &name)?;
        self.tell(&format!("RETR {absolute}"), &name)?;
        if more_to_come && self.pipelining.queues_behind_transfers {
            self.ask_for_port(&name)?;
        }
        let (time, opening) = (self.hear(&name).await?, self.hear(&name).await?);
        if !matches!(opening.code, 125 | 150) {
            // 550 is about the file.
            if opening.code != 550 {
                self.pipelining.give_up(&opening);
            }
            if std::mem::take(&mut self.pipelining.port_asked) {
                self.hear(&name).await?;
            }
            self.pipelining.spare = Some(Spare { is_usable: false, ..spare });
            return Ok(None);
        }
        let data = match self.pipelining.tls.clone().map(AsyncRustlsConnector::from) {
            Some(tls) => {
                let secured = self.deadline.wait(&name, tls.connect(self.address.host(), spare.socket)).await?;
                AsyncDataStream::Ssl(Box::new(secured.map_err(|error| classify(error, &name))?))
            }
            None => AsyncDataStream::Tcp(spare.socket),
        };
        Ok(Some((time.exact_time(), Transfer::new(Either::Right(data), &name))))
    }

    /// The file's size and time after a transfer, while a data connection opens for the next. `None` if they are
    /// to be asked for one by one.
    pub async fn look_pipelined(&mut self, path: &str, more_to_come: bool) -> Result<Option<(u64, DateTime)>> {
        if !(self.pipelining.port_asked || more_to_come && self.pipelining.is_allowed()) {
            return Ok(None);
        }
        let seen = self.look_and_connect(path).await;
        seen.inspect_err(|error| self.pipelining.give_up(error))
    }

    async fn look_and_connect(&mut self, path: &str) -> Result<Option<(u64, DateTime)>> {
        let (name, absolute) = (self.address.url(path), self.absolute(path));
        if !self.pipelining.port_asked {
            self.ask_for_port(&name)?;
        }
        self.tell(&format!("SIZE {absolute}"), &name)?;
        self.tell(&format!("MDTM {absolute}"), &name)?;
        let port = self.hear(&name).await?.port();
        let (mut address, patience) = (self.pipelining.server, self.patience());
        let connecting = async {
            address.set_port(port?);
            let socket = patience.wait("", TcpStream::connect(address)).await.ok()?.ok()?;
            socket.set_nodelay(true).ok().map(|()| Spare { socket, opened: Instant::now(), is_usable: true })
        };
        let hearing = async { Result::Ok((self.hear(&name).await?, self.hear(&name).await?)) };
        let (spare, heard) = tokio::join!(connecting, hearing);
        let (size, time) = heard?;
        if spare.is_none() {
            self.pipelining.give_up(&"no data connection opened");
        }
        (self.pipelining.spare, self.pipelining.port_asked, self.health) = (spare, false, Health::Ready);
        let seen = size.size().zip(time.exact_time());
        if seen.is_none() && time.code != 550 {
            self.pipelining.give_up(&format_args!("{size}, {time}"));
        }
        Ok(seen)
    }

    fn ask_for_port(&mut self, name: &str) -> Result<()> {
        self.pipelining.port_asked = true;
        self.tell(if self.pipelining.server.is_ipv6() { "EPSV" } else { "PASV" }, name)
    }

    /// The library has no call that only sends. Its first poll writes the line, as a few lines never fill a socket's
    /// buffer, and its wait for a reply can be dropped without losing any of it.
    fn tell(&mut self, command: &str, name: &str) -> Result<()> {
        if let Some(outcome) = tokio::task::unconstrained(self.ftp.custom_command(command, &[])).now_or_never() {
            let reply = self.reply(Ok(outcome), name)?;
            self.pipelining.early.push_back(reply);
        }
        self.health = Health::Busy;
        Ok(())
    }

    async fn hear(&mut self, name: &str) -> Result<Reply> {
        self.next_reply(self.patience(), name).await
    }

    /// Leaves the session busy, since more replies may be due.
    pub async fn next_reply(&mut self, deadline: Deadline, name: &str) -> Result<Reply> {
        if let Some(reply) = self.pipelining.early.pop_front() {
            return Ok(reply);
        }
        let outcome = deadline.wait(name, self.ftp.read_response_in(&[])).await;
        self.reply(outcome, name).inspect(|_| self.health = Health::Busy)
    }

    fn patience(&self) -> Deadline {
        Deadline(self.deadline.0.min(PATIENCE))
    }
}
