//! Web servers: Apache, and mocks for what it cannot be made to do.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use flate2::write::ZlibEncoder;
use flate2::{Compression, GzBuilder};
use ingestd::config::{Job, Overrides, Settings};
use ingestd::context::{Context, Request};

use super::partner::Site;
use super::{ids, loads, project, writes_nothing};
use crate::delivery::rig::{csv, days_ago, eventually, numbered, sorted};
use crate::project::Project;
use crate::proxy::Proxy;
use crate::servers::Folder;
use crate::stores::http_mock::{HttpMock, header, reply};

const VERSION: &str = "ETag: \"1\"\r\n";

fn on_mock(server: &HttpMock, path: &str, keys: &str) -> Project {
    project(&Folder::at(&format!("{}/{path}", server.endpoint)), keys)
}

#[test]
#[ignore = "needs the test servers"]
fn a_file_is_waited_for_fetched_once_and_watched() {
    let site = Site::new();
    let project = project(&site.below("a b.csv"), "");
    loads(&project, 0, &[]);
    site.put("a b.csv", csv(&["a"]));
    loads(&project, 0, &["a"]);
    writes_nothing(&project);
    assert_eq!(site.requests().iter().filter(|line| *line == "GET a%20b.csv 200").count(), 1);
    site.put("a b.csv", csv(&["a"]));
    writes_nothing(&project);
    site.put("a b.csv", csv(&["b"]));
    loads(&project, 1, &["a"]).says("on_change");
    loads(project.edit_job("[source]", "[source]\non_change = 'replace'"), 0, &["b"]);
}

#[test]
#[ignore = "needs the test servers"]
fn a_cut_download_goes_on_where_it_stopped() {
    let (site, rows) = (Site::new(), numbered(&"x".repeat(90), 20_000));
    site.put("a.csv", csv(&rows));
    let (proxy, source) = Proxy::before(&site.below("a.csv"));
    proxy.cut_after(1_500_000);
    let project = project(&source, "");
    project.run().exits(0);
    assert!(ids(&project) == sorted(rows) && proxy.bytes_passed() < 2_600_000);
    eventually(|| site.requests().contains(&"GET a.csv 206".to_owned()));
}

#[test]
#[ignore = "needs the test servers"]
fn an_index_leads_to_files_with_any_name_and_to_folders() {
    let site = Site::new();
    for (path, id) in [("a#1 ?ü%20&.csv", "a"), ("sub/b.csv", "b"), ("sub/deeper/c.csv", "c"), ("notes.txt", "no")] {
        site.put(path, csv(&[id]));
    }
    loads(&project(&site.below(""), "match = '.*\\.csv'"), 0, &["a"]);
    loads(&project(&site.below(""), "match = '.*\\.csv'\nrecursive = true"), 0, &["a", "b", "c"]);
    loads(&project(&site.below("sub/"), "recursive = true"), 0, &["b", "c"]);
    loads(&project(&site.below("typo/"), ""), 1, &[]);
    loads(&project(&site.below("").without("ca_file"), ""), 1, &[]).says("ca_file");
}

#[test]
fn a_server_without_head_or_versions_is_known_by_its_content() {
    let content = Arc::new(Mutex::new(csv(&["a"])));
    let shared = content.clone();
    let server = HttpMock::start(move |request| match request.starts_with("HEAD") {
        true => reply(405, "", ""),
        false => reply(200, "", &shared.lock().unwrap()),
    });
    let project =
        on_mock(&server, "export?format=csv&token=hush-query", "on_change = 'replace'\n[read]\nformat = 'csv'");
    loads(&project, 0, &["a"]);
    assert_eq!(server.take_requests().iter().filter(|own| own.starts_with("GET /export?format=csv&")).count(), 1);
    writes_nothing(project.edit_job("hush-query", "hush-renewed"));
    *content.lock().unwrap() = csv(&["b"]);
    let run = loads(&project, 0, &["b"]);
    let records = std::fs::read_to_string(project.path("out/_loads/0000000001.json")).unwrap();
    assert!(![run.stdout, run.stderr, records].concat().contains("hush-"));
}

#[test]
fn a_date_in_the_query_makes_a_delivery_of_each_day() {
    let server = HttpMock::start(|request| match request.split(['=', ' ']).nth(2).unwrap() {
        today if today == days_ago(0) => reply(404, "", ""),
        day => reply(200, "", &csv(&[format!("x{day}")])),
    });
    let project = on_mock(&server, "a.csv?day=${date:yyyy-MM-dd}", &format!("start = {}", days_ago(2)));
    loads(&project, 0, &[&format!("x{}", days_ago(2)), &format!("x{}", days_ago(1))]);
    writes_nothing(&project);
}

