//! What the first rows show about a file that does not split as it seems to.

use foldhash::HashSet;

use super::Dialect;
use super::detect::commas_could_be_in_values;
use crate::decode::body::Body;
use crate::decode::head::{Class, Head};
use crate::decode::header::Layout;
use crate::decode::{Plan, Result};
use crate::diagnostic::{Code, Diagnostic};

/// Delimiters that are too common in values, or too rare in files, to be detected.
const UNDETECTED: [&str; 7] = ["\x01", "\x1f", "^", "~", ":", "¦", "þ"];

/// Refuses a file whose rows, from `first` on, show the detected delimiter to be only part of the real one, or not it.
pub(super) fn check_delimiter(head: &Head, first: usize, dialect: &Dialect) -> Result<()> {
    let rows = first..head.rows.len();
    let delimiter = String::from_utf8_lossy(&dialect.delimiter);
    let is_one_column = head.extent(first) == 1;
    if is_one_column && rows.len() > 1 && dialect.quote == head.line(first).first().copied() {
        let has = |row, mark: u8| head.cell(row, 0).contains(&mark);
        let is_a_line = |mark: &u8| {
            let is_in_values = *mark == b',' && commas_could_be_in_values(head.cell(first, 0));
            !is_in_values && rows.clone().all(|row| has(row, *mark))
        };
        if b",;\t|".iter().any(is_a_line) {
            let cause = "each line is quoted as one cell, as a spreadsheet saves the lines that it did not split";
            let remedy = "have the file sent again as it was exported, or set [read] delimiter if it has one column";
            return Err(Diagnostic::new(Code::Quote, cause).advise(remedy).into());
        }
    }
    let line = |row| String::from_utf8_lossy(head.line(row));
    let names = line(first);
    let is_mark = |letter: char| {
        letter.is_ascii_punctuation() && !"\"'_".contains(letter)
            || UNDETECTED.iter().any(|mark| mark.starts_with(letter))
            || delimiter.contains(letter)
    };
    let has_seed = |run: &&str| match is_one_column {
        true => UNDETECTED.iter().any(|seed| run.contains(seed)),
        false => run.contains(&*delimiter),
    };
    // The shortest, since a name may start or end with punctuation.
    let Some(actual) = names.split(|letter| !is_mark(letter)).filter(has_seed).min_by_key(|run| run.len()) else {
        return Ok(());
    };
    let count = names.matches(actual).count();
    // Two commas in a row are an empty value, and `,$` is the start of an amount.
    let is_longer = actual.trim_matches(|letter| delimiter.contains(letter) && letter != '|').len()
        > usize::from(delimiter == "|")
        && (count > 1 || actual.chars().eq(actual.chars().rev()));
    if !(is_one_column || is_longer) {
        return Ok(());
    }
    let agreeing = rows.clone().filter(|row| line(*row).matches(actual).count() == count).count();
    let splits_rows = match is_one_column && actual.len() == 1 {
        true => agreeing == rows.len() && agreeing > 1,
        false => 4 * agreeing >= 3 * rows.len() && (agreeing > 1 || !is_one_column),
    };
    if splits_rows {
        let problem = Diagnostic::new(
            Code::Delimiter,
            format!("its fields seem to be separated by {actual:?}, which is never detected"),
        );
        return Err(problem
            .advise(format!("set [read] delimiter = {}", toml::Value::from(actual)))
            .suggest("delimiter", actual)
            .into());
    }
    Ok(())
}

/// Whether every row starts with a name that the header has no field for, as R writes them. The extra field might
/// also be an unnamed last column, or come from a comma in a value, so it takes more than the count.
pub(super) fn has_row_names(head: &Head, layout: &Layout, body: &Body, dialect: &Dialect, plan: &Plan) -> bool {
    let ([header], rows) = (&layout.header[..], layout.data..head.rows.len()) else { return false };
    let fields = head.rows[*header].cells.len();
    let has_one_more = !rows.is_empty()
        && rows.clone().all(|row| head.rows[row].cells.len() == fields + 1)
        && head.widest(layout.data) > fields;
    if !has_one_more || head.extent(*header) < fields {
        return false;
    }
    if plan.knows(&String::from_utf8_lossy(head.cell(*header, 0))) {
        return plan.knows("col1");
    }
    let names: HashSet<_> = rows.clone().map(|row| head.cell(row, 0)).filter(|name| !name.is_empty()).collect();
    let is_quoted = |row| dialect.quote.is_some() && head.line(row).first().copied() == dialect.quote;
    // R quotes the names and no numbers, where other writers quote all or nothing.
    let has_bare_end = |row| head.line(row).last().copied() != dialect.quote;
    let is_numbered =
        rows.clone().zip(1..).all(|(row, number): (_, u32)| head.cell(row, 0) == number.to_string().as_bytes());
    let is_as_r_writes = (*header..rows.end).all(is_quoted)
        && !has_bare_end(*header)
        && (is_numbered
            || rows.clone().any(has_bare_end)
            || body.class(fields) == Some(Class::Text) && (1..fields).any(|column| body.is_typed(column)));
    let may_have_decimal_commas =
        dialect.delimiter == b"," && (1..=fields).all(|column| body.values(column).all(|value| !value.contains(&b'.')));
    let is_matrix = fields > 1
        && rows.len() > 1
        && body.class(0) == Some(Class::Text)
        && (1..=fields).all(|column| body.class(column) == Some(Class::Number))
        && !may_have_decimal_commas;
    names.len() == rows.len() && (is_as_r_writes || is_matrix)
}
