//! Reaching a database server, for sources, table sinks and the shared ledger alike.

pub mod mysql;
pub mod postgres;
mod url;

pub use self::url::{DatabaseUrl, Engine, SslMode};

/// How long a server lets a client that does nothing keep its transaction.
pub const FROZEN_SECONDS: u64 = 20;
