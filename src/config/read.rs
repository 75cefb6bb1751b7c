//! `[read]`.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::sync::Arc;

use toml::Value;

use super::keys::table;
use super::section::Section;
use super::shapes::{self, Either};
use super::{endpoint, records, units};
use crate::decode::{Decryption, Footer, Format, Header, MaxBadRows, Password, ReadOptions, Sheet, limits};
use crate::schema::{OtherColumns, Rules, Spelling};
use crate::store::{self, Secret};
use crate::values::number::Mark;
use crate::values::whole_regex;

const MOST_FOOTER_ROWS: usize = 10_000;

table! {
    /// [Reading](reading.md) has the formats and the rules that these keys change.
    ReadKeys "`[read]`" {
        /// The format of every file.
        FORMAT: Format = Otherwise("By extension"),
        /// Matches the whole path or name of an archive's members. Without it, members that are not parts of one table hold the archive.
        MEMBER: shapes::Regex = Otherwise("All"),
        /// The members to leave out, such as a manifest. It matches as `member` does.
        SKIP_MEMBERS: shapes::Regex = Optional,
        /// The most that a file may unpack to.
        MAX_UNPACKED: shapes::Size = Otherwise("200 times the packed size, and at least 1 GiB"),
        /// For zip and 7z archives, and for xlsx, xlsm and xlsb workbooks.
        PASSWORD: shapes::Secret = Optional,
        /// For PGP files.
        DECRYPT: DecryptKeys = Optional,
        /// A byte order mark wins, and without this key so does what XML or HTML declares. Nothing is guessed: a bad byte holds the file.
        ENCODING: shapes::Encoding = Default("'utf-8'"),
        /// Any string. `,` `;` tab and `|` are detected, and a `sep=` line is honoured.
        DELIMITER: String = Otherwise("Detected"),
        /// Encloses a field. `""` turns quoting off.
        QUOTE: shapes::Character = Default("'\"'"),
        /// Before `n`, `t` or `r` it gives that control character; before anything else, that character.
        ESCAPE: shapes::Character = Optional,
        /// A row counted from 1; rows to join with spaces, such as `[2, 3]`, or `{ rows = 2 }` below titles of any length; `true` for the first row below the titles;
        /// `false` for `col1`, `col2`, … Blank rows and lines that are left out count, and a `sep=` line does not. In `fixed` and `text` files, the
        /// lines to skip.
        HEADER: Either<bool, Either<NonZeroU64, Either<Vec<NonZeroU64>, shapes::RowCount>>> = Otherwise("Detected"),
        /// `"totals"` drops [totals and notes](reading.md#rows-that-do-not-belong), wherever they stand. A number drops that many
        /// rows from the end of every file, and `0` says that all rows are data, whatever they look like.
        SKIP_FOOTER: shapes::Footer = Optional,
        /// Lines in which it finds a match are [left out and counted](statements.md#lines-to-skip), such as `'^#'`.
        SKIP_LINES: shapes::Regex = Optional,
        /// Finds lines that are not rows. Its named groups become [columns of the rows below](statements.md#preambles), until its next match.
        PREAMBLE: Either<shapes::Regex, Vec<shapes::Regex>> = Optional,
        /// The last line must match it. Its group `rows` must equal the number of rows, and a group `sum_NAME` the
        /// [exact sum](statements.md#trailers) of the column `NAME`. No other group may have a name.
        TRAILER: shapes::Regex = Optional,
        /// A name or a position from 1. `match` unites sheets and adds `_sheet`.
        SHEET: shapes::Sheet = Otherwise("The first visible"),
        /// Sheet columns, such as `"B:D"`. Without it, cells right of the header are left out with a warning.
        RANGE: String = Otherwise("A to the last header"),
        /// Where the array of records is in a JSON file, such as `"/data"`. In XML, the path of the record, such as `"/catalog/item"`.
        RECORDS: shapes::Pointer = Otherwise("The top level, or the element that repeats below the root"),
        /// The decimal mark.
        DECIMAL: Mark = Otherwise("Inferred"),
        /// The mark between thousands, or `""` for none.
        THOUSANDS: shapes::Character = Otherwise("Inferred"),
        /// How dates are written.
        DATE_FORMAT: shapes::DatePattern = Otherwise("Inferred"),
        /// The language of the names of months and weekdays, such as `"de"` or `"pt_BR"`.
        LOCALE: String = Otherwise("English"),
        /// Words that are null in every column, in place of the usual ones.
        NULL_VALUES: shapes::Strings = Otherwise("See [Types](reading.md#types)"),
        /// `false` leaves text as text.
        INFER: bool = Default("true"),
        /// An Avro schema file. Fields are found by name or alias, or by position when a file has as many columns and
        /// none of the names. A nullable field may be missing.
        SCHEMA: shapes::Path = Optional,
        /// What becomes of columns that `[columns]` or the remembered schema lacks.
        OTHER_COLUMNS: OtherColumns = Default("'keep'"),
        /// For each file: up to this, bad rows go to the rejects. Past it, the file is held.
        MAX_BAD_ROWS: Either<u64, shapes::Percent> = Default("0"),
    }
}

