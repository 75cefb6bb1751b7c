//! Local paths stay inside the console's folders, and uploads within their limit.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{BEARER, Console, JOB, each, with};

const PRIVATE: &str = "key,value\n1,hush-private\n";

#[test]
fn no_path_leaves_the_folders() {
    let console =
        Console::start(&[("data/in/a.csv", "key\n1\n"), ("data-2/b.csv", PRIVATE), ("../private/b.csv", PRIVATE)]);
    symlink(console.project.path("private"), console.path("data/link")).unwrap();
    symlink(console.project.path("not-yet"), console.path("data/dangling")).unwrap();
    let draft = console.draft();
    assert_eq!(console.problem(&draft), "");
    for outside in ["../private", "data/../../private", "data/link", "data/dangling", "data-2", "../state", "."] {
        let path = console.path(outside);
        console.send("browse", &json!({ "url": path })).is(403);
        let read = [
            with(&draft, "source", "url", &*path),
            with(&draft, "source", "url", format!("file://{path}")),
            with(&with(&draft, "source", "url", "${place}"), "params", "place", &*path),
            with(&draft, "read", "schema", format!("{path}/b.csv")),
            with(&draft, "transform", "recipe", format!("lookup :key '{path}/b.csv' :key")),
        ];
        for draft in &read {
            assert!(console.problem(draft).contains("outside the console's folders"), "{draft}");
            assert!(matches!(console.send("draft/save", draft).status, 403 | 422));
        }
        let sqlite = with(&with(&draft, "sink", "url", format!("sqlite:{path}/a.db")), "sink", "table", "t");
        let sqlite = with(&sqlite, "sink", "format", None::<bool>);
        for draft in [with(&draft, "sink", "url", &*path), with(&draft, "sink", "rejects", &*path), sqlite] {
            console.send("draft/save", &draft).is(403);
        }
    }
    assert_eq!(
        each(&console.post("browse", &json!({ "url": console.path("data") }))["entries"], "name"),
        json!(["in"])
    );
    symlink(console.project.path("private"), console.path("data/in/done")).unwrap();
    console.send("draft/save", &with(&draft, "source", "after", json!({ "move": "done" }))).is(403);
    symlink(console.project.path("private/b.csv"), console.path("data/in/b.csv")).unwrap();
    let draft = with(&draft, "source", "match", ".*csv");
    assert!(console.problem(&draft).contains("outside"));
    console.send("draft/save", &draft).is(403);
    for name in ["../escape", ".hidden", "a/b", ""] {
        console.send("draft/save", &json!({ "name": name, "values": console.draft()["values"] })).is(400);
    }
    assert_eq!(console.get("jobs")["total"], 0);
}

#[test]
fn config_state_and_secrets_are_closed_even_inside_the_folders() {
    let settings = "[console]\nfolders = ['..']\n[connections.a]\npassword = { file = 'data/keys/a.csv' }";
    let files =
        [("ingestd.toml", settings), ("jobs/a.toml", JOB), ("data/keys/a.csv", PRIVATE), ("data/in/a.csv", "key\n1\n")];
    let console = Console::start(&files);
    let draft = with(&console.draft(), "read", "format", "text");
    assert_eq!(console.problem(&draft), "");
    let source = |path| with(&draft, "source", "url", console.path(path));
    let closed = ["../state", "../state/work", ".", "jobs", "data/keys"].map(source).into_iter();
    let from_above = ["..", "data"].map(|path| with(&source(path), "source", "recursive", true));
    let lookup = |path| with(&draft, "transform", "recipe", format!("lookup :text '{}' :key", console.path(path)));
    for draft in closed.chain(from_above).chain(["data/keys/a.csv", "ingestd.toml", "jobs/a.toml"].map(lookup)) {
        assert!(console.problem(&draft).contains("config, state or secrets"), "{draft}");
    }
    console.send("draft/save", &with(&draft, "sink", "url", console.path("jobs"))).is(403);
    assert_eq!(each(&console.post("browse", &json!({ "url": console.path(".") }))["entries"], "name"), json!(["data"]));
}

