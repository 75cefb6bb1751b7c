//! Logs in to an SSH server, for SFTP and for a jump host.

mod algorithms;
mod client;
mod host_key;
mod session;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::TryFutureExt;
use futures::future::BoxFuture;
use russh::MethodKind;
use russh::client::{AuthResult, Config, Handle, KeyboardInteractiveAuthResponse};
use russh::keys::{PrivateKey, PrivateKeyWithHashAlg};
use tokio::net::TcpStream;
use tokio_util::io::InspectReader;

pub use host_key::known_hosts;
pub use session::Session;

use super::{Connection, Deadline, Result, StoreError, reveal};
use client::{Client, DialError};
use host_key::Trust;

const KEEPALIVE: Duration = Duration::from_secs(30);
/// A server that has begun to answer a password has given its verdict by then.
const LONGEST_ANSWER: Duration = Duration::from_secs(3);

pub struct Account<'a> {
    /// The server, as messages name it.
    pub origin: &'a str,
    pub server: (&'a str, u16),
    pub user: &'a str,
    /// Has the keys of the login and of the host.
    pub connection: &'a Connection,
}

pub fn failed(origin: &str, error: &russh::Error) -> StoreError {
    match error {
        russh::Error::NoCommonAlgo { kind, ours, theirs } => algorithms::none_shared(origin, kind, ours, theirs),
        russh::Error::KexInit => algorithms::exchange_failed(origin, "its offer cannot be used"),
        error => StoreError::unavailable(format!("{origin}: the SSH connection failed: {error}")),
    }
}

impl Account<'_> {
    /// `socket` is awaited only once the keys have been read. The future is large, so it is boxed.
    pub fn open<'a>(
        &'a self,
        socket: impl Future<Output = Result<TcpStream>> + Send + 'a,
    ) -> BoxFuture<'a, Result<Arc<dyn Session>>> {
        Box::pin(self.establish(socket).map_err(|error| match error {
            DialError::Store(error) => error,
            DialError::ExchangeRefused(reason) => algorithms::exchange_failed(self.origin, &reason),
            DialError::Ssh(error) => failed(self.origin, &error),
        }))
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

    async fn establish(
        &self,
        socket: impl Future<Output = Result<TcpStream>>,
    ) -> std::result::Result<Arc<dyn Session>, DialError> {
        let (origin, deadline) = (self.origin, Deadline(self.connection.timeout()));
        let (key, password) = self.credentials()?;
        let trust = Trust::load(origin, self.server, self.connection)?;
        let mut config = Config::default();
        config.keepalive_interval = Some(KEEPALIVE);
        algorithms::offer(&mut config, &trust)?;
        let config = Arc::new(config);

        let has_heard = Arc::new(AtomicBool::new(false));
        let (client, hearer) = (Client { trust, has_heard: has_heard.clone() }, has_heard.clone());
        let socket = InspectReader::new(socket.await?, move |_| hearer.store(true, Relaxed));
        let mut ssh = deadline.wait(origin, russh::client::connect_stream(config, socket, client)).await??;
        if !deadline.wait(origin, self.log_in(&mut ssh, key, password, &has_heard)).await?? {
            let refusal = StoreError::login_refused(format!("{origin} refused the login of {}", self.user));
            return Err(refusal.advise("check `user`, and `password` or `private_key`").into());
        }
        Ok(Arc::new(ssh))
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
                ssh.authenticate_publickey(self.user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?
            }
            None => ssh.authenticate_none(self.user).await?,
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
                verdict = ssh.authenticate_password(self.user, password) => Ok(verdict?.success()),
                () = answered(has_heard) => Err(StoreError::login_refused(format!("{} did not let {} in, and seems to ask for a new password", self.origin, self.user)).advise("set one there with `sftp`").into()),
            };
        }
        let mut password = Some(password);
        let mut step = ssh.authenticate_keyboard_interactive_start(self.user, None).await?;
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
