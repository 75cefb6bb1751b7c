//! A logged-in IMAP connection.
//!
//! The library's own calls take a refused or cut-off FETCH for an empty one, so replies are read here.

use async_imap::error::Error;
use async_imap::imap_proto::{AttributeValue, Capability, MailboxDatum, Response, ResponseCode, Status};
use base64::Engine;
use base64::alphabet::IMAP_MUTF7;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::NO_PAD;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::connect::{Deadline, Route, Tls, access_token, reveal};
use crate::store::location::Mailbox;
use crate::store::{Connection, Result, StoreError};

pub(super) struct Session {
    imap: async_imap::Session<TlsStream<TcpStream>>,
    name: String,
    deadline: Deadline,
    /// In upper case.
    capabilities: Vec<String>,
    /// What the server has between the parts of a folder's name.
    delimiter: String,
    /// The UIDVALIDITY of the open folder, and whether it may be changed.
    opened: Option<(u32, bool)>,
}

/// The first answer has the login. A second challenge has the error, and wants an empty one.
struct Xoauth2(String);

impl async_imap::Authenticator for Xoauth2 {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

impl Session {
    pub async fn log_in(mailbox: &Mailbox, user: &str, connection: &Connection) -> Result<Self> {
        let (name, deadline) = (mailbox.to_string(), Deadline(connection.timeout()));
        let secret = match (&connection.oauth, reveal(&connection.password)?) {
            (Some(oauth), _) => access_token(oauth, connection).await?,
            (None, Some(password)) => password,
            (None, None) => return Err(StoreError::refused(format!("{name}: set `password` or `oauth`"))),
        };
        let host = ServerName::try_from(mailbox.host.clone())
            .map_err(|error| StoreError::refused(format!("{name}: {error}")))?;
        let tls = Tls::new(connection.ca_file.as_deref())?.connector();
        let socket = Route::of(connection).connect(&name, (&mailbox.host, mailbox.port)).await?;
        let socket = deadline.wait(&name, tls.connect(host, socket)).await?.map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => StoreError::refused(format!("{name}: no verified TLS ({error})"))
                .advise("check the port, or name the server's authority in `ca_file`"),
            _ => lost(&name, &error),
        })?;
        let mut client = async_imap::Client::new(socket);
        deadline.wait(&name, client.read_response()).await?.map_err(|error| lost(&name, &error))?;
        let logged_in = if connection.oauth.is_some() {
            let login = Xoauth2(format!("user={user}\x01auth=Bearer {secret}\x01\x01"));
            deadline.wait(&name, client.authenticate("XOAUTH2", login)).await?
        } else {
            deadline.wait(&name, client.login(user, &secret)).await?
        };
        let imap = logged_in.map_err(|(error, _)| match error {
            Error::No(words) if words.to_ascii_uppercase().contains("UNAVAILABLE") => {
                lost(&name, &"it takes no login now")
            }
            // The server's words could repeat the password.
            Error::No(_) | Error::Bad(_) | Error::Validate(_) => {
                StoreError::login_refused(format!("{name} refused the login of {user}"))
                    .advise("check `user`, and `password` or `oauth`")
            }
            error => lost(&name, &error),
        })?;
        let (mut capabilities, mut delimiter) = (Vec::new(), "/".to_owned());
        let mut session =
            Self { imap, name, deadline, capabilities: Vec::new(), delimiter: String::new(), opened: None };
        for command in ["CAPABILITY", "LIST \"\" \"\""] {
            let note = |reply: &Response| match reply {
                Response::Capabilities(all) => capabilities.extend(all.iter().filter_map(|own| match own {
                    Capability::Atom(name) => Some(name.to_ascii_uppercase()),
                    _ => None,
                })),
                Response::MailboxData(MailboxDatum::List(root)) => {
                    root.delimiter.iter().for_each(|own| delimiter = own.replace("\\\\", "\\"));
                }
                _ => {}
            };
            session.run(command, note).await?;
        }
        Ok(Self { capabilities, delimiter, ..session })
    }

    /// Passes each reply to `see`. Only a failure that is `Refused` leaves the session fit for use.
    pub async fn run(&mut self, command: &str, mut see: impl FnMut(&Response) + Send) -> Result<()> {
        let (name, deadline) = (&self.name, self.deadline);
        let own = deadline.wait(name, self.imap.run_command(command)).await?.map_err(|error| lost(name, &error))?;
        loop {
            // The library's error quotes what it could not parse, which may be a message's content.
            let reply =
                deadline.wait(name, self.imap.read_response()).await?.map_err(|error| lost(name, &error.kind()))?;
            let reply = reply.ok_or_else(|| lost(name, &"the server closed the connection"))?;
            let Response::Done { tag, status, outcome } = reply.parsed() else {
                see(reply.parsed());
                continue;
            };
            let words = outcome.information.as_deref().unwrap_or_default();
            let verb =
                Vec::from_iter(command.split(' ').take(if command.starts_with("UID") { 2 } else { 1 })).join(" ");
            return match status {
                _ if *tag != own => Err(lost(name, &"the server answered another command")),
                Status::Ok => Ok(()),
                _ if ["[UNAVAILABLE]", "[INUSE]", "[THROTTLED]"].iter().any(|code| words.contains(code)) => {
                    Err(lost(name, &words))
                }
                _ => Err(StoreError::refused(format!("{name} refused {verb}: {words}"))),
            };
        }
    }

    /// Passes the attributes of each message to `see`, with its UID.
    pub async fn fetch(
        &mut self,
        uids: &[u32],
        what: &str,
        mut see: impl FnMut(u32, &AttributeValue) + Send,
    ) -> Result<()> {
        let each = |reply: &Response| {
            let Response::Fetch(_, attributes) = reply else { return };
            let uid =
                attributes.iter().find_map(|own| if let AttributeValue::Uid(uid) = own { Some(*uid) } else { None });
            uid.into_iter().for_each(|uid| attributes.iter().for_each(|attribute| see(uid, attribute)));
        };
        if uids.is_empty() { Ok(()) } else { self.run(&format!("UID FETCH {} (UID {what})", set_of(uids)), each).await }
    }

    /// Gives the folder's UIDVALIDITY. Unless it is opened `to_change`, the server itself keeps every flag as it is.
    pub async fn open(&mut self, folder: &str, to_change: bool) -> Result<u32> {
        if let Some((validity, _)) = self.opened.filter(|(_, may_change)| *may_change || !to_change) {
            return Ok(validity);
        }
        let (verb, mut validity) = (if to_change { "SELECT" } else { "EXAMINE" }, 0);
        let note = |reply: &Response| {
            if let Response::Data { outcome, .. } = reply
                && let Some(ResponseCode::UidValidity(own)) = outcome.code
            {
                validity = own;
            }
        };
        self.opened = None;
        self.run(&format!("{verb} {}", self.quoted(folder)), note).await?;
        self.opened = Some((validity, to_change));
        Ok(validity)
    }

    /// Makes the next call open the folder afresh.
    pub fn forget_folder(&mut self) {
        self.opened = None;
    }

    /// Moves the messages to a folder, or else deletes them.
    pub async fn remove(&mut self, uids: &[u32], archive: Option<&str>) -> Result<()> {
        let (uids, has) =
            (set_of(uids), |name: &str| self.capabilities.iter().any(|own| own == name || own == "IMAP4REV2"));
        let (can_move, can_expunge_one) = (has("MOVE"), has("UIDPLUS"));
        if let Some(archive) = archive.map(|folder| self.quoted(folder)) {
            // As a rule it exists already, and otherwise the next command says what is wrong.
            match self.run(&format!("CREATE {archive}"), |_| {}).await {
                Ok(()) | Err(StoreError::Refused(_)) => {}
                Err(error) => return Err(error),
            }
            self.run(&format!("UID {} {uids} {archive}", if can_move { "MOVE" } else { "COPY" }), |_| {}).await?;
            if can_move {
                return Ok(());
            }
        }
        self.run(&format!("UID STORE {uids} +FLAGS.SILENT (\\Deleted)"), |_| {}).await?;
        // A plain EXPUNGE would also destroy what other programs have marked.
        if can_expunge_one { self.run(&format!("UID EXPUNGE {uids}"), |_| {}).await } else { Ok(()) }
    }

    fn quoted(&self, folder: &str) -> String {
        format!(
            "\"{}\"",
            modified_utf7(&folder.replace('/', &self.delimiter)).replace('\\', "\\\\").replace('"', "\\\"")
        )
    }
}

fn lost(name: &str, why: &dyn std::fmt::Display) -> StoreError {
    StoreError::unavailable(format!("{name}: {why}"))
}

fn set_of(uids: &[u32]) -> String {
    Vec::from_iter(uids.iter().map(u32::to_string)).join(",")
}

/// RFC 3501, section 5.1.3. It leaves no control character, so a name cannot end a command.
fn modified_utf7(name: &str) -> String {
    let (letters, is_plain) = (Vec::from_iter(name.chars()), |letter: &char| (' '..='~').contains(letter));
    let encode = |run: &[char]| match String::from_iter(run) {
        text if is_plain(&run[0]) => text.replace('&', "&-"),
        text => {
            let bytes = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
            format!("&{}-", GeneralPurpose::new(&IMAP_MUTF7, NO_PAD).encode(bytes))
        }
    };
    letters.chunk_by(|first, second| is_plain(first) == is_plain(second)).map(encode).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn folder_names_are_encoded_as_the_standard_shows() {
        assert_eq!(
            super::modified_utf7("~peter/mail/台北/日本語 & \r\n"),
            "~peter/mail/&U,BTFw-/&ZeVnLIqe- &- &AA0ACg-"
        );
    }
}
