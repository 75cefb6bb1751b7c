//! The functions and methods, a table to a namespace.

mod call;
mod dates;
mod geo;
mod global;
mod json;
mod math;
mod methods;
mod numbers;
mod operators;
mod printf;
mod quality;
mod string;
mod string_edits;
mod table;
mod text;

pub(super) use call::{Call, Prepared, too_long};
pub(super) use table::{Function, Param};

use crate::recipe::arguments::unknown;
use crate::values::counted;

static NAMESPACES: &[(&str, &[Function])] = &[
    ("", global::TABLE),
    ("string", string::TABLE),
    ("math", math::TABLE),
    ("dq", quality::TABLE),
    ("date", dates::DATE),
    ("datetime", dates::DATETIME),
    ("json", json::TABLE),
    ("arithmetic", numbers::ARITHMETIC),
    ("decimal", numbers::DECIMAL),
    ("number", numbers::NUMBER),
    ("logical", numbers::LOGICAL),
    ("geo", geo::TABLE),
];

/// These hand their arguments to Java classes.
const REFUSED: [(&str, &str); 5] = [
    ("strings", "use `string:`"),
    ("escape", "use `string:replace`, `json:Stringify` or the directive `url-encode`"),
    ("bytes", "use `toBytes`, or the directives `set-type`, `encode` and `set-charset`"),
    ("arrays", "use `size`, `list[i]`, `=~` and `string:join`"),
    ("ddl", "the output's schema follows from the recipe, so use `drop` and `keep`"),
];

fn qualified(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { format!("{namespace}:{name}") }
}

/// As they are written: `concat`, `math:abs`.
pub fn function_names() -> Vec<String> {
    let in_namespace = |(namespace, table): &(&'static str, &'static [Function])| {
        let namespace = *namespace;
        table.iter().map(move |function| qualified(namespace, function.name))
    };
    NAMESPACES.iter().flat_map(in_namespace).collect()
}

pub fn method_names() -> Vec<&'static str> {
    names(methods::TABLE)
}

fn names(table: &[Function]) -> Vec<&'static str> {
    table.iter().map(|function| function.name).collect()
}

fn named(table: &'static [Function], name: &str) -> Option<&'static Function> {
    table.iter().find(|function| function.name == name)
}

fn table_of(namespace: &str) -> Option<&'static [Function]> {
    NAMESPACES.iter().find(|(own, _)| *own == namespace).map(|(_, table)| *table)
}

pub(super) fn exists(namespace: &str, name: &str) -> bool {
    table_of(namespace).and_then(|table| named(table, name)).is_some()
}

pub(super) fn operator(symbol: &str) -> Result<&'static Function, String> {
    named(operators::TABLE, symbol).ok_or_else(|| unknown("operator", symbol, &names(operators::TABLE)))
}

/// `count` leaves out the receiver.
pub(super) fn method(name: &str, count: usize) -> Result<&'static Function, String> {
    let method = named(methods::TABLE, name).ok_or_else(|| unknown("method", name, &method_names()))?;
    taking(method, name, count, 1)
}

pub(super) fn function(namespace: &str, name: &str, count: usize) -> Result<&'static Function, String> {
    let Some(table) = table_of(namespace) else {
        return Err(match REFUSED.iter().find(|(refused, _)| *refused == namespace) {
            Some((_, instead)) => {
                format!("the functions of `{namespace}:` are Java classes, and need a JVM; {instead}")
            }
            None => unknown("namespace", namespace, &NAMESPACES[1..].iter().map(|(own, _)| *own).collect::<Vec<_>>()),
        });
    };
    let written = qualified(namespace, name);
    if let Some(function) = named(table, name) {
        return taking(function, &written, count, 0);
    }
    let elsewhere = NAMESPACES.iter().find(|(_, table)| named(table, name).is_some());
    let has_other_case = table.iter().any(|function| function.name.eq_ignore_ascii_case(name));
    Err(match elsewhere.filter(|_| !has_other_case) {
        Some((other, _)) => format!("unknown function `{written}`; did you mean `{}`?", qualified(other, name)),
        None => unknown(format!("{} function", qualified(namespace, "")).trim(), name, &names(table)),
    })
}

fn taking(
    function: &'static Function,
    written: &str,
    count: usize,
    receivers: usize,
) -> Result<&'static Function, String> {
    let (least, most) = (function.least - receivers, function.most().map(|most| most - receivers));
    let wanted = match most {
        _ if least <= count && most.is_none_or(|most| count <= most) => return Ok(function),
        None => format!("at least {}", counted(least, "argument")),
        Some(most) if most == least => counted(most, "argument"),
        Some(most) => format!("{least} to {most} arguments"),
    };
    Err(format!("`{written}` is given {}; it takes {wanted}", counted(count, "argument")))
}
