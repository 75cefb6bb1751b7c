//! What each release has stored opens whole. `scripts/released_fixtures.py` wrote the samples in `tests/released`.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::rig::{Place, sorted};
use crate::project::{Project, Run, binary, json_lines};
use crate::servers::Server;
use crate::sql::{Sql, run_script};

const FOLDER_JOBS: [&str; 4] = ["folder", "partitioned", "recipe", "delta"];

/// A copy of one release's sample, with the placeholders filled in.
struct Released {
    project: Project,
    /// Has the tables.
    sql: Sql,
}

fn copy(from: &Path, to: &Path, fill: &dyn Fn(String) -> String) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match from.extension().and_then(|extension| extension.to_str()) {
            _ if from.is_dir() => copy(&from, &to, fill),
            Some("toml" | "sql") => fs::write(to, fill(fs::read_to_string(from).unwrap())).unwrap(),
            _ => drop(fs::copy(from, to).unwrap()),
        }
    }
}

fn unpack(sample: &str, values: &[(&str, &str)]) -> Project {
    let project = Project::with_job("");
    let root = project.path("").canonicalize().unwrap();
    let fill = |text: String| {
        let text = text.replace("@ROOT@", root.to_str().unwrap());
        values.iter().fold(text, |text, (name, value)| text.replace(name, value))
    };
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(sample), &root, &fill);
    project
}

impl Released {
    fn on_sqlite(has_ledger: bool) -> Self {
        let project = unpack("1/sqlite", &[]);
        project.write("ingestd.toml", "state = 'state'");
        if has_ledger {
            let ledger = rusqlite::Connection::open(project.path("state/ledger.sqlite")).unwrap();
            ledger.execute_batch(&fs::read_to_string(project.path("ledger.sql")).unwrap()).unwrap();
        }
        Self { sql: Sql::in_file(&project.path("sink.db")), project }
    }

    fn on_postgres() -> Self {
        let (mut database, name) = (Server::Postgres.database(), format!("t{:016x}", fastrand::u64(..)));
        run_script(&database, &format!("CREATE DATABASE {name}"));
        database.url = format!("{}/{name}", database.url.rsplit_once('/').unwrap().0);
        let values =
            [("@DATABASE@", &database.url["postgres://".len()..]), ("@PASSWORD@", database.key("password").unwrap())];
        let project = unpack("1/postgres", &values);
        run_script(&database, &fs::read_to_string(project.path("database.sql")).unwrap());
        let sql = Sql::in_database(Server::Postgres, database);
        sql.run("SET search_path = public");
        Self { project, sql }
    }

    fn ask(&self, job: &str, command: &[&str]) -> Run {
        let mut ingestd = Command::new(binary());
        ingestd.current_dir(self.project.path("")).env("XDG_STATE_HOME", self.project.path("node"));
        ingestd.args([command[0], &format!("{job}.toml"), "--json"]).args(&command[1..]).output().unwrap().into()
    }

    fn column(&self, job: &str, index: usize) -> Vec<String> {
        let name = ["id", "day"][index];
        sorted(match job {
            "table" => self.sql.rows(&format!("SELECT {name} FROM appended")),
            "merge" => self.sql.rows(&format!("SELECT {name} FROM merged")),
            _ => Place::at(&self.project.path("out").join(job)).column(index),
        })
    }

    #[track_caller]
    fn does(&self, job: &str, command: &[&str], code: i32, ids: &str) -> Run {
        let run = self.ask(job, command).exits(code);
        assert_eq!(self.column(job, 0).join(" "), ids, "{job}: {}", run.stderr);
        run
    }

    fn states(&self, job: &str) -> String {
        let lines = json_lines(&self.ask(job, &["files"]).exits(0).stdout);
        lines.iter().map(|line| line["state"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    fn deliver(&self, name: &str, id: &str) {
        self.project.deliver(name, format!("id,day,region\n{id},03/04/2026,north\n"));
    }

    /// The jobs share one source, so each step is taken for all of them.
    fn goes_on(&self, jobs: &[&str]) {
        for job in jobs {
            assert_eq!(self.does(job, &["run"], 1, "a1 a2 b3 b4 c1 c2").json()["files_loaded"], 0);
            assert_eq!(self.states(job), "loaded loaded loaded unloaded skipped held kept", "{job}");
            self.ask(job, &["check", "--connect"]).exits(0);
        }
        self.deliver("e.csv", "e1");
        self.deliver("a.csv", "a3");
        for job in jobs {
            self.does(job, &["run"], 1, "a3 b3 b4 c1 c2 e1");
            self.does(job, &["unload", "b.csv"], 0, "a3 c1 c2 e1");
            assert_eq!(self.column(job, 1), ["2026-01-25", "2026-01-25", "2026-04-03", "2026-04-03"], "{job}");
            self.replays_the_overwritten_copy(job, "a3 c1 c2 e1 z1");
        }
    }

    fn replays_the_overwritten_copy(&self, job: &str, ids: &str) {
        let file = self.project.path(format!("{job}.toml"));
        fs::write(&file, fs::read_to_string(&file).unwrap() + "[read]\nmax_bad_rows = 1\n").unwrap();
        let versions = json_lines(&self.ask(job, &["versions"]).exits(0).stdout);
        let first = versions.iter().find(|version| version["file"] == "z.csv").unwrap();
        self.does(job, &["replay", "--version", &first["version"].to_string()], 0, ids);
    }
}

#[test]
fn version_1_goes_on_in_every_kind_of_sink() {
    Released::on_sqlite(true).goes_on(&[&FOLDER_JOBS[..], &["table", "merge"]].concat());
}

#[test]
#[ignore = "needs the test servers"]
fn version_1_goes_on_in_postgresql() {
    Released::on_postgres().goes_on(&["table"]);
}

#[test]
fn the_records_and_spool_of_version_1_restore_a_lost_ledger() {
    let released = Released::on_sqlite(false);
    for job in [&FOLDER_JOBS[..], &["table", "merge"]].concat() {
        assert_eq!(released.does(job, &["run"], 1, "a1 a2 b3 b4 c1 c2").json()["files_loaded"], 0);
        released.replays_the_overwritten_copy(job, "a1 a2 b3 b4 c1 c2 z1");
    }
}

#[test]
fn a_snapshot_of_version_1_is_not_written_again_until_its_files_change() {
    let released = Released::on_sqlite(true);
    assert_eq!(released.does("snapshot", &["run"], 0, "a1 a2 b3 b4 c1 c2 d1 d2").json()["files_loaded"], 0);
    released.deliver("a.csv", "a3");
    released.does("snapshot", &["run"], 0, "a3 b3 b4 c1 c2 d1 d2");
}
