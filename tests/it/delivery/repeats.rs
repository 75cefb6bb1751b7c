//! A name that comes again, with bytes that it has had before or with a correction.

use super::rig::{Rig, bad_csv, days_ago};
use crate::servers::Server::{self, Local, Minio, Sqlite, Vsftpd};

#[test]
fn a_price_that_returns_to_an_earlier_one_is_merged_again() {
    let rig = Rig::new(Local, Sqlite, "after = 'delete'", "mode = 'merge'\nkey = 'id'");
    for price in ["100", "80", "100"] {
        rig.source.write("prices.csv", format!("id,price\na,{price}\n"));
        rig.loads(0, &["a"]);
        assert_eq!((rig.sql().rows("SELECT price FROM orders"), rig.source.paths().len()), (vec![price.into()], 0));
    }
}

#[test]
fn earlier_bytes_after_other_ones_are_a_delivery_of_their_own() {
    for keys in ["on_change = 'append'", "after = 'delete'", "after = 'delete'\nduplicates = 'skip'"] {
        let rig = Rig::local(keys);
        rig.put("x.csv", &["a"]).loads(0, &["a"]);
        rig.put("x.csv", &["b"]).loads(0, &["a", "b"]);
        rig.put("x.csv", &["a"]).loads(0, &["a", "b", "a"]);
        rig.lose_state();
        rig.put("x.csv", &["a"]).loads(0, &["a", "b", "a"]);
    }
}

#[test]
fn after_waits_until_a_sibling_has_the_latest_delivery() {
    let rig = Rig::local("after = 'delete'");
    let source = format!("url = '{}'\nsettle = '0s'\non_change = 'append'", rig.source.folder.url);
    rig.write("other.toml", format!("sink.url = 'out'\n[source]\n{source}"));
    for id in ["a", "b", "a"] {
        rig.put("x.csv", &[id]).run().exits(0);
        assert_eq!(rig.source.paths(), ["x.csv"]);
        assert_eq!(rig.ingestd(&["run", "other.toml", "--json"]).exits(0).json()["rows"], 1);
    }
}

#[test]
fn a_replayed_copy_does_not_make_the_sources_file_new() {
    let rig = Rig::local("on_change = 'append'");
    rig.source.write("x.csv", bad_csv(&["held"]));
    rig.loads(1, &[]);
    rig.put("x.csv", &["b"]).loads(0, &["b"]);
    rig.configure("on_change = 'append'\n[read]\nmax_bad_rows = 1", "");
    rig.does(&["replay", "--version", "1"], 0, &["b", "held"]);
    rig.lose_state();
    rig.loads(0, &["b", "held"]);
}

fn the_same_bytes_twice_running(source: Server) {
    let rig = Rig::new(source, Local, "after = 'delete'", "");
    rig.put("x.csv", &["a"]).loads(0, &["a"]);
    let run = rig.put("x.csv", &["a"]).loads(0, &["a"]).says("has come again with the same bytes");
    assert_eq!((&run.json()["files_duplicate"], rig.source.paths().len()), (&1.into(), 0), "{source:?}");
    rig.configure("after = 'delete'\nduplicates = 'load'", "");
    rig.put("x.csv", &["a"]).loads(0, &["a", "a"]);
}

#[test]
fn the_same_bytes_twice_running_are_a_duplicate_unless_asked_for() {
    the_same_bytes_twice_running(Local);
    let rig = Rig::local("duplicates = 'load'");
    rig.put("x.csv", &["a"]).loads(0, &["a"]);
    rig.put("x.csv", &["a"]).loads(0, &["a"]);
}

#[test]
#[ignore = "needs the test servers"]
fn a_duplicate_is_told_from_the_first_copy_on_a_server() {
    [Minio, Vsftpd].into_iter().for_each(the_same_bytes_twice_running);
}

#[test]
fn no_crash_makes_one_copy_load_twice_or_a_second_one_not_at_all() {
    for point in 1.. {
        let rig = Rig::local("after = 'delete'\nduplicates = 'load'");
        let crashed = rig.put("x.csv", &["a"]).crash_at(point).is_some();
        rig.loads(0, &["a"]);
        rig.put("x.csv", &["a"]).loads(0, &["a", "a"]);
        if !crashed {
            break;
        }
    }
}

#[test]
fn a_dated_name_that_comes_again_is_held_as_a_correction() {
    let (rig, name) = (Rig::local("match = '${date:yyyy-MM-dd}.csv'\nafter = 'delete'"), days_ago(0) + ".csv");
    rig.put(&name, &["wrong"]).loads(0, &["wrong"]);
    rig.put(&name, &["right"]).loads(1, &["wrong"]).says("may be a correction");
    rig.does(&["reload", &name], 0, &["right"]);
    assert_eq!(rig.source.paths().len(), 0);
}

#[test]
fn a_resend_is_still_a_new_copy_after_the_state_is_lost() {
    let rig = Rig::local("after = 'delete'\nduplicates = 'load'");
    rig.put("x.csv", &["a"]).loads(0, &["a"]);
    rig.lose_state();
    rig.loads(0, &["a"]);
    rig.put("x.csv", &["a"]).loads(0, &["a", "a"]);
}
