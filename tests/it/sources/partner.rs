//! The other side of each source, which puts the deliveries there.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::delivery::rig::{csv, days_ago};
use crate::servers::{Folder, Server};
use crate::sql::Sql;

pub const SENDER: &str = "sender = 'reports@example\\.com'";

fn fresh_name() -> String {
    format!("t{:016x}", fastrand::u64(..))
}

/// A dataset of the stand-in for BigQuery.
pub struct Dataset {
    pub source: Folder,
    name: String,
}

impl Dataset {
    pub fn new() -> Self {
        let (mut source, name) = (Server::Bigquery.database(), fresh_name());
        source.url += &format!("/{name}");
        Self { source, name }
    }

    /// Gives the number of jobs that have been billed.
    pub fn call(&self, call: &str, body: &str) -> u64 {
        let mut socket = TcpStream::connect(&self.source.key("endpoint").unwrap()["http://".len()..]).unwrap();
        let (name, length, mut reply) = (&self.name, body.len(), String::new());
        write!(socket, "POST /test/{name}/{call} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
        socket.read_to_string(&mut reply).unwrap();
        let answer: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
        answer["billed"].as_u64().unwrap_or_else(|| panic!("{reply}"))
    }
}

/// A folder of Apache's, whose URL leads to its index page.
pub struct Site(pub Folder);

impl Site {
    pub fn new() -> Self {
        let mut folder = Server::Apache.folder();
        fs::create_dir(folder.disk()).unwrap();
        folder.url += "/";
        Self(folder)
    }

    pub fn below(&self, path: &str) -> Folder {
        let mut source = self.0.clone();
        source.url += path;
        source
    }

    /// The file is some minutes old.
    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.0.disk().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        let age = Duration::from_secs(fastrand::u64(600..60_000));
        File::open(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }

    /// As in `GET a.csv 200`.
    pub fn requests(&self) -> Vec<String> {
        let folder = format!("/{}/", self.0.disk().file_name().unwrap().display());
        let log = fs::read_to_string(Server::Apache.home().join("requests")).unwrap();
        let own = log.lines().filter(|line| line.contains(&folder));
        own.map(|line| line.replace(&folder, "").replace(" HTTP/1.1", "")).collect()
    }
}

/// An account of Dovecot's, written to as a delivery agent would.
pub struct Mailbox {
    pub source: Folder,
    pub home: PathBuf,
}

impl Mailbox {
    pub fn new() -> Self {
        let user = fresh_name();
        let mut source = Server::Dovecot.database().with("user", user.as_str());
        source.url += "/INBOX";
        let this = Self { source, home: Server::Dovecot.home().join("data").join(user) };
        this.folder("");
        this
    }

    /// Makes it if need be. The inbox has the name "", and the others start with a dot.
    pub fn folder(&self, name: &str) -> PathBuf {
        let folder = self.home.join(name);
        for own in ["", "cur", "new", "tmp"].map(|part| folder.join(part)).iter().filter(|own| !own.exists()) {
            fs::create_dir(own).unwrap();
            fs::set_permissions(own, Permissions::from_mode(0o777)).unwrap();
        }
        folder
    }

    pub fn receive(&self, message: &str) {
        let name = fresh_name();
        fs::write(self.home.join("tmp").join(&name), message).unwrap();
        fs::rename(self.home.join("tmp").join(&name), self.home.join("new").join(name)).unwrap();
    }

