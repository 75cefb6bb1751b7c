//! Opens encryption, compression and archives, down to the files inside.

mod ahead;
mod codec;
mod entry;
mod fit;
mod seven_zip;
mod tar_file;
mod zip_file;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use indicatif::HumanBytes;

use super::blob::{Blob, BlobReader, BlobWriter, Slice, damaged, read_up_to};
use super::impostor::{self, Markup};
use super::signature::{self, Signers};
use super::{Format, Input, ReadOptions, Result, Stop, decrypt, limits, unreadable};
use crate::diagnostic::{Code, Diagnostic};
pub use ahead::HeadStart;
use codec::Codec;
use entry::Entry;

const BUFFER_BYTES: usize = 128 << 10;
/// Enough to know a file by.
pub(super) const HEAD_BYTES: u64 = 2048;
const COMPRESSED_EXTENSIONS: [&str; 6] = ["gz", "gzip", "zst", "zstd", "bz2", "xz"];
const ARCHIVE_EXTENSIONS: [&str; 8] = ["zip", "7z", "tar", "tgz", "tbz", "tbz2", "txz", "tzst"];

/// Reads a member, and gives the keys of its columns.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Member) -> Result<BTreeSet<String>>;
/// The same for a look at its first rows, which passes none of them on.
pub(super) type Glance<'a> = &'a dyn Fn(Member) -> Result<BTreeSet<String>>;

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
        let mut known = COMPRESSED_EXTENSIONS.iter().chain(&ARCHIVE_EXTENSIONS).chain(&decrypt::EXTENSIONS);
        known.any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// `a.csv` for `a.csv.gz.pgp`.
pub fn without_packing(name: &str) -> &str {
    std::iter::successors(Some(name), |name| Some(split_packing(name)?.0)).last().unwrap_or(name)
}

