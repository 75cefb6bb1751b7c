//! From an address to an SFTP session.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use russh::MethodKind;
use russh::client::{AuthResult, Config, Handle, KeyboardInteractiveAuthResponse};
use russh::keys::{PrivateKey, PrivateKeyWithHashAlg};
use russh_sftp::client::RawSftpSession;
use tokio_util::io::InspectReader;

use super::client::{Client, DialError};
use super::host_key::Trust;
use super::session::Session;
use super::{algorithms, relay};
use crate::connect::{Deadline, reveal};
use crate::store::location::Address;
use crate::store::server::{self, Dialer, Health};
use crate::store::{Connection, Result, StoreError};

const KEEPALIVE: Duration = Duration::from_secs(30);
/// A server that has begun to answer a password has given its verdict by then.
const LONGEST_ANSWER: Duration = Duration::from_secs(3);

pub struct SftpDialer {
    address: Address,
    connection: Connection,
    user: String,
}

impl SftpDialer {
    pub fn new(address: &Address, connection: &Connection) -> Result<Self> {
        let missing = |keys| StoreError::refused(format!("{}: set {keys}", address.origin()));
        let user = address.user(connection).ok_or_else(|| missing("`user`"))?.to_owned();
        if connection.password.is_none() && connection.private_key.is_none() {
            return Err(missing("`password` or `private_key`"));
        }
        Ok(Self { address: address.clone(), connection: connection.clone(), user })
    }

    /// The key, and the password unless it was the key's passphrase.
    fn credentials(&self) -> Result<(Option<PrivateKey>, Option<String>)> {
        let password = reveal(&self.connection.password)?;
        let Some(text) = reveal(&self.connection.private_key)? else { return Ok((None, password)) };
        if let Ok(key) = russh::keys::decode_secret_key(&text, None) {
            return Ok((Some(key), password));
        }
        let key = russh::keys::decode_secret_key(&text, password.as_deref()).map_err(|error| {
            let fix = "give its text or `{ file = \"path\" }`, and any passphrase in `password`";
            StoreError::refused(format!("cannot read `private_key` ({error})")).advise(fix)
        })?;
        Ok((Some(key), None))
    }

    async fn establish(&self) -> std::result::Result<Session, DialError> {
        let (origin, deadline) = (self.address.origin(), Deadline(self.connection.timeout()));
        let (key, password) = self.credentials()?;
        let trust = Trust::load(&self.address, &self.connection)?;
        let mut config = Config::default();
        config.keepalive_interval = Some(KEEPALIVE);
        algorithms::offer(&mut config, &trust)?;
        let config = Arc::new(config);

        let socket = server::connect(&self.address, &self.connection).await?;
        let has_heard = Arc::new(AtomicBool::new(false));
        let (client, hearer) = (Client { trust, has_heard: has_heard.clone() }, has_heard.clone());
        let socket = InspectReader::new(socket, move |_| hearer.store(true, Relaxed));
        let mut ssh = deadline.wait(&origin, russh::client::connect_stream(config, socket, client)).await??;
        if !deadline.wait(&origin, self.log_in(&mut ssh, key, password, &has_heard)).await?? {
            let fix = "check `user`, and `password` or `private_key`";
            return Err(StoreError::login_refused(format!("{origin} refused the login of {}", self.user))
                .advise(fix)
                .into());
        }
        let channel = deadline.wait(&origin, ssh.channel_open_session()).await??;
        deadline.wait(&origin, channel.request_subsystem(true, "sftp")).await??;
        let sftp = RawSftpSession::new(relay::for_library(channel.into_stream()));
        Ok(Session::start(ssh, sftp, &self.address, deadline).await?)
    }

    /// Sends the password at most once, and after the key, since some servers want both.
    async fn log_in(
        &self,
        ssh: &mut Handle<Client>,
        key: Option<PrivateKey>,
        password: Option<String>,
        has_heard: &AtomicBool,
    ) -> std::result::Result<bool, DialError> {
        let first = match key {
            Some(key) => {
                let hash = if key.algorithm().is_rsa() { ssh.best_supported_rsa_hash().await?.flatten() } else { None };
                ssh.authenticate_publickey(&self.user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?
            }
            None => ssh.authenticate_none(&self.user).await?,
        };
        let AuthResult::Failure { remaining_methods, .. } = first else { return Ok(true) };
        // A lost connection is reported as a failure that leaves no methods.
        if remaining_methods.is_empty() && ssh.is_closed() {
            return Err(russh::Error::Disconnect.into());
        }
        let Some(password) = password else { return Ok(false) };
        if remaining_methods.contains(&MethodKind::Password) {
            has_heard.store(false, Relaxed);
            return tokio::select! {
                biased;
                verdict = ssh.authenticate_password(&self.user, password) => Ok(verdict?.success()),
                () = answered(has_heard) => Err(StoreError::login_refused(format!("{} did not let {} in, and seems to ask for a new password", self.address.origin(), self.user)).advise("set one there with `sftp`").into()),
            };
        }
        let mut password = Some(password);
        let mut step = ssh.authenticate_keyboard_interactive_start(&self.user, None).await?;
        while let KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } = &step {
            let answers: Vec<_> = prompts.iter().filter_map(|_| password.take()).collect();
            if answers.len() < prompts.len() {
                return Ok(false);
            }
            step = ssh.authenticate_keyboard_interactive_respond(answers).await?;
        }
        Ok(matches!(step, KeyboardInteractiveAuthResponse::Success))
    }
}

/// Ends a while after the server has said something. russh drops a request to change the password (RFC 4252, section 8)
/// and goes on waiting, so all that shows of one is an answer that is neither yes, no nor a banner.
async fn answered(has_heard: &AtomicBool) {
    let (step, mut waited) = (Duration::from_millis(100), Duration::ZERO);
    while waited < LONGEST_ANSWER {
        tokio::time::sleep(step).await;
        waited = if has_heard.load(Relaxed) { waited + step } else { Duration::ZERO };
    }
}

#[async_trait]
impl Dialer for SftpDialer {
    type Session = Session;

    async fn dial(&self) -> Result<Session> {
        let origin = self.address.origin();
        self.establish().await.map_err(|error| match error {
            DialError::Store(error) => error,
            DialError::Ssh(russh::Error::NoCommonAlgo { kind, ours, theirs }) => {
                algorithms::none_shared(&origin, &kind, &ours, &theirs)
            }
            DialError::Ssh(russh::Error::KexInit) => algorithms::exchange_failed(&origin, "its offer cannot be used"),
            DialError::ExchangeRefused(reason) => algorithms::exchange_failed(&origin, &reason),
            DialError::Ssh(error) => StoreError::unavailable(format!("{origin}: the SSH connection failed: {error}")),
        })
    }

    fn health(session: &Session) -> Health {
        session.health()
    }
}
