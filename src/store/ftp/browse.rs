//! What a server has: a folder's content, or one file's size and time.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::listing::{self, Item, Line, Time};
use super::reply::Reply;
use super::session::{Neighbours, Session};
use crate::connect::if_found;
use crate::store::server::Folder;
use crate::store::{Entry, Result, StoreError, path, unreadable};

/// Over a million files. A server must not be able to fill the memory.
const LONGEST_LISTING: usize = 256 << 20;
const DENIED: &[&str] = &["permission", "denied", "privileges"];
/// Some servers report an empty folder as an error.
const EMPTY: &[&str] = &["no files", "not found", "no such file", "empty"];
const MISSING: &[&str] = &["no such", "not found", "cannot find", "not exist"];
/// vsftpd says so in a reply of success.
const UNOPENED: &[&str] = &["failed to open"];
/// Pure-FTPd stops at 10,000 names by default, also with a reply of success.
const CUT: &[&str] = &["truncated"];
const NEIGHBOURS_LAST: Duration = Duration::from_secs(10);

/// What a command for a listing brought, which is nothing if it was declined, and the last reply to it.
struct Fetched {
    text: Vec<u8>,
    reply: Reply,
}

impl Session {
    pub async fn list(&mut self, folder: &str) -> Result<Folder> {
        // Listing a missing folder often succeeds, and a path given to LIST is taken as a pattern.
        self.enter(folder).await?;
        self.list_entered(folder).await
    }

    /// 550 is the code both for a missing folder and for a closed one, and vsftpd's words are the same too.
    async fn enter(&mut self, folder: &str) -> Result<()> {
        let name = self.address.url(folder);
        let mut reply = self.ask_about("CWD", folder).await?;
        if reply.code == 550 && !reply.mentions(DENIED) {
            if reply.mentions(MISSING) || !Box::pin(self.is_in_parent(folder)).await? {
                return Err(StoreError::NotFound(name));
            }
            // It may have been made just now.
            reply = self.ask_about("CWD", folder).await?;
        }
        reply.done(&name).map(drop)
    }

    async fn is_in_parent(&mut self, folder: &str) -> Result<bool> {
        let absolute = self.absolute(folder);
        let (parent, name) = path::split(&absolute);
        if name.is_empty() {
            return Ok(false);
        }
        self.neighbours.take_if(|known| known.parent != parent || known.listed.elapsed() > NEIGHBOURS_LAST);
        if self.neighbours.is_none() {
            let names = match if_found(self.enter(parent).await)? {
                Some(()) => match self.list_entered(parent).await {
                    // A parent that may only be passed through has nothing to tell.
                    Err(StoreError::Refused(_)) => Vec::new(),
                    listed => listed?.subfolders,
                },
                None => Vec::new(),
            };
            self.neighbours = Some(Neighbours { parent: parent.to_owned(), names, listed: Instant::now() });
        }
        Ok(self.neighbours.iter().flat_map(|known| &known.names).any(|other| other == name))
    }

    async fn list_entered(&mut self, folder: &str) -> Result<Folder> {
        let name = self.address.url(folder);
        let mut fetched = self.fetch(if self.has_mlsd { "MLSD" } else { "LIST -a" }, &name).await?;
        if self.has_mlsd && fetched.reply.is_unknown_command() {
            self.has_mlsd = false;
            fetched = self.fetch("LIST -a", &name).await?;
        }
        // `-a` asks for dot files, but some servers take it for a name.
        if !self.has_mlsd && fetched.text.is_empty() {
            fetched = self.fetch("LIST", &name).await?;
        }
        let reply = fetched.reply.about(&self.absolute(folder));
        let is_empty = matches!(reply.code, 450 | 550) && reply.mentions(EMPTY);
        if !(reply.is_closing() || is_empty) || reply.mentions(UNOPENED) {
            return Err(reply.error(&name));
        }
        let mut listed = self.parse(&fetched.text, folder).await?;
        if reply.mentions(CUT) {
            let fix = "move old files away, as [source] after does, or have the server's limit raised";
            listed.files.push(Entry::gap("", &format!("the server answered {reply}"), fix));
        }
        Ok(listed)
    }

    /// Uses the same kind of line as `list`, so that both give the same stamp.
    pub async fn stat(&mut self, path: &str) -> Result<Option<Entry>> {
        let url = self.address.url(path);
        let (folder, name) = path::split(path);
        let absolute = self.absolute(path);
        let reply = self.ask_about(if self.has_mlsd { "MLST" } else { "SIZE" }, path).await?;
        // Some servers answer 450 or 451 for a missing file, so after those the folder's listing decides.
        if reply.code / 100 == 4 && !matches!(reply.code, 450 | 451) && !reply.mentions(EMPTY) {
            return Err(reply.error(&url));
        }
        // vsftpd has no MLST, and like most servers it answers SIZE for every file that exists.
        if reply.code == 550 && !reply.mentions(DENIED) && !reply.mentions(&["not allowed"]) {
            return Ok(None);
        }
        if self.has_mlsd {
            if let Some(line) = reply.text.lines().skip(1).find_map(|line| listing::parse_mlsd(line.trim_start())) {
                return self.resolve(folder, Line { name, ..line }).await;
            }
        } else {
            let text = self.fetch(&format!("LIST {absolute}"), &url).await?.text;
            let text = self.names.decode_without_bom_handling(&text).0;
            let mut lines = text.lines().filter_map(|line| self.parse_line(line));
            if let Some(line) = lines.find(|line| reply.is_done() && (line.name == name || line.name == absolute)) {
                return self.resolve(folder, Line { name, ..line }).await;
            }
        }
        // The server would not say, or took the name for a pattern.
        let Folder { files, subfolders } = if_found(self.list(folder).await)?.unwrap_or_default();
        let (gaps, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.is_gap);
        match files.into_iter().find(|file| file.path == name) {
            // It exists, but the server hides it from listings.
            None if reply.is_done() && !subfolders.iter().any(|subfolder| subfolder == name) => {
                self.resolve(folder, Line { name, item: Item::Unresolved }).await
            }
            None if let Some(why) = gaps.first().and_then(|gap| gap.unreadable.as_ref()) => {
                Err(StoreError::Refused(why.clone().within(format!("{url}: cannot tell whether it exists"))))
            }
            found => Ok(found),
        }
    }

