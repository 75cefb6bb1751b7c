//! Finds the header among the first rows of a delimited file or a sheet.

mod likeness;
mod titles;

use std::ops::Range;
use std::sync::Arc;

use super::feed::Feed;
use super::head::Head;
use super::text::is_error_message;
use super::{Header, Result, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::UniqueNames;
use crate::values::counted;
use likeness::Candidate;

/// The rows that hold the names, as indexes into the head, and the first row of data.
pub(super) struct Layout {
    pub header: Vec<usize>,
    pub data: usize,
}

/// A table's columns.
pub(super) struct Heading {
    pub names: Vec<String>,
    /// How many of the first have no name.
    pub unnamed: usize,
    /// The cells of the header's last row, or none.
    pub cells: Vec<Vec<u8>>,
}

impl Layout {
    pub fn find(head: &Arc<Head>, is_sheet: bool, feed: &mut Feed) -> Result<Self> {
        let row = match &feed.options().header {
            Header::None => return Ok(Self { header: Vec::new(), data: 0 }),
            Header::Rows(numbers) => return Self::numbered(head, numbers),
            Header::AboveData(count) => {
                let layout = Self::above_data(head, below_titles(head, feed)?.0, *count)?;
                feed.detected().header_row.get_or_insert(head.rows[layout.data - 1].number);
                return Ok(layout);
            }
            Header::First => below_titles(head, feed)?.0,
            Header::Detect => detect(head, is_sheet, feed)?,
        };
        let number = head.rows[row].number;
        feed.detected().header_row.get_or_insert(number);
        if row > 0 {
            let cause = format!("skipped {} above the header in row {number}", counted(row, "title row"));
            feed.info(Diagnostic::new(Code::TitleRows, cause));
        }
        Ok(Self { header: vec![row], data: row + 1 })
    }

    fn numbered(head: &Arc<Head>, numbers: &[u64]) -> Result<Self> {
        let find = |number: &u64| {
            let found = head.rows.iter().position(|row| row.number == *number);
            found.ok_or_else(|| {
                unreadable(Code::Header, format!("row {number}, which [read] header names, is empty"), "")
            })
        };
        let header = numbers.iter().map(find).collect::<Result<Vec<_>>>()?;
        // One title more or fewer moves the names away from the rows that the job has numbered.
        if let [first, .., last] = header[..] {
            let cause = match Candidate::new(head, last).is_data() {
                true => Some(format!("row {}, which [read] header names, looks like data", head.rows[last].number)),
                false => (head.filled(first) < head.filled(last) && end_of_names(head, last) > last + 1)
                    .then(|| format!("row {} looks like column names", head.rows[last + 1].number)),
            };
            if let Some(cause) = cause {
                let count = header.len();
                let remedy =
                    format!("if the titles differ from file to file, set [read] header = {{ rows = {count} }}");
                let problem = Diagnostic::new(Code::Header, cause).advise(remedy);
                return Err(problem.suggest("header", serde_json::json!({ "rows": count })).into());
            }
        }
        Ok(Self { data: header.last().map_or(0, |last| last + 1), header })
    }

    fn above_data(head: &Arc<Head>, first: usize, count: usize) -> Result<Self> {
        let is_data = |row: &usize| *row == head.rows.len() || Candidate::new(head, *row).is_data();
        let data = (first + 1..=(first + count).min(head.rows.len())).find(is_data).filter(|data| *data >= count);
        let data = data.ok_or_else(|| {
            let cause = format!("no row of numbers or dates follows {} of names", counted(count, "row"));
            unreadable(Code::Header, cause, "set [read] header to their numbers, as in [2, 3]")
        })?;
        Ok(Self { header: (data - count..data).collect(), data })
    }

    /// Of `width` columns. `cell` gives a header row's text in a column.
    pub fn heading<'a>(
        &self,
        head: &Head,
        width: usize,
        feed: &Feed,
        cell: impl Fn(usize, usize) -> &'a [u8],
    ) -> Result<Heading> {
        super::limits::check_columns(width)?;
        let name = |column| {
            let mut parts: Vec<_> =
                self.header.iter().map(|row| cell(*row, column)).filter(|part| !part.is_empty()).collect();
            // A cell that is merged across the header's rows counts once.
            parts.dedup_by(|first, second| std::ptr::eq(*first, *second));
            String::from_utf8_lossy(&parts.join(&b' ')).into_owned()
        };
        let written: Vec<_> = (0..width).map(name).collect();
        let names = UniqueNames::for_header(written.iter().map(String::as_str));
        if !matches!(feed.options().header, Header::First | Header::None) && feed.plan().knows_none_of(&names) {
            let number = head.rows[self.data - 1].number;
            let cause = format!(
                "row {number} names none of the job's columns, so it may be data or in another [read] encoding"
            );
            let problem = Diagnostic::new(Code::Header, cause).advise("set [read] header = true if it is the header");
            return Err(problem.suggest("header", true).into());
        }
        let cells = self.header.last().map(|row| (0..width).map(|column| cell(*row, column).to_vec()).collect());
        Ok(Heading {
            names: feed.plan().rename_by_position(names),
            unnamed: written.iter().position(|name| !name.is_empty()).unwrap_or(0),
            cells: cells.unwrap_or_default(),
        })
    }
}

