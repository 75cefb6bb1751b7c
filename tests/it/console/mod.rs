//! The console's API, through a running daemon.

mod access;
mod agreement;
mod editing;
mod files;
mod health;
mod layout;
mod operating;
mod paths;
mod secrets;
mod templates;
mod workspace;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::delivery::rig::{Background, eventually};
use crate::project::Project;

const TOKEN: &str = "the-token-of-the-tests";
const BEARER: (&str, &str) = ("Authorization", "Bearer the-token-of-the-tests");
/// A job in `config/jobs` that reads `config/data/in`. More keys of `[source]` may follow.
const JOB: &str = "[sink]\nurl = '../data/out'\nformat = 'jsonl'\n\n[source]\nurl = '../data/in'\nsettle = '0s'\n";

/// A daemon on the project's folder `config`.
struct Console {
    daemon: Background,
    project: Project,
    address: String,
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

impl Console {
    /// The files' paths start at the config folder.
    fn start(files: &[(&str, &str)]) -> Self {
        let project = Project::new("");
        std::fs::create_dir(project.path("config")).unwrap();
        for (path, text) in files {
            project.write(&format!("config/{path}"), text);
        }
        Self::serve(project, TOKEN)
    }

    fn serve(project: Project, token: &str) -> Self {
        let mut command = project.command(&["serve", "config", "--listen", "127.0.0.1:0"]);
        command.env("INGESTD_TOKEN", token).env("FEED_PASSWORD", "hush-variable");
        // Should a guard fail, a cloud client still stays on this machine.
        command.envs([("AWS_ACCESS_KEY_ID", "ambient"), ("AWS_SECRET_ACCESS_KEY", "hush-ambient")]);
        command.envs([("AWS_ENDPOINT_URL", &*format!("http://{}", hanging_up())), ("AWS_REGION", "us-east-1")]);
        let daemon = Background::logging_to(&mut command, &project.path("log"));
        let log = || std::fs::read_to_string(project.path("log")).unwrap();
        eventually(|| log().contains("serving"));
        let address = log().split("listening on http://").nth(1).unwrap().lines().next().unwrap().to_owned();
        Self { daemon, project, address }
    }

    fn restart(self, token: &str) -> Self {
        self.daemon.signal("TERM");
        self.daemon.finish().exits(0);
        Self::serve(self.project, token)
    }

    fn path(&self, path: &str) -> String {
        self.project.path("config").canonicalize().unwrap().join(path).to_str().unwrap().to_owned()
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    fn write(&self, path: &str, text: &str) {
        self.project.write(&format!("config/{path}"), text);
    }

    /// `line` is the method and the path. Adds `Host` and the body's length, unless `headers` say otherwise.
    fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let has = |wanted: &str| headers.iter().any(|(name, _)| *name == wanted);
        let mut head = format!("{line} HTTP/1.1\r\nConnection: close\r\n");
        head.extend((!has("Host")).then(|| format!("Host: {}\r\n", self.address)));
        head.extend(
            (!has("Transfer-Encoding") && !has("Content-Length"))
                .then(|| format!("Content-Length: {}\r\n", body.len())),
        );
        head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), Vec::new());
        stream.write_all(format!("{head}\r\n{body}").as_bytes()).unwrap();
        // A refusal can close the connection before the body has been read.
        drop(stream.read_to_end(&mut reply));
        let reply = String::from_utf8(reply).unwrap();
        // Every secret of these tests starts so.
        assert!(!reply.contains("hush-") && !reply.contains(TOKEN), "{line} gave away a secret: {reply}");
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.request(&format!("GET /api/{path}"), &[BEARER], "").is(200)
    }

    fn send(&self, path: &str, body: &Value) -> Reply {
        self.request(&format!("POST /api/{path}"), &[BEARER], &body.to_string())
    }

    #[track_caller]
    fn post(&self, path: &str, body: &Value) -> Value {
        self.send(path, body).is(200)
    }

    /// The first problem that the preview finds, or nothing.
    fn problem(&self, draft: &Value) -> String {
        self.post("draft/preview", draft)["problems"][0]["message"].as_str().unwrap_or_default().to_owned()
    }

    /// Of a new job that reads `data/in`.
    fn draft(&self) -> Value {
        let (source, sink) = (self.path("data/in"), self.path("data/out"));
        let values = json!({ "source": { "url": source, "settle": "0s" }, "sink": { "url": sink, "format": "jsonl" } });
        json!({ "name": "new", "values": values })
    }

    #[track_caller]
    fn awaits(&self, job: &str, pointer: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(|| self.get(&format!("jobs/{job}")).pointer(pointer) == Some(&value));
    }
}

impl Reply {
    #[track_caller]
    fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }
}

/// The address of a server that ends every connection at once.
fn hanging_up() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    address
}

/// The draft with one more value.
fn with(draft: &Value, table: &str, key: &str, value: impl Into<Value>) -> Value {
    let mut draft = draft.clone();
    draft["values"][table][key] = value.into();
    draft
}

/// One field of each item of a list.
fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}
