//! A histogram whose range is not known beforehand: its fine bins double in width as the range grows.

const FINE_BINS: f64 = 512.0;
const BARS: usize = 10;

#[derive(Default)]
pub(super) struct Histogram {
    /// Bin `i` counts from `(first + i) × width`, where the width is a power of two.
    bins: Vec<u64>,
    first: f64,
    width: f64,
    range: Option<(f64, f64)>,
}

impl Histogram {
    pub fn add(&mut self, values: impl Iterator<Item = f64> + Clone) {
        let values = values.filter(|value| value.abs() < f64::MAX / 4.0);
        let widen = |range: Option<(f64, f64)>, value: f64| {
            Some(range.map_or((value, value), |(least, most)| (least.min(value), most.max(value))))
        };
        let range = values.clone().fold(self.range, widen);
        if let Some((least, most)) = range.filter(|_| range != self.range) {
            let finest = (least.abs().max(most.abs()) * 1e-12).max(1e-200);
            let width = ((most - least) / FINE_BINS).max(finest).log2().ceil().exp2().max(self.width);
            let first = (least / width).floor();
            let mut bins = vec![0; ((most / width).floor() - first) as usize + 1];
            for (index, count) in self.bins.iter().enumerate() {
                bins[(((self.first + index as f64) * self.width / width).floor() - first) as usize] += count;
            }
            *self = Self { bins, first, width, range };
        }
        let per_width = self.width.recip();
        let last = self.bins.len().saturating_sub(1);
        values.for_each(|value| self.bins[((value * per_width - self.first) as usize).min(last)] += 1);
    }

    pub fn bars(&self) -> Vec<u64> {
        let mut bars = vec![0; if self.bins.len() > 1 { BARS } else { self.bins.len() }];
        let count = bars.len();
        self.bins.iter().enumerate().for_each(|(index, values)| bars[index * count / self.bins.len()] += values);
        bars
    }
}

/// The rows in each bar, of values that are all at hand. Each bar's go from its least value to its greatest.
pub(super) fn exact_bars(mut values: Vec<(usize, f64)>) -> Vec<Vec<usize>> {
    values.retain(|(_, value)| value.abs() < f64::MAX / 4.0);
    values.sort_by(|first, second| first.1.total_cmp(&second.1));
    let Some(((_, least), (_, most))) = values.first().zip(values.last()) else { return Vec::new() };
    let mut bars = vec![Vec::new(); if least < most { BARS } else { 1 }];
    let last = bars.len() - 1;
    for (row, value) in &values {
        bars[(((value - least) * BARS as f64 / (most - least)) as usize).min(last)].push(*row);
    }
    bars
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_spread_gives_even_bars_whatever_the_order() {
        let mut histogram = Histogram::default();
        for start in [0, -5000, 4000, -1000, 1000, 3000, -3000, 2000, -2000, -4000] {
            histogram.add((start..start + 1000).map(f64::from));
        }
        assert_eq!(histogram.bars().iter().sum::<u64>(), 10_000);
        assert!(histogram.bars().iter().all(|count| count.abs_diff(1000) < 50), "{:?}", histogram.bars());
    }
}