/// Whether the name is that of one compressed file, as `a.csv.gz` and `a.tar.gz` are.
pub fn is_compressed(name: &str) -> bool {
    split_packing(name)
        .is_some_and(|(_, own)| COMPRESSED_EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// Whether the name is that of an archive, as `a.tar.gz` is.
pub fn is_archive(name: &str) -> bool {
    let mut endings = name[without_packing(name).len()..].split('.');
    endings.any(|ending| ARCHIVE_EXTENSIONS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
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
        match self {
            Self::Blob(blob) => Ok(blob),
            Self::Stream(mut stream) => {
                let mut blob = BlobWriter::new(scratch);
                blob.append(&mut stream)?;
                blob.finish()
            }
        }
    }

    /// The first bytes, and all of the content again.
    pub fn peek(self) -> Result<(Vec<u8>, Self)> {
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
pub(super) fn each_member(input: &Input, options: &ReadOptions, visit: Visit, glance: Glance) -> Result<()> {
    let limit = unpacked_limit(options, input.blob.size());
    // A job that names its members has chosen them, and prose has no columns to compare.
    let compares = options.member.is_none() && !matches!(options.format, Some(Format::Text | Format::Blob));
    let glance = compares.then_some(glance);
    let awaited = Cell::new(options.decrypt.as_ref().and_then(|decryption| decryption.signers.as_ref()));
    let unpacker = Unpacker {
        options,
        scratch: input.scratch,
        is_sampling: input.sample.is_some(),
        glance,
        limit,
        unpacked: Default::default(),
        awaited: &awaited,
    };
    unpacker.open(input.name, None, Content::Blob(input.blob.clone()), 0, visit).map(drop)
}

struct Unpacker<'a, 'k> {
    options: &'a ReadOptions,
    scratch: &'a Path,
    is_sampling: bool,
    /// Set if the members of an archive must fit one another.
    glance: Option<Glance<'a>>,
    limit: u64,
    /// The bytes that have come out of each layer.
    unpacked: [Cell<u64>; limits::PACKING_LAYERS],
    /// The job's `signed_by`, until a signature has been verified. Till then, only PGP is opened.
    awaited: &'a Cell<Option<&'k Signers>>,
}

enum Archive {
    Zip(zip_file::Zip),
    /// The members lie in it as they are.
    Plain(Arc<dyn Blob>),
}

#[derive(PartialEq)]
enum Packing {
    Compressed(Codec),
    Zip,
    SevenZip,
    Tar,
    Pgp,
}

fn packing(head: &[u8], is_named_tar: bool) -> Option<Packing> {
    Some(match head {
        _ if let Some(codec) = Codec::of(head) => Packing::Compressed(codec),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Packing::Zip,
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => Packing::SevenZip,
        _ if tar_file::is_tar(head, is_named_tar) => Packing::Tar,
        _ if decrypt::is_encrypted(head) => Packing::Pgp,
        _ => return None,
    })
}

impl Unpacker<'_, '_> {
    fn open(
        &self,
        name: &str,
        label: Option<&str>,
        content: Content,
        layer: usize,
        visit: Visit,
    ) -> Result<BTreeSet<String>> {
        let (head, content) = content.peek()?;
        let awaits_signature = self.awaited.get().is_some();
        if awaits_signature && !decrypt::is_encrypted(&head) && !signature::may_be_signed(&head) {
            return Err(signature::unsigned(&head).into());
        }
        if head.is_empty() {
            return Ok(BTreeSet::new());
        }
        let stem = split_packing(name);
        let inner_name = &match stem {
            Some((stem, "tgz" | "tbz" | "tbz2" | "txz" | "tzst")) => format!("{stem}.tar"),
            _ => stem.map_or(name, |(stem, _)| stem).to_owned(),
        };
        let format = self.options.format.or(Format::from_name(without_packing(name)));
        let is_named = |wanted: &str| stem.is_some_and(|(_, extension)| extension.eq_ignore_ascii_case(wanted));
        let packing = packing(&head, is_named("tar")).filter(|packing| match format {
            // Workbooks are zip archives themselves, and a blob may be anything.
            Some(Format::Excel) => *packing != Packing::Zip || is_named("zip"),
            Some(Format::Blob) => stem.is_some() && (*packing != Packing::Pgp || self.options.decrypt.is_some()),
            _ => true,
        });
        let Some(packing) = awaits_signature.then_some(Packing::Pgp).or(packing) else {
            let in_member = |reason: Diagnostic| Stop::from(reason.in_part(label));
            // Some senders' tools unpack a file and leave its name, but no data is as short as this.
            if stem.is_some() && head.len() < 10 && !head.contains(&b'\n') {
                return Err(in_member(Diagnostic::new(Code::Damaged, "the archive is cut off after its first bytes")));
            }
            // Excel saves XML Spreadsheet 2003 as `.xml`.
            let is_spreadsheet = format == Some(Format::Xml)
                && self.options.records.is_none()
                && impostor::markup(&head, self.options.encoding) == Some(Markup::Spreadsheet);
            let format = if is_spreadsheet { Some(Format::Excel) } else { format };
            impostor::refuse(&head, format, self.options).map_err(in_member)?;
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
        let plain = match packing {
            Packing::Zip | Packing::SevenZip | Packing::Tar => {
                return self.open_archive(&packing, content.into_blob(self.scratch)?, layer, visit);
            }
            Packing::Pgp => self.open_pgp(content.into_blob(self.scratch)?, layer)?,
            Packing::Compressed(codec) => match &content {
                Content::Blob(blob)
                    if !self.is_sampling
                        && let Some(stream) = blob.take_unpacked() =>
                {
                    self.limited(stream, layer)
                }
                _ => self.limited(Box::new(codec.reader(content.into_reader()).map_err(damaged)?), layer),
            },
        };
        self.open(inner_name, label, plain, layer + 1, visit)
    }

    fn open_pgp(&self, blob: Arc<dyn Blob>, layer: usize) -> Result<Content<'_>> {
        let no_key = || unreadable(Code::Encrypted, "it is encrypted with PGP", "set [read] decrypt");
        let mut plain = self.options.decrypt.as_ref().ok_or_else(no_key)?.open(blob)?;
        let Some(signers) = self.awaited.get().filter(|_| plain.0.is_signed()) else {
            return Ok(self.limited(Box::new(plain), layer));
        };
        // The signature comes last, and no reader may see the content before it has been verified.
        let verified = self.limited(Box::new(&mut plain), layer).into_blob(self.scratch)?;
        signers.verify(&plain.0)?;
        self.awaited.set(None);
        Ok(Content::Stream(Box::new(BlobReader::new(verified, 0))))
    }

    fn open_archive(
        &self,
        kind: &Packing,
        blob: Arc<dyn Blob>,
        layer: usize,
        visit: Visit,
    ) -> Result<BTreeSet<String>> {
        let room = self.limit.saturating_sub(self.unpacked[layer].get());
        let (mut archive, mut entries) = match kind {
            Packing::Zip => zip_file::open(blob, self.options).map(|(zip, entries)| (Archive::Zip(zip), entries))?,
            Packing::Tar => (Archive::Plain(blob.clone()), tar_file::entries(blob, self.options)?),
            _ => seven_zip::unpack(blob, self.options, self.scratch, self.limit)
                .map(|(unpacked, entries)| (Archive::Plain(unpacked), entries))?,
        };
        if entries.iter().map(|entry| entry.size).fold(0, u64::saturating_add) > room {
            return Err(too_large(self.limit).into());
        }
        if entries.is_empty() && self.options.member.is_some() {
            return Err(unreadable(Code::WrongFormat, "no member of the archive matches [read] member", ""));
        }
        entries.sort_by(|one, other| one.name.cmp(&other.name));
        let (mut columns, mut failure) = (Vec::new(), None);
        for entry in &entries {
            if self.glance.is_some() && fit::is_readme(&entry.name) {
                columns.push(None);
                continue;
            }
            match self.open_entry(&mut archive, entry, layer, visit) {
                Ok(own) => columns.push(Some(own)),
                Err(Stop::Unreadable(reason)) => {
                    failure = Some((columns.len(), reason));
                    break;
                }
                Err(stop) => return Err(stop),
            }
        }
        if let Some(mut glance) = self.glance {
            // Whether the member that failed is data or paperwork shows only beside the others.
            let second = Unpacker { glance: None, unpacked: Default::default(), ..*self };
            for entry in &entries[columns.len()..] {
                let own =
                    (!fit::is_readme(&entry.name)).then(|| second.open_entry(&mut archive, entry, layer, &mut glance));
                columns.push(own.and_then(Result::ok));
            }
            let strays = fit::strays(&entries, &columns, self.options);
            if !strays.is_empty() && failure.as_ref().is_none_or(|(index, _)| strays.contains(index)) {
                return Err(fit::explain(&entries, &strays).into());
            }
        }
        match failure {
            Some((_, reason)) => Err(reason.into()),
            None => Ok(columns.into_iter().flatten().flatten().collect()),
        }
    }

    fn open_entry(&self, archive: &mut Archive, entry: &Entry, layer: usize, visit: Visit) -> Result<BTreeSet<String>> {
        let content = match archive {
            Archive::Zip(zip) => self.limited(zip.stream(entry, self.options.password.as_ref())?, layer),
            Archive::Plain(blob) => {
                self.unpacked[layer].update(|unpacked| unpacked.saturating_add(entry.size));
                Content::Blob(Arc::new(Slice { blob: blob.clone(), start: entry.place, size: entry.size }))
            }
        };
        self.open(&entry.name, Some(&entry.name), content, layer + 1, visit)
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
