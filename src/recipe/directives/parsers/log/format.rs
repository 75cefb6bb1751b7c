//! A log format as one regex, whose time is linear in the line.

use regex::Regex;

use super::fields::Field;
use crate::recipe::arguments::unknown;

pub(super) const NAMES: [&str; 5] = ["common", "combined", "combinedio", "referer", "agent"];
const NAMED: [&str; 5] = [
    r#"%h %l %u %t "%r" %>s %b"#,
    r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i""#,
    r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i" %I %O"#,
    "%{Referer}i -> %U",
    "%{User-Agent}i",
];
/// In httpd's, a list of status codes may stand before the name.
const PLACEHOLDER: &str =
    r"%%|%(?<arrow>[<>]?)!?[0-9,]*(?:\{(?<name>[^}]*)\})?(?<letter>[A-Za-z])|\$(?<variable>[A-Za-z_][A-Za-z0-9_]*)";

pub(super) struct Format {
    /// Has a group for each field.
    pub line: Regex,
    pub fields: Vec<Field>,
}

impl Format {
    pub fn parse(source: &str) -> Result<Self, String> {
        let named = NAMES.iter().position(|name| name.eq_ignore_ascii_case(source.trim()));
        // A format that is copied from a server's configuration has these escapes.
        let format = named.map_or(source, |index| NAMED[index]).replace("\\\"", "\"").replace("\\t", "\t");
        let too_long = |_| "the log format is too long; leave out fields at its end with one `$rest`".to_owned();
        let (mut line, mut fields, mut end) = (String::from("(?s)^"), Vec::new(), 0);
        for found in Regex::new(PLACEHOLDER).map_err(too_long)?.captures_iter(&format) {
            let (whole, part) = (found.get_match(), |name| found.name(name).map(|part| part.as_str()));
            line += &regex::escape(&format[std::mem::replace(&mut end, whole.end())..whole.start()]);
            let field = match (part("letter"), part("variable")) {
                (Some(letter), _) => Field::httpd(&found["arrow"], part("name"), letter).ok_or_else(|| {
                    format!("the log format has the unknown field `{}`; `%{{name}}n` takes any text", whole.as_str())
                })?,
                (_, Some(variable)) => Field::nginx(variable),
                _ => {
                    line.push('%');
                    continue;
                }
            };
            // httpd writes the brackets of `%t` itself, where nginx has them in its format.
            let has_brackets = part("letter") == Some("t") && part("name").is_none() && !line.ends_with(r"\[");
            line += &if has_brackets { format!(r"\[({})\]", field.regex) } else { format!("({})", field.regex) };
            fields.push(field);
        }
        if fields.is_empty() {
            return Err(unknown("log format", source, &NAMES));
        }
        let line = Regex::new(&format!(r"{line}{}[\r\n]*$", regex::escape(&format[end..]))).map_err(too_long)?;
        Ok(Self { line, fields })
    }
}