    pub async fn size(&mut self, path: &str) -> Result<Option<u64>> {
        Ok(self.ask_about("SIZE", path).await?.size())
    }

    pub async fn exact_time(&mut self, path: &str) -> Result<Option<DateTime>> {
        Ok(self.ask_about("MDTM", path).await?.exact_time())
    }

    async fn fetch(&mut self, command: &str, name: &str) -> Result<Fetched> {
        let first = self.fetch_once(command, name).await?;
        // A listing that stops in mid-line was cut, unless this server always ends that way.
        if first.text.last().is_some_and(|last| *last != b'\n')
            && self.fetch_once(command, name).await?.text != first.text
        {
            return Err(StoreError::unavailable(format!("{name}: the listing was cut short")));
        }
        Ok(first)
    }

    async fn fetch_once(&mut self, command: &str, name: &str) -> Result<Fetched> {
        let mut transfer = match self.start(command, 0, name).await? {
            Ok(transfer) => transfer,
            Err(reply) if matches!(reply.code, 425 | 426) => return Err(reply.error(name)),
            Err(reply) => return Ok(Fetched { text: Vec::new(), reply }),
        };
        let mut text = Vec::new();
        while let Some(chunk) = self.receive(&mut transfer).await? {
            text.extend_from_slice(&chunk);
            if text.len() > LONGEST_LISTING {
                return Err(
                    StoreError::refused(format!("{name}: the listing is over 256 MB")).advise("move old files away")
                );
            }
        }
        Ok(Fetched { text, reply: self.finish(transfer).await? })
    }

    async fn parse(&mut self, text: &[u8], folder: &str) -> Result<Folder> {
        let mut listed = Folder::default();
        let mut strange = None;
        for raw in text.split(|byte| *byte == b'\n') {
            let (text, garbled) = self.names.decode_without_bom_handling(raw.strip_suffix(b"\r").unwrap_or(raw));
            match self.parse_line(&text) {
                Some(Line { name, item: Item::Folder }) => listed.subfolders.push(name.to_owned()),
                Some(line) => listed.files.extend(self.resolve(folder, line).await?.map(|mut file| {
                    if garbled && file.path.contains(char::REPLACEMENT_CHARACTER) {
                        let encoding = self.names.name();
                        file.unreadable = unreadable(format!("its name is not {encoding}"), "set `name_encoding`");
                    }
                    file
                })),
                None if text.trim().is_empty() || text.to_lowercase().starts_with("total ") => {}
                None => strange = Some(text.into_owned()),
            }
        }
        if let Some(line) = strange {
            let cause = format!("cannot understand the line {line:?}");
            let remedy = "the server must offer MLSD, or Unix or DOS style";
            if listed.files.is_empty() && listed.subfolders.is_empty() {
                return Err(StoreError::refused(format!("{}: {cause}", self.address.url(folder))).advise(remedy));
            }
            listed.files.push(Entry::gap("", &cause, remedy));
        }
        Ok(listed)
    }

    fn parse_line<'a>(&self, line: &'a str) -> Option<Line<'a>> {
        match self.has_mlsd {
            true => listing::parse_mlsd(line),
            false => listing::parse_list(line, Offset::UTC.to_datetime(Timestamp::now()).date()),
        }
    }

    /// The entry for a line, if it is a file or a link to one.
    async fn resolve(&mut self, folder: &str, line: Line<'_>) -> Result<Option<Entry>> {
        match line.item {
            Item::File(size, time) => Ok(Some(time.entry(line.name, size))),
            Item::Unresolved | Item::Sizeless if path::fault(line.name).is_some() => {
                Ok(Some(Time::Unknown.entry(line.name, 0)))
            }
            Item::Unresolved | Item::Sizeless => {
                let path = path::join(folder, line.name);
                let reply = self.ask_about("SIZE", &path).await?;
                let Some(size) = reply.size() else {
                    // A link to a folder, or to nothing.
                    let is_no_file = line.item == Item::Unresolved && reply.code == 550 && !reply.mentions(DENIED);
                    let unreadable = unreadable(format!("the server does not say its size: {reply}"), "");
                    return Ok((!is_no_file).then(|| Entry { unreadable, ..Time::Unknown.entry(line.name, 0) }));
                };
                Ok(Some(self.exact_time(&path).await?.map_or(Time::Unknown, Time::Second).entry(line.name, size)))
            }
            Item::Folder | Item::Other => Ok(None),
        }
    }
}
