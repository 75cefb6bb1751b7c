//! The `query` of a database source, cut at its parameters. Those are bound, so no value ever becomes SQL.

use std::sync::LazyLock;

use jiff::ZonedDateTime;
use regex::Regex;

use crate::select::{Params, Template};
use crate::store::{Bound, Statement};

/// Ends the text before a literal such as `DATE '2026-03-01'`, where no parameter may stand.
static TYPED_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(date|time|timestamp|timestamptz|datetime)\s*$").expect("the pattern is valid")
});

#[derive(Clone, Debug)]
pub(super) struct Query {
    texts: Vec<String>,
    /// Each with whether it stands in quotes.
    values: Vec<(Template, bool)>,
}

/// How a database reads what is not code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    Standard,
    /// A backslash escapes a quote, double quotes hold text, and `#` starts a comment.
    Backslash,
}

/// The length of the comment or quoted text that `sql` starts with.
fn enclosed(sql: &str, quoting: Quoting) -> Option<usize> {
    let until = |from: usize, end: &str| Some(sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len()));
    let bytes = sql.as_bytes();
    match bytes {
        [b'-', b'-', ..] => until(2, "\n"),
        [b'#', ..] if quoting == Quoting::Backslash => until(1, "\n"),
        [b'/', b'*', ..] => until(2, "*/"),
        [quote @ (b'\'' | b'"' | b'`'), ..] => {
            let mut at = 1;
            while at < bytes.len() && (bytes[at] != *quote || bytes.get(at + 1) == Some(quote)) {
                at += 1 + usize::from(bytes[at] == *quote || bytes[at] == b'\\' && quoting == Quoting::Backslash);
            }
            Some(bytes.len().min(at + 1))
        }
        _ => None,
    }
}

impl Query {
    /// Fails with the cause and, after `; `, a fix.
    pub fn parse(sql: &str, params: &Params, quoting: Quoting) -> Result<Self, String> {
        let (mut query, mut text, mut rest) = (Self { texts: Vec::new(), values: Vec::new() }, String::new(), sql);
        while let Some(first) = rest.chars().next() {
            let parameter = rest.starts_with("${").then(|| rest.find('}').map_or(rest.len(), |end| end + 1));
            let length = parameter.or(enclosed(rest, quoting)).unwrap_or(first.len_utf8());
            let (piece, after) = rest.split_at(length);
            rest = after;
            let is_text = first == '\'' || first == '"' && quoting == Quoting::Backslash;
            match first {
                _ if parameter.is_some() => query.add(&mut text, Template::parse(piece, params, false)?, false),
                // The query may become a part of another, so the mark that ends it must go.
                ';' => {}
                '-' | '#' | '/' if length > 1 && !piece.starts_with("/*+") => text.push(' '),
                _ if !piece.replace("$${", "").contains("${") => text += &piece.replace("$${", "${"),
                _ if is_text && !piece.contains('\\') && piece.ends_with(first) => {
                    let inner = piece[1..length - 1].replace(&format!("{first}{first}"), &first.to_string());
                    query.add(&mut text, Template::parse(&inner, params, false)?, true);
                }
                _ => {
                    return Err(format!(
                        "the parameter in {piece} cannot be bound, as it is in a name or beside a backslash; \
                         use `table` for a name, or give the parameter quotes of its own"
                    ));
                }
            }
            if first == ';' && !is_blank(rest, quoting) {
                return Err("it has more than one statement; write one SELECT".into());
            }
        }
        query.texts.push(text);
        Ok(query)
    }

    fn add(&mut self, text: &mut String, value: Template, is_quoted: bool) {
        let mut after = String::new();
        if let Some(found) = TYPED_LITERAL.captures(text).filter(|_| is_quoted) {
            after = format!(" AS {})", &found[1]);
            *text = format!("{}CAST(", &text[..text.len() - found[0].len()]);
        }
        self.texts.push(std::mem::replace(text, after));
        self.values.push((value, is_quoted));
    }

    pub fn values(&self) -> impl Iterator<Item = &Template> {
        self.values.iter().map(|(value, _)| value)
    }

    pub fn at(&self, time: &ZonedDateTime) -> Statement {
        let bind =
            |(value, is_quoted): &(Template, bool)| Bound { text: value.render(time, ""), is_quoted: *is_quoted };
        let timezone = time.time_zone().iana_name().unwrap_or("UTC").to_owned();
        Statement::Query { texts: self.texts.clone(), values: self.values.iter().map(bind).collect(), timezone }
    }
}

fn is_blank(mut sql: &str, quoting: Quoting) -> bool {
    loop {
        sql = sql.trim_start_matches(|letter: char| letter.is_whitespace() || letter == ';');
        match enclosed(sql, quoting).filter(|_| sql.starts_with(['-', '#', '/'])) {
            Some(length) => sql = &sql[length..],
            None => return sql.is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(sql: &str, quoting: Quoting) -> Result<(String, Vec<String>), String> {
        let query = Query::parse(sql, &Params::from([("p".into(), "x'; --".into())]), quoting)?;
        let Statement::Query { texts, values, .. } = query.at(&"2026-03-01T00:00[UTC]".parse().unwrap()) else {
            panic!()
        };
        Ok((texts.join("?"), values.into_iter().map(|value| value.text).collect()))
    }

    #[test]
    fn parameters_are_cut_out_with_their_quotes() {
        for (sql, text, value) in [
            ("a = ${p};", "a = ?", "x'; --"),
            ("a LIKE 'it''s ${p}%' -- ${q}'\n; /* end */", "a LIKE ?   ", "it's x'; --%"),
            ("a = '--;' AND b = '$${x}' AND c=${date:yyyy}", "a = '--;' AND b = '${x}' AND c=?", "2026"),
            ("d >= date '${date-1d:yyyy-MM-dd}' + 1", "d >= CAST(? AS date) + 1", "2026-02-28"),
            ("a = '\\' AND b = ${p}", "a = '\\' AND b = ?", "x'; --"),
        ] {
            let (own, values) = cut(sql, Quoting::Standard).unwrap();
            assert_eq!((own.trim_end(), values), (text.trim_end(), vec![value.to_owned()]));
        }
        assert_eq!(cut("'\\'' = \"${p}\" # '", Quoting::Backslash).unwrap().0, "'\\'' = ?  ");
        assert!(
            ["SELECT * FROM \"${p}\"", "SELECT 1; SELECT 2"].iter().all(|sql| cut(sql, Quoting::Standard).is_err())
        );
    }

    #[test]
    fn no_value_ever_gets_into_the_text() {
        let (mut random, parts) =
            (fastrand::Rng::with_seed(1), ["'", "\"", "`", "\\", "${p}", "--", "/*", "*/", "\n", "é", "$"]);
        for _ in 0..20_000 {
            let sql: String = (0..random.usize(..8)).map(|_| random.choice(parts).unwrap()).collect();
            let quoting = random.choice([Quoting::Standard, Quoting::Backslash]).unwrap();
            assert!(cut(&sql, quoting).iter().all(|(text, _)| !text.contains('x')), "{sql}");
        }
    }
}
