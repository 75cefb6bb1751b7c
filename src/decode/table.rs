//! One piece of a file, from untyped cells or the format's own arrays to a batch in the plan's schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::Field;

use super::convert::{Reading, from_array, from_cells, normalise, why_misfit};
use super::grid::{Cell, Cells, Grid, PADDING};
use super::plan::{Binding, Plan};
use super::remarks::{ReadColumn, Remarks, merging_values};
use super::trailer::{Stated, Sums};
use super::{Origins, Reject, Result, Stop};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Census, Column, Findings, Origin, Seen, Survey, Type};
use crate::values::render;

pub(super) type Constants = Vec<(String, Option<String>)>;

pub(super) enum Contents {
    Grid(Grid),
    /// A batch, and the number of its first row.
    Arrow(RecordBatch, u64),
}

pub(super) struct Table {
    pub names: Arc<Vec<String>>,
    pub contents: Contents,
    /// What a trailer states for the whole file.
    pub stated: Option<Stated>,
    pub sums: Sums,
    /// The lines of the totals and notes that were dropped.
    pub dropped: Vec<u64>,
    /// How many of its first columns have no name, and are no columns unless they have values.
    pub margin: usize,
}

pub(super) struct Typed {
    /// `None` when a value disproved the plan.
    pub batch: Option<RecordBatch>,
    pub origins: Option<Origins>,
    /// The piece's text, if nothing needs it any more.
    pub spare: Option<Vec<u8>>,
    /// As the job spells them, but before `[columns]` renames any.
    pub names: Arc<Vec<String>>,
    /// As this piece spells them.
    pub written: Arc<Vec<String>>,
    pub remarks: Remarks,
    pub dropped: Vec<u64>,
    pub survey: Survey,
    /// Only for a job that hides values.
    pub census: Census,
    pub rejects: Vec<Reject>,
    /// How many of the rejects are bad under any plan.
    pub malformed: u64,
    pub rows_read: u64,
    pub stated: Option<Stated>,
    pub sums: Sums,
}

enum Source<'a> {
    Cells(Cells<'a>),
    Array(&'a Field, &'a ArrayRef),
}

impl Source<'_> {
    fn read(&self, reading: &Reading, findings: &mut Findings, misfits: &mut Vec<usize>) -> ArrayRef {
        match self {
            Self::Cells(cells) => from_cells(*cells, reading, findings, misfits),
            Self::Array(field, array) => from_array(field, array, reading, &mut findings.full, misfits),
        }
    }
}

impl Table {
    pub fn new(names: Arc<Vec<String>>, contents: Contents) -> Self {
        Self { names, contents, stated: None, sums: Sums::default(), dropped: Vec::new(), margin: 0 }
    }

    pub fn from_batch(names: Arc<Vec<String>>, batch: RecordBatch, first_row: u64) -> Self {
        Self::new(names, Contents::Arrow(batch, first_row))
    }

    fn empty_margin(&self, plan: &Plan) -> usize {
        let Contents::Grid(grid) = &self.contents else { return 0 };
        let is_margin = |column: &usize| {
            let is_blank = |row| grid.cell_text(row, *column).trim_ascii().is_empty();
            !plan.knows(&self.names[*column])
                && plan.position(&self.names[*column]).is_none()
                && (0..grid.rows.len()).all(is_blank)
        };
        (0..self.margin).take_while(is_margin).count()
    }

