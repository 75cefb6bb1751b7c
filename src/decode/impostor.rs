//! Knows by its first bytes what a failed download or a wrong export leaves under a data file's name.

use std::sync::LazyLock;

use encoding_rs::Encoding;
use regex::Regex;

use super::{Format, ReadOptions};
use crate::diagnostic::{Code, Diagnostic};

const HTML_TAGS: &str =
    "html head meta title script style link body table caption form div span center font h1 h2 h3 p br pre";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Markup {
    Html,
    /// XML Spreadsheet 2003.
    Spreadsheet,
    Xml,
}

/// The first bytes as text in lower case, only to tell what they are.
fn start_of(head: &[u8], encoding: &'static Encoding) -> String {
    encoding.decode(head).0.trim_ascii_start().to_ascii_lowercase()
}

pub(super) fn markup(head: &[u8], encoding: &'static Encoding) -> Option<Markup> {
    static FIRST_TAG: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let prolog = r"(?:[ \t\r\n]|<\?.*?\?>|<!--.*?-->|<![^>]*>)*";
        Regex::new(&format!(r"(?s)^{prolog}<(?:[a-z0-9]+:)?([^ \t\r\n/<>!?]+)([^>]*>[ \t\r\n]*<)?")).ok()
    });
    let start =
        Some(&head[..head.len().min(256)]).filter(|start| start.contains(&b'<')).map(|_| start_of(head, encoding))?;
    if !start.starts_with('<') {
        return None;
    }
    let tag = FIRST_TAG.as_ref()?.captures(&start);
    let name = tag.as_ref().and_then(|tag| tag.get(1)).map_or("", |name| name.as_str());
    // A header such as `<title>,<date>` is no markup.
    let has_tags = tag.as_ref().is_some_and(|tag| tag.get(2).is_some()) || start.contains(&format!("</{name}>"));
    let is_header =
        || start.split_once('>').is_some_and(|(_, rest)| rest.starts_with([',', ';', '\t', '|'])) && !has_tags;
    let is_fragment = (start.contains("<table") && start.contains("<tr"))
        || (HTML_TAGS.split(' ').any(|tag| tag == name) && !start.starts_with("<?xml"));
    if name == "workbook" && start.contains("urn:schemas-microsoft-com:office:spreadsheet") {
        Some(Markup::Spreadsheet)
    } else if name == "html" || start.starts_with("<!doctype html") || (is_fragment && !is_header()) {
        Some(Markup::Html)
    } else {
        (start.starts_with("<?xml") || start.starts_with("<!") || has_tags).then_some(Markup::Xml)
    }
}

/// Whether a page or a small document has the words of an error message or a request to log in.
pub(super) fn speaks_of_failure(text: &[u8]) -> bool {
    static WORDS: LazyLock<Option<regex::bytes::Regex>> = LazyLock::new(|| {
        let words = "error|exception|denied|forbidden|unauthori|not found|unavailable|timed out|timeout|expired|failed|\
                     failure|bad gateway|bad request|maintenance|back soon|went wrong|try again|fehler|erreur";
        regex::bytes::Regex::new(&format!(r"(?i-u){words}|\bfault|\b(?:log|sign)[ -]?(?:in|on)\b")).ok()
    });
    WORDS.as_ref().is_some_and(|words| words.is_match(text))
}

pub(super) fn html_page(head: &[u8]) -> Diagnostic {
    let problem = Diagnostic::new(Code::WrongFormat, "it is an HTML page, not data");
    if memchr::memmem::find(&head.to_ascii_lowercase(), b"<table").is_some() && !speaks_of_failure(head) {
        return problem.advise("if its table is the data, set [read] format = \"excel\"").suggest("format", "excel");
    }
    problem.advise("the sender's export or download probably failed")
}

/// `format` is what the job or the file's name says.
pub(super) fn refuse(head: &[u8], format: Option<Format>, options: &ReadOptions) -> Result<(), Diagnostic> {
    let start = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    let is_delimited = matches!(format, Some(Format::Csv | Format::Tsv | Format::Delimited));
    let json_start = start.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b"[{")
        || (start.starts_with(b"{") && start[1..].trim_ascii_start().starts_with(b"\""));
    let (actual, right_format) = match (markup(head, options.encoding), format) {
        (_, Some(Format::Xml | Format::Text | Format::Blob)) => return Ok(()),
        (Some(Markup::Html | Markup::Spreadsheet), Some(Format::Excel)) => return Ok(()),
        (Some(Markup::Html), _) => return Err(html_page(head)),
        (Some(Markup::Spreadsheet), _) => ("an XML spreadsheet", "excel"),
        (Some(Markup::Xml), _) if speaks_of_failure(head) => {
            return Err(Diagnostic::new(Code::WrongFormat, "it is XML, and seems to be an error message").advise(
                "the sender's export or download probably failed, but if it is the data, set [read] format = \"xml\"",
            ));
        }
        (Some(Markup::Xml), _) => ("XML", "xml"),
        (None, _) if !is_delimited => return Ok(()),
        (None, _) if head.starts_with(b"\xd0\xcf\x11\xe0") => ("a workbook", "excel"),
        (None, _) if head.starts_with(b"PAR1\x15") => ("Parquet", "parquet"),
        (None, _) if head.starts_with(b"Obj\x01") => ("Avro", "avro"),
        (None, _) if json_start => ("JSON, perhaps an error message", "json"),
        (None, _) => return Ok(()),
    };
    let problem = Diagnostic::new(Code::WrongFormat, format!("it is {actual}, whatever its name says"));
    Err(problem
        .advise(format!("if it is the data, set [read] format = {right_format:?}"))
        .suggest("format", right_format))
}
