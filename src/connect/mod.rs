//! Reaching a server: connection keys, secrets, TLS, deadlines, database logins, and clients that outlive a poll.

mod connection;
pub mod database;
mod deadline;
mod error;
pub(crate) mod kept;
mod secret;
mod tls;

pub use connection::{Addressing, Connection, Sse};
pub(crate) use deadline::Deadline;
pub use error::StoreError;
pub(crate) use error::{if_found, with_causes};
pub use secret::Secret;
pub(crate) use secret::reveal;
pub(crate) use tls::Tls;

pub type Result<T> = std::result::Result<T, StoreError>;
