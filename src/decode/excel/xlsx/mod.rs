//! xlsx and xlsm files. The calling thread inflates a sheet, and the CPU pool reads its XML.

mod package;
mod pieces;
mod rows;
mod strings;
mod styles;
mod xml;

use std::collections::HashMap;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::sync::Arc;

use calamine::Dimensions;
use quick_xml::events::BytesStart;

use super::cells::{Kind, Value};
use super::damage::damaged;
use crate::decode::{BlobReader, Result};
use package::Package;
use rows::{Content, Dates, Piece, ROWS, not_a};
use strings::{StringReader, Strings};
use xml::{attribute_text, attributes, local, name, unclosed};

pub(super) struct Sheet {
    pub name: String,
    pub is_visible: bool,
    path: String,
}

pub(super) struct Xlsx {
    package: Package,
    /// A second reader of the file, since the strings are read while a sheet is.
    strings_package: Package,
    strings_path: String,
    strings: Strings,
    dates: Arc<Dates>,
    /// Without the sheets of charts, dialogs and macros.
    pub sheets: Vec<Sheet>,
}

/// A link from one part to another.
struct Relationship {
    /// The last word of its type.
    kind: String,
    target: String,
}

impl Xlsx {
    pub fn open(source: impl Fn() -> BufReader<BlobReader>, piece_bytes: Option<usize>) -> Result<Self> {
        let mut package = Package::open(source(), piece_bytes)?;
        let main = relationships(&mut package, "", "")?.into_iter().rfind(|(_, link)| link.kind == "officeDocument");
        let path = main.ok_or_else(|| damaged("none of its parts is the workbook"))?.1.target;
        let (folder, file) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let links: HashMap<_, _> = relationships(&mut package, folder, file)?.into_iter().collect();
        let (mut sheets, mut is_1904) = (Vec::new(), false);
        package.each_tag(&path, "workbook", |_, tag| {
            match name(tag) {
                "sheet" => sheets.extend(sheet(tag, &links)?),
                "workbookPr" => {
                    is_1904 = attributes(tag, ["date1904"])?[0].map_or(is_1904, |flag| matches!(flag, "1" | "true"))
                }
                _ => {}
            }
            Ok(())
        })?;
        // Some writers leave out the link to a part that has the usual name.
        let part = |kind: &str| {
            let linked = links.values().filter(|link| link.kind == kind).map(|link| &link.target).min();
            linked.filter(|path| package.has(path)).cloned().unwrap_or_else(|| format!("{folder}{kind}.xml"))
        };
        let (styles_path, strings_path) = (part("styles"), part("sharedStrings"));
        let lacks_styles = !package.has(&styles_path) && links.values().any(|link| link.kind == "styles");
        let styles = styles::read(&mut package, &styles_path)?;
        Ok(Self {
            package,
            strings_package: Package::open(source(), piece_bytes)?,
            strings_path,
            strings: Strings::default(),
            dates: Arc::new(Dates { styles, lacks_styles, is_1904 }),
            sheets,
        })
    }

    fn path(&self, sheet: &str) -> Result<String> {
        let found = self.sheets.iter().find(|known| known.name == sheet);
        found.map(|found| found.path.clone()).ok_or_else(|| not_a("sheet", sheet))
    }

    pub fn merged_ranges(&mut self, sheet: &str) -> Result<Vec<Dimensions>> {
        let mut ranges = Vec::new();
        self.package.find_tags(&self.path(sheet)?, "mergeCells", |_, tag| {
            if let ("mergeCell", [Some(range)]) = (name(tag), attributes(tag, ["ref"])?) {
                ranges.push(rows::range(range)?);
            }
            Ok(())
        })?;
        Ok(ranges)
    }

    pub fn each_cell(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut((u32, u32), Value) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (path, dates) = (self.path(sheet)?, self.dates.clone());
        let mut strings = StringReader::new(&mut self.strings, &mut self.strings_package, &self.strings_path)?;
        let parse = move |xml: &[u8], is_first| Piece::parse(xml, is_first, &dates);
        let mut pieces = pieces::parsed(self.package.pieces(&path, Some(ROWS))?, parse);
        let mut first_row = 0;
        loop {
            let (piece, mut start) = (pieces.next().ok_or_else(|| unclosed(ROWS.name))??, 0);
            for cell in &piece.cells {
                let value = match cell.content {
                    Content::Shared(index) => Value { kind: Kind::String, text: strings.get(index as usize)? },
                    Content::Own { kind, end } => {
                        Value { kind, text: &piece.text[std::mem::replace(&mut start, end as usize)..end as usize] }
                    }
                };
                if visit((cell.row.resolve(first_row), cell.column), value)?.is_break() {
                    return Ok(());
                }
            }
            if piece.is_last? {
                break;
            }
            first_row = piece.next_row.resolve(first_row);
        }
        // A part's checksum is compared only at its end.
        pieces.try_for_each(|piece| piece.map(drop))?;
        strings.finish()
    }
}

/// The links of a part, each with its id.
fn relationships(package: &mut Package, folder: &str, file: &str) -> Result<Vec<(String, Relationship)>> {
    let mut links = Vec::new();
    package.each_tag(&format!("{folder}_rels/{file}.rels"), "Relationships", |_, tag| {
        if let [id, kind, Some(target)] = attributes(tag, ["Id", "Type", "Target"])? {
            // Only a link that is followed has to be well formed.
            let target = attribute_text(Some(target)).unwrap_or_else(|_| target.to_owned());
            let target = resolve(folder, &target);
            let kind = kind.and_then(|kind| kind.rsplit('/').next()).unwrap_or_default().to_owned();
            links.push((id.unwrap_or_default().to_owned(), Relationship { kind, target }));
        }
        Ok(())
    })?;
    Ok(links)
}

/// The path of the part that a link in `folder` points at.
fn resolve(folder: &str, target: &str) -> String {
    let mut steps = Vec::new();
    for step in (if target.starts_with(['/', '\\']) { "" } else { folder }).split('/').chain(target.split(['/', '\\']))
    {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}

fn sheet(tag: &BytesStart, links: &HashMap<String, Relationship>) -> Result<Option<Sheet>> {
    let [name, state] = attributes(tag, ["name", "state"])?;
    let name = attribute_text(name)?;
    let is_visible = match state {
        None | Some("visible") => true,
        Some("hidden" | "veryHidden") => false,
        Some(other) => return Err(not_a("state of a sheet", other)),
    };
    let id = tag.attributes().flatten().filter(|attribute| local(attribute.key.0) == "id").last();
    let link = id.and_then(|id| links.get(&*id.value)).ok_or_else(|| damaged(format!("sheet {name:?} has no part")))?;
    match link.kind.as_str() {
        "worksheet" => Ok(Some(Sheet { name, is_visible, path: link.target.clone() })),
        "chartsheet" | "dialogsheet" | "xlMacrosheet" | "xlIntlMacrosheet" => Ok(None),
        other => Err(not_a("kind of sheet", other)),
    }
}
