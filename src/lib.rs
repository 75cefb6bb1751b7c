//! Loads the files that partners drop, every row exactly once.

mod cpu;
pub mod decode;
pub mod schema;
pub mod store;
pub mod values;
