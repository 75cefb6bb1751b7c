//! Paths inside a store.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::Scope;

/// Why `path` may not be used, if it could leave the folder or end an FTP command early.
pub fn fault(path: &str) -> Option<&'static str> {
    if path.is_empty() || path.ends_with('/') {
        Some("it has no file name")
    } else if path.starts_with(['/', '\\']) {
        Some("it starts with a slash")
    } else if path.contains(['\r', '\n', '\0']) {
        Some("it contains a line break or a NUL")
    } else if path.split(['/', '\\']).any(|part| part == "." || part == "..") {
        // Windows servers take a backslash as a separator too.
        Some("it has a `.` or `..` part")
    } else {
        None
    }
}

/// Without `..`, and without a look at the disk.
pub(super) fn absolute(path: &Path) -> Result<PathBuf, String> {
    let absolute = std::path::absolute(path).map_err(|error| format!("cannot make the path absolute: {error}"))?;
    let mut folder = PathBuf::new();
    for component in absolute.components() {
        match component {
            Component::ParentDir => drop(folder.pop()),
            other => folder.push(other),
        }
    }
    Ok(folder)
}

/// A part of a URL.
pub(super) fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| "the URL has a % escape that is not UTF-8; write a % sign as %25".into())
}

/// Either side may be empty.
pub fn join(folder: &str, below: &str) -> String {
    let separator = if folder.is_empty() || below.is_empty() || folder.ends_with('/') { "" } else { "/" };
    format!("{folder}{separator}{below}")
}

pub fn file_name(path: &str) -> &str {
    split(path).1
}

/// The folder and the file name.
pub fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => ("", path),
    }
}

/// An unused name in the same folder. It starts with a dot, so that readers pass it over.
pub fn temporary_beside(path: &str) -> String {
    join(split(path).0, &format!(".ingestd-{:016x}.tmp", fastrand::u64(..)))
}

impl Scope {
    /// Whether the file at this path below `folder` is wanted.
    pub fn wants(&self, file: &str) -> bool {
        file.starts_with(&self.prefix) && (self.recursive || !file.contains('/'))
    }

    /// Whether the subfolder at this path below `folder` can hold wanted files.
    pub(super) fn enters(&self, subfolder: &str) -> bool {
        let subfolder = format!("{subfolder}/");
        self.recursive && (subfolder.starts_with(&self.prefix) || self.prefix.starts_with(&subfolder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_escape_or_inject_are_faulty() {
        for path in ["", "/a", "\\a", "a/", "..", "../a", "a/../../b", "a\\..\\b", "./a", "a\r\nDELE b", "a\0"] {
            assert!(fault(path).is_some(), "{path:?}");
        }
        for path in ["a", " a", "a..b", "...", ".a/..b", "a//b", "a\tb", "-a", "a\\b"] {
            assert_eq!(fault(path), None, "{path:?}");
        }
    }

    #[test]
    fn a_prefix_limits_the_folders_entered() {
        let scope = Scope { prefix: "2026/03".into(), recursive: true, ..Scope::default() };
        assert!(["2026", "2026/03", "2026/031", "2026/03/01"].iter().all(|folder| scope.enters(folder)));
        assert!(!["202", "2025", "2026/0", "2026/04"].iter().any(|folder| scope.enters(folder)));
    }
}
