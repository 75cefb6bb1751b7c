//! Turns files into rows and commits them: the read loop, the writer of a sink, and the modes.

mod append;
mod carry;
mod column_checks;
mod commit;
mod copies;
mod loader;
mod merge;
mod merged_over;
pub mod notes;
pub mod outputs;
mod pass;
mod past;
mod reader;
mod rebuild;
mod restore;
mod snapshot;
mod staging;
mod triage;
mod twins;
mod unchecked;
mod unit;
mod writer;

pub use append::{Append, FIRST_LOAD_FILES, LOAD_BYTES, LOAD_FILES, next_batch};
pub use loader::Loader;
pub use merge::merge;
pub use reader::Reader;
pub use rebuild::rebuild;
pub use snapshot::snapshot;
pub use staging::{Lineage, Staging};
pub use triage::{Setbacks, Step};
pub use unit::{Failure, Findings, Item, Output, Plans, Unit};
pub use writer::Writer;
