//! Converts a file's pieces in parallel and passes their rows on in order.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::remarks::Remarks;
use super::table::{Constants, Table, Typed};
use super::trailer::Sums;
use super::{
    Blob, DecodeError, Detected, Format, Header, Input, MaxBadRows, Note, Outcome, Plan, ReadOptions, Reject, Result,
    Rows, Stop, limits, unreadable,
};
use crate::cpu::Ordered;
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Census, MarkHint, Survey, TableNames, UniqueNames, match_key, name_key, spellings};
use crate::values::counted;

/// Small enough that a chunk, its cells and its columns stay in a core's cache.
const CHUNK_BYTES: usize = 512 << 10;
const SAMPLE_CHUNK_BYTES: usize = 64 << 10;
const MOST_SPARES: usize = 24;

/// The texts of chunks that have been decoded. Reading into one saves the time of getting and clearing new memory.
pub(super) type Spares = Rc<RefCell<Vec<Vec<u8>>>>;

pub(super) struct Feed<'a> {
    input: &'a Input<'a>,
    plan: &'a Arc<Plan>,
    out: &'a mut dyn FnMut(Rows) -> ControlFlow<()>,
    tasks: Ordered<Result<Vec<Typed>>>,
    outcome: Outcome,
    malformed: u64,
    /// Stays set if `out` panics.
    is_in_out: bool,
    member: Option<String>,
    format: Format,
    part: Part,
    spares: Spares,
}

/// A sheet, an archive's member, or else the whole file.
#[derive(Default)]
struct Part {
    label: Option<String>,
    /// The one sheet that is read of a workbook, which `label` does not name.
    sheet: Option<String>,
    constants: Arc<Constants>,
    survey: Survey,
    /// The pieces of JSON each have their own.
    names: Arc<Vec<String>>,
    /// How the pieces have spelled each name.
    spellings: foldhash::HashMap<String, String>,
    /// Two spellings that have gone into one column, though in one file they are two.
    clash: Option<[String; 2]>,
    /// The names of the latest piece, as it has them.
    written: Arc<Vec<String>>,
    remarks: Remarks,
    /// The first line that was dropped as a total or a note, and how many were.
    dropped: Option<(u64, usize)>,
    census: Census,
    hint: MarkHint,
    rows_read: u64,
    sums: Sums,
    has_table: bool,
}

impl Part {
    fn compare_spellings(&mut self, piece: &Typed) {
        if self.written == piece.written {
            return;
        }
        self.written = piece.written.clone();
        let written = spellings(&Vec::from_iter(piece.written.iter().map(String::as_str)));
        for (name, own) in piece.names.iter().zip(written) {
            let first = self.spellings.entry(name.clone()).or_insert_with(|| own.to_owned());
            if first != own && match_key(first) == match_key(own) {
                self.clash.get_or_insert([first.clone(), own.to_owned()]);
            }
        }
    }

    fn add_names(&mut self, names: &Arc<Vec<String>>) {
        if self.names.is_empty() {
            self.names = names.clone();
        } else if self.names != *names {
            let known: foldhash::HashSet<_> = self.names.iter().map(|name| name_key(name)).collect();
            Arc::make_mut(&mut self.names)
                .extend(names.iter().filter(|name| !known.contains(&name_key(name))).cloned());
        }
    }
}

impl<'a> Feed<'a> {
    pub fn new(input: &'a Input, plan: &'a Arc<Plan>, out: &'a mut dyn FnMut(Rows) -> ControlFlow<()>) -> Self {
        let tasks =
            if input.sample.is_some() { Ordered::new(0) } else { Ordered::per_thread(4 * CHUNK_BYTES, 12 << 20) };
        let outcome = Outcome { empty: true, hides_values: plan.options().hides_values, ..Outcome::default() };
        Self {
            input,
            plan,
            out,
            tasks,
            outcome,
            malformed: 0,
            is_in_out: false,
            member: None,
            format: Format::Blob,
            part: Part::default(),
            spares: Spares::default(),
        }
    }

