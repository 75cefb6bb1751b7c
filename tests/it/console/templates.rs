//! Jobs that extend a template.

use serde_json::{Value, json};

use super::{Console, JOB, each, hanging_up, with};

const OWN: &str =
    "# Berg.\nextends = '_t.toml'\n\n[read]\ndecimal = ','\n\n[columns]\nb = 'text'\na = { from = 'A' }\n";

fn start() -> Console {
    let template = format!(
        "schedule = '1h'\n{JOB}recursive = true\n[read]\ndelimiter = ';'\n[columns]\na = 'int'\nshop = {{ value = 'berg' }}\n\
         [transform]\nrecipe_file = 'steps'\n"
    );
    let files = [("jobs/_t.toml", &*template), ("jobs/a.toml", OWN), ("jobs/steps", "uppercase :b\n")];
    Console::start(&[&files[..], &[("data/in/a.csv", "A;b\n1;x\n")]].concat())
}

#[test]
fn a_draft_has_the_inherited_values_and_a_save_writes_only_what_differs() {
    let console = start();
    assert_eq!(each(&console.get("jobs")["jobs"], "job"), json!(["a"]));
    let open = || console.get("jobs/a/draft");
    let draft = open();
    assert_eq!(draft["values"]["read"], json!({ "delimiter": ";", "decimal": "," }));
    assert!(draft["extends"] == "_t.toml" && draft["inherited"].as_array().unwrap().contains(&"read.delimiter".into()));
    assert_eq!(console.post("draft/preview", &draft)["rows"], json!([["1", "X", "berg"]]));
    assert_eq!(each(&console.post("draft/fields", &draft)["fields"], "name"), json!(["A", "b"]));
    assert!(console.post("draft/code", &draft)["pandas"].as_str().unwrap().contains("\"berg\""));
    console.post("draft/save", &draft);
    assert_eq!(console.read("jobs/a.toml"), OWN);

    let own = || json!(console.read("jobs/a.toml").parse::<toml::Table>().unwrap());
    let mut wanted = own();
    let edited = with(&draft, "columns", "a", json!({ "type": "int", "from": "A", "optional": true }));
    let edited = with(&with(&edited, "source", "recursive", Value::Null), "transform", "recipe", "trim :b\n");
    console.post("draft/save", &edited);
    wanted["columns"]["a"]["optional"] = true.into();
    (wanted["source"], wanted["transform"]) = (json!({ "recursive": false }), json!({ "recipe": "trim :b\n" }));
    assert_eq!((own(), console.read("jobs/steps")), (wanted, "uppercase :b\n".into()));

    console.post(
        "draft/save",
        &with(&with(&open(), "source", "recursive", true), "transform", "recipe", "uppercase :b\n"),
    );
    assert_eq!([&own()["source"], &own()["transform"]], [&json!({}), &json!({})]);
    assert_eq!(console.post("draft/preview", &open())["rows"], json!([["1", "X", "berg"]]));
}

#[test]
fn an_inherited_key_cannot_go_and_a_changed_template_is_a_conflict() {
    let console = start();
    let draft = console.get("jobs/a/draft");
    for (table, key) in [("read", "delimiter"), ("columns", "shop")] {
        let refusal = console.send("draft/save", &with(&draft, table, key, Value::Null)).is(422);
        assert_eq!(refusal["problems"][0]["key"], format!("{table}.{key}"));
    }
    console.write("jobs/_t.toml", &console.read("jobs/_t.toml").replace("';'", "';'\nheader = 0"));
    console.send("draft/save", &draft).is(409);
    let problem = &console.post("draft/preview", &console.get("jobs/a/draft"))["problems"][0];
    assert!(
        problem["key"] == "read.header" && problem["message"].as_str().unwrap().starts_with("_t.toml:12: "),
        "{problem}"
    );
    assert_eq!(console.read("jobs/a.toml"), OWN);
}

#[test]
fn extends_opens_no_way_to_files_or_secrets() {
    let (server, elsewhere) = (hanging_up(), hanging_up());
    let template = format!(
        "source = {{ url = 'ftp://me@{server}/in', password = 'hush-template' }}\nread.password = {{ file = '../keys/zip' }}\n\
         sink = {{ url = 'postgres://me:${{login}}@{server}/db', table = 't' }}\nparams.token = 'hush-token'"
    );
    let console = Console::start(&[
        ("data/shared/_t.toml", &template),
        ("data/keys/zip", "hush-file"),
        ("jobs/a.toml", "extends = '../data/shared/_t.toml'\nparams.login = 'hush-param'"),
        ("jobs/_later.toml", "source.password = 'hush-later'"),
        (
            "jobs/b.toml",
            &format!("extends = '_later.toml'\nsource = {{ url = 'ftp://{server}', connection = 'awaited' }}"),
        ),
    ]);
    let draft = console.get("jobs/a/draft");
    assert_eq!(draft["values"]["params"], json!({ "token": "***", "login": "***" }));
    assert_eq!(console.post("draft/code", &draft)["masked"], true);
    assert!(
        console
            .problem(&with(&draft, "source", "url", format!("ftp://me@{elsewhere}/in")))
            .contains("no config file ties")
    );
    assert!(console.problem(&with(&draft, "columns", "x", json!({ "value": "${token}" }))).contains("is a secret"));
    for mut draft in [draft, console.draft()] {
        draft["values"]["extends"] = "_later.toml".into();
        console.send("draft/save", &draft).is(403);
    }
    console.send("draft/save", &json!({ "name": "_new", "values": console.draft()["values"] })).is(400);
    for folder in ["data/shared", "data/keys"] {
        let problem = console.problem(&with(&console.draft(), "source", "url", console.path(folder)));
        assert!(problem.contains("config, state or secrets"), "{problem}");
    }
    let connection = json!({ "name": "awaited", "url": format!("ftp://{elsewhere}"), "keys": {} });
    console.send("connections", &connection).is(409);
}
