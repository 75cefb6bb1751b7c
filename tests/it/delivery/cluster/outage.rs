//! Three daemons on one job, with one killed, one frozen and thawed, and PostgreSQL restarted.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Cluster, query};
use crate::delivery::rig::{Rig, eventually, job, sorted};
use crate::servers::{Folder, Server};

const NOBODY: u32 = 65534;

/// A server of the test's own, since the others must not be restarted.
struct OwnPostgres {
    home: TempDir,
    port: u16,
    process: Option<Child>,
}

impl OwnPostgres {
    fn new() -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { home: TempDir::new().unwrap(), port, process: None };
        let created =
            server.program("initdb").args("-U ingestd -A trust -E UTF8 --no-sync".split(' ')).output().unwrap();
        assert!(created.status.success(), "{created:?}");
        server.start();
        server
    }

    fn program(&self, name: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").unwrap().map(|version| version.unwrap().path());
        let mut command = Command::new(versions.max().unwrap().join("bin").join(name));
        if [0, NOBODY].contains(&self.home.path().metadata().unwrap().uid()) {
            chown(self.home.path(), Some(NOBODY), None).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.home.path()).env("LC_ALL", "C.UTF-8").args(["-D", "data"]);
        command
    }

    fn database(&self) -> Folder {
        Folder::at(&format!("postgres://ingestd@127.0.0.1:{}/postgres", self.port))
    }

    /// The machine stays up, so the data needs no syncing.
    fn start(&mut self) {
        let options = ["-h", "127.0.0.1", "-k", "", "-F", "-p", &self.port.to_string()];
        self.process = Some(self.program("postgres").args(options).stderr(Stdio::null()).spawn().unwrap());
        eventually(|| query(&self.database(), "SELECT 1").is_ok());
    }

    /// Without a checkpoint, as in a crash.
    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            drop(self.program("pg_ctl").args(["stop", "-m", "immediate"]).output());
            process.wait().unwrap();
        }
    }
}

impl Drop for OwnPostgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Makes an FTP server slow, so that the job lasts.
struct Delay(Child);

impl Delay {
    fn before(folder: &Folder) -> (Self, Folder) {
        let port = url::Url::parse(&folder.url).unwrap().port().unwrap().to_string();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/delay.py");
        let mut delay =
            Self(Command::new("python3").args([script, &port, "20", "ftp"]).stdout(Stdio::piped()).spawn().unwrap());
        let own_port = BufReader::new(delay.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let mut delayed = folder.clone().with("connections", 1);
        delayed.url = delayed.url.replacen(&port, &own_port, 1);
        (delay, delayed)
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// Of the node that polls and one that helps, one is frozen and the other killed.
fn survives(to_table: bool, freezes_the_poller: bool) {
    let mut postgres = OwnPostgres::new();
    let database = postgres.database();
    let cluster = Cluster::on(Rig::new(Server::Vsftpd, Server::Minio, "", ""), database.clone());
    let (_delay, source) = Delay::before(&cluster.source.folder);
    let sink = if to_table { database.clone().with("table", "orders") } else { cluster.sink.folder.clone() };
    cluster.write("job.toml", format!("schedule = '24h'\n{}", job(&source, &sink, "", "")));
    let loaded = || if to_table { sorted(query(&database, "SELECT id FROM orders").unwrap()) } else { cluster.ids() };
    let ids = cluster.with_backlog(400);

    let mut nodes = Vec::from(["one", "two", "three"].map(|node| cluster.serve(node)));
    eventually(|| nodes.iter().all(|node| node.log().contains("committed load")));
    nodes.sort_by_key(|node| node.log().contains("helping with"));
    nodes.swap(0, usize::from(!freezes_the_poller));
    nodes[0].process.signal("STOP");
    let killed = nodes.remove(1);
    killed.process.kill();
    assert!(loaded().len() < ids.len());

    postgres.stop();
    postgres.start();
    let commits = nodes[1].log().matches("committed load").count();
    eventually(|| nodes[1].log().matches("committed load").count() > commits);
    // By now the survivor may have loaded the very files that the frozen node is about to commit.
    eventually(|| {
        cluster.sql("SELECT count(DISTINCT holder) FROM leases WHERE expires > extract(epoch FROM now()) * 1000 AND name NOT LIKE 'commit%'").concat().parse::<u32>().unwrap() <= 1
    });
    nodes[0].process.signal("CONT");
    let is_over = "SELECT count(*) FROM polls WHERE due > extract(epoch FROM now()) * 1000 + 3600000";
    eventually(|| cluster.sql(is_over) == ["1"]);
    for node in nodes {
        node.process.signal("TERM");
        node.finish().exits(0);
    }
    assert_eq!(loaded(), ids);
    assert_eq!(cluster.sql("SELECT count(*) FROM deliveries"), [ids.len().to_string()]);
}

#[test]
#[ignore = "needs the test servers"]
fn three_daemons_load_every_row_once_into_s3() {
    survives(false, true);
}

#[test]
#[ignore = "needs the test servers"]
fn three_daemons_load_every_row_once_into_a_table() {
    survives(true, false);
}
