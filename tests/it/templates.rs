//! Jobs that extend templates, and `check --show`.

use std::fs;

use ingestd::config::{Job, Overrides, Settings};
use serde_json::{Value, json};

use crate::project::Project;

const PLACES: &str = "[sink]\nurl = 'out'\nformat = 'jsonl'\n[source]\nurl = 'in'\nsettle = '0s'\n";

fn extending(template: &str, own: &str) -> Project {
    let project = Project::with_job(&format!("extends = '_t.toml'\n{own}"));
    project.write("_t.toml", template);
    project
}

fn shown(project: &Project) -> Value {
    let text = project.ingestd(&["check", "--show", "job.toml"]).exits(0).stdout;
    json!(text.parse::<toml::Table>().unwrap())
}

/// The file's name, the line and the cause of each.
fn problems(project: &Project) -> Vec<String> {
    let report = project.ingestd(&["check", ".", "--json"]).exits(78).json();
    let describe = |own: &Value| {
        let file = own["file"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{file}:{}: {}", own["line"], own["cause"].as_str().unwrap())
    };
    report["problems"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn two_suppliers_load_into_one_table_from_one_template() {
    let project = extending(
        "name = 'shared'\n[source]\nurl = 'in/${supplier}'\nsettle = '0s'\n[sink]\nurl = 'sqlite:shop.db'\ntable = 'prices'\n\
         [columns]\nsku = 'text'\nprice = 'decimal(8,2)'\nsupplier = { value = '${supplier}' }",
        "params.supplier = 'berg'\nread.decimal = ','\ncolumns.price = { from = 'Preis' }",
    );
    project.write("costa.toml", "extends = '_t.toml'\nparams.supplier = 'costa'");
    project.deliver("berg/a.csv", "sku;Preis\n01;1.204,5\n").deliver("costa/a.csv", "sku,price\n02,3\n");
    project.ingestd(&["run", "."]).exits(0);
    project.deliver("berg/b.csv", "sku;Preis\n03;7,25\n");
    project.ingestd(&["run", "_t.toml", "costa.toml", "job.toml"]).exits(0).says("costa: nothing new");
    let rows =
        "select group_concat(sku || ' ' || printf('%.2f', price) || ' ' || supplier, ', ' order by sku) from prices";
    let database = rusqlite::Connection::open(project.path("shop.db")).unwrap();
    let rows: String = database.query_row(rows, [], |row| row.get(0)).unwrap();
    assert_eq!(rows, "01 1204.50 berg, 02 3.00 costa, 03 7.25 berg");
    assert_eq!(project.ingestd(&["check", "_t.toml"]).exits(0).stdout, "costa: ok\njob: ok\n");
    project.ingestd(&["run", "_t.toml"]).exits(78).says("is a template");
}

#[test]
fn tables_merge_along_a_chain_and_values_are_replaced() {
    let project = extending(
        "extends = '_base.toml'\nread.null_values = ['c']\ncolumns.a = { optional = true }\nparams.file = 'f'",
        "read.password = { file = 'p' }\ncolumns = { c = 'int', b = 'text' }\ntransform.recipe = 'trim :b'",
    );
    let base = "params.env = 'e'\nread = { null_values = ['a', 'b'], delimiter = ';', password = { env = 'P' } }\n\
                columns = { a = 'int', b = { from = 'B' } }\ntransform.recipe_file = 'gone'\n";
    let job = shown(project.write("_base.toml", format!("{base}{PLACES}")));
    assert_eq!(job["params"], json!({ "env": "e", "file": "f" }));
    assert_eq!(job["read"], json!({ "null_values": ["c"], "delimiter": ";", "password": { "file": "p" } }));
    assert_eq!(job["columns"].to_string(), r#"{"a":{"type":"int","optional":true},"b":"text","c":"int"}"#);
    assert_eq!(job["transform"], json!({ "recipe": "trim :b" }));
    assert!(job["extends"].is_null());
}

#[test]
fn a_relative_path_starts_at_the_file_that_has_the_key() {
    let project = Project::with_job("extends = 'shared/_t.toml'\nsource.url = 'in'");
    let template = PLACES.replace("'out'", "'out'\nrejects = 'bad'")
        + "[read]\nmax_bad_rows = 1\nschema = 's.avsc'\n[transform]\nrecipe = \"lookup :id 'names.csv' :code\"\n\
           [expect]\nby = '0 7 * * *'\nexcept_dates = 'days'";
    project.write("shared/_t.toml", template).write("shared/days", "2026-12-25\n");
    project.write("shared/s.avsc", r#"{"type":"record","name":"r","fields":[{"name":"id","type":"long"}]}"#);
    project.write("shared/names.csv", "code,name\n1,right\n").write("names.csv", "code,name\n1,wrong\n");
    project.deliver("a.csv", "id\n1\nx\n").run().exits(0);
    assert_eq!(project.json_lines("shared/out"), [json!({ "id": 1, "id_name": "right" })]);
    assert!(project.path("shared/bad").is_dir());
}

#[test]
fn each_problem_names_the_file_and_line_of_its_key_once() {
    let template =
        format!("{PLACES}setle = 1\n[transform]\nrecipe = '''\ntrim :a\ntrimm :a\n'''\n[read]\nheader = 0\n");
    let project = extending(&template, "\nread.header = 1\nsource.recursive = 'yes'");
    project.write("other.toml", "extends = '_t.toml'");
    let places: Vec<_> =
        problems(&project).iter().map(|problem| problem.split(": ").next().unwrap().to_owned()).collect();
    assert_eq!(places, ["job.toml:4", "_t.toml:7", "_t.toml:11", "_t.toml:14"]);
    project.ingestd(&["check", "."]).says("in [source] (for job.toml, other.toml)");
    assert!(problems(project.write("_t.toml", "\n[source")).concat().starts_with("_t.toml:2: this is not valid TOML"));
}

#[test]
fn a_chain_must_end_soon_and_in_templates() {
    for (template, problem) in [
        ("extends = './_t.toml'", "_t.toml:1: ./_t.toml extends itself"),
        ("extends = '_gone.toml'", "_t.toml:1: the template _gone.toml cannot be read"),
        ("extends = 'job.toml'", "_t.toml:1: `extends` takes one template"),
        ("extends = ['_a.toml']", "_t.toml:1: `extends` takes one template"),
    ] {
        let found = problems(&extending(template, "")).concat();
        assert!(found.starts_with(problem), "{found}");
    }
    let project = extending("extends = '_2.toml'", "");
    for number in 2..=8 {
        project.write(&format!("_{number}.toml"), format!("extends = '_{}.toml'", number + 1));
    }
    assert!(problems(project.write("_9.toml", PLACES))[0].contains("up to 8 templates"));
    project.write("_8.toml", PLACES).ingestd(&["check", "job.toml"]).exits(0);
}

#[test]
fn keys_that_move_into_a_template_keep_the_fingerprints() {
    let fingerprints = |project: &Project| {
        let settings = Settings::find(&project.path(""), Some(&project.path("state"))).unwrap();
        let job = Job::load(&project.path("job.toml"), &Overrides::default(), &settings).unwrap();
        (job.settings, job.reading_settings)
    };
    let lines = [
        "sink.url = 'out'",
        "source.url = 'in'",
        "read.delimiter = ';'",
        "columns.a.type = 'int'",
        "source.match = 'a.*'",
        "columns.a.from = 'A'",
        "transform.recipe = 'trim :b'",
        "columns.b = 'text'",
        "read.decimal = ','",
    ];
    let whole = fingerprints(&Project::with_job(&lines.join("\n")));
    for moved in 0..=lines.len() {
        assert_eq!(fingerprints(&extending(&lines[..moved].join("\n"), &lines[moved..].join("\n"))), whole, "{moved}");
    }
}

#[test]
fn a_template_in_the_source_is_not_data() {
    let project = Project::with_job("extends = 'in/_t.toml'\nsource.url = 'in'\nsink.url = 'out'");
    project.deliver("_t.toml", PLACES).deliver("a.csv", "id\n1\n");
    assert_eq!(project.run().exits(0).json()["files_matched"], 1);
}

#[test]
fn after_waits_for_a_job_that_extends_also_while_it_is_broken() {
    let project = extending(PLACES, "source.after = 'delete'");
    let other = |more: &str| project.write("other.toml", format!("extends = '_t.toml'\nsink.url = 'second'\n{more}"));
    for more in ["", "read.heder = 1"] {
        other(more).deliver("a.csv", "id\n1\n").run();
        assert!(project.path("in/a.csv").exists(), "{more}");
    }
    other("").ingestd(&["run", "other.toml"]).exits(0);
    project.run().exits(0);
    assert!(!project.path("in/a.csv").exists());
    assert_eq!([project.rows(), project.json_lines("second")], [[json!({ "id": 1 })], [json!({ "id": 1 })]]);
}

#[test]
fn a_job_that_is_named_like_a_template_is_reported_and_keeps_its_history_when_renamed() {
    let project = Project::with_job(&format!("name = '_old'\n{PLACES}"));
    project.deliver("a.csv", "id\n1\n").run().exits(0);
    fs::remove_file(project.path("job.toml")).unwrap();
    project.write("_old.toml", PLACES).write("_unused.toml", "read.delimiter = ';'");
    for command in ["check", "run", "status", "serve"] {
        let run = project.ingestd(&[command, "."]).exits(78).says("take the `_` off");
        assert!(!(run.stdout + run.stderr.as_str()).contains("_unused"));
    }
    fs::rename(project.path("_old.toml"), project.path("old.toml")).unwrap();
    project.deliver("b.csv", "id\n2\n").ingestd(&["run", "."]).exits(0);
    assert_eq!(project.rows(), [json!({ "id": 1 }), json!({ "id": 2 })]);
}

#[test]
fn show_masks_the_secrets_of_every_file() {
    let project = extending(
        "source = { url = 'ftp://me@127.0.0.1/in', password = 'hush-key' }\nalerts.webhook = 'http://127.0.0.1/hush-hook'\n\
         sink = { url = 'postgres://me:${login}@127.0.0.1/db', table = 't' }\nread.decrypt.passphrase = 'hush-phrase'",
        "params = { login = 'hush-param', region = 'emea' }\nread.password = { env = 'ZIP' }\n\
         transform.recipe = \"set-column :a 'mysql://me:hush-step@127.0.0.1'\"",
    );
    for more in [&[][..], &["--json"], &["--param", "login=hush-flag"]] {
        let run = project.ingestd(&[&["check", "--show", "job.toml"], more].concat()).exits(0);
        assert!(!run.stdout.contains("hush-") && run.stdout.contains("# from _t.toml"), "{}", run.stdout);
    }
    let job = shown(&project);
    assert_eq!(job["source"], json!({ "url": "ftp://me@127.0.0.1/in", "password": "***" }));
    assert_eq!([&job["params"]["region"], &job["read"]["password"]["env"]], ["emea", "ZIP"]);
}
