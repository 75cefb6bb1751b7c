//! Looks at a job's files, sink and past, and changes none of them.

mod dated_pattern;
mod differences;
mod expected;
mod fields;
mod file_line;
mod inspect;
mod listed_source;
mod look;
mod name_pattern;
mod obstacles;
mod past_files;
mod probe;
mod records;
mod reject_report;
mod report_rows;
mod report_sheet;
mod suggest;
mod test;

pub use dated_pattern::selection_of;
pub use differences::Difference;
pub use fields::{Field, fields};
pub use file_line::{FILE_STATES, FileLine};
pub use inspect::{files, passed_over_because, versions};
pub use listed_source::ListedSource;
pub use look::{FileRead, Files, Look, Sample, known_state, look, matching_files, next_window, subfolders};
pub use name_pattern::{generalise, same_shape};
pub use obstacles::{column_obstacle, sink_obstacle};
pub use past_files::past_files;
pub use probe::{probe, probe_database, spark_obstacles};
pub use records::{SchemaHistory, rejects, schema_history};
pub use reject_report::reject_report;
pub use report_rows::{RejectReport, ReportRow};
pub use report_sheet::ReportFormat;
pub use suggest::{agreed, envelope_setting, is_data_file, suggested_setting};
pub use test::{TestCase, TestResult, test};

pub use crate::load::Output;
pub use crate::load::notes::log as log_note;
