//! The end of a file, as the job describes it: its trailer, and a number of footer rows.

use crate::decode::grid::{Grid, Place};
use crate::decode::trailer::Stated;
use crate::decode::{ReadOptions, Result, unreadable};
use crate::diagnostic::Code;

/// Takes them from the last piece, and gives what the trailer states.
pub(super) fn take(grid: &mut Grid, place: Place, options: &ReadOptions) -> Result<Option<Stated>> {
    let stated = take_trailer(grid, options)?;
    if (0..options.footer.rows()).any(|_| pop_record(grid).is_none()) && !place.first {
        let cause = "the rows that [read] skip_footer drops are longer than 1 KiB each, which is the limit";
        return Err(unreadable(Code::Limit, cause, ""));
    }
    Ok(stated)
}

fn pop_record(grid: &mut Grid) -> Option<String> {
    if grid.rejects.last().map(|reject| reject.line) > grid.rows.last().map(|row| row.line) {
        return grid.rejects.pop().map(|reject| reject.record);
    }
    let last = grid.rows.len().checked_sub(1)?;
    let record = grid.record(last);
    grid.rows.pop();
    grid.malformed.pop_if(|(row, _)| *row == last);
    Some(record)
}

fn take_trailer(grid: &mut Grid, options: &ReadOptions) -> Result<Option<Stated>> {
    let Some(trailer) = &options.trailer else { return Ok(None) };
    let last = std::iter::from_fn(|| pop_record(grid)).find(|record| !record.trim().is_empty()).unwrap_or_default();
    Stated::in_line(&last, trailer).map(Some)
}
