use std::borrow::Cow;
use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

use super::column::Type;
use super::spelling::Spelling;
use crate::values::number::{Mark, Rounding};
use crate::values::pattern::Pattern;

/// What happens to columns that `[columns]` or the remembered schema lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OtherColumns {
    #[default]
    Keep,
    Drop,
    Hold,
}

/// One entry of `[columns]`, or one field of an imported schema.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub name: String,
    /// The names it goes by in the files, when they differ from `name`.
    pub from: Vec<String>,
    pub kind: Option<Type>,
    pub format: Option<Pattern>,
    pub round: Option<Rounding>,
    pub optional: bool,
    /// Its characters in a fixed-width line, counted from 0.
    pub at: Option<Range<usize>>,
    /// It has this in every row, and takes no column of a file.
    pub value: Option<String>,
}

impl Declared {
    /// The names under which a file may have it.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        let is_own_name = self.from.is_empty() && self.value.is_none();
        self.from.iter().chain(is_own_name.then_some(&self.name)).map(String::as_str)
    }
}

/// What a job says about its columns.
#[derive(Clone, Debug)]
pub struct Rules {
    pub spelling: Spelling,
    pub infer: bool,
    pub declared: Vec<Declared>,
    /// The names of an imported schema, in order, for files whose own names it does not mention.
    pub by_position: Vec<String>,
    pub other_columns: OtherColumns,
    /// Whether JSON objects and arrays become structs and lists, rather than staying JSON.
    pub nest: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            spelling: Spelling::default(),
            infer: true,
            declared: Vec::new(),
            by_position: Vec::new(),
            other_columns: OtherColumns::Keep,
            nest: true,
        }
    }
}

impl Rules {
    pub fn constants(&self) -> impl Iterator<Item = &Declared> {
        self.declared.iter().filter(|declared| declared.value.is_some())
    }

    /// Whether it declares any column of the files. Constants say nothing about those.
    pub fn names_file_columns(&self) -> bool {
        self.declared.iter().any(|declared| declared.value.is_none())
    }

    /// Whether only the declared columns are read.
    pub fn selects(&self) -> bool {
        self.other_columns == OtherColumns::Drop && self.names_file_columns()
    }

    pub fn spelling_of(&self, declared: Option<&Declared>) -> Cow<'_, Spelling> {
        match declared.and_then(|declared| declared.format.clone()) {
            // A template's constant must mean the same in all its jobs, however their files write numbers and dates.
            date_format if declared.is_some_and(|declared| declared.value.is_some()) => Cow::Owned(Spelling {
                decimal: Some(Mark::Dot),
                thousands: Some(String::new()),
                null_values: Some(Vec::new()),
                locale: None,
                date_format,
            }),
            Some(format) => Cow::Owned(Spelling { date_format: Some(format), ..self.spelling.clone() }),
            None => Cow::Borrowed(&self.spelling),
        }
    }
}
