//! Loads the files that partners drop, every row exactly once. `docs/architecture.md` shows how the parts fit.

pub mod checks;
pub mod cli;
pub mod config;
pub mod connect;
pub mod console;
pub mod context;
mod cpu;
mod crash;
pub mod daemon;
pub mod decode;
pub mod diagnostic;
pub mod expect;
pub mod explore;
mod history;
pub mod ledger;
mod load;
pub mod monitor;
pub mod profile;
pub mod recipe;
pub mod run;
pub mod schema;
pub mod select;
pub mod sink;
mod source;
pub mod store;
mod sync;
pub mod values;
