//! `dq:`, the tests of data quality. They look at spelling alone, and ask no server.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use regex::Regex;

use super::call::{Call, Result, fields, wrong};
use super::methods::width;
use super::table::Param::{Any, Header, Text};
use super::table::{Function, Param, prepared, table};
use super::text::trim;
use crate::recipe::data::Value;
use crate::recipe::expression::compare::Comparison;
use crate::recipe::expression::number::Number;
use crate::recipe::expression::utf16;
use crate::schema::name_key;
use crate::values::moment::{DateOrder, Moment, MomentKind};
use crate::values::pattern::Pattern;
use crate::values::{parse_bool, whole_regex};

const PATTERN: Param = Param::Prepared(|source, _| prepared(Pattern::legacy(source)));

/// Whether all of the text matches a regex, which is compiled once.
macro_rules! is {
    ($text:expr, $source:expr) => {{
        static REGEX: LazyLock<Option<Regex>> = LazyLock::new(|| whole_regex(&$source.replace(r"\d", "[0-9]")).ok());
        let text: &str = $text;
        REGEX.as_ref().is_some_and(|regex| regex.is_match(text))
    }};
}

pub(super) const TABLE: &[Function] = table! { |call|
    Int, Zero {
        strlen(Text) => utf16::len(call.text(0)?) as i32;
        columns(Header) => width(call)?;
    }
    Bool, True {
        isEmpty(Text) => trim(call.text(0)?).is_empty();
    }
    Bool, False {
        isnull(Any) => call.value(0).is_null();
        isempty(Text) => call.text(0)?.is_empty();
        inrange(Any, Any, Any) => is_in_range(call)?;
        hascolumn(Header, Text) => {
            let columns = fields(&call.value(0)).ok_or_else(|| wrong(&call.value(0), "the row, `this`"))?;
            let key = name_key(call.text(1)?);
            columns.iter().any(|(name, _)| name_key(name) == key)
        };
        isInteger(Text) => is!(call.text(0)?, r"[-+]?\d+");
        isDouble(Text) => is_number(call.text(0)?);
        isNumber(Text) => is_number(call.text(0)?);
        isBoolean(Text) => parse_bool(call.text(0)?.as_bytes()).is_some();
        isDate(Text; PATTERN) => match call.count() {
            1 => is_date(call)?,
            _ => call.prepared::<Pattern>(1)?.parse_whole(trim(call.text(0)?).as_bytes()).is_some(),
        };
        isTime(Text) => is_time(call)?;
        isEmail(Text) => is_email(call.text(0)?);
        isUrl(Text) => is_url(call.text(0)?);
        isIP(Text) => call.text(0)?.parse::<IpAddr>().is_ok();
        isIPv4(Text) => call.text(0)?.parse::<Ipv4Addr>().is_ok();
        isIPv6(Text) => call.text(0)?.parse::<Ipv6Addr>().is_ok();
        isDomainName(Text) => is_domain(call.text(0)?);
        isDomainTld(Text) => top_level(call.text(0)?).is_some();
        isGenericTld(Text) => top_level(call.text(0)?).is_some_and(|name| name.len() > 2 && name != "arpa");
        isCountryTld(Text) => top_level(call.text(0)?).is_some_and(|name| name.len() == 2);
        isISBN(Text) => is_isbn10(trim(call.text(0)?)) || is_isbn13(trim(call.text(0)?));
        isISBN10(Text) => is_isbn10(trim(call.text(0)?));
        isISBN13(Text) => is_isbn13(trim(call.text(0)?));
        isCreditCard(Text) => is!(card(call)?, r"\d{12,19}");
        isAmex(Text) => is!(card(call)?, r"3[47]\d{13}");
        isVisa(Text) => is!(card(call)?, r"4(\d{12}|\d{15})");
        isMaster(Text) => is!(card(call)?, r"(5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}");
        isDiner(Text) => is!(card(call)?, r"(30[0-5]\d|3095|3[689]\d\d)\d{10}");
        isDiscover(Text) => is!(card(call)?, r"(6011|64[4-9]\d)\d{12,13}|65\d{14}|62[2-8]\d{13}");
        isVPay(Text) => is!(card(call)?, r"4\d{12,18}");
    }
};

/// Text is read as a number, with or without a fraction. Dates have ranges too.
fn is_in_range(call: &Call) -> Result<bool> {
    let (value, low, high) = (call.present(0)?, call.present(1)?, call.present(2)?);
    let value = match value {
        Value::Text(text) if text.is_empty() => return Ok(false),
        Value::Text(text) if Number::of(&low).is_some() => Number::parse(&text)?.into_value(),
        other => other,
    };
    Ok(Comparison::AT_MOST.values(&low, &value)? && Comparison::AT_MOST.values(&value, &high)?)
}

