#![no_main]

use std::collections::HashSet;
use std::ops::Range;

use ingestd_fuzz::decode::xml::choose::{Choice, Chooser};
use ingestd_fuzz::decode::xml::outline::{DOCUMENT, Outline};
use ingestd_fuzz::decode::xml::record::{Parser, Shape};
use ingestd_fuzz::decode::xml::walk::{Step, Walker};
use ingestd_fuzz::values::json;

/// The records, and whether the document is whole, when the text arrives `step` bytes at a time.
fn records(text: &[u8], path: &[String], step: usize) -> (Vec<Range<usize>>, bool) {
    let (mut walker, mut found, mut at, mut end) = (Walker::new(path.to_vec()), Vec::new(), 0, 0);
    loop {
        match walker.step(&text[..end], at, end == text.len()) {
            Ok(Step::Record(record)) => {
                assert!(record.start == at && record.end > at);
                at = record.end;
                found.push(record);
            }
            Ok(Step::Passed(next)) => assert!(std::mem::replace(&mut at, next) < next),
            Ok(Step::NeedsMore) => {
                assert!(end < text.len());
                end = text.len().min(end + step);
            }
            ending => return (found, ending.is_ok()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (text, outline) = (text.as_bytes(), Outline::of_start(text.as_bytes()));
    let chooser = Chooser { outline: &outline, knows: &|name| name == "known" };
    let choice = outline.elements(DOCUMENT).next().map(|root| chooser.choose(root));
    let Some(Choice::Records(node) | Choice::Doubt(node)) = choice else { return };
    let path = outline.path(node);
    chooser.rival(&path, 2, &path);
    let whole = records(text, &path, text.len());
    assert_eq!(whole, records(text, &path, 1 + text.len() / 16));

    let found: Vec<_> = whole.0.into_iter().map(|record| &text[record]).collect();
    let (mut parser, mut values) = (Parser::new(Shape::learn(&found[..found.len() / 2])), Vec::new());
    for record in found {
        let _ = parser.read(record, &mut values);
        assert_eq!(values.iter().map(|value| value.node).collect::<HashSet<_>>().len(), values.len());
        for value in &values {
            let written = &parser.text[value.span.clone()];
            assert!(str::from_utf8(written).is_ok() && (!value.is_list || json::is_valid(written)));
        }
    }
});
