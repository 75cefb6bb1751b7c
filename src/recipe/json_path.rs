//! JSONPath, in the standard's spelling or Jayway's. Results are cut from the text, so no number loses a digit.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use serde_json::Value as Tree;

use super::data::Value;
use super::limits::VALUE_BYTES;
use crate::values::json::{self, Scanner};
use crate::values::{quoted, whole_regex};

/// Each one multiplies the work by the depth of the document.
const DESCENTS: usize = 3;
/// The library's parser recurses, and backtracks at every level.
const NESTING: usize = 8;

pub struct JsonPath {
    source: String,
    route: Route,
    /// It ends in `.length()`.
    counts: bool,
}

enum Route {
    /// To one value, which needs no tree.
    Definite(Vec<Step>),
    Query(serde_json_path::JsonPath),
}

enum Step {
    Name(String),
    /// From the end if it is negative.
    Index(i64),
}

impl JsonPath {
    pub fn parse(source: &str) -> Result<Self, String> {
        let invalid = |cause: String| {
            format!(
                "the JSONPath `{source}` is not valid ({cause}); write it like `$.items[0].name` or `$..[?(@.x > 1)]`"
            )
        };
        let counted = [".length()", ".size()"].iter().find_map(|function| source.trim().strip_suffix(function));
        let standard = standardised(counted.unwrap_or(source.trim())).map_err(invalid)?;
        let query = serde_json_path::JsonPath::parse(&standard).map_err(|error| invalid(error.message().to_owned()))?;
        let route = definite_steps(&standard).map_or(Route::Query(query), Route::Definite);
        Ok(Self { source: source.to_owned(), route, counts: counted.is_some() })
    }

    /// A path to one value gives that value, and must find it. Any other gives a JSON array.
    pub fn select(&self, json: &str) -> Result<Value<'static>, String> {
        let malformed = |error| not_json(json, error);
        let whole = whole_value(json).map_err(malformed)?;
        let value = match &self.route {
            Route::Definite(steps) => {
                let found = follow(steps, json.as_bytes(), whole).map_err(malformed)?;
                let found = found.ok_or_else(|| format!("there is nothing at {}", self.source))?;
                Value::from_json(json, &found).map_err(malformed)?
            }
            Route::Query(query) => gather(query, json)?,
        };
        if self.counts { length(&value) } else { Ok(value.into_owned()) }
    }
}

/// The message for text that the scanner refuses.
pub fn not_json(text: &str, error: json::Error) -> String {
    let cause = match error {
        json::Error::Incomplete => "it ends too early".to_owned(),
        json::Error::Unexpected(at) => format!("it goes wrong at byte {}", at + 1),
        json::Error::TooDeep => format!("it nests deeper than {} levels, which is the limit", json::MAX_DEPTH),
    };
    format!("{} is not JSON: {cause}", quoted(text.as_bytes()))
}

/// The one value that is all of the text.
pub fn whole_value(text: &str) -> json::Result<json::Value> {
    let mut scanner = Scanner::new(text.as_bytes(), 0);
    let value = scanner.value()?;
    if scanner.peek().is_ok() { Err(json::Error::Unexpected(scanner.at)) } else { Ok(value) }
}

fn follow(steps: &[Step], text: &[u8], mut value: json::Value) -> json::Result<Option<json::Value>> {
    for step in steps {
        let (mut scanner, mut found) = (Scanner::new(text, value.span.start), None);
        match (step, scanner.peek()?) {
            (Step::Name(name), b'{') => scanner.object(|key, member| {
                if key.string(text)? == name.as_bytes() {
                    found = Some(member);
                }
                Ok(())
            })?,
            (Step::Index(index), b'[') => {
                let mut elements = Vec::new();
                scanner.array(|element| {
                    elements.push(element);
                    Ok(())
                })?;
                let index = if *index < 0 { index + elements.len() as i64 } else { *index };
                found = usize::try_from(index).ok().and_then(|index| elements.into_iter().nth(index));
            }
            _ => {}
        }
        let Some(next) = found else { return Ok(None) };
        value = next;
    }
    Ok(Some(value))
}

fn gather(query: &serde_json_path::JsonPath, text: &str) -> Result<Value<'static>, String> {
    let tree: Tree = serde_json::from_str(text).map_err(|error| format!("the JSON cannot be searched: {error}"))?;
    let nodes: Vec<_> = query.query(&tree).into_iter().map(std::ptr::from_ref).collect();
    let mut spans = nodes.iter().map(|node| (*node, 0..0)).collect();
    locate(&tree, &mut Scanner::new(text.as_bytes(), 0), &mut spans).map_err(|error| not_json(text, error))?;
    let parts: Vec<_> = nodes.iter().map(|node| &text[spans[node].clone()]).collect();
    if parts.iter().map(|part| part.len() + 1).sum::<usize>() > VALUE_BYTES {
        return Err(format!("the path selects more than {} MiB, which is the limit", VALUE_BYTES >> 20));
    }
    Ok(Value::compact_json(&format!("[{}]", parts.join(","))).into_owned())
}

/// Walks the tree beside its text, and notes where the wanted nodes are.
fn locate(node: &Tree, scanner: &mut Scanner, spans: &mut HashMap<*const Tree, Range<usize>>) -> json::Result<()> {
    // A repeated key's earlier value has no node of its own, and its last overwrites what that noted.
    static OVERWRITTEN: Tree = Tree::Null;
    let (first, start, mut indices) = (scanner.peek()?, scanner.at, 0..);
    match first {
        b'{' => scanner.sequence(b'{', b'}', |scanner| {
            let key = scanner.key()?.string(scanner.text)?;
            locate(node.get(&*String::from_utf8_lossy(&key)).unwrap_or(&OVERWRITTEN), scanner, spans)
        })?,
        b'[' => scanner.sequence(b'[', b']', |scanner| {
            locate(indices.next().and_then(|index: usize| node.get(index)).unwrap_or(&OVERWRITTEN), scanner, spans)
        })?,
        _ => _ = scanner.value()?,
    }
    if let Some(span) = spans.get_mut(&std::ptr::from_ref(node)) {
        *span = start..scanner.at;
    }
    Ok(())
}

