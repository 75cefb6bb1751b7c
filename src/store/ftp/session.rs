//! One control connection: commands, replies and transfers, each under a deadline.

use std::io::ErrorKind;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use encoding_rs::Encoding;
use suppaftp::tokio::{
    AsyncDataStream, AsyncRustlsConnector, AsyncRustlsFtpStream, AsyncRustlsStream, AsyncTlsConnector, TransferStream,
};
use suppaftp::types::Response;
use suppaftp::{FtpError, FtpResult};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::either::Either;

use super::pipelining::Pipelining;
use super::reply::{Reply, classify};
use crate::connect::Deadline;
use crate::store::location::Address;
use crate::store::server::Health;
use crate::store::{Connection, Result, path};

const CHUNK: usize = 256 << 10;

pub struct Session {
    pub ftp: AsyncRustlsFtpStream,
    pub deadline: Deadline,
    pub pipelining: Pipelining,
    pub address: Address,
    pub names: &'static Encoding,
    pub health: Health,
    pub has_mlsd: bool,
    /// The login folder. Commands name absolute paths, so no name is taken for an option or loses a leading space.
    pub home: String,
    pub neighbours: Option<Neighbours>,
}

/// The subfolders of a folder, kept because a poll may ask about many dated folders that are not among them.
pub struct Neighbours {
    pub parent: String,
    pub names: Vec<String>,
    pub listed: Instant,
}

/// An upload, or a download. Those are opened here, since the library drops the words of their final reply.
type Data = Either<TransferStream<AsyncRustlsStream>, AsyncDataStream<AsyncRustlsStream>>;

pub struct Transfer {
    data: Data,
    buffer: BytesMut,
    name: String,
}

impl Transfer {
    fn new(data: Data, name: &str) -> Self {
        Self { data, buffer: BytesMut::new(), name: name.to_owned() }
    }
}

impl Session {
    pub fn new(ftp: AsyncRustlsFtpStream, pipelining: Pipelining, address: &Address, connection: &Connection) -> Self {
        Self {
            ftp,
            pipelining,
            deadline: Deadline(connection.timeout()),
            address: address.clone(),
            names: connection.name_encoding.unwrap_or(encoding_rs::UTF_8),
            health: Health::Ready,
            has_mlsd: false,
            home: String::new(),
            neighbours: None,
        }
    }

