//! A data file's statistics, by which readers pass it over. They come from its Parquet footer.

use std::fs::File;
use std::path::Path;

use arrow::array::{Array, ArrayRef, AsArray, TimestampMicrosecondArray, UInt64Array};
use arrow::compute::{SortOptions, sort_limit};
use arrow::datatypes::{DataType, Field, Float64Type, Schema, TimestampMicrosecondType};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde_json::Value;

use super::actions::Add;
use super::columns::DELIVERY;
use crate::sink::merge::VALID_TO;
use crate::values::json::push_string;
use crate::values::render;

/// Delta's default for how many columns have bounds.
const BOUNDED_COLUMNS: usize = 32;

pub(super) fn of_file(path: &Path, schema: &Schema) -> Result<String> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?)?;
    let (mut least, mut most, mut nulls) = (Vec::new(), Vec::new(), Vec::new());
    let add = |members: &mut Vec<u8>, field: &Field, value: &[u8]| {
        members.extend((!members.is_empty()).then_some(b','));
        push_string(field.name().as_bytes(), members);
        members.push(b':');
        members.extend(value);
    };
    let is_wanted = |index, field: &Field| index < BOUNDED_COLUMNS || [DELIVERY, VALID_TO].contains(&&**field.name());
    for (index, field) in schema.fields().iter().enumerate() {
        if field.data_type().is_nested() || !is_wanted(index, field) {
            continue;
        }
        let column = StatisticsConverter::try_new(field.name(), schema, footer.file_metadata().schema_descr())?
            .with_missing_null_counts_as_zero(false);
        let counts = column.row_group_null_counts(footer.row_groups())?;
        if let Some(count) = counts.iter().sum::<Option<u64>>() {
            add(&mut nulls, field, count.to_string().as_bytes());
        }
        if let Some((low, high)) = bounds(&column, &footer, &counts) {
            add(&mut least, field, &low);
            add(&mut most, field, &high);
        }
    }
    let ([least, most, nulls], rows) =
        ([&least, &most, &nulls].map(|members| String::from_utf8_lossy(members)), footer.file_metadata().num_rows());
    Ok(format!(r#"{{"numRecords":{rows},"minValues":{{{least}}},"maxValues":{{{most}}},"nullCount":{{{nulls}}}}}"#))
}

/// As JSON, and only if they are certain to hold for every value.
fn bounds(column: &StatisticsConverter, footer: &ParquetMetaData, nulls: &UInt64Array) -> Option<(Vec<u8>, Vec<u8>)> {
    let (groups, field) = (footer.row_groups(), column.arrow_field());
    match field.data_type() {
        DataType::Binary | DataType::Boolean | DataType::Float32 => return None,
        // Parquet's bounds leave out NaN, which SQL sorts above all numbers.
        DataType::Float64 if column.row_group_nan_counts(groups).ok()?.iter().any(|count| count != Some(0)) => {
            return None;
        }
        _ => {}
    }
    let bound = |of_groups: ArrayRef, descending: bool| {
        let is_known =
            |(at, nulls): (usize, Option<u64>)| of_groups.is_valid(at) || nulls == Some(groups[at].num_rows() as u64);
        nulls.iter().enumerate().all(is_known).then_some(())?;
        let bound = sort_limit(&of_groups, Some(SortOptions { descending, nulls_first: false }), Some(1)).ok()?;
        to_json(field, &bound, descending)
    };
    bound(column.row_group_mins(groups).ok()?, false).zip(bound(column.row_group_maxes(groups).ok()?, true))
}

fn to_json(field: &Field, bound: &ArrayRef, is_upper: bool) -> Option<Vec<u8>> {
    (bound.null_count() < bound.len()).then_some(())?;
    let mut json = Vec::new();
    match field.data_type() {
        DataType::Float64 if !bound.as_primitive::<Float64Type>().value(0).is_finite() => return None,
        // Some readers take these through a float.
        DataType::Decimal128(precision, _) if *precision > 15 => return None,
        // Readers expect milliseconds.
        DataType::Timestamp(_, zone) => {
            let micros = bound.as_primitive::<TimestampMicrosecondType>().value(0);
            let rounded = micros.checked_add(if is_upper { 999 } else { 0 })?.div_euclid(1000).checked_mul(1000)?;
            render::json(field, &TimestampMicrosecondArray::from(vec![rounded]).with_timezone_opt(zone.clone()))(
                0, &mut json,
            )
        }
        _ => render::json(field, bound)(0, &mut json),
    }
    let has_long_year = field.data_type().is_temporal() && !json.get(1).is_some_and(u8::is_ascii_digit);
    (!has_long_year).then_some(json)
}

/// What the log says of a file's values.
pub(super) struct Statistics(Value);

impl Statistics {
    pub fn of(file: &Add) -> Self {
        Self(file.stats.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default())
    }

    /// A column's least and greatest value. Each is null if it is not known.
    pub fn bounds(&self, column: &str) -> [&Value; 2] {
        ["minValues", "maxValues"].map(|side| &self.0[side][column])
    }

    pub fn may_have_nulls(&self, column: &str) -> bool {
        self.0["nullCount"][column] != 0
    }

    /// Those that the file can have in `_delivery`.
    pub fn marks(&self) -> std::ops::RangeInclusive<u64> {
        let [least, most] = self.bounds(DELIVERY).map(Value::as_u64);
        least.unwrap_or(0)..=most.unwrap_or(u64::MAX)
    }
}