#[test]
fn a_body_that_is_cut_short_never_loads() {
    let half = "id,amount\na,1\n";
    let replies = [
        reply(200, "Content-Length: 18\r\n", half),
        reply(200, &format!("Content-Length: 18\r\n{VERSION}"), half),
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\ne\r\n{half}\r\n"),
    ];
    std::thread::scope(|scope| {
        for reply in replies {
            scope.spawn(|| loads(&on_mock(&HttpMock::start(move |_| reply.clone()), "a.csv", ""), 1, &[]));
        }
    });
}

#[test]
fn a_download_is_not_pieced_together_from_two_versions() {
    let mut gets = 0;
    let server = HttpMock::start(move |request| {
        gets += usize::from(request.starts_with("GET"));
        match gets {
            0 | 1 => reply(200, &format!("Content-Length: 18\r\n{VERSION}"), "id,amount\na,1\n"),
            _ => reply(200, "ETag: \"2\"\r\n", &csv(&["c", "d"])),
        }
    });
    let project = on_mock(&server, "a.csv", "");
    project.run();
    loads(&project, 0, &["c", "d"]);
}

#[test]
fn retry_after_is_obeyed() {
    let mut first = None;
    let server =
        HttpMock::start(move |_| match first.get_or_insert_with(std::time::Instant::now).elapsed().as_secs() {
            0 | 1 => reply(429, "Retry-After: 2\r\n", ""),
            _ => reply(200, VERSION, &csv(&["a"])),
        });
    loads(&on_mock(&server, "a.csv", ""), 0, &["a"]);
    assert_eq!(server.take_requests().iter().filter(|own| own.starts_with("HEAD")).count(), 2);

    let server = HttpMock::start(|_| reply(503, "Retry-After: 3600\r\n", ""));
    loads(&on_mock(&server, "a.csv", ""), 1, &[]).says("Retry-After");
    assert_eq!(server.take_requests().len(), 1);
}

#[test]
fn no_secret_follows_a_redirect_to_another_origin() {
    let other = HttpMock::start(|_| reply(200, VERSION, &csv(&["a"])));
    let there = format!("Location: {}/signed\r\n", other.endpoint);
    let own = HttpMock::start(move |request| match request.contains(" /a.csv") {
        true => reply(302, "Location: /next\r\n", ""),
        false => reply(307, &there, ""),
    });
    let keys = "user = 'me'\npassword = 'hush-password'\nheaders = { X-Api-Key = 'hush-key' }";
    loads(&on_mock(&own, "a.csv?token=hush-query", keys), 0, &["a"]);
    let has_secrets = |request: &String| header(request, "x-api-key").and(header(request, "authorization")).is_some();
    assert!(own.take_requests().iter().all(has_secrets));
    let requests = other.take_requests().concat();
    assert!(requests.contains("GET /signed") && !requests.contains("hush-") && !requests.contains("authorization"));
}

#[test]
fn an_index_leads_nowhere_else_and_a_login_page_is_no_empty_folder() {
    let other = HttpMock::start(|_| reply(200, VERSION, &csv(&["no"])));
    let page = format!("<a href=a.csv>a</a> <a href=../up.csv>b</a> <a href='{}/in/c.csv'>c</a>", other.endpoint);
    let own = HttpMock::start(move |request| match request.split(' ').nth(1).unwrap() {
        "/in/" | "/login" => reply(200, "Content-Type: text/html\r\n", &page),
        "/closed/" => reply(302, "Location: /login\r\n", ""),
        "/page.csv" => {
            reply(200, "Content-Type: text/html\r\n", "<!DOCTYPE html>\n<html>\n<p>Please log in</p>\n</html>\n")
        }
        path => reply(200, VERSION, &csv(&[path])),
    });
    loads(&on_mock(&own, "in/", ""), 0, &["/in/a.csv"]);
    assert_eq!(other.take_requests(), [""; 0]);
    loads(&on_mock(&own, "closed/", ""), 1, &[]).says("redirects to");
    loads(&on_mock(&own, "page.csv", ""), 1, &[]);
}

