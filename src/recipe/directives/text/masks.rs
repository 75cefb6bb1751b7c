//! Directives that hide a value and keep its shape.

use crate::recipe::data::{OnOther, Vector};
use crate::recipe::definition::{Action, Definition, Slot, Use};
use crate::recipe::directives::cells::{Missing, in_place, written};
use crate::schema::Type;

const SETS: [&str; 3] = ["bcdfghjklmnpqrstvwxz", "aeiouy", "0123456789"];

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        Definition::new(
            "mask-number",
            [Slot::column("column", Use::Text), Slot::text("mask")],
            "Keeps a character for each `#` of the mask, hides one for each `x`, and cuts off the rest.",
            "mask-number :card 'xxxx-xxxx-xxxx-####'",
            |args| {
                let (name, mask) = (args.string("column"), args.string("mask"));
                Action::each(move |frame| {
                    let masked = match frame.get(&name) {
                        Some(values) => written(frame, &values, |value, out| {
                            push_masked(&value.text(), &mask, out);
                            Ok(())
                        }),
                        None => Vector::Constant("".into(), frame.len()),
                    };
                    frame.put(&name, masked);
                })
            },
        ),
        Definition::new(
            "mask-shuffle",
            [Slot::column("column", Use::Text)],
            "Replaces each consonant, vowel and digit of ASCII by another of its kind, the same way on every run.",
            "mask-shuffle :street",
            |args| {
                in_place(args.string("column"), Missing::Fail, Type::Text, |frame, values, _| {
                    frame.map_text(values, OnOther::Fail, |text, out| {
                        let mut random = JavaRandom::default();
                        out.extend(text.chars().map(|letter| shuffled(letter, &mut random)));
                        Ok(())
                    })
                })
            },
        ),
    ]
}

/// A character of two UTF-16 units takes two places, and is kept only if both are `#`.
fn push_masked(text: &str, mask: &str, out: &mut String) {
    let mut units = text.chars().flat_map(|letter| (1..=letter.len_utf16()).map(move |unit| (letter, unit))).peekable();
    let mut previous = None;
    for mark in mask.chars() {
        match mark {
            '#' => {
                let is_whole = |(letter, unit): &(char, usize)| {
                    *unit == letter.len_utf16() && (*unit == 1 || previous == Some('#'))
                };
                out.extend(units.next().filter(is_whole).map(|(letter, _)| letter));
            }
            'x' | 'X' => {
                out.push('x');
                units.next();
            }
            _ => {
                out.push(mark);
                (1..=2).for_each(|unit| _ = units.next_if_eq(&(mark, unit)));
            }
        }
        previous = Some(mark);
    }
}

fn shuffled(letter: char, random: &mut JavaRandom) -> char {
    let Some(set) = SETS.iter().find(|set| set.contains(letter.to_ascii_lowercase())) else { return letter };
    let drawn = char::from(set.as_bytes()[random.below(set.len() as u32) as usize]);
    if letter.is_ascii_uppercase() { drawn.to_ascii_uppercase() } else { drawn }
}

/// `java.util.Random` with the seed 0.
struct JavaRandom(u64);

const MULTIPLIER: u64 = 0x5_DEEC_E66D;

impl Default for JavaRandom {
    fn default() -> Self {
        Self(MULTIPLIER)
    }
}

impl JavaRandom {
    /// For a bound that is no power of two.
    fn below(&mut self, bound: u32) -> u32 {
        loop {
            self.0 = self.0.wrapping_mul(MULTIPLIER).wrapping_add(11) % (1 << 48);
            let bits = (self.0 >> 17) as u32;
            if bits - bits % bound + bound <= 1 << 31 {
                return bits % bound;
            }
        }
    }
}
