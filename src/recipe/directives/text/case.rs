//! Letter case and white space. Values that are not text stay as they are.

use arrow::array::{Array, StringArray, StringBuilder};

use crate::recipe::data::{Frame, OnOther, Vector};
use crate::recipe::definition::{Action, Definition, Slot, Use};

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        define("uppercase", "Puts text in upper case.", |frame, values| {
            recase(frame, values, <[u8]>::make_ascii_uppercase, push_upper)
        }),
        define("lowercase", "Puts text in lower case.", |frame, values| {
            recase(frame, values, <[u8]>::make_ascii_lowercase, push_lower)
        }),
        define(
            "titlecase",
            "Puts the first letter of each word in upper case, and the rest in lower.",
            |frame, values| rewrite(frame, values, push_title),
        ),
        define("trim", "Removes white space, no-break spaces included, from both ends.", |frame, values| {
            trim(frame, values, |text| text.trim_matches(is_space))
        }),
        define("ltrim", "Removes white space from the start.", |frame, values| {
            trim(frame, values, |text| text.trim_start_matches(is_space))
        }),
        define("rtrim", "Removes white space from the end.", |frame, values| {
            trim(frame, values, |text| text.trim_end_matches(is_space))
        }),
    ]
}

fn define(name: &str, help: &str, change: fn(&mut Frame, &Vector) -> Vector) -> Definition {
    Definition::new(name, [Slot::column("column", Use::Passes)], help, &format!("{name} :city"), move |args| {
        let name = args.string("column");
        Action::each(move |frame| {
            frame.pass_on(&name, |frame, values, _| match values {
                Vector::Text(_) | Vector::Constant(..) | Vector::Mixed(_) => change(frame, values),
                _ => values.clone(),
            })
        })
    })
}

fn rewrite(frame: &mut Frame, values: &Vector, push: impl Fn(&str, &mut String)) -> Vector {
    frame.map_text(values, OnOther::Skip, |text, out| {
        push(text, out);
        Ok(())
    })
}

/// ASCII keeps its length, so a column of it is changed in one pass.
fn recase(frame: &mut Frame, values: &Vector, in_ascii: fn(&mut [u8]), push: impl Fn(&str, &mut String)) -> Vector {
    if let Vector::Text(texts) = values
        && texts.values().is_ascii()
    {
        let mut bytes = texts.values().to_vec();
        in_ascii(&mut bytes);
        if let Ok(changed) = StringArray::try_new(texts.offsets().clone(), bytes.into(), texts.nulls().cloned()) {
            return Vector::Text(changed);
        }
    }
    rewrite(frame, values, push)
}

fn push_upper(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_uppercase();
    } else {
        out.extend(text.chars().flat_map(char::to_uppercase));
    }
}

fn push_lower(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_lowercase();
    } else if text.contains('Σ') {
        // The one letter whose lower case depends on its place in the word.
        out.push_str(&text.to_lowercase());
    } else {
        out.extend(text.chars().flat_map(char::to_lowercase));
    }
}

fn push_title(text: &str, out: &mut String) {
    let mut starts_word = true;
    let mut push = |letter: char| {
        // As in Java, a letter such as `ß` never becomes two.
        let upper = starts_word.then(|| letter.to_uppercase()).filter(|upper| upper.len() == 1);
        out.push(upper.and_then(|mut upper| upper.next()).unwrap_or(letter));
        starts_word = match letter {
            '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}' => false,
            _ => letter.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&letter),
        };
    };
    if text.is_ascii() {
        text.bytes().for_each(|byte| push(byte.to_ascii_lowercase().into()));
    } else {
        text.to_lowercase().chars().for_each(push);
    }
}

fn is_space(letter: char) -> bool {
    letter.is_whitespace() || letter == '\u{180e}'
}

fn trim(frame: &mut Frame, values: &Vector, cut: impl Fn(&str) -> &str) -> Vector {
    let Vector::Text(texts) = values else {
        return rewrite(frame, values, |text, out| out.push_str(cut(text)));
    };
    if texts.iter().flatten().all(|text| cut(text).len() == text.len()) {
        return values.clone();
    }
    let mut out = StringBuilder::with_capacity(texts.len(), texts.values().len());
    texts.iter().for_each(|text| out.append_option(text.map(&cut)));
    Vector::Text(out.finish())
}
