//! Finding a job's deliveries.

use serde_json::json;

use super::{Console, JOB, each};
use crate::delivery::rig::eventually;

#[test]
fn deliveries_that_have_left_the_source_are_found_by_name_and_date() {
    let job = format!("{JOB}after = 'delete'\n[read]\nmax_bad_rows = 1\n[columns]\na = 'int'\n");
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/Old_100%.csv", "a\n1\n2\nx\n")]);
    console.awaits("a", "/rows", 2);
    (10..35).for_each(|number| console.write(&format!("data/in/{number}.csv"), &format!("a\n{number}\n")));
    console.awaits("a", "/rows", 27);
    eventually(|| std::fs::read_dir(console.path("data/in")).unwrap().count() == 0);
    assert_eq!(console.get("jobs/a/files?fresh=true")["states"], json!({ "loaded": 26 }));

    let found = console.get("jobs/a/files?q=old_100%25")["files"].take();
    let told = ["file", "rows", "rows_rejected", "is_listed"].map(|key| each(&found, key));
    assert_eq!(json!(told), json!([["Old_100%.csv"], [2], [1], [false]]));
    assert_eq!(console.get("jobs/a/files?q=%25")["total"], 1);
    let loaded_at: jiff::Timestamp = found[0]["loaded_at"].as_str().unwrap().parse().unwrap();
    let later = loaded_at + jiff::SignedDuration::from_millis(1);
    assert_eq!(console.get(&format!("jobs/a/files?until={later}"))["total"], 1);
    assert_eq!(console.get(&format!("jobs/a/files?since={later}"))["total"], 25);

    let printed = console.project.ingestd(&["files", "config/jobs/a.toml"]).exits(0);
    assert!(!printed.says("and the newest 20 no longer listed").stdout.contains("Old_100"));
}