fn length(value: &Value) -> Result<Value<'static>, String> {
    let Value::Json(text) = value else { return Err(value.is_not("an array or an object, so it has no length")) };
    let (mut scanner, mut count) = (Scanner::new(text.as_bytes(), 0), 0i64);
    let mut add = || {
        count += 1;
        Ok(())
    };
    if text.starts_with('[') { scanner.array(|_| add()) } else { scanner.object(|_, _| add()) }
        .map_err(|error| not_json(text, error))?;
    Ok(count.into())
}

const STRING: &str = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#;

/// Rewrites what only Jayway takes: no `$`, any name after a dot, `.[`, and `=~ /regex/`.
fn standardised(path: &str) -> Result<String, String> {
    static TOKEN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        let dotted = r"(?<dots>\.\.?)(?<name>[^.\[\]()\s=!<>&|,']*)";
        let pattern = r"\s*=~\s*/(?<regex>(?:[^/\\]|\\.)*)/(?<flags>[ims]*)";
        Regex::new(&format!(r"(?s){STRING}|{dotted}|{pattern}|(?<number>[0-9]+(?:\.[0-9]+)?)|."))
    });
    let path = if path.starts_with('$') { path.to_owned() } else { format!("$.{path}") };
    let (mut out, mut operand, mut descents, mut depth) = (String::new(), 0, 0, 0usize);
    for token in TOKEN.as_ref().map_err(ToString::to_string)?.captures_iter(&path) {
        let part = |name| token.name(name).map(|part| part.as_str());
        if let (Some(dots), Some(name)) = (part("dots"), part("name")) {
            descents += dots.len() - 1;
            let descent = if dots == ".." { dots } else { "" };
            out += &match name {
                "" if path[token.get_match().end()..].starts_with('[') => descent.to_owned(),
                "" => return Err("a dot has no name after it".into()),
                "*" => format!("{descent}[*]"),
                _ => format!("{descent}[{}]", Tree::from(name)),
            };
        } else if let (Some(regex), Some(flags)) = (part("regex"), part("flags")) {
            let regex = format!("(?{flags}:{})", regex.replace(r"\/", "/"));
            whole_regex(&regex)?;
            out.insert_str(operand, "match(");
            out += &format!(",{})", Tree::from(regex));
        } else {
            match &token[0] {
                "@" | "$" => operand = out.len(),
                "(" | "[" => depth += 1,
                ")" | "]" => depth = depth.saturating_sub(1),
                _ => {}
            }
            if part("number").is_some_and(|number| number.parse::<u128>().is_ok_and(|whole| whole >= 1 << 53)) {
                return Err(format!("{} has too many digits to be compared exactly", &token[0]));
            }
            out += &token[0];
        }
        if descents > DESCENTS || depth > NESTING {
            return Err(format!("the limits are {DESCENTS} of `..` and {NESTING} levels of brackets"));
        }
    }
    Ok(out)
}

/// `None` unless the path is nothing but single names and indices.
fn definite_steps(standard: &str) -> Option<Vec<Step>> {
    static STEP: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!(r"^\s*\[\s*({STRING}|-?[0-9]+)\s*\]")).ok());
    let (mut rest, mut steps) = (standard.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let step = STEP.as_ref()?.captures(rest)?;
        let selector = &step[1];
        steps.push(match selector.strip_prefix('\'').and_then(|name| name.strip_suffix('\'')) {
            Some(name) => Step::Name(
                serde_json::from_str(&format!("\"{}\"", name.replace(r"\'", "'").replace('"', "\\\""))).ok()?,
            ),
            None if selector.starts_with('"') => Step::Name(serde_json::from_str(selector).ok()?),
            None => Step::Index(selector.parse().ok()?),
        });
        rest = &rest[step[0].len()..];
    }
    Some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHOP: &str = r#"{"a-b": {"c d": 1.5}, "n": null,
        "items": [{"x": 1, "name": "Oar"}, {"x": 2.5, "name": "net", "id": 123456789012345678901234}]}"#;

    #[test]
    fn takes_both_spellings_and_keeps_digits() {
        for (path, expected) in [
            ("$.a-b['c d']", "1.5"),
            ("items[0].name", r#""Oar""#),
            ("$.items.[-1].id", "123456789012345678901234"),
            ("$..id", "[123456789012345678901234]"),
            ("$.items[?(@.x > 1.5)].name", r#"["net"]"#),
            ("$.items[?(@.name =~ /o.*/i && @.x == 1)].x", "[1]"),
            ("$.items[*].x", "[1,2.5]"),
            ("$.items[*].none", "[]"),
            ("$.items.length()", "2"),
            ("$['a-b']", r#"{"c d":1.5}"#),
            ("n", "null"),
        ] {
            assert_eq!(JsonPath::parse(path).unwrap().select(SHOP).unwrap().json(), expected, "{path}");
        }
    }

    #[test]
    fn says_what_is_wrong() {
        let select = |path, json| JsonPath::parse(path).and_then(|path| path.select(json)).unwrap_err();
        assert!(select("$.items[2]", SHOP).contains("nothing at $.items[2]"));
        assert!(select("$.a", r#"{"a":1} x"#).contains("is not JSON"));
        assert!(select("$.a[", SHOP).contains("not valid"));
        assert!(select("$[?(@.id == 9007199254740993)]", SHOP).contains("too many digits"));
    }
}