/// Refuses to pass over rows that look like records.
fn below_titles(head: &Arc<Head>, feed: &Feed) -> Result<(usize, bool)> {
    let (row, is_proven) = titles::first_below(head);
    let (row, is_proven) = known_names(head, row, feed).map_or((row, is_proven), |known| (known, true));
    let Some(table) = titles::table_above(head, row) else { return Ok((row, is_proven)) };
    // The job may be dropping the second table.
    if feed.options().footer.rows() >= head.rows.len() - row {
        return Ok((table.start, true));
    }
    let [first, last, number] = [table.start, table.end - 1, row].map(|row| head.rows[row].number);
    let cause = format!("rows {first} to {last} look like a table of their own, above the header in row {number}");
    let remedy = format!(
        "set [read] header = {number} to leave them out, or header = {first} and skip_footer to the number of rows \
         below them"
    );
    Err(Diagnostic::new(Code::Header, cause).advise(remedy).suggest("header", number).into())
}

/// The row that has the job's own names, if `likeliest` has none of them and only rows without records lie between.
fn known_names(head: &Head, likeliest: usize, feed: &Feed) -> Option<usize> {
    let known = |row| {
        (0..head.extent(row))
            .filter(|column| feed.plan().knows(&String::from_utf8_lossy(head.cell(row, *column))))
            .count()
    };
    if feed.options().header == Header::First || known(likeliest) > 0 {
        return None;
    }
    let is_header = |row: &usize| known(*row) > 1 && known(*row) == head.filled(*row);
    (0..head.rows.len().min(likeliest + 4)).find(is_header)
}

fn detect(head: &Arc<Head>, is_sheet: bool, feed: &mut Feed) -> Result<usize> {
    let (row, is_proven) = below_titles(head, feed)?;
    let (own, number) = (Candidate::new(head, row), head.rows[row].number);
    let problem = |cause: String| Diagnostic::new(Code::Header, cause);
    if let Some(names) = names_below(head, row).filter(|_| own.fit.typed > own.years) {
        let names = head.rows[names].number;
        let cause = format!("row {number} has numbers or dates, and row {names} looks like column names");
        let remedy =
            format!("set [read] header = {names} if they are, or header = [{number}, {names}] to join the rows");
        return Err(problem(cause).advise(remedy).suggest("header", names).into());
    }
    if !is_proven && !is_sheet {
        let cause = format!(
            "row {} has one field and the rows below have two, so it is either a title or the header of one column",
            head.rows[0].number
        );
        let problem = problem(cause).advise("set [read] header to the header's row, or set delimiter");
        return Err(if own.fit.typed == 0 { problem.suggest("header", number) } else { problem }.into());
    }
    let no_header = |problem: Diagnostic| {
        let problem = problem
            .advise(format!("set [read] header = false if there is no header, or header = {number} if that row is it"));
        Err(if own.is_series() { problem.suggest("header", number) } else { problem.suggest("header", false) }.into())
    };
    let like_data = format!("row {number} looks like data rather than column names");
    if own.is_data() {
        return no_header(problem(like_data));
    }
    if head.rows.len() == 1 && head.extent(0) == 1 && is_error_message(head.cell(0, 0)) {
        let word = |line: &str| format!("its only line, {line}, is a message, not data");
        let problem = Diagnostic::about(Code::Header, head.cell(0, 0), word);
        return Err(problem.advise("if it is a column's name, set [read] header = true").into());
    }
    // Names that the job knows are names, whatever they look like.
    let is_known = |column| feed.plan().knows(&String::from_utf8_lossy(head.cell(row, column)));
    if let Some(column) = own.value_among_names(head, row).filter(|column| !is_known(*column)) {
        let word = |value: &str| format!("{like_data}, as {value} is like the values below it");
        return no_header(Diagnostic::about(Code::Header, head.cell(row, column), word));
    }
    if may_be_title(head, row, &own) && !(0..head.extent(row)).all(is_known) {
        let next = head.rows[row + 1].number;
        let cause = format!("either row {number} or row {next} may have the column names");
        let remedy = format!("set [read] header = {next} if row {number} is a title, or else header = {number}");
        return Err(problem(cause).advise(remedy).suggest("header", next).into());
    }
    let rows = rows_of_names(head, row, &own);
    if rows.len() > 1 && !(0..head.extent(row)).all(is_known) {
        let numbers: Vec<_> = rows.map(|row| head.rows[row].number).collect();
        let cause = format!("rows {} to {} each look like column names", numbers[0], numbers[numbers.len() - 1]);
        let remedy = format!("set [read] header = {numbers:?} to join them, or header to one of them");
        return Err(problem(cause).advise(remedy).suggest("header", numbers).into());
    }
    Ok(row)
}

