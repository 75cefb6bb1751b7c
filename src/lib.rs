//! Loads the files that partners drop, every row exactly once. `docs/architecture.md` shows how the parts fit.

pub mod alerts;
pub mod cli;
pub mod config;
pub mod connect;
pub mod console;
mod cpu;
mod crash;
pub mod daemon;
pub mod decode;
pub mod expect;
pub mod health;
pub mod ledger;
pub mod pipeline;
pub mod profile;
pub mod recipe;
pub mod schema;
pub mod select;
pub mod sink;
pub mod store;
mod sync;
pub mod values;
