//! The links of an index page.

use std::collections::BTreeSet;

use html5gum::{Token, Tokenizer};
use percent_encoding::percent_decode_str;
use url::Url;

fn decoded(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

/// The path of a URL below a folder's.
pub(super) fn path_below(url: &Url, folder: &Url) -> Option<String> {
    let path = decoded(url.path()).strip_prefix(&decoded(folder.path()))?.to_owned();
    (url.origin() == folder.origin()).then_some(path)
}

/// The paths that the page at `page` links to below `folder`. That of a subfolder ends in a slash.
pub(super) fn links(html: &[u8], page: &Url, folder: &Url) -> BTreeSet<String> {
    let (mut base, mut paths) = (page.clone(), BTreeSet::new());
    for Ok(token) in Tokenizer::new(html) {
        let Token::StartTag(tag) = token else { continue };
        let target =
            tag.attributes.get(b"href".as_slice()).and_then(|href| base.join(&String::from_utf8_lossy(href)).ok());
        match (&**tag.name, target) {
            (b"base", Some(target)) => base = target,
            (b"a", Some(target)) if target.path() != page.path() => paths.extend(path_below(&target, folder)),
            _ => {}
        }
    }
    paths.remove("");
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_below_the_folder_count() {
        let folder: Url = "https://host/in/".parse().unwrap();
        let inside = ["a.csv", "./a.csv#top", "/in/b%20c.csv?x=1", "https://host/in/sub/", "sub/d&amp;e.csv"];
        let outside =
            ["?C=N", "../", "../x.csv", "%2e%2e/x.csv", "/input/x.csv", "//other/in/x.csv", "http://host/in/x"];
        let html: String =
            [&inside[..], &outside].concat().iter().map(|href| format!("<A HREF='{href}'>x</A>")).collect();
        let found = Vec::from_iter(links(html.as_bytes(), &folder, &folder));
        assert_eq!(found, ["a.csv", "b c.csv", "sub/", "sub/d&e.csv"]);
    }
}
