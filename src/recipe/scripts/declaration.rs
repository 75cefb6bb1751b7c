//! The `//!` lines at the top of a script, which give its help, its arguments and an example.

use rhai::Dynamic;

use super::Fault;
use crate::recipe::arguments::{Arguments, unknown};
use crate::recipe::data::Value;
use crate::recipe::definition::{Kind, Slot, Use};

const KINDS: [(&str, Kind); 8] = [
    ("column", Kind::Column(Use::Reads)),
    ("text column", Kind::Column(Use::Text)),
    ("new column", Kind::Column(Use::Writes)),
    ("columns", Kind::Columns(Use::Reads)),
    ("text columns", Kind::Columns(Use::Text)),
    ("text", Kind::Text(&[])),
    ("number", Kind::Number),
    ("boolean", Kind::Boolean),
];

#[derive(Default)]
pub(super) struct Declaration {
    pub help: String,
    pub example: Option<String>,
    pub slots: Vec<Slot>,
}

impl Declaration {
    pub fn parse(source: &str) -> Result<Self, Fault> {
        let mut declaration = Self::default();
        let lines = (1..).zip(source.lines().map(str::trim));
        for (number, line) in lines.take_while(|(_, line)| line.is_empty() || line.starts_with("//")) {
            let Some(line) = line.strip_prefix("//!").map(str::trim).filter(|line| !line.is_empty()) else { continue };
            declaration.add(line).map_err(|cause| (Some(number), cause))?;
        }
        if declaration.help.is_empty() {
            return Err((Some(1), "it has no help; start it with a line such as `//! Rounds a price.`".into()));
        }
        Ok(declaration)
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        if let Some(example) = line.strip_prefix("example:") {
            self.example = Some(example.trim().to_owned());
        } else if let Some((name, kind)) = line.strip_prefix("argument ").and_then(|rest| rest.split_once(':')) {
            let (name, kind) = (name.trim(), kind.trim());
            let is_variable = name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name.bytes().all(|letter| letter.is_ascii_alphanumeric() || letter == b'_');
            if !is_variable || name == "row" || self.slots.iter().any(|slot| slot.name == name) {
                return Err(format!(
                    "`{name}` cannot name an argument; choose an unused word of letters, digits and `_`"
                ));
            }
            let (optional, kind) = kind.strip_prefix("optional ").map_or((false, kind), |kind| (true, kind.trim()));
            let found = KINDS.iter().find(|(known, _)| *known == kind);
            let (_, kind) = found.ok_or_else(|| unknown("kind of argument", kind, &KINDS.map(|(name, _)| name)))?;
            self.slots.push(Slot { optional, ..Slot::new(name, *kind) });
        } else if self.help.is_empty() {
            self.help = line.to_owned();
        } else {
            return Err(
                "the help has one line; after it, write `//! argument NAME: KIND` or `//! example: STATEMENT`".into()
            );
        }
        Ok(())
    }
}

/// What the script finds in the slot's variable.
pub(super) fn value(slot: &Slot, args: &Arguments) -> Result<Dynamic, String> {
    let name = &slot.name;
    Ok(match slot.kind {
        _ if args.get(name).is_none() => Dynamic::UNIT,
        Kind::Columns(_) => args.list(name).into_iter().collect(),
        Kind::Boolean => args.flag(name).unwrap_or_default().into(),
        Kind::Number => super::row::to_script(&Value::from_number(&args.string(name)).unwrap_or_default())?,
        _ => args.string(name).into(),
    })
}
