//! Workbooks with a password to open, which Office wraps in the container of an xls file. [MS-OFFCRYPTO] calls the two
//! schemes Standard, which Office 2007 and LibreOffice write, and Agile.
//!
//! The zip archive inside has checksums, which show any damage.

use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use aes::cipher::consts::U16;
use aes::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use base64::Engine;
use foldhash::HashMap;
use quick_xml::events::Event;
use sha2::Digest;

use super::damage::damaged;
use crate::decode::blob::{BlobWriter, read_up_to};
use crate::decode::password::{Password, locked};
use crate::decode::xml::syntax;
use crate::decode::{Blob, BlobReader, Result, limits, unreadable};
use crate::diagnostic::Code;

/// Excel encrypts a workbook whose structure is protected with this, and opens it without asking.
const BUILT_IN_PASSWORD: &str = "VelvetSweatshop";
const SEGMENT_BYTES: u64 = 4096;
const STANDARD_ROUNDS: u32 = 50_000;

type Hash = fn(&[u8], &[u8]) -> Vec<u8>;

struct Key {
    secret: Vec<u8>,
    /// The hash and salt that give each segment its initial vector. Standard encryption chains no blocks.
    chaining: Option<(Hash, Vec<u8>)>,
}

/// The workbook inside, or `None` if the container has no encrypted one.
pub(super) fn open(blob: Arc<dyn Blob>, password: Option<&Password>, scratch: &Path) -> Result<Option<Arc<dyn Blob>>> {
    let Ok(mut container) = cfb::CompoundFile::open(BufReader::new(BlobReader::new(blob, 0))) else { return Ok(None) };
    let Ok(mut info) = container.open_stream("/EncryptionInfo") else { return Ok(None) };
    let info = read_up_to(&mut info, 1 << 20)?;
    let key_for = |password: &str| match info[..] {
        [4, 0, 4, 0, _, _, _, _, ref xml @ ..] => agile_key(xml, password),
        [2..=4, 0, 2, 0, ..] => standard_key(&info, password),
        _ => Err(unsupported()),
    };
    let passwords = password.map(|password| password.0.as_str()).into_iter().chain([BUILT_IN_PASSWORD]);
    let key = passwords.map(key_for).find_map(Result::transpose).ok_or_else(|| locked("the workbook", password))??;

    let (mut package, mut size) = (container.open_stream("/EncryptedPackage").map_err(damaged)?, [0; 8]);
    package.read_exact(&mut size).map_err(damaged)?;
    let (size, mut plain) = (u64::from_le_bytes(size), BlobWriter::new(scratch));
    for index in 0..size.div_ceil(SEGMENT_BYTES) {
        let length = (size - plain.size()).min(SEGMENT_BYTES) as usize;
        let mut segment = vec![0; length.next_multiple_of(16)];
        package.read_exact(&mut segment).map_err(damaged)?;
        let vector = key.chaining.as_ref().map(|(hash, salt)| fitted(hash(salt, &(index as u32).to_le_bytes()), 16));
        plain.append(&mut &decrypt(&key.secret, vector.as_deref(), segment)?[..length])?;
    }
    plain.finish().map(Some)
}

fn unsupported() -> crate::decode::Stop {
    let remedy = "ask the sender for a copy that is open, or encrypted with AES";
    unreadable(Code::Encrypted, "the workbook is encrypted in a way that [read] password cannot open", remedy)
}

fn hash<D: Digest>(first: &[u8], second: &[u8]) -> Vec<u8> {
    D::new().chain_update(first).chain_update(second).finalize().to_vec()
}

fn stretched(hash: Hash, salt: &[u8], password: &str, rounds: u32) -> Vec<u8> {
    let password: Vec<_> = password.encode_utf16().flat_map(u16::to_le_bytes).collect();
    (0..rounds).fold(hash(salt, &password), |digest, round| hash(&round.to_le_bytes(), &digest))
}

fn fitted(mut bytes: Vec<u8>, length: usize) -> Vec<u8> {
    bytes.resize(length, 0x36);
    bytes
}

/// AES, in CBC mode if there is an initial vector.
fn decrypt(key: &[u8], vector: Option<&[u8]>, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    fn with<C: BlockCipherDecrypt<BlockSize = U16> + KeyInit>(
        key: &[u8],
        vector: Option<&[u8]>,
        bytes: &mut [u8],
    ) -> Option<()> {
        let blocks = aes::Block::slice_as_chunks_mut(bytes).0;
        match vector {
            Some(vector) => cbc::Decryptor::<C>::new_from_slices(key, vector).ok()?.decrypt_blocks(blocks),
            None => C::new_from_slice(key).ok()?.decrypt_blocks(blocks),
        }
        Some(())
    }
    let done = match key.len() {
        16 => with::<aes::Aes128>(key, vector, &mut bytes),
        24 => with::<aes::Aes192>(key, vector, &mut bytes),
        _ => with::<aes::Aes256>(key, vector, &mut bytes),
    };
    done.map(|()| bytes).ok_or_else(unsupported)
}

