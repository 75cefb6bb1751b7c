//! One control connection: commands, replies and transfers, each under a deadline.

use std::fmt;
use std::io::ErrorKind;

use bytes::{Bytes, BytesMut};
use encoding_rs::Encoding;
use suppaftp::tokio::{AsyncRustlsFtpStream, AsyncRustlsStream, TransferStream};
use suppaftp::{FtpError, FtpResult, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::store::deadline::Deadline;
use crate::store::location::Address;
use crate::store::server::Health;
use crate::store::{Connection, Result, StoreError, path};

const CHUNK: usize = 256 << 10;

pub struct Session {
    ftp: AsyncRustlsFtpStream,
    deadline: Deadline,
    pub address: Address,
    pub names: &'static Encoding,
    pub health: Health,
    pub has_mlsd: bool,
    /// The login folder. Commands name absolute paths, so no name is taken for an option or loses a leading space.
    pub home: String,
}

pub struct Transfer {
    data: TransferStream<AsyncRustlsStream>,
    buffer: BytesMut,
    name: String,
}

pub struct Reply {
    pub code: u16,
    pub text: String,
}

impl Reply {
    fn parse(body: &[u8], encoding: &'static Encoding) -> Self {
        let text = encoding.decode_without_bom_handling(body).0.trim_end().to_owned();
        let code = text.lines().last().and_then(|line| line.get(..3)?.parse().ok()).unwrap_or_default();
        Self { code, text }
    }

    pub fn is_done(&self) -> bool {
        self.code / 100 == 2
    }

    pub fn is_unknown_command(&self) -> bool {
        matches!(self.code, 500 | 502 | 504)
    }

    /// What follows the code.
    pub fn value(&self) -> &str {
        self.text.get(4..).unwrap_or_default().trim()
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        let text = self.text.to_lowercase();
        phrases.iter().any(|phrase| text.contains(phrase))
    }

    pub fn done(self, name: &str) -> Result<Self> {
        if self.is_done() { Ok(self) } else { Err(self.error(name)) }
    }

    pub fn error(&self, name: &str) -> StoreError {
        let message = format!("{name}: the server answered {self}");
        match self.code {
            452 => StoreError::Refused(message),
            // 522 is a TLS session that was not resumed, which a new login mends.
            400..500 | 522 => StoreError::Unavailable(message),
            _ => StoreError::Refused(message),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text)
    }
}

pub fn classify(error: FtpError, name: &str) -> StoreError {
    match error {
        FtpError::UnexpectedResponse(response) => Reply::parse(&response.body, encoding_rs::UTF_8).error(name),
        FtpError::SecureError(reason) if reason.contains("certificate") => StoreError::Refused(format!(
            "{name}: {reason}; to trust this server, set `ca_file` to its certificate or that of its authority"
        )),
        FtpError::SecureError(reason) if reason.contains("corrupt message") => {
            StoreError::Refused(format!("{name} did not answer in TLS: {reason}; check the port and `tls`"))
        }
        FtpError::ConnectionError(error) if error.kind() == ErrorKind::InvalidInput => {
            StoreError::Refused(format!("{name}: {error}"))
        }
        FtpError::ConnectionError(error) => StoreError::Unavailable(format!("{name}: the connection failed: {error}")),
        other => StoreError::Unavailable(format!("{name}: {other}")),
    }
}

impl Session {
    pub fn new(ftp: AsyncRustlsFtpStream, address: &Address, connection: &Connection) -> Self {
        Self {
            ftp,
            deadline: Deadline(connection.timeout()),
            address: address.clone(),
            names: connection.name_encoding.unwrap_or(encoding_rs::UTF_8),
            health: Health::Ready,
            has_mlsd: false,
            home: String::new(),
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
        Ok(match self.settle(outcome, name)? {
            Ok(response) => Reply::parse(&response.body, self.names),
            Err(reply) => reply,
        })
    }

    pub async fn ask_about(&mut self, verb: &str, path: &str) -> Result<Reply> {
        self.ask(&format!("{verb} {}", self.absolute(path)), &self.address.url(path)).await
    }

    /// Opens a data connection for `command`, or gives the reply that declined it.
    pub async fn start(
        &mut self,
        command: &str,
        offset: u64,
        name: &str,
    ) -> Result<std::result::Result<Transfer, Reply>> {
        self.health = Health::Busy;
        let starting = async {
            self.ftp.resume_transfer(offset as usize).await?;
            match command.strip_prefix("STOR ") {
                // Only this call ends a TLS upload in the way that servers expect.
                Some(path) => self.ftp.put_with_stream(path).await,
                None => Ok(self.ftp.custom_data_command(command, &[Status::AboutToSend, Status::AlreadyOpen]).await?.1),
            }
        };
        let outcome = self.deadline.wait(name, starting).await;
        Ok(self.settle(outcome, name)?.map(|data| {
            self.health = Health::Busy;
            Transfer { data, buffer: BytesMut::new(), name: name.to_owned() }
        }))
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
        let name = transfer.name;
        let reply = self.deadline.wait(&name, transfer.data.finish()).await?;
        Err(classify(reply.err().unwrap_or(FtpError::ConnectionError(error)), &name))
    }

    pub async fn finish(&mut self, transfer: Transfer) -> Result<()> {
        let outcome = self.deadline.wait(&transfer.name, transfer.data.finish()).await;
        self.settle(outcome, &transfer.name)?.map_err(|reply| {
            // A second reply to a failed transfer may follow.
            self.health = Health::Busy;
            reply.error(&transfer.name)
        })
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
