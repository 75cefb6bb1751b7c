//! Quality and statistics of each column, in memory that does not grow with the rows.

mod frequent;
mod histogram;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, downcast_primitive_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use rayon::prelude::*;
use serde::Serialize;

use crate::schema::{Column, Schema, Type};
use crate::values::render;
use frequent::Frequencies;
use histogram::{Histogram, exact_bars};

/// Up to so many rows are kept, which makes their histograms exact.
const KEPT_ROWS: u64 = 1024;

/// An empty bar has none.
type BarRange = Option<[String; 2]>;

#[derive(Clone, Debug, Serialize)]
pub struct TopValue {
    pub value: String,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ColumnProfile {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub nulls: u64,
    /// Text that is empty or all spaces.
    pub blanks: u64,
    pub distinct: u64,
    /// Otherwise `distinct` is an estimate, and the counts in `top` are lower bounds.
    pub exact: bool,
    pub min: Option<String>,
    pub max: Option<String>,
    pub top: Vec<TopValue>,
    /// Counts in equal steps from `min` to `max`, or of the lengths of text.
    pub histogram: Vec<u64>,
    /// The least and the greatest value or length in each bar. Of many rows there are none, and a value near the edge
    /// of a bar may be counted in the next.
    pub histogram_ranges: Vec<BarRange>,
}

pub struct Profile {
    pub rows: u64,
    columns: Vec<Accumulator>,
}

impl Profile {
    pub fn new(schema: &Schema) -> Self {
        let accumulator = |column: &Column| Accumulator {
            column: column.clone(),
            field: column.field(),
            nulls: 0,
            blanks: 0,
            extremes: None,
            frequencies: Frequencies::default(),
            histogram: Histogram::default(),
            kept: Some(Vec::new()),
        };
        Self { rows: 0, columns: schema.columns.iter().map(accumulator).collect() }
    }

    pub fn add(&mut self, batch: &RecordBatch) {
        self.rows += batch.num_rows() as u64;
        if self.rows > KEPT_ROWS {
            self.columns.iter_mut().for_each(|column| column.kept = None);
        }
        let columns_per_task = (4096 / batch.num_rows().max(1)).max(1);
        self.columns
            .par_iter_mut()
            .zip(batch.columns())
            .with_min_len(columns_per_task)
            .for_each(|(column, array)| column.add(array));
    }

    pub fn finish(self) -> Vec<ColumnProfile> {
        self.columns.into_iter().map(Accumulator::finish).collect()
    }
}

struct Accumulator {
    column: Column,
    field: Field,
    nulls: u64,
    blanks: u64,
    /// The least and the greatest value.
    extremes: Option<ArrayRef>,
    frequencies: Frequencies,
    histogram: Histogram,
    kept: Option<Vec<ArrayRef>>,
}

impl Accumulator {
    fn add(&mut self, array: &ArrayRef) {
        self.kept.iter_mut().for_each(|kept| kept.push(array.clone()));
        if let Some(measures) = measures(array) {
            self.histogram
                .add((0..measures.len()).filter(|row| measures.is_valid(*row)).map(|row| measures.value(row)));
        }
        let nulls = array.logical_nulls();
        self.nulls += array.logical_null_count() as u64;
        let rows = (0..array.len()).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
        let render = render::text(&self.field, array);
        let text = |row| {
            let mut text = Vec::new();
            render(row, &mut text);
            text
        };
        match (array.as_string_opt::<i32>(), array.data_type().primitive_width()) {
            (Some(strings), _) => {
                self.blanks += rows.clone().filter(|row| strings.value(*row).trim_start().is_empty()).count() as u64;
                rows.for_each(|row| self.frequencies.add(strings.value(row).as_bytes(), || text(row)));
            }
            (None, Some(width)) => {
                let data = array.to_data();
                let bytes = &data.buffers()[0][data.offset() * width..];
                rows.for_each(|row| self.frequencies.add(&bytes[row * width..][..width], || text(row)));
            }
            (None, None) => rows.map(text).for_each(|text| self.frequencies.add(&text, || text.clone())),
        }
        if !self.column.kind.is_nested() && !matches!(self.column.kind, Type::Untyped | Type::Json | Type::Bytes) {
            self.extremes = extremes(array)
                .and_then(|new| {
                    self.extremes
                        .as_ref()
                        .map_or(Some(new.clone()), |old| extremes(&arrow::compute::concat(&[old, &new]).ok()?))
                })
                .or(self.extremes.take());
        }
    }

