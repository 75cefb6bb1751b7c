//! A job on sample files, against the rows that are expected of them.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::differences::{Comparison, Difference};
use super::expected::{MOST_CELLS, Notation, Table};
use super::look::Files;
use crate::config::Job;
use crate::context::{Context, Error, Result, given_tables, open_store};
use crate::decode::{Note, Reject, Rows};
use crate::diagnostic::{Problem, some_of};
use crate::load::Output;
use crate::recipe::TableFile;
use crate::select::{Candidate, Listing, Window};
use crate::store::{Location, Scope};

const MOST_REJECTS: usize = 5;

pub struct TestCase<'a> {
    /// Stands for the job's source.
    pub input: PathBuf,
    pub expect: PathBuf,
    /// Without it, a dated file is taken at its own date.
    pub at: Option<Timestamp>,
    /// Columns that are not compared.
    pub ignored: &'a [String],
    /// Writes the rows to `expect` if that differs, unless a file is held.
    pub update: bool,
}

#[derive(Default)]
pub struct TestResult {
    pub files: usize,
    pub rows: usize,
    pub rows_rejected: u64,
    pub rows_filtered: u64,
    /// They may be why an expected row is missing.
    pub first_rejects: Vec<String>,
    /// The files in the input that the job does not take.
    pub passed_over: Vec<String>,
    /// With any of these, nothing is compared.
    pub held: Vec<Problem>,
    pub differences: Vec<Difference>,
    pub is_written: bool,
    pub notes: Vec<Note>,
}

impl TestResult {
    pub fn is_ok(&self) -> bool {
        self.held.is_empty() && (self.differences.is_empty() || self.is_written)
    }
}

struct Found {
    table: Table,
    notation: Notation,
    rejects: Vec<String>,
}

impl Output for Found {
    fn write(&mut self, file: &Candidate, rows: Rows) -> Result<()> {
        let Self { table, notation, rejects } = self;
        if (table.rows.len() + rows.batch.num_rows()) * rows.batch.num_columns() > MOST_CELLS {
            return Err(Error::refused("the samples give more than 5,000,000 cells", "test with shorter files"));
        }
        table.rows.extend(notation.rows(&rows.batch, &file.path));
        let describe = |reject: &Reject| format!("{}, line {} is rejected: {}", file.path, reject.line, reject.reason);
        rejects.extend(rows.rejects.iter().take(MOST_REJECTS - rejects.len()).map(describe));
        Ok(())
    }
}

pub fn test(job: &Job, context: &Context, case: &TestCase) -> Result<TestResult> {
    let expect = case.expect.display();
    let notation = Notation::of(&case.expect).ok_or_else(|| {
        Error::refused(format!("{expect} is neither CSV nor JSON Lines"), "end its name in .csv or .jsonl")
    })?;
    let folder = case.input.canonicalize().ok().filter(|folder| folder.is_dir());
    let folder = folder.ok_or_else(|| {
        Error::refused(format!("there is no folder {}", case.input.display()), "put sample files in it")
    })?;
    let location = Location::parse(".", &folder).map_err(|error| Error::refused(error, ""))?;
    let sample_table = |(name, _): (&String, _)| {
        let files =
            ["jsonl", "csv"].map(|extension| folder.with_file_name("tables").join(format!("{name}.{extension}")));
        let missing = || Error::refused(format!("the table {name} has no sample in {}", files[1].display()), "add one");
        Ok((name.clone(), TableFile::at(files.iter().find(|file| file.is_file()).ok_or_else(missing)?.clone())))
    };
    let tables = job.awaited_tables().map(sample_table).collect::<Result<_>>()?;
    let job = &given_tables(job, tables, context)?.on_samples(location);
    let (mut files, passed_over) = samples(job, context, case, &folder)?;

    let look = files.look(job, |_| Found { table: Table::default(), notation, rejects: Vec::new() })?;
    let found =
        Table { columns: look.schema.columns.iter().map(|own| own.name.clone()).collect(), ..look.output.table };
    let mut result = TestResult {
        files: look.files_matched,
        rows: found.rows.len(),
        rows_rejected: look.rows_rejected,
        rows_filtered: look.rows_filtered,
        first_rejects: look.output.rejects,
        passed_over,
        held: look.held,
        notes: look.notes,
        ..TestResult::default()
    };
    if !result.held.is_empty() {
        return Ok(result);
    }
    let expected = match notation.read(&case.expect) {
        Err(cause) if !case.update => {
            return Err(Error::refused(
                format!("cannot read {expect}: {cause}"),
                "--update writes it from the samples",
            ));
        }
        read => read.ok(),
    };
    let numbers = look.schema.columns.iter().filter(|own| own.kind.is_number()).map(|own| &*own.name).collect();
    let comparison = Comparison { notation, ignored: case.ignored, numbers };
    result.differences = expected.as_ref().map(|expected| comparison.differences(expected, &found)).unwrap_or_default();
    if case.update && (expected.is_none() || !result.differences.is_empty()) {
        let unwritten = |error| Error::refused(format!("cannot write {expect}: {error}"), "");
        notation.write(&found, &case.expect).map_err(unwritten)?;
        result.is_written = true;
    }
    Ok(result)
}

/// The files that the job takes, and the paths of the others.
fn samples(job: &Job, context: &Context, case: &TestCase, folder: &Path) -> Result<(Files, Vec<String>)> {
    let (store, time) = (open_store(&job.source, context)?, case.at.unwrap_or_else(Timestamp::now));
    let mut entries = context.runtime.block_on(store.list(&Scope { recursive: true, ..Scope::default() }))?;
    let expect = case.expect.canonicalize().unwrap_or_default();
    entries.retain(|entry| folder.join(&entry.path) != expect);
    entries.sort_by(|first, second| first.path.cmp(&second.path));

    let window = Window { from: time, to: time, is_chosen: false };
    let at_one_time = job.select.recogniser(window);
    let mut listing = Listing::default();
    for entry in &entries {
        let is_any_date = case.at.is_none() && job.select.is_dated();
        let file = if is_any_date { job.select.at_own_date(&entry.path) } else { at_one_time(&entry.path) };
        listing.candidates.extend(file.map(|file| Candidate { entry: entry.clone(), ..file }));
    }
    context.runtime.block_on(listing.finish(&*store, &job.select, window))?;
    let taken: foldhash::HashSet<_> = listing.candidates.iter().map(|file| &file.entry.path).collect();
    let others: Vec<_> = entries.into_iter().map(|entry| entry.path).filter(|path| !taken.contains(path)).collect();
    if taken.is_empty() {
        let names = some_of(&Vec::from_iter(others.iter().map(String::as_str)));
        let has = if others.is_empty() { "is empty".to_owned() } else { format!("has {names}") };
        let cause = format!("the job takes no file in {}, which {has}", case.input.display());
        return Err(Error::refused(
            cause,
            "name the samples as [source] match says, and put them in the URL's dated folders",
        ));
    }
    Ok((Files::of(listing.candidates, store, context, time), others))
}
