//! Passes a file's records on to the CPU pool, as objects or as arrays, whichever the first one is.

use std::ops::Range;
use std::sync::Arc;

use super::arrays;
use super::columns::ObjectColumns;
use super::explain::explain;
use super::non_finite::Nans;
use crate::decode::chunks::Chunk;
use crate::decode::feed::Feed;
use crate::decode::grid::{Place, Row};
use crate::decode::sift::Sifter;
use crate::decode::table::{Contents, Table};
use crate::decode::text::check_utf8;
use crate::decode::{ReadOptions, Reject, Result, Stop, limits};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::json::{Error, Scanner};

/// Each record's line, and its place in a chunk.
type Places = Vec<(u64, Range<usize>)>;

/// Each is made only once the one before has been converted.
type Tables = Box<dyn Iterator<Item = Result<Table>>>;

#[derive(Clone, Default)]
enum Kind {
    #[default]
    Unknown,
    Objects,
    Arrays(Arc<Sifter>),
}

#[derive(Default)]
pub(super) struct Records {
    kind: Kind,
    pub nans: Arc<Nans>,
}

impl Records {
    /// Queues a chunk, in which `find` gives the records. The first one with records must have the whole header of
    /// arrays, and the last one their whole footer.
    pub fn push(
        &mut self,
        chunk: Chunk,
        is_last: bool,
        find: impl Fn(&Chunk) -> Places + Send + 'static,
        feed: &mut Feed,
    ) -> Result<()> {
        let (place, mut above) = (Place { first: matches!(self.kind, Kind::Unknown), last: is_last, first_line: 0 }, 0);
        if place.first {
            check_utf8(&chunk.text, chunk.first_line)?;
            let mut places = find(&chunk);
            self.kind = match places.first() {
                None => return Ok(()),
                Some((_, first)) if !arrays::is_row(&chunk.text[first.clone()]) => Kind::Objects,
                Some(_) => {
                    let mut text = chunk.text.clone();
                    Nans::default().replace(&mut text, &mut places);
                    let (sifter, count) = arrays::header(&text, &places, feed)?;
                    above = count;
                    Kind::Arrays(Arc::new(sifter))
                }
            };
        }
        let (kind, nans) = (self.kind.clone(), self.nans.clone());
        feed.push(chunk.text.len(), move || -> Tables {
            if let Err(error) = check_utf8(&chunk.text, chunk.first_line) {
                return Box::new(std::iter::once(Err(error)));
            }
            let (mut places, mut text) = (find(&chunk), chunk.text);
            nans.replace(&mut text, &mut places);
            match kind {
                Kind::Arrays(sifter) => array_tables(text, places.split_off(above), sifter, place),
                _ => object_tables(text, places),
            }
        })
    }
}

/// So many records hold any header, and any footer.
pub(super) fn edge_records(options: &ReadOptions) -> usize {
    64 + options.footer.rows()
}

/// Usually one table; more if short arrays below a wide header would make one huge. The first takes the odd rows, so
/// that the last has the whole footer.
fn array_tables(mut text: Vec<u8>, places: Places, sifter: Arc<Sifter>, place: Place) -> Tables {
    let width = sifter.names.len();
    let rows = (limits::BATCH_CELLS / width.max(1)).max(edge_records(&sifter.options));
    let count = places.len().div_ceil(rows).max(1);
    Box::new((1..=count).map(move |number| {
        let end = places.len() - (count - number) * rows;
        let own = if number == count { std::mem::take(&mut text) } else { text.clone() };
        let grid = arrays::grid(own, &places[end.saturating_sub(rows)..end], width)?;
        let first_line = grid.rows.first().map_or(0, |row| row.line);
        sifter.table(grid, Place { first: place.first && number == 1, last: place.last && number == count, first_line })
    }))
}

/// Usually one table; more if the records have so many different keys that one would be huge.
fn object_tables(mut text: Vec<u8>, places: Places) -> Tables {
    let mut places = places.into_iter();
    Box::new(std::iter::from_fn(move || (places.len() > 0).then(|| object_table(&mut text, &mut places))))
}

fn object_table(text: &mut Vec<u8>, records: &mut impl ExactSizeIterator<Item = (u64, Range<usize>)>) -> Result<Table> {
    let mut objects = ObjectColumns::records(text.len(), records.len());
    let (mut rows, mut rejects) = (Vec::with_capacity(records.len()), Vec::new());
    while rows.len() * objects.width() < limits::BATCH_CELLS
        && let Some((line, raw)) = records.next()
    {
        let record = &text[raw.clone()];
        match objects.push(&mut Scanner::new(&text[..raw.end], raw.start)) {
            Ok(()) => rows.push(Row { line, raw: raw.start as u32..raw.end as u32 }),
            Err(Error::TooDeep) => return Err(Stop::Unreadable(explain(Error::TooDeep, text).at_line(line))),
            Err(error) => {
                let reason = match record.trim_ascii_start().first() {
                    Some(b'{') => explain(error, &text[..raw.end]),
                    Some(b'[') => Diagnostic::new(Code::InvalidJson, "the record is an array, not an object")
                        .advise("if it holds the records, set [read] format = \"json\""),
                    _ => Diagnostic::new(Code::InvalidJson, "the record is not a JSON object"),
                };
                let record = String::from_utf8_lossy(record).into_owned();
                rejects.push(Reject { line, record, ..Reject::because(reason) });
            }
        }
        limits::check_columns(objects.width())?;
    }
    let (names, mut grid) = objects.finish(if records.len() == 0 { std::mem::take(text) } else { text.clone() });
    (grid.rows, grid.rejects) = (rows, rejects);
    Ok(Table::new(Arc::new(names), Contents::Grid(grid)))
}