    pub fn convert(mut self, plan: &Plan, constants: &Constants) -> Result<Typed> {
        let (rows, mut rejects) = match &mut self.contents {
            Contents::Grid(grid) => {
                grid.text.extend_from_slice(&[0; PADDING]);
                (grid.rows.len(), std::mem::take(&mut grid.rejects))
            }
            Contents::Arrow(batch, _) => {
                *batch = normalise(batch).map_err(|error| {
                    Stop::from(Diagnostic::with_detail(Code::TypeMismatch, "a value is out of range", error))
                })?;
                (batch.num_rows(), Vec::new())
            }
        };
        let malformed = rejects.len() as u64;
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; plan.arrow().fields().len()];
        let mut survey = Survey::default();
        let mut reasons = BTreeMap::new();
        let mut disproved = false;
        let mut remarks = Remarks::default();
        let margin = self.empty_margin(plan);
        let own = &self.names[margin..];
        let mut names = plan.respell(own.iter().chain(constants.iter().map(|(name, _)| name)).map(String::as_str));
        let mut coalesced = plan.alternatives(&names[..own.len()]);
        coalesced
            .retain(|pair| if let Contents::Grid(grid) = &mut self.contents { grid.coalesce(*pair) } else { false });
        if let Contents::Grid(grid @ Grid { column_length: Some(_), .. }) = &self.contents
            && plan.options().rules.declared.is_empty()
        {
            remarks.look_at_keys(own, grid);
        }
        let mut bindings = plan.bind(&names, own.len())?;
        bindings.retain(|binding| coalesced.iter().all(|[_, second]| *second != binding.source));
        for binding in bindings {
            let declared = binding.declared.map(|declared| &declared.value).filter(|value| value.is_some());
            let constant = declared.or_else(|| Some(&constants[binding.source.checked_sub(own.len())?].1));
            let constant = constant.map(constant_cell);
            let source = match (&constant, &self.contents) {
                (Some((text, cell)), _) => Source::Cells(Cells { text, cells: cell, step: 0, len: rows }),
                (None, Contents::Grid(grid)) => Source::Cells(grid.column(margin + binding.source)),
                (None, Contents::Arrow(batch, _)) => {
                    Source::Array(batch.schema_ref().field(binding.source), batch.column(binding.source))
                }
            };
            let (array, mut findings, fits) =
                convert_column(plan, &binding, &source, if disproved { None } else { Some(&mut reasons) });
            findings.is_distinct = names.get(binding.source) != Some(&binding.name);
            if let (Contents::Grid(grid), Source::Cells(cells), None) = (&self.contents, &source, &constant) {
                review(plan, &binding, grid, *cells, &mut findings, &mut remarks)?;
            }
            survey.add(&binding.name, &findings);
            disproved |= !fits;
            if let Some(position) = binding.position {
                if let Some((place, _)) = plan.spelling_of(position).filter(|_| !disproved) {
                    let is_text = plan.schema().columns[position].kind == Type::Text;
                    arrays[place] = Some(if is_text { array.clone() } else { as_text(plan, &binding, &source) });
                }
                arrays[position] = Some(array);
            }
        }
        let (mut batch, mut origins, mut spare) = (None, None, None);
        if !disproved {
            let unfit = |error| {
                Stop::from(Diagnostic::with_detail(Code::TypeMismatch, "its values do not fit their columns", error))
            };
            let all = assemble(plan, arrays, rows).map_err(unfit)?;
            let mut own = Origins::new(self.contents, self.names.clone(), margin);
            let misfits: Vec<_> = reasons.keys().copied().collect();
            rejects.extend(
                reasons.into_iter().map(|(row, reasons)| Reject::for_all(reasons, |first| own.reject(row, first))),
            );
            rejects.sort_by_key(|reject| reject.line);
            batch = Some(own.leave_out_misfits(all, misfits).map_err(unfit)?);
            if plan.options().with_origins { origins = Some(own) } else { spare = own.into_text() }
        }
        names.truncate(own.len());
        let counted = batch.as_ref().filter(|_| plan.options().hides_values);
        Ok(Typed {
            census: counted.map(|batch| Census::of(plan.schema(), batch)).unwrap_or_default(),
            batch,
            origins,
            spare,
            names: if names == *self.names { self.names.clone() } else { Arc::new(names) },
            written: if margin == 0 { self.names } else { Arc::new(self.names[margin..].to_vec()) },
            remarks,
            dropped: self.dropped,
            survey,
            rejects,
            malformed,
            rows_read: rows as u64 + malformed,
            stated: self.stated,
            sums: self.sums,
        })
    }
}

fn constant_cell(value: &Option<String>) -> (&[u8], [Cell; 1]) {
    value.as_ref().map_or((&[], [Cell::ABSENT]), |text| (text.as_bytes(), [Cell::new(0..text.len(), Origin::Verbatim)]))
}

