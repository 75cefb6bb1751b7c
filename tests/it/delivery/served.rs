//! A daemon, with its log and a service manager's socket.

use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::rig::{Background, eventually};
use crate::project::Project;

pub struct Served {
    daemon: Background,
    log: Log,
    messages: Receiver<String>,
}

impl Served {
    pub fn start(project: &Project, folder: &str) -> Self {
        let (socket, log) = (project.path("notify"), project.path("log"));
        drop(std::fs::remove_file(&socket));
        let (manager, (sender, messages)) = (UnixDatagram::bind(&socket).unwrap(), channel());
        manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        std::thread::spawn(move || {
            let mut message = [0; 512];
            while let Ok(length) = manager.recv(&mut message) {
                drop(sender.send(String::from_utf8_lossy(&message[..length]).into_owned()));
            }
        });
        let mut command = project.command(&["serve", folder, "--listen", "127.0.0.1:0"]);
        command.env("NOTIFY_SOCKET", socket).env("WATCHDOG_USEC", "600000");
        let served = Self { daemon: Background::logging_to(&mut command, &log), log: Log(log), messages };
        served.hears("READY=1");
        served
    }

    /// Waits for a message to the service manager, and passes over those before it.
    #[track_caller]
    pub fn hears(&self, line: &str) -> String {
        let mut found = None;
        eventually(|| {
            found = self.messages.try_iter().find(|message| message.lines().any(|own| own == line));
            found.is_some()
        });
        found.unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log.0).unwrap()
    }

    /// Waits until the log has these words so many times.
    #[track_caller]
    pub fn logs(&self, words: &str, times: usize) {
        eventually(|| self.log().matches(words).count() >= times);
    }

    pub fn signal(&self, name: &str) {
        self.daemon.signal(name);
    }

    /// Returns once the config as it is now is in force.
    pub fn reload(&self) -> String {
        self.signal("HUP");
        assert!(self.hears("RELOADING=1").contains("MONOTONIC_USEC="));
        self.hears("READY=1")
    }

    /// Gives the whole log.
    pub fn stop(self) -> String {
        self.signal("TERM");
        self.hears("STOPPING=1");
        self.daemon.finish().exits(0);
        std::fs::read_to_string(&self.log.0).unwrap()
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(&self.0).unwrap_or_default());
        }
    }
}

/// Shown if the test fails.
struct Log(PathBuf);
