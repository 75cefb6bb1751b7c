//! Logs in to MySQL or MariaDB, and classes the errors of its calls.

use mysql_async::{Conn, DriverError, Error, IoError, OptsBuilder, SslOpts};
use tokio::runtime::Handle;

use crate::connect::Deadline;
use crate::connect::database::{DatabaseUrl, SslMode};
use crate::diagnostic::Code;
use crate::sink::{Result, SinkError, unfit};
use crate::store::{Connection, Secret, StoreError, with_causes};

pub fn open(url: &DatabaseUrl, connection: &Connection, runtime: &Handle) -> Result<Conn> {
    let mode = url.ssl_mode(connection);
    let roots: Vec<_> = url.ca_file(connection).into_iter().map(|file| file.clone().into()).collect();
    // Without a name to check, any public authority's customer could pass for the server.
    let is_pinned = mode == SslMode::VerifyCa && !roots.is_empty();
    let tls = SslOpts::default()
        .with_root_certs(roots)
        .with_disable_built_in_roots(is_pinned)
        .with_danger_skip_domain_validation(is_pinned);
    // With no handler for files, a server that asks for one gets nothing.
    let settings = OptsBuilder::default()
        .ip_or_hostname(&url.host)
        .tcp_port(url.port)
        .socket(url.is_socket().then_some(&url.host))
        .prefer_socket(false)
        .db_name(Some(&url.database))
        .user(Some(url.user(connection)?))
        .pass(url.password(connection).map(Secret::reveal).transpose()?)
        .ssl_opts((mode != SslMode::Disable).then_some(tls))
        .tcp_keepalive(Some(connection.timeout()));
    // The library builds its TLS settings on the process's default, and more than one is compiled in.
    let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
    wait(runtime, url, Deadline(connection.timeout()), Conn::new(settings))
}

pub fn wait<T>(
    runtime: &Handle,
    url: &DatabaseUrl,
    deadline: Deadline,
    call: impl Future<Output = mysql_async::Result<T>>,
) -> Result<T> {
    runtime.block_on(deadline.wait(url, call))?.map_err(|error| classify(url, error))
}

pub fn classify(url: &DatabaseUrl, error: Error) -> SinkError {
    let cause = with_causes(&error);
    let reply = match error {
        Error::Server(reply) => reply,
        Error::Driver(DriverError::NoClientSslFlagFromServer) | Error::Io(IoError::Tls(_)) => {
            return url.tls_refused(&cause).into();
        }
        _ if cause.contains("certificate") => return url.tls_refused(&cause).into(),
        _ => return StoreError::unavailable(format!("{url}: {cause}")).into(),
    };
    let message = format!("{url}: {}", reply.message);
    match (reply.code, reply.state.get(..2)) {
        (1213, _) => SinkError::StaleStage,
        (1021 | 1114, _) => StoreError::coded(Code::DiskFull, message).into(),
        (1045, _) => StoreError::login_refused(message).into(),
        // The server's own advice is to use the types that we have used.
        (1118, _) => SinkError::Unfit(unfit(
            "they are too wide for InnoDB, which takes about 190 text columns on MySQL and 380 on MariaDB, so choose some \
             in [columns] with [read] other_columns = \"drop\"",
            "",
        )),
        // Too many columns, a cut or wrong value, no default, a check.
        (1117 | 1265 | 1364 | 1366 | 3819, _) | (_, Some("22" | "23" | "45")) => {
            SinkError::Unfit(unfit(reply.message, ""))
        }
        // A lock, a killed statement, the connection.
        (1205 | 1317, _) | (_, Some("08" | "70")) => StoreError::unavailable(message).into(),
        _ => StoreError::refused(message).into(),
    }
}
