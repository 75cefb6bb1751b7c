//! No secret reaches the browser, which every request of these tests checks, or a server that it is not tied to.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Console, JOB, each, hanging_up, with};
use crate::stores::federation;
use crate::stores::ftp_mock::{FtpMock, Quirks};

/// A server that nothing may connect to.
struct Second(TcpListener);

impl Second {
    fn start() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}/place", self.0.local_addr().unwrap())
    }

    fn assert_untouched(&self) {
        self.0.set_nonblocking(true).unwrap();
        assert!(self.0.accept().is_err());
    }
}

#[test]
fn no_reply_has_a_secret_and_saving_keeps_them() {
    let (_server, folder) = FtpMock::start(Quirks::default());
    let job = format!(
        "# password = 'hush-old'\n[params]\nlogin = 'hush-param'\n[source]\nurl = '{}'\npassword = 'hush-own'\n\
         [read]\npassword = 'hush-zip'\n\
         [read.decrypt]\npassphrase = 'hush-phrase'\n[alerts]\nwebhook = 'http://SERVER/hush-hook'\n\
         [sink]\nurl = 'postgres://me:${{login}}@SERVER/db'\ntable = 't'\n",
        folder.url
    );
    let broken = "[source]\nurl = 'ftp://me:hush-url@SERVER'\npasword = 'hush-typo'\n\
                  [sink]\nurl = 'mysql://SERVER/db?password=hush-query'";
    let settings = "[connections.a]\npassword = 'hush-named'\nurl = 'postgres://me:hush-home@SERVER/db'";
    let server = hanging_up();
    let [job, broken, settings] = [&*job, broken, settings].map(|text| text.replace("SERVER", &server));
    let files = [
        ("jobs/a.toml", &*job),
        ("jobs/b.toml", &broken),
        ("jobs/c.toml", "password = 'hush-cut"),
        ("ingestd.toml", &settings),
    ];
    let console = Console::start(&files);
    assert_eq!(each(&console.get("jobs")["jobs"], "job"), json!(["b", "c", "a"]));
    assert_eq!(console.get("connections")["connections"][0]["keys"]["password"], "***");
    console.request("GET /api/jobs/c/draft", &[super::BEARER], "").is(422);
    for name in ["a", "b"] {
        let draft = console.get(&format!("jobs/{name}/draft"));
        assert_eq!(console.post("draft/code", &draft)["masked"], true);
        for route in ["draft/preview", "draft/fields", "draft/profile", "match"] {
            console.post(route, &draft);
        }
    }
    let draft = console.get("jobs/a/draft");
    for (table, key) in [("source", "match"), ("transform", "recipe")] {
        assert!(console.problem(&with(&draft, table, key, "${login}")).contains("a secret"));
    }
    console.post("draft/save", &with(&draft, "source", "match", "none"));
    assert_eq!(console.read("jobs/a.toml").replace("match = \"none\"\n", ""), job);
}

#[test]
fn a_stored_secret_cannot_be_pointed_at_a_second_server() {
    let ((first, folder), second) = (FtpMock::start(Quirks::default()), Second::start());
    let (tied, other) = (&folder.url, second.url("ftp"));
    let settings = format!(
        "[connections.tied]\nurl = '{tied}'\npassword = {{ env = 'FEED_PASSWORD' }}\n[connections.loose]\npassword = 'hush-loose'"
    );
    let job = format!(
        "[params]\nplace = '{tied}'\n[source]\nurl = '${{place}}'\npassword = 'hush-own'\nmatch = 'none'\n[sink]\nurl = '../data/out'"
    );
    let console = Console::start(&[("ingestd.toml", &settings), ("jobs/a.toml", &job), ("data/in/a.csv", "a\n1\n")]);
    console.post("browse", &json!({ "connection": "tied" }));
    assert!(first.count("PASS hush-variable") > 0);
    console.post("connections", &json!({ "name": "mine", "url": other }));

    let (stored, new) = (console.get("jobs/a/draft"), console.draft());
    let moved = with(&stored, "source", "url", &*other);
    let named = |name, url: &str| with(&with(&new, "source", "url", url), "source", "connection", name);
    let drafts = [
        with(&stored, "params", "place", &*other),
        with(&moved, "source", "connection", "mine"),
        moved,
        named("tied", &other),
        named("loose", &other),
        named("tied", &tied.replace("ftp:", "sftp:")),
        with(&new, "source", "url", "s3://any-bucket"),
    ];
    for draft in &drafts {
        assert!(console.problem(draft).contains("ties this login"), "{draft}");
        assert_eq!(console.post("match", draft)["problems"][0]["key"], "source.url");
        console.send("draft/save", draft).is(403);
    }
    console.send("browse", &json!({ "connection": "tied", "url": other })).is(403);
    console.send("browse", &json!({ "job": "a", "url": other })).is(403);
    let sink = |url: &str| with(&with(&new, "sink", "url", url), "sink", "connection", "tied");
    let table = with(&with(&sink(&second.url("postgres")), "sink", "table", "t"), "sink", "format", None::<bool>);
    for draft in [sink(&other), with(&sink(tied), "sink", "rejects", &*other), table] {
        console.post("draft/preview", &draft);
        console.send("draft/save", &draft).is(403);
    }
    for (key, value) in [("password", json!({ "env": "FEED_PASSWORD" })), ("endpoint", second.url("http").into())] {
        assert!(console.problem(&with(&new, "source", key, value)).contains("cannot set"));
    }
    second.assert_untouched();
}

