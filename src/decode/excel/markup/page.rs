//! Which of a page's tables are data, and whether the page is a report at all.

use super::html::{Page, Table};
use super::sheets::Sheet;
use crate::decode::Result;
use crate::decode::impostor::speaks_of_failure;
use crate::diagnostic::{Code, Diagnostic};

/// No message has a table of so many rows.
const MANY_ROWS: usize = 10;

fn not_data(what: &str) -> Diagnostic {
    Diagnostic::new(Code::WrongFormat, format!("it is an HTML page {what}"))
        .advise("the sender's export or download probably failed")
}

fn is_data(table: &Table) -> bool {
    !table.is_layout && (table.full_rows > 1 || table.has_heading || table.rows >= MANY_ROWS)
}

/// One column of codes or names, where a message would have sentences.
fn is_short_list(table: &Table) -> bool {
    !table.is_layout && table.rows > 2 && table.sheet.cells().all(|(.., text)| text.split_whitespace().count() <= 2)
}

/// Each table as a sheet, of which those with data are visible; and why the job must name one, if it must.
pub(super) fn sheets(page: Page, knows: &dyn Fn(&str) -> bool) -> Result<(Vec<Sheet>, Option<Diagnostic>)> {
    let mut tables: Vec<_> = page.tables.into_iter().filter(|table| table.rows > 0).collect();
    if page.asks_for_password {
        return Err(not_data("that asks for a login, not data").into());
    } else if tables.is_empty() {
        return Err(not_data("without a table, not data").into());
    }
    let is_known = |table: &Table| 2 * first_row(table).iter().filter(|name| knows(name)).count() > table.width;
    let (mut width, is_alone) = (None, tables.len() == 1);
    for (number, table) in (1..).zip(&mut tables) {
        // The last page of a report may have a single row, in a table of its own.
        let goes_on = table.width > 1 && width == Some(table.width) && !table.is_layout;
        table.sheet.is_hidden = !(is_data(table) || (is_alone && is_short_list(table)) || goes_on || is_known(table));
        table.sheet.name = format!("Table {number}");
        width = if table.sheet.is_hidden { width } else { Some(table.width) };
    }
    let data: Vec<_> = tables.iter().filter(|table| !table.sheet.is_hidden).collect();
    let is_message = data.iter().all(|table| !is_known(table) && is_message(table, &page.prose));
    let doubt = match data[..] {
        _ if is_message => tables.iter().max_by_key(|table| (table.full_rows, table.rows)).map(|table| {
            let words = format!(", but if its table is the data, set [read] sheet = {:?}", table.sheet.name);
            not_data("that seems to be a message, not data").advise(words)
        }),
        [_] => None,
        _ => Some(several(&data)),
    };
    Ok((tables.into_iter().map(|table| table.sheet).collect(), doubt))
}

/// Error pages list a few details in two columns, or one row of them below headings.
fn is_message(table: &Table, prose: &str) -> bool {
    let prose_says_so = speaks_of_failure(prose.as_bytes());
    let has_status =
        matches!(prose.trim_start_matches("HTTP ").as_bytes(), [b'4' | b'5', b'0'..=b'3', b'0'..=b'9', b' ', ..])
            || prose.contains("Fatal error");
    let is_grid = table.width > 2 && table.full_rows > 2 && (table.has_heading || !prose_says_so);
    let is_large = (is_grid || table.rows >= MANY_ROWS) && !(has_status && prose_says_so);
    let is_list = table.has_heading && table.rows > 2;
    // In a list, a single word such as "failed" beside a key is a status, and `error_count` is a name.
    let may_be_message = |column: u32, text: &str| table.rows <= 2 || column == 0 || text.contains(' ');
    let cells_say_so = || {
        table
            .sheet
            .cells()
            .any(|((_, column), _, text)| may_be_message(column, text) && speaks_of_failure(text.as_bytes()))
    };
    !is_large && (prose_says_so || (!is_list && cells_say_so()))
}

/// The first row that is as wide as any.
fn first_row(table: &Table) -> Vec<&str> {
    let cells: Vec<_> = table.sheet.cells().take(20 * table.width).collect();
    let row = cells.chunk_by(|one, next| one.0.0 == next.0.0).find(|row| row.len() == table.width);
    row.unwrap_or_default().iter().map(|(.., text)| *text).collect()
}

fn several(data: &[&Table]) -> Diagnostic {
    let names: Vec<_> = data.iter().map(|table| table.sheet.name.as_str()).collect();
    let cause = format!("the HTML page has {} tables, starting with {:?}", names.len(), &names[..names.len().min(5)]);
    let problem = Diagnostic::new(Code::Sheet, cause);
    if data.windows(2).all(|pair| first_row(pair[0]) == first_row(pair[1])) {
        let is_all = names.last() == Some(&format!("Table {}", names.len()).as_str());
        let pattern = if is_all { r"Table \d+".to_owned() } else { names.join("|") };
        let remedy = format!("set [read] sheet = {{ match = '{pattern}' }} to unite them");
        return problem.advise(remedy).suggest("sheet", serde_json::json!({ "match": pattern }));
    }
    let largest = data.iter().max_by_key(|table| table.rows * table.width).map_or("", |table| &table.sheet.name);
    let problem = problem.advise(format!("set [read] sheet = {largest:?} for the largest"));
    // Tables of one width may be the pages of one, of which no single one is the data.
    let may_be_pages = data.windows(2).any(|pair| pair[0].width == pair[1].width && !pair[1].has_heading);
    if may_be_pages { problem } else { problem.suggest("sheet", largest) }
}
