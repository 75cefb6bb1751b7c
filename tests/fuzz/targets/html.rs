#![no_main]

use ingestd_fuzz::check_sheet;
use ingestd_fuzz::decode::excel::markup::html;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for table in html::read(text).iter().flat_map(|page| &page.tables) {
        check_sheet(&table.sheet);
        assert!(table.sheet.cells().count() <= table.rows * table.width);
    }
});
