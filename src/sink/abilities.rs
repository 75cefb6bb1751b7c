//! How sinks differ. Callers ask for the ability that they need, and never for the kind of sink.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// Its rows lie in files, so it has a format and partitions, and can keep its rejects beside them.
    pub holds_files: bool,
    /// Readers see all of a load at once, even one that replaces the rows of several earlier loads.
    pub swaps_several_files: bool,
    /// It takes `mode = "merge"`.
    pub merges: bool,
    /// It may reject single rows, and needs each row's origin to say which.
    pub rejects_rows: bool,
}

impl Abilities {
    pub const FOLDER: Self = Self { holds_files: true, swaps_several_files: false, merges: false, rejects_rows: false };
    pub const DELTA: Self = Self { swaps_several_files: true, ..Self::FOLDER };
    pub const TABLE: Self = Self { holds_files: false, swaps_several_files: true, merges: true, rejects_rows: true };
}