    pub fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { path::join(&self.home, path) }
    }

    /// The reply to a command, whatever it says. `name` is what an error is about.
    pub async fn ask(&mut self, command: &str, name: &str) -> Result<Reply> {
        self.health = Health::Busy;
        // With no code expected, every reply comes back whole as an unexpected one.
        let outcome = self.deadline.wait(name, self.ftp.custom_command(command, &[])).await;
        self.reply(outcome, name)
    }

    pub fn reply(&mut self, outcome: Result<FtpResult<Response>>, name: &str) -> Result<Reply> {
        Ok(match self.settle(outcome, name)? {
            Ok(response) => Reply::parse(&response.body, self.names),
            Err(reply) => reply,
        })
    }

    /// Leaves the session busy, since more replies may be due.
    pub async fn next_reply(&mut self, deadline: Deadline, name: &str) -> Result<Reply> {
        self.health = Health::Busy;
        if let Some(reply) = self.pipelining.early.pop_front() {
            return Ok(reply);
        }
        let outcome = deadline.wait(name, self.ftp.read_response_in(&[])).await;
        self.reply(outcome, name).inspect(|_| self.health = Health::Busy)
    }

    pub async fn ask_about(&mut self, verb: &str, path: &str) -> Result<Reply> {
        let absolute = self.absolute(path);
        Ok(self.ask(&format!("{verb} {absolute}"), &self.address.url(path)).await?.about(&absolute))
    }

    /// Opens a data connection to receive what `command` asks for, or gives the reply that declined it.
    pub async fn start(
        &mut self,
        command: &str,
        offset: u64,
        name: &str,
    ) -> Result<std::result::Result<Transfer, Reply>> {
        let passive = self.ask(self.pipelining.passive_command(), name).await?;
        // PASV has replaced it.
        self.pipelining.spare = None;
        let port = passive.port().ok_or_else(|| passive.error(name))?;
        self.health = Health::Broken;
        let socket = self.deadline.wait(name, self.pipelining.connect(port)).await?;
        let socket = socket.map_err(|error| classify(FtpError::ConnectionError(error), name))?;
        if offset > 0 {
            let reply = self.ask(&format!("REST {offset}"), name).await?;
            if reply.code != 350 {
                return Ok(Err(reply));
            }
        }
        match self.ask(command, name).await? {
            reply if reply.is_opening() => self.receive_on(socket, name).await.map(Ok),
            // A server may keep the offset for the next transfer (RFC 3659, 5.3).
            reply if offset > 0 => self.ask("REST 0", name).await.map(|_| Err(reply)),
            reply => Ok(Err(reply)),
        }
    }

    /// For a transfer that the server has announced.
    pub async fn receive_on(&mut self, socket: TcpStream, name: &str) -> Result<Transfer> {
        self.health = Health::Busy;
        let data = match self.pipelining.tls.clone().map(AsyncRustlsConnector::from) {
            Some(tls) => {
                let secured = self.deadline.wait(name, tls.connect(self.address.host(), socket)).await?;
                AsyncDataStream::Ssl(Box::new(secured.map_err(|error| classify(error, name))?))
            }
            None => AsyncDataStream::Tcp(socket),
        };
        Ok(Transfer::new(Either::Right(data), name))
    }

    /// Only the library's own transfer ends a TLS upload in the way that servers expect.
    pub async fn start_upload(&mut self, path: &str, name: &str) -> Result<Transfer> {
        self.health = Health::Busy;
        let absolute = self.absolute(path);
        let outcome = self.deadline.wait(name, self.ftp.put_with_stream(absolute)).await;
        self.pipelining.spare = None;
        let data = self.settle(outcome, name)?.map_err(|reply| reply.error(name))?;
        self.health = Health::Busy;
        Ok(Transfer::new(Either::Left(data), name))
    }

    /// The next bytes. Their end proves nothing until `finish` has the server's word.
    pub async fn receive(&mut self, transfer: &mut Transfer) -> Result<Option<Bytes>> {
        if transfer.buffer.capacity() < CHUNK / 8 {
            transfer.buffer.reserve(CHUNK);
        }
        match self.deadline.wait(&transfer.name, transfer.data.read_buf(&mut transfer.buffer)).await? {
            Ok(0) => Ok(None),
            Ok(_) => Ok(Some(transfer.buffer.split().freeze())),
            // Many servers close a data connection without TLS's closing message.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(classify(FtpError::ConnectionError(error), &transfer.name)),
        }
    }

    pub async fn send(&mut self, mut transfer: Transfer, bytes: &[u8]) -> Result<Transfer> {
        let Err(error) = self.deadline.wait(&transfer.name, transfer.data.write_all(bytes)).await? else {
            return Ok(transfer);
        };
        // A server with a full disk hangs up, and gives the reason on the control connection.
        let lost = classify(FtpError::ConnectionError(error), &transfer.name);
        let reply = self.finish(transfer).await;
        self.health = Health::Busy;
        Err(reply.err().unwrap_or(lost))
    }

    /// Gives the reply that ended it well, which for an upload has no words.
    pub async fn finish(&mut self, transfer: Transfer) -> Result<Reply> {
        let Transfer { data, name, .. } = transfer;
        let ended = match data {
            Either::Left(data) => {
                let outcome = self.deadline.wait(&name, data.finish()).await;
                self.settle(outcome, &name)?.map(|()| Reply::parse(b"226", self.names))
            }
            Either::Right(mut data) => {
                // A TLS server may wait for our closing message. Whether all went well is for its reply to say.
                let _ = self.deadline.wait(&name, data.shutdown()).await?;
                drop(data);
                let reply = self.next_reply(self.deadline, &name).await?;
                if reply.is_closing() { Ok(reply) } else { Err(reply) }
            }
        };
        // A second reply to a failed transfer may follow.
        self.health = if ended.is_ok() { Health::Ready } else { Health::Busy };
        ended.map_err(|reply| reply.error(&name))
    }

    /// Records whether an exchange left the session usable, and separates a reply from a failure to get one.
    fn settle<T>(&mut self, outcome: Result<FtpResult<T>>, name: &str) -> Result<std::result::Result<T, Reply>> {
        self.health = Health::Broken;
        let settled = match outcome? {
            Ok(value) => Ok(value),
            Err(FtpError::UnexpectedResponse(response)) => match Reply::parse(&response.body, self.names) {
                closing if matches!(closing.code, 421 | 522) => return Err(closing.error(name)),
                reply => Err(reply),
            },
            Err(error) => return Err(classify(error, name)),
        };
        self.health = Health::Ready;
        Ok(settled)
    }
}
