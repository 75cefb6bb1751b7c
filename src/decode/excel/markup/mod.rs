//! What web reports save as `.xls`: an HTML page with tables, or XML Spreadsheet 2003. Both are read into memory.

mod html;
mod page;
mod sheets;
mod spreadsheet_xml;

use std::ops::ControlFlow;
use std::sync::Arc;

use calamine::{DataRef, Dimensions, ExcelDateTime, ExcelDateTimeType};
use indicatif::HumanBytes;

use super::cells::{Kind, Value, push_value};
use crate::decode::impostor::Markup;
use crate::decode::text::{markup_encoding, whole_text};
use crate::decode::{Blob, BlobReader, ReadOptions, Result, Stop, limits, unreadable, xml};
use crate::diagnostic::{Code, Diagnostic};
use sheets::{Content, Sheet, TooLarge};

pub(super) struct MarkupBook {
    sheets: Vec<Sheet>,
    /// Why no sheet can be read unless the job names it.
    pub doubt: Option<Diagnostic>,
}

impl MarkupBook {
    /// `knows` says whether the job has a column of some name.
    pub fn open(
        blob: Arc<dyn Blob>,
        head: &[u8],
        kind: Markup,
        options: &ReadOptions,
        knows: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        if blob.size() > limits::MARKUP_BYTES {
            return Err(too_much(format!("it is larger than {}", HumanBytes(limits::MARKUP_BYTES))));
        }
        let text = whole_text(Box::new(BlobReader::new(blob, 0)), markup_encoding(head, options)?)?;
        let (sheets, doubt) = if kind == Markup::Html {
            let page = html::read(&text).map_err(|fault| match fault {
                html::Fault::CutOff => {
                    unreadable(Code::Damaged, "the HTML ends inside a table, so it may be cut off", "")
                }
                html::Fault::TooDeep => too_much(format!("its tables are nested more than {} deep", limits::XML_DEPTH)),
                html::Fault::TooLarge(what) => too_large(&what),
            })?;
            page::sheets(page, knows)?
        } else {
            let sheets = spreadsheet_xml::read(&text).map_err(|fault| match fault {
                spreadsheet_xml::Fault::Xml(fault) => xml::explain(fault).into(),
                spreadsheet_xml::Fault::TooLarge(what) => too_large(&what),
            })?;
            (sheets, None)
        };
        Ok(Self { sheets, doubt })
    }

    pub fn sheet_names(&self, only_visible: bool) -> Vec<String> {
        self.sheets.iter().filter(|sheet| !(sheet.is_hidden && only_visible)).map(|sheet| sheet.name.clone()).collect()
    }

    fn sheet(&self, name: &str) -> Option<&Sheet> {
        self.sheets.iter().find(|sheet| sheet.name == name)
    }

    pub fn merged_ranges(&self, sheet: &str) -> Vec<Dimensions> {
        let ranges = self.sheet(sheet).into_iter().flat_map(|sheet| &sheet.merged);
        ranges.map(|(start, end)| Dimensions::new(*start, *end)).collect()
    }

    pub fn each_cell(
        &self,
        sheet: &str,
        mut visit: impl FnMut((u32, u32), Value) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut rendered = Vec::new();
        for (position, content, text) in self.sheet(sheet).into_iter().flat_map(Sheet::cells) {
            rendered.clear();
            let value = match (content, typed(content, text.trim())) {
                (_, Some(data)) => Value { kind: push_value(&data, &mut rendered), text: &rendered },
                (Content::Error, _) => Value { kind: Kind::Error, text: b"" },
                (Content::String, _) => Value { kind: Kind::String, text: text.as_bytes() },
                _ => Value { kind: Kind::Plain, text: text.as_bytes() },
            };
            if visit(position, value)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// The value as other workbooks hold it. `None` for text, and for what is not of the type that it claims.
fn typed(content: Content, text: &str) -> Option<DataRef<'static>> {
    // Excel counts a 29 February 1900, and gives a time of day the date of day 0.
    let days = || {
        let day_0 = jiff::civil::date(1899, 12, 31).at(0, 0, 0, 0);
        let days = text.parse::<jiff::civil::DateTime>().ok()?.duration_since(day_0).as_secs_f64() / 86_400.0;
        (days >= 0.0).then_some(if days >= 60.0 { days + 1.0 } else { days })
    };
    let moment = |kind| days().map(|days| DataRef::DateTime(ExcelDateTime::new(days, kind, false)));
    match content {
        // A writer other than Excel may put more digits here than a float holds.
        Content::Number => text.parse().ok().map(DataRef::Int).or_else(|| {
            let is_whole = text.bytes().all(|byte| byte.is_ascii_digit());
            fast_float2::parse(text).ok().filter(|_| !is_whole).map(DataRef::Float)
        }),
        Content::Boolean => matches!(text, "0" | "1").then(|| DataRef::Bool(text == "1")),
        Content::DateTime => moment(ExcelDateTimeType::DateTime),
        Content::Days => fast_float2::parse(text)
            .ok()
            .map(|days| DataRef::DateTime(ExcelDateTime::new(days, ExcelDateTimeType::DateTime, false))),
        Content::Duration => moment(ExcelDateTimeType::TimeDelta),
        Content::Plain | Content::String | Content::Error => None,
    }
}

fn too_large(what: &TooLarge) -> Stop {
    too_much(match what {
        TooLarge::Cells => format!("it has more than {} cells", limits::LOADED_CELLS),
        TooLarge::Columns => format!("it has more than {} columns", limits::COLUMNS),
    })
}

fn too_much(what: String) -> Stop {
    let cause = format!("{what}, which is the limit for an HTML page or an XML spreadsheet");
    unreadable(Code::Limit, cause, "ask the sender for xlsx or CSV")
}