#[test]
fn a_date_in_the_query_counts_beside_a_coarser_one_in_the_path() {
    let server =
        HttpMock::start(|request| reply(200, "", &csv(&[format!("x{}", request.split(['=', ' ']).nth(2).unwrap())])));
    let project = on_mock(&server, "${date:yyyy}/a.csv?day=${date:yyyy-MM-dd}", &format!("start = {}", days_ago(1)));
    loads(&project, 0, &[&format!("x{}", days_ago(1)), &format!("x{}", days_ago(0))]);
}

#[test]
fn a_head_with_another_length_than_the_file_does_not_hide_it() {
    for (length, code, ids) in [(0, 0, &["a"][..]), (3, 1, &[])] {
        let server = HttpMock::start(move |request| match request.starts_with("HEAD") {
            true => reply(200, &format!("Content-Length: {length}\r\n{VERSION}"), ""),
            false => reply(200, VERSION, &csv(&["a"])),
        });
        loads(&on_mock(&server, "a.csv", ""), code, ids);
    }
}

#[test]
fn an_edited_query_is_fetched_though_the_validators_are_the_same() {
    let server = HttpMock::start(|request| reply(200, VERSION, &csv(&[request.split(['=', ' ']).nth(2).unwrap()])));
    let project = on_mock(&server, "a.csv?shop=x", "on_change = 'replace'");
    loads(&project, 0, &["x"]);
    loads(project.edit_job("shop=x", "shop=y"), 0, &["y"]);
}

#[test]
fn a_link_that_cannot_be_had_is_held_and_the_others_load() {
    let server = HttpMock::start(|request| match request.split(' ').nth(1).unwrap() {
        "/" => reply(200, "", "<a href=a.csv></a><a href=b.csv></a><a href=caf%E9.csv></a>"),
        "/a.csv" => reply(403, "", ""),
        "/b.csv" => reply(200, VERSION, &csv(&["b"])),
        _ => reply(404, "", ""),
    });
    loads(&on_mock(&server, "", ""), 1, &["b"]).says("403").says("not in UTF-8");
}

#[test]
fn a_new_host_does_not_load_the_rows_beside_their_earlier_ones() {
    let [old, new] = ["a", "b"].map(|id| HttpMock::start(move |_| reply(200, "", &csv(&[id]))));
    let project = on_mock(&old, "a.csv", "on_change = 'replace'");
    loads(&project, 0, &["a"]);
    let id = format!("id = {:?}", old.endpoint.replace("http:", "https:"));
    loads(project.edit_job(&old.endpoint, &new.endpoint), 1, &["a"]).says(&id);
    loads(project.edit_job("[source]", &format!("[source]\n{id}")), 0, &["b"]);
}

/// Gzip has a time in its header, so no two are the same.
fn encoded(encoding: &str, content: &str) -> Vec<u8> {
    let (mut body, mut content) = (Vec::new(), content.as_bytes());
    match encoding {
        "gzip" => GzBuilder::new().mtime(fastrand::u32(..)).write(&mut body, Compression::fast()).write_all(content),
        "deflate" => ZlibEncoder::new(&mut body, Compression::fast()).write_all(content),
        "zstd" => zstd::stream::copy_encode(&mut content, &mut body, 1),
        _ => body.write_all(content),
    }
    .unwrap();
    body
}

fn encoded_reply(encoding: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let headers = format!("Content-Encoding: {encoding}\r\nContent-Length: {}\r\n{headers}", body.len());
    [reply(200, &headers, "").as_bytes(), body].concat()
}

#[test]
fn a_content_encoding_is_undone_for_pages_and_files() {
    for encoding in ["gzip", "deflate", "zstd", "identity"] {
        let server = HttpMock::start(move |request| match request.split(' ').nth(1).unwrap() {
            "/" => encoded_reply(encoding, "", &encoded(encoding, &"<a href=a.csv></a>".repeat(50))),
            _ => encoded_reply(encoding, "", &encoded(encoding, &csv(&["a"]))),
        });
        let project = on_mock(&server, "", "on_change = 'append'");
        loads(&project, 0, &["a"]);
        writes_nothing(&project);
    }
    let server = HttpMock::start(|request| match request.starts_with("HEAD") {
        true => reply(200, VERSION, &csv(&["a"])).into_bytes(),
        false => encoded_reply("gzip", VERSION, &encoded("gzip", &csv(&["a"]))),
    });
    loads(&on_mock(&server, "a.csv", ""), 0, &["a"]);
    let body = encoded("gzip", &csv(&["a"]));
    loads(&on_mock(&HttpMock::start(move |_| encoded_reply("gzip", VERSION, &body)), "a.csv.gz", ""), 0, &["a"]);
}

