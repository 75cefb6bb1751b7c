//! How each of a file's columns must be read for a recipe: typed, as text, or both ways.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::Recipe;
use super::data::{Frame, Notation, Twin, Value, Vector, from_array};
use super::definition::{Action, Use};
use crate::decode::Spelled;
use crate::schema::{Column, Doubt, Origin, Schema, Spelling, Type};
use crate::values::number::Mark;

/// What the reader must do for a recipe, besides reading the schema.
#[derive(Clone, Default)]
pub struct Inputs {
    /// The positions of the columns that are text whatever their values.
    pub fixed: Vec<usize>,
    twins: Vec<(Spelled, Notation)>,
}

/// What the steps do with one of the file's columns, or with its copies.
#[derive(Clone, Copy, Default)]
struct Needs {
    is_named: bool,
    is_kept: bool,
    typed: bool,
    text: bool,
    converted: bool,
    /// A step takes it typed if it turns out to have dates.
    may_take_dates: bool,
}

impl Recipe {
    /// Makes text of the inferred columns that the steps handle only as text, which is how Wrangler would have read
    /// them, and of those that they drop unread, whose values must not hold a file. A column that steps need both
    /// typed and as text keeps its type, and its spelling is read as well.
    ///
    /// `typed_dates` says whether the files store dates as such, so that there is no spelling to parse, if it is known.
    pub fn plan_inputs(
        &self,
        schema: &mut Schema,
        spelling: &Spelling,
        typed_dates: Option<bool>,
        is_inferred: impl Fn(&str) -> bool,
    ) -> Inputs {
        let spelling = Arc::new(spelling.clone());
        let notations: Vec<_> = schema.columns.iter().map(|column| notation(column, &spelling, typed_dates)).collect();
        let (all_needs, mut inputs) = (self.needs(schema, &notations, typed_dates), Inputs::default());
        for (position, ((column, needs), notation)) in
            schema.columns.iter_mut().zip(all_needs).zip(notations).enumerate()
        {
            let is_spelled = !matches!(column.kind, Type::Bytes | Type::Json) && !column.kind.is_nested();
            let wants_text = needs.text || needs.converted || !(needs.is_named || needs.is_kept || needs.typed);
            if !is_spelled || !wants_text || !is_inferred(&column.name) {
                continue;
            }
            if needs.converted || (needs.typed && column.kind != Type::Text) {
                inputs.twins.push((Spelled { position, keeps_misfits: !needs.typed }, notation));
            } else if !needs.typed {
                *column = Column::new(&column.name, Type::Text);
                inputs.fixed.extend((!needs.may_take_dates).then_some(position));
            }
        }
        inputs
    }

    /// Follows the columns through the steps, in a frame without rows.
    fn needs(&self, schema: &Schema, notations: &[Notation], typed_dates: Option<bool>) -> Vec<Needs> {
        let mut frame = Frame::new(0, jiff::Timestamp::UNIX_EPOCH);
        for (index, (column, notation)) in schema.columns.iter().zip(notations).enumerate() {
            let twin = Twin { values: Vector::nulls(0), is_spelling: true, notation: notation.clone() };
            let column = frame.put(&column.name, Vector::nulls(0));
            (column.source, column.twin) = (Some(index), Some(twin));
        }
        let mut all = vec![Needs::default(); schema.columns.len()];
        for step in &self.steps {
            frame.prepare_for(&step.uses);
            for (name, used) in step.uses.iter().filter(|(_, used)| *used != Use::Names) {
                let Some((column, source)) = frame.named(name).and_then(|own| Some((own, own.source?))) else {
                    continue;
                };
                let (needs, is_date) = (&mut all[source], schema.columns[source].kind.moment_kind().is_some());
                needs.is_named = true;
                needs.text |= column.shows_spelling();
                needs.typed |= !column.shows_spelling() && matches!(used, Use::Reads | Use::TextOrDate);
                needs.converted |= *used == Use::Converts;
                needs.may_take_dates |= *used == Use::TextOrDate && typed_dates.unwrap_or(is_date);
            }
            for column in frame.columns().filter(|column| step.may_read_any && !column.shows_spelling()) {
                column.source.into_iter().for_each(|source| all[source].typed = true);
            }
            if matches!(&step.action, Action::Gather(gathering) if gathering.keeps_all) {
                break;
            }
            step.rehearse(&mut frame);
        }
        frame.columns().filter_map(|column| column.source).for_each(|source| all[source].is_kept = true);
        all
    }
}

fn notation(column: &Column, spelling: &Arc<Spelling>, typed_dates: Option<bool>) -> Notation {
    let is_date = column.kind.moment_kind().is_some();
    let dot_is_doubtful = match spelling.mark().or(column.mark) {
        Some(mark) => mark == Mark::Comma,
        None => column.doubt == Some(Doubt::DecimalMark) || column.kind.is_number(),
    };
    let is_stored_date = typed_dates.unwrap_or(is_date) && (is_date || column.kind == Type::Untyped);
    Notation { spelling: spelling.clone(), dot_is_doubtful, is_stored_date }
}

impl Inputs {
    /// The columns whose spellings the reader must add to each batch.
    pub fn spelled(&self) -> Vec<Spelled> {
        self.twins.iter().map(|(spelled, _)| *spelled).collect()
    }

    /// Whether steps make the same of a batch under both.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let key = |(spelled, own): &(Spelled, Notation)| (*spelled, own.dot_is_doubtful, own.is_stored_date);
        self.twins.iter().map(key).eq(other.twins.iter().map(key))
    }

    /// Puts the columns of a batch that was read as `schema` in the frame.
    pub(super) fn fill(&self, frame: &mut Frame, schema: &Schema, batch: &RecordBatch) {
        for (column, array) in schema.columns.iter().zip(batch.columns()) {
            let named = frame.put(&column.name, from_array(column, array));
            (named.as_read, named.mark_is_doubtful) = (true, column.doubt == Some(Doubt::DecimalMark));
        }
        for ((spelled, notation), array) in self.twins.iter().zip(batch.columns().iter().skip(schema.columns.len())) {
            let Some(column) = frame.named_mut(&schema.columns[spelled.position].name) else { continue };
            let texts = from_array(&Column::new("", Type::Text), array);
            let has_lost_values = batch.column(spelled.position).logical_null_count() > array.null_count();
            if spelled.keeps_misfits && has_lost_values {
                column.values = with_misfits(&column.values, &texts, &notation.spelling);
            }
            column.twin = Some(Twin { values: texts, is_spelling: true, notation: notation.clone() });
        }
    }
}

/// Puts back as text the values that did not fit the type, so that no step takes them for nulls.
fn with_misfits(typed: &Vector, texts: &Vector, spelling: &Spelling) -> Vector {
    let is_value = |text: &str| !spelling.is_missing(text.as_bytes().trim_ascii(), Origin::Plain);
    let is_misfit = |row: usize| typed.get(row).is_null() && texts.get(row).as_str().is_some_and(is_value);
    if !(0..typed.len()).any(is_misfit) {
        return typed.clone();
    }
    (0..typed.len())
        .map(|row| -> Value {
            if is_misfit(row) { texts.get(row) } else { typed.get(row) }
        })
        .collect()
}
