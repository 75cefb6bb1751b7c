//! How sinks differ. Callers ask for the ability that they need, and never for the kind of sink.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// Its rows lie in files, so it has a format and partitions, and can keep its rejects beside them.
    pub holds_files: bool,
    /// Readers see all of a load at once, even one that replaces the rows of several earlier loads.
    pub swaps_several_files: bool,
    /// Each output file states its own types, so a column that widens must be written again in the earlier ones.
    pub has_types_in_each_file: bool,
    /// It takes the keyed modes.
    pub merges: bool,
    /// It keeps a list of its data files, and joins small ones without being asked.
    pub compacts_itself: bool,
    /// Its data files can be joined.
    pub joins_files: bool,
    /// It may reject single rows in any mode, and needs each row's origin to say which.
    pub rejects_rows: bool,
    /// Files share a load only up to this many bytes, since their rows might not fit in one output file.
    pub most_shared_bytes: u64,
}

impl Abilities {
    pub const FOLDER: Self = Self {
        holds_files: true,
        swaps_several_files: false,
        has_types_in_each_file: false,
        merges: false,
        compacts_itself: false,
        joins_files: true,
        rejects_rows: false,
        most_shared_bytes: u64::MAX,
    };
    pub const PARQUET: Self = Self { has_types_in_each_file: true, ..Self::FOLDER };
    /// A row takes two bytes or more, so files of this size fit in a sheet together, unless they are packed.
    pub const SHEETS: Self = Self { most_shared_bytes: 2_000_000, joins_files: false, ..Self::FOLDER };
    pub const DELTA: Self = Self { swaps_several_files: true, merges: true, compacts_itself: true, ..Self::FOLDER };
    pub const TABLE: Self =
        Self { holds_files: false, compacts_itself: false, joins_files: false, rejects_rows: true, ..Self::DELTA };
}
