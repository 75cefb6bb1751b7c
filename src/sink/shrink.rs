//! A dump that has been cut short looks like one of fewer rows, so a large loss of rows needs an operator's word.

use crate::diagnostic::{Code, Diagnostic};

/// The share of its rows, in percent, that a snapshot or a replaced file may lose.
#[derive(Clone, Copy, Debug)]
pub struct MaxShrink(pub f64);

impl MaxShrink {
    /// In a small file, losing so few rows is no sign of a cut.
    const FEW_ROWS: u64 = 20;

    pub fn allows(self, before: u64, after: u64) -> bool {
        let lost = before.saturating_sub(after);
        let is_many = lost > Self::FEW_ROWS && lost as f64 * 100.0 > self.0 * before as f64;
        self.0 >= 100.0 || lost == 0 || (after > 0 && !is_many)
    }
}

/// Why a file is held that would bring about this `loss`.
pub fn too_few(loss: &str) -> Diagnostic {
    Diagnostic::new(Code::Shrunk, format!("{loss}, which is more loss than [sink] max_shrink allows"))
        .instruct("have the whole file sent again, or if it is right, accept it with `ingestd reload`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_counts_past_both_the_share_and_twenty_rows_or_when_nothing_is_left() {
        for (before, after, is_allowed) in [
            (100, 50, true),
            (100, 49, false),
            (21, 1, true),
            (22, 1, false),
            (1, 0, false),
            (0, 0, true),
            (5, 500, true),
        ] {
            assert_eq!(MaxShrink(50.0).allows(before, after), is_allowed, "{before} to {after}");
            assert!(MaxShrink(100.0).allows(before, after));
        }
    }
}
