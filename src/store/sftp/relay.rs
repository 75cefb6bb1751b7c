//! Rewrites the packets of real servers that `russh-sftp` would misread, or drop the session over.
//!
//! - Handles are any bytes, but it keeps them as text. It is shown each one in Base64.
//! - It would take extended attributes for the next name of a listing. They are dropped.
//! - It knows only the status codes up to 8, and demands a message and a language tag.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};

const LONGEST_PACKET: usize = 256 << 10;
/// A packet's first field follows its length, type and request number.
const FIRST_FIELD: usize = 9;

const CLOSE: u8 = 4;
const READ: u8 = 5;
const WRITE: u8 = 6;
const FSTAT: u8 = 8;
const READDIR: u8 = 12;
const STATUS: u8 = 101;
const HANDLE: u8 = 102;
const NAME: u8 = 104;
const EXTENDED: u8 = 200;

const NO_SUCH_FILE: u32 = 2;
const FAILURE: u32 = 4;
/// Codes above this are from later versions of the protocol. Apache MINA sends them in any version.
const LAST_KNOWN_CODE: u32 = 8;
const NO_SUCH_PATH: u32 = 10;

/// The flags for size, owners, permissions and times, each with the bytes that it announces.
const PLAIN_ATTRIBUTES: [(u32, usize); 4] = [(1, 8), (2, 8), (4, 4), (8, 8)];
const EXTENDED_ATTRIBUTES: u32 = 1 << 31;

/// The stream for the library to use. Both ends close when either does.
pub fn for_library(server: impl AsyncRead + AsyncWrite + Send + 'static) -> DuplexStream {
    let (library, relayed) = tokio::io::duplex(LONGEST_PACKET);
    tokio::spawn(async move {
        let ((requests, to_library), (replies, to_server)) = (tokio::io::split(relayed), tokio::io::split(server));
        tokio::select! {
            _ = relay(requests, to_server, decode_request) => {}
            _ = relay(replies, to_library, encode_reply) => {}
        }
    });
    library
}

async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    rewrite: fn(&mut Vec<u8>) -> Option<()>,
) -> io::Result<()> {
    let mut packet = Vec::new();
    loop {
        let length = from.read_u32().await? as usize;
        if length > LONGEST_PACKET {
            return Err(io::ErrorKind::InvalidData.into());
        }
        packet.resize(4 + length, 0);
        from.read_exact(&mut packet[4..]).await?;
        rewrite(&mut packet).ok_or(io::ErrorKind::InvalidData)?;
        let length = packet.len() as u32 - 4;
        packet[..4].copy_from_slice(&length.to_be_bytes());
        to.write_all(&packet).await?;
    }
}

fn encode_reply(packet: &mut Vec<u8>) -> Option<()> {
    match *packet.get(4)? {
        HANDLE => replace_field(packet, FIRST_FIELD, |handle| Some(BASE64_STANDARD.encode(handle).into_bytes())),
        STATUS => complete_status(packet),
        NAME => drop_extended_attributes(packet),
        _ => Some(()),
    }
}

fn complete_status(packet: &mut Vec<u8>) -> Option<()> {
    let mut code = number(packet, FIRST_FIELD)?;
    let mut message = field(packet, FIRST_FIELD + 4).unwrap_or_default().to_vec();
    if code > LAST_KNOWN_CODE {
        message = format!("{} (status {code})", String::from_utf8_lossy(&message)).trim_start().into();
        code = if code == NO_SUCH_PATH { NO_SUCH_FILE } else { FAILURE };
    }
    packet.truncate(FIRST_FIELD);
    packet.extend([&code.to_be_bytes()[..], &as_field(&message), &as_field(b"")].concat());
    Some(())
}

fn drop_extended_attributes(packet: &mut Vec<u8>) -> Option<()> {
    let mut at = FIRST_FIELD + 4;
    for _ in 0..number(packet, FIRST_FIELD)? {
        at = after_pair(packet, at)?;
        let flags = number(packet, at)?;
        packet[at..at + 4].copy_from_slice(&(flags & !EXTENDED_ATTRIBUTES).to_be_bytes());
        at += 4 + PLAIN_ATTRIBUTES.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, bytes)| bytes).sum::<usize>();
        if flags & EXTENDED_ATTRIBUTES != 0 {
            let end = (0..number(packet, at)?).try_fold(at + 4, |at, _| after_pair(packet, at))?;
            packet.drain(at..end);
        }
    }
    Some(())
}

/// Where two fields end: a name and its long form, or an attribute and its value.
fn after_pair(packet: &[u8], at: usize) -> Option<usize> {
    (0..2).try_fold(at, |at, _| Some(at + 4 + field(packet, at)?.len()))
}

fn decode_request(packet: &mut Vec<u8>) -> Option<()> {
    let fsync = russh_sftp::extensions::FSYNC.as_bytes();
    let at = match *packet.get(4)? {
        CLOSE | READ | WRITE | FSTAT | READDIR => FIRST_FIELD,
        EXTENDED if field(packet, FIRST_FIELD)? == fsync => FIRST_FIELD + 4 + fsync.len(),
        _ => return Some(()),
    };
    replace_field(packet, at, |handle| BASE64_STANDARD.decode(handle).ok())
}

fn number(packet: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*packet.get(at..)?.first_chunk()?))
}

fn field(packet: &[u8], at: usize) -> Option<&[u8]> {
    packet.get(at + 4..)?.get(..number(packet, at)? as usize)
}

/// Bytes as a packet holds them, after their length.
pub fn as_field(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn replace_field(packet: &mut Vec<u8>, at: usize, convert: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<()> {
    let old = field(packet, at)?;
    let (end, new) = (at + 4 + old.len(), convert(old)?);
    packet.splice(at..end, as_field(&new));
    Some(())
}
