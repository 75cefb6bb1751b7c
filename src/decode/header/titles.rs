//! Where the title rows end.

use std::ops::Range;
use std::sync::Arc;

use super::likeness::Candidate;
use crate::decode::head::{Class, Head};

/// So many rows of one width are a table, unless they have captions.
const MOST_PLAIN_TITLES: usize = 12;

fn has_caption(head: &Head, row: usize) -> bool {
    // A caption has its value beside it, where some headers have a colon after every name.
    let first = head.classes(row).iter().position(|class| *class != Class::Blank).unwrap_or(0);
    let ends_in_colon = |column| head.cell(row, column).ends_with(b":");
    (ends_in_colon(first) && !ends_in_colon(first + 1)) || head.cell(row, first).starts_with(b"#")
}

/// The first row below the title rows, and whether anything but their narrowness says that they are titles.
pub(super) fn first_below(head: &Arc<Head>) -> (usize, bool) {
    let (mut header, mut is_proven) = below_narrow_titles(head);
    let is_comment = |row| head.cell(row, 0).starts_with(b"# ");
    let mut is_apart = false;
    for row in header + 1..head.rows.len().saturating_sub(1) {
        // A title of its own may stand between the blank row and the header.
        is_apart = head.follows_blank_row(row) || is_comment(row - 1) || is_apart && head.filled(row - 1) == 1;
        if (is_apart || has_caption(head, header)) && !is_comment(row) && heads_another_table(head, header, row) {
            (header, is_proven) = (row, true);
        }
    }
    (header, is_proven)
}

/// Whether `row` has the names of a table to which the rows from `first` on do not belong.
fn heads_another_table(head: &Arc<Head>, first: usize, row: usize) -> bool {
    if head.has_typed_cell(row) || has_caption(head, row) {
        return false;
    }
    let own = Candidate::new(head, row);
    // A row above that shares its numbers or dates with the table is data, and one that has its names is its header.
    let is_like_table = |above: usize| {
        let fit = own.below.fit(&head.values(above));
        let has_its_names = own.values.iter().enumerate().all(|(column, name)| head.cell(above, column) == name.text);
        has_its_names || above > first && fit.fitting > 0 && fit.is_perfect()
    };
    let has_title_marks = (first..row).any(|above| has_caption(head, above) || head.has_typed_cell(above));
    let is_wider = (first..row).all(|above| head.filled(above) < own.fit.filled);
    own.fit.naming > usize::from(!has_title_marks && !is_wider)
        && own.fit.gaps == 0
        && own.below.rows.iter().all(|below| head.filled(*below) <= own.fit.filled + 1)
        && (own.fit.filled > 1 || (first..row).any(|above| has_caption(head, above)))
        && !(first..row).any(is_like_table)
}

/// The extent of the rows that have most of the cells.
fn usual_extent(head: &Head) -> usize {
    let mut extents: Vec<_> = (0..head.rows.len()).map(|row| head.extent(row)).collect();
    extents.sort_unstable();
    let wide = &extents[extents.partition_point(|extent| *extent < 2)..];
    if wide.len() < 2 {
        return extents[extents.len() / 2];
    }
    let mut cells_left = wide.iter().sum::<usize>() / 2;
    let is_past_half = |extent: &usize| cells_left.checked_sub(*extent).map(|left| cells_left = left).is_none();
    wide.iter().copied().find(is_past_half).unwrap_or(0)
}

fn below_narrow_titles(head: &Arc<Head>) -> (usize, bool) {
    let width = usual_extent(head);
    let is_narrow = |row| head.extent(row) < width || (head.filled(row) == 1 && width > 2);
    let Some(first_wide) = (0..head.rows.len()).find(|row| !is_narrow(*row)).filter(|row| *row > 0) else {
        return (0, true);
    };
    let wide = Candidate::new(head, first_wide);
    let mut is_proven = wide.is_names() || wide.years > 0 && !wide.is_data();
    let mut header = first_wide;
    // A header may be narrower than its data, so the narrow rows just above the wide ones may still be it.
    for row in (0..first_wide).rev() {
        let is_set_apart =
            head.follows_blank_row(row + 1) && (header < first_wide || !wide.is_data() || head.filled(row) == 1);
        if is_proven || is_set_apart {
            return (header, true);
        }
        let is_title = head.filled(row) == 1 || has_caption(head, row) || head.has_typed_cell(row);
        if !is_title && (header == first_wide || head.filled(row) >= head.filled(header)) {
            header = row;
            is_proven = Candidate::new(head, row).is_names() && head.filled(row) * 2 > width;
        } else if is_title && row == 0 && header == 1 {
            return (header, width > 2 || head.rows[0].cells.len() > 1 || has_caption(head, row));
        }
    }
    (header, true)
}

/// The first run of rows above `header` that looks like a table, rather than like titles or pairs of keys and values.
pub(super) fn table_above(head: &Head, header: usize) -> Option<Range<usize>> {
    let rows: Vec<_> = (0..header).filter(|row| head.filled(*row) > 1 && !has_caption(head, *row)).collect();
    let is_table = |run: &&[usize]| {
        let has_names = !head.has_typed_cell(run[0]);
        let records = &run[usize::from(has_names)..];
        let Some(&first) = records.first() else { return false };
        let classes = head.classes(first);
        let alike = records.iter().filter(|row| head.classes(**row) == classes).count();
        let starts_typed = classes.iter().find(|class| **class != Class::Blank).is_some_and(|class| class.is_typed());
        let has_own_names = has_names && head.has_typed_cell(first) && head.filled(run[0]) >= head.filled(first);
        run.len() >= MOST_PLAIN_TITLES
            || alike > 1
                && (starts_typed
                    || classes == head.classes((header + 1).min(head.rows.len() - 1)) && head.filled(first) > 2)
            || match head.filled(first) {
                2 => has_own_names && alike > 1 && alike == records.len() && classes.contains(&Class::Number),
                _ => has_own_names || alike + usize::from(has_names) > 2,
            }
    };
    let mut runs = rows.chunk_by(|one, next| *next == one + 1 && !head.follows_blank_row(*next));
    runs.find(is_table).map(|run| run[0]..run[run.len() - 1] + 1)
}
