//! Compares a sink's data files with those that its loads have written.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use super::{FolderSink, REJECTS};
use crate::sink::{Checksum, Delivery, MissingOutput, Mode, Result, Sink, Written, encode};
use crate::store::Scope;

/// For so few files, asking for each is cheaper than listing their folder.
const FEW_FILES: usize = 4;
/// Above this, a file that has been rewritten is all but certain to have another size, and need not be downloaded.
const SMALL_BYTES: u64 = 1 << 20;

/// Fails with `InvalidData` unless the file is the one that was written.
pub(super) fn verify(sink: &FolderSink, file: &Path, written: &Written) -> io::Result<()> {
    let rows = encode::count_rows(sink.options.format, file)?;
    if rows != written.rows {
        return Err(encode::invalid(format!("it has {rows} rows where {} were written", written.rows)));
    }
    match &written.checksum {
        Some(checksum) if *checksum != Checksum::of(file)? => Err(encode::invalid(encode::CHANGED)),
        _ => Ok(()),
    }
}

/// The folder above a data file's partition folders.
fn root_of<'p>(sink: &FolderSink, path: &'p str) -> &'p str {
    let levels = sink.options.partition_by.len() + 1;
    path.rsplitn(levels + 1, '/').nth(levels).unwrap_or_default()
}

/// Those of the paths at which the sink has no file.
pub(in crate::sink) fn absent<'p>(sink: &FolderSink, paths: impl Iterator<Item = &'p str>) -> Result<Vec<&'p str>> {
    let mut by_root = BTreeMap::<_, BTreeSet<_>>::new();
    paths.for_each(|path| _ = by_root.entry(root_of(sink, path)).or_default().insert(path));
    let mut absent = Vec::new();
    for (root, mut unseen) in by_root {
        let mut is_certain = false;
        if unseen.len() > FEW_FILES {
            let recursive = unseen.iter().any(|path| path[root.len()..].trim_start_matches('/').contains('/'));
            let listed = sink.list_if_found(&Scope { folder: root.to_owned(), recursive, ..Scope::default() })?;
            is_certain = listed.as_ref().is_some_and(|listed| listed.iter().all(|entry| entry.unreadable.is_none()));
            listed.iter().flatten().for_each(|entry| _ = unseen.remove(entry.path.as_str()));
        }
        for path in unseen {
            absent.extend((is_certain || sink.stat(path)?.is_none()).then_some(path));
        }
    }
    Ok(absent)
}

pub(super) fn missing(sink: &FolderSink, live: &[Delivery], last: u64) -> Result<Vec<MissingOutput>> {
    let last_published = || sink.load(last).map(|load| load.map(|load| load.publish).unwrap_or_default());
    let mut expected = BTreeMap::<String, Vec<u64>>::new();
    if sink.options.mode == Mode::Snapshot {
        let data = last_published()?.into_iter().filter(|file| !file.path.starts_with(REJECTS));
        expected.extend(data.map(|file| (file.path, Vec::new())));
        expected.values_mut().for_each(|ids| ids.extend(live.first().map(|delivery| delivery.id)));
    } else {
        for delivery in live {
            delivery.outputs().for_each(|(path, _)| expected.entry(path).or_default().push(delivery.id));
        }
    }
    let mut paths: BTreeSet<_> = absent(sink, expected.keys().map(String::as_str))?.into_iter().collect();
    if !paths.is_empty() {
        // Its writer may still be renaming these.
        for file in last_published()? {
            if paths.contains(&*file.path) && (sink.stat(&file.staged)?.is_some() || sink.stat(&file.path)?.is_some()) {
                paths.remove(&*file.path);
            }
        }
    }
    Ok(paths.into_iter().map(|path| MissingOutput { path: path.into(), deliveries: expected[path].clone() }).collect())
}

pub(super) fn foreign(sink: &FolderSink, written: &BTreeMap<String, Written>) -> Result<Option<String>> {
    // The folder above a dated sink's own may have other sinks in it.
    let is_dated = !sink.options.namespace.is_empty();
    let roots: BTreeSet<_> = written.keys().map(|path| if is_dated { root_of(sink, path) } else { "" }).collect();
    let extension = format!(".{}", sink.options.format.extension());
    let is_data = |path: &str| path.contains(&extension) && !path.split('/').any(|name| name.starts_with(['_', '.']));
    for root in roots {
        let listed = sink.list_in(&Scope { folder: root.to_owned(), recursive: true, ..Scope::default() })?;
        for entry in listed.into_iter().filter(|entry| is_data(&entry.path)) {
            let is_ours = match written.get(&entry.path) {
                None => false,
                Some(Written { checksum: Some(checksum), .. }) if entry.size > SMALL_BYTES => {
                    checksum.size == entry.size
                }
                Some(known) => sink.local_copy(&entry.path)?.is_none_or(|copy| verify(sink, &copy.path, known).is_ok()),
            };
            if !is_ours {
                return Ok(Some(entry.path));
            }
        }
    }
    Ok(None)
}
