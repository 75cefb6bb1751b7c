//! Opens compression and zip archives, streamed, down to the files inside.

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use indicatif::HumanBytes;
use zip::ZipArchive;

use super::blob::{Blob, BlobReader, FileBlob, damaged, read_up_to};
use super::{Format, Input, ReadOptions, Result, Stop, decrypt, limits, unreadable};
use crate::diagnostic::{Code, Diagnostic};

const BUFFER_BYTES: usize = 128 << 10;
/// Enough to know a file by.
const HEAD_BYTES: u64 = 512;
const PACKED_EXTENSIONS: [&str; 7] = ["gz", "gzip", "zst", "zstd", "bz2", "xz", "zip"];

pub(super) enum Content<'a> {
    Blob(Arc<dyn Blob>),
    Stream(Box<dyn Read + 'a>),
}

pub(super) struct Member<'a> {
    /// Its name inside an archive.
    pub label: Option<String>,
    pub format: Format,
    pub content: Content<'a>,
}

/// The name and the extension, if that is one of packing or encryption.
fn split_packing(name: &str) -> Option<(&str, &str)> {
    name.rsplit_once('.').filter(|(_, extension)| {
        PACKED_EXTENSIONS.iter().chain(&decrypt::EXTENSIONS).any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// `a.csv` for `a.csv.gz.pgp`.
pub fn without_packing(name: &str) -> &str {
    std::iter::successors(Some(name), |name| Some(split_packing(name)?.0)).last().unwrap_or(name)
}

impl<'a> Content<'a> {
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Blob(blob) => Some(blob.size()),
            Self::Stream(_) => None,
        }
    }

    pub fn into_reader(self) -> Box<dyn Read + 'a> {
        match self {
            Self::Blob(blob) => Box::new(BlobReader::new(blob, 0)),
            Self::Stream(stream) => stream,
        }
    }

    /// For formats that are read out of order. A long stream goes to a nameless file in `scratch`.
    pub fn into_blob(self, scratch: &Path) -> Result<Arc<dyn Blob>> {
        const IN_MEMORY: u64 = 4 << 20;
        let mut stream = match self {
            Self::Blob(blob) => return Ok(blob),
            Self::Stream(stream) => stream,
        };
        let mut piece = read_up_to(&mut stream, IN_MEMORY)?;
        if (piece.len() as u64) < IN_MEMORY {
            return Ok(Arc::new(Bytes::from(piece)));
        }
        let no_room = Stop::Scratch;
        let mut blob = FileBlob { file: tempfile::tempfile_in(scratch).map_err(no_room)?, size: 0 };
        while !piece.is_empty() {
            blob.file.write_all(&piece).map_err(no_room)?;
            blob.size += piece.len() as u64;
            piece = read_up_to(&mut stream, IN_MEMORY)?;
        }
        Ok(Arc::new(blob))
    }

    fn peek(self) -> Result<(Vec<u8>, Self)> {
        match self {
            Self::Blob(blob) => Ok((read_up_to(&mut BlobReader::new(blob.clone(), 0), HEAD_BYTES)?, Self::Blob(blob))),
            Self::Stream(mut stream) => {
                let head = read_up_to(&mut stream, HEAD_BYTES)?;
                Ok((head.clone(), Self::Stream(Box::new(Cursor::new(head).chain(stream)))))
            }
        }
    }
}

pub(super) fn unpacked_limit(options: &ReadOptions, packed: u64) -> u64 {
    options.max_unpacked.unwrap_or(limits::unpacked_bytes(packed))
}

pub(super) fn too_large(limit: u64) -> Diagnostic {
    Diagnostic::new(Code::Limit, format!("it unpacks to more than {}", HumanBytes(limit)))
        .advise("if that is right, raise [read] max_unpacked")
}

/// Calls `visit` with the file itself or, in name order, with each member of the archive that it is.
pub(super) fn each_member(
    input: &Input,
    options: &ReadOptions,
    visit: &mut dyn FnMut(Member) -> Result<()>,
) -> Result<()> {
    let limit = unpacked_limit(options, input.blob.size());
    let unpacker = Unpacker { options, scratch: input.scratch, limit, unpacked: Default::default() };
    unpacker.open(input.name, None, Content::Blob(input.blob.clone()), 0, visit)
}

struct Unpacker<'a> {
    options: &'a ReadOptions,
    scratch: &'a Path,
    limit: u64,
    /// The bytes that have come out of each layer.
    unpacked: [Cell<u64>; limits::PACKING_LAYERS],
}

#[derive(PartialEq)]
enum Packing {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Zip,
    Pgp,
}

fn packing(head: &[u8]) -> Option<Packing> {
    Some(match head {
        [0x1f, 0x8b, ..] => Packing::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Packing::Zstd,
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => Packing::Bzip2,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Packing::Xz,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Packing::Zip,
        _ if decrypt::is_encrypted(head) => Packing::Pgp,
        _ => return None,
    })
}

