//! Building a job by looking at its files.

use serde_json::json;

use super::{Console, each, with};

#[test]
fn an_empty_config_comes_to_load_rows() {
    let files =
        [("data/in/a_1.csv", "id;name\n1; ann\n2;\nx;bob\n"), ("data/in/notes.md", ""), ("data/in/old/a.csv", "")];
    let console = Console::start(&files);
    let listed = console.post("browse", &json!({ "url": console.path("data/in") }));
    assert_eq!(
        (each(&listed["entries"], "name"), &listed["parent"]),
        (json!(["old", "a_1.csv", "notes.md"]), &json!(console.path("data")))
    );
    let draft = with(&with(&console.draft(), "source", "match", r"${kind}_\d\.csv"), "params", "kind", "a");
    let found = console.post("match", &draft);
    assert_eq!(each(&found["files"], "matched"), json!([true, false]));
    assert_eq!([&found["pattern"], &found["suggested"]], [r"(?:a)_\d\.csv", r"a_(\d+)\.(?i:csv)"]);

    let mut draft = with(&with(&draft, "columns", "id", "int"), "transform", "recipe", "trim :name\nuppercase :name\n");
    let preview = console.post("draft/preview", &draft);
    assert_eq!(preview["rows"], json!([["1", "ANN"], ["2", null]]));
    assert_eq!(
        ["valid", "blank", "wrong"].map(|key| each(&preview["columns"], key)),
        [json!([2, 1]), json!([0, 1]), json!([1, 0])]
    );
    assert_eq!(
        [&preview["held"][0]["file"], &preview["rejects"][0]["raw"], &preview["detected"]["delimiter"]],
        ["a_1.csv", "x;bob", ";"]
    );
    assert_eq!(each(&console.post("draft/fields", &draft)["fields"], "type"), json!(["text", "text"]));
    assert_eq!(console.post("draft/profile", &draft)["columns"][0]["mean"], 1.5);
    draft["steps"] = 1.into();
    assert_eq!(console.post("draft/preview", &draft)["rows"][0][1], "ann");
    let mistyped = console.post("draft/preview", &with(&draft, "transform", "recipe", "trim :name\ntirm :name"));
    assert_eq!(mistyped["problems"][0]["recipe_line"], 2);
    let completed = console.post("draft/complete", &json!({ "typed": "copy :ö n", "columns": ["name"] }));
    assert_eq!([&completed["start"], &completed["options"]], [&json!(8), &json!([":name"])]);

    console.post("draft/save", &with(&draft, "read", "max_bad_rows", 1));
    console.awaits("new", "/rows", 2);
    assert_eq!(console.project.json_lines("config/data/out")[0], json!({ "id": 1, "name": "ANN" }));
}

#[test]
fn an_imported_schema_names_and_types_the_columns() {
    let console = Console::start(&[("data/in/a.csv", "x\n1\n")]);
    let schema = json!({ "type": "record", "name": "r", "fields": [{ "name": "price", "type": "double" }] });
    let imported = console.post("schemas", &json!({ "name": "../a.avsc", "text": schema.to_string() }));
    let preview = console.post("draft/preview", &with(&console.draft(), "read", "schema", imported["path"].clone()));
    assert_eq!([&preview["columns"][0]["name"], &preview["columns"][0]["type"]], ["price", "float"]);
    console.send("schemas", &json!({ "name": "a", "text": "{" })).is(400);
}

#[test]
fn the_pandas_code_has_the_options_and_quotes_every_name() {
    let console = Console::start(&[("data/in/a\".csv", "sep=;\nid;\"x\"\"); y\\\"\n1;a\n")]);
    let draft = with(&console.draft(), "columns", "new\nname", json!({ "from": "id" }));
    let code = console.post("draft/code", &draft)["pandas"].as_str().unwrap().to_owned();
    for part in [r#"a\".csv""#, r#"sep=";""#, "skiprows=2", r#"names=["id", "x\"); y\\"]"#, r#"{"id": "new\nname"}"#] {
        assert!(code.contains(part), "no {part} in {code}");
    }
}
