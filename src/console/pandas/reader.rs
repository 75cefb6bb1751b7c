//! The call of pandas that reads each format.
//!
//! Cells are read as they are and typed afterwards, since pandas would drop leading zeros and take `NA` for null.

use super::Reading;
use super::python::{codec, dict, list, text, texts};
use crate::decode::{Format, Header, Sheet, column_letters, without_packing};
use crate::schema::Type;

type Arguments = Vec<(&'static str, String)>;

const USUAL_NULLS: [&str; 6] = ["NA", "N/A", "NULL", "null", "#N/A", "\\N"];

pub(super) fn is_delimited(format: Format) -> bool {
    matches!(format, Format::Csv | Format::Tsv | Format::Delimited)
}

fn call(function: &str, arguments: Arguments) -> String {
    let lines: String = arguments.iter().map(|(name, value)| format!("    {name}={value},\n")).collect();
    format!("df = pd.{function}(\n    path,\n{lines})\n")
}

impl Reading<'_> {
    /// The imports beside pandas, and the statements that make `df`.
    pub(super) fn read(&mut self) -> (&'static str, String) {
        let (encoding, path) = (codec(self.options.encoding), &self.file.path);
        let first = text(self.columns.first().map_or("text", |(name, _)| name));
        let is_packed = without_packing(path) != path;
        let unpacks = is_delimited(self.format) || matches!(self.format, Format::Fixed | Format::Jsonl);
        self.gaps.extend((is_packed && !unpacks).then_some("Unpack the file first."));
        let opened = |mode: &str, statement: &str| format!("with open(path, {mode}) as file:\n    df = {statement}\n");
        match self.format {
            Format::Csv | Format::Tsv | Format::Delimited => ("", self.table("read_csv", Self::dialect)),
            Format::Excel => ("", self.table("read_excel", Self::sheet)),
            Format::Fixed => ("", self.table("read_fwf", Self::positions)),
            Format::Xml => {
                self.gaps.push("pandas reads only the attributes and children that lie directly in a record.");
                let steps = self.options.records.iter().flatten().map(|name| format!("/*[local-name()='{name}']"));
                let xpath = Some(steps.collect::<String>()).filter(|xpath| !xpath.is_empty());
                let xpath = xpath.map(|xpath| ("xpath", text(&xpath)));
                ("", call("read_xml", xpath.into_iter().chain([("dtype", text("string"))]).collect()))
            }
            Format::Parquet => ("", "df = pd.read_parquet(path, dtype_backend=\"numpy_nullable\")\n".into()),
            Format::Arrow => ("", "df = pd.read_sql(query, connection)\n".into()),
            Format::Avro => ("import fastavro\n", opened("\"rb\"", "pd.DataFrame(fastavro.reader(file))")),
            Format::Blob => ("", opened("\"rb\"", &format!("pd.DataFrame({{{first}: [file.read()]}})"))),
            Format::Text => {
                let lines = format!("[line.rstrip(\"\\n\") for line in file][{}:{}]", self.rows_above(), self.end());
                ("", opened(&format!("encoding={encoding}"), &format!("pd.DataFrame({{{first}: {lines}}})")))
            }
            // `read_json` passes whole numbers through floats where a column has a null.
            Format::Json | Format::Jsonl => {
                self.gaps.extend((is_packed && unpacks).then_some("Unpack the file first."));
                let step = |step: &String| step.parse::<usize>().map_or_else(|_| text(step), |index| index.to_string());
                let steps: String =
                    self.options.records.iter().flatten().map(|own| format!("[{}]", step(own))).collect();
                let records = match self.format {
                    Format::Jsonl => "[json.loads(line) for line in file if line.strip()]".to_owned(),
                    _ => format!("json.load(file){steps}"),
                };
                let frame = "df = pd.DataFrame(records if isinstance(records, list) else [records], dtype=object)\n";
                (
                    "import json\n\n",
                    format!("with open(path, encoding={encoding}) as file:\n    records = {records}\n{frame}"),
                )
            }
        }
    }

    fn rows_above(&self) -> u64 {
        let header = match &self.options.header {
            Header::Rows(rows) => rows.last().copied(),
            Header::First if matches!(self.format, Format::Fixed | Format::Text) => Some(1),
            _ => self.file.detected.header_row,
        };
        header.unwrap_or(0) + u64::from(self.file.detected.has_sep_line)
    }

    fn rows_below(&self) -> usize {
        self.options.footer.rows().max(usize::from(self.options.trailer.is_some()))
    }

    fn end(&self) -> String {
        Some(self.rows_below()).filter(|rows| *rows > 0).map(|rows| format!("-{rows}")).unwrap_or_default()
    }

    /// The names are given, so that joined, repeated and empty headings come out as they do in the job.
    fn table(&mut self, function: &str, own: fn(&mut Self) -> Arguments) -> String {
        let mut arguments = own(self);
        arguments.extend([("header", "None".into()), ("names", texts(self.columns.iter().map(|(name, _)| *name)))]);
        let lines = (0..self.rows_above()).chain(self.totals.iter().map(|line| line.saturating_sub(1)));
        let skipped = if self.totals.is_empty() {
            self.rows_above().to_string()
        } else {
            list(lines.map(|line| line.to_string()))
        };
        let counts = [("skiprows", skipped), ("skipfooter", self.rows_below().to_string())];
        arguments.extend(counts.into_iter().filter(|(_, count)| count != "0"));
        let words = self.options.rules.spelling.null_values.as_ref();
        let is_text = |column: &Option<&crate::schema::Column>| column.is_none_or(|own| own.kind == Type::Text);
        let (nulls, setup) = match words {
            Some(words) => (texts([""].into_iter().chain(words.iter().map(String::as_str))), String::new()),
            None => {
                let of = |column| if is_text(column) { texts([""]) } else { "nulls".into() };
                let setup = format!("nulls = {}\n", texts([""].into_iter().chain(USUAL_NULLS)));
                (dict(self.columns.iter().map(|(name, column)| (*name, of(column)))), setup)
            }
        };
        let kind = if self.format == Format::Excel { "object".into() } else { text("string") };
        arguments.extend([("dtype", kind), ("keep_default_na", "False".into()), ("na_values", nulls)]);
        setup + call(function, arguments).as_str() + "df = df.dropna(how=\"all\").reset_index(drop=True)\n"
    }

    fn dialect(&mut self) -> Arguments {
        let (options, byte) = (self.options, |byte: u8| text(&char::from(byte).to_string()));
        let delimiter =
            options.delimiter.as_ref().or(self.file.detected.delimiter.as_ref()).map_or(",", String::as_str);
        let is_long = delimiter.chars().count() > 1;
        let mut arguments = vec![
            ("encoding", codec(options.encoding)),
            // pandas takes a long one for a regex.
            ("sep", text(&if is_long { regex::escape(delimiter) } else { delimiter.to_owned() })),
            options.quote.map_or(("quoting", "3".into()), |quote| ("quotechar", byte(quote))),
            ("usecols", format!("range({})", self.columns.len())),
        ];
        arguments.extend(options.escape.map(|escape| ("escapechar", byte(escape))));
        arguments.extend(self.file.detected.skips_spaces.then(|| ("skipinitialspace", "True".into())));
        arguments.extend((delimiter.len() > 1 || self.rows_below() > 0).then(|| ("engine", text("python"))));
        self.gaps
            .extend((is_long && options.quote.is_some()).then_some("With a long delimiter, pandas ignores quotes."));
        self.gaps.extend(options.escape.map(|_| "After the escape character, pandas takes n, t and r for letters."));
        arguments
    }

    fn sheet(&mut self) -> Arguments {
        let sheets = &self.file.detected.sheets;
        let sheet = match &self.options.sheet {
            Sheet::Named(name) => text(sheets.iter().find(|own| own.eq_ignore_ascii_case(name)).unwrap_or(name)),
            Sheet::Position(position) => position.saturating_sub(1).to_string(),
            Sheet::First => sheets.first().map_or("0".into(), |name| text(name)),
            Sheet::Matching(pattern) => {
                self.gaps.push("pandas does not unite sheets: this reads the first that matches.");
                self.columns.retain(|(name, _)| *name != "_sheet");
                sheets.iter().find(|name| pattern.is_match(name)).map_or("0".into(), |name| text(name))
            }
        };
        let first = self.options.range.as_ref().map_or(0, |range| *range.start());
        let letters = [first, first + self.columns.len().saturating_sub(1)].map(|index| column_letters(index as _));
        vec![("sheet_name", sheet), ("usecols", text(&letters.join(":")))]
    }

    fn positions(&mut self) -> Arguments {
        let declared = &self.options.rules.declared;
        let at = |name: &str| declared.iter().find(|own| own.name == name)?.at.clone();
        self.columns.retain(|(name, _)| at(name).is_some());
        let ranges =
            self.columns.iter().filter_map(|(name, _)| at(name)).map(|at| format!("({}, {})", at.start, at.end));
        vec![("encoding", codec(self.options.encoding)), ("colspecs", list(ranges))]
    }
}
