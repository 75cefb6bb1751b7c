//! Bytes to Arrow batches. No network and no ledger.
//!
//! A file is read under a [`Plan`], which is a guess until every value has been seen. Reading also yields a
//! [`Survey`] of the values. If the survey leads to another plan, the caller reads the file again.

mod arrow_file;
mod avro;
mod blob;
mod body;
mod chunks;
mod convert;
mod decrypt;
mod delimited;
mod displayed;
mod excel;
mod feed;
mod gaps;
mod grid;
mod head;
mod header;
mod impostor;
mod json;
mod labels;
pub mod limits;
mod line_filter;
mod lines;
mod options;
mod origins;
mod parquet;
mod password;
mod plan;
mod reject;
mod remarks;
mod sift;
mod signature;
mod table;
mod text;
mod trailer;
mod unpack;
mod whole;
mod xml;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;

pub use blob::{Blob, BlobReader, FileBlob};
pub use convert::{conform, conform_or_null};
pub use decrypt::Decryption;
pub use delimited::{Fields, Splitter};
pub use displayed::{Displayed, DisplayedCell, displayed_cells};
pub use excel::column_letters;
pub use options::{Footer, Format, Header, MaxBadRows, ReadOptions, Sheet};
pub use origins::Origins;
pub use password::Password;
pub use plan::{Plan, Spelled};
pub use reject::{Reject, SenderReason, StoredReject};
pub use trailer::{find_column, summed_columns};
pub use unpack::{HeadStart, is_archive, is_compressed, without_packing};
pub use whole::{Whole, check_constant, read_whole};

use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Survey, TableNames, name_key};
use feed::Feed;
use unpack::Content;

/// Has the sheet's name, where several sheets are united.
pub const SHEET_COLUMN: &str = "_sheet";

pub struct Input<'a> {
    pub name: &'a str,
    pub blob: Arc<dyn Blob>,
    /// Columns that have one value for the whole file, such as the named groups of its name.
    pub constants: &'a [(String, Option<String>)],
    /// A folder for what must be unpacked before it can be read.
    pub scratch: &'a Path,
    /// Stop after about this many rows.
    pub sample: Option<usize>,
}

/// The next rows of a file, in order.
#[derive(Clone)]
pub struct Rows {
    pub batch: RecordBatch,
    pub rejects: Vec<Reject>,
    /// Only under `ReadOptions::with_origins`.
    pub origins: Option<Origins>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note<T = String> {
    Info(T),
    Warning(T),
}

/// What was worked out from the file rather than set by the job.
#[derive(Clone, Debug, Default)]
pub struct Detected {
    pub format: Option<Format>,
    pub delimiter: Option<String>,
    /// The file starts with a `sep=` line, which row numbers leave out.
    pub has_sep_line: bool,
    /// Every delimiter has a space after it, which is no part of the value.
    pub skips_spaces: bool,
    pub header_row: Option<u64>,
    pub sheets: Vec<String>,
    /// Where a JSON envelope seems to have its records.
    pub records: Option<String>,
}

/// What reading a file showed. Its counts hold only if the plan turns out to be the right one.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub survey: Survey,
    /// The column names of each sheet or archive member, or else of the file.
    pub tables: Arc<Vec<TableNames>>,
    /// Good and bad rows together.
    pub rows_read: u64,
    pub bad_rows: u64,
    /// Where the first one is, and why.
    pub first_bad_row: Option<Diagnostic>,
    /// A value contradicted the plan, so some rows were not passed on.
    pub disproved: bool,
    /// The file has neither a header nor rows.
    pub empty: bool,
    /// It is plain text whose last line has no line break, as an upload that has paused would be.
    pub ends_mid_line: bool,
    /// Reading stopped before the end, at the sample's size or the caller's wish.
    pub partial: bool,
    /// From [`ReadOptions::hides_values`], for those who describe its bad rows later.
    pub hides_values: bool,
    pub notes: Vec<Note<Diagnostic>>,
    pub detected: Detected,
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// The file's fault: hold it.
    #[error("{0}")]
    Unreadable(Diagnostic),
    /// This machine's fault, such as a full disk: try again.
    #[error("the state folder cannot take its temporary files: {0}")]
    Scratch(std::io::Error),
}

/// Why a reader ends early.
#[derive(Debug)]
enum Stop {
    Enough,
    Unreadable(Diagnostic),
    Scratch(std::io::Error),
}

type Result<T> = std::result::Result<T, Stop>;

