//! The example jobs in `config/`, and the TOML in the manual.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use ingestd::config::{Job, Settings, settings_schema};
use serde_json::{Value, json};
use toml::Table;

use crate::project::Project;

fn repository(path: &str) -> PathBuf {
    PathBuf::from(std::env::var("CARGO_MANIFEST_DIR").unwrap()).join(path)
}

/// The example between local folders, with every other key as it is.
fn example(name: &str) -> Project {
    let mut job: Table =
        fs::read_to_string(repository(&format!("config/examples/{name}.toml"))).unwrap().parse().unwrap();
    let connection_keys = &settings_schema()["properties"]["connections"]["additionalProperties"];
    for (table, folder) in [("source", "in"), ("sink", "out")] {
        let table = job[table].as_table_mut().unwrap();
        table.retain(|key, _| key == "url" || connection_keys["properties"].get(key).is_none());
        let url = table["url"].as_str().unwrap();
        let dated = url.find("${").map_or("", |date| &url[url[..date].rfind('/').unwrap()..]);
        table["url"] = format!("{folder}{dated}").into();
    }
    job["source"].as_table_mut().unwrap().insert("settle".into(), "0s".into());
    job["sink"].as_table_mut().unwrap().insert("format".into(), "jsonl".into());
    Project::with_job(&job.to_string())
}

fn run_on_the_first_of_march(project: &Project) -> Value {
    project.ingestd(&["run", "job.toml", "--at", "2026-03-01", "--json"]).exits(0).json()
}

#[test]
fn every_job_in_config_passes_check() {
    for folder in ["config", "config/examples", "config/compose", "config/compose/cluster", "config/kubernetes"] {
        Project::new("").ingestd(&["check", repository(folder).to_str().unwrap()]).exits(0).says(": ok");
    }
}

#[test]
fn the_ftp_job_loads_a_day_and_moves_it_aside() {
    let project = example("ftp-daily");
    project.deliver("orders_20260301_12.csv", b"item;price;placed\nK\xe4se;3,480;01.03.2026\n");
    run_on_the_first_of_march(&project);
    assert_eq!(project.rows(), [json!({ "item": "Käse", "price": 3.48, "placed": "2026-03-01", "shop": "12" })]);
    assert!(project.path("in/done/2026/03/orders_20260301_12.csv").exists());
}

#[test]
fn the_excel_job_selects_and_types_its_columns() {
    let project = example("sftp-excel");
    project.deliver("a.xlsx", fs::read(repository("config/samples/orders_emea_lisbon.xlsx")).unwrap());
    project.deliver("~$a.xlsx", "a lock").run().exits(0);
    let row = project.rows().remove(0);
    let names: Vec<_> = row.as_object().unwrap().keys().collect();
    assert_eq!(names, ["order_id", "placed", "price", "voucher", "_source_file", "_loaded_at"]);
    assert_eq!([&row["order_id"], &row["placed"], &row["price"]], [&json!(3001), &json!("2026-03-04"), &json!(3.8)]);
}

#[test]
fn the_recipe_job_cleans_filters_and_rejects() {
    let payment = |email, status, amount| json!({ "email": email, "card": "4111-1111-1111-1234", "status": status, "amount": amount });
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    for row in [payment(" Ana@Example.com ", "paid", 5), payment("b", "test", 1), payment("c", "paid", -1)] {
        writeln!(packed, "{row}").unwrap();
    }
    let project = example("s3-recipe");
    project.deliver("2026/03/01/a.jsonl.gz", packed.finish().unwrap());
    let report = run_on_the_first_of_march(&project);
    assert_eq!([&report["rows_filtered"], &report["rows_rejected"]], [1, 1]);
    let clean = json!({ "email": "ana@example.com", "card": "xxxx-xxxx-xxxx-1234", "status": "paid", "amount": 5 });
    assert_eq!(project.json_lines("out/day=2026-03-01"), [clean]);
}

