//! Sends the commands of a small download without waiting for each reply, which halves its round trips.
//!
//! ```text
//! MDTM RETR        on the data connection that the download before left open
//! PASV SIZE MDTM   once the server has closed that one; the next data connection opens meanwhile
//! ```
//!
//! RFC 959 has a client wait, and some servers and firewalls hold it to that. So at the first surprise all sessions go
//! back to one command at a time.

use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::civil::DateTime;

use super::pipelining::Spare;
use super::reply::Reply;
use super::session::{Session, Transfer};
use crate::connect::Deadline;
use crate::store::Result;
use crate::store::server::Health;

/// A reply that takes longer may never come, and doing without pipelining costs less than a whole timeout.
const PATIENCE: Duration = Duration::from_secs(3);
impl Session {
    /// Starts a download on the spare data connection, if there is one, with the file's time just before it.
    pub async fn start_pipelined(&mut self, path: &str) -> Result<Option<(Option<DateTime>, Transfer)>> {
        let is_allowed = self.pipelining.is_allowed();
        let Some(spare) = self.pipelining.spare.take_if(|spare| is_allowed && spare.is_usable) else { return Ok(None) };
        let started = self.retrieve_on(spare, path).await;
        started.inspect_err(|error| self.pipelining.give_up(error))
    }

    async fn retrieve_on(&mut self, spare: Spare, path: &str) -> Result<Option<(Option<DateTime>, Transfer)>> {
        let (name, absolute) = (self.address.url(path), self.absolute(path));
        self.tell(&format!("MDTM {absolute}"), &name)?;
        self.tell(&format!("RETR {absolute}"), &name)?;
        let (time, opening) = (self.hear(&name).await?, self.hear(&name).await?);
        if !opening.is_opening() {
            // 550 is about the file.
            if opening.code != 550 {
                self.pipelining.give_up(&opening);
            }
            self.pipelining.spare = Some(Spare { is_usable: false, ..spare });
            return Ok(None);
        }
        Ok(Some((time.exact_time(), self.receive_on(spare.socket, &name).await?)))
    }

    /// Ends a transfer whose bytes are all here, and gives the file's size and time while a data connection opens for
    /// the next. `None` if they are to be asked for one by one.
    pub async fn finish_pipelined(
        &mut self,
        transfer: Transfer,
        path: &str,
        began_pipelined: bool,
    ) -> Result<Option<(u64, DateTime)>> {
        if !self.pipelining.is_allowed() {
            return self.finish(transfer).await.map(|_| None);
        }
        let seen = self.look_and_connect(transfer, path, began_pipelined).await;
        seen.inspect_err(|error| self.pipelining.give_up(error))
    }

    async fn look_and_connect(
        &mut self,
        transfer: Transfer,
        path: &str,
        began_pipelined: bool,
    ) -> Result<Option<(u64, DateTime)>> {
        let (name, absolute) = (self.address.url(path), self.absolute(path));
        // vsftpd's final reply comes a round trip after the data. It is waited for until pipelining has worked.
        let unfinished = match began_pipelined {
            true => Some(transfer),
            false => self.finish(transfer).await.map(|_| None)?,
        };
        self.tell(self.pipelining.passive_command(), &name)?;
        self.tell(&format!("SIZE {absolute}"), &name)?;
        self.tell(&format!("MDTM {absolute}"), &name)?;
        if let Some(transfer) = unfinished {
            self.finish(transfer).await?;
        }
        let port = self.hear(&name).await?.port();
        let (socket, patience) = (port.map(|port| self.pipelining.connect(port)), self.patience());
        let connecting = async {
            let socket = patience.wait("", socket?).await.ok()?.ok()?;
            Some(Spare { socket, opened: Instant::now(), is_usable: true })
        };
        let hearing = async { Result::Ok((self.hear(&name).await?, self.hear(&name).await?)) };
        let (spare, heard) = tokio::join!(connecting, hearing);
        let (size, time) = heard?;
        if spare.is_none() {
            self.pipelining.give_up(&"no data connection opened");
        }
        (self.pipelining.spare, self.health) = (spare, Health::Ready);
        let seen = size.size().zip(time.exact_time());
        if seen.is_none() && time.code != 550 {
            self.pipelining.give_up(&format_args!("{size}, {time}"));
        }
        Ok(seen)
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

    fn patience(&self) -> Deadline {
        Deadline(self.deadline.0.min(PATIENCE))
    }
}
