//! Workbooks: xlsx, xlsm, xlsb, xls and ods.

mod cells;
mod damage;
mod ods;
mod sheet;
mod workbook;
mod xlsx;

use std::sync::Arc;

use super::feed::Feed;
use super::{Blob, Result, Sheet, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::name_key;
pub use cells::column_letters;
use workbook::Workbook;

/// Whether it is a workbook that unpacks within the default limits.
pub(super) fn check_limits(blob: Arc<dyn Blob>) -> Result<()> {
    Workbook::open(blob, &super::ReadOptions::default()).map(drop)
}

pub(super) fn read(blob: Arc<dyn Blob>, feed: &mut Feed) -> Result<()> {
    let options = feed.options();
    let mut workbook = Workbook::open(blob, options)?;
    let (all, visible) = (workbook.sheet_names(false), workbook.sheet_names(true));
    feed.detected().sheets.clone_from(&visible);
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
        }
        let has_cells = sheet::read(&mut workbook, name, feed)?;
        if let (Sheet::First, [first, others @ ..]) = (&options.sheet, &visible[..]) {
            for other in others.iter().filter(|_| !has_cells) {
                if sheet::has_cells(&mut workbook, other)? {
                    let problem = Diagnostic::new(Code::Sheet, format!("its first sheet, {first:?}, is empty"));
                    return Err(problem.advise(format!("set [read] sheet = {other:?} if the data is there")).into());
                }
            }
            if has_cells && !others.is_empty() {
                feed.info(
                    Diagnostic::new(Code::Sheet, format!("read sheet {first:?} and not {others:?}"))
                        .advise("[read] sheet chooses others"),
                );
            }
        }
        feed.end_part()?;
    }
    Ok(())
}