table! {
    /// Each key may stand alone.
    DecryptKeys "`[read.decrypt]`" {
        /// The private key, such as `{ file = "key.asc" }`.
        KEY: shapes::Secret = Optional,
        /// Unlocks the key, or a file that was encrypted with a passphrase.
        PASSPHRASE: shapes::Secret = Optional,
        /// The sender's public key, or several. A file without a [good signature](formats.md#signed-files) by one of them is held.
        SIGNED_BY: shapes::Secret = Optional,
    }
}

/// The password of archives and workbooks, and the keys of `[read.decrypt]`.
#[derive(Clone, Debug)]
pub(super) struct ReadSecrets {
    password: Option<Secret>,
    key: Option<Secret>,
    passphrase: Option<Secret>,
    signed_by: Option<Secret>,
}

impl ReadSecrets {
    /// `None` if the job has none of them.
    pub fn read(read: &mut Section) -> Option<Self> {
        let password = read.parse_path(ReadKeys::PASSWORD, endpoint::secret);
        let mut section = read.section(ReadKeys::DECRYPT);
        let key = section.parse_path(DecryptKeys::KEY, endpoint::key_text);
        let passphrase = section.parse_path(DecryptKeys::PASSPHRASE, endpoint::secret);
        let signed_by = section.parse_path(DecryptKeys::SIGNED_BY, endpoint::key_text);
        Some(Self { password, key, passphrase, signed_by }).filter(|secrets| secrets.all().next().is_some())
    }

    pub fn all(&self) -> impl Iterator<Item = &Secret> {
        self.key.iter().chain(&self.passphrase).chain(&self.password).chain(&self.signed_by)
    }

    /// Without those that cannot be revealed here.
    pub fn at_hand(self) -> Self {
        let at_hand =
            |secret: Option<Secret>| secret.filter(|own| !matches!(own, Secret::Command(_)) && own.reveal().is_ok());
        let [password, key, passphrase, signed_by] =
            [self.password, self.key, self.passphrase, self.signed_by].map(at_hand);
        Self { password, key, passphrase, signed_by }
    }

    pub fn revealed_in(&self, options: &ReadOptions) -> store::Result<ReadOptions> {
        let reveal = |secret: &Option<Secret>| secret.as_ref().map(Secret::reveal).transpose();
        let decrypt = match (reveal(&self.key)?, reveal(&self.passphrase)?, reveal(&self.signed_by)?) {
            (None, None, None) => None,
            (key, passphrase, signed_by) => Some(
                Decryption::new(key.as_deref(), passphrase, signed_by.as_deref())
                    .map_err(store::StoreError::refused)?,
            ),
        };
        let password = reveal(&self.password)?.map(Password);
        Ok(ReadOptions { decrypt: decrypt.map(Arc::new), password, ..options.clone() })
    }
}

/// Leaves `[columns]` and `schema` for the caller to add.
pub(super) fn read(section: &mut Section) -> ReadOptions {
    let defaults = ReadOptions::default();
    let quote = section.parse(ReadKeys::QUOTE, character).unwrap_or(defaults.quote);
    let escape = section.parse(ReadKeys::ESCAPE, character).flatten().filter(|escape| Some(*escape) != quote);
    let delimiter = section.parse(ReadKeys::DELIMITER, |text: String| match text.as_str() {
        "\\t" | "tab" => Ok("\t".to_owned()),
        _ if text.is_empty() || text.bytes().any(|byte| [Some(b'\n'), Some(b'\r'), quote, escape].contains(&Some(byte))) => {
            Err("it cannot be empty or have a line break, the quote or the escape in it; for one column per line, use format = \"text\"".to_owned())
        }
        _ => Ok(text),
    });
    let spelling = Spelling {
        decimal: section.get(ReadKeys::DECIMAL),
        thousands: section.parse(ReadKeys::THOUSANDS, |text: String| {
            if text.chars().count() > 1 || text.contains(|letter: char| letter.is_ascii_alphanumeric()) {
                Err("it must be one mark; write \",\", \".\", \" \" or \"\" for none".to_owned())
            } else {
                Ok(text)
            }
        }),
        date_format: section.parse(ReadKeys::DATE_FORMAT, |text: String| text.parse()),
        locale: section.parse(ReadKeys::LOCALE, |text: String| text.parse().map(std::sync::Arc::new)),
        null_values: section.parse(ReadKeys::NULL_VALUES, units::strings),
    };
    if spelling.decimal.is_some_and(|mark| Some(mark.text()) == spelling.thousands.as_deref()) {
        section.complain("thousands", "`thousands` and `decimal` are the same mark; change one of them");
    }
    ReadOptions {
        format: section.get(ReadKeys::FORMAT),
        member: section.parse(ReadKeys::MEMBER, |text: String| whole_regex(&text)),
        skip_members: section.parse(ReadKeys::SKIP_MEMBERS, |text: String| whole_regex(&text)),
        max_unpacked: section.parse(ReadKeys::MAX_UNPACKED, units::size),
        encoding: section.parse(ReadKeys::ENCODING, units::encoding).unwrap_or(defaults.encoding),
        header: section.parse(ReadKeys::HEADER, header).unwrap_or_default(),
        footer: section.parse(ReadKeys::SKIP_FOOTER, footer).unwrap_or_default(),
        skip_lines: section.parse(ReadKeys::SKIP_LINES, records::skip_lines),
        preamble: section.parse(ReadKeys::PREAMBLE, records::preamble).unwrap_or_default(),
        trailer: section.parse(ReadKeys::TRAILER, records::trailer),
        sheet: section.parse(ReadKeys::SHEET, sheet).unwrap_or_default(),
        range: section.parse(ReadKeys::RANGE, column_range),
        records: section.parse(ReadKeys::RECORDS, pointer),
        max_bad_rows: section.parse(ReadKeys::MAX_BAD_ROWS, max_bad_rows).unwrap_or_default(),
        rules: Rules {
            spelling,
            infer: section.get(ReadKeys::INFER).unwrap_or_default(),
            other_columns: section.get(ReadKeys::OTHER_COLUMNS).unwrap_or_default(),
            ..Rules::default()
        },
        delimiter,
        quote,
        escape,
        ..defaults
    }
}

