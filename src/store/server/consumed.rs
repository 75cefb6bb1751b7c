//! The files that went from a server when they were downloaded.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::sync::lock;

/// Far more than can end between one download and its caller's question.
const REMEMBERED: usize = 4096;

/// Their paths, oldest first.
#[derive(Default)]
pub struct Consumed(Mutex<VecDeque<String>>);

impl Consumed {
    /// Notes the end of a whole download.
    pub fn record(&self, path: &str, has_gone: bool) {
        let mut paths = lock(&self.0);
        paths.retain(|other| other != path);
        if has_gone {
            if paths.len() == REMEMBERED {
                paths.pop_front();
            }
            paths.push_back(path.to_owned());
        }
    }

    pub fn contains(&self, path: &str) -> bool {
        lock(&self.0).iter().any(|other| other == path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_are_forgotten_and_the_last_download_counts() {
        let consumed = Consumed::default();
        (0..=REMEMBERED).for_each(|number| consumed.record(&number.to_string(), true));
        consumed.record("2", false);
        assert_eq!(["0", "1", "2", "3"].map(|path| consumed.contains(path)), [false, true, false, true]);
    }
}
