//! What every source does alike.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::partner::Partner;
use super::{ids, job, loads, project, writes_nothing};
use crate::delivery::rig::days_ago;
use crate::project::{Project, Run, json_lines};
use crate::servers::Server;

on_sources!(
    [
        each_delivery_loads_once_however_late,
        a_backfill_loads_the_days_before_the_start,
        the_commands_that_only_look_work,
        init_writes_a_job_that_loads,
        an_expected_delivery_counts_once_it_has_its_rows,
        two_jobs_and_two_sinks_each_get_every_row,
        an_unloaded_delivery_stays_out_and_a_reload_applies_an_edit,
    ]:
    postgres = Postgres, mariadb = Mariadb, mysql = Mysql, sqlite = Sqlite, bigquery = Bigquery,
    dated_url = Apache, index_page = Index, imap = Dovecot
);

fn start(server: Server, more: &str) -> (Partner, Project) {
    let partner = Partner::on(server);
    let project = project(&partner.source, &(partner.keys() + more));
    (partner, project)
}

fn each_delivery_loads_once_however_late(server: Server) {
    let (partner, project) = start(server, "");
    partner.send(1, &["b1", "b2"]);
    loads(&project, 0, &["b1", "b2"]);
    writes_nothing(&project);
    partner.send(3, &["a"]);
    partner.send(0, &["c"]);
    loads(&project, 0, &["a", "b1", "b2", "c"]);
    std::fs::remove_dir_all(project.path("state")).unwrap();
    writes_nothing(&project);
}

fn a_backfill_loads_the_days_before_the_start(server: Server) {
    let (partner, project) = start(server, "");
    [(1, "c"), (40, "b"), (41, "a"), (50, "never")].iter().for_each(|(age, id)| partner.send(*age, &[id]));
    loads(&project, 0, &["c"]);
    for _ in 0..2 {
        project.ingestd(&["backfill", "job.toml", "--from", &days_ago(42), "--to", &days_ago(39)]).exits(0);
        assert_eq!(ids(&project), ["a", "b", "c"]);
    }
}

fn the_commands_that_only_look_work(server: Server) {
    let (partner, project) = start(server, "");
    partner.send(1, &["a"]);
    project.ingestd(&["check", "--connect", "job.toml"]).exits(0);
    project.ingestd(&["profile", "job.toml"]).exits(0).says("amount");
    let preview = project.ingestd(&["preview", "job.toml", "--json"]).exits(0);
    assert_eq!(preview.json()["rows"], json!([{ "id": "a", "amount": 1 }]), "{}", preview.stdout);

    let mut wrangle = project.command(&["wrangle", "job.toml"]);
    let mut child = wrangle.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"uppercase :id\nsave\n").unwrap();
    Run::from(child.wait_with_output().unwrap()).exits(0);

    let state = || {
        let files = json_lines(&project.ingestd(&["files", "job.toml", "--json"]).exits(0).stdout);
        files.iter().find(|own| own["file"].as_str().unwrap().contains(&days_ago(1))).unwrap()["state"].clone()
    };
    assert_eq!(state(), "due");
    assert!(!project.path("out").exists());
    loads(&project, 0, &["A"]);
    assert_eq!(state(), "loaded");
}

fn init_writes_a_job_that_loads(server: Server) {
    let (partner, project) = start(server, "");
    partner.send(0, &["a", "b"]);
    project.write("ingestd.toml", format!("[connections.partner]\n{}", partner.source.keys()));
    let mut arguments = vec!["init", &partner.source.url, "--connection", "partner"];
    arguments.extend(partner.choice.iter().flat_map(|choice| ["--source", choice]));
    let written = project.ingestd(&arguments).exits(0).stdout;
    assert_eq!(written.contains("schedule = \"1h\""), server.is_database() || server == Server::Bigquery);
    project.write("job.toml", &written).run().exits(0);
    let sink = crate::delivery::rig::Place::at(&project.path("out"));
    assert_eq!(sink.ids(), ["a", "b"], "{written}");
}

fn an_expected_delivery_counts_once_it_has_its_rows(server: Server) {
    let (partner, project) = start(server, "[expect]\nby = '59 59 23 * * *'\nmin_rows = 1");
    let state = || {
        project.run().exits(0);
        let periods = project.ingestd(&["history", "job.toml", "--json"]).exits(0).json()["periods"].take();
        periods.as_array().unwrap().last().unwrap()["state"].clone()
    };
    partner.send(1, &["a"]);
    assert_eq!(state(), "pending");
    partner.send(0, &["b"]);
    assert_eq!(state(), "on_time");
}

fn two_jobs_and_two_sinks_each_get_every_row(server: Server) {
    let (partner, project) = start(server, "[[sink]]\nurl = 'second'\nname = 'second'\nformat = 'jsonl'");
    project.edit_job("[sink]", "[[sink]]");
    project.write("other.toml", job(&partner.source, &partner.keys()).replace("'out'", "'third'"));
    for (age, count) in [(2, 1), (1, 2), (0, 3)] {
        partner.send(age, &[format!("x{count}")]);
        project.ingestd(&["run", "."]).exits(0);
        assert_eq!(["out", "second", "third"].map(|sink| project.json_lines(sink).len()), [count; 3]);
    }
}

fn an_unloaded_delivery_stays_out_and_a_reload_applies_an_edit(server: Server) {
    let (partner, project) = start(server, "");
    partner.send(2, &["a"]);
    partner.send(1, &["b"]);
    loads(&project, 0, &["a", "b"]);
    let files = json_lines(&project.ingestd(&["files", "job.toml", "--json"]).exits(0).stdout);
    let name = files.iter().filter_map(|own| own["file"].as_str()).find(|name| name.contains(&days_ago(2))).unwrap();
    project.ingestd(&["unload", "job.toml", name]).exits(0);
    loads(&project, 0, &["b"]);
    project.edit_job("[sink]", "[transform]\nrecipe = 'uppercase :id'\n[sink]");
    project.ingestd(&["backfill", "job.toml", "--reload", "--from", &days_ago(1), "--to", &days_ago(1)]).exits(0);
    loads(&project, 0, &["B"]);
}
