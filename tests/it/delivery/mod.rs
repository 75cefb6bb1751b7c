//! Jobs end to end: config, selection, delivery, faults and the daemon.

mod after;
mod backfill;
mod changes;
mod cluster;
mod commands;
mod config;
mod crashes;
mod dates;
mod every_store;
mod expected;
mod faults;
mod history;
mod incidents;
mod lake_crashes;
mod model;
mod monitoring;
mod pgp;
mod readers;
mod receiver;
mod released;
mod reload;
pub mod rig;
mod s3;
mod selection;
mod serve;
mod served;
mod state;
