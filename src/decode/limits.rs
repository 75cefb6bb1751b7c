//! Past these limits a file is held at once, before it can exhaust the machine.

use crate::diagnostic::Code;

pub use crate::values::json::MAX_DEPTH as JSON_DEPTH;

pub const RECORD_BYTES: usize = 32 << 20;
/// Each row below a preamble gets a copy of its values.
pub const PREAMBLE_VALUE_BYTES: usize = 1000;
/// As many as a spreadsheet has.
pub const COLUMNS: usize = 16_384;
pub const BLOB_BYTES: u64 = 256 << 20;
/// What must be in memory whole: a workbook's shared strings, an xls or ods file, a Parquet page, a 7z dictionary.
pub const IN_MEMORY_BYTES: u64 = 1 << 30;
/// An xls or ods file is built in memory, with every cell up to its last value. So are HTML and XML spreadsheets.
pub const LOADED_CELLS: u64 = 10_000_000;
/// An HTML page or an XML spreadsheet.
pub const MARKUP_BYTES: u64 = 512 << 20;
/// Elements inside one another. Each may become two levels of JSON.
pub const XML_DEPTH: usize = JSON_DEPTH / 2 - 4;
/// Elements and attributes with different paths.
pub const XML_NAMES: usize = 4 * COLUMNS;
/// Files and folders in one archive.
pub const MEMBERS: usize = 200_000;
/// All that a tar archive has besides its members' bytes.
pub const TAR_HEADER_BYTES: u64 = 512 << 20;
/// How often a workbook's password is hashed. Office does so 100,000 times.
pub const PASSWORD_ROUNDS: u32 = 2_000_000;
/// Archives and compression inside one another.
pub const PACKING_LAYERS: usize = 3;

/// How far a file of this size may unpack, unless the job sets `max_unpacked`.
pub fn unpacked_bytes(packed: u64) -> u64 {
    packed.saturating_mul(200).max(1 << 30)
}

/// Cells in one batch, which keeps wide files in the same memory as narrow ones.
pub(super) const BATCH_CELLS: usize = 1 << 19;

pub(super) fn check_columns(count: usize) -> super::Result<()> {
    if count > COLUMNS {
        return Err(super::unreadable(
            Code::Limit,
            format!("it has more than {COLUMNS} columns, which is the limit"),
            "",
        ));
    }
    Ok(())
}
