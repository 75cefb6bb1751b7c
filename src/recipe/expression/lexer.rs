//! An expression's text to tokens.

use bigdecimal::BigDecimal;

use super::number::{Number, parse_decimal};
use crate::recipe::data::Value;
use crate::values::quoted;

/// The longer of two that start alike comes first.
const SYMBOLS: [&str; 37] = [
    "===", "!==", "==", "!=", "<=", ">=", "=~", "!~", "=^", "!^", "=$", "!$", "&&", "||", "?:", "<", ">", "+", "-",
    "*", "/", "%", "!", "~", "&", "|", "^", "?", ":", "=", "(", ")", "[", "]", "{", "}", ",",
];
const ALIASES: [(&str, &str); 13] = [
    ("===", "=="),
    ("!==", "!="),
    ("eq", "=="),
    ("ne", "!="),
    ("lt", "<"),
    ("le", "<="),
    ("gt", ">"),
    ("ge", ">="),
    ("and", "&&"),
    ("or", "||"),
    ("not", "!"),
    ("div", "/"),
    ("mod", "%"),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'s> {
    Literal(Value<'static>),
    Word(&'s str),
    /// A name in backticks.
    Name(&'s str),
    Symbol(&'static str),
    End,
}

/// Each token with the text from it on. The last is `End`.
pub(super) fn tokens(source: &str) -> Result<Vec<(Token<'_>, &str)>, String> {
    let (mut rest, mut tokens) = (skip_blanks(source)?, Vec::new());
    while let Some(first) = rest.chars().next() {
        let is_name = matches!(tokens.last(), Some((Token::Symbol("."), _)));
        let (token, length) = match first {
            '\'' | '"' => string(rest, first)?,
            '0'..='9' => number(rest)?,
            '.' => (Token::Symbol("."), 1),
            ';' => (Token::Symbol(";"), 1),
            '`' => {
                let (name, _) =
                    rest[1..].split_once('`').ok_or("a backtick never closes; end the name with another")?;
                (Token::Name(name), name.len() + 2)
            }
            _ if is_word_letter(first) => {
                let word = leading(rest, is_word_letter);
                (alias(word).filter(|_| !is_name).map_or(Token::Word(word), Token::Symbol), word.len())
            }
            _ => {
                let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)).ok_or_else(|| {
                    format!("{first:?} has no meaning in an expression; put text in quotes, and a name in backticks")
                })?;
                (Token::Symbol(alias(symbol).unwrap_or(symbol)), symbol.len())
            }
        };
        tokens.push((token, rest));
        rest = skip_blanks(&rest[length..])?;
    }
    tokens.push((Token::End, rest));
    Ok(tokens)
}

fn alias(spelling: &str) -> Option<&'static str> {
    ALIASES.iter().find(|(alias, _)| *alias == spelling).map(|(_, symbol)| *symbol)
}

fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || "_$@".contains(letter)
}

fn leading(text: &str, wanted: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|letter| !wanted(letter)).unwrap_or(text.len())]
}

/// White space and comments.
fn skip_blanks(mut rest: &str) -> Result<&str, String> {
    loop {
        rest = rest.trim_start();
        rest = if rest.starts_with("//") || rest.starts_with("##") {
            rest.split_once('\n').unwrap_or_default().1
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.split_once("*/").ok_or("a comment never closes; end it with `*/`")?.1
        } else {
            return Ok(rest);
        };
    }
}

/// Any escape but `\\`, the quote and `\uXXXX` stays as it is, so that a regex needs no second backslash.
fn string(text: &str, quote: char) -> Result<(Token<'static>, usize), String> {
    let (mut units, mut rest) = (Vec::new(), &text[1..]);
    loop {
        let mut letters = rest.chars();
        let (letter, length) = match (letters.next(), letters.next()) {
            (None, _) => return Err(format!("a quote never closes; end the text with {quote}")),
            (Some(end), _) if end == quote => break,
            (Some('\\'), Some(next)) if next == quote || next == '\\' => (next, 2),
            (Some('\\'), Some('u'))
                if let Some(digits) = rest.get(2..6).filter(|digits| !digits.starts_with('+'))
                    && let Ok(unit) = u16::from_str_radix(digits, 16) =>
            {
                units.push(unit);
                rest = &rest[6..];
                continue;
            }
            (Some(letter), _) => (letter, letter.len_utf8()),
        };
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
        rest = &rest[length..];
    }
    let decoded = String::from_utf16(&units).map_err(|_| r"a \u escape is half of a character; add the other half")?;
    Ok((Token::Literal(decoded.into()), text.len() - rest.len() + 1))
}

fn number(text: &str) -> Result<(Token<'static>, usize), String> {
    let digits_from = |at: usize| at + leading(&text[at..], |letter| letter.is_ascii_digit()).len();
    let mut end = digits_from(0);
    for marks in [&["."][..], &["e", "E", "e-", "E-", "e+", "E+"]] {
        let starts = marks.iter().filter(|mark| text[end..].starts_with(**mark)).map(|mark| end + mark.len());
        end = starts.filter(|start| digits_from(*start) > *start).map(digits_from).next().unwrap_or(end);
    }
    let (digits, suffix) = (&text[..end], leading(&text[end..], is_word_letter));
    let is_whole = digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_whole && digits.len() > 1 && digits.starts_with('0') {
        return Err(format!("Wrangler would read {digits} as an octal number; drop the zero, or put it in quotes"));
    }
    let value = match suffix.to_ascii_lowercase().as_str() {
        "" | "h" if is_whole => Number::parse(digits).ok().map(Number::into_value),
        "l" => digits.parse::<i64>().ok().map(Value::from),
        "" | "d" => digits.parse::<f64>().ok().map(Value::from),
        "f" => digits.parse::<f32>().ok().map(Value::from),
        "b" => parse_decimal(digits).map(<Value as From<BigDecimal>>::from),
        hex => {
            let hex = hex.strip_prefix('x').filter(|_| digits == "0");
            let integer = hex.and_then(|hex| i64::from_str_radix(hex.trim_end_matches('l'), 16).ok());
            integer.map(|integer| Number::small(integer).into_value())
        }
    };
    let written = &text[..end + suffix.len()];
    let value = value.ok_or_else(|| {
        format!("{} is not a number; put a name that starts with a digit in backticks", quoted(written.as_bytes()))
    })?;
    Ok((Token::Literal(value), written.len()))
}
