//! The Arrow file in which a database source has saved a result. No other program's file is read this way.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::ipc::reader::FileReader;

use super::feed::Feed;
use super::{Blob, BlobReader, Result, Stop};
use crate::diagnostic::{Code, Diagnostic};
use crate::store::SETTLED_TYPE;

fn damaged(error: ArrowError) -> Stop {
    Stop::Unreadable(Diagnostic::with_detail(Code::Damaged, "the saved result is damaged", error))
}

pub(super) fn read(blob: Arc<dyn Blob>, feed: &mut Feed) -> Result<()> {
    let reader = FileReader::try_new(BufReader::new(BlobReader::new(blob, 0)), None).map_err(damaged)?;
    let settled =
        |(index, field): (usize, &Arc<Field>)| match reader.custom_metadata().get(&format!("{SETTLED_TYPE}{index}")) {
            Some(name) => Ok(Field::new(field.name(), name.parse().map_err(damaged)?, true)),
            None => Ok(Field::clone(field)),
        };
    let schema =
        Arc::new(Schema::new(reader.schema().fields().iter().enumerate().map(settled).collect::<Result<Vec<_>>>()?));
    let convert = |batch: RecordBatch| {
        let arrays = batch.columns().iter().zip(schema.fields()).map(|(array, field)| settle(array, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(schema.clone(), arrays.collect::<std::result::Result<_, _>>()?, &options)
    };
    feed.push_batches(schema.clone(), reader.map(|batch| batch.and_then(convert).map_err(damaged)))
}

/// A column whose values have decided its type was saved as their text.
fn settle(array: &ArrayRef, wanted: &DataType) -> std::result::Result<ArrayRef, ArrowError> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    match wanted {
        _ if array.data_type() == wanted => Ok(array.clone()),
        DataType::Null => Ok(new_null_array(wanted, array.len())),
        _ => cast_with_options(&cast_with_options(array, &DataType::Utf8, &exact)?, wanted, &exact),
    }
}