fn character(text: String) -> Result<Option<u8>, String> {
    match text.as_bytes() {
        [] => Ok(None),
        &[byte] if byte.is_ascii_punctuation() => Ok(Some(byte)),
        _ => Err("it must be one ASCII punctuation character; write \"\" for none, and '\\' for a backslash".into()),
    }
}

fn header(value: Value) -> Result<Header, String> {
    if let Some(present) = value.as_bool() {
        return Ok(if present { Header::First } else { Header::None });
    }
    if let Some(table) = value.as_table() {
        let count =
            table.get("rows").and_then(Value::as_integer).filter(|count| table.len() == 1 && (1..=10).contains(count));
        return count
            .map(|count| Header::AboveData(count as usize))
            .ok_or("write { rows = 2 }, with up to 10 rows".into());
    }
    let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    let rows: Option<Vec<_>> =
        values.iter().map(|row| u64::try_from(row.as_integer()?).ok().filter(|row| *row > 0)).collect();
    let rows = rows.filter(|rows| !rows.is_empty() && rows.is_sorted_by(|first, second| first < second));
    rows.map(Header::Rows).ok_or_else(|| {
        "this is no header row; write true, false, a row counted from 1, or rising rows such as [2, 3]".into()
    })
}

fn footer(value: Value) -> Result<Footer, String> {
    match value.as_integer().and_then(|rows| usize::try_from(rows).ok()) {
        _ if value.as_str() == Some("totals") => Ok(Footer::Totals),
        Some(rows) if rows <= MOST_FOOTER_ROWS => Ok(Footer::Rows(rows)),
        _ => Err(format!("this is no footer; write \"totals\", or a number of rows up to {MOST_FOOTER_ROWS}")),
    }
}

fn sheet(value: Value) -> Result<Sheet, String> {
    match (&value, value.as_table().filter(|table| table.len() == 1).and_then(|table| table.get("match")?.as_str())) {
        (Value::String(name), _) => Ok(Sheet::Named(name.clone())),
        (&Value::Integer(position @ 1..), _) => Ok(Sheet::Position(position as usize)),
        (_, Some(regex)) => whole_regex(regex).map(Sheet::Matching),
        _ => Err("this names no sheet; write its name, its position counted from 1, or { match = 'regex' }".into()),
    }
}

fn column_range(text: String) -> Result<RangeInclusive<usize>, String> {
    let column = |letters: &str| {
        let number = |sum: usize, letter: u8| {
            letter.is_ascii_alphabetic().then(|| sum.saturating_mul(26).saturating_add(usize::from(letter & 0x1f)))
        };
        letters.trim().bytes().try_fold(0, number)?.checked_sub(1).filter(|column| *column < limits::COLUMNS)
    };
    let (first, last) = text.split_once(':').unwrap_or((&text, &text));
    let range = column(first).zip(column(last)).map(|(first, last)| first..=last).filter(|range| !range.is_empty());
    range.ok_or_else(|| {
        format!("`{text}` is not a range of columns; write one such as \"B:D\", and set the first row with `header`")
    })
}

fn pointer(text: String) -> Result<Vec<String>, String> {
    if !text.is_empty() && !text.starts_with('/') {
        return Err(format!(
            "a path to the records starts with a slash; write \"/{}\"",
            text.trim_start_matches(['$', '.']).replace('.', "/")
        ));
    }
    Ok(text.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
}

fn max_bad_rows(value: Value) -> Result<MaxBadRows, String> {
    let count = value.as_integer().and_then(|count| count.try_into().ok()).map(MaxBadRows::Count);
    let percent = value
        .as_str()
        .and_then(|text| text.strip_suffix('%')?.trim().parse().ok())
        .filter(|percent| (0.0..=100.0).contains(percent));
    count
        .or(percent.map(MaxBadRows::Percent))
        .ok_or_else(|| "this is neither a count nor a share; write one such as 10 or \"1%\"".into())
}
