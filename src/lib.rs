//! Loads the files that partners drop, every row exactly once. `docs/architecture.md` shows how the parts fit.

pub mod cli;
pub mod config;
pub mod console;
mod cpu;
mod crash;
pub mod daemon;
pub mod database;
pub mod decode;
pub mod diagnostic;
pub mod expect;
pub mod ledger;
pub mod monitor;
pub mod pipeline;
pub mod profile;
pub mod recipe;
pub mod schema;
pub mod select;
pub mod sink;
pub mod store;
mod sync;
pub mod values;