/// `None` for a wrong password.
fn standard_key(info: &[u8], password: &str) -> Result<Option<Key>> {
    let bytes =
        |at: usize, length: usize| info.get(at..at + length).ok_or_else(|| damaged("its encryption header is short"));
    let number = |at| bytes(at, 4).map(|bytes| bytes.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte)));
    let key_bytes = match number(20)? {
        0x660e => 16,
        0x660f => 24,
        0x6610 => 32,
        _ => return Err(unsupported()),
    };
    let (sha1, verifier): (Hash, _) = (hash::<sha1::Sha1>, 12 + number(8)?);
    let digest = sha1(&stretched(sha1, bytes(verifier + 4, 16)?, password, STANDARD_ROUNDS), &[0; 4]);
    let half = |pad: u8| sha1(&digest.iter().map(|byte| byte ^ pad).collect::<Vec<_>>(), &[pad; 44]);
    let secret = fitted([half(0x36), half(0x5c)].concat(), key_bytes);
    let [text, proof] =
        [bytes(verifier + 20, 16)?, bytes(verifier + 40, 32)?].map(|own| decrypt(&secret, None, own.to_vec()));
    Ok(proof?.starts_with(&sha1(&text?, &[])).then_some(Key { secret, chaining: None }))
}

/// `None` for a wrong password.
fn agile_key(xml: &[u8], password: &str) -> Result<Option<Key>> {
    let (data, own) = (Parameters::of(xml, "keyData")?, Parameters::of(xml, "encryptedKey")?);
    let (hash, salt, rounds) = (own.hash()?, own.bytes("saltValue")?, own.number("spinCount")?);
    if rounds > limits::PASSWORD_ROUNDS {
        let cause = format!("its password is hashed more than {} times, which is the limit", limits::PASSWORD_ROUNDS);
        return Err(unreadable(Code::Limit, cause, ""));
    }
    let digest = stretched(hash, &salt, password, rounds);
    // The specification gives each of the three values a constant, from which its key is made.
    let open = |name: &str, constant: u64| {
        let key = fitted(hash(&digest, &constant.to_be_bytes()), own.key_bytes()?);
        decrypt(&key, Some(&fitted(salt.clone(), 16)), own.bytes(name)?)
    };
    let text = fitted(open("encryptedVerifierHashInput", 0xfea7_d276_3b4b_9e79)?, salt.len());
    if !open("encryptedVerifierHashValue", 0xd7aa_0f6d_3061_344e)?.starts_with(&hash(&text, &[])) {
        return Ok(None);
    }
    let secret = fitted(open("encryptedKeyValue", 0x146e_0be7_abac_d0d6)?, data.key_bytes()?);
    Ok(Some(Key { secret, chaining: Some((data.hash()?, data.bytes("saltValue")?)) }))
}

/// The attributes of one element of Agile encryption.
struct Parameters(HashMap<String, String>);

impl Parameters {
    fn of(xml: &[u8], element: &str) -> Result<Self> {
        let mut reader = syntax::reader(xml);
        loop {
            match reader.read_event().map_err(damaged)? {
                Event::Start(tag) | Event::Empty(tag) if syntax::local(tag.name().0) == element => {
                    let own =
                        syntax::attributes(&tag).flatten().map(|(name, value)| (name.to_owned(), value.into_owned()));
                    let own = Self(own.collect());
                    if own.text("cipherAlgorithm") == "AES" && own.text("cipherChaining") == "ChainingModeCBC" {
                        return Ok(own);
                    }
                }
                Event::Eof => return Err(unsupported()),
                _ => {}
            }
        }
    }

    fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn number(&self, name: &str) -> Result<u32> {
        self.text(name).parse().map_err(damaged)
    }

    fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        base64::engine::general_purpose::STANDARD.decode(self.text(name)).map_err(damaged)
    }

    fn key_bytes(&self) -> Result<usize> {
        match self.number("keyBits")? {
            bits @ (128 | 192 | 256) => Ok(bits as usize / 8),
            _ => Err(unsupported()),
        }
    }

    fn hash(&self) -> Result<Hash> {
        Ok(match self.text("hashAlgorithm") {
            "SHA1" | "SHA-1" => hash::<sha1::Sha1>,
            "SHA256" => hash::<sha2::Sha256>,
            "SHA384" => hash::<sha2::Sha384>,
            "SHA512" => hash::<sha2::Sha512>,
            _ => return Err(unsupported()),
        })
    }
}
