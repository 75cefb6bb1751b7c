//! The one place that opens a connection to PostgreSQL.

use tokio_postgres::config::{ChannelBinding, SslMode as Negotiation};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{DatabaseUrl, FROZEN_SECONDS, SslMode};
use crate::connect::{Connection, Deadline, Result, StoreError, Tls, with_causes};
use crate::diagnostic::Code;

/// How long a setting holds. Behind a pooler, a session may go on to serve other programs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lasting {
    Session,
    Transaction,
}

/// Statements after which a commit is on the server's disk. The server also rolls back a transaction whose client has
/// gone quiet, or has stopped reading, so that a frozen process keeps no lock. That does not cover the middle of a `COPY`.
pub fn safeguards(lasting: Lasting) -> String {
    let is_local = lasting == Lasting::Transaction;
    let set = if is_local { "SET LOCAL" } else { "SET" };
    format!(
        "{set} idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s'; {set} tcp_user_timeout = '{FROZEN_SECONDS}s'; \
         {set} standard_conforming_strings = on; {set} client_min_messages = error; \
         SELECT set_config('synchronous_commit', 'local', {is_local}) WHERE current_setting('synchronous_commit') = 'off'"
    )
}

/// The connection is driven by a task on the current runtime, and closes when the client is dropped.
pub async fn connect(url: &DatabaseUrl, connection: &Connection) -> Result<Client> {
    let mut config = Config::new();
    config.host(&url.host).dbname(&url.database).user(url.user(connection)?);
    match url.forwarded_port(connection).await? {
        Some(port) => config.hostaddr(std::net::Ipv4Addr::LOCALHOST.into()).port(port),
        None => config.port(url.port),
    };
    config.application_name("ingestd").keepalives_idle(connection.timeout()).tcp_user_timeout(connection.timeout());
    if let Some(password) = url.password(connection) {
        config.password(password.reveal()?);
    }
    if url.needs_channel_binding {
        config.channel_binding(ChannelBinding::Require);
    }
    let tls = (url.ssl_mode(connection) != SslMode::Disable)
        .then(|| Tls::new(url.ca_file(connection).map(|file| file.as_path())))
        .transpose()?;
    let open = async {
        let client = if let Some(tls) = tls {
            let connector = MakeRustlsConnect::new(tls.0);
            let (client, driver) = config.ssl_mode(Negotiation::Require).connect(connector).await?;
            tokio::spawn(driver);
            client
        } else {
            let (client, driver) = config.ssl_mode(Negotiation::Disable).connect(NoTls).await?;
            tokio::spawn(driver);
            client
        };
        Ok(client)
    };
    Deadline(connection.timeout()).wait(url, open).await?.map_err(|error| classify(url, &error))
}

/// Classes an error by what the caller does next.
pub fn classify(url: &DatabaseUrl, error: &Error) -> StoreError {
    let Some(reply) = error.as_db_error() else {
        let cause = with_causes(error);
        return match &cause {
            _ if cause.contains("TLS handshake") => url.tls_refused(&cause),
            _ if cause.contains("channel binding") => {
                StoreError::refused(format!("{url}: {cause}, which takes TLS and a SCRAM password"))
                    .advise("set those up, or leave out ?channel_binding=")
            }
            _ if cause.contains("password missing") => StoreError::refused(format!("{url} needs a password")),
            _ => StoreError::unavailable(format!("{url}: {cause}")),
        };
    };
    let (code, message) = (reply.code(), format!("{url}: {}", reply.message()));
    match code.code().get(..2) {
        _ if *code == SqlState::INVALID_PASSWORD => StoreError::login_refused(message)
            .advise("PostgreSQL also says that once the role's VALID UNTIL has passed"),
        _ if *code == SqlState::DISK_FULL => StoreError::coded(Code::DiskFull, message),
        Some("28") => StoreError::login_refused(message),
        // The connection, a deadlock, resources, a lock, a shutdown.
        Some("08" | "40" | "53" | "55" | "57") => StoreError::unavailable(message),
        _ if *code == SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => StoreError::unavailable(message),
        _ => StoreError::refused(message),
    }
}