    /// The counts and the ranges of the bars, if all rows have been kept.
    fn exact_histogram(&self) -> Option<(Vec<u64>, Vec<BarRange>)> {
        let array = arrow::compute::concat(&Vec::from_iter(self.kept.as_ref()?.iter().map(AsRef::as_ref))).ok()?;
        let (measures, render) = (measures(&array)?, render::text(&self.field, &array));
        let bars = exact_bars(measures.iter().enumerate().filter_map(|(row, value)| Some((row, value?))).collect());
        let label = |row: &usize| {
            if array.data_type() == &DataType::Utf8 {
                return measures.value(*row).to_string();
            }
            let mut text = Vec::new();
            render(*row, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        };
        let describe = |rows: &Vec<usize>| {
            (rows.len() as u64, rows.first().zip(rows.last()).map(|(from, to)| [label(from), label(to)]))
        };
        Some(bars.iter().map(describe).unzip())
    }

    fn finish(self) -> ColumnProfile {
        let (histogram, histogram_ranges) =
            self.exact_histogram().unwrap_or_else(|| (self.histogram.bars(), Vec::new()));
        let extreme = |row| {
            let mut text = Vec::new();
            render::text(&self.field, self.extremes.as_ref()?)(row, &mut text);
            Some(String::from_utf8_lossy(&text).into_owned())
        };
        ColumnProfile {
            type_name: self.column.type_name(),
            nulls: self.nulls,
            blanks: self.blanks,
            distinct: self.frequencies.distinct(),
            exact: self.frequencies.is_exact(),
            min: extreme(0),
            max: extreme(1),
            top: self.frequencies.top(),
            histogram,
            histogram_ranges,
            name: self.column.name,
        }
    }
}

/// What a histogram counts: numbers and times by their value, and text by its length.
fn measures(array: &ArrayRef) -> Option<Float64Array> {
    if let Some(strings) = array.as_string_opt::<i32>() {
        return Some(strings.iter().map(|text| Some(text?.chars().count() as f64)).collect());
    }
    array.data_type().primitive_width()?;
    let whole = if array.data_type().is_temporal() { cast(array, &DataType::Int64).ok()? } else { array.clone() };
    Some(cast(&whole, &DataType::Float64).ok()?.as_primitive::<Float64Type>().clone())
}

/// The least and the greatest value, unless all are null.
fn extremes(array: &ArrayRef) -> Option<ArrayRef> {
    let (least, most) = downcast_primitive_array!(
        array => positions(array.iter()),
        DataType::Utf8 => positions(array.as_string::<i32>().iter()),
        DataType::Boolean => positions(array.as_boolean().iter()),
        _ => None,
    )?;
    arrow::compute::take(array, &arrow::array::UInt64Array::from(vec![least as u64, most as u64]), None).ok()
}

/// Leaves out NaN, which is in no order with anything.
fn positions<T: PartialOrd + Copy>(values: impl Iterator<Item = Option<T>>) -> Option<(usize, usize)> {
    let mut values = values
        .enumerate()
        .filter_map(|(row, value)| Some((row, value.filter(|value| value.partial_cmp(value).is_some())?)));
    let first = values.next()?;
    let widen = |(least, most): ((usize, T), (usize, T)), next: (usize, T)| {
        (if next.1 < least.1 { next } else { least }, if next.1 > most.1 { next } else { most })
    };
    let (least, most) = values.fold((first, first), widen);
    Some((least.0, most.0))
}
