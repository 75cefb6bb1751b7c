//! The regex of a `pattern`, on many short values.

use std::sync::Mutex;

use arrow::array::{Array, StringArray};
use arrow::buffer::BooleanBuffer;
use regex::Regex;
use regex_automata::Anchored;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::start;

use crate::sync::lock;
use crate::values::whole_regex;

pub struct Pattern {
    pub source: String,
    regex: Regex,
    /// For a short value, most of a search's cost lies in starting it, so the automaton is walked directly. Some
    /// regexes have none, such as those with `\b`.
    automaton: Option<DFA>,
    /// The states that have been worked out, by the threads that are not using them now.
    idle_caches: Mutex<Vec<Cache>>,
}

impl Pattern {
    /// Fails with the cause and, after `; `, a fix.
    pub fn new(source: String) -> Result<Self, String> {
        let regex = whole_regex(&source)?;
        Ok(Self { source, automaton: DFA::new(regex.as_str()).ok(), regex, idle_caches: Mutex::default() })
    }

    /// The rows that it does not match from end to end.
    pub(super) fn mismatches(&self, values: &StringArray) -> BooleanBuffer {
        let Some(automaton) = &self.automaton else {
            return BooleanBuffer::collect_bool(values.len(), |row| !self.regex.is_match(values.value(row)));
        };
        let idle = lock(&self.idle_caches).pop();
        let mut cache = idle.unwrap_or_else(|| automaton.create_cache());
        let mismatches = BooleanBuffer::collect_bool(values.len(), |row| {
            let text = values.value(row);
            !walk(automaton, &mut cache, text).unwrap_or_else(|| self.regex.is_match(text))
        });
        lock(&self.idle_caches).push(cache);
        mismatches
    }
}

/// Whether the text matches, unless the automaton gives up.
#[inline(always)]
fn walk(automaton: &DFA, cache: &mut Cache, text: &str) -> Option<bool> {
    let mut state = automaton.start_state(cache, &start::Config::new().anchored(Anchored::Yes)).ok()?;
    for byte in text.bytes() {
        state = automaton.next_state(cache, state, byte).ok()?;
    }
    Some(automaton.next_eoi_state(cache, state).ok()?.is_match())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_automaton_agrees_with_the_regex() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = ["a", "ab", "a|ab", "b*?", "é?", r"\d+", ".", "(a|b){2}", "(?i)A", r"\b", "$", "(?m:^)", r"\s"];
        for _ in 0..200 {
            let source: String = (0..random.usize(0..4)).map(|_| random.choice(parts).unwrap()).collect();
            let text = |_| (0..random.usize(0..5)).map(|_| random.choice(['a', 'b', 'é', '1', '\n'])).collect();
            let texts: Vec<String> = (0..200).map(text).map(Option::unwrap).collect();
            let pattern = Pattern::new(source).unwrap();
            let expected: Vec<_> = texts.iter().map(|text| !pattern.regex.is_match(text)).collect();
            assert_eq!(Vec::from_iter(&pattern.mismatches(&texts.into())), expected, "{}", pattern.source);
        }
    }
}
