//! Inference, union and drift. Readers gather [`Evidence`] about all values; this module turns it into types.

mod avro;
mod column;
mod contents;
mod evidence;
mod history;
mod infer;
mod names;
mod rules;
mod spelling;
mod survey;
mod union;

pub use avro::import_avro_schema;
pub use column::{Column, Doubt, Schema, Type};
pub use contents::{Census, Contents};
pub use evidence::{Evidence, PlainNumbers, Seen};
pub use history::{ColumnHistory, TableNames, Tracker};
pub use infer::MAX_STRUCT_FIELDS;
pub use names::{UniqueNames, align, is_near, is_repeat_of, match_key, name_key, spellings};
pub use rules::{Declared, OtherColumns, Rules};
pub use spelling::{Origin, Spelling};
pub use survey::{Findings, MarkHint, SharedSurveys, Survey};
pub use union::{drift, unite};
