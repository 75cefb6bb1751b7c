//! An FTP server that misbehaves to order. Its one folder has one file.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::servers::Folder;

pub const CONTENT: &[u8] = b"0123456789";

#[derive(Default)]
pub struct Quirks {
    /// The start of a command, and the reply that replaces the right one.
    pub replies: Vec<(&'static str, &'static str)>,
    /// Two verbs in a row, and the reply that replaces the right one to the second. An empty reply is not sent.
    pub after: Option<[&'static str; 3]>,
    /// A verb and its reply from the moment that this many downloads have begun.
    pub later: Option<(usize, &'static str, &'static str)>,
    /// Replaces the listing.
    pub listing: Option<&'static str>,
    /// Replaces the reply that ends a listing.
    pub listing_word: Option<&'static str>,
    /// Replaces the file's ten bytes.
    pub content: Option<&'static [u8]>,
    /// The file goes once this many downloads have begun.
    pub gone_after: Option<usize>,
    /// The first download is declined, and its offset stays in force.
    pub decline_resumed: bool,
    /// The reply to `PASV` has no parentheses.
    pub bare_address: bool,
    /// Replaces the reply that ends a download.
    pub last_word: Option<&'static str>,
    /// How many sessions may be open, and the greeting or reply to `PASS` for any more.
    pub limit: Option<(usize, &'static str)>,
    /// Each download ends after this many bytes, as if all were well.
    pub longest_download: Option<usize>,
}

pub struct FtpMock {
    quirks: Quirks,
    commands: Mutex<Vec<String>>,
    sessions: AtomicUsize,
    pub turned_away: AtomicUsize,
}

impl FtpMock {
    pub fn start(quirks: Quirks) -> (Arc<Self>, Folder) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let folder = Folder::at(&format!("ftp://feeds@{}", listener.local_addr().unwrap())).with("password", "secret");
        let mock = Arc::new(Self { quirks, commands: Mutex::default(), sessions: 0.into(), turned_away: 0.into() });
        let server = mock.clone();
        thread::spawn(move || {
            for control in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || {
                    drop(server.serve(&control, server.sessions.fetch_add(1, SeqCst)));
                    server.sessions.fetch_sub(1, SeqCst);
                });
            }
        });
        (mock, folder)
    }

    pub fn count(&self, start: &str) -> usize {
        self.commands.lock().unwrap().iter().filter(|command| command.starts_with(start)).count()
    }

    pub fn verbs(&self) -> String {
        let commands = self.commands.lock().unwrap();
        commands.iter().filter_map(|command| command.split(' ').next()).collect::<Vec<_>>().join(" ")
    }

    fn serve(&self, mut control: &TcpStream, others: usize) -> io::Result<()> {
        control.set_nodelay(true)?;
        let commands = BufReader::new(control).lines();
        let mut say = |reply: &str| control.write_all(format!("{reply}\r\n").as_bytes());
        let full = self.quirks.limit.filter(|(limit, _)| others >= *limit).map(|(_, reply)| reply);
        self.turned_away.fetch_add(full.iter().count(), SeqCst);
        say(full.filter(|reply| reply.starts_with("421")).unwrap_or("220 Ready"))?;
        let (mut passive, mut offset) = (TcpListener::bind("127.0.0.1:0")?, 0);
        let mut last_verb = String::new();
        for command in commands {
            let command = command?;
            self.commands.lock().unwrap().push(command.clone());
            if let Some((_, reply)) = self.quirks.replies.iter().find(|(start, _)| command.starts_with(start)) {
                say(reply)?;
                continue;
            }
            let (verb, argument) = command.split_once(' ').unwrap_or((&command, ""));
            let before = std::mem::replace(&mut last_verb, verb.to_owned());
            let after = self.quirks.after.filter(|[first, second, _]| *first == before && *second == verb);
            let later = self.quirks.later.filter(|(downloads, of, _)| *of == verb && self.count("RETR") >= *downloads);
            if let Some(reply) = after.map(|[.., reply]| reply).or(later.map(|(.., reply)| reply)) {
                if !reply.is_empty() {
                    say(reply)?;
                }
                continue;
            }
            let has_gone = self.quirks.gone_after.is_some_and(|downloads| self.count("RETR") >= downloads);
            match verb {
                "SIZE" | "MDTM" if has_gone => say("550 Could not get it")?,
                "RETR" if self.quirks.decline_resumed && self.count("RETR") == 1 => say("554 Cannot resume")?,
                "USER" => say("331 Password?")?,
                "PASS" => say(full.unwrap_or("230 Welcome"))?,
                "FEAT" => say("211 No features")?,
                "PWD" => say("257 \"/home/feeds\"")?,
                "TYPE" | "CWD" => say("200 Fine")?,
                "SIZE" => say("213 10")?,
                "MDTM" => say("213 20260304070509")?,
                "REST" => {
                    offset = argument.parse().unwrap();
                    say("350 Go on")?;
                }
                "PASV" => {
                    passive = TcpListener::bind("127.0.0.1:0")?;
                    let port = passive.local_addr()?.port();
                    // Like a server behind NAT, it names an address where it does not listen.
                    let reply = format!("227 Entering Passive Mode (127,0,0,99,{},{})", port >> 8, port & 0xff);
                    say(&if self.quirks.bare_address { reply.replace(['(', ')'], "") } else { reply })?;
                }
                "LIST" | "MLSD" => {
                    say("150 Here")?;
                    let listing = self.quirks.listing.unwrap_or("03-04-26  03:05PM       10 a.csv\r\n");
                    passive.accept()?.0.write_all(if has_gone { b"" } else { listing.as_bytes() })?;
                    say(self.quirks.listing_word.unwrap_or("226 Done"))?;
                }
                "RETR" => {
                    say("150 Here")?;
                    let rest = &self.quirks.content.unwrap_or(CONTENT)[std::mem::take(&mut offset)..];
                    let length = rest.len().min(self.quirks.longest_download.unwrap_or(usize::MAX));
                    passive.accept()?.0.write_all(&rest[..length])?;
                    say(self.quirks.last_word.unwrap_or("226 Done"))?;
                }
                _ => say("502 Not implemented")?,
            }
        }
        Ok(())
    }
}
