//! The attachments in a folder of an IMAP account. Each message is a subfolder, named by what its header says.

mod message;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_imap::imap_proto::{AttributeValue, MailboxDatum, Response};
use async_trait::async_trait;
use futures::{StreamExt, stream};
use indexmap::IndexMap;

use super::location::Mailbox;
use super::request::{Envelope, MailFilter};
use super::retry::retry;
use super::{ByteStream, Connection, Entry, Pages, ReadStore, Result, Scope, Store, StoreError, one_page, unreadable};
use crate::sync::lock;
use message::{Attachment, Encoding, FIELDS_WITH_ROUTE, HEADER_FIELDS, Header};
use session::Session;

/// A command's line should stay below 8,192 bytes.
const MESSAGES_AT_ONCE: usize = 500;
const PIECE_BYTES: usize = 1 << 20;
const MOST_BYTES: u64 = 256 << 20;

pub struct MailStore {
    mailbox: Mailbox,
    user: String,
    connection: Connection,
    filter: MailFilter,
    session: tokio::sync::Mutex<Option<Session>>,
    listed: std::sync::Mutex<Option<Arc<Listed>>>,
}

/// The messages that the filter takes, by their keys.
#[derive(Default)]
struct Listed {
    /// Their UIDs mean nothing under another one.
    validity: u32,
    messages: IndexMap<String, Message>,
}

struct Message {
    header: Header,
    /// Of each copy in the folder.
    uids: Vec<u32>,
    /// By path below the key.
    attachments: BTreeMap<String, Attachment>,
    /// Its copies are not all the same.
    is_ambiguous: bool,
}

impl Message {
    fn entry(&self, validity: u32, path: &str, attachment: &Attachment) -> Entry {
        let fault = match () {
            () if self.is_ambiguous => unreadable(
                "another message in the folder has the same id, time, sender and subject, but other attachments",
                "remove one of the two",
            ),
            () if attachment.encoded_size > MOST_BYTES => {
                unreadable("it has more than 256 MiB, which is the limit", "")
            }
            () if attachment.encoding == Encoding::Unknown => {
                unreadable("its transfer encoding is not one of MIME's", "")
            }
            () => None,
        };
        let size = attachment.encoded_size * if attachment.encoding == Encoding::Base64 { 3 } else { 4 };
        let entry = Entry::new(format!("{}/{path}", self.header.key), size.div_ceil(4), self.header.sent, "");
        // A message never changes, but one that has taken its place might differ. Only the UID proves that none has.
        let stamp = format!("{validity} {}", self.uids.iter().max().unwrap_or(&0));
        Entry { stamp, unreadable: fault, ..entry }
    }
}

/// A name that a message has again goes into a numbered folder.
fn by_path(attachments: Vec<Attachment>) -> BTreeMap<String, Attachment> {
    let (mut paths, mut counts) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
    for own in attachments {
        let count = *counts.entry(own.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        paths.insert(if count == 1 { own.name.clone() } else { format!("{count}/{}", own.name) }, own);
    }
    paths
}

/// `None` if the message has gone.
async fn download(session: &mut Session, uid: u32, attachment: &Attachment) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= MOST_BYTES {
        let (start, mut is_there) = (bytes.len(), false);
        let add = |_, attribute: &AttributeValue| {
            if let AttributeValue::BodySection { data, .. } = attribute {
                is_there = data.is_some();
                bytes.extend_from_slice(data.as_deref().unwrap_or_default());
            }
        };
        session.fetch(&[uid], &format!("BODY.PEEK[{}]<{start}.{PIECE_BYTES}>", attachment.section), add).await?;
        if !is_there || bytes.len() - start != PIECE_BYTES {
            return Ok((is_there || start as u64 == attachment.encoded_size).then_some(bytes));
        }
    }
    Err(StoreError::refused(format!("{} has more than 256 MiB, which is the limit", attachment.name)))
}

impl MailStore {
    pub fn new(mailbox: &Mailbox, user: Option<&str>, connection: &Connection, filter: &MailFilter) -> Result<Self> {
        let user = user.ok_or_else(|| StoreError::refused(format!("{mailbox}: set `user`")))?.to_owned();
        let (mailbox, connection, filter) = (mailbox.clone(), connection.clone(), filter.clone());
        Ok(Self { mailbox, user, connection, filter, session: Default::default(), listed: Default::default() })
    }

    /// A session is kept only after work that has ended in good order, so none has a reply under way.
    async fn with_session<T>(&self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut kept = self.session.lock().await;
        let mut session = match kept.take() {
            Some(session) => session,
            None => Session::log_in(&self.mailbox, &self.user, &self.connection).await?,
        };
        let result = work(&mut session).await;
        *kept = (!matches!(result, Err(StoreError::Unavailable(_)))).then_some(session);
        result
    }

    async fn list_messages(&self) -> Result<Arc<Listed>> {
        let listed = Arc::new(self.with_session(async |session| self.read_folder(session).await).await?);
        *lock(&self.listed) = Some(listed.clone());
        Ok(listed)
    }

