//! Joins our small data files, in a load that changes no row.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::DeltaSink;
use super::actions::{Add, from_uri};
use super::columns::Shape;
use super::commit::{Change, Files, Premises};
use super::files::{COPY, FileWriter, OURS};
use super::log::Log;
use super::rewrite::Rewrite;
use super::statistics::Statistics;
use crate::sink::merge::VALID_TO;
use crate::sink::{FileKey, Load, Mode, Result, SinkError};
use crate::store::file_name;

/// A larger file is left as it is.
const SMALL_BYTES: i64 = 16 << 20;
const JOINED_BYTES: i64 = 64 << 20;
/// Unless an operator asks, so many small files must have come together.
const FEWEST_FILES: usize = 10;
/// One load reads no more than this, so that it does not hold up the job.
const LOAD_FILES: usize = 500;
const LOAD_BYTES: i64 = 512 << 20;

pub(super) struct Joining<'a> {
    sink: &'a DeltaSink,
    /// The files of each become one.
    pub bins: Vec<Vec<Add>>,
}

/// How many of these sizes, which ascend, are worth joining. A file that is larger than all below it together waits, so
/// a row is written again only a logarithmic number of times.
fn worth_joining(sizes: &[i64], is_thorough: bool) -> usize {
    let (mut total, mut count) = (0, 0);
    for (index, size) in sizes.iter().take(LOAD_FILES).enumerate() {
        if total + size > JOINED_BYTES {
            return index;
        } else if is_thorough && index > 0 || index + 1 >= FEWEST_FILES && *size <= total {
            count = index + 1;
        }
        total += size;
    }
    count
}

impl<'a> Joining<'a> {
    pub fn choose(sink: &'a DeltaSink, log: &Log, is_thorough: bool) -> Result<Self> {
        let (mut alike, mut bins) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let setting = log.metadata.as_ref().and_then(|table| table.setting("delta.autoOptimize.autoCompact"));
        if !is_thorough && setting.is_some_and(|value| value.eq_ignore_ascii_case("false")) {
            return Ok(Self { sink, bins });
        }
        // Another program may have laid out its files as it wants them.
        for file in
            log.files()?.into_iter().filter(|file| file.size < SMALL_BYTES && file_name(&file.path).contains(OURS))
        {
            let is_closed =
                sink.folder.options.mode == Mode::History && !Statistics::of(&file).may_have_nulls(VALID_TO);
            alike.entry((file.partition_values.clone(), is_closed)).or_default().push(file);
        }
        let (mut count, mut bytes) = (0, 0);
        for mut files in alike.into_values() {
            files.sort_by_key(|file| file.size);
            files.truncate(worth_joining(&Vec::from_iter(files.iter().map(|file| file.size)), is_thorough));
            files.sort_by_cached_key(|file| *Statistics::of(file).marks().start());
            (count, bytes) = (count + files.len(), bytes + files.iter().map(|file| file.size).sum::<i64>());
            bins.extend((!files.is_empty()).then_some(files));
            if count >= LOAD_FILES || bytes >= LOAD_BYTES {
                break;
            }
        }
        Ok(Self { sink, bins })
    }
}

impl<'a> Change<'a> for Joining<'a> {
    fn premises(&self, log: &Log, _: &Load) -> Result<Premises> {
        let (columns, live) =
            (self.sink.columns(log)?, HashSet::from_iter(log.files()?.into_iter().map(|file| file.path)));
        let touched = Vec::from_iter(self.bins.iter().flatten().cloned());
        match touched.iter().all(|file| live.contains(&file.path)) {
            true => Ok(Premises { before: columns.clone(), after: columns, touched }),
            false => Err(SinkError::StaleStage),
        }
    }

    fn files(&mut self, load: &mut Load, Premises { after, touched, .. }: &Premises) -> Result<Files<'a>> {
        let (DeltaSink { folder, timezone, .. }, none) = (self.sink, HashSet::default());
        let rewrite = Rewrite::new((folder, timezone), load.number, (after, after), &none);
        // No file of ours has a column of a type that we cannot write.
        let columns = Vec::from_iter(after.iter().filter(|column| column.field().is_ok()).cloned());
        let shape = Shape::whole(&columns, &arrow::datatypes::Schema::empty());
        let schema = shape.map_err(|cause| SinkError::inconsistent(cause, ""))?.schema;
        let mut files = Files { removed: touched.clone(), ..Files::default() };
        for bin in &self.bins {
            let mut writer = FileWriter::new(folder, load.number, &schema, COPY)?;
            for file in bin {
                let key = FileKey::new(&from_uri(&file.path));
                rewrite.read(&rewrite.open(file)?, &columns, |_, rows| writer.write(&key, &rows))?;
            }
            files.added.extend(writer.take_files()?);
        }
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_leaves_few_files_and_is_seldom_written_again() {
        let (mut random, mut sizes, mut loaded, mut rewritten) = (fastrand::Rng::with_seed(20), Vec::new(), 0, 0);
        for _ in 0..20_000 {
            let size = random.i64(1_000..20_000);
            loaded += size;
            sizes.push(size);
            sizes.sort_unstable();
            let joined: i64 = sizes.drain(..worth_joining(&sizes, false)).sum();
            rewritten += joined;
            sizes.extend((joined > 0 && joined < SMALL_BYTES).then_some(joined));
            assert!(sizes.len() < 30, "{sizes:?}");
        }
        assert!(rewritten < loaded * 12, "{rewritten} for {loaded}");
    }

    #[test]
    fn one_file_is_never_joined_with_itself() {
        assert_eq!(worth_joining(&[5], true), 0);
        assert_eq!(worth_joining(&[5, 900], true), 2);
        assert_eq!(worth_joining(&[5; 9], false), 0);
        assert_eq!(worth_joining(&[SMALL_BYTES - 1; 9], false), 4);
    }
}
