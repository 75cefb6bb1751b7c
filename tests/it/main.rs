//! Every integration test, in one binary so that it is linked once.
#![allow(clippy::unwrap_used)]

mod proxy;
mod servers;
mod stores;
