//! Warns once of each file that a job passes over though its name nearly matches.

use std::collections::BTreeMap;

use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use crate::context::Result;
use crate::diagnostic::some_of;
use crate::history::History;
use crate::select::{Listing, PassedOver};

/// The job's state remembers so many. Where the source has more, they are no accident.
const MOST: usize = 1000;

pub fn warn_of_near_misses(history: &mut History, listing: &Listing) -> Result<()> {
    let select = &history.job.select;
    let near = listing.passed_over.iter().filter(|(_, why)| *why == PassedOver::NearMatch);
    let by_hash: BTreeMap<_, _> = near.map(|(entry, _)| (xxh3_64(entry.path.as_bytes()), &*entry.path)).collect();
    let warned = std::mem::replace(&mut history.state.near_misses, by_hash.keys().copied().take(MOST).collect());
    let mut new = Vec::new();
    for (_, path) in by_hash.into_iter().take(MOST).filter(|(hash, _)| warned.binary_search(hash).is_err()) {
        // The job may have the same file in another format, or before it was packed.
        let others: Vec<_> = crate::select::in_other_formats(path).map(|other| select.url(&other)).collect();
        history.look_up(&Vec::from_iter(others.iter().map(String::as_str)))?;
        let is_taken =
            |url: &String| history.has_delivered(url) || listing.candidates.iter().any(|file| file.url == *url);
        new.extend((!others.iter().any(is_taken)).then_some(path));
    }
    new.sort_unstable();
    if !new.is_empty() {
        warn!(
            "passed over {}, whose name nearly fits [source] match but for its letter case, accents, separators or \
             ending; widen `match` if such files are to load",
            some_of(&new)
        );
    }
    Ok(())
}
