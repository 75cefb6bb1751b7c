//! The one place that opens a connection to MySQL or MariaDB.

use std::net::Ipv4Addr;

use mysql_async::{Conn, DriverError, Error, IoError, OptsBuilder, SslOpts};

use super::{DatabaseUrl, SslMode};
use crate::connect::{Connection, Deadline, Result, Secret, StoreError, with_causes};
use crate::diagnostic::Code;

pub async fn connect(url: &DatabaseUrl, connection: &Connection) -> Result<Conn> {
    let mode = url.ssl_mode(connection);
    let roots: Vec<_> = url.ca_file(connection).into_iter().map(|file| file.clone().into()).collect();
    // Without a name to check, any public authority's customer could pass for the server.
    let is_pinned = mode == SslMode::VerifyCa && !roots.is_empty();
    let tls = SslOpts::default()
        .with_root_certs(roots)
        .with_disable_built_in_roots(is_pinned)
        .with_danger_skip_domain_validation(is_pinned);
    let forwarded = url.forwarded_port(connection).await?;
    // With no handler for files, a server that asks for one gets nothing.
    let settings = OptsBuilder::default()
        .ip_or_hostname(&url.host)
        .resolved_ips(forwarded.map(|_| [Ipv4Addr::LOCALHOST.into()]))
        .tcp_port(forwarded.unwrap_or(url.port))
        .socket(url.is_socket().then_some(&url.host))
        .prefer_socket(false)
        .db_name(Some(&url.database))
        .user(Some(url.user(connection)?))
        .pass(url.password(connection).map(Secret::reveal).transpose()?)
        .ssl_opts((mode != SslMode::Disable).then_some(tls))
        .tcp_keepalive(Some(connection.timeout()));
    // The library builds its TLS settings on the process's default, and more than one is compiled in.
    let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
    Deadline(connection.timeout()).wait(url, Conn::new(settings)).await?.map_err(|error| classify(url, &error))
}

/// Classes an error by what the caller does next.
pub fn classify(url: &DatabaseUrl, error: &Error) -> StoreError {
    let cause = with_causes(error);
    let reply = match error {
        Error::Server(reply) => reply,
        Error::Driver(DriverError::NoClientSslFlagFromServer) | Error::Io(IoError::Tls(_)) => {
            return url.tls_refused(&cause);
        }
        _ if cause.contains("certificate") => return url.tls_refused(&cause),
        _ => return StoreError::unavailable(format!("{url}: {cause}")),
    };
    let message = format!("{url}: {}", reply.message);
    match (reply.code, reply.state.get(..2)) {
        (1021 | 1114, _) => StoreError::coded(Code::DiskFull, message),
        (1045, _) => StoreError::login_refused(message),
        // A lock, a deadlock, a killed statement, the connection.
        (1205 | 1213 | 1317, _) | (_, Some("08" | "70")) => StoreError::unavailable(message),
        _ => StoreError::refused(message),
    }
}
