use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Date32Array, Float64Array, Int64Array, StringArray};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Encoding;

use super::*;

#[test]
fn every_column_has_the_order_that_old_readers_know() {
    for width in [1, 14, 15, 200] {
        let floats: ArrayRef = Arc::new(Float64Array::from(vec![1.5, f64::NAN, -0.0]));
        let batch = RecordBatch::try_from_iter((0..width).map(|at| (at.to_string(), floats.clone()))).unwrap();
        let file = tempfile::tempfile().unwrap();
        let mut encoder = Box::new(ParquetEncoder::new(EagerFile::new(file.try_clone().unwrap()), batch.schema()));
        encoder.write(batch.clone()).and_then(|()| encoder.finish()).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let orders = reader.metadata().file_metadata().column_orders().unwrap();
        let is_usual = |order| matches!(order, &parquet::basic::ColumnOrder::TYPE_DEFINED_ORDER(_));
        assert!(orders.len() == width && orders.iter().all(is_usual));
        assert_eq!(reader.build().unwrap().map(Result::unwrap).collect::<Vec<_>>(), [batch]);
    }
}

#[test]
fn steps_are_written_only_while_they_are_small() {
    let batch = |values: Vec<i64>| {
        RecordBatch::try_from_iter_with_nullable([("n", Arc::new(Int64Array::from(values)) as ArrayRef, true)]).unwrap()
    };
    let (file, (first, second)) = (tempfile::tempfile().unwrap(), (Vec::from_iter(0..8_000_000), vec![1 << 29, 0]));
    let mut encoder = Box::new(ParquetEncoder::new(EagerFile::new(file.try_clone().unwrap()), batch(vec![]).schema()));
    // As if each row were wide, so that the first wave leaves its row group open.
    encoder.write(batch(first).slice(0, 1000)).unwrap();
    encoder.write(batch(second.clone())).and_then(|()| encoder.finish()).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let groups = reader.metadata().row_groups().iter();
    let has_steps = groups.map(|group| group.column(0).encodings().any(|own| own == Encoding::DELTA_BINARY_PACKED));
    assert_eq!(Vec::from_iter(has_steps), [true, false]);
    let read = Vec::from_iter(reader.with_batch_size(2000).build().unwrap().map(Result::unwrap));
    assert_eq!(read, [batch((0..1000).chain(second).collect())]);
}

#[test]
fn text_reads_back_the_same_however_often_it_repeats() {
    let mut random = fastrand::Rng::with_seed(9);
    // Rows, distinct values, nulls in a hundred, and padding.
    for (rows, distinct, nulls, pad) in [
        (9, 1, 0, 0),
        (9, 1, 100, 0),
        (140_001, 3, 30, 1),
        (5000, 300, 0, 15),
        (5000, 5000, 5, 20),
        (90_000, 1 << 30, 1, 0),
        (3000, 500, 9, 4000),
    ] {
        let value = |random: &mut fastrand::Rng| {
            (random.u8(..100) >= nulls).then(|| format!("{:é<1$}", random.u32(..distinct), random.usize(0..2) * pad))
        };
        let text: ArrayRef = Arc::new((0..rows).map(|_| value(&mut random)).collect::<StringArray>());
        let batch = RecordBatch::try_from_iter_with_nullable([("text", text, true)]).unwrap();
        let file = tempfile::tempfile().unwrap();
        let mut encoder = Box::new(ParquetEncoder::new(EagerFile::new(file.try_clone().unwrap()), batch.schema()));
        (0..rows).step_by(1001).for_each(|start| encoder.write(batch.slice(start, 1001.min(rows - start))).unwrap());
        encoder.finish().unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().with_batch_size(rows).build().unwrap();
        assert_eq!(reader.map(Result::unwrap).collect::<Vec<_>>(), [batch], "{rows} rows of {distinct}");
    }
}

#[test]
fn numbers_and_text_read_back_the_same_within_their_stated_bounds() {
    let mut random = fastrand::Rng::with_seed(10);
    for round in 0..60 {
        let rows = random.choice([1, 2, 33, 129, 130, 9000, 70_000]).unwrap();
        let (nulls, span) = (random.choice([0, 0, 30, 100]).unwrap(), 1i64 << random.u32(0..40));
        let (start, stride) = (random.choice([0, -5, i64::MAX - 9]).unwrap(), random.choice([0, 1, 1 << 37]).unwrap());
        let mut value = |row: usize| start.wrapping_add(row as i64 * stride).wrapping_add(random.i64(0..span));
        let values = Vec::from_iter((0..rows).map(&mut value));
        let values = Vec::from_iter(values.into_iter().map(|value| (random.u8(..100) >= nulls).then_some(value)));
        let each = || values.iter().copied();
        let text = |value: i64| format!("{:é>1$}{value}", "", round % 3 * 31);
        let columns: [(_, ArrayRef); 4] = [
            ("long", Arc::new(Int64Array::from_iter(each()))),
            ("date", Arc::new(Date32Array::from_iter(each().map(|value| Some(value? as i32))))),
            ("float", Arc::new(Float64Array::from_iter(each().map(|value| Some(value? as f64 / 8.0 + 0.01))))),
            ("text", Arc::new(StringArray::from_iter(each().map(|value| value.map(text))))),
        ];
        let batch = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap();
        let file = tempfile::tempfile().unwrap();
        let mut encoder = Box::new(ParquetEncoder::new(EagerFile::new(file.try_clone().unwrap()), batch.schema()));
        (0..rows).step_by(5003).for_each(|start| encoder.write(batch.slice(start, 5003.min(rows - start))).unwrap());
        encoder.finish().unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let mut first = 0;
        for group in reader.metadata().row_groups() {
            let own = batch.slice(first, group.num_rows() as usize);
            first += own.num_rows();
            for (field, array) in own.schema().fields().iter().zip(own.columns()) {
                let stated =
                    StatisticsConverter::try_new(field.name(), reader.schema(), reader.parquet_schema()).unwrap();
                assert_eq!(stated.row_group_null_counts([group]).unwrap().value(0), array.null_count() as u64);
                let bounds = [stated.row_group_mins([group]).unwrap(), stated.row_group_maxes([group]).unwrap()];
                assert_eq!(bounds[0].is_null(0), array.null_count() == array.len(), "{round} {field}");
                let [least, most] = bounds.map(arrow::array::Scalar::new);
                let outside =
                    [arrow::compute::kernels::cmp::lt(array, &least), arrow::compute::kernels::cmp::gt(array, &most)];
                assert_eq!(outside.map(|rows| rows.unwrap().true_count()), [0, 0], "{round} {field}");
            }
        }
        let read = reader.with_batch_size(rows).build().unwrap().map(Result::unwrap);
        assert!(Vec::from_iter(read) == [batch], "{round}");
    }
}
