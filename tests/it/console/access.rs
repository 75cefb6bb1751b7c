//! The token, sessions, other sites and the content security policy.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{BEARER, Console, TOKEN};

#[test]
fn every_route_needs_the_token() {
    let console = Console::start(&[]);
    let of_job =
        |method: &str, ends: &str| Vec::from_iter(ends.split(' ').map(|end| format!("{method} /api/jobs/a/{end}")));
    let others = "GET meta,GET jobs,GET jobs/a,GET connections,POST connections,POST connections/test,POST browse,\
        POST match,GET datasets,PUT datasets/a?file=a.csv,POST schemas,POST draft/preview,POST draft/fields,\
        POST draft/profile,POST draft/complete,POST draft/code,POST draft/effects,POST draft/save";
    let routes = of_job("GET", "runs files rejects schemas versions draft").into_iter();
    let routes = routes.chain(of_job("POST", "run pause resume retry skip reload rebuild backfill"));
    for route in routes.chain(others.split(',').map(|route| route.replace(' ', " /api/"))) {
        for header in [("Accept", "*/*"), ("Authorization", "Bearer "), ("Authorization", "Bearer the-token")] {
            console.request(&route, &[header], "").is(401);
        }
    }
    assert_eq!(console.get("jobs")["total"], 0);
    for open in ["/healthz", "/metrics", "/", "/console.css"] {
        console.request(&format!("GET {open}"), &[], "").is(200);
    }
}

#[test]
fn a_generated_token_is_private_lasting_and_not_logged() {
    let console = Console::start(&[]).restart("");
    let (file, log) = (console.project.path("state/token"), console.project.path("log"));
    let (token, log) = (std::fs::read_to_string(&file).unwrap(), std::fs::read_to_string(log).unwrap());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(token.len() > 32 && log.contains("state/token") && !log.contains(token.trim()), "{log}");
    let console = console.restart("");
    console.request("GET /api/jobs", &[("Authorization", &format!("Bearer {}", token.trim()))], "").is(200);
    console.request("GET /api/jobs", &[("Authorization", "Bearer ")], "").is(401);
}

#[test]
fn a_session_works_from_the_console_alone_until_its_logout() {
    let console = Console::start(&[]);
    console.request("POST /api/login", &[], r#"{"token":"wrong"}"#).is(401);
    let login = console.request("POST /api/login", &[], &json!({ "token": TOKEN }).to_string());
    let (cookie, flags) = login.header("set-cookie").split_once(';').unwrap();
    assert!(flags.contains("HttpOnly") && flags.contains("SameSite=Strict"), "{flags}");
    let (cookie, own) = (("Cookie", cookie), format!("http://{}", console.address));
    assert_eq!(console.request("GET /api/session", &[cookie], "").is(200)["authenticated"], true);
    console.request("POST /api/browse", &[cookie, ("Origin", &own)], "").is(200);
    console.request("POST /api/browse", &[cookie], "").is(401);
    // Another port of the same host gets the cookie too.
    for origin in ["http://127.0.0.1:1", "https://other.example", "null"] {
        console.request("POST /api/browse", &[cookie, ("Origin", origin)], "").is(403);
    }
    console.request("POST /api/logout", &[cookie, ("Origin", &own)], "").is(200);
    console.request("GET /api/jobs", &[cookie], "").is(401);
}

#[test]
fn only_known_host_names_are_served() {
    let console = Console::start(&[("ingestd.toml", "[console]\nhosts = ['ingest.example']")]);
    for (host, status) in [("localhost:80", 200), ("[::1]:80", 200), ("ingest.example", 200), ("other.example", 403)] {
        console.request("GET /api/jobs", &[BEARER, ("Host", host)], "").is(status);
        console.request("GET /", &[("Host", host)], "").is(status);
    }
    console.request("GET /", &[("Host", "localhost.other.example")], "").is(403);
    console.request("POST /api/browse", &[BEARER, ("Origin", "https://ingest.example")], "").is(200);
    console.request("GET /metrics", &[("Host", "other.example")], "").is(200);
}

#[test]
fn every_reply_has_a_strict_policy() {
    let console = Console::start(&[]);
    for path in ["/", "/js/dom.js", "/api/jobs", "/missing", "/../../Cargo.toml"] {
        let reply = console.request(&format!("GET {path}"), &[], "");
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{path}");
        assert!(!["unsafe", "*", "http", "data:"].iter().any(|word| policy.contains(word)), "{policy}");
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
    }
}
