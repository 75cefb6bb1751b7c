//! Whatever befalls the connection or the process, a delivery loads whole and once.

use std::time::Instant;

use super::partner::Partner;
use super::{ids, job, loads, project};
use crate::delivery::rig::{Background, RUN, number_from_env, numbered, sorted};
use crate::proxy::Proxy;
use crate::servers::Server;

on_sources!(
    [
        a_cut_connection_loses_and_doubles_nothing,
        an_outage_or_a_silence_fails_the_run_until_it_ends,
        a_wrong_login_is_named_and_not_shown,
    ]:
    postgres = Postgres, mariadb = Mariadb, mysql = Mysql, bigquery = Bigquery, web = Apache, imap = Dovecot
);

mod killed {
    use super::random_kills_lose_and_double_nothing;

    on_sources!(
        [random_kills_lose_and_double_nothing]:
        postgres = Postgres, mysql = Mysql, sqlite = Sqlite, web = Apache, imap = Dovecot
    );
}

fn a_cut_connection_loses_and_doubles_nothing(server: Server) {
    let (partner, rows) = (Partner::on(server), numbered(&"x".repeat(40), 3000));
    partner.send(1, &rows);
    let ((proxy, source), rows) = (Proxy::before(&partner.source), sorted(rows));
    project(&source, &partner.keys()).run().exits(0);
    let (whole, mut random) = (proxy.bytes_passed(), fastrand::Rng::with_seed(1));
    for sixth in 0..6 {
        let (project, at) = (project(&source, &partner.keys()), (whole * sixth + random.usize(..whole * 9 / 10)) / 6);
        proxy.cut_after(at);
        let (first, loaded) = (project.run(), ids(&project));
        assert_eq!(proxy.pending(), 0);
        assert!(loaded == rows || loaded.is_empty() && first.code != Some(0), "cut at {at}: {}", first.stderr);
        project.run().exits(0);
        assert!(ids(&project) == rows, "cut at {at}");
    }
}

fn an_outage_or_a_silence_fails_the_run_until_it_ends(server: Server) {
    let partner = Partner::on(server);
    partner.send(1, &["a"]);
    let (proxy, source) = Proxy::before(&partner.source);
    let project = project(&source, &partner.keys());
    proxy.set_down(true);
    loads(&project, 1, &[]);
    proxy.set_down(false);
    proxy.stall_after(0);
    project.write("job.toml", job(&source.clone().with("timeout", "2s"), &partner.keys())).run();
    assert_eq!(proxy.pending(), 0);
    project.write("job.toml", job(&source, &partner.keys()));
    loads(&project, 0, &["a"]);
}

fn a_wrong_login_is_named_and_not_shown(server: Server) {
    let partner = Partner::on(server);
    partner.send(1, &["a"]);
    let key = if server == Server::Bigquery { "service_account" } else { "password" };
    let project = project(&partner.source.clone().with(key, "hush-wrong"), &partner.keys());
    let run = loads(&project, 1, &[]).says(key);
    assert!(!(run.stdout + run.stderr.as_str()).contains("hush-"));
    assert_ne!(project.ingestd(&["check", "--connect", "job.toml"]).says(key).code, Some(0));
}

fn random_kills_lose_and_double_nothing(server: Server) {
    let seed = number_from_env("INGESTD_TEST_SEED").unwrap_or(1);
    let (wanted, mut random) = (number_from_env("INGESTD_TEST_KILLS").unwrap_or(15), fastrand::Rng::with_seed(seed));
    let mut struck = 0;
    while struck < wanted {
        let (partner, mut sent) = (Partner::on(server), Vec::new());
        let after = if server == Server::Dovecot { "after = { move = 'Done' }" } else { "" };
        let (project, mut length) = (project(&partner.source, &(partner.keys() + after)), None);
        for age in [3, 1, 2, 0] {
            let rows = numbered(&format!("d{age}"), 500);
            partner.send(age, &rows);
            sent = sorted([sent, rows].concat());
            while let Some(length) = length {
                let process = Background::start(&mut project.command(&RUN));
                std::thread::sleep(std::time::Duration::mul_f64(length, 1.5 * random.f64()));
                if process.kill().code.is_some() || random.u8(..4) == 0 {
                    break;
                }
                struck += 1;
            }
            let start = Instant::now();
            project.run().exits(0);
            length.get_or_insert(start.elapsed());
            assert!(ids(&project) == sent, "seed {seed}, after {struck} kills");
        }
    }
}
