//! Files in the binary formats.

use std::io::{Cursor, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, ListArray, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroOcfFormat;

/// `SAMPLE_ROWS` as a batch.
pub fn sample_batch() -> RecordBatch {
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([Some(vec![Some(1), Some(2)]), None]);
    let columns: [(_, ArrayRef); 3] = [
        ("a", Arc::new(Int32Array::from(vec![1, 2]))),
        ("b", Arc::new(StringArray::from(vec![Some("007"), None]))),
        ("c", Arc::new(lists)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

pub const SAMPLE_ROWS: &str = r#"{"a":1,"b":"007","c":[1,2]} {"a":2,"b":null,"c":null}"#;

/// Has a block for each row.
pub fn avro(batch: &RecordBatch, codec: Option<CompressionCodec>) -> Vec<u8> {
    let builder = WriterBuilder::new(batch.schema().as_ref().clone()).with_compression(codec);
    let mut writer = builder.build::<_, AvroOcfFormat>(Vec::new()).unwrap();
    (0..batch.num_rows()).for_each(|row| writer.write(&batch.slice(row, 1)).unwrap());
    writer.finish().unwrap();
    writer.into_inner()
}

pub fn parquet(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

/// One of the files in `tests/fixtures`, which other programs wrote.
pub fn written_elsewhere(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// A workbook of one sheet, given the XML of its rows.
pub fn ods(rows: &str) -> Vec<u8> {
    let content =
        format!(r#"<office:spreadsheet><table:table table:name="s">{rows}</table:table></office:spreadsheet>"#);
    zip(&[
        ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", b"<manifest/>"),
        ("content.xml", content.as_bytes()),
    ])
}
