//! A secret that a program prints, such as Vault's or a cloud's command line. Its output and its arguments may be
//! secrets, so no error has them.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{Result, StoreError};
use crate::diagnostic::Code;
use crate::sync::lock;

const LONGEST_RUN: Duration = Duration::from_secs(30);
const MOST_BYTES: u64 = 1 << 20;
/// A poll reveals a secret several times, and a secret manager charges for each call.
const KEPT_FOR: Duration = Duration::from_secs(60);
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(5);

/// The last result of a command, and until when it serves. It is locked while the command runs.
type Last = Arc<Mutex<Option<(Result<String>, Instant)>>>;

static RESULTS: LazyLock<Mutex<HashMap<SecretCommand, Last>>> = LazyLock::new(Mutex::default);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SecretCommand {
    pub program: String,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
}

impl SecretCommand {
    pub(super) fn output(&self) -> Result<String> {
        let last = lock(&RESULTS).entry(self.clone()).or_default().clone();
        let mut last = lock(&last);
        last.take_if(|(_, until)| *until <= Instant::now());
        let run = || {
            let result = self.run().map_err(|what| {
                StoreError::coded(Code::SecretUnreadable, format!("the secret's command `{}` {what}", self.program))
                    .advise("run it by hand as ingestd's user")
            });
            let until = Instant::now() + if result.is_ok() { KEPT_FOR } else { FAILURE_KEPT_FOR };
            (result, until)
        };
        last.get_or_insert_with(run).0.clone()
    }

    fn run(&self) -> std::result::Result<String, String> {
        let program = if self.program.contains('/') { self.folder.join(&self.program) } else { (&self.program).into() };
        let mut command = Command::new(program);
        command.args(&self.arguments).current_dir(&self.folder).env_remove("NOTIFY_SOCKET");
        let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = started.map_err(|error| format!("cannot be started: {error}"))?;
        let ((sender, printed), stdout, end) = (mpsc::channel(), child.stdout.take(), Instant::now() + LONGEST_RUN);
        std::thread::spawn(move || sender.send(stdout.map(|own| std::io::read_to_string(own.take(MOST_BYTES)))));
        let text = printed.recv_timeout(LONGEST_RUN);
        let status = loop {
            match child.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) if Instant::now() < end => std::thread::sleep(Duration::from_millis(2)),
                _ => {
                    let _ = child.kill().and_then(|()| child.wait());
                    return Err(format!("did not end within {LONGEST_RUN:?}"));
                }
            }
        };
        match text {
            _ if !status.success() => Err(format!("ended with {status}")),
            Ok(Some(Ok(text))) if !text.trim().is_empty() && (text.len() as u64) < MOST_BYTES => {
                Ok(text.trim_end_matches(['\r', '\n']).to_owned())
            }
            _ => Err("printed no text, or more than 1 MiB".into()),
        }
    }
}
