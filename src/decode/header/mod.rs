//! Finds the header among the first rows of a delimited file or a sheet.

mod likeness;
mod titles;

use super::feed::Feed;
use super::grid::Cell;
use super::text::is_error_message;
use super::{Header, Result, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Spelling, UniqueNames};
use crate::values::counted;

/// How many rows below the header are looked at.
pub(super) const LOOK_AHEAD: usize = 30;

/// A row that is not blank.
pub(super) struct HeadRow {
    /// Counted from 1, blank rows included.
    pub number: u64,
    pub cells: Vec<Cell>,
}

pub(super) struct Head {
    pub text: Vec<u8>,
    pub rows: Vec<HeadRow>,
}

/// The rows that hold the names, as indexes into the head, and the first row of data.
pub(super) struct Layout {
    pub header: Vec<usize>,
    pub data: usize,
}

/// Whether these rows are enough to find the header in.
pub(super) fn has_enough(header: &Header, rows: &[HeadRow]) -> bool {
    let last_header_row = if let Header::Rows(numbers) = header { numbers.last().copied().unwrap_or(0) } else { 0 };
    rows.len() >= LOOK_AHEAD && rows[rows.len() - LOOK_AHEAD].number > last_header_row
}

impl Head {
    pub fn cell(&self, row: usize, column: usize) -> &[u8] {
        self.rows[row].cells.get(column).map_or(&[], |cell| self.text[cell.span()].trim_ascii())
    }

    /// The number of columns up to the row's last value.
    pub fn extent(&self, row: usize) -> usize {
        (0..self.rows[row].cells.len())
            .rfind(|column| !self.cell(row, *column).is_empty())
            .map_or(0, |column| column + 1)
    }

    pub fn filled(&self, row: usize) -> usize {
        (0..self.rows[row].cells.len()).filter(|column| !self.cell(row, *column).is_empty()).count()
    }

    pub fn widest(&self, from: usize) -> usize {
        (from..self.rows.len()).map(|row| self.extent(row)).max().unwrap_or(0)
    }

    fn follows_blank_row(&self, row: usize) -> bool {
        row > 0 && self.rows[row].number > self.rows[row - 1].number + 1
    }

    pub fn layout(&self, is_sheet: bool, feed: &mut Feed) -> Result<Layout> {
        let options = feed.options();
        let spelling = &options.rules.spelling;
        let row = match &options.header {
            Header::None => return Ok(Layout { header: Vec::new(), data: 0 }),
            Header::Rows(numbers) => {
                let find = |number: &u64| {
                    let found = self.rows.iter().position(|row| row.number == *number);
                    found.ok_or_else(|| {
                        unreadable(Code::Header, format!("row {number}, which [read] header names, is empty"), "")
                    })
                };
                let header = numbers.iter().map(find).collect::<Result<Vec<_>>>()?;
                self.check_joined(&header, spelling)?;
                return Ok(Layout { data: header.last().map_or(0, |last| last + 1), header });
            }
            Header::AboveData(count) => {
                let first = self.below_titles(spelling).0;
                let data =
                    (first + 1..=first + count).find(|row| self.is_data(*row, spelling) || *row == self.rows.len());
                let data = data.filter(|data| data >= count && *data <= self.rows.len()).ok_or_else(|| {
                    unreadable(
                        Code::Header,
                        format!("no row of numbers or dates follows {} of names", counted(*count, "row")),
                        "set [read] header to their numbers, as in [2, 3]",
                    )
                })?;
                feed.detected().header_row.get_or_insert(self.rows[data - 1].number);
                return Ok(Layout { header: (data - count..data).collect(), data });
            }
            Header::First => self.below_titles(spelling).0,
            Header::Detect => self.detect(is_sheet, feed)?,
        };
        let number = self.rows[row].number;
        feed.detected().header_row.get_or_insert(number);
        if row > 0 {
            feed.info(Diagnostic::new(
                Code::TitleRows,
                format!("skipped {} above the header in row {number}", counted(row, "title row")),
            ));
        }
        Ok(Layout { header: vec![row], data: row + 1 })
    }

