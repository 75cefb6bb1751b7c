//! Leaves a snapshot's unchanged files out of its record, which then follows the change and not the snapshot's size.

use foldhash::HashMap;

use super::writer::Writer;
use crate::context::Result;
use crate::history::History;
use crate::sink::{Carried, Delivery, FileKey, Load, Mode, Which};

/// Takes the deliveries that the last snapshot has too out of `load.added`, and gives their keys and ids.
pub(super) fn carry(writer: Writer, history: &History, load: &mut Load, folder: &str) -> Result<Vec<(FileKey, u64)>> {
    if load.mode != Mode::Snapshot || !writer.last_known_load(history)?.is_some_and(|last| last.can_be_carried()) {
        return Ok(Vec::new());
    }
    let earlier = history.ledger.live_among(history.sink.id, Which::All)?;
    let mut earlier = HashMap::from_iter(earlier.iter().map(|old| (&old.delivery.url, &old.delivery)));
    let (mut carried, mut keys) = (Carried::default(), Vec::new());
    load.added.retain(|new| {
        let Some(old) = earlier.get(&new.url).copied().filter(|old| is_same(old, new, folder)) else { return true };
        earlier.remove(&old.url);
        (carried.files, carried.rows, carried.bytes) =
            (carried.files + 1, carried.rows + old.rows, carried.bytes + old.size);
        keys.push((FileKey::new(&old.url), old.id));
        false
    });
    load.added.iter_mut().zip(history.sink.last_delivery + 1..).for_each(|(new, id)| new.id = id);
    carried.dropped.extend(earlier.values().map(|old| old.id));
    carried.dropped.sort_unstable();
    load.carried = (!keys.is_empty()).then_some(carried);
    Ok(keys)
}

/// Rejects are found by the record that names their delivery, so one that has any is never carried.
fn is_same(old: &Delivery, new: &Delivery, folder: &str) -> bool {
    let is_in_folder = |part: &String| part.rsplit_once('/').map_or("", |(parent, _)| parent) == folder;
    (&old.hash, &old.stamp, &old.identity, old.rows) == (&new.hash, &new.stamp, &new.identity, new.rows)
        && old.rows_rejected + new.rows_rejected == 0
        && old.part.as_ref().is_none_or(is_in_folder)
}
