//! What the workspace shows is what the saved job does.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Console, JOB, each, with};

impl Console {
    /// Saves a new job, and checks that its sink comes to have the previewed rows, of which there are `count`.
    #[track_caller]
    fn loads_as_previewed(&self, name: &str, draft: &Value, count: usize) {
        let mut draft = with(draft, "sink", "url", self.path(&format!("data/{name}")));
        draft["name"] = name.into();
        let preview = self.post("draft/preview", &draft);
        self.post("draft/save", &draft);
        self.awaits(name, "/health", "ok");
        let names = each(&preview["columns"], "name");
        let text =
            |value: &Value| if value.is_string() || value.is_null() { value.clone() } else { value.to_string().into() };
        let cells = |row: &Value| {
            assert_eq!(json!(Vec::from_iter(row.as_object().unwrap().keys())), names);
            Value::from_iter(row.as_object().unwrap().values().map(text))
        };
        let loaded = Vec::from_iter(self.project.json_lines(&format!("config/data/{name}")).iter().map(cells));
        assert_eq!((loaded.len(), json!(loaded)), (count, preview["rows"].clone()), "{name}");
    }

    #[track_caller]
    fn refusal(&self, draft: &Value) -> String {
        self.send("draft/save", draft).is(422)["error"].as_str().unwrap().to_owned()
    }
}

#[test]
fn a_saved_job_loads_exactly_the_previewed_rows() {
    let console = Console::start(&[]);
    // In a zone where it is about noon, the date does not change under the test.
    let zone = format!("Etc/GMT{:+}", Timestamp::now().as_second() / 3600 % 24 - 12);
    let day = |ago: i64| (Timestamp::now() - SignedDuration::from_hours(24 * ago)).in_tz(&zone).unwrap().date();
    for ago in 0..4 {
        let rows = format!("zip,n\n02134,{ago}\n10001,{}\n", ago + 10);
        console.write(&format!("data/in/sales_{}.csv", day(ago).strftime("%Y%m%d")), &rows);
    }
    let mut dated = with(&console.draft(), "source", "match", r"sales_${date:yyyyMMdd}\.csv");
    dated["values"]["timezone"] = zone.as_str().into();
    let found = console.post("match", &dated);
    assert_eq!(
        [&found["matched"], &found["earlier"]],
        [&json!(1), &json!({ "files": 3, "start": day(3).to_string() })]
    );
    assert!(console.post("draft/effects", &dated)["notes"][0].as_str().unwrap().contains(&day(0).to_string()));
    console.loads_as_previewed("today", &dated, 2);
    assert_eq!(console.post("match", &console.get("jobs/today/draft"))["matched"], 1);

    let mut chosen = dated.clone();
    chosen["file"] = format!("sales_{}.csv", day(2).strftime("%Y%m%d")).into();
    assert_eq!(console.post("draft/preview", &chosen)["rows"][0], json!(["02134", "2"]));

    let all = with(&dated, "source", "start", found["earlier"]["start"].clone());
    assert_eq!(console.post("match", &all)["earlier"], Value::Null);
    console.loads_as_previewed("all", &all, 8);
    console.loads_as_previewed("latest", &with(&all, "source", "pick", "latest"), 2);
    let shaped = with(&all, "columns", "code", json!({ "from": "zip" }));
    console.loads_as_previewed("shaped", &with(&shaped, "transform", "recipe", "filter-row exp:{n < 10} true\n"), 4);
    let corrected = with(&console.draft(), "source", "match", r"(?<kind>[a-z]+)_\d+\.csv");
    console.loads_as_previewed("corrected", &with(&corrected, "source", "identity", "kind"), 2);
}

#[test]
fn a_job_that_could_load_nothing_is_not_saved() {
    let console = Console::start(&[("jobs/a.toml", JOB), ("data/in/a.csv", "id,email\n1,ann@example.com\n")]);
    console.awaits("a", "/rows", 1);
    let stored = console.get("jobs/a/draft");
    assert!(console.refusal(&with(&stored, "sink", "format", "csv")).contains("holds jsonl files"));
    assert!(console.refusal(&with(&stored, "sink", "mode", "snapshot")).contains("another [sink] mode"));
    let mistyped = with(&stored, "transform", "recipe", "hash :emial SHA-256\n");
    assert!(console.refusal(&mistyped).contains("did you mean \"email\""));
    assert_eq!(each(&console.post("draft/preview", &mistyped)["held"], "file"), json!(["a.csv"]));
    assert_eq!(console.read("jobs/a.toml"), JOB);

    let new = with(&console.draft(), "sink", "url", console.path("data/new"));
    assert!(console.refusal(&with(&new, "sink", "partition_by", "emial")).contains("partition_by names \"emial\""));
    let mut merging = new.clone();
    let url = format!("sqlite:{}", console.path("data/new.db"));
    merging["values"]["sink"] = json!({ "url": url, "table": "t", "mode": "merge", "key": "di" });
    assert!(console.refusal(&merging).contains("no column \"di\" to merge by"));
    assert_eq!(console.get("jobs")["total"], 1);
    // Files may be yet to bring a column.
    console.post("draft/save", &with(&mistyped, "columns", "emial", json!({ "optional": true })));
    console.post("draft/save", &with(&merging, "sink", "key", "ID"));
    console.awaits("new", "/rows", 1);

    console.write("jobs/b.toml", &format!("{}[checks]\nname.required = true\n", JOB.replace("data/out", "data/b")));
    crate::delivery::rig::eventually(|| console.get("jobs")["total"] == 3);
    console.awaits("b", "/health", "held");
    console.post("draft/save", &with(&console.get("jobs/b/draft"), "source", "lookback", "1d"));
}

