//! Past these limits a file is held at once, before its recipe can exhaust the machine.

use crate::diagnostic::{Code, Diagnostic};

/// What one step may make of one batch of rows.
pub const BATCH_BYTES: usize = 1 << 30;
/// One value that an expression or a script makes.
pub const VALUE_BYTES: usize = crate::decode::limits::RECORD_BYTES;
/// What `deduplicate` or `group-by` keeps in memory. The rest goes to disk.
pub const GATHERED_BYTES: usize = 32 << 20;
/// A table of `lookup`, and the keys of `unique`.
pub const MEMORY_BYTES: usize = 512 << 20;

pub fn too_large() -> Diagnostic {
    let cause = format!("it makes more than {} GiB of one batch of rows, which is the limit", BATCH_BYTES >> 30);
    Diagnostic::new(Code::Recipe, cause).advise("drop large columns before a step that repeats rows")
}
