//! Secrets that a program prints.

use super::{loads, project};
use crate::delivery::rig::csv;
use crate::project::Project;
use crate::servers::Folder;
use crate::stores::http_mock::{HttpMock, header, reply};

fn start(script: &str) -> (HttpMock, Project) {
    let server = HttpMock::start(|request| match header(request, "x-key") {
        Some("hush-printed") => reply(200, "ETag: \"1\"\r\n", &csv(&["a"])),
        _ => reply(401, "", ""),
    });
    let keys = format!("headers.X-Key = {{ command = ['sh', '-c', '{script}'] }}");
    let project = project(&Folder::at(&format!("{}/a.csv", server.endpoint)), &keys);
    (server, project)
}

#[test]
fn it_runs_once_for_a_run_and_not_for_a_check() {
    let (_server, project) = start("echo >> calls; echo hush-printed");
    project.ingestd(&["check", "job.toml"]).exits(0);
    assert!(!project.ingestd(&["check", "--show", "job.toml"]).exits(0).stdout.contains("hush-"));
    assert!(!project.path("calls").exists());
    loads(&project, 0, &["a"]);
    assert_eq!(std::fs::read_to_string(project.path("calls")).unwrap(), "\n");
}

#[test]
fn its_failure_is_named_without_what_it_printed() {
    for (script, words) in [("echo hush-printed; echo hush-error >&2; exit 3", "exit status: 3"), ("true", "no text")] {
        let (server, project) = start(script);
        let run = project.run().says(words);
        assert!(run.code != Some(0) && !(run.stdout + run.stderr.as_str()).contains("hush-"));
        assert_eq!(server.take_requests(), [""; 0]);
    }
}