/// Notes the reasons for each bad row, and says whether the plan still stands.
fn convert_column(
    plan: &Plan,
    binding: &Binding,
    source: &Source,
    reasons: Option<&mut BTreeMap<usize, Vec<Diagnostic>>>,
) -> (ArrayRef, Findings, bool) {
    let rules = &plan.options().rules;
    let unplanned = Column::default();
    let column = binding.position.map_or(&unplanned, |position| &plan.schema().columns[position]);
    let declared = binding.declared.is_some_and(|declared| declared.kind.is_some());
    let reading = Reading {
        column,
        mark: binding.position.and_then(|position| plan.mark(position)),
        spelling: &rules.spelling_of(binding.declared),
        round: binding.declared.and_then(|declared| declared.round),
        declared,
        fixed: binding.fixed,
        infer: rules.infer || declared,
        nesting: if rules.nest { Reading::MAX_NESTING } else { 0 },
    };
    let (mut findings, mut misfits) = (Findings::default(), Vec::new());
    let array = source.read(&reading, &mut findings, &mut misfits);
    let may_change = column.kind == Type::Untyped || (plan.is_tentative() && !binding.fixed);
    let fits = binding.position.is_some() && (misfits.is_empty() || !may_change);
    let spelled = binding.position.and_then(|position| plan.spelling_of(position));
    if let Some(reasons) = reasons.filter(|_| fits && spelled.is_none_or(|(_, spelled)| !spelled.keeps_misfits)) {
        // A nested value is there once for each of its parts that does not fit.
        misfits.sort_unstable();
        misfits.dedup();
        for row in misfits {
            reasons.entry(row).or_default().push(match source {
                Source::Cells(cells) => why_misfit(cells.get(row), &reading),
                Source::Array(field, array) => {
                    let mut text = Vec::new();
                    render::text(field, array.as_ref())(row, &mut text);
                    why_misfit((&text, Origin::Typed), &reading)
                }
            });
        }
    }
    (array, findings, fits)
}

/// Looks for what only a column's values together can show.
fn review(
    plan: &Plan,
    binding: &Binding,
    grid: &Grid,
    cells: Cells,
    findings: &mut Findings,
    remarks: &mut Remarks,
) -> Result<()> {
    let (rules, unplanned) = (&plan.options().rules, Column::default());
    let read = ReadColumn {
        column: binding.position.map_or(&unplanned, |position| &plan.schema().columns[position]),
        cells,
        spelling: &rules.spelling_of(binding.declared),
        seen: findings.full.seen | findings.short.seen,
        is_fixed: binding.fixed || !rules.infer,
        line: &|row| grid.rows[row].line,
    };
    let is_inferred = rules.infer && binding.declared.is_none_or(|declared| declared.kind.is_none());
    if let Some(rows) = (is_inferred && findings.full.has_long_fractions()).then(|| merging_values(cells)).flatten() {
        if !read.is_fixed {
            findings.full.seen |= Seen::NOT_NUMBER;
            remarks.add_merging_values(&read, rows);
        } else if read.column.kind.is_number() {
            let problem = read.about_merging(rows, "has had numbers, which would merge");
            return Err(problem.advise("declare it in [columns], as text if they differ and as a float if not").into());
        }
    }
    remarks.look_at(&read);
    Ok(())
}

/// The column's values as the file spells them.
fn as_text(plan: &Plan, binding: &Binding, source: &Source) -> ArrayRef {
    let (column, spelling) = (Column::new("", Type::Text), plan.options().rules.spelling_of(binding.declared));
    let reading = Reading { spelling: &spelling, nesting: 0, ..Reading::machine(&column) };
    source.read(&reading, &mut Findings::default(), &mut Vec::new())
}

fn assemble(plan: &Plan, arrays: Vec<Option<ArrayRef>>, rows: usize) -> arrow::error::Result<RecordBatch> {
    let filled = arrays.into_iter().zip(plan.arrow().fields());
    // Sparse records lack most columns, and those of one type can share their nulls.
    let mut nulls = foldhash::HashMap::default();
    let mut null = |kind| nulls.entry(kind).or_insert_with(|| new_null_array(kind, rows)).clone();
    let arrays = filled.map(|(array, field)| array.unwrap_or_else(|| null(field.data_type()))).collect();
    RecordBatch::try_new_with_options(
        plan.arrow().clone(),
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )
}
