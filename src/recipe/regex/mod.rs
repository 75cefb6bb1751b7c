//! Java's regexes. Each runs on the simplest engine that gives Java's answer.

mod classes;
mod replacement;
mod shortcut;
#[cfg(test)]
mod tests;
mod translate;

use std::ops::Range;

pub use replacement::Replacement;
use shortcut::Shortcut;
use translate::{LINE_ENDS, Translation};

use super::limits::VALUE_BYTES;

/// For one search with look-around or back-references. Other regexes never backtrack.
const BACKTRACK_STEPS: usize = 1_000_000;

/// Threads that share one wait for its scratch space, so clone it for a batch.
#[derive(Clone, Debug)]
pub struct JavaRegex {
    engine: Engine,
    /// Java's `$` also matches before a last line end. That takes look-ahead, which other texts are spared.
    for_last_line_end: Option<Engine>,
    shortcut: Option<Shortcut>,
    /// Of each group from the first on.
    names: Vec<Option<String>>,
}

#[derive(Clone, Debug)]
enum Engine {
    Linear(regex::Regex),
    Backtracking(fancy_regex::Regex),
}

/// The groups of a match, in space that one regex can use again.
#[derive(Default)]
pub struct Groups {
    spans: Vec<Option<(usize, usize)>>,
    slots: Option<regex::CaptureLocations>,
}

impl Groups {
    pub fn get<'t>(&self, group: usize, text: &'t str) -> Option<&'t str> {
        self.spans.get(group)?.and_then(|(start, end)| text.get(start..end))
    }
}

impl Engine {
    fn new(source: &str, backtracks: bool) -> Result<Self, String> {
        let last_line = |error: String| error.lines().last().unwrap_or_default().replace("error: ", "");
        if backtracks {
            let built = fancy_regex::RegexBuilder::new(source).backtrack_limit(BACKTRACK_STEPS).build();
            built.map(Self::Backtracking).map_err(|error| last_line(error.to_string()))
        } else {
            regex::Regex::new(source).map(Self::Linear).map_err(|error| last_line(error.to_string()))
        }
    }
}

fn gave_up(_: fancy_regex::Error) -> String {
    format!("the regex backtracks more than {BACKTRACK_STEPS} times on this value, which is the limit; simplify it")
}

impl JavaRegex {
    pub fn new(source: &str) -> Result<Self, String> {
        Self::compile(source, "", "")
    }

    /// One that must match all of a text.
    pub fn whole(source: &str) -> Result<Self, String> {
        Self::compile(source, r"\A(?:", r")\z")
    }

    fn compile(source: &str, before: &str, after: &str) -> Result<Self, String> {
        let compile = || {
            let (usual, exact) = (Translation::of(source, false)?, Translation::of(source, true)?);
            let engine = |made: &Translation| Engine::new(&format!("{before}{}{after}", made.out), made.backtracks);
            Ok(Self {
                engine: engine(&usual)?,
                for_last_line_end: (exact.out != usual.out).then(|| engine(&exact)).transpose()?,
                shortcut: Shortcut::of(&usual.out).filter(|_| before.is_empty() && !usual.backtracks),
                names: usual.names,
            })
        };
        compile().map_err(|cause: String| {
            format!("the regex is not valid ({cause}); put a backslash before a character that is meant literally")
        })
    }

    pub fn group_count(&self) -> usize {
        self.names.len()
    }

    fn engine(&self, text: &str) -> &Engine {
        self.for_last_line_end.as_ref().filter(|_| text.ends_with(LINE_ENDS)).unwrap_or(&self.engine)
    }

    pub fn is_match(&self, text: &str) -> Result<bool, String> {
        match self.engine(text) {
            Engine::Linear(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(gave_up),
        }
    }

    /// The next match from `*from` on. As in Java, an empty match may follow another match directly.
    #[inline]
    pub fn find_next(
        &self,
        text: &str,
        from: &mut usize,
        groups: Option<&mut Groups>,
    ) -> Result<Option<Range<usize>>, String> {
        let found = match (&self.shortcut, groups) {
            _ if *from > text.len() => None,
            (Some(shortcut), None) => shortcut.find(text.as_bytes(), *from),
            (_, groups) => self.search(text, *from, groups)?,
        };
        if let Some(span) = &found {
            *from = span.end;
            if span.is_empty() {
                *from += text[span.end..].chars().next().map_or(1, char::len_utf8);
            }
        }
        Ok(found)
    }

    fn search(&self, text: &str, from: usize, groups: Option<&mut Groups>) -> Result<Option<Range<usize>>, String> {
        Ok(match (self.engine(text), groups) {
            (Engine::Linear(regex), None) => regex.find_at(text, from).map(|found| found.range()),
            (Engine::Backtracking(regex), None) => regex.find_from_pos(text, from).map_err(gave_up)?.map(Into::into),
            (Engine::Linear(regex), Some(Groups { spans, slots })) => {
                let slots = slots.get_or_insert_with(|| regex.capture_locations());
                let found = regex.captures_read_at(slots, text, from);
                spans.clear();
                spans.extend((0..slots.len()).map(|group| slots.get(group)));
                found.map(|found| found.range())
            }
            (Engine::Backtracking(regex), Some(Groups { spans, .. })) => {
                let Some(found) = regex.captures_from_pos(text, from).map_err(gave_up)? else { return Ok(None) };
                spans.clear();
                spans.extend(found.iter().map(|group| group.map(|group| (group.start(), group.end()))));
                found.get(0).map(Into::into)
            }
        })
    }

    /// Replaces the contents of `pieces`. Empty pieces at the end are left out, unless the text is empty.
    #[inline]
    pub fn split<'t>(&self, text: &'t str, pieces: &mut Vec<&'t str>) -> Result<(), String> {
        pieces.clear();
        let (mut from, mut start) = (0, 0);
        while let Some(found) = self.find_next(text, &mut from, None)? {
            if found.end > 0 {
                pieces.push(&text[start..found.start]);
                start = found.end;
            }
        }
        pieces.push(&text[start..]);
        while !text.is_empty() && pieces.pop_if(|piece| piece.is_empty()).is_some() {}
        Ok(())
    }

    /// Appends the text with the matches in `which`, counted from 0, replaced.
    pub fn replace(&self, text: &str, with: &Replacement, which: Range<usize>, out: &mut String) -> Result<(), String> {
        self.replace_using(&mut Groups::default(), text, with, which, out)
    }

    #[inline]
    pub fn replace_using(
        &self,
        groups: &mut Groups,
        text: &str,
        with: &Replacement,
        which: Range<usize>,
        out: &mut String,
    ) -> Result<(), String> {
        let (mut from, mut copied, most) = (0, 0, out.len() + VALUE_BYTES.max(text.len()));
        let mut push = |piece: &str| {
            (out.len() + piece.len() <= most).then(|| out.push_str(piece)).ok_or_else(|| {
                format!("the replaced text is longer than {} MiB, which is the limit", VALUE_BYTES >> 20)
            })
        };
        for index in 0..which.end {
            let wanted = with.has_groups.then_some(&mut *groups);
            let Some(found) = self.find_next(text, &mut from, wanted)? else { break };
            if index >= which.start {
                push(&text[copied..found.start])?;
                copied = found.end;
                with.pieces(text, found, groups).try_for_each(&mut push)?;
            }
        }
        push(&text[copied..])
    }
}