#[test]
fn a_save_tells_what_becomes_of_the_loaded_rows_and_a_rebuild_brings_them_in_step() {
    let snapshot = JOB.replace("data/out'", "data/now'\nmode = 'snapshot'");
    let files = [("jobs/a.toml", JOB), ("jobs/b.toml", &snapshot), ("data/in/a.csv", "email\nann@example.com\n")];
    let console = Console::start(&files);
    ["a", "b"].into_iter().for_each(|job| console.awaits(job, "/rows", 1));
    let effects = |draft: &Value| {
        let reply = console.post("draft/effects", draft);
        (reply["effects"][0].as_str().unwrap_or_default().to_owned(), reply["can_rebuild"] == true)
    };
    let hashing =
        |job| with(&console.get(&format!("jobs/{job}/draft")), "transform", "recipe", "hash :email SHA-256\n");
    let stored = console.get("jobs/a/draft");
    assert_eq!(effects(&with(&stored, "source", "settle", "1s")), (String::new(), false));
    assert!(effects(&with(&stored, "sink", "url", "../data/other")).0.contains("The new sink gets only"));
    assert!(effects(&with(&stored, "source", "url", "../data/other")).0.contains("count as new"));
    assert!(matches!(effects(&hashing("b")), (text, false) if text.contains("replaces that snapshot at once")));
    assert!(
        matches!(effects(&hashing("a")), (text, true) if text.contains("1 row") && text.contains("stays readable"))
    );

    assert_eq!(console.post("draft/save", &hashing("a"))["in_force"], true);
    let email = || console.project.json_lines("config/data/out").pop().unwrap()["email"].clone();
    assert_eq!(email(), "ann@example.com");
    console.post("jobs/a/rebuild", &json!({}));
    console.awaits("a", "/task/state", "done");
    assert_eq!((email().as_str().unwrap().contains('@'), &console.get("jobs/a")["rows"]), (false, &json!(1)));
}

#[test]
fn the_fields_say_which_entry_takes_each_column() {
    let console = Console::start(&[("data/in/7.csv", "Order No,x\n1,2\n")]);
    let draft = with(&console.draft(), "source", "match", r"(?<shop>\d+)\.csv");
    let selecting =
        with(&with(&draft, "columns", "id", json!({ "from": "order_no" })), "read", "other_columns", "drop");
    let fields = &console.post("draft/fields", &selecting)["fields"];
    assert_eq!(
        ["columns", "taken", "group"].map(|key| each(fields, key)),
        [json!([["id"], [], []]), json!([true, false, true]), json!([false, false, true])]
    );
    let avro = json!({ "type": "record", "name": "r", "fields": [{ "name": "a", "type": "double" }, { "name": "b", "type": "string" }] });
    let path = console.post("schemas", &json!({ "name": "a", "text": avro.to_string() }))["path"].clone();
    let field = &console.post("draft/fields", &with(&draft, "read", "schema", path))["fields"][0];
    assert_eq!([&field["name"], &field["source"], &field["imported"]["type"]], ["Order No", "a", "float"]);
}

#[test]
fn the_pandas_code_skips_the_totals_that_the_job_drops() {
    let console = Console::start(&[("data/in/a.csv", "town,units\nYork,4\nBath,1\nHull,2\nTotal,7\n")]);
    let code = console.post("draft/code", &with(&console.draft(), "read", "skip_footer", "totals"))["pandas"].clone();
    assert!(code.as_str().unwrap().contains("skiprows=[0, 4]"), "{code}");
}

#[test]
fn the_figures_of_a_sample_are_exact() {
    let country =
        |row: usize| ["FR ", "N/A"].get(row).unwrap_or(&["DE", "ES", "FR", "IT", "NL", "PL"][row % 6]).to_owned();
    let rows: String = (0..900).map(|row| format!("{row},{}{}\n", country(row), ",1".repeat(400))).collect();
    let names: String = (0..400).map(|index| format!(",c{index}")).collect();
    let console = Console::start(&[("data/in/a.csv", &format!("n,country{names}\n{rows}"))]);
    let preview = console.post("draft/preview", &console.draft());
    assert_eq!((preview["rows"].as_array().unwrap().len(), &preview["rows_sampled"]), (497, &json!(900)));
    let columns = &console.post("draft/profile", &console.draft())["columns"];
    assert_eq!(
        [&columns[0]["histogram"], &columns[0]["histogram_ranges"][1]],
        [&json!(vec![90; 10]), &json!(["90", "179"])]
    );
    assert_eq!(each(&columns[1]["top"], "value").as_array().unwrap()[6..], ["FR ", "N/A"]);
}
