//! What a message's header and structure say: who sent it, what names it for good, and its attachments.

use async_imap::imap_proto::{BodyContentCommon, BodyParams, BodyStructure, ContentEncoding};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{HeaderName, MessageParser, MimeHeaders};
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

use crate::store::request::Envelope;

pub(super) const HEADER_FIELDS: &str = "BODY.PEEK[HEADER.FIELDS (FROM SUBJECT DATE MESSAGE-ID)]";
/// For a message that [is anonymous](Header::is_anonymous).
pub(super) const FIELDS_WITH_ROUTE: &str = "BODY.PEEK[HEADER.FIELDS (FROM SUBJECT DATE MESSAGE-ID RECEIVED)]";
const LONGEST_NAME: usize = 200;

pub(super) struct Header {
    pub envelope: Envelope,
    /// The same wherever the message is kept. It sorts by the time of sending, and starts its attachments' paths.
    pub key: String,
    pub sent: Option<jiff::Timestamp>,
    /// It has neither a date nor an id, so only the servers that passed it on tell it from the next one.
    pub is_anonymous: bool,
}

impl Header {
    /// `None` without exactly one sender: programs differ on which of two they show, and which they verify.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let message = MessageParser::new().parse_headers(bytes)?;
        let mut senders =
            message.header_values(HeaderName::From).filter_map(|value| value.as_address()).flat_map(|own| own.iter());
        let sender = senders.next().filter(|_| senders.next().is_none())?.address()?.to_lowercase();
        let instant = |date: &mail_parser::DateTime| jiff::Timestamp::from_second(date.to_timestamp()).ok();
        let (sent, id) = (message.date().and_then(instant), message.message_id().unwrap_or_default());
        let received = || message.header_values(HeaderName::Received).filter_map(|value| value.as_received());
        let is_anonymous = sent.is_none() && id.is_empty();
        let sent = sent.or_else(|| received().find_map(|own| instant(own.date.as_ref()?)));
        let route = message.headers_raw().filter(|(name, _)| name.eq_ignore_ascii_case("received"));
        let route = String::from_iter(route.flat_map(|(_, line)| line.split_whitespace()));
        let subject = message.subject().unwrap_or_default().to_owned();
        // Some programs give every message the same id, or none.
        let hash = xxh3_64(format!("{id}{route}\n{sender}\n{subject}").as_bytes());
        let time = sent.map_or_else(|| "0-undated".to_owned(), |sent| sent.strftime("%Y-%m-%dT%H%M%S").to_string());
        Some(Self {
            key: format!("{time}-{:012x}", hash >> 16),
            envelope: Envelope { sender, subject },
            sent,
            is_anonymous,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Plain,
    Base64,
    QuotedPrintable,
    Unknown,
}

#[derive(Clone)]
pub(super) struct Attachment {
    pub name: String,
    /// As IMAP numbers the parts, such as `2.1`.
    pub section: String,
    pub encoding: Encoding,
    pub encoded_size: u64,
}

impl Encoding {
    pub fn decode(self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        match self {
            Self::Plain => Some(bytes),
            Self::Base64 => base64_decode(&bytes),
            Self::QuotedPrintable => quoted_printable_decode(&bytes),
            Self::Unknown => None,
        }
    }
}

/// Every part that has a file name, also in a message that is forwarded as an attachment.
pub(super) fn attachments(structure: &BodyStructure) -> Vec<Attachment> {
    let mut found = Vec::new();
    collect_message(structure, "", &mut found);
    found
}

/// `prefix` is empty, or the section of the message with a dot. A message's only part has the number 1.
fn collect_message(body: &BodyStructure, prefix: &str, found: &mut Vec<Attachment>) {
    let parts = if let BodyStructure::Multipart { bodies, .. } = body { bodies } else { std::slice::from_ref(body) };
    for (part, number) in parts.iter().zip(1..) {
        let section = format!("{prefix}{number}");
        let (common, own) = match part {
            BodyStructure::Basic { common, other, .. } | BodyStructure::Text { common, other, .. } => (common, other),
            BodyStructure::Message { body, .. } => {
                collect_message(body, &format!("{section}."), found);
                continue;
            }
            BodyStructure::Multipart { .. } => {
                collect_message(part, &format!("{section}."), found);
                continue;
            }
        };
        let encoding = match own.transfer_encoding {
            ContentEncoding::SevenBit | ContentEncoding::EightBit | ContentEncoding::Binary => Encoding::Plain,
            ContentEncoding::Base64 => Encoding::Base64,
            ContentEncoding::QuotedPrintable => Encoding::QuotedPrintable,
            ContentEncoding::Other(_) => Encoding::Unknown,
        };
        let name = file_name(common).map(|name| as_one_name(&name));
        found.extend(name.map(|name| Attachment { name, section, encoding, encoded_size: own.octets.into() }));
    }
}

/// Servers pass on a name as it is encoded, in words or in pieces. It is put back into a header for the parser.
fn file_name(part: &BodyContentCommon) -> Option<String> {
    let line = |start: &str, params: &BodyParams| {
        let plain = |value: &str| value.replace("\\\"", "\"").replace("\\\\", "\\").replace(['\r', '\n'], " ");
        let quoted = |value: &str| plain(value).replace('\\', "\\\\").replace('"', "\\\"");
        let params = params.iter().flatten().map(|(key, value)| format!("; {key}=\"{}\"", quoted(value)));
        format!("{start}{}\r\n", String::from_iter(params))
    };
    let disposition = part.disposition.as_ref().map(|own| line("Content-Disposition: attachment", &own.params));
    let header = [disposition.unwrap_or_default(), line("Content-Type: a/b", &part.ty.params), "\r\n".into()].concat();
    Some(MessageParser::new().parse_headers(&header)?.attachment_name()?.to_owned())
        .filter(|name| !name.trim().is_empty())
}

/// Whatever a sender has written stays one plain name, with its extension.
fn as_one_name(name: &str) -> String {
    // The last ones turn the direction of the text around.
    let is_unsafe = |letter: char| {
        letter.is_control() || matches!(letter, '/' | '\\' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let name = String::from_iter(name.trim().nfc()).replace(is_unsafe, "_").replace(".ingestd-", "_ingestd-");
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..];
    name.strip_prefix('.').map_or_else(|| name.to_owned(), |rest| format!("_{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_stays_one_name() {
        let (mut random, parts) = (fastrand::Rng::with_seed(1), ["..", ".", "/", "\\", "\r\n", "\0", "é", "a", " "]);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..150)).map(|_| random.choice(parts).unwrap()).collect();
            let name = as_one_name(&format!("{text}.csv"));
            assert!(crate::store::fault(&name).is_none() && !name.contains('/') && name.ends_with("csv"), "{name:?}");
            assert!(name.len() <= LONGEST_NAME && !name.starts_with('.'));
        }
    }

    #[test]
    fn a_sender_is_one_address_and_never_its_display_name() {
        let sender = |from: &str| Header::parse(format!("{from}\r\n\r\n").as_bytes()).map(|own| own.envelope.sender);
        assert_eq!(sender("From: \"a@good.example\" <B@bad.example>").as_deref(), Some("b@bad.example"));
        for from in ["From: a@good.example, b@bad.example", "From: a@good.example\r\nFrom: b@bad.example", "Subject: a"]
        {
            assert_eq!(sender(from), None, "{from}");
        }
    }
}