impl From<Diagnostic> for Stop {
    fn from(reason: Diagnostic) -> Self {
        Self::Unreadable(reason)
    }
}

/// For a cause that has no cell's value in it. The remedy may be empty.
fn unreadable(code: Code, cause: impl Into<String>, remedy: impl Into<String>) -> Stop {
    Diagnostic::new(code, cause).advise(remedy).into()
}

/// The readers that unpack and transcode pass their diagnostics on inside an `io::Error`.
fn carried_by(error: &std::io::Error) -> Option<Diagnostic> {
    error.get_ref()?.downcast_ref().cloned()
}

/// Reads a file and hands its rows to `out`, which may end the reading. A panic in `out` is no fault of the file, and
/// goes on to the caller.
pub fn decode(
    input: &Input,
    plan: &Arc<Plan>,
    out: &mut dyn FnMut(Rows) -> ControlFlow<()>,
) -> std::result::Result<Outcome, DecodeError> {
    let mut feed = Feed::new(input, plan, out);
    let mut read_whole = |member: unpack::Member| {
        let earlier = feed.tables().len();
        read_member(member, &mut feed).map(|()| own_columns(&feed.tables()[earlier..], input, plan))
    };
    let glance = |member: unpack::Member| glance_at(member, input, plan);
    let read = || unpack::each_member(input, plan.options(), &mut read_whole, &glance);
    // Format libraries can panic on damaged files, and one file must not end the daemon.
    let result = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|panic| {
        if feed.is_passing_rows_on() {
            resume_unwind(panic);
        }
        let detail = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let cause = "the file is damaged in a way that its reader cannot handle";
        Err(Stop::Unreadable(Diagnostic::with_detail(Code::Damaged, cause, detail.unwrap_or("no detail"))))
    });
    feed.finish(result)
}

/// The keys of the columns that are not the same throughout the file.
fn own_columns(tables: &[TableNames], input: &Input, plan: &Plan) -> BTreeSet<String> {
    let declared = || plan.options().rules.constants().map(|constant| &constant.name);
    let constants = || input.constants.iter().map(|(name, _)| name).chain(declared());
    let is_own = |name: &&String| *name != SHEET_COLUMN && constants().all(|constant| constant != *name);
    tables.iter().flat_map(|table| &table.columns).filter(is_own).map(|name| name_key(name)).collect()
}

/// The columns of a member's first rows, which are passed on to nobody.
fn glance_at(member: unpack::Member, input: &Input, plan: &Arc<Plan>) -> Result<BTreeSet<String>> {
    let (input, mut ignore) =
        (Input { blob: input.blob.clone(), sample: Some(100), ..*input }, |_| ControlFlow::Continue(()));
    let mut feed = Feed::new(&input, plan, &mut ignore);
    let result = read_member(member, &mut feed);
    match feed.finish(result) {
        Ok(outcome) => Ok(own_columns(&outcome.tables, &input, plan)),
        Err(DecodeError::Unreadable(reason)) => Err(Stop::Unreadable(reason)),
        Err(DecodeError::Scratch(error)) => Err(Stop::Scratch(error)),
    }
}

fn read_member(member: unpack::Member, feed: &mut Feed) -> Result<()> {
    feed.start_member(member.label, member.format);
    if let Some(key) = feed.options().key_for_lines().filter(|_| !member.format.is_line_based()) {
        let cause = format!("the job's [read] {key} works only in delimited, fixed-width and text files");
        return Err(unreadable(
            Code::WrongFormat,
            cause,
            "leave it out with [source] match, and give it a job of its own",
        ));
    }
    let content: Content = member.content;
    let unpacked = if let Content::Blob(blob) = &content { Some(blob.clone()) } else { None };
    match member.format {
        Format::Csv | Format::Tsv | Format::Delimited => delimited::read(content, member.format, feed),
        Format::Excel => excel::read(content.into_blob(feed.scratch())?, feed),
        Format::Json | Format::Jsonl => json::read(content, member.format, feed),
        Format::Xml => xml::read(content, feed),
        Format::Parquet => parquet::read(content.into_blob(feed.scratch())?, feed),
        Format::Arrow => arrow_file::read(content.into_blob(feed.scratch())?, feed),
        Format::Avro => avro::read(content, feed),
        Format::Text | Format::Fixed => lines::read(content, member.format, feed),
        Format::Blob => lines::read_whole(content, feed),
    }?;
    // Only now, since the file may still have been on its way.
    unpacked.iter().for_each(|blob| feed.note_ending(&**blob));
    Ok(())
}
