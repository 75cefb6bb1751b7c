//! A strict JSON scanner that gives the positions of values and never converts them, so no digit is lost.

use std::borrow::Cow;
use std::ops::Range;

pub const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    /// A number or a boolean.
    Scalar,
    String {
        escaped: bool,
    },
    /// An object or an array.
    Nested,
}

/// A value's place in the text, with its quotes or brackets.
#[derive(Clone, Debug)]
pub struct Value {
    pub kind: Kind,
    pub span: Range<usize>,
}

impl Value {
    /// The content of a string.
    #[inline]
    pub fn string<'a>(&self, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if self.kind == (Kind::String { escaped: false }) {
            return Ok(Cow::Borrowed(&text[self.span.start + 1..self.span.end - 1]));
        }
        let decoded: std::result::Result<String, _> = serde_json::from_slice(&text[self.span.clone()]);
        decoded.map(|string| Cow::Owned(string.into_bytes())).map_err(|_| Error::Unexpected(self.span.start))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The text ends inside a value.
    Incomplete,
    Unexpected(usize),
    TooDeep,
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Scanner<'a> {
    pub text: &'a [u8],
    pub at: usize,
    depth: usize,
    /// The text has passed a scanner before, so the end of a nested value is found by its brackets alone.
    is_valid: bool,
    /// Where the value must end.
    end: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at, depth: 0, is_valid: false, end: text.len() }
    }

    /// The text after the `span` stays in view, since scanning is slower near the end of the text.
    pub fn of_valid(text: &'a [u8], span: Range<usize>) -> Self {
        Self { is_valid: true, end: span.end, ..Self::new(text, span.start) }
    }

    /// Fails unless only white space is left.
    #[inline(always)]
    pub fn finish(&self) -> Result<()> {
        let rest = self.text.get(self.at..self.end).ok_or(Error::Incomplete)?;
        let other = rest.iter().position(|byte| !matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
        other.map_or(Ok(()), |other| Err(Error::Unexpected(self.at + other)))
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8> {
        loop {
            match self.text.get(self.at) {
                Some(byte @ b'!'..) => return Ok(*byte),
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.at += 1,
                Some(byte) => return Ok(*byte),
                None => return Err(Error::Incomplete),
            }
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == byte;
        self.at += usize::from(found);
        Ok(found)
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte)? { Ok(()) } else { Err(Error::Unexpected(self.at)) }
    }

    #[inline(always)]
    pub fn value(&mut self) -> Result<Value> {
        let first = self.peek()?;
        let start = self.at;
        let kind = match first {
            b'"' => self.string()?,
            b'-' | b'0'..=b'9' => self.number()?,
            b'{' | b'[' => self.skip_nested(first)?,
            _ => self.word()?,
        };
        Ok(Value { kind, span: start..self.at })
    }

    /// A key and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Value> {
        if self.peek()? != b'"' {
            return Err(Error::Unexpected(self.at));
        }
        let start = self.at;
        let key = Value { kind: self.string()?, span: start..self.at };
        self.expect(b':')?;
        Ok(key)
    }

    #[inline(always)]
    pub fn object(&mut self, mut member: impl FnMut(Value, Value) -> Result<()>) -> Result<()> {
        self.sequence(b'{', b'}', |scanner| member(scanner.key()?, scanner.value()?))
    }

    pub fn array(&mut self, mut element: impl FnMut(Value) -> Result<()>) -> Result<()> {
        self.sequence(b'[', b']', |scanner| element(scanner.value()?))
    }

    /// Calls `item` at the start of each member or element.
    #[inline(always)]
    pub fn sequence(&mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(open)?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        if !self.eat(close)? {
            loop {
                item(self)?;
                if !self.eat(b',')? {
                    break self.expect(close)?;
                }
            }
        }
        self.depth -= 1;
        Ok(())
    }

    #[inline(never)]
    fn skip_nested(&mut self, first: u8) -> Result<Kind> {
        if let Some(length) = self.is_valid.then(|| nested_length(&self.text[self.at..])).flatten() {
            self.at += length;
            return Ok(Kind::Nested);
        }
        if first == b'{' { self.object(|_, _| Ok(())) } else { self.array(|_| Ok(())) }.map(|()| Kind::Nested)
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Kind> {
        let mut escaped = false;
        self.at += 1;
        loop {
            self.skip_plain_text();
            match self.text.get(self.at) {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(Kind::String { escaped });
                }
                Some(b'\\') => {
                    escaped = true;
                    self.escape()?;
                }
                Some(0x20..) => self.at += 1,
                Some(_) => return Err(Error::Unexpected(self.at)),
                None => return Err(Error::Incomplete),
            }
        }
    }

    /// Moves towards the next quote, backslash or control character, 16 bytes at a time.
    #[inline(always)]
    fn skip_plain_text(&mut self) {
        use wide::u8x16;
        while let Some(block) = self.text[self.at..].first_chunk::<16>() {
            let block = u8x16::from_array(*block);
            let control = block.min(u8x16::splat(0x1f)).simd_eq(block);
            let stops = (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | control).to_bitmask();
            if stops != 0 {
                self.at += stops.trailing_zeros() as usize;
                return;
            }
            self.at += 16;
        }
    }

    fn escape(&mut self) -> Result<()> {
        self.at += match self.text[self.at + 1..] {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            [] => return Err(Error::Incomplete),
            [b'u', ref rest @ ..] if rest.len() < 4 => return Err(Error::Incomplete),
            _ => return Err(Error::Unexpected(self.at)),
        };
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Kind> {
        self.skip_one(b"-");
        if !self.skip_one(b"0") {
            self.digits()?;
        }
        if self.skip_one(b".") {
            self.digits()?;
        }
        if self.skip_one(b"eE") {
            self.skip_one(b"+-");
            self.digits()?;
        }
        Ok(Kind::Scalar)
    }

    #[inline(always)]
    fn skip_one<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let found = self.text.get(self.at).is_some_and(|next| bytes.iter().any(|byte| byte == next));
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<()> {
        let rest = &self.text[self.at..];
        // Eight at once, since the number of digits is hard to predict.
        let others = rest.first_chunk().map_or(0, |word| {
            let digits = u64::from_le_bytes(*word) ^ 0x3030_3030_3030_3030;
            (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & 0x8080_8080_8080_8080
        });
        let count = if others == 0 {
            rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
        } else {
            others.trailing_zeros() as usize / 8
        };
        self.at += count;
        match count {
            0 if self.at == self.text.len() => Err(Error::Incomplete),
            0 => Err(Error::Unexpected(self.at)),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn word(&mut self) -> Result<Kind> {
        let rest = &self.text[self.at..];
        let (is_null, is_false) = (rest.starts_with(b"null"), rest.starts_with(b"false"));
        if !(is_null | is_false | rest.starts_with(b"true")) {
            let is_cut = ["null", "true", "false"].iter().any(|word| word.as_bytes().starts_with(rest));
            return Err(if is_cut { Error::Incomplete } else { Error::Unexpected(self.at) });
        }
        self.at += 4 + usize::from(is_false);
        Ok(if is_null { Kind::Null } else { Kind::Scalar })
    }
}

/// Of the valid object or array that starts the text. `None` near an escape or the end of the text.
#[inline(always)]
fn nested_length(text: &[u8]) -> Option<usize> {
    use wide::u8x16;
    let (mut depth, mut was_in_string) = (0, 0u64);
    for (index, block) in text.as_chunks::<64>().0.iter().enumerate() {
        // With this bit set, a square bracket is a curly one.
        let positions = |byte: u8, ignored: u8| {
            let lane = |lane: &[u8; 16]| (u8x16::from_array(*lane) | u8x16::splat(ignored)).simd_eq(u8x16::splat(byte));
            block.as_chunks().0.iter().rfold(0, |mask, own| mask << 16 | u64::from(lane(own).to_bitmask()))
        };
        let quotes = [1, 2, 4, 8, 16, 32].into_iter().fold(positions(b'"', 0), |bits, shift| bits ^ bits << shift);
        let in_string = quotes ^ was_in_string;
        let (opening, mut closing) = (positions(b'{', 0x20) & !in_string, positions(b'}', 0x20) & !in_string);
        (positions(b'\\', 0) == 0).then_some(())?;
        while closing != 0 {
            depth -= 1;
            if depth + (opening & (closing ^ (closing - 1))).count_ones() as isize == 0 {
                return Some(64 * index + closing.trailing_zeros() as usize + 1);
            }
            closing &= closing - 1;
        }
        (depth, was_in_string) = (depth + opening.count_ones() as isize, (in_string as i64 >> 63) as u64);
    }
    None
}

pub fn is_valid(text: &[u8]) -> bool {
    let mut scanner = Scanner::new(text, 0);
    scanner.value().is_ok() && scanner.finish().is_ok()
}

/// Appends valid JSON without the white space between its tokens.
pub fn push_compact(text: &[u8], out: &mut Vec<u8>) {
    let (mut in_string, mut escaped) = (false, false);
    out.extend(text.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !byte.is_ascii_whitespace()
    }));
}

/// Appends UTF-8 text as a JSON string.
pub fn push_string(text: &[u8], out: &mut Vec<u8>) {
    if text.iter().fold(true, |plain, &byte| plain & (byte >= 0x20) & (byte != b'"') & (byte != b'\\')) {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    } else {
        // Writing to a vector cannot fail.
        let _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_alone_find_the_end_of_a_valid_value() {
        fn value(random: &mut fastrand::Rng, depth: usize) -> serde_json::Value {
            let count = random.usize(..5);
            let mut text = |count| {
                String::from_iter((0..count).map(|_| random.choice(b"a{}[], ").map_or('a', |own| char::from(*own))))
            };
            match (depth, text(count * 4), count) {
                (0, text, 0) => (text + "\"]").into(),
                (0, text, _) => text.into(),
                (_, _, 0 | 1 | 3) => (0..count).map(|_| value(random, depth - 1)).collect(),
                (_, key, _) => (0..count).map(|at| (format!("{key}{at}"), value(random, depth - 1))).collect(),
            }
        }
        let mut random = fastrand::Rng::with_seed(5);
        for round in 0..3000 {
            let own = value(&mut random, 1 + round % 3).to_string();
            let text = format!("{own}]}}\"{}", " ".repeat(round % 100));
            assert_eq!(Scanner::of_valid(text.as_bytes(), 0..own.len()).value().unwrap().span, 0..own.len(), "{own}");
        }
    }

    #[test]
    fn accepts_what_serde_json_accepts() {
        let pieces = [
            "{",
            "}",
            "[",
            "]",
            ",",
            ":",
            " ",
            "\"a b\"",
            "\"\\u00e9\\n\"",
            "\"a string of more than sixteen bytes\"",
            "\"",
            "\\",
            "1",
            "0",
            "-",
            ".5",
            "e3",
            "true",
            "null",
            "{\"k\":",
            "\n",
        ];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..100_000 {
            let text: String = (0..random.usize(1..7)).map(|_| random.choice(pieces).unwrap()).collect();
            let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            assert_eq!(is_valid(text.as_bytes()), valid, "{text}");
            if let Ok(value) = serde_json::from_str::<serde_json::Value>(&text) {
                let mut compact = Vec::new();
                push_compact(text.as_bytes(), &mut compact);
                assert_eq!(serde_json::from_slice::<serde_json::Value>(&compact).unwrap(), value, "{text}");
            }
        }
    }
}