#[test]
fn the_token_of_a_federated_login_is_closed_too() {
    let tokens = tempfile::tempdir().unwrap();
    let token = tokens.path().join("token.csv");
    std::fs::write(&token, PRIVATE).unwrap();
    let login = crate::stores::federation::file("http://127.0.0.1:1", json!({ "file": token }));
    let settings =
        format!("[console]\nfolders = ['data', {:?}]\n[connections.a]\nservice_account = '{login}'", tokens.path());
    let console = Console::start(&[("ingestd.toml", &settings), ("data/in/a.csv", "key\n1\n")]);
    let draft = with(&console.draft(), "source", "url", tokens.path().to_str().unwrap());
    assert!(console.problem(&draft).contains("config, state or secrets"));
}

#[test]
fn a_job_keeps_the_places_that_its_file_gives_it_and_gets_no_wider() {
    let job = "[source]\nurl = '../../in'\n[sink]\nurl = '../../out'\n";
    let console = Console::start(&[("jobs/a.toml", job), ("../in/a.csv", "key\n1\n"), ("../in/below/b.csv", PRIVATE)]);
    let draft = with(&console.get("jobs/a/draft"), "source", "match", ".*csv");
    assert_eq!(console.problem(&draft), "");
    assert!(console.problem(&with(&draft, "source", "recursive", true)).contains("outside"));
    assert!(console.problem(&with(&draft, "source", "url", "../../in/below")).contains("outside"));
    console.post("draft/save", &draft);
}

#[test]
fn checks_apply_to_a_draft_and_open_no_other_file() {
    let checks = "[params]\nlist = 'a'\n[checks]\nkey.references.url = '../../private/${list}.csv'\n";
    let (job, rows) = (format!("{JOB}{checks}"), "key,n\n1,5\n2,6\n");
    let lists = [("../private/a.csv", PRIVATE), ("../private/b.csv", PRIVATE)];
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/a.csv", rows), lists[0], lists[1]]);
    let draft = console.get("jobs/a/draft");
    let preview = console.post("draft/preview", &draft);
    assert_eq!((&preview["rows"], each(&preview["rejects"], "code")), (&json!([["1", "5"]]), json!(["check"])));
    let lookup = "lookup :key '../../private/a.csv' :key";
    for wider in [with(&draft, "params", "list", "b"), with(&draft, "transform", "recipe", lookup)] {
        assert!(console.problem(&wider).contains("outside the console's folders"), "{wider}");
        assert!(matches!(console.send("draft/save", &wider).status, 403 | 422));
    }
    let references = json!({ "references": { "url": console.path("../private/b.csv") } });
    console.send("draft/save", &with(&draft, "checks", "key", references)).is(403);
    console.post("draft/save", &with(&draft, "read", "max_bad_rows", 1));
    assert!(console.read("jobs/a.toml").contains("key.references.url"));
}

#[test]
fn uploads_are_numbered_and_limited() {
    let console = Console::start(&[("ingestd.toml", "[console]\nmax_upload = '1MB'")]);
    let put = |target: &str, headers: &[(&str, &str)], body: &str| {
        console.request(&format!("PUT /api/datasets/{target}"), &[&[BEARER], headers].concat(), body)
    };
    put("prices?file=a.csv", &[("Content-Length", "1000001")], "").is(413);
    let chunks = format!("{:x}\r\n{}\r\n0\r\n\r\n", 1_000_001, "x".repeat(1_000_001));
    put("prices?file=a.csv", &[("Transfer-Encoding", "chunked")], &chunks).is(413);
    for target in ["prices?file=..%2Fa.csv", "prices?file=.a", "prices", "..%2F..?file=a.csv"] {
        put(target, &[], "a").is(400);
    }
    assert_eq!(std::fs::read_dir(console.path("data/datasets")).unwrap().count(), 0);

    (1..=10).for_each(|price| drop(put("prices?file=a.csv", &[], &format!("price\n{price}\n")).is(200)));
    let dataset = &console.get("datasets")["datasets"][0];
    let rows = |source| console.post("draft/preview", &json!({ "values": { "source": source } }))["rows"].clone();
    assert_eq!(rows(&dataset["source"]), json!([["10"]]));
    assert_eq!(rows(&dataset["versions"][9]["source"]), json!([["1"]]));
    put("full?file=a.csv", &[], &"x".repeat(1_000_000)).is(200);
}
