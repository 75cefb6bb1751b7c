//! Mistakes in a job, and what its files share.

use super::rig::{Rig, job};
use crate::project::Project;
use crate::servers::Folder;
use crate::servers::Server::{Local, Mlsd};

#[test]
fn every_problem_is_shown_at_once_with_its_line_and_fix() {
    let lines = [
        ("schedule = 'often'", "such as"),
        ("timezone = 'Mars/Olympus'", "Europe/Berlin"),
        ("[source]", ""),
        ("url = 'in/${date:YYYY}'", "yyyy"),
        ("match = '${region}'", "[params]"),
        ("recursiv = true", "`recursive`"),
        ("on_change = 'replase'", "`replace`"),
        ("after = { move = '../done' }", "inside the source folder"),
        ("settle = 'soon'", "30s"),
        ("encoding = 'utf-8'", "[read]"),
        ("[sink]", ""),
        ("url = 'out'", ""),
        ("connection = 'lake'", "[connections.lake]"),
    ];
    let project = Project::with_job(&lines.map(|(line, _)| line).join("\n"));
    let report = project.run().exits(78).says("job.toml:6").json();
    let expected: Vec<_> = lines.iter().zip(1..).filter(|((_, fix), _)| !fix.is_empty()).collect();
    assert_eq!(report["problems"].as_array().unwrap().len(), expected.len(), "{report:#}");
    for (problem, ((_, fix), line)) in report["problems"].as_array().unwrap().iter().zip(expected) {
        assert!(problem["line"] == line && problem["fix"].as_str().is_some_and(|text| text.contains(fix)), "{problem}");
    }
    assert!(!project.path("state").exists());
}

#[test]
fn no_problem_shows_a_secret() {
    for line in [
        "url = 'ftp://me:hunter2@127.0.0.1/in'",
        "url = 'ftp://me:hunter2/x@127.0.0.1/in'",
        "url = 'fpt://me:hunter2@127.0.0.1/in'",
        "url = 'in'\npassword = 'hunter2'",
        "url = 'in'\npasword = 'hunter2'",
        "url = 'in'\npassword = hunter2",
        "url = 'in'\npasword = hunter2",
        "url = 'in'\npassword = { value = 'hunter2' }",
        "url = 'in'\npassword = ['hunter2']",
        "url = 'in'\nendpoint = 'http://me:hunter2@127.0.0.1'",
        "url = 'in'\n[read]\npassword = ['hunter2']",
        "url = 'in'\n[read]\ndecrypt = { passphrase = 'hunter2', kye = 1 }",
    ] {
        let run = Project::with_job(&format!("sink.url = 'out'\n[source]\n{line}")).run().exits(78);
        assert!(!(run.stdout + run.stderr.as_str()).contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    for (keys, words) in [
        ("after = 'delete'", "would empty it"),
        ("on_change = 'hold'", "always replaces"),
        ("identity = 'day'", "named group"),
    ] {
        Rig::new(Local, Local, keys, "mode = 'snapshot'").run().exits(78).says(words);
    }
    let rig = Rig::new(Local, Local, "match = 'a.*'", "mode = 'snapshot'");
    rig.write("other.toml", job(&rig.source.folder, &rig.sink.folder, "match = 'b.*'", "mode = 'snapshot'"));
    rig.ingestd(&["check", "."]).exits(78).says("a snapshot must own");
    rig.ingestd(&["check", "job.toml"]).exits(0);
    rig.ingestd(&["run", "job.toml", "--at", "noon"]).exits(2).says("--at");
}

#[test]
#[ignore = "needs the test servers"]
fn a_named_connection_logs_in_and_its_secret_is_stored_nowhere() {
    let rig = Rig::new(Mlsd, Local, "", "");
    let (user, password) = (rig.source.folder.key("user").unwrap(), rig.source.folder.key("password").unwrap());
    rig.write("ingestd.toml", format!("[connections.partner]\nuser = '{user}'\npassword = {{ env = 'PARTNER' }}"));
    let source = Folder::at(&rig.source.folder.url).with("connection", "partner");
    rig.put("a.csv", &["a"])
        .write("jobs/a.toml", job(&source, &rig.sink.folder, "keep_versions = 1", "lineage = true"));
    rig.ingestd(&["check", "."]).exits(0);
    rig.ingestd(&["check", ".", "--connect"]).exits(1).says("PARTNER is not set");
    let run = rig.command(&["run", ".", "--verbose"]).env("PARTNER", password).output().unwrap();
    assert_eq!(rig.sink.ids(), ["a"]);
    let stored =
        [std::fs::read(rig.path("state/ledger.sqlite")).unwrap(), rig.sink.read("_loads/0000000001.json").into()];
    for bytes in [run.stdout, run.stderr].iter().chain(&stored) {
        assert!(!String::from_utf8_lossy(bytes).contains(password));
    }
}

#[test]
fn a_credential_is_found_under_its_own_name_or_that_of_the_units_folder() {
    let project = Project::new("[read]\ndecrypt = { passphrase = { credential = 'partner' } }");
    project.deliver("a.csv", "id,name\n1,a\n");
    let run = |folder: Option<&str>| {
        let mut command = project.command(&["run", "job.toml"]);
        command.env_remove("CREDENTIALS_DIRECTORY").envs(folder.map(|folder| ("CREDENTIALS_DIRECTORY", folder)));
        crate::project::Run::from(command.output().unwrap())
    };
    run(None).exits(1).says("only inside a systemd unit");
    run(Some("none")).exits(1).says("/etc/ingestd/credentials/partner");
    project.write("single/partner", "hunter2").write("folder/ingestd_partner", "hunter2");
    run(Some("single")).exits(0).says("loaded 1 row");
    run(Some("folder")).exits(0);
}