impl Unpacker<'_> {
    fn open(
        &self,
        name: &str,
        label: Option<&str>,
        content: Content,
        layer: usize,
        visit: &mut dyn FnMut(Member) -> Result<()>,
    ) -> Result<()> {
        let (head, content) = content.peek()?;
        if head.is_empty() {
            return Ok(());
        }
        let stem = split_packing(name);
        let inner_name = stem.map_or(name, |(stem, _)| stem);
        let format = self.options.format.or(Format::from_name(without_packing(name)));
        let packing = packing(&head).filter(|packing| match format {
            // Workbooks are zip archives themselves, and a blob may be anything.
            Some(Format::Excel) => {
                *packing != Packing::Zip || stem.is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("zip"))
            }
            Some(Format::Blob) => stem.is_some() && (*packing != Packing::Pgp || self.options.decrypt.is_some()),
            _ => true,
        });
        let Some(packing) = packing else {
            let in_member = |reason: Diagnostic| Stop::from(reason.in_part(label));
            // Some senders' tools unpack a file and leave its name, but no data is as short as this.
            if stem.is_some() && head.len() < 10 && !head.contains(&b'\n') {
                return Err(in_member(Diagnostic::new(Code::Damaged, "the archive is cut off after its first bytes")));
            }
            if !matches!(format, Some(Format::Text | Format::Blob)) {
                super::text::refuse_impostor(&head, format).map_err(in_member)?;
            }
            let format = format.ok_or_else(|| {
                let leave_out = if label.is_some() { "[read] member" } else { "[source] match" };
                in_member(
                    Diagnostic::new(Code::WrongFormat, "its name does not tell its format")
                        .advise(format!("set [read] format, or leave it out with {leave_out}")),
                )
            })?;
            return visit(Member { label: label.map(str::to_owned), format, content });
        };
        if layer == limits::PACKING_LAYERS {
            return Err(unreadable(
                Code::Limit,
                format!("it is packed more than {layer} times over, which is the limit"),
                "",
            ));
        }
        if packing == Packing::Zip {
            return self.open_zip(content.into_blob(self.scratch)?, layer, visit);
        }
        if packing == Packing::Pgp {
            let decryption = self
                .options
                .decrypt
                .as_ref()
                .ok_or_else(|| unreadable(Code::Encrypted, "it is encrypted with PGP", "set [read] decrypt"))?;
            let stream = decryption.open(content.into_blob(self.scratch)?)?;
            return self.open(inner_name, label, self.limited(stream, layer), layer + 1, visit);
        }
        let packed = BufReader::with_capacity(BUFFER_BYTES, content.into_reader());
        let stream: Box<dyn Read> = match packing {
            Packing::Zstd => Box::new(zstd::Decoder::with_buffer(packed).map_err(damaged)?),
            Packing::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Packing::Xz => {
                let decoder =
                    liblzma::stream::Stream::new_stream_decoder(limits::IN_MEMORY_BYTES, liblzma::stream::CONCATENATED);
                Box::new(liblzma::bufread::XzDecoder::new_stream(packed, decoder.map_err(damaged)?))
            }
            _ => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        };
        self.open(inner_name, label, self.limited(stream, layer), layer + 1, visit)
    }

    fn open_zip(&self, blob: Arc<dyn Blob>, layer: usize, visit: &mut dyn FnMut(Member) -> Result<()>) -> Result<()> {
        let cut_off = |error| damaged(io::Error::other(format!("the zip archive is cut off or damaged ({error})")));
        let mut archive =
            ZipArchive::new(BufReader::with_capacity(BUFFER_BYTES, BlobReader::new(blob, 0))).map_err(cut_off)?;
        let mut members = Vec::new();
        let mut size = 0u64;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(cut_off)?;
            let name = entry.name().map_err(cut_off)?.replace('\\', "/");
            if name == "[Content_Types].xml" || name == "META-INF/manifest.xml" {
                return Err(unreadable(
                    Code::WrongFormat,
                    "it is a workbook, whatever its name says",
                    "set [read] format = \"excel\"",
                ));
            }
            let base_name = name.rsplit('/').next().unwrap_or_default();
            let hidden = name
                .split('/')
                .any(|part| part == "__MACOSX" || (part.starts_with('.') && !part.trim_matches('.').is_empty()));
            let wanted =
                self.options.member.as_ref().is_none_or(|member| member.is_match(&name) || member.is_match(base_name));
            if wanted && !hidden && !base_name.is_empty() {
                if entry.encrypted() {
                    return Err(unreadable(Code::Encrypted, format!("{name} is protected by a password"), ""));
                }
                let is_prose = matches!(self.options.format, Some(Format::Text | Format::Blob));
                if self.options.member.is_none() && !is_prose && base_name.to_lowercase().starts_with("readme.") {
                    return Err(unreadable(
                        Code::WrongFormat,
                        format!("{name} is a note, not data"),
                        "name the data with [read] member",
                    ));
                }
                size = size.saturating_add(entry.size());
                members.push((name, index));
            }
        }
        if size > self.limit {
            return Err(too_large(self.limit).into());
        }
        if members.is_empty() && self.options.member.is_some() {
            return Err(unreadable(Code::WrongFormat, "no member of the archive matches [read] member", ""));
        }
        members.sort();
        for (name, index) in members {
            let stream = Box::new(archive.by_index(index).map_err(damaged)?);
            self.open(&name, Some(&name), self.limited(stream, layer), layer + 1, visit)?;
        }
        Ok(())
    }

    fn limited<'s>(&'s self, stream: Box<dyn Read + 's>, layer: usize) -> Content<'s> {
        Content::Stream(Box::new(Limited { stream, unpacked: &self.unpacked[layer], limit: self.limit }))
    }
}

struct Limited<'a> {
    stream: Box<dyn Read + 'a>,
    unpacked: &'a Cell<u64>,
    limit: u64,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let cut_off = |error| io::Error::other(format!("the archive is cut off or damaged ({error})"));
        let count = self
            .stream
            .read(buffer)
            .map_err(|error| if error.kind() == io::ErrorKind::Other { error } else { cut_off(error) })?;
        self.unpacked.set(self.unpacked.get() + count as u64);
        if self.unpacked.get() > self.limit { Err(io::Error::other(too_large(self.limit))) } else { Ok(count) }
    }
}
