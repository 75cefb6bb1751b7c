//! Attachments, on Dovecot.

use std::fs;

use super::partner::{Mailbox, SENDER, attachment, message, part, report};
use super::{ids, loads, project, writes_nothing};
use crate::delivery::rig::{bad_csv, csv, numbered, sorted};
use crate::project::{Project, json_lines};
use crate::proxy::Proxy;
use crate::stores::http_mock::{HttpMock, reply};

fn start(keys: &str) -> (Mailbox, Project) {
    let mailbox = Mailbox::new();
    let project = project(&mailbox.source, &format!("{SENDER}\nmatch = '.*\\.csv'\n{keys}"));
    (mailbox, project)
}

fn file(name: &str, id: &str) -> String {
    attachment(name, csv(&[id]))
}

#[test]
#[ignore = "needs the test servers"]
fn only_what_matches_is_fetched_and_nothing_is_marked_read() {
    let mailbox = Mailbox::new();
    mailbox.receive(&report(&[attachment("scan.pdf", vec![0; 2 << 20]), file("a.csv", "a")]));
    mailbox.receive(&message("REPORTS@Example.com", "=?UTF-8?Q?Re:_DAILY_=C3=BC?=", &[file("a.csv", "b")]));
    mailbox.receive(&message("reports@example.com", "Weekly", &[file("a.csv", "weekly")]));
    for from in
        ["\"reports@example.com\" <x@other.example>", "reports@example.com.other.example", "xreports@example.com"]
    {
        mailbox.receive(&message(from, "Daily report", &[file("a.csv", "stranger")]));
    }
    let (proxy, source) = Proxy::before(&mailbox.source);
    loads(&project(&source, &format!("{SENDER}\nsubject = 'daily'\nmatch = '.*\\.csv'")), 0, &["a", "b"]);
    assert!(proxy.bytes_passed() < 100_000);
    let messages = mailbox.messages("");
    assert!(messages.len() == 6 && messages.iter().all(|path| !path.to_str().unwrap().ends_with('S')), "{messages:?}");
}

#[test]
#[ignore = "needs the test servers"]
fn a_message_that_is_copied_renumbered_or_moved_loads_once() {
    let ((mailbox, project), first) = (start(""), report(&[file("a.csv", "a")]));
    mailbox.receive(&first);
    mailbox.receive(&report(&[file("a.csv", "b")]));
    loads(&project, 0, &["a", "b"]);
    mailbox.receive(&format!("Received: by another way\r\n{first}"));
    writes_nothing(&project);

    let validity =
        || fs::read_to_string(mailbox.home.join("dovecot-uidlist")).unwrap().split(' ').nth(1).unwrap().to_owned();
    let before = validity();
    for own in fs::read_dir(&mailbox.home).unwrap().map(|own| own.unwrap().path()) {
        if own.is_file() && !own.to_str().unwrap().contains("uidvalidity") {
            fs::remove_file(own).unwrap();
        }
    }
    writes_nothing(&project);
    assert_ne!(validity(), before);

    for path in mailbox.messages("") {
        fs::rename(&path, mailbox.folder(".Old").join("cur").join(path.file_name().unwrap())).unwrap();
    }
    writes_nothing(&project);
    writes_nothing(project.edit_job("/INBOX", "/Old"));
    project.ingestd(&["files", "job.toml"]).exits(0).says("loaded");
}

#[test]
#[ignore = "needs the test servers"]
fn encoded_and_hostile_names_stay_names() {
    let (mailbox, project) = start("");
    let forwarded = format!("Content-Type: message/rfc822\r\n\r\n{}", report(&[file("inner.csv", "h")]));
    let printable = "Content-Type: text/csv; name=typed.csv\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n\
                     id,amount\r\ni=C3=\r\n=A9,1\r\n";
    mailbox.receive(&report(&[
        file("=?UTF-8?B?TcOkcnouY3N2?=", "a"),
        part("filename*=ISO-8859-1''Gr%F6%DFe.csv", csv(&["b"])),
        part("filename*0*=UTF-8''%E6%97%A5; filename*1*=%E6%9C%AC.csv", csv(&["c"])),
        file("../../up.csv", "d"),
        part("filename*=UTF-8''x%0D%0Aa1%20LOGOUT.csv", csv(&["e"])),
        file("twice.csv", "f"),
        file("twice.csv", "g"),
        forwarded,
        printable.into(),
    ]));
    loads(&project, 0, &["a", "b", "c", "d", "e", "f", "g", "h", "ié"]);
    let files = json_lines(&project.ingestd(&["files", "job.toml", "--json"]).stdout);
    let names = files.iter().map(|own| own["file"].as_str().unwrap().split_once('/').unwrap().1.to_owned());
    assert_eq!(
        sorted(names.collect()).join("|"),
        "2/twice.csv|Größe.csv|März.csv|_._.._up.csv|inner.csv|twice.csv|typed.csv|x__a1 LOGOUT.csv|日本.csv"
    );
}

