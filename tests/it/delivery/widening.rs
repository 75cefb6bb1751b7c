//! A Parquet sink's earlier files follow a column that widens. `tests/readers` has what engines make of them.

use arrow::datatypes::DataType::{self, Float64, Int64};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::rig::{Rig, job};
use crate::servers::Server::{self, Local, Minio};

/// Of `amount`, in each data file.
fn types(rig: &Rig) -> Vec<DataType> {
    let of_file = |path: &String| {
        let reader = ParquetRecordBatchReaderBuilder::try_new(rig.sink.read(path)).unwrap();
        reader.schema().field(1).data_type().clone()
    };
    rig.sink.paths().iter().filter(|path| path.ends_with(".parquet")).map(of_file).collect()
}

/// Two loads of integers are in the sink, and a float is due.
fn start(sink: Server, sink_keys: &str) -> Rig {
    let rig = Rig::new(Local, sink, "on_change = 'replace'", sink_keys);
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.put("c.csv", &["c"]).loads(0, &["a", "b", "c"]);
    rig.source.write("d.csv", "id,amount\nd,19.99\n");
    rig
}

fn ends_whole(rig: &Rig) {
    rig.loads(0, &["a", "b", "c", "d"]);
    assert_eq!((types(rig), rig.sink.column(1).join(" ")), (vec![Float64; 3], "1.0 1.0 1.0 19.99".into()));
    rig.put("a.csv", &["a2"]).loads(0, &["a2", "b", "c", "d"]);
    rig.does(&["unload", "c.csv"], 0, &["a2", "b", "d"]);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn a_crash_at_any_step_is_made_good() {
    for point in 1.. {
        let rig = start(Local, "");
        let step = rig.crash_at(point);
        if point % 2 == 0 {
            rig.lose_state();
        }
        ends_whole(&rig);
        if step.is_none() {
            return assert!(point > 6);
        }
    }
}

#[test]
#[ignore = "needs the test servers"]
fn files_in_a_bucket_follow_too() {
    ends_whole(&start(Minio, ""));
}

#[test]
fn the_files_of_another_job_follow_too() {
    let rig = start(Local, "");
    rig.configure("match = '[abc].csv'", "");
    rig.write("other.toml", job(&rig.source.folder, &rig.sink.folder, "match = 'd.csv'", ""));
    rig.ingestd(&["run", "other.toml"]).exits(0);
    assert_eq!(types(&rig), [Float64, Float64, Float64]);
}

#[test]
fn what_another_program_looks_after_or_has_changed_stays() {
    let rig = start(Local, "check_output = false");
    rig.run().exits(0);
    assert_eq!(types(&rig), [Int64, Int64, Float64]);

    let rig = start(Local, "");
    rig.sink.write("part-0000000002.parquet", rig.sink.read("part-0000000001.parquet"));
    rig.run().exits(0).says("part-0000000002.parquet keeps its narrower types");
    assert_eq!(types(&rig), [Float64, Int64, Float64]);
}

#[test]
fn an_earlier_value_that_would_change_holds_the_new_file() {
    let rig = Rig::local("");
    rig.source.write("a.csv", "id,amount\na,9007199254740993\n");
    rig.loads(0, &["a"]);
    rig.source.write("b.csv", "id,amount\nb,19.99\n");
    rig.configure("[columns]\namount = 'float'", "");
    rig.loads(1, &["a"]).says("it widens a column");
    rig.configure("[columns]\namount = 'decimal(20,2)'", "");
    rig.loads(0, &["a", "b"]);
    assert_eq!(rig.sink.column(1), ["9007199254740993.00", "19.99"]);
}

#[test]
fn a_sink_of_the_first_release_keeps_escaping_the_letters_in_its_folders() {
    for (edit, folder) in [("", "city=Zürich/"), (r#""keeps_letters":true,"#, "city=Z%C3%BCrich/")] {
        let (rig, record) = (Rig::new(Local, Local, "", "partition_by = 'city'"), "_loads/0000000001.json");
        rig.source.write("a.csv", "id,city\na,Ulm\n");
        rig.run().exits(0);
        rig.sink.write(record, String::from_utf8_lossy(&rig.sink.read(record)).replace(edit, ""));
        rig.source.write("b.csv", "id,city\nb,Zürich\n");
        rig.loads(0, &["a", "b"]);
        assert!(rig.sink.paths().last().unwrap().starts_with(folder));
    }
}
