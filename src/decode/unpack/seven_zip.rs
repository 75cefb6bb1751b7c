//! 7z archives. Their members are compressed together, so the wanted ones are unpacked first, one after another.

use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

use indicatif::HumanBytes;
use sevenz_rust2::{Archive, ArchiveEntry, BlockDecoder, Error};

use super::entry::{Entry, check_count, clean_name, cut_off, is_wanted};
use super::{BUFFER_BYTES, too_large};
use crate::decode::blob::BlobWriter;
use crate::decode::password::locked;
use crate::decode::{Blob, BlobReader, ReadOptions, Result, Stop, limits, unreadable};
use crate::diagnostic::Code;

const MEMORY_KIB: usize = (limits::IN_MEMORY_BYTES >> 10) as usize;

/// The wanted members' bytes, and where each lies in them. `limit` is for all that has to be unpacked to get them.
pub(super) fn unpack(
    blob: Arc<dyn Blob>,
    options: &ReadOptions,
    scratch: &Path,
    limit: u64,
) -> Result<(Arc<dyn Blob>, Vec<Entry>)> {
    let key = sevenz_rust2::Password::new(options.password.as_ref().map_or("", |password| &password.0));
    let mut source = BufReader::with_capacity(BUFFER_BYTES, BlobReader::new(blob, 0));
    let archive = Archive::read_with_memory_limit(&mut source, &key, MEMORY_KIB).map_err(|error| {
        let may_be_locked =
            matches!(error, Error::MaybeBadPassword(_) | Error::ChecksumVerificationFailed | Error::Other(_));
        explain(error, may_be_locked && options.password.is_some(), options)
    })?;
    check_count(archive.files.len())?;
    let wants = |file: &ArchiveEntry| !file.is_directory() && is_wanted(&clean_name(file.name()), options);
    let wanted = || archive.files.iter().enumerate().filter(|(_, file)| wants(file));
    let mut blocks: Vec<_> = wanted().filter_map(|(index, _)| archive.stream_map.file_block_index[index]).collect();
    blocks.dedup();
    if blocks.iter().map(|block| archive.blocks[*block].get_unpack_size()).fold(0, u64::saturating_add) > limit {
        return Err(too_large(limit).into());
    }
    let is_encrypted = wanted().any(|(index, _)| archive.is_file_encrypted(index));
    let entry = |file: &ArchiveEntry, place| Entry { name: clean_name(file.name()), size: file.size(), place };
    let mut entries: Vec<_> = wanted().filter(|(_, file)| !file.has_stream()).map(|(_, file)| entry(file, 0)).collect();
    let (mut unpacked, mut no_room) = (BlobWriter::new(scratch), None);
    for block in blocks {
        let decoder = BlockDecoder::new_with_memory_limit(1, MEMORY_KIB, block, &archive, &key, &mut source);
        let result = decoder.for_each_entries(&mut |file, bytes| {
            if wants(file) && file.has_stream() {
                entries.push(entry(file, unpacked.size()));
                match unpacked.append(bytes) {
                    Err(Stop::Scratch(error)) => no_room = Some(error),
                    Err(_) => return Err(Error::Other("a member cannot be unpacked".into())),
                    Ok(()) => {}
                }
            }
            Ok(no_room.is_none())
        });
        result.map_err(|error| explain(error, is_encrypted, options))?;
        if let Some(error) = no_room {
            return Err(Stop::Scratch(error));
        }
    }
    Ok((unpacked.finish()?, entries))
}

/// 7z has no check of a password, so a wrong one shows as damage.
fn explain(error: Error, is_encrypted: bool, options: &ReadOptions) -> Stop {
    match error {
        Error::MaxMemLimited { .. } => unreadable(
            Code::Limit,
            format!(
                "the 7z archive needs more than {} of memory, which is the limit",
                HumanBytes(limits::IN_MEMORY_BYTES)
            ),
            "ask the sender for a smaller dictionary size",
        ),
        Error::UnsupportedCompressionMethod(method) => unreadable(
            Code::WrongFormat,
            format!("the 7z archive is compressed with {method}, which is not unpacked"),
            "ask the sender for LZMA2",
        ),
        Error::PasswordRequired => locked("the 7z archive", None),
        _ if is_encrypted => locked("the 7z archive", options.password.as_ref()),
        other => cut_off("7z", other),
    }
}