    /// The files of a folder's messages. A name ends in its flags.
    pub fn messages(&self, folder: &str) -> Vec<PathBuf> {
        let files = |part: &Path| fs::read_dir(self.home.join(folder).join(part)).into_iter().flatten();
        ["cur", "new"].map(Path::new).into_iter().flat_map(files).map(|file| file.unwrap().path()).collect()
    }
}

/// The header of a part, and its content in Base64.
pub fn attachment(name: &str, content: impl AsRef<[u8]>) -> String {
    part(&format!("filename=\"{name}\""), content)
}

pub fn part(parameters: &str, content: impl AsRef<[u8]>) -> String {
    let lines = Vec::from_iter(content.as_ref().chunks(57).map(|line| BASE64_STANDARD.encode(line))).join("\r\n");
    format!(
        "Content-Type: application/octet-stream\r\nContent-Disposition: attachment; {parameters}\r\n\
         Content-Transfer-Encoding: base64\r\n\r\n{lines}"
    )
}

/// Each has an id of its own.
pub fn message(from: &str, subject: &str, parts: &[String]) -> String {
    let id = fresh_name();
    let parts = String::from_iter(parts.iter().map(|part| format!("--{id}\r\n{part}\r\n")));
    format!(
        "From: {from}\r\nSubject: {subject}\r\nDate: Sun, 1 Mar 2026 06:00:00 +0000\r\nMessage-ID: <{id}@example.com>\r\n\
         MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary={id}\r\n\r\n\
         --{id}\r\nContent-Type: text/plain\r\n\r\nHere it is.\r\n{parts}--{id}--\r\n"
    )
}

pub fn report(parts: &[String]) -> String {
    message("Reports <reports@example.com>", "Daily report", parts)
}

enum Side {
    Sql(Sql),
    Dataset(Dataset),
    Site(Site),
    Mailbox(Mailbox),
}

/// Sends orders day by day, as rows of the table `orders` or as a file for each day.
pub struct Partner {
    side: Side,
    pub source: Folder,
    /// What makes a job take a delivery for each day.
    pub by_day: String,
    /// What `init` and `preview` need beside the URL and the login.
    pub choice: Option<String>,
}

impl Partner {
    pub fn on(server: Server) -> Self {
        let query = "query = \"SELECT id, amount FROM orders WHERE sent = '${date:yyyy-MM-dd}'\"".to_owned();
        let (names, table) = ("match = 'orders_${date:yyyy-MM-dd}\\.csv'", Some("table=orders".into()));
        let (source, by_day, choice, side) = match server {
            Server::Bigquery => {
                let own = Dataset::new();
                (own.source.clone(), query, table, Side::Dataset(own))
            }
            Server::Apache => {
                let own = Site::new();
                (own.below("orders_${date:yyyy-MM-dd}.csv"), String::new(), None, Side::Site(own))
            }
            Server::Index => {
                let own = Site::new();
                (own.below(""), names.into(), None, Side::Site(own))
            }
            Server::Dovecot => {
                let own = Mailbox::new();
                (
                    own.source.clone(),
                    format!("{names}\n{SENDER}"),
                    Some("sender=reports@example.com".into()),
                    Side::Mailbox(own),
                )
            }
            _ => {
                let own = Sql::on(server);
                let name = own.sink.key("table").unwrap();
                let choice = format!("table={name}");
                (database(&own), query.replace("orders", name), Some(choice), Side::Sql(own))
            }
        };
        let this = Self { side, source, by_day, choice };
        this.run("CREATE TABLE orders (id varchar(200), amount int, sent date)");
        this
    }

    fn run(&self, sql: &str) {
        match &self.side {
            Side::Sql(own) => own.run(sql),
            Side::Dataset(own) => _ = own.call("sql", sql),
            Side::Site(_) | Side::Mailbox(_) => {}
        }
    }

    /// The job starts three days ago.
    pub fn keys(&self) -> String {
        format!("start = {}\n{}\n", days_ago(3), self.by_day)
    }

    /// The delivery of so many days ago.
    pub fn send(&self, age: i64, ids: &[impl AsRef<str>]) {
        let day = days_ago(age);
        let (name, rows) =
            (format!("orders_{day}.csv"), ids.iter().map(|id| format!("('{}', 1, '{day}')", id.as_ref())));
        match &self.side {
            Side::Site(own) => own.put(&name, csv(ids)),
            Side::Mailbox(own) => own.receive(&report(&[attachment(&name, csv(ids))])),
            _ => self.run(&format!("INSERT INTO orders VALUES {}", Vec::from_iter(rows).join(","))),
        }
    }
}

/// The URL and the login, without the table.
pub fn database(sql: &Sql) -> Folder {
    sql.sink.clone().without("table")
}
