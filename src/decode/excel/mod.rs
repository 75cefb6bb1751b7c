//! Workbooks: xlsx, xlsm, xlsb, xls and ods, and the markup that reports save as xls.

mod cells;
mod cover;
mod damage;
mod encrypted;
mod markup;
mod ods;
mod sheet;
mod workbook;
mod xlsx;

use std::sync::Arc;

use super::feed::Feed;
use super::{Blob, Result, Sheet, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{MarkHint, name_key};
pub use cells::column_letters;
use workbook::Workbook;

/// Whether it is a workbook that unpacks within the default limits.
pub(super) fn check_limits(blob: Arc<dyn Blob>) -> Result<()> {
    Workbook::open(blob, &super::ReadOptions::default(), &std::env::temp_dir(), &|_| false).map(drop)
}

pub(super) fn read(blob: Arc<dyn Blob>, feed: &mut Feed) -> Result<()> {
    let (options, plan) = (feed.options(), feed.plan());
    let mut workbook = Workbook::open(blob, options, feed.scratch(), &|name| plan.knows(name))?;
    let (all, visible) = (workbook.sheet_names(false), workbook.sheet_names(true));
    feed.detected().sheets.clone_from(&visible);
    if let Sheet::First = options.sheet {
        workbook.doubt().map_or(Ok(()), Err)?;
        cover::check(&mut workbook, &visible, plan)?;
    }
    let chosen: Vec<_> = match &options.sheet {
        Sheet::First => visible.first().or(all.first()).into_iter().collect(),
        Sheet::Named(name) => all.iter().find(|sheet| name_key(sheet) == name_key(name)).into_iter().collect(),
        Sheet::Position(position) => all.get(position - 1).into_iter().collect(),
        Sheet::Matching(regex) => all.iter().filter(|sheet| regex.is_match(sheet)).collect(),
    };
    if chosen.is_empty() {
        return Err(unreadable(
            Code::Sheet,
            "it has no sheet that [read] sheet names",
            format!("its sheets are {all:?}"),
        ));
    }
    for name in chosen {
        if let Sheet::Matching(_) = options.sheet {
            feed.start_sheet(name);
        } else {
            feed.name_only_sheet(name);
        }
        // The numbers of a web page are written in its own locale.
        if let Workbook::Markup(_) = workbook {
            feed.hint_marks(MarkHint::Nearby);
        }
        let has_cells = sheet::read(&mut workbook, name, feed)?;
        if let (Sheet::First, [first, others @ ..], true) = (&options.sheet, &visible[..], has_cells)
            && !others.is_empty()
        {
            let note = Diagnostic::new(Code::Sheet, format!("read sheet {first:?} and not {others:?}"));
            feed.info(note.advise("[read] sheet chooses others"));
        }
        feed.end_part()?;
    }
    Ok(())
}
