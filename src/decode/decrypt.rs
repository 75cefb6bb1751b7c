//! OpenPGP messages, decrypted as they are read.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use pgp::composed::{DecryptionOptions, Deserializable, Message, SignedSecretKey, TheRing};
use pgp::types::{Password, Seipdv1ReadMode};

use super::signature::Signers;
use super::{Blob, BlobReader, Result, unreadable};
use crate::diagnostic::Code;

pub(super) const EXTENSIONS: [&str; 3] = ["pgp", "gpg", "asc"];
/// Up to this size a message is checked before it is read, so that damage is not taken for a fault of its content.
const CHECKED_FIRST_BYTES: u64 = 8 << 20;
const DAMAGED: &str = "the PGP message is cut off, damaged or tampered with";

/// A job's `decrypt`. Without a key, the passphrase opens symmetric messages.
pub struct Decryption {
    keys: Vec<SignedSecretKey>,
    passphrase: String,
    pub(super) signers: Option<Signers>,
}

impl fmt::Debug for Decryption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl Decryption {
    pub fn new(
        key: Option<&str>,
        passphrase: Option<String>,
        signed_by: Option<&str>,
    ) -> std::result::Result<Self, String> {
        let keys = key.map(|key| {
            SignedSecretKey::from_string_many(key)
                .and_then(|(keys, _)| keys.collect::<pgp::errors::Result<Vec<_>>>())
                .ok()
                .filter(|keys| !keys.is_empty())
        });
        let no_key =
            "[read] decrypt has no PGP secret key in `key`; give what `gpg --armor --export-secret-keys` prints";
        let no_signer = "[read] decrypt has no PGP public key in `signed_by`; give what `gpg --armor --export` prints";
        Ok(Self {
            keys: keys.unwrap_or(Some(Vec::new())).ok_or(no_key)?,
            passphrase: passphrase.unwrap_or_default(),
            signers: signed_by.map(|text| Signers::parse(text).ok_or(no_signer)).transpose()?,
        })
    }

    /// The stream fails at its end if the message was tampered with, which is before any of it is committed.
    pub(super) fn open(&self, blob: Arc<dyn Blob>) -> Result<Plaintext> {
        let damaged = |error| unreadable(Code::Damaged, format!("{DAMAGED} ({error})"), "");
        let read_mode = match blob.size() {
            ..=CHECKED_FIRST_BYTES => Seipdv1ReadMode::CheckFirst { max_message_size: CHECKED_FIRST_BYTES as usize },
            _ => Seipdv1ReadMode::Streaming,
        };
        let (mut message, _) =
            Message::from_reader(Source(BufReader::with_capacity(128 << 10, BlobReader::new(blob, 0))))
                .map_err(damaged)?;
        let password = Password::from(self.passphrase.as_str());
        let ring = TheRing {
            secret_keys: self.keys.iter().collect(),
            key_passwords: vec![&password],
            message_password: vec![&password],
            session_keys: Vec::new(),
            decrypt_options: DecryptionOptions::new().enable_gnupg_aead().set_seipdv1_read_mode(read_mode),
        };
        let wrong_key = |error| match error {
            pgp::errors::Error::IO { .. } | pgp::errors::Error::MdcError => damaged(error),
            _ => unreadable(
                Code::Encrypted,
                format!("it cannot be decrypted with the key and passphrase of [read] decrypt ({error})"),
                "",
            ),
        };
        if message.is_encrypted() || self.signers.is_none() {
            message = message.decrypt_the_ring(ring, true).map_err(wrong_key)?.0;
        }
        for _ in 0..super::limits::PACKING_LAYERS {
            message = message.decompress().map_err(damaged)?;
        }
        Ok(Plaintext(message))
    }
}

pub(super) struct Plaintext(pub Message<'static>);

impl Read for Plaintext {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::new(error.kind(), format!("{DAMAGED} ({error})")))
    }
}

/// Whether a file starts as an encrypted message does: with its armor, or with a session key packet.
pub(super) fn is_encrypted(head: &[u8]) -> bool {
    let binary = matches!(head, [0x84 | 0x8c | 0xc1 | 0xc3, _, 3..=6, ..] | [0x85 | 0xc1, _, _, 3 | 6, ..]);
    binary || head.trim_ascii_start().starts_with(b"-----BEGIN PGP MESSAGE-----")
}

/// The library wants a reader that it can print.
struct Source(BufReader<BlobReader>);

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Source")
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl BufRead for Source {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}
