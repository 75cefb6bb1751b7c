//! Loads the files that partners drop, every row exactly once.

pub mod store;
