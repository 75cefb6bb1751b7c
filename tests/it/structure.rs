//! Data flows one way through `src/`: a folder imports only those before it, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

const ORDER: &str = "sync crash cpu values diagnostic connect store schema profile decode recipe checks sink ledger select \
    expect config context history source load run explore monitor daemon console cli";

/// Each file's code, without its comments and unit tests, by its path below `src`.
fn sources(folder: &Path, found: &mut BTreeMap<PathBuf, String>) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in std::fs::read_dir(root.join(folder)).unwrap().map(Result::unwrap) {
        let path = folder.join(entry.file_name());
        if entry.path().is_dir() {
            sources(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(entry.path()).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
            found.insert(path, Vec::from_iter(lines.filter(|line| !line.trim().starts_with("//"))).join("\n"));
        }
    }
}

/// By file, the words that follow `prefix::`, also within braces.
fn imports(prefix: &str) -> BTreeMap<PathBuf, BTreeSet<String>> {
    let (path, mut files) = (Regex::new(&format!(r"\b{prefix}::(\{{[^}}]*|\w+)")).unwrap(), BTreeMap::new());
    sources(Path::new(""), &mut files);
    let words = |text: &str| Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned));
    files
        .into_iter()
        .map(|(file, code)| (file, path.captures_iter(&code).flat_map(|found| words(&found[1])).collect()))
        .collect()
}

#[test]
fn a_folder_imports_only_those_before_it() {
    let place = |name: &str| ORDER.split(' ').position(|folder| folder == name);
    for (file, names) in imports("crate") {
        let folder = Path::new(file.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        if !["lib", "main"].contains(&folder) {
            let own = place(folder).unwrap_or_else(|| panic!("give {folder} its place in the order"));
            let later: Vec<_> = names.iter().filter(|name| place(name).is_some_and(|other| other > own)).collect();
            assert!(later.is_empty(), "{} imports {later:?}", file.display());
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let siblings = |(file, names): (PathBuf, BTreeSet<String>)| {
        let imported: Vec<_> = names.iter().map(|name| file.with_file_name(format!("{name}.rs"))).collect();
        (file, imported)
    };
    let mut left: BTreeMap<_, _> =
        imports("super").into_iter().filter(|(file, _)| !file.ends_with("mod.rs")).map(siblings).collect();
    assert!(left.len() > 100);
    while let Some(free) =
        left.iter().find(|(file, uses)| uses.iter().all(|other| other == *file || !left.contains_key(other)))
    {
        left.remove(&free.0.clone());
    }
    assert!(left.is_empty(), "these are in a circle, or import one: {:?}", left.keys());
}