#[test]
fn a_new_connection_takes_only_what_is_typed() {
    let ((server, folder), second) = (FtpMock::start(Quirks::default()), Second::start());
    let console = Console::start(&[("ingestd.toml", "# Ours.\nkeep_history = '9d'\n"), ("jobs/a.toml", JOB)]);
    let federation = federation::file(&second.url("http"), json!({ "file": console.path("ingestd.toml") }));
    let borrowing = [
        ("gs://bucket".into(), json!({ "endpoint": second.url("http"), "service_account": federation.to_string() })),
        (second.url("ftp"), json!({ "password": { "env": "FEED_PASSWORD" } })),
        (second.url("ftp"), json!({ "password": { "file": "ingestd.toml" } })),
        (second.url("sftp"), json!({ "password": "x", "known_hosts": "ingestd.toml" })),
        (second.url("postgres"), json!({ "user": "me" })),
        ("s3://bucket".into(), json!({ "endpoint": second.url("http") })),
        ("s3://bucket".into(), json!({ "endpoint": second.url("http"), "profile": "default" })),
    ];
    for (url, keys) in borrowing {
        let connection = json!({ "name": "new", "url": url, "keys": keys });
        assert_eq!(console.post("connections/test", &connection)["ok"], false);
        console.send("connections", &connection).is(403);
    }
    second.assert_untouched();

    let connection = json!({ "name": "new", "url": folder.url, "keys": { "password": "hush-typed" } });
    assert_eq!(console.post("connections/test", &connection)["ok"], true);
    console.post("connections", &connection);
    console.send("connections", &connection).is(409);
    let settings = console.read("ingestd.toml");
    assert!(settings.starts_with("# Ours.\n") && !settings.contains("hush"), "{settings}");
    let file = std::fs::read_dir(console.path("secrets")).unwrap().next().unwrap().unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let logins = server.count("PASS hush-typed");
    assert_eq!(console.post("connections/test", &json!({ "name": "new" }))["ok"], true);
    assert!(server.count("PASS hush-typed") > logins);
}

#[test]
fn the_console_keeps_on_load_and_can_neither_set_it_nor_see_its_secrets() {
    let ends = |name| format!("[source]\nurl = '../data/{name}'\n[sink]\nurl = '../data/{name}-out'\n[on_load]\n");
    let command = ends("a") + "command = ['true', '${x}']\n";
    let webhook = ends("b") + "webhook = { env = 'A' }\npassword = 'hush-own'\nheaders = { X-A = 'hush-header' }\n";
    let console = Console::start(&[("jobs/a.toml", &command), ("jobs/b.toml", &webhook), ("data/in/a.csv", "a\n1\n")]);
    let (a, b) = (console.get("jobs/a/draft"), console.get("jobs/b/draft"));
    assert_eq!(console.post("draft/code", &b)["masked"], true);
    for draft in [&a, &b, &console.draft()] {
        console.send("draft/save", &with(draft, "on_load", "command", json!(["false"]))).is(403);
        console.send("draft/save", &with(draft, "on_load", "webhook", "http://127.0.0.1/")).is(403);
    }
    assert_eq!([console.read("jobs/a.toml"), console.read("jobs/b.toml")], [&*command, &*webhook]);
    console.post("draft/save", &with(&a, "source", "match", "none"));
    assert_eq!(console.read("jobs/a.toml").replace("match = \"none\"\n", ""), command);
}

#[test]
fn the_console_sets_no_command() {
    let (server, console) = (Second::start(), Console::start(&[("data/in/a.csv", "id\n1\n")]));
    let command = json!({ "command": ["touch", console.path("ran")] });
    let jump_host =
        json!({ "url": server.url("ssh").replace("//", "//me@").replace("/place", ""), "password": command });
    let draft = with(&console.draft(), "source", "url", server.url("https"));
    let headers = json!({ "X-Key": command });
    for (key, value) in [("password", &command), ("proxy", &command), ("headers", &headers), ("jump_host", &jump_host)]
    {
        let draft = with(&draft, "source", key, value.clone());
        console.send("draft/save", &draft).is(403);
        console.send("draft/preview", &draft);
        console.send("connections", &json!({ "name": "a", "url": server.url("sftp"), "keys": { key: value } })).is(403);
    }
    assert!(!std::path::Path::new(&console.path("ran")).exists());
    server.assert_untouched();
}
