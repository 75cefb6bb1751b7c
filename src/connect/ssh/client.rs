//! What russh asks and tells while it connects.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use russh::Disconnect;
use russh::client::{DisconnectReason, Handler};
use russh::keys::PublicKeyOrCertificate;

use super::host_key::Trust;
use crate::connect::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error(transparent)]
    Ssh(#[from] russh::Error),
    /// With the server's own words.
    #[error("{0}")]
    ExchangeRefused(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Client {
    pub trust: Trust,
    /// Bytes have come that were no banner.
    pub has_heard: Arc<AtomicBool>,
}

impl Handler for Client {
    type Error = DialError;

    async fn auth_banner(&mut self, _: &str, _: &mut russh::client::Session) -> Result<(), DialError> {
        self.has_heard.store(false, Relaxed);
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<DialError>) -> Result<(), DialError> {
        match reason {
            DisconnectReason::ReceivedDisconnect(info) if matches!(info.reason_code, Disconnect::KeyExchangeFailed) => {
                Err(DialError::ExchangeRefused(format!("{:?}", info.message)))
            }
            DisconnectReason::ReceivedDisconnect(_) => Ok(()),
            DisconnectReason::Error(error) => Err(error),
        }
    }

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, DialError> {
        match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } => Ok(self.trust.check(key).map(|()| true)?),
            // None is asked for.
            PublicKeyOrCertificate::Certificate(_) => Ok(false),
        }
    }
}
