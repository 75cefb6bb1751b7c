//! Distinct and most frequent values: exact while they are few, estimated in bounded memory after that.

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::TopValue;

const EXACT_VALUES: usize = 8192;
/// A prime, so that it falls in step with no pattern in the rows.
const ADMIT_EVERY: u64 = 31;
const TOP_VALUES: usize = 50;
const KEPT_TEXT_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Frequencies {
    /// By hash. The text is kept once a value comes again, or while there are few.
    counts: HashMap<u64, (u64, Vec<u8>)>,
    seen: u64,
    overflowed: bool,
    /// Once overflowed, the hashes that end in `level` zero bits: one in `2^level` of all.
    sample: HashSet<u64>,
    level: u32,
}

impl Frequencies {
    #[inline]
    pub fn add(&mut self, bytes: &[u8], text: impl FnOnce() -> Vec<u8>) {
        let hash = xxh3_64(bytes);
        self.seen += 1;
        // Among many values only some get a count, and a frequent one is soon among them.
        if !self.overflowed || self.counts.contains_key(&hash) || self.seen.is_multiple_of(ADMIT_EVERY) {
            self.count(hash, text);
        }
        if self.overflowed
            && hash.trailing_zeros() >= self.level
            && self.sample.insert(hash)
            && self.sample.len() > EXACT_VALUES
        {
            self.level += 1;
            self.sample.retain(|hash| hash.trailing_zeros() >= self.level);
        }
    }

    #[inline]
    fn count(&mut self, hash: u64, text: impl FnOnce() -> Vec<u8>) {
        let few = self.counts.len() < TOP_VALUES;
        let (count, kept) = self.counts.entry(hash).or_default();
        *count += 1;
        if *count <= 2 && kept.is_empty() && (*count == 2 || few) {
            *kept = text();
            kept.truncate(KEPT_TEXT_BYTES);
            kept.shrink_to_fit();
        }
        if self.counts.len() > EXACT_VALUES {
            self.forget_the_rare();
        }
    }

    fn forget_the_rare(&mut self) {
        if !std::mem::replace(&mut self.overflowed, true) {
            self.sample = self.counts.keys().copied().collect();
        }
        let mut counts: Vec<_> = self.counts.values().map(|(count, _)| *count).collect();
        let least_kept = *counts.select_nth_unstable(EXACT_VALUES * 3 / 4).1;
        self.counts.retain(|_, (count, _)| *count > least_kept);
    }

    pub fn is_exact(&self) -> bool {
        !self.overflowed
    }

    pub fn distinct(&self) -> u64 {
        if self.overflowed { (self.sample.len() as u64) << self.level } else { self.counts.len() as u64 }
    }

    /// Values that occur once are left out, unless all of the column's can be listed.
    pub fn top(&self) -> Vec<TopValue> {
        let all = !self.overflowed && self.counts.len() <= TOP_VALUES;
        let mut values: Vec<_> = self.counts.values().filter(|(count, _)| *count > 1 || all).collect();
        values.sort_by(|first, second| second.0.cmp(&first.0).then(first.1.cmp(&second.1)));
        values
            .into_iter()
            .take(TOP_VALUES)
            .map(|(count, text)| TopValue { value: String::from_utf8_lossy(text).into_owned(), count: *count })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_many_values_closely_and_still_finds_the_frequent_one() {
        let mut frequencies = Frequencies::default();
        for value in (0..300_000u32).map(|value| if value % 3 == 0 { 7 } else { value }) {
            frequencies.add(&value.to_le_bytes(), || value.to_string().into_bytes());
        }
        assert!(
            !frequencies.is_exact() && frequencies.distinct().abs_diff(200_000) < 10_000,
            "{}",
            frequencies.distinct()
        );
        assert_eq!((frequencies.top()[0].value.as_str(), frequencies.top()[0].count), ("7", 100_001));
    }
}
