//! Hive-style folder names, `column=value`, which every store can hold and no reader passes over.

use std::fmt::Write;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What file systems allow for one name.
const NAME_BYTES: usize = 255;
/// Leaves room for the sink's own folder and the file's name in an object store's 1,024 bytes.
const PATH_BYTES: usize = 700;

/// Why a column cannot name folders. Readers disagree on whether a name is escaped, so it never is.
pub fn fault(column: &str) -> Option<&'static str> {
    if column.trim().is_empty() {
        Some("it is empty")
    } else if column.trim().starts_with(['_', '.']) {
        Some("readers pass over folders that start with `_` or `.`")
    } else if column.contains(|letter: char| letter.is_control() || r#"/\=%:*?"<>|"#.contains(letter)) {
        Some(r#"a folder's name cannot have any of / \ = % : * ? " < > |"#)
    } else {
        None
    }
}

/// Which letters of a value stay as they are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Letters {
    /// Those of all scripts. Spark would read each escaped byte as a letter of its own.
    #[default]
    All,
    Ascii,
    /// For a store that ignores case, where values that differ only by that must still get folders of their own.
    SmallAscii,
}

/// The folders of one partition.
pub fn folder(columns: &[String], values: &[Option<String>], letters: Letters) -> Result<String, String> {
    let mut path = String::new();
    for (column, value) in columns.iter().zip(values) {
        let name = match value.as_deref() {
            None => format!("{column}={NULL}"),
            Some(NULL) => return Err(format!("column {column:?} has the text {NULL}, which readers take for a null")),
            Some(value) => format!("{column}={}", escape(value, letters)),
        };
        path = crate::store::join(&path, &name);
        if name.len() > NAME_BYTES || path.len() > PATH_BYTES {
            return Err(format!(
                "a value of column {column:?} is too long for a folder's name \
                 ({NAME_BYTES} bytes when escaped, and {PATH_BYTES} for all levels)"
            ));
        }
    }
    Ok(path)
}

fn escape(value: &str, letters: Letters) -> String {
    let mut escaped = String::new();
    for (index, letter) in value.char_indices() {
        let is_plain = match letter {
            'a'..='z' | '0'..='9' | '-' | '_' => true,
            'A'..='Z' => letters != Letters::SmallAscii,
            // Windows drops a last dot, and a folder must not match `*.parquet`.
            '.' => value.as_bytes().get(index + 1).is_some_and(u8::is_ascii_digit),
            _ => letters == Letters::All && !letter.is_ascii() && !letter.is_control(),
        };
        match is_plain {
            true => escaped.push(letter),
            false => letter.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(escaped, "%{byte:02X}")),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn each_value_has_one_safe_folder_that_decodes_to_it() {
        let letters = ["a", "A", "4", "1", "%", ".", "/", "\\", "=", " ", "\n", "\0", "é", "É", "_", "+"];
        let (mut random, mut seen) = (fastrand::Rng::with_seed(4), HashMap::new());
        for _ in 0..20_000 {
            let value: String = (0..random.usize(..5)).map(|_| random.choice(letters).unwrap()).collect();
            let names = [Letters::SmallAscii, Letters::All]
                .map(|own| folder(&["k".into()], &[Some(value.clone())], own).unwrap());
            for name in &names {
                assert!(crate::store::fault(name).is_none() && !name.contains(['/', '\\']) && !name.ends_with('.'));
                assert_eq!(percent_encoding::percent_decode_str(&name[2..]).decode_utf8().unwrap(), value);
            }
            assert_eq!(*seen.entry(names[0].to_lowercase()).or_insert(value.clone()), value);
        }
    }
}
