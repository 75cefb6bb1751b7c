//! Reaching a server: connection keys, secrets, TLS, SSH, proxies, deadlines, database logins, and clients that outlive a poll.

mod connection;
pub mod database;
mod deadline;
mod error;
pub(crate) mod http;
pub(crate) mod kept;
mod oauth;
mod route;
mod secret;
mod secret_command;
pub(crate) mod ssh;
mod tls;

pub use connection::{Addressing, Connection, JumpHost, Oauth, Sse};
pub(crate) use deadline::Deadline;
pub use error::StoreError;
pub(crate) use error::{if_found, with_causes};
pub(crate) use oauth::access_token;
pub(crate) use route::Route;
pub use route::proxy_url;
pub use secret::Secret;
pub(crate) use secret::reveal;
pub use secret_command::SecretCommand;
pub(crate) use tls::Tls;

pub type Result<T> = std::result::Result<T, StoreError>;
