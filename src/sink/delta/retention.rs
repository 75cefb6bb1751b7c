//! Removes what a table no longer needs: our dead data files, and the old end of its log.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::actions::{Metadata, Remove, from_uri, is_inside};
use super::files::OURS;
use crate::crash;
use crate::sink::Result;
use crate::sink::folder::{FolderSink, file_name, side_by_side};
use crate::store::Entry;

/// Delta's defaults.
const DEAD_FILES: SignedDuration = SignedDuration::from_hours(7 * 24);
const LOG: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Besides these, one checkpoint of each day stays. The commits between them make up for the others.
const NEWEST_CHECKPOINTS: usize = 10;

/// As in `interval 7 days` or `1 hour 30 minutes`.
fn parse_interval(text: &str) -> Option<SignedDuration> {
    let text = text.to_ascii_lowercase();
    let words = Vec::from_iter(text.trim().trim_start_matches("interval").split_whitespace());
    let millis = |pair: &[&str]| {
        let unit = match pair.get(1)?.trim_end_matches('s') {
            "week" => 7 * 24 * 3_600_000,
            "day" => 24 * 3_600_000,
            "hour" => 3_600_000,
            "minute" => 60_000,
            "second" => 1000,
            "millisecond" => 1,
            _ => return None,
        };
        Some(SignedDuration::from_millis(i64::from(pair[0].parse::<u32>().ok()?) * unit))
    };
    words.chunks(2).map(millis).reduce(|sum, next| sum?.checked_add(next?))?
}

/// What is older has expired. Under a setting that we cannot read, nothing has.
fn cutoff(table: &Metadata, key: &str, default: SignedDuration, now: Timestamp) -> Timestamp {
    let retention = table.setting(key).map_or(Some(default), parse_interval);
    retention.and_then(|retention| now.checked_sub(retention).ok()).unwrap_or(Timestamp::MIN)
}

/// Deletes those of our files among the `removed` whose time is up, and gives the removals that are still to be remembered.
pub(super) fn delete_dead_files(
    folder: &FolderSink,
    table: &Metadata,
    mut removed: Vec<Remove>,
    now: Timestamp,
) -> Result<Vec<Remove>> {
    let cutoff = cutoff(table, "delta.deletedFileRetentionDuration", DEAD_FILES, now).as_millisecond();
    let expired = removed.extract_if(.., |file| file.deletion_timestamp.unwrap_or(0) <= cutoff);
    let paths = expired.filter(|file| file.deletion_timestamp.is_some()).map(|file| from_uri(&file.path));
    let ours = Vec::from_iter(paths.filter(|path| is_inside(path) && crate::store::file_name(path).contains(OURS)));
    side_by_side(ours.iter(), |path| {
        folder.delete(path)?;
        crash::point("deleted a dead file");
        Ok(())
    })?;
    Ok(removed)
}

/// `entries` are the log's files with their versions. Ages go by the store's own clock.
pub(super) fn expire_log(folder: &FolderSink, table: &Metadata, mut entries: Vec<(u64, Entry)>) -> Result<()> {
    let is_off = table.setting("delta.enableExpiredLogCleanup").is_some_and(|on| on.eq_ignore_ascii_case("false"));
    let Some(now) = entries.iter().filter_map(|(_, entry)| entry.modified).max().filter(|_| !is_off) else {
        return Ok(());
    };
    entries.sort_by(|first, second| first.1.path.cmp(&second.1.path));
    let cutoff = cutoff(table, "delta.logRetentionDuration", LOG, now);
    let is_checkpoint = |entry: &Entry| file_name(entry).get(20..) == Some(".checkpoint.parquet");
    let checkpoints = Vec::from_iter(entries.iter().filter(|(_, entry)| is_checkpoint(entry)));
    let is_old = |entry: &Entry| entry.modified.is_some_and(|time| time <= cutoff);
    let start = checkpoints.iter().take_while(|(_, entry)| is_old(entry)).last().map_or(0, |(version, _)| *version);
    // Oldest first, so that a reader never finds a gap after an entry that is still there.
    for (_, entry) in entries.iter().take_while(|(version, _)| *version < start) {
        folder.delete(&entry.path)?;
        crash::point("expired a log entry");
    }
    let (mut days, older) = (BTreeSet::new(), &checkpoints[..checkpoints.len().saturating_sub(NEWEST_CHECKPOINTS)]);
    for (_, entry) in older.iter().filter(|(version, _)| *version >= start) {
        if entry.modified.is_some_and(|time| !days.insert(time.as_second().div_euclid(24 * 3600))) {
            folder.delete(&entry.path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_intervals_as_spark_and_delta_rs_write_them() {
        let hours = |text| parse_interval(text).map(|time| time.as_hours());
        assert_eq!(hours("interval 1 week"), Some(168));
        assert_eq!(hours("INTERVAL 2 DAYS 3 HOURS"), Some(51));
        assert_eq!(hours("30 days"), Some(720));
        for unknown in ["", "interval", "interval 1 month", "interval -1 days", "7", "1.5 days"] {
            assert_eq!(hours(unknown), None, "{unknown}");
        }
    }
}