    /// The structure is fetched only of messages that the filter takes, so a stranger's cannot upset the listing.
    async fn read_folder(&self, session: &mut Session) -> Result<Listed> {
        session.forget_folder();
        let mut listed = Listed { validity: session.open(&self.mailbox.folder, false).await?, ..Listed::default() };
        let mut uids = Vec::new();
        let note = |reply: &Response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = reply {
                uids.extend_from_slice(found);
            }
        };
        session.run("UID SEARCH UNDELETED", note).await?;
        for uids in uids.chunks(MESSAGES_AT_ONCE) {
            let (mut headers, mut structures) = (self.headers(session, uids, HEADER_FIELDS).await?, BTreeMap::new());
            let anonymous = Vec::from_iter(headers.extract_if(.., |_, own| own.is_anonymous).map(|(uid, _)| uid));
            headers.extend(self.headers(session, &anonymous, FIELDS_WITH_ROUTE).await?);
            let read_structure = |uid, attribute: &AttributeValue| {
                if let AttributeValue::BodyStructure(structure) = attribute {
                    structures.insert(uid, by_path(message::attachments(structure)));
                }
            };
            session.fetch(&Vec::from_iter(headers.keys().copied()), "BODYSTRUCTURE", read_structure).await?;
            for (uid, header) in headers {
                let Some(attachments) = structures.remove(&uid).filter(|own| !own.is_empty()) else { continue };
                let new = Message { header, uids: vec![uid], attachments, is_ambiguous: false };
                match listed.messages.get_mut(&new.header.key) {
                    None => drop(listed.messages.insert(new.header.key.clone(), new)),
                    Some(first) => {
                        first.is_ambiguous |= !are_same(session, first, &new).await?;
                        first.uids.push(uid);
                    }
                }
            }
        }
        Ok(listed)
    }

    /// By UID, of the messages that the filter takes.
    async fn headers(&self, session: &mut Session, uids: &[u32], fields: &str) -> Result<BTreeMap<u32, Header>> {
        let mut headers = BTreeMap::new();
        let read = |uid, attribute: &AttributeValue| {
            if let AttributeValue::BodySection { data: Some(bytes), .. } = attribute {
                headers
                    .extend(Header::parse(bytes).filter(|own| self.filter.takes(&own.envelope)).map(|own| (uid, own)));
            }
        };
        session.fetch(uids, fields, read).await?;
        Ok(headers)
    }

    async fn listed(&self) -> Result<Arc<Listed>> {
        let known = lock(&self.listed).clone();
        if let Some(listed) = known { Ok(listed) } else { self.list_messages().await }
    }

    /// Opens the folder, in which the listed UIDs must still hold.
    async fn open(&self, session: &mut Session, listed: &Listed, to_change: bool, path: &str) -> Result<()> {
        let validity = session.open(&self.mailbox.folder, to_change).await?;
        if validity == listed.validity { Ok(()) } else { Err(StoreError::Changed(path.to_owned())) }
    }

    async fn remove(&self, key: &str, archive: Option<&str>) -> Result<()> {
        let listed = self.listed().await?;
        let message = listed.messages.get(key).ok_or_else(|| StoreError::NotFound(key.to_owned()))?;
        self.with_session(async |session| {
            self.open(session, &listed, true, key).await?;
            session.remove(&message.uids, archive).await
        })
        .await
    }
}

async fn are_same(session: &mut Session, first: &Message, second: &Message) -> Result<bool> {
    if !first.attachments.keys().eq(second.attachments.keys()) {
        return Ok(false);
    }
    for (path, own) in &first.attachments {
        let other = &second.attachments[path];
        let content = download(session, first.uids[0], own).await?.and_then(|bytes| own.encoding.decode(bytes));
        if content != download(session, second.uids[0], other).await?.and_then(|bytes| other.encoding.decode(bytes)) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Listed {
    fn find(&self, path: &str) -> Option<(&Message, &Attachment, Entry)> {
        let (key, below) = path.split_once('/')?;
        let message = self.messages.get(key)?;
        let attachment = message.attachments.get(below)?;
        Some((message, attachment, message.entry(self.validity, below, attachment)))
    }
}

#[async_trait]
impl ReadStore for MailStore {
    fn pages<'a>(&'a self, _: &'a Scope) -> Pages<'a> {
        one_page(async {
            let listed = retry(|| self.list_messages()).await?;
            let entries = |own: &Message| {
                Vec::from_iter(own.attachments.iter().map(|(path, part)| own.entry(listed.validity, path, part)))
            };
            Ok(listed.messages.values().flat_map(entries).collect())
        })
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.listed().await?.find(path).map(|(.., entry)| entry))
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        let (listed, path) = (self.listed().await?, &entry.path);
        let (message, attachment, now) = listed.find(path).ok_or_else(|| StoreError::NotFound(path.clone()))?;
        entry.confirm(Some(&now), path)?;
        let encoded = self.with_session(async |session| {
            self.open(session, &listed, false, path).await?;
            download(session, message.uids[0], attachment).await
        });
        let encoded = encoded.await?.ok_or_else(|| StoreError::NotFound(path.clone()))?;
        let damaged = || StoreError::refused(format!("the encoding of {path} is damaged")).advise("have it sent again");
        let bytes = bytes::Bytes::from(attachment.encoding.decode(encoded).ok_or_else(damaged)?);
        Ok(stream::iter([Ok(bytes.slice(bytes.len().min(offset as usize)..))]).boxed())
    }

    fn envelope(&self, path: &str) -> Option<Envelope> {
        Some(lock(&self.listed).as_ref()?.find(path)?.0.header.envelope.clone())
    }
}

#[async_trait]
impl Store for MailStore {
    async fn rename(&self, message: &str, folder: &str) -> Result<()> {
        self.remove(message, Some(folder)).await
    }

    async fn delete(&self, message: &str) -> Result<()> {
        self.remove(message, None).await
    }
}