fn is_number(text: &str) -> bool {
    is!(
        text,
        r"[-+]?(\d+([.,]\d+)?|\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}([. \u{a0}\u{202f}]\d{3})+(,\d+)?)( ?[eE][-+]?\d+)?"
    )
}

fn kinds(text: &str) -> impl Iterator<Item = MomentKind> {
    DateOrder::BOTH.into_iter().filter_map(|order| Moment::parse(text.as_bytes(), order)).map(|(moment, _)| moment.kind)
}

/// In a spelling that a column of dates may have, or as `3/31/26`.
pub(super) fn is_date(call: &Call) -> Result<bool> {
    static SHORT: LazyLock<Option<Pattern>> = LazyLock::new(|| Pattern::legacy("M/d/yy").ok());
    let text = trim(call.text(0)?);
    Ok(kinds(text).any(|kind| kind != MomentKind::Time)
        || SHORT.as_ref().is_some_and(|short| short.parse_whole(text.as_bytes()).is_some()))
}

pub(super) fn is_time(call: &Call) -> Result<bool> {
    Ok(kinds(trim(call.text(0)?)).any(|kind| kind == MomentKind::Time))
}

/// In lower case, and in Punycode if it is not ASCII.
fn ascii_domain(text: &str) -> Option<String> {
    match text.is_ascii() {
        _ if text.len() > 1024 => None,
        true => Some(text.to_ascii_lowercase()),
        false => url::Host::parse(text).ok().map(|host| host.to_string()),
    }
}

fn top_level(text: &str) -> Option<String> {
    ascii_domain(text.strip_prefix('.').unwrap_or(text)).filter(|name| tld::exist(name))
}

fn is_domain(text: &str) -> bool {
    ascii_domain(text).is_some_and(|name| {
        let name = name.strip_suffix('.').unwrap_or(&name);
        name.len() <= 253
            && is!(name, r"([a-z\d]([a-z\d-]{0,61}[a-z\d])?\.)+[a-z\d-]+")
            && name.rsplit('.').next().is_some_and(tld::exist)
    })
}

fn is_email(text: &str) -> bool {
    const WORD: &str = r#"([^\x00-\x20\x7f()<>@,;:\\".\[\]]|\\.)+|"([^"\\]|\\.)*""#;
    let Some((user, domain)) = text.rsplit_once('@') else { return false };
    let address = domain.strip_prefix('[').and_then(|address| address.strip_suffix(']'));
    utf16::len(user) <= 64
        && is!(user, format!(r"({WORD})(\.({WORD}))*"))
        && address
            .map_or_else(|| is_domain(domain) && !domain.ends_with('.'), |address| address.parse::<IpAddr>().is_ok())
}

/// Of HTTP, HTTPS or FTP, with a public host.
fn is_url(text: &str) -> bool {
    is!(text, r"(?i-u:https?|ftp)://[^/?#\s\\]+(/[-A-Za-z\d_:@&=+,.!~*'%$;()]+)*/?(\?[^#\s]*)?(#\S*)?")
        && url::Url::parse(text).is_ok_and(|url| match url.host() {
            Some(url::Host::Domain(domain)) => is_domain(domain),
            // The parser would also take `http://1`.
            Some(url::Host::Ipv4(address)) => text.contains(&address.to_string()),
            other => other.is_some(),
        })
}

/// `X` is ten.
fn digits(text: &str) -> impl DoubleEndedIterator<Item = u32> {
    text.chars().filter_map(|letter| letter.to_digit(10).or((letter == 'X').then_some(10)))
}

fn is_isbn10(text: &str) -> bool {
    is!(text, r"\d{9}[\dX]|\d{1,5}[- ]\d{1,7}[- ]\d{1,6}[- ][\dX]")
        && digits(text).count() == 10
        && digits(text).zip(1..).map(|(digit, weight)| digit * weight).sum::<u32>().is_multiple_of(11)
}

fn is_isbn13(text: &str) -> bool {
    is!(text, r"97[89](\d{10}|[- ]\d{1,5}[- ]\d{1,7}[- ]\d{1,6}[- ]\d)")
        && digits(text).count() == 13
        && digits(text).zip([1, 3].iter().cycle()).map(|(digit, weight)| digit * weight).sum::<u32>().is_multiple_of(10)
}

/// The number if its check digit is right, by Luhn's rule, and else nothing.
fn card<'a>(call: &Call<'a>) -> Result<&'a str> {
    let text = trim(call.text(0)?);
    let products = digits(text).rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
    let sum: u32 = products.map(|product| product / 10 + product % 10).sum();
    Ok(if sum > 0 && sum.is_multiple_of(10) { text } else { "" })
}
