//! JSON, Parquet, Avro, fixed width, text and blob, and the packing around any format.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{ArrayRef, IntervalMonthDayNanoArray, RecordBatch};
use arrow::datatypes::IntervalMonthDayNano;
use arrow_avro::compression::CompressionCodec::{Bzip2, Deflate, Snappy, Xz, ZStandard};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::Expect::{Held, Rows, Warns};
use super::fixtures::{SAMPLE_ROWS, avro, gzip, parquet, sample_batch, zip};
use super::{check, check_next, job};
use crate::project::Project;

#[test]
fn json_comes_in_many_shapes() {
    let envelope = r#"{"n":1,"data":[{"a":1}]}"#;
    for (name, content, read, expect) in [
        ("a.json", r#"[{"a":1},{"a":2.5,"b":"7"}]"#, "", Rows(r#"{"a":1,"b":null} {"a":2.5,"b":"7"}"#)),
        ("a.json", r#"{"a":{"x":[1,"y"]}}"#, "", Rows(r#"{"a":{"x":[1,"y"]}}"#)),
        ("a.json", "[]", "", Rows("")),
        ("a.json", envelope, "", Warns(envelope, "records = \"/data\"")),
        ("a.json", envelope, "records = '/data'", Rows(r#"{"a":1}"#)),
        ("a.json", envelope, "records = '/rows'", Held("nothing at \"/rows\"")),
        ("a.json", r#"[{"a":1},{"a""#, "", Held("cut off")),
        ("a.jsonl", "{\"a\":1}\n{\"a\":\n{\"a\":2}\n", "max_bad_rows = 1", Warns(r#"{"a":1} {"a":2}"#, "line 2")),
        ("a.csv", r#"{"error":"no such report"}"#, "", Held("it is JSON")),
    ] {
        check(name, content, read, &expect);
    }
}

#[test]
fn nested_values_stay_nested_in_parquet() {
    let project = Project::with_job("[source]\nurl = 'in'\nsettle = '0s'\n[sink]\nurl = 'out'");
    let run = project.deliver("a.jsonl", "{\"a\":{\"x\":[1]}}\n{\"a\":{\"y\":\"z\"}}\n").run().exits(0);
    let file = std::fs::File::open(run.json()["outputs"][0].as_str().unwrap()).unwrap();
    let batch = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap().next().unwrap().unwrap();
    let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
    writer.write(&batch).unwrap();
    assert_eq!(String::from_utf8(writer.into_inner()).unwrap(), "{\"a\":{\"x\":[1]}}\n{\"a\":{\"y\":\"z\"}}\n");
}

#[test]
fn typed_formats_load_whole_or_not_at_all() {
    let codecs = [None, Some(Deflate), Some(Snappy), Some(ZStandard), Some(Bzip2), Some(Xz)];
    let files = codecs.map(|codec| ("a.avro", avro(&sample_batch(), codec)));
    for (name, file) in files.into_iter().chain([("a.parquet", parquet(&sample_batch()))]) {
        check(name, &file, "", &Rows(SAMPLE_ROWS));
        check(name, &file[..file.len() - 20], "", &Held("is not a whole"));
    }
    let intervals: ArrayRef =
        Arc::new(IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(1, 15, 500_000_000)]));
    let batch = RecordBatch::try_from_iter([("a", intervals)]).unwrap();
    check("a.avro", avro(&batch, None), "", &Rows(r#"{"a":"P1M15DT0.5S"}"#));
}

#[test]
fn a_wrong_row_count_in_a_parquet_footer_loses_no_row() {
    let file = parquet(&sample_batch());
    // In Thrift, the file's count of 2 rows and then its list of one row group.
    let count = file.windows(4).position(|bytes| bytes == b"\x16\x04\x19\x1c").unwrap() + 1;
    let stating = |rows: u8| [&file[..count], &[2 * rows], &file[count + 1..]].concat();
    check("a.parquet", stating(0), "", &Rows(SAMPLE_ROWS));
    check("a.parquet", stating(3), "", &Held("counts 3 rows and holds 2"));
}

#[test]
fn formats_mix_in_one_job() {
    let project = job("");
    project.deliver("1.parquet", parquet(&sample_batch())).deliver("2.csv", "A,b\n3,8\n");
    let rows = format!(r#"{SAMPLE_ROWS} {{"a":3,"b":"8","c":null}} {{"a":4.5,"b":null,"c":[5]}}"#);
    check_next(&project, "3.json", r#"{"c":[5],"a":4.5}"#, &Warns(&rows, "column \"c\" is missing"));
}

#[test]
fn lines_and_blobs() {
    let fixed = "format = 'fixed'\n[columns]\na = { at = '1-3' }\nb = { at = '4-6' }";
    for (content, read, expect) in [
        ("Mü  12\r\nx\r\n\x1a", fixed, Rows(r#"{"a":"Mü","b":12} {"a":"x","b":null}"#)),
        ("a  123\nb  234\nc  345\nd  4", fixed, Held("line 4: the last line is short")),
        ("a\n\n 1\n", "format = 'text'", Rows(r#"{"text":"a"} {"text":""} {"text":" 1"}"#)),
        ("a\n", "format = 'text'\n[columns]\nbody = 'text'", Rows(r#"{"body":"a"}"#)),
        ("a\n", "format = 'blob'", Rows(r#"{"body":"YQo="}"#)),
    ] {
        check("a.dat", content, read, &expect);
    }
}

#[test]
fn packed_files_load_whole_or_not_at_all() {
    let text = &b"a\n1\n2\n"[..];
    let all = |reader: &mut dyn Read| {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    };
    for (name, file) in [
        ("a.csv.gz", [gzip(&text[..4]), gzip(&text[4..])].concat()),
        ("a.csv.zst", zstd::encode_all(text, 1).unwrap()),
        ("a.csv.bz2", all(&mut bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()))),
        ("a.csv.xz", all(&mut liblzma::read::XzEncoder::new(text, 1))),
        ("a.csv.zip", zip(&[("2.csv", b"a\n2\n"), ("__MACOSX/1.csv", b"\0"), ("1.csv.gz", &gzip(b"a\n1\n"))])),
    ] {
        check(name, &file, "", &Rows(r#"{"a":1} {"a":2}"#));
        for length in [1, file.len() - 6] {
            check(name, &file[..length], "", &Held("cut off"));
        }
    }
    let with_note = zip(&[("README.txt", b"Hello\nthere\n"), ("a.csv", b"a\n1\n")]);
    check("a.zip", &with_note, "", &Held("[read] skip_members"));
    check("a.zip", &with_note, r"member = '.*\.csv'", &Rows(r#"{"a":1}"#));
}
