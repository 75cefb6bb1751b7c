//! From an address to an SFTP session.

use async_trait::async_trait;
use russh_sftp::client::RawSftpSession;

use super::relay;
use super::session::Session;
use crate::connect::{Deadline, Route, ssh};
use crate::store::location::Address;
use crate::store::server::{Dialer, Health};
use crate::store::{Connection, Result, StoreError};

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
}

#[async_trait]
impl Dialer for SftpDialer {
    type Session = Session;

    async fn dial(&self) -> Result<Session> {
        let Self { address, connection, user } = self;
        let (origin, deadline) = (&address.origin(), Deadline(connection.timeout()));
        let server = (address.host(), address.port(connection));
        let account = ssh::Account { origin, server, user, connection };
        let ssh = account.open(Route::of(connection).connect(origin, server)).await?;
        let channel = deadline.wait(origin, ssh.sftp()).await?.map_err(|error| ssh::failed(origin, &error))?;
        let sftp = RawSftpSession::new(relay::for_library(channel));
        Session::start(ssh, sftp, address, deadline).await
    }

    fn health(session: &Session) -> Health {
        session.health()
    }
}
