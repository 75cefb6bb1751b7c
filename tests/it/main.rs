//! Every integration test, in one binary so that it is linked once.
#![allow(clippy::unwrap_used)]

mod checks;
mod console;
mod delivery;
mod diagnostics;
mod examples;
mod project;
mod proxy;
mod reading;
mod recipes;
mod reference;
mod servers;
mod sinks;
mod sources;
mod sql;
mod stores;
mod structure;
mod suppliers;
mod templates;
mod testing;
