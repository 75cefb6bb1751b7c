//! A poll does the work at hand, and what it leaves out for that changes no result.

use super::rig::{Rig, csv, days_ago};
use crate::proxy::Proxy;
use crate::servers::Server::{Local, Minio, Vsftpd};

#[test]
#[ignore = "needs the test servers"]
fn archiving_a_constant_name_asks_as_much_however_many_are_archived() {
    for server in [Vsftpd, Minio] {
        let rig = Rig::new(server, Local, "", "");
        let (proxy, behind) = Proxy::before(&rig.source.folder);
        rig.write("job.toml", super::rig::job(&behind, &rig.sink.folder, "after = { move = 'done' }", ""));
        let bytes_for = |id: &str| {
            let before = proxy.bytes_passed();
            rig.put("x.csv", &[id]).run().exits(0);
            proxy.bytes_passed() - before
        };
        let early = ["a", "b", "c", "d"].map(bytes_for)[3];
        (4..100).for_each(|number| rig.source.write(&format!("done/x.{number}.csv"), csv(&["z"])));
        let late = ["e", "f"].map(bytes_for)[1];
        assert!(late < early * 5 / 4, "{server:?}: {early} bytes, then {late}");
        assert_eq!(
            [100, 101].map(|number| rig.source.read(&format!("done/x.{number}.csv"))),
            [csv(&["e"]), csv(&["f"])]
        );
    }
}

#[test]
fn files_that_need_nothing_are_still_counted() {
    let rig = Rig::local(&format!("match = '${{date:yyyy-MM-dd}}_\\d+\\.csv'\nstart = '{}'", days_ago(9)));
    for number in 0..40 {
        rig.put(&format!("{}_{number}.csv", days_ago(if number < 38 { 9 } else { 0 })), &[number.to_string()]);
    }
    assert_eq!(rig.put("other.txt", &["x"]).run().exits(0).json()["rows"], 40);
    let report = rig.put(&format!("{}_40.csv", days_ago(0)), &["40"]).run().exits(0).json();
    assert_eq!([&report["files_listed"], &report["files_matched"], &report["rows"]], [42, 3, 1]);
}

#[test]
fn one_file_among_many_earlier_ones_is_looked_up_by_itself() {
    let rig = Rig::local("on_change = 'replace'");
    (0..40).for_each(|number| _ = rig.put(&format!("{number:02}.csv"), &["old"]));
    rig.run().exits(0);
    (1..40).for_each(|number| rig.source.remove(&format!("{number:02}.csv")));
    assert_eq!(rig.run().exits(0).json()["rows"], 0);
    let report = rig.put("00.csv", &["new"]).run().exits(0).json();
    assert_eq!([&report["rows"], &report["rows_removed"]], [1, 1]);
}

#[test]
fn a_ledger_from_a_backup_overwrites_no_copy_in_the_spool() {
    let rig = Rig::local("after = 'delete'");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    let backup = std::fs::read(rig.path("state/ledger.sqlite")).unwrap();
    rig.put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.write("state/ledger.sqlite", backup);
    rig.put("c.csv", &["c"]).loads(0, &["a", "b", "c"]);
    let kept: Vec<_> = rig.list("versions").iter().map(|copy| copy.to_string()).collect();
    assert!(
        kept.len() == 3 && kept.iter().zip(["a.csv", "b.csv", "c.csv"]).all(|(copy, name)| copy.contains(name)),
        "{kept:?}"
    );
}