#[test]
fn the_snapshot_job_holds_only_the_newest_list() {
    let project = example("snapshot");
    project.deliver("prices_v9.csv", "sku,price\na,1\nb,2\n").run().exits(0);
    project.deliver("prices_v10.csv", "sku,price\na,3\n").run().exits(0);
    assert_eq!(project.rows(), [json!({ "sku": "a", "price": 3 })]);
    project.ingestd(&["versions", "job.toml"]).exits(0).says("prices_v9.csv");
}

#[test]
fn the_fixed_width_job_waits_for_its_marker_and_counts_its_rows() {
    let project = example("fixed-width");
    let file = |rows| format!("HDR20260301\n00001234{:20}00004220260301\nTRL{rows:06}\n", "Tamper 58 mm");
    assert_eq!(project.deliver("STOCK1.DAT", file(1)).run().exits(0).json()["files_waiting"], 1);
    project.deliver("STOCK1.OK", "").run().exits(0);
    project.deliver("STOCK2.DAT", file(2)).deliver("STOCK2.OK", "").run().exits(1).says("STOCK2.DAT is held");
    let row = json!({ "sku": "00001234", "name": "Tamper 58 mm", "quantity": 42, "counted": "2026-03-01" });
    assert_eq!(project.rows(), [row]);
}

#[test]
fn the_expecting_job_waits_for_each_shop_on_working_days() {
    let project = example("expected");
    project.deliver("sales_20260301_berlin.csv", "id,item\n1,a\n");
    run_on_the_first_of_march(&project);
    run_on_the_first_of_march(project.deliver("sales_20260301_berlin_v2.csv", "id,item\n1,b\n"));
    assert_eq!(project.rows(), [json!({ "id": 1, "item": "b", "shop": "berlin" })]);

    let settings = Settings::find(&project.path(""), Some(&project.path("state"))).unwrap();
    let expect = Job::load(&project.path("job.toml"), &Default::default(), &settings).unwrap().expect.unwrap();
    assert_eq!(expect.each[0].1, ["berlin", "dublin", "lisbon"]);
    // The Friday is excepted, and summer time begins on the Sunday.
    assert_eq!(expect.deadline_after("2027-03-25T12:00Z".parse().unwrap()), "2027-03-29T05:00Z".parse().ok());
}

/// Each block of TOML is a job, a part of one, or an `ingestd.toml`. One that starts with `# _NAME.toml` is a template
/// for the blocks below it.
#[test]
fn the_toml_in_the_manual_passes_check() {
    let settings_keys = settings_schema()["properties"].clone();
    let pages = fs::read_dir(repository("docs")).unwrap().map(|page| page.unwrap().path());
    let mut checked = 0;
    for page in pages.chain([repository("README.md")]).filter(|page| page.extension().is_some_and(|kind| kind == "md"))
    {
        let (text, mut templates) = (fs::read_to_string(&page).unwrap(), Vec::new());
        for block in text.split("```toml\n").skip(1) {
            let block = block.split("```").next().unwrap();
            let table: Table = block.parse().unwrap_or_else(|error| panic!("{}: {error}", page.display()));
            if block.starts_with("# _") {
                templates.push((&block[2..block.find(".toml").unwrap() + 5], block));
                continue;
            }
            let project = Project::new("");
            for (name, template) in &templates {
                project.write(name, template);
            }
            if table.contains_key("extends") {
                project.write("job.toml", block);
            } else if table.keys().all(|key| settings_keys.get(key).is_some()) {
                project.write("ingestd.toml", block);
            } else {
                project.write("job.toml", with_urls(table).to_string());
            }
            let report = project.ingestd(&["check", "job.toml", "--json"]).json();
            // A page cannot bring the files that it names.
            let problems = report["problems"].as_array().into_iter().flatten();
            let faults: Vec<_> = problems.filter(|problem| !problem.to_string().contains("No such file")).collect();
            assert!(faults.is_empty() && report["error"].is_null(), "{}:\n{block}\n{report:#}", page.display());
            checked += 1;
        }
    }
    assert!(checked > 3);
}

fn with_urls(mut job: Table) -> Table {
    for (table, folder) in [("source", "in"), ("sink", "out")] {
        if let Some(table) = job.entry(table).or_insert(Table::new().into()).as_table_mut() {
            table.entry("url").or_insert(folder.into());
        }
    }
    job
}
