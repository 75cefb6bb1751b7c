//! An SSH connection that has logged in.

use async_trait::async_trait;
use russh::Error;
use russh::client::Handle;
use tokio::io::{AsyncRead, AsyncWrite};

use super::client::Client;

pub trait Channel: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Channel for T {}

/// Hides russh's types. The compiler takes seconds to prove them `Send`, in every future that can reach one.
/// The connection ends when this is dropped.
#[async_trait]
pub trait Session: Send + Sync {
    fn is_closed(&self) -> bool;

    /// Starts the server's SFTP subsystem.
    async fn sftp(&self) -> Result<Box<dyn Channel>, Error>;

    /// Has the server connect to another.
    async fn tunnel(&self, host: &str, port: u16) -> Result<Box<dyn Channel>, Error>;
}

#[async_trait]
impl Session for Handle<Client> {
    fn is_closed(&self) -> bool {
        Handle::is_closed(self)
    }

    async fn sftp(&self) -> Result<Box<dyn Channel>, Error> {
        let channel = self.channel_open_session().await?;
        channel.request_subsystem(true, "sftp").await?;
        Ok(Box::new(channel.into_stream()))
    }

    async fn tunnel(&self, host: &str, port: u16) -> Result<Box<dyn Channel>, Error> {
        Ok(Box::new(self.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await?.into_stream()))
    }
}
