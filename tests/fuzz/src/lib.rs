//! The parsers' own source files, without the rest of ingestd, whose dependencies take long to build.

#[path = "../../../src/values"]
pub mod values {
    pub mod json;
}

#[path = "../../../src/decode"]
pub mod decode {
    /// Lower than the real ones, so that small inputs reach them.
    pub mod limits {
        pub const RECORD_BYTES: usize = 32 << 20;
        pub const COLUMNS: usize = 2000;
        pub const LOADED_CELLS: u64 = 10_000;
        pub const XML_DEPTH: usize = 12;
        pub const XML_NAMES: usize = 100;
    }

    pub mod xml {
        pub mod choose;
        pub mod outline;
        pub mod record;
        pub mod syntax;
        pub mod walk;
    }

    pub mod excel {
        pub mod markup {
            pub mod html;
            pub mod sheets;
            pub mod spreadsheet_xml;
        }
    }
}

/// The reader of sheets relies on getting each cell once, row by row.
pub fn check_sheet(sheet: &decode::excel::markup::sheets::Sheet) {
    assert!(sheet.cells().map(|(position, ..)| position).is_sorted_by(|one, next| one < next));
    assert!(sheet.cells().all(|((_, column), ..)| (column as usize) < decode::limits::COLUMNS));
    assert!(sheet.merged.iter().all(|(first, last)| first.0 <= last.0 && first.1 <= last.1));
}
