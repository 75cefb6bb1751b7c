#![no_main]

use ingestd_fuzz::check_sheet;
use ingestd_fuzz::decode::excel::markup::spreadsheet_xml;

libfuzzer_sys::fuzz_target!(|text: &str| {
    spreadsheet_xml::read(text).iter().flatten().for_each(check_sheet);
});
