//! `parse-as-log`: access logs, with the column names that Wrangler has from the logparser library.

mod fields;
mod format;
mod parts;

use crate::recipe::data::{Builder, Found, Frame, Value};
use crate::recipe::definition::{Action, Definition, Kind, Slot, Use};
use format::Format;

const ERROR_COLUMN: &str = "log.parse.error";

pub(super) fn definition() -> Definition {
    Definition::new(
        "parse-as-log",
        [Slot::column("column", Use::Text), Slot::new("format", Kind::Text(&format::NAMES))],
        "Adds the fields of an access log's line. The format is httpd's or nginx's, or a name such as `common` or `combined`.",
        "parse-as-log :body 'combined'",
        |args| {
            let (column, format) = (args.string("column"), Format::parse(&args.string("format"))?);
            Action::each(move |frame| parse(frame, &column, &format))
        },
    )
}

fn parse(frame: &mut Frame, column: &str, format: &Format) {
    let Some(values) = frame.get(column) else { return };
    let mut texts: Vec<_> = format.fields.iter().map(|_| Builder::with_capacity(frame.len())).collect();
    let (mut groups, mut misfits) = (format.line.capture_locations(), Vec::new());
    for (row, value) in values.iter().enumerate() {
        match value {
            Value::Text(_) | Value::Bytes(_) => {
                let line = value.text();
                if format.line.captures_read(&mut groups, &line).is_none() {
                    misfits.push(row);
                    texts.iter_mut().for_each(|texts| texts.pad_to(row + 1));
                    continue;
                }
                for ((group, texts), field) in (1..).zip(&mut texts).zip(&format.fields) {
                    texts.push(groups.get(group).and_then(|(start, end)| field.value(&line[start..end])).into());
                }
            }
            Value::Null => {}
            other => frame.bad(row, other.is_not("text or bytes")),
        }
        texts.iter_mut().for_each(|texts| texts.pad_to(row + 1));
    }
    for (field, texts) in format.fields.iter().zip(texts) {
        let parts = parts::dissect(field, texts.finish(), &mut misfits);
        for path in &field.paths {
            for part in &parts {
                let name = format!("{}_{path}{}", part.kind, part.suffix).to_lowercase();
                frame.put(&name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"), part.values.clone());
            }
        }
    }
    misfits.sort_unstable();
    misfits.dedup();
    let mut errors = Found::default();
    misfits.iter().for_each(|row| errors.set_named(*row, ERROR_COLUMN, 1.into()));
    frame.add_found(errors);
    if !misfits.is_empty() {
        frame.warn(format!("some lines do not fit the format, and have 1 in the column {ERROR_COLUMN:?}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(format: &Format, lines: &[String]) -> Frame {
        let mut frame = Frame::new(lines.len(), jiff::Timestamp::UNIX_EPOCH);
        frame.put("line", lines.iter().map(|line| Value::from(line.as_str())).collect());
        parse(&mut frame, "line", format);
        frame
    }

    #[test]
    fn fields_come_back_from_httpd_and_nginx_and_damage_loses_no_row() {
        let nginx = r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#;
        let mut random = fastrand::Rng::with_seed(8);
        for format in ["combined", nginx].map(|format| Format::parse(format).unwrap()) {
            let (mut lines, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..300 {
                let agent: String =
                    (0..4).map(|_| random.choice([" ", "é", r#"\""#, "[", "200", r"\\"]).unwrap()).collect();
                let (hour, size) = (random.u8(1..24), random.u32(..));
                lines.push(format!(
                    r#"::1 - a b [05/Mar/2024:{hour:02}:15:42 +0100] "GET /a%20b?c=d HTTP/1.1" 200 {size} "https://example.com:81/" "{agent}""#
                ));
                expected.push([
                    agent,
                    (hour - 1).to_string(),
                    size.to_string(),
                    "/a b".into(),
                    "81".into(),
                    "a b".into(),
                ]);
            }
            let names = [
                "http_useragent_request_user_agent",
                "time_hour_request_receive_time_hour_utc",
                "bytes_response_body_bytes",
                "http_path_request_firstline_uri_path",
                "http_port_request_referer_port",
                "string_connection_client_user",
            ];
            let frame = parsed(&format, &lines);
            for (row, expected) in expected.iter().enumerate() {
                assert_eq!(&names.map(|name| frame.get(name).unwrap().get(row).text().into_owned()), expected);
            }
            for line in &mut lines {
                let mut letters: Vec<_> = line.chars().collect();
                let at = random.usize(..letters.len());
                letters[at] = random.choice(['"', ' ', '%', '9', 'é', '/', '\\', ':']).unwrap();
                *line = String::from_iter(letters);
            }
            let mut frame = parsed(&format, &lines);
            let (errors, dates) =
                (frame.take_found().remove(0).1, frame.get("time_date_request_receive_time_date").unwrap());
            assert!(frame.columns().all(|column| column.values.len() == lines.len()));
            assert!((0..lines.len()).all(|row| errors.get(row).is_null() != dates.get(row).is_null()));
        }
    }
}