/// Whether the row below could as well be the header. It has no numbers or dates, and either it is wider, or it stands
/// apart and is unlike the records.
fn may_be_title(head: &Arc<Head>, row: usize, own: &Candidate) -> bool {
    if row + 2 >= head.rows.len() || head.has_typed_cell(row + 1) || head.follows_blank_row(row + 2) {
        return false;
    }
    let next = Candidate::new(head, row + 1);
    let is_wider = own.fit.naming == 0 && own.fit.sure_gaps > 0 && head.extent(row) < next.fit.filled;
    let has_one_shape =
        || (0..next.values.len()).all(|column| next.below.is_typed(column) || next.below.has_one_shape(column));
    let is_unlike = !next.below.has_like_text(&next.values) && (next.fit.naming > 0 || has_one_shape());
    !next.has_spans()
        && !next.below.has_like_code(&next.values)
        && (is_wider || head.follows_blank_row(row + 1) && is_unlike)
}

/// The header, if `first` is a control record or a title as wide as the table.
fn names_below(head: &Arc<Head>, first: usize) -> Option<usize> {
    let row = (first + 1..head.rows.len()).find(|row| !head.has_typed_cell(*row) && head.filled(*row) > 1)?;
    let own = Candidate::new(head, row);
    let has_records_above = (first + 1..row).any(|above| own.below.fit(&head.values(above)).is_perfect());
    let is_like_record = own.below.has_like_text(&own.values) && has_records_above;
    (own.is_names() && !own.has_spans() && !is_like_record && row - first < 10).then_some(row)
}

/// With the header: group names above it, and names or units below it.
fn rows_of_names(head: &Arc<Head>, header: usize, own: &Candidate) -> Range<usize> {
    let mut names = foldhash::HashSet::default();
    let has_repeats = own.values.iter().any(|value| value.is_filled() && !names.insert(value.text));
    let has_groups = header > 0 && has_repeats && head.filled(header - 1) > 1 && !head.follows_blank_row(header);
    header - usize::from(has_groups)..end_of_names(head, header)
}

/// The first row below `header` that has no more names. A record may have words for its numbers too.
fn end_of_names(head: &Arc<Head>, header: usize) -> usize {
    let untyped = (header + 1..head.rows.len()).take_while(|row| !head.has_typed_cell(*row)).take(5);
    let rows: Vec<_> = untyped.map(|row| Candidate::new(head, row)).take_while(Candidate::is_names).collect();
    let has_names = |row: &Candidate| {
        let is_unit = row.fit.filled == 1 && (0..row.values.len() - 1).any(|column| row.below.is_mostly_filled(column));
        let is_like_record = || row.below.has_like_text(&row.values) && !row.has_spans();
        let may_be_names = row.fit.naming > 1 && !row.below.has_like_code(&row.values);
        is_unit || may_be_names && (Candidate::new(head, header).has_spans() || !is_like_record())
    };
    header + 1 + if rows.iter().any(has_names) { rows.len() } else { 0 }
}
