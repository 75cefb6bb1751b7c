//! `parse-as-hl7`: version 2 messages in their usual encoding, with pipes.

use indexmap::IndexMap;
use serde_json::{Map, Value as Tree};

use super::spread::{depth, depth_slot, spread_converted};
use crate::recipe::definition::{Action, Definition, Slot, Use};
use crate::values::quoted;

pub(super) fn definition() -> Definition {
    Definition::new(
        "parse-as-hl7",
        [Slot::column("column", Use::Text), depth_slot()],
        "Adds an HL7 v2 message's fields, named like `column_hl7_PID_5_1`. A repeated segment becomes a JSON array.",
        "parse-as-hl7 :message",
        |args| {
            let (column, depth) = (args.string("column"), depth(args)?);
            Action::each(move |frame| {
                let Some(values) = frame.get(&column) else { return };
                spread_converted(frame, &values, &format!("{column}_hl7"), depth, |message| {
                    let tree =
                        to_tree(message).map_err(|cause| format!("{} is not HL7: {cause}", quoted(message.as_bytes())));
                    tree.map(|tree| tree.to_string())
                })
            })
        },
    )
}

/// A message declares its own.
struct Separators {
    field: char,
    component: char,
    repeat: char,
    escape: char,
    subcomponent: char,
}

fn to_tree(message: &str) -> Result<Tree, String> {
    // The two control characters frame a message on the wire.
    let message =
        message.trim_start_matches(['\u{feff}', '\x0b', '\r', '\n', ' ']).trim_end_matches(['\x1c', '\r', '\n']);
    let marks: Vec<_> = message.strip_prefix("MSH").ok_or("it does not start with MSH")?.chars().take(5).collect();
    let is_mark = |(at, mark): (usize, &char)| mark.is_ascii_punctuation() && !marks[..at].contains(mark);
    let (&[field, component, repeat, escape, subcomponent], true) = (&marks[..], marks.iter().enumerate().all(is_mark))
    else {
        return Err(r"MSH is not followed by five different separators, such as |^~\&".into());
    };
    let separators = Separators { field, component, repeat, escape, subcomponent };
    let mut segments: IndexMap<&str, Vec<Tree>> = IndexMap::new();
    for line in message.split(['\r', '\n']).map(str::trim_start).filter(|line| !line.is_empty()) {
        let (name, fields) = line.split_once(field).unwrap_or((line, ""));
        if name.len() != 3 || !name.bytes().all(|letter| letter.is_ascii_alphanumeric()) {
            return Err(format!("{} is no segment's name", quoted(name.as_bytes())));
        }
        let segment = separators.segment(name, fields);
        if name == "MSH" && !segment.contains_key("9") {
            return Err("MSH-9, the type of the message, is empty".into());
        }
        if !segment.is_empty() {
            segments.entry(name).or_default().push(segment.into());
        }
    }
    let one_or_all = |mut all: Vec<Tree>| if all.len() == 1 { all.remove(0) } else { all.into() };
    Ok(segments.into_iter().map(|(name, all)| (name, one_or_all(all))).collect())
}

impl Separators {
    fn segment(&self, name: &str, fields: &str) -> Map<String, Tree> {
        let (mut segment, mut fields) = (Map::new(), fields.split(self.field));
        if name == "MSH" {
            segment.insert("1".into(), self.field.to_string().into());
            segment.insert("2".into(), fields.next().into());
        }
        for (number, field) in (segment.len() + 1..).zip(fields) {
            let repeats: Vec<_> = field.split(self.repeat).filter_map(|text| self.field_value(text)).collect();
            // Wrangler gives the last repeat alone, and the others must not be lost.
            segment.extend(repeats.last().map(|last| (number.to_string(), last.clone())));
            if repeats.len() > 1 {
                segment.insert(format!("{number}_all"), repeats.into());
            }
        }
        segment
    }

    fn field_value(&self, text: &str) -> Option<Tree> {
        let text = text.trim_end_matches([self.component, self.subcomponent]);
        if !text.contains([self.component, self.subcomponent]) {
            return (!text.is_empty()).then(|| self.unescaped(text).into());
        }
        let components = (1usize..).zip(text.split(self.component)).filter(|(_, component)| !component.is_empty());
        Some(components.map(|(number, component)| (number.to_string(), self.unescaped(component))).collect())
    }

    /// Sequences for anything but a separator, such as `\.br\`, stay as they are.
    fn unescaped(&self, mut text: &str) -> String {
        let mut out = String::new();
        while let Some((before, rest)) = text.split_once(self.escape)
            && let Some((code, after)) = rest.split_once(self.escape)
        {
            out += before;
            match code {
                "F" => out.push(self.field),
                "S" => out.push(self.component),
                "R" => out.push(self.repeat),
                "E" => out.push(self.escape),
                "T" => out.push(self.subcomponent),
                _ => out += &text[before.len()..text.len() - after.len()],
            }
            text = after;
        }
        out + text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_components_come_back_and_damage_never_panics() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = [
            ("|", r"\F\"),
            ("^", r"\S\"),
            ("~", r"\R\"),
            ("\\", r"\E\"),
            ("&", r"\T\"),
            ("é", "é"),
            ("F", "F"),
            ("\"", "\""),
        ];
        for _ in 0..3000 {
            let (plain, escaped): (String, String) =
                (0..random.usize(1..6)).map(|_| random.choice(pieces).unwrap()).unzip();
            let (field, component) = (random.usize(1..9), random.usize(2..5));
            let (bars, carets) = ("|".repeat(field), "^".repeat(component - 1));
            let message = format!("MSH|^~\\&|||||||ADT\rZZ1{bars}{carets}{escaped}^|x\r");
            assert_eq!(to_tree(&message).unwrap()["ZZ1"][field.to_string()][component.to_string()], plain, "{message}");
            let mut letters: Vec<_> = message.chars().collect();
            for _ in 0..3 {
                let at = random.usize(..letters.len());
                letters[at] = random.choice(['|', '^', '~', '\\', '&', '\r', 'é']).unwrap();
            }
            let damaged = String::from_iter(&letters[..random.usize(..=letters.len())]);
            assert!(to_tree(&damaged).iter().all(|tree| tree.get("MSH").is_some()), "{damaged}");
        }
    }
}
