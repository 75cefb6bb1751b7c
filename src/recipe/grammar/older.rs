//! The older syntax, which Wrangler's pages still produce: one statement a line, cut at spaces.

use super::Statement;
use super::bind::Bound;
use super::tokens::{Cursor, is_number};
use crate::recipe::arguments::Argument;
use crate::recipe::definition::{Definition, Kind};
use crate::recipe::library::Library;

/// How a line starts, the directive that it means, and the argument that this adds.
const FORMS: [(&str, &str, &str); 11] = [
    ("set column", "set-column", ""),
    ("set columns", "set-headers", ""),
    ("filter-row-if-true", "filter-row", "true"),
    ("filter-row-if-false", "filter-row", "false"),
    ("filter-rows-on condition-true", "filter-row", "true"),
    ("filter-rows-on condition-false", "filter-row", "false"),
    ("filter-row-if-matched", "filter-by-regex", "if-matched"),
    ("filter-row-if-not-matched", "filter-by-regex", "if-not-matched"),
    ("filter-rows-on regex-match", "filter-by-regex", "if-matched"),
    ("filter-rows-on regex-not-match", "filter-by-regex", "if-not-matched"),
    ("filter-rows-on empty-or-null-columns", "filter-empty-or-null", ""),
];

/// Whether the line is plainly in the current syntax, where a spare argument must not be taken for more text.
pub(super) fn is_current_only(line: &str) -> bool {
    let mut cursor = Cursor::new(line);
    let is_older_form = FORMS.iter().any(|(start, ..)| after_words(line, start).is_some());
    cursor.name();
    let is_marked = |argument: &Argument| !matches!(argument, Argument::Word(_) | Argument::Numbers(_));
    let has_block = |mark| line.split(mark).skip(1).any(|after| after.trim_start().starts_with('{'));
    !is_older_form
        && (has_block("exp:")
            || has_block("prop:")
            || cursor.arguments().is_ok_and(|arguments| {
                arguments.iter().all(is_marked)
                    && matches!(arguments.first(), Some(Argument::Columns(_)))
                    && arguments.iter().filter(|argument| matches!(argument, Argument::Text(_))).count() > 1
            }))
}

fn after_words<'a>(line: &'a str, words: &str) -> Option<&'a str> {
    words
        .split(' ')
        .try_fold(line, |rest, word| Some(next_word(rest)).filter(|(next, _)| *next == word).map(|(_, rest)| rest))
}

/// A quoted word may have spaces.
fn next_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let ends_word = |at: &usize| text[*at..].chars().next().is_none_or(char::is_whitespace);
    let quoted = text
        .chars()
        .next()
        .filter(|quote| "'\"".contains(*quote))
        .and_then(|quote| text.match_indices(quote).skip(1).map(|(at, _)| at + 1).find(ends_word));
    let (word, rest) = text.split_at(quoted.or_else(|| text.find(char::is_whitespace)).unwrap_or(text.len()));
    (word, rest.trim_start())
}

/// Words joined by commas, with or without spaces.
fn next_list(text: &str) -> (Vec<&str>, &str) {
    let (mut items, mut rest) = (Vec::new(), text);
    loop {
        let (word, after) = next_word(rest);
        items.extend(word.split(',').filter(|item| !item.is_empty()));
        rest = after;
        if rest.is_empty() || !(word.ends_with(',') || rest.starts_with(',')) {
            return (items, rest);
        }
    }
}

fn unquoted(text: &str) -> &str {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

pub(super) fn parse<'l>(source: &str, line: usize, library: &'l Library) -> Result<Statement<'l>, String> {
    let text = source.trim();
    let form = FORMS.iter().find_map(|(start, name, added)| Some((*name, *added, after_words(text, start)?)));
    let (name, added, rest) = form.unwrap_or_else(|| {
        let (name, rest) = next_word(text);
        (name.trim_end_matches(';'), "", rest)
    });
    let definition = library.find(name)?;
    let read = |rest: &str| match added {
        "true" | "false" => bind(definition, rest).map(|mut bound| {
            bound.extend(definition.slots.last().map(|slot| (slot.name.clone(), Argument::Boolean(added == "true"))));
            bound
        }),
        _ => bind(definition, &format!("{added} {rest}")),
    };
    // A last `;` ends the statement, unless it is needed as an argument.
    let arguments = read(rest.strip_suffix(';').unwrap_or(rest).trim_end())
        .or_else(|complaint| read(rest).ok().filter(|_| rest.ends_with(" ;")).ok_or(complaint))
        .map_err(|cause| format!("{cause}; write `{}`", definition.usage()))?;
    Ok(Statement { line, text: text.to_owned(), definition, arguments })
}

fn bind(definition: &Definition, text: &str) -> Result<Bound, String> {
    let (mut rest, mut bound) = (text.trim(), Vec::new());
    let column = |word: &str| unquoted(word.strip_prefix(':').unwrap_or(word)).to_owned();
    for (index, slot) in definition.slots.iter().enumerate() {
        let is_last = index + 1 == definition.slots.len();
        let ((word, after), (items, after_list)) = (next_word(rest), next_list(rest));
        let is_name = |word: &str| !column(word).trim().is_empty() && !word.contains([',', ';']);
        let taken = match slot.kind {
            _ if rest.is_empty() => None,
            Kind::Column(_) => is_name(word).then(|| (Argument::Columns(vec![column(word)]), after)),
            Kind::Columns(_) => (!items.is_empty() && items.iter().all(|item| is_name(item)))
                .then(|| (Argument::Columns(items.into_iter().map(column).collect()), after_list)),
            Kind::Word(_) => is_name(word).then(|| (Argument::Word(unquoted(word).to_owned()), after)),
            Kind::Text(_) if is_last => Some((Argument::Text(unquoted(rest).to_owned()), "")),
            Kind::Text(_) => Some((Argument::Text(unquoted(word).to_owned()), after)),
            Kind::Number => is_number(word).then(|| (Argument::Numbers(vec![word.to_owned()]), after)),
            Kind::Numbers => (!items.is_empty() && items.iter().all(|item| is_number(item)))
                .then(|| (Argument::Numbers(items.into_iter().map(str::to_owned).collect()), after_list)),
            Kind::Boolean => crate::values::parse_bool(word.as_bytes()).map(|flag| (Argument::Boolean(flag), after)),
            Kind::Expression => Some((Argument::Expression(expression(rest).to_owned()), "")),
            Kind::Ranges => {
                let mut cursor = Cursor::new(rest);
                Some((Argument::Ranges(cursor.list(Cursor::range)?), cursor.rest().trim_start()))
            }
            Kind::Properties | Kind::Aggregates => None,
        };
        match taken {
            Some((argument, after)) => {
                bound.push((slot.name.clone(), argument));
                rest = after;
            }
            None if slot.optional => {}
            None => return Err(format!("`{}` needs {}", definition.name, slot.usage())),
        }
    }
    match Cursor::new(rest).is_at_line_end()? {
        true => Ok(bound),
        false => Err(format!("`{}` has no place for `{}`", definition.name, next_word(rest).0)),
    }
}

/// Some of Wrangler's pages wrap the expression of an older form too.
fn expression(text: &str) -> &str {
    let inner = text.strip_prefix("exp:").and_then(|block| block.trim_start().strip_prefix('{')?.strip_suffix('}'));
    inner.unwrap_or(text).trim()
}