    /// One title more or fewer moves the names away from the rows that the job has numbered.
    fn check_joined(&self, header: &[usize], spelling: &Spelling) -> Result<()> {
        let [first, .., last] = *header else { return Ok(()) };
        let has_names_below = self.filled(first) < self.filled(last)
            && self.first_of_two_header_rows(last, spelling).is_some_and(|found| found == (last, true));
        let what = match self.is_data(last, spelling) {
            true => format!("row {}, which [read] header names, looks like data", self.rows[last].number),
            false if has_names_below => format!("row {} looks like column names", self.rows[last + 1].number),
            false => return Ok(()),
        };
        let count = header.len();
        Err(unreadable(
            Code::Header,
            what,
            format!("if the titles differ from file to file, set [read] header = {{ rows = {count} }}"),
        ))
    }

    fn detect(&self, is_sheet: bool, feed: &mut Feed) -> Result<usize> {
        let spelling = &feed.options().rules.spelling;
        let (row, proven) = self.below_titles(spelling);
        let number = self.rows[row].number;
        if !proven && !is_sheet {
            return Err(unreadable(
                Code::Header,
                format!(
                    "row {} has one field and the rows below have two, so it is either a title or the header of one \
                     column",
                    self.rows[0].number
                ),
                "set [read] header to the header's row, or set delimiter",
            ));
        }
        let no_header = |problem: Diagnostic| {
            let remedy =
                format!("set [read] header = false if there is no header, or header = {number} if that row is it");
            Err(problem.advise(remedy).suggest("header", false).into())
        };
        let like_data = format!("row {number} looks like data rather than column names");
        if self.is_data(row, spelling) {
            return no_header(Diagnostic::new(Code::Header, like_data));
        }
        if self.rows.len() == 1 && self.extent(0) == 1 && is_error_message(self.cell(0, 0)) {
            let word = |line: &str| format!("its only line, {line}, is a message, not data");
            let problem = Diagnostic::about(Code::Header, self.cell(0, 0), word);
            return Err(problem.advise("if it is a column's name, set [read] header = true").into());
        }
        // Names that the job knows are names, whatever they look like.
        let is_known = |column| feed.plan().knows(&String::from_utf8_lossy(self.cell(row, column)));
        if let Some(column) = self.value_among_names(row, spelling).filter(|column| !is_known(*column)) {
            let word = |value: &str| format!("{like_data}, as {value} is like the values below it");
            return no_header(Diagnostic::about(Code::Header, self.cell(row, column), word));
        }
        let is_all_known = (0..self.extent(row)).all(is_known);
        if let Some((first, is_likely)) = self.first_of_two_header_rows(row, spelling).filter(|_| !is_all_known) {
            let [first, second] = [first, first + 1].map(|row| self.rows[row].number);
            let remedy = format!("set [read] header = [{first}, {second}] to join them, or header to one of the two");
            let problem =
                |cause| Diagnostic::new(Code::Header, cause).advise(remedy).suggest("header", [first, second]);
            if is_likely {
                return Err(problem(format!("rows {first} and {second} both look like column names")).into());
            }
            feed.warn(problem(format!("row {second} is read as data, but it has text where numbers or dates follow")));
        }
        Ok(row)
    }

    /// The names of `width` columns. `cell` gives a header row's text in a column.
    pub fn names<'a>(
        &'a self,
        layout: &Layout,
        width: usize,
        feed: &Feed,
        cell: impl Fn(usize, usize) -> &'a [u8],
    ) -> Result<Vec<String>> {
        super::limits::check_columns(width)?;
        let name = |column| {
            let mut parts: Vec<_> =
                layout.header.iter().map(|row| cell(*row, column)).filter(|part| !part.is_empty()).collect();
            // A cell that is merged across the header's rows counts once.
            parts.dedup_by(|first, second| std::ptr::eq(*first, *second));
            String::from_utf8_lossy(&parts.join(&b' ')).into_owned()
        };
        let written: Vec<_> = (0..width).map(name).collect();
        let names = UniqueNames::for_header(written.iter().map(String::as_str));
        if !matches!(feed.options().header, Header::First | Header::None) && feed.plan().knows_none_of(&names) {
            return Err(unreadable(
                Code::Header,
                format!(
                    "row {} names none of the job's columns, so it may be data or in another [read] encoding",
                    self.rows[layout.data - 1].number
                ),
                "set [read] header = true if it is the header",
            ));
        }
        Ok(feed.plan().rename_by_position(names))
    }
}
