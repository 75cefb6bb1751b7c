//! From an address to a session that is ready for transfers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use suppaftp::tokio::{AsyncRustlsConnector, AsyncRustlsFtpStream};
use suppaftp::{FtpError, Mode};
use tokio::net::TcpStream;

use super::pipelining::{DataServer, Pipelining};
use super::reply::classify;
use super::session::Session;
use crate::connect::{Deadline, Route, Tls, reveal};
use crate::store::location::{Address, Protocol};
use crate::store::server::{Dialer, Health};
use crate::store::{Connection, Result, StoreError};

/// Servers that are full often say so with the code of a wrong password.
const FULL: &[&str] = &["maximum number", "connections", "too many users", "too many clients", "too many sessions"];

pub struct FtpDialer {
    address: Address,
    connection: Connection,
    tls: Option<Tls>,
    pipelining_given_up: Arc<AtomicBool>,
}

impl FtpDialer {
    pub fn new(address: &Address, connection: &Connection) -> Result<Self> {
        let tls = (address.protocol == Protocol::Ftps).then(|| Tls::new(connection.ca_file.as_deref())).transpose()?;
        Ok(Self { address: address.clone(), connection: connection.clone(), tls, pipelining_given_up: Arc::default() })
    }

    async fn greet(&self, socket: TcpStream) -> std::result::Result<Session, FtpError> {
        let (route, peer) = (Route::of(&self.connection), socket.peer_addr().map_err(FtpError::ConnectionError)?);
        // A name may stand for several servers, and only the one that has the session expects its data connections.
        let server = if route.is_direct() { peer.ip().to_string() } else { self.address.host().to_owned() };
        let server = DataServer { route, host: server.into() };
        let connector = self.tls.as_ref().map(Tls::connector);
        let host = self.address.host();
        let mut ftp = match connector.clone().map(AsyncRustlsConnector::from) {
            Some(tls) if self.connection.implicit_tls => {
                AsyncRustlsFtpStream::connect_secure_implicit_with_stream(socket, tls, host).await?
            }
            Some(tls) => AsyncRustlsFtpStream::connect_with_stream(socket).await?.into_secure(tls, host).await?,
            None => AsyncRustlsFtpStream::connect_with_stream(socket).await?,
        };
        // The address in a PASV reply is often a private one, and a hostile server could name any.
        ftp.set_passive_nat_workaround(true);
        ftp.set_mode(if server.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
        if let Some(encoding) = self.connection.name_encoding {
            ftp.set_encoding(NameEncoding(encoding)).await;
        }
        let pipelining = Pipelining::new(self.pipelining_given_up.clone(), server.clone(), connector);
        let ftp = ftp.passive_stream_builder(move |address| {
            // The library wants a future that threads can share.
            let connecting = tokio::spawn(server.connect(address.port()));
            Box::pin(async { connecting.await.map_err(io::Error::other).flatten().map_err(FtpError::ConnectionError) })
        });
        Ok(Session::new(ftp, pipelining, &self.address, &self.connection))
    }

    async fn log_in(&self, session: &mut Session) -> Result<()> {
        let origin = self.address.origin();
        let user = self.address.user(&self.connection).unwrap_or("anonymous");
        let password = reveal(&self.connection.password)?;
        let mut reply = session.ask(&format!("USER {user}"), &origin).await?;
        if reply.code == 331 {
            reply = session.ask(&format!("PASS {}", password.as_deref().unwrap_or("anonymous@")), &origin).await?;
            if let Some(password) = password.filter(|password| !password.is_empty()) {
                reply.text = reply.text.replace(&password, "<secret>");
            }
        }
        if reply.is_done() {
            Ok(())
        } else if reply.mentions(FULL) || (reply.code / 100 == 4 && reply.code != 430) {
            Err(StoreError::unavailable(format!("{origin} takes no login now: {reply}")))
        } else {
            let needs_tls = self.tls.is_none() && reply.mentions(&["encryption", "tls", "ssl"]);
            let fix = if needs_tls { "use ftps://" } else { "check `user` and `password`" };
            Err(StoreError::login_refused(format!("{origin} refused the login of {user}: {reply}")).advise(fix))
        }
    }
}

#[async_trait]
impl Dialer for FtpDialer {
    type Session = Session;

    async fn dial(&self) -> Result<Session> {
        let origin = self.address.origin();
        let deadline = Deadline(self.connection.timeout());
        let server = (self.address.host(), self.address.port(&self.connection));
        let socket = Route::of(&self.connection).connect(&origin, server).await?;
        let mut session = match deadline.wait(&origin, self.greet(socket)).await {
            Ok(greeted) => greeted.map_err(|error| classify(error, &origin))?,
            // Such a server waits for a handshake while we wait for its greeting.
            Err(silence) if self.tls.is_some() && !self.connection.implicit_tls => {
                return Err(silence.advise(", or try `tls = \"implicit\"`"));
            }
            Err(silence) => return Err(silence),
        };
        self.log_in(&mut session).await?;
        if self.tls.is_some() && self.connection.implicit_tls {
            // Some servers protect data from the start and know neither command.
            session.ask("PBSZ 0", &origin).await?;
            session.ask("PROT P", &origin).await?;
        }

        let features = session.ask("FEAT", &origin).await?;
        session.has_mlsd = features.mentions(&[" mlst", " mlsd"]);
        if features.mentions(&[" utf8"]) && session.names == encoding_rs::UTF_8 {
            session.ask("OPTS UTF8 ON", &origin).await?;
        }
        session.ask("TYPE I", &origin).await?.done(&origin)?;
        let reply = session.ask("PWD", &origin).await?.done(&origin)?;
        let quoted = reply.text.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'));
        session.home = quoted.map_or("/".to_owned(), |(home, _)| home.replace("\"\"", "\""));
        Ok(session)
    }

    fn adopt(&self, session: &mut Session) {
        (session.neighbours, session.pipelining.given_up) = (None, self.pipelining_given_up.clone());
    }

    fn health(session: &Session) -> Health {
        match session.health {
            Health::Ready if session.pipelining.has_stale_spare() => Health::Busy,
            health => health,
        }
    }
}

#[derive(Debug)]
struct NameEncoding(&'static encoding_rs::Encoding);

impl suppaftp::Encoding for NameEncoding {
    fn decode(&self, bytes: &[u8]) -> String {
        self.0.decode_without_bom_handling(bytes).0.into_owned()
    }

    fn encode(&self, text: &str) -> io::Result<Vec<u8>> {
        match self.0.encode(text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => {
                let reason = format!("a character does not exist in {}; check `name_encoding`", self.0.name());
                Err(io::Error::new(io::ErrorKind::InvalidInput, reason))
            }
        }
    }
}
