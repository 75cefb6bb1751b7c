//! Arguments to slots, by position and kind.

use crate::recipe::arguments::Argument;
use crate::recipe::definition::{Definition, Kind};

pub(super) type Bound = Vec<(String, Argument)>;

pub(super) fn current(definition: &Definition, arguments: Vec<Argument>) -> Result<Bound, String> {
    let (mut arguments, mut bound) = (arguments.into_iter().peekable(), Vec::new());
    for slot in &definition.slots {
        match arguments.next_if(|argument| fits(argument, slot.kind)) {
            Some(argument) => bound.push((slot.name.clone(), argument)),
            None if slot.optional => {}
            None => {
                let found = arguments.peek().map(|found| format!(", and has {} there", described(found)));
                return Err(format!("`{}` needs {}{}", definition.name, slot.usage(), found.unwrap_or_default()));
            }
        }
    }
    match arguments.next() {
        Some(spare) => Err(format!("`{}` has no place for {}", definition.name, described(&spare))),
        None => Ok(bound),
    }
}

fn fits(argument: &Argument, kind: Kind) -> bool {
    match (argument, kind) {
        (Argument::Columns(items), Kind::Column(_)) | (Argument::Numbers(items), Kind::Number) => items.len() == 1,
        (Argument::Columns(_), Kind::Columns(_))
        | (Argument::Numbers(_), Kind::Numbers)
        | (Argument::Word(_), Kind::Word(_))
        | (Argument::Text(_), Kind::Text(_))
        | (Argument::Boolean(_), Kind::Boolean)
        | (Argument::Expression(_), Kind::Expression)
        | (Argument::Properties(_), Kind::Properties)
        | (Argument::Ranges(_), Kind::Ranges)
        | (Argument::Aggregates(_), Kind::Aggregates) => true,
        _ => false,
    }
}

fn described(argument: &Argument) -> String {
    match argument {
        Argument::Columns(names) => format!("`:{}`", names.join(",:")),
        Argument::Numbers(numbers) => format!("`{}`", numbers.join(",")),
        Argument::Word(word) => format!("`{word}`"),
        Argument::Text(text) => format!("'{text}'"),
        Argument::Boolean(flag) => format!("`{flag}`"),
        Argument::Expression(_) => "an expression".into(),
        Argument::Properties(_) => "properties".into(),
        Argument::Ranges(_) => "ranges".into(),
        Argument::Aggregates(_) => "a function".into(),
    }
}
