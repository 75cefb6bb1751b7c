//! Patterns such as `dd/MM/yyyy HH:mm`, whose usual text has every digit at a known place.

use super::Item;
use crate::values::calendar::days_from_date;
use crate::values::moment::seconds_of_day;

const LETTERS: &str = "yMdHms";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fixed {
    /// For each byte, the least that it may be and how much more.
    shape: Vec<(u8, u8)>,
    /// Where each of `LETTERS` starts.
    starts: [Option<usize>; 6],
}

impl Fixed {
    pub fn of(items: &[Item]) -> Option<Self> {
        let (mut shape, mut starts) = (Vec::new(), [None; 6]);
        for item in items {
            match *item {
                Item::Literal(ref text) if !text.contains(char::is_numeric) => {
                    shape.extend(text.bytes().map(|byte| (byte, 0)))
                }
                Item::Field(letter, count) if count == if letter == 'y' { 4 } else { 2 } => {
                    starts[LETTERS.find(letter)?].replace(shape.len()).is_none().then_some(())?;
                    shape.extend(std::iter::repeat_n((b'0', 9), count));
                }
                _ => return None,
            }
        }
        let has_no_gap = starts.is_sorted_by_key(Option::is_none);
        (has_no_gap && starts[2].is_some()).then_some(Self { shape, starts })
    }

    /// Days since 1970 and the time of day. `None` leaves the text to the general rules.
    #[inline]
    pub fn parse(&self, text: &[u8]) -> Option<(i32, Option<u32>)> {
        let fits = |fits, (byte, (least, more)): (&u8, &(u8, u8))| fits & (byte.wrapping_sub(*least) <= *more);
        if text.len() != self.shape.len() || !text.iter().zip(&self.shape).fold(true, fits) {
            return None;
        }
        let pair = |at: usize| u32::from(text[at] - b'0') * 10 + u32::from(text[at + 1] - b'0');
        let field = |index: usize| self.starts[index].map(pair);
        let days = days_from_date(field(0)? * 100 + pair(self.starts[0]? + 2), field(1)?, field(2)?)?;
        let Some(hour) = field(3) else { return Some((days, None)) };
        Some((days, Some(seconds_of_day(hour, field(4).unwrap_or(0), field(5).unwrap_or(0), None)?)))
    }
}
