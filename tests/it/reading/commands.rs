//! `init`, `preview` and `profile`.

use serde_json::json;

use super::job;

#[test]
fn the_job_that_init_prints_runs_and_takes_the_next_file() {
    for (extension, content, setting, is_held) in [
        ("csv", "Order Id;when\n1;13.01.2026\n2;01.02.2026\n", "# \"Order Id\" = \"int\"", false),
        ("csv", "1,2\n3,4\n", "# header = false", true),
        ("csv", "style,36,38,40\nA,1,2,0\nB,3,4,1\n", "# header = 1", true),
        ("csv", "n,v\na,1\nb,2\nTotal,3\nEnd of report\n", "# skip_footer = \"totals\"", true),
        ("csv", "id,Sales,,Costs\n,net,tax,net\nx,2,3,4\ny,5,6,7\n", "# header = [1, 2]", true),
        ("json", r#"{"tags":[{"t":1}],"data":[{"a":1},{"a":2,"n":{"x":1}}]}"#, "records = \"/data\"", false),
    ] {
        let project = job("");
        project.deliver(&format!("orders_20260301_7.{extension}"), content).deliver("notes.pdf", "%PDF");
        let init = project.ingestd(&["init", "in", "--source", "settle=0s"]).exits(i32::from(is_held)).says(setting);
        project.write("job.toml", &init.stdout).deliver(&format!("orders_20260302_123.{extension}"), content);
        if is_held {
            assert_eq!(project.run().exits(1).json()["rows"], 0, "{content}");
            project.write("job.toml", init.stdout.replace(&format!("\n{setting}"), &format!("\n{}", &setting[2..])));
        }
        assert_eq!(project.run().exits(0).json()["rows"], 4, "{content}");
    }
}

#[test]
fn the_job_that_init_prints_takes_other_cases_accents_and_delimiters() {
    let project = job("");
    project.deliver("ger\u{e4}t_1.csv", "k,n\na,1\n").deliver("ger\u{e4}t_2.csv", "k,n\nb,2\n");
    let init = project.ingestd(&["init", "in", "--source", "settle=0s"]).exits(0);
    project.write("job.toml", init.stdout).deliver("gera\u{308}t_3.CSV", "k;n\nc;3\n");
    assert_eq!(project.run().exits(0).json()["rows"], 3);
}

#[test]
fn a_new_file_that_nearly_matches_gets_one_warning() {
    let project = job("");
    project.write("job.toml", "source = { url = 'in', settle = '0s', match = 's_\\d+\\.csv' }\nsink.url = 'out'");
    project.deliver("s_1.csv", "n\n1\n").deliver("s_1.xlsx", "").deliver("stock.csv", "n\n1\n");
    assert!(!project.run().exits(0).stderr.contains("warning"));
    project.deliver("s_2.CSV", "n\n2\n").run().exits(0).says("passed over s_2.CSV,");
    project.deliver("s_3.xlsx", "").run().exits(0).says("passed over s_3.xlsx,");
    assert!(!project.run().exits(0).stderr.contains("warning"));
    project.ingestd(&["files", "job.toml"]).says("nearly");
}

#[test]
fn init_finds_dated_folders_by_itself_or_in_the_url() {
    for url in ["in", "in/${date:yyyy/MM/dd}"] {
        let project = job("");
        project.deliver("2026/03/01/part-0.csv", "n\n1\n").deliver("2026/03/04/part-1.csv", "n\n2\n");
        let init = project.ingestd(&["init", url, "--source", "settle=0s"]).exits(0);
        let init =
            init.says("/in/${date:yyyy/MM/dd}\"").says("start = 2026-03-01").says(r"part-(?<name_1>\d+)\.(?i:csv)");
        assert_eq!(init.stdout.contains("only in subfolders"), url == "in");
        project.write("job.toml", init.stdout);
        let backfill = ["backfill", "job.toml", "--json", "--from", "2026-03-01", "--to", "2026-03-01"];
        assert_eq!(project.ingestd(&backfill).exits(0).json()["rows"], 1);
        assert_eq!(project.run().exits(0).json()["rows"], 1);
    }
}

#[test]
fn init_writes_the_job_of_the_largest_family_and_tells_of_the_rest() {
    let project = job("");
    project.deliver("berlin_1.csv", "sku,sold\na,1\n").deliver("lisbon_1.csv", "sku,sold\nb,2\n");
    project.deliver("stock_1.csv", "sku,shelf,left\na,x,3\n").deliver("done/old.csv", "n\n1\n");
    let init = project.ingestd(&["init", "in", "--source", "settle=0s"]).exits(0);
    project.write("job.toml", init.says("--like \"stock_1.csv\"").says("Subfolders such as done").stdout);
    assert_eq!(project.run().exits(0).json()["rows"], 2);
    let init = ["init", "in", "--source", "settle=0s", "--like", "stock_1.csv", "--sink", "sqlite:stock.db"];
    project.write("job.toml", project.ingestd(&init).exits(0).stdout);
    assert_eq!(project.run().exits(0).json()["rows"], 1);
    assert!(project.path("stock.db").exists());
}

#[test]
fn init_names_each_cause_once() {
    let project = job("");
    for number in 1..8 {
        project.deliver(&format!("a{number}.csv"), format!("n,v\n{}x{number},1,2\nb,2\n", "a,1\n".repeat(number)));
    }
    project.deliver("a8.csv", "n,v\na,1\nb,\"2\n");
    let init = project
        .ingestd(&["init", "in"])
        .exits(1)
        .says("a1.csv would be held (like a2.csv")
        .says("a8.csv would be held");
    assert_eq!([&init.stdout, &init.stderr].map(|text| text.matches("would be held").count()), [2, 2]);
}

#[test]
fn preview_says_when_it_saw_only_a_sample() {
    let project = job("");
    project.deliver("a.csv", format!("a\n{}x\n", "1\n".repeat(200_000)));
    let preview = project.ingestd(&["preview", "in/a.csv", "--json", "-n", "1"]).exits(0).json();
    assert_eq!((&preview["rows"], &preview["sampled"]), (&json!([{ "a": 1 }]), &json!(true)));
    let schema = project.ingestd(&["schema", "job.toml", "--json"]).exits(0).json();
    assert_eq!(schema["columns"][0]["type"], "text");
    assert!(!project.path("out").exists());
}

#[test]
fn preview_has_nothing_to_say_of_a_delta_table_that_is_yet_to_be_made() {
    let project = job("");
    project.write("job.toml", "source.url = 'in'\nsink = { url = 'out', format = 'delta' }").deliver("a.csv", "a\n1\n");
    assert_eq!(project.ingestd(&["preview", "job.toml"]).exits(0).stderr, "");
}

#[test]
fn profile_counts_each_column() {
    let project = job("");
    project.deliver("a.csv", "n,t\n1,x\n5,x\n,y\n3, \n");
    let columns = &project.ingestd(&["profile", "job.toml", "--json"]).exits(0).json()["columns"];
    let (numbers, texts) = (&columns[0], &columns[1]);
    assert_eq!(json!([numbers["nulls"], numbers["distinct"], numbers["min"], numbers["max"]]), json!([1, 3, "1", "5"]));
    assert_eq!(json!([texts["blanks"], texts["top"][0]]), json!([1, { "value": "x", "count": 2 }]));
}
