//! What a server has: a folder's content, or one file's size and time.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::listing::{self, Item, Line, Time};
use super::reply::Reply;
use super::session::Session;
use crate::store::error::if_found;
use crate::store::server::Folder;
use crate::store::{Entry, Result, StoreError, path};

/// Over a million files. A server must not be able to fill the memory.
const LONGEST_LISTING: usize = 256 << 20;
const DENIED: &[&str] = &["permission", "denied", "privileges"];
/// Some servers report an empty folder as an error.
const EMPTY: &[&str] = &["no files", "not found", "no such file", "empty"];

impl Session {
    pub async fn list(&mut self, folder: &str) -> Result<Folder> {
        let name = self.address.url(folder);
        // Listing a missing folder often succeeds, and a path given to LIST is taken as a pattern.
        match self.ask_about("CWD", folder).await? {
            reply if reply.code == 550 && !reply.mentions(DENIED) => return Err(StoreError::NotFound(name)),
            reply => reply.done(&name)?,
        };
        let mut text = self.fetch(if self.has_mlsd { "MLSD" } else { "LIST -a" }, &name).await?;
        if self.has_mlsd && text.as_ref().is_err_and(Reply::is_unknown_command) {
            self.has_mlsd = false;
            text = self.fetch("LIST -a", &name).await?;
        }
        // `-a` asks for dot files, but some servers take it for a name.
        if !self.has_mlsd && !text.as_ref().is_ok_and(|text| !text.is_empty()) {
            text = self.fetch("LIST", &name).await?;
        }
        match text {
            Ok(text) => self.parse(&text, folder).await,
            Err(reply) if reply.is_done() || reply.mentions(EMPTY) => Ok(Folder::default()),
            Err(reply) => Err(reply.error(&name)),
        }
    }

    /// Uses the same kind of line as `list`, so that both give the same stamp.
    pub async fn stat(&mut self, path: &str) -> Result<Option<Entry>> {
        let url = self.address.url(path);
        let (folder, name) = path::split(path);
        let absolute = self.absolute(path);
        let reply = self.ask_about(if self.has_mlsd { "MLST" } else { "SIZE" }, path).await?;
        if reply.code / 100 == 4 && !reply.mentions(EMPTY) {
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
        } else if let Ok(text) = self.fetch(&format!("LIST {absolute}"), &url).await? {
            let text = self.names.decode_without_bom_handling(&text).0;
            let mut lines = text.lines().filter_map(|line| self.parse_line(line));
            if let Some(line) = lines.find(|line| reply.is_done() && (line.name == name || line.name == absolute)) {
                return self.resolve(folder, Line { name, ..line }).await;
            }
        }
        // The server would not say, or took the name for a pattern.
        let Folder { files, subfolders } = if_found(self.list(folder).await)?.unwrap_or_default();
        match files.into_iter().find(|file| file.path == name) {
            // It exists, but the server hides it from listings.
            None if reply.is_done() && !subfolders.iter().any(|subfolder| subfolder == name) => {
                self.resolve(folder, Line { name, item: Item::Unresolved }).await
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

    async fn fetch(&mut self, command: &str, name: &str) -> Result<std::result::Result<Vec<u8>, Reply>> {
        let first = self.fetch_once(command, name).await?;
        // A listing that stops in mid-line was cut, unless this server always ends that way.
        if let Ok(text) = &first
            && text.last().is_some_and(|last| *last != b'\n')
            && self.fetch_once(command, name).await?.ok().as_ref() != Some(text)
        {
            return Err(StoreError::Unavailable(format!("{name}: the listing was cut short")));
        }
        Ok(first)
    }

    async fn fetch_once(&mut self, command: &str, name: &str) -> Result<std::result::Result<Vec<u8>, Reply>> {
        let mut transfer = match self.start(command, 0, name).await? {
            Ok(transfer) => transfer,
            Err(reply) if matches!(reply.code, 425 | 426) => return Err(reply.error(name)),
            Err(reply) => return Ok(Err(reply)),
        };
        let mut text = Vec::new();
        while let Some(chunk) = self.receive(&mut transfer).await? {
            text.extend_from_slice(&chunk);
            if text.len() > LONGEST_LISTING {
                return Err(StoreError::Refused(format!("{name}: the listing is over 256 MB; move old files away")));
            }
        }
        self.finish(transfer).await?;
        Ok(Ok(text))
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
                        file.unreadable = Some(format!("its name is not {encoding}; set `name_encoding`"));
                    }
                    file
                })),
                None if text.trim().is_empty() || text.to_lowercase().starts_with("total ") => {}
                None => strange = Some(text.into_owned()),
            }
        }
        if let Some(line) = strange {
            let message = format!("{}: cannot understand the listing line {line:?}", self.address.url(folder));
            if listed.files.is_empty() {
                return Err(StoreError::Refused(format!(
                    "{message}; the server must offer MLSD, or Unix or DOS style"
                )));
            }
            tracing::warn!("{message}");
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
            Item::Unresolved if path::fault(line.name).is_some() => Ok(Some(Time::Unknown.entry(line.name, 0))),
            Item::Unresolved => {
                let path = path::join(folder, line.name);
                let Some(size) = self.size(&path).await? else { return Ok(None) };
                Ok(Some(self.exact_time(&path).await?.map_or(Time::Unknown, Time::Second).entry(line.name, size)))
            }
            Item::Folder | Item::Other => Ok(None),
        }
    }
}