#[test]
#[ignore = "needs the test servers"]
fn a_large_attachment_comes_in_pieces() {
    let ((mailbox, project), rows) = (start(""), numbered(&"x".repeat(90), 30_000));
    mailbox.receive(&report(&[attachment("a.csv", csv(&rows))]));
    project.run().exits(0);
    assert!(ids(&project) == sorted(rows));
}

#[test]
#[ignore = "needs the test servers"]
fn after_takes_a_message_only_when_all_its_attachments_have_loaded() {
    for (after, archived) in [("{ move = 'Done' }", 1), ("'delete'", 0)] {
        let (mailbox, project) = start(&format!("after = {after}"));
        mailbox.receive(&report(&[file("a.csv", "a"), file("b.csv", "b"), attachment("logo.png", "x")]));
        mailbox.receive(&report(&[file("c.csv", "c"), attachment("d.csv", bad_csv(&["d"]))]));
        mailbox.receive(&report(&[attachment("other.pdf", "x")]));
        mailbox.receive(&message("x@other.example", "Hello", &[file("a.csv", "no")]));
        for _ in 0..2 {
            loads(&project, 1, &["a", "b", "c"]);
            assert_eq!([mailbox.messages("").len(), mailbox.messages(".Done").len()], [3, archived]);
        }
    }
}

#[test]
#[ignore = "needs the test servers"]
fn two_messages_that_differ_only_in_their_attachments_are_held() {
    let ((mailbox, project), first) = (start(""), report(&[file("a.csv", "a")]));
    mailbox.receive(&first);
    mailbox.receive(&first.replace(&file("a.csv", "a"), &file("a.csv", "b")));
    loads(&project, 1, &[]).says("the same id");
}

#[test]
#[ignore = "needs the test servers"]
fn a_token_logs_in_by_either_grant() {
    let mailbox = Mailbox::new();
    mailbox.receive(&report(&[file("a.csv", "a")]));
    let token = format!(r#"{{"access_token":"{}"}}"#, mailbox.source.key("password").unwrap());
    let issuer = HttpMock::start(move |request| match () {
        () if request.contains("client_secret=stale") => reply(200, "", r#"{"access_token":"hush-stale"}"#),
        () if request.contains("client_secret=good") => reply(200, "", &token),
        () => reply(401, "", r#"{"error":"invalid_client"}"#),
    });
    let with = |keys: &str| {
        let oauth = format!("oauth = {{ token_url = '{}/token', client_id = 'me', {keys} }}", issuer.endpoint);
        project(&mailbox.source.clone().without("password"), &format!("{SENDER}\n{oauth}"))
    };
    loads(&with("client_secret = 'good', scope = 'mail'"), 0, &["a"]);
    assert!(issuer.take_requests()[0].contains("grant_type=client_credentials"));
    loads(&with("client_secret = 'good', refresh_token = 'r'"), 0, &["a"]);
    assert!(issuer.take_requests()[0].contains("grant_type=refresh_token"));
    loads(&with("client_secret = 'wrong'"), 1, &[]).says("invalid_client");
    assert!(!loads(&with("client_secret = 'stale'"), 1, &[]).says("refused the login").stderr.contains("hush-"));
}

/// Without a `Date` and a `Message-ID`.
fn anonymous(route: &str, id: &str) -> String {
    let whole = report(&[file("a.csv", id)]);
    let lines =
        whole.split_inclusive('\n').filter(|line| !line.starts_with("Date:") && !line.starts_with("Message-ID:"));
    [route].into_iter().chain(lines).collect()
}

#[test]
#[ignore = "needs the test servers"]
fn messages_without_a_date_or_an_id_are_told_apart_by_their_route() {
    let (mailbox, project) = start("");
    let route =
        |queued: u8| format!("Received: by mx.example.com id Q{queued};\r\n Sun, 1 Mar 2026 06:00:00 +0000\r\n");
    mailbox.receive(&anonymous(&route(1), "a"));
    loads(&project, 0, &["a"]);
    mailbox.receive(&anonymous(&route(2), "b"));
    loads(&project, 0, &["a", "b"]);
    mailbox.receive(&anonymous(&route(1), "a"));
    writes_nothing(&project);
    project.ingestd(&["rebuild", "job.toml"]).exits(0);
    assert_eq!(ids(&project), ["a", "b"]);
}

#[test]
#[ignore = "needs the test servers"]
fn a_message_with_the_header_and_size_of_one_that_has_loaded_is_not_taken_for_it() {
    let (mailbox, project) = start("");
    mailbox.receive(&anonymous("", "a"));
    loads(&project, 0, &["a"]);
    let first = mailbox.messages("").remove(0);
    mailbox.receive(&anonymous("", "b"));
    loads(&project, 1, &["a"]).says("remove one of the two");
    fs::remove_file(first).unwrap();
    loads(&project, 1, &["a"]).says("on_change");
    loads(project.edit_job("[source]", "[source]\non_change = 'append'"), 0, &["a", "b"]);
}
