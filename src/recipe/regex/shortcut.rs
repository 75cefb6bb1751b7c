//! Regexes so simple that starting an engine would take longer than the search.

use std::ops::Range;

use memchr::memmem::Finder;
use regex_syntax::hir::{Class, Hir, HirKind};

#[derive(Clone, Debug)]
pub(super) enum Shortcut {
    Byte(u8),
    Literal(Box<Finder<'static>>),
    /// One character or a run of them, from a class that has all characters outside ASCII or none.
    Class {
        has: Box<[bool; 256]>,
        is_run: bool,
    },
}

impl Shortcut {
    pub fn of(source: &str) -> Option<Self> {
        let tree = regex_syntax::parse(source).ok()?;
        match tree.kind() {
            HirKind::Literal(literal) => Some(match *literal.0 {
                [byte] => Self::Byte(byte),
                _ => Self::Literal(Box::new(Finder::new(&literal.0).into_owned())),
            }),
            HirKind::Repetition(run) if run.min == 1 && run.max.is_none() && run.greedy => {
                Some(Self::Class { has: bytes_of(&run.sub)?, is_run: true })
            }
            _ => Some(Self::Class { has: bytes_of(&tree)?, is_run: false }),
        }
    }

    #[inline]
    pub fn find(&self, text: &[u8], from: usize) -> Option<Range<usize>> {
        let rest = &text[from..];
        let (start, len) = match self {
            Self::Byte(byte) => (memchr::memchr(*byte, rest)?, 1),
            Self::Literal(finder) => (finder.find(rest)?, finder.needle().len()),
            Self::Class { has, is_run } => {
                let start = rest.iter().position(|byte| has[*byte as usize])?;
                let goes_on = |byte: &&u8| if *is_run { has[**byte as usize] } else { **byte & 0xc0 == 0x80 };
                (start, 1 + rest[start + 1..].iter().take_while(goes_on).count())
            }
        };
        Some(from + start..from + start + len)
    }
}

fn bytes_of(tree: &Hir) -> Option<Box<[bool; 256]>> {
    let mut has = Box::new([false; 256]);
    match tree.kind() {
        HirKind::Literal(literal) if literal.0.len() == 1 => has[literal.0[0] as usize] = true,
        HirKind::Class(Class::Unicode(class)) => {
            for range in class.ranges() {
                let is_all_others = range.start() <= '\u{80}' && range.end() == char::MAX;
                if !range.end().is_ascii() && !is_all_others {
                    return None;
                }
                has[range.start() as usize..=(range.end() as usize).min(255)].fill(true);
            }
        }
        _ => return None,
    }
    Some(has)
}