#[test]
fn a_content_encoding_that_is_unknown_or_cut_short_loads_nothing() {
    for encoding in ["br", "gzip", "deflate", "zstd"] {
        let body = encoded(encoding, &csv(&numbered("a", 999)));
        let server = HttpMock::start(move |_| encoded_reply(encoding, VERSION, &body[..body.len() - 3]));
        loads(&on_mock(&server, "a.csv", ""), 1, &[]).says("Content-Encoding");
    }
}

#[test]
fn a_file_that_goes_before_its_last_byte_fails_the_poll() {
    for has_begun in [false, true] {
        let mut gets = 0;
        let server = HttpMock::start(move |request| {
            gets += usize::from(request.starts_with("GET"));
            match gets <= usize::from(has_begun) {
                true => reply(200, &format!("Content-Length: 18\r\n{VERSION}"), "id,amount\na,1\n"),
                false => reply(404, "", ""),
            }
        });
        let run = loads(&on_mock(&server, "a.csv", ""), 1, &[]).says("404");
        assert!(!run.stderr.contains("changed"), "{}", run.stderr);
    }
}

#[test]
fn a_parameter_in_the_query_makes_another_file_unless_it_is_a_token() {
    let server = HttpMock::start(|request| reply(200, VERSION, &csv(&[&request.split('=').nth(1).unwrap()[..1]])));
    let keys = "on_change = 'replace'\nready = '${file}.done'\n[params]\nshop = 'x-hush'\nt = 'hush'";
    let server_with_marker = HttpMock::start({
        let there = server.endpoint.clone();
        move |request| match request.split(' ').nth(1).unwrap() {
            "/a.csv.done" => reply(200, VERSION, "done"),
            path if path.starts_with("/a.csv?") => reply(302, &format!("Location: {there}{path}\r\n"), ""),
            _ => reply(404, "", ""),
        }
    });
    let project = on_mock(&server_with_marker, "a.csv?shop=${shop}&api_key=${t}", keys);
    let given = |value: &str| project.ingestd(&["run", "job.toml", "--param", value]);
    loads(&project, 0, &["x"]);
    given("shop=y-hush").exits(0);
    given("t=hush-renewed").exits(0);
    given("shop=x-the-same").exits(1).says("the same bytes");
    loads(&project, 0, &["x", "y"]);
    loads(project.edit_job("x-hush", "y-hush"), 0, &["x", "y"]);
    let run = loads(project.edit_job("y-hush", "z-hush"), 1, &["x", "y"]).says("first unload");
    let record = std::fs::read_to_string(project.path("out/_loads/0000000002.json")).unwrap();
    assert!(![run.stderr, record].concat().contains("hush"));
    loads(project.edit_job("${shop}", "x"), 1, &["x", "y"]).says("first unload");
}

#[test]
fn a_stop_ends_a_stalled_download() {
    let (listener, start) = (TcpListener::bind("127.0.0.1:0").unwrap(), csv(&numbered("a", 9999)));
    let source = Folder::at(&format!("http://{}/a.csv", listener.local_addr().unwrap()));
    let sent = start.len() as u64;
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut socket in listener.incoming().flatten() {
            let head = BufReader::new(&socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let body = if String::from_iter(head).starts_with("GET") { &*start } else { "" };
            drop(socket.write_all(reply(200, &format!("Content-Length: 99000000\r\n{VERSION}"), body).as_bytes()));
            open.push(socket);
        }
    });
    let (project, runtime) = (project(&source, "timeout = '1h'"), tokio::runtime::Runtime::new().unwrap());
    let settings = Settings::for_job(&project.path("job.toml"), Some(&project.path("state"))).unwrap();
    let job = Job::load(&project.path("job.toml"), &Overrides::default(), &settings).unwrap();
    let context = Context::new(Arc::new(settings), runtime.handle().clone());
    let ((sender, reports), own) = (mpsc::channel(), context.clone());
    std::thread::spawn(move || drop(sender.send(ingestd::run::run(&job, &own, Request::default()))));
    eventually(|| context.progress.done.load(Ordering::Relaxed) >= sent);
    assert!(reports.recv_timeout(Duration::from_millis(300)).is_err());
    context.stop.store(true, Ordering::Relaxed);
    let report = reports.recv_timeout(Duration::from_secs(30)).expect("the run has not ended");
    assert!(report.was_stopped() && report.held.is_empty() && ids(&project).is_empty());
}
