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

/// The folders of one partition. With `folds_case`, values that differ only by case still get folders of their own.
pub fn folder(columns: &[String], values: &[Option<String>], folds_case: bool) -> Result<String, String> {
    let mut path = String::new();
    for (column, value) in columns.iter().zip(values) {
        let name = match value.as_deref() {
            None => format!("{column}={NULL}"),
            Some(NULL) => return Err(format!("column {column:?} has the text {NULL}, which readers take for a null")),
            Some(value) => format!("{column}={}", escape(value, folds_case)),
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

fn escape(value: &str, folds_case: bool) -> String {
    let (bytes, mut escaped) = (value.as_bytes(), String::new());
    for (index, &byte) in bytes.iter().enumerate() {
        let is_plain = match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => true,
            b'A'..=b'Z' => !folds_case,
            // Windows drops a last dot, and a folder must not match `*.parquet`.
            b'.' => bytes.get(index + 1).is_some_and(u8::is_ascii_digit),
            _ => false,
        };
        let _ = if is_plain { escaped.write_char(byte.into()) } else { write!(escaped, "%{byte:02X}") };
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
            let name = folder(&["k".into()], &[Some(value.clone())], true).unwrap();
            assert!(crate::store::fault(&name).is_none() && !name.contains(['/', '\\']) && !name.ends_with('.'));
            assert_eq!(percent_encoding::percent_decode_str(&name[2..]).decode_utf8().unwrap(), value);
            assert_eq!(*seen.entry(name.to_lowercase()).or_insert(value.clone()), value);
        }
    }
}