    pub fn options(&self) -> &'a Arc<ReadOptions> {
        self.plan.options()
    }

    pub fn plan(&self) -> &'a Plan {
        self.plan
    }

    pub fn scratch(&self) -> &'a Path {
        self.input.scratch
    }

    pub fn spares(&self) -> Spares {
        self.spares.clone()
    }

    pub fn is_sampling(&self) -> bool {
        self.input.sample.is_some()
    }

    pub fn chunk_bytes(&self) -> usize {
        self.options().chunk_bytes.unwrap_or(if self.input.sample.is_some() { SAMPLE_CHUNK_BYTES } else { CHUNK_BYTES })
    }

    /// How many rows of a table this wide go in a batch.
    pub fn batch_rows(&self, width: usize) -> usize {
        let rows = (limits::BATCH_CELLS / self.width(width)).min(8192);
        self.input.sample.map_or(rows, |sample| rows.min(sample)).max(1)
    }

    /// The width of the batches that a table of this width gives.
    pub fn width(&self, width: usize) -> usize {
        width.max(self.plan.schema().columns.len()).max(1)
    }

    pub fn is_passing_rows_on(&self) -> bool {
        self.is_in_out
    }

    /// Of the parts that have ended.
    pub fn tables(&self) -> &[TableNames] {
        &self.outcome.tables
    }

    pub fn detected(&mut self) -> &mut Detected {
        &mut self.outcome.detected
    }

    pub fn info(&mut self, note: Diagnostic) {
        self.outcome.notes.push(Note::Info(self.in_part(note)));
    }

    pub fn warn(&mut self, note: Diagnostic) {
        self.outcome.notes.push(Note::Warning(self.in_part(note)));
    }

    fn in_part(&self, problem: Diagnostic) -> Diagnostic {
        problem.in_part(self.part.label.as_deref())
    }

    pub fn start_member(&mut self, label: Option<String>, format: Format) {
        self.outcome.detected.format.get_or_insert(format);
        self.format = format;
        self.part =
            Part { label: label.clone(), constants: Arc::new(self.input.constants.to_vec()), ..Part::default() };
        self.member = label;
    }

    /// Packing and a trailer each prove by themselves that the text is whole.
    pub fn note_ending(&mut self, blob: &dyn Blob) {
        let has_lines = self.format.is_line_based() || self.format == Format::Jsonl;
        let may_be_cut = has_lines && self.member.is_none() && self.options().trailer.is_none();
        if may_be_cut && self.input.sample.is_none() {
            let mut end = [0; 4];
            let count = blob.read_at(&mut end, blob.size().saturating_sub(4)).unwrap_or(0);
            // UTF-16 puts a zero byte after the line break, and DOS a Ctrl-Z.
            let last = end[..count].iter().rfind(|byte| **byte != 0);
            self.outcome.ends_mid_line = !matches!(last, Some(b'\n' | b'\r' | 0x1a));
        }
    }

    /// Starts one of several sheets, whose rows get its name in a column.
    pub fn start_sheet(&mut self, name: &str) {
        let label = self.member.iter().cloned().chain([format!("sheet {name:?}")]).collect::<Vec<_>>().join(", ");
        let constants = [(super::SHEET_COLUMN.to_owned(), Some(name.to_owned()))]
            .into_iter()
            .chain(self.input.constants.iter().cloned());
        self.part = Part { label: Some(label), constants: Arc::new(constants.collect()), ..Part::default() };
    }

    pub fn name_only_sheet(&mut self, name: &str) {
        self.part.sheet = Some(name.to_owned());
    }

    /// Says that the part is a table, even if it turns out to have no rows.
    pub fn found_table(&mut self) {
        self.part.has_table = true;
    }

    pub fn hint_marks(&mut self, hint: MarkHint) {
        self.part.hint = hint;
    }

    /// Queues a piece of about `bytes`, which `parse` turns into tables on the CPU pool.
    pub fn push<Tables>(&mut self, bytes: usize, parse: impl FnOnce() -> Tables + Send + 'static) -> Result<()>
    where
        Tables: IntoIterator<Item = Result<Table>>,
    {
        if self.input.sample.is_some_and(|sample| self.outcome.rows_read >= sample as u64) {
            return Err(Stop::Enough);
        }
        let (plan, constants) = (self.plan.clone(), self.part.constants.clone());
        let weight = bytes.max(self.chunk_bytes());
        self.tasks.push(weight, move || parse().into_iter().map(|table| table?.convert(&plan, &constants)).collect());
        while let Some(pieces) = self.tasks.pop_due() {
            self.absorb(pieces)?;
        }
        Ok(())
    }

    /// Passes on a typed format's columns, which a file without rows has too, and gives their names.
    pub fn push_columns(&mut self, schema: SchemaRef) -> Result<Arc<Vec<String>>> {
        limits::check_columns(schema.fields().len())?;
        let names = UniqueNames::for_header(schema.fields().iter().map(|field| field.name().as_str()));
        let names = Arc::new(self.plan.rename_by_position(names));
        let table = Table::from_batch(names.clone(), RecordBatch::new_empty(schema), 1);
        self.push(0, move || [Ok(table)])?;
        Ok(names)
    }

    /// Passes on all the batches of a typed format, and ends the part.
    pub fn push_batches(
        &mut self,
        schema: SchemaRef,
        batches: impl IntoIterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let names = self.push_columns(schema)?;
        let mut next_row = 1;
        for batch in batches {
            let batch = batch?;
            let (rows, bytes) = (batch.num_rows() as u64, batch.get_array_memory_size());
            let table = Table::from_batch(names.clone(), batch, next_row);
            self.push(bytes, move || [Ok(table)])?;
            next_row += rows;
        }
        self.end_part()
    }

    /// How many columns do not come from the part's own cells.
    fn constant_count(&self) -> usize {
        self.part.constants.len() + self.options().rules.constants().count()
    }

    fn absorb(&mut self, pieces: Result<Vec<Typed>>) -> Result<()> {
        for mut piece in pieces? {
            // Only a reader of text shares the list.
            let is_wanted = |text: &Vec<u8>| {
                text.capacity() <= 2 * CHUNK_BYTES
                    && self.spares.borrow().len() < MOST_SPARES
                    && Rc::strong_count(&self.spares) > 1
            };
            if let Some(text) = piece.spare.take().filter(is_wanted) {
                self.spares.borrow_mut().push(text);
            }
            self.part.has_table = true;
            self.part.survey.merge(&piece.survey);
            self.part.add_names(&piece.names);
            self.part.compare_spellings(&piece);
            self.part.remarks.merge(piece.remarks);
            if let Some(line) = piece.dropped.first() {
                self.part.dropped.get_or_insert((*line, 0)).1 += piece.dropped.len();
            }
            self.part.census.merge(piece.census);
            limits::check_columns(self.part.survey.columns().len().saturating_sub(self.constant_count()))?;
            self.part.rows_read += piece.rows_read;
            self.outcome.rows_read += piece.rows_read;
            self.outcome.bad_rows += piece.rejects.len() as u64;
            self.outcome.disproved |= piece.batch.is_none();
            self.malformed += piece.malformed;
            let place = || (self.part.label.clone(), self.part.sheet.clone());
            piece.rejects.iter_mut().for_each(|reject| (reject.part, reject.sheet) = place());
            piece.origins.iter_mut().for_each(|origins| (origins.part, origins.sheet) = place());
            if self.outcome.first_bad_row.is_none() {
                self.outcome.first_bad_row =
                    piece.rejects.first().map(|reject| reject.describe(self.format, self.outcome.hides_values));
            }
            if matches!(self.options().max_bad_rows, MaxBadRows::Count(most) if self.malformed > most)
                && self.input.sample.is_none()
            {
                self.part.label = None;
                return Err(self.outcome.bad_rows_problem(self.options().max_bad_rows, "at least ").into());
            }
            self.part.sums.merge(piece.sums);
            if let Some(stated) = piece.stated {
                stated.check(self.part.rows_read, &self.part.sums, self.plan)?;
            }
            if let Some(batch) = piece.batch.filter(|_| !self.outcome.disproved) {
                self.is_in_out = true;
                let flow = (self.out)(Rows { batch, rejects: piece.rejects, origins: piece.origins });
                self.is_in_out = false;
                if flow.is_break() {
                    return Err(Stop::Enough);
                }
            }
        }
        Ok(())
    }

    /// Waits for the part's pieces, and checks what only the whole part can tell.
    pub fn end_part(&mut self) -> Result<()> {
        while let Some(pieces) = self.tasks.pop() {
            self.absorb(pieces)?;
        }
        let survey = &self.part.survey;
        let has_columns = survey.columns().len() > self.constant_count() || self.part.rows_read > 0;
        let lacking =
            self.options().rules.declared.iter().find(|declared| {
                !declared.optional && declared.value.is_none() && survey.get(&declared.name).is_none()
            });
        if let Some(declared) = lacking.filter(|_| has_columns) {
            let wanted = declared.sources().next().unwrap_or_default();
            return Err(Diagnostic::new(Code::ColumnMissing, format!("it lacks the declared column {wanted:?}"))
                .in_column(wanted)
                .advise("correct its name or `from` in [columns], or mark it `optional = true`")
                .into());
        }
        if let Some([first, second]) = self.part.clash.as_ref().filter(|_| !self.outcome.disproved) {
            let cause = format!("some of its records have the key {first:?} and others {second:?}");
            let remedy = format!(
                "put `from = [{first:?}, {second:?}]` in [columns] if they are one column, or else declare each"
            );
            return Err(Diagnostic::new(Code::ColumnRenamed, cause).in_column(first).advise(remedy).into());
        }
        if survey.columns().len() <= self.options().rules.constants().count() && self.part.rows_read > self.malformed {
            return Err(unreadable(Code::ColumnMissing, "its rows have no columns", ""));
        }
        self.keep_survey();
        Ok(())
    }

    fn keep_survey(&mut self) {
        let unit = self.format.position_word();
        for mut warning in std::mem::take(&mut self.part.remarks).warnings(&self.part.survey) {
            warning.place.line.iter_mut().for_each(|(word, _)| *word = unit.into());
            self.warn(warning.redacted(self.outcome.hides_values));
        }
        if let Some((line, count)) = self.part.dropped {
            let cause = format!("dropped {} as totals or notes, from {unit} {line} on", counted(count, "row"));
            self.info(Diagnostic::new(Code::TotalRow, cause));
        }
        let mut part = std::mem::take(&mut self.part);
        part.survey.settle(part.hint);
        self.outcome.empty &= !part.has_table;
        if !part.names.is_empty() {
            let has_header = match self.format {
                Format::Csv | Format::Tsv | Format::Delimited | Format::Excel => self.options().header != Header::None,
                format => matches!(format, Format::Parquet | Format::Avro | Format::Arrow),
            };
            let columns = part.survey.columns().iter().map(|column| column.0.clone()).collect();
            let contents = part.census.contents(self.plan.schema(), &part.survey);
            let table = TableNames { label: part.label, has_header, written: part.names, columns, contents };
            Arc::make_mut(&mut self.outcome.tables).push(table);
        }
        if self.outcome.survey.columns().is_empty() {
            self.outcome.survey = part.survey
        } else {
            self.outcome.survey.merge(&part.survey)
        }
    }

    pub fn finish(mut self, result: Result<()>) -> std::result::Result<Outcome, DecodeError> {
        match result {
            Ok(()) => {}
            Err(Stop::Enough) => {
                self.outcome.partial = true;
                self.keep_survey();
            }
            Err(Stop::Unreadable(reason)) => {
                return Err(DecodeError::Unreadable(self.in_part(reason.redacted(self.outcome.hides_values))));
            }
            Err(Stop::Scratch(error)) => return Err(DecodeError::Scratch(error)),
        }
        Ok(self.outcome)
    }
}

impl Outcome {
    /// Where in this file a row is and why it was rejected, in words that the job may log.
    pub fn describe(&self, reject: &Reject) -> Diagnostic {
        reject.describe(self.detected.format.unwrap_or(Format::Text), self.hides_values)
    }

    /// Why the file must be held, if it has more bad rows than `limit` allows.
    pub fn too_many_bad_rows(&self, limit: MaxBadRows) -> Option<Diagnostic> {
        (!limit.allows(self.bad_rows, self.rows_read)).then(|| self.bad_rows_problem(limit, ""))
    }

    fn bad_rows_problem(&self, limit: MaxBadRows, qualifier: &str) -> Diagnostic {
        let (mut first, count) = (self.first_bad_row.clone().unwrap_or_default(), counted(self.bad_rows, "bad row"));
        first.remark += &format!(" ({qualifier}{count}, and [read] max_bad_rows is {limit})");
        first.exceeds_max_bad_rows = true;
        first
    }
}
