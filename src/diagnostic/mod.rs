//! One typed problem, from the stage that finds it to the log, `status`, JSON, alerts and the console.
//!
//! Code that reacts to a problem reads its fields. The text is rendered last, and is only for people.

mod code;
mod group;
pub mod json;
mod problem;
mod remedy;
mod sender;

pub use code::Code;
pub use group::{Problem, SameCause, by_cause, some_of};
pub use problem::{Diagnostic, Setting};
pub use remedy::{Piece, Target, name_state_in_commands, with_arguments};
pub use sender::released_reason_for_sender;
