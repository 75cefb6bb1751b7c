//! What would stop a job's next load, found by the load's own tests before the job is put to work.

use super::look::Look;
use crate::config::Job;
use crate::context::{Context, Error, open_sink};
use crate::diagnostic::{Code, Diagnostic};
use crate::load::Writer;
use crate::schema::name_key;
use crate::sink::{Letters, Partitions};

/// Why the sink, with the loads that it has, would refuse the job. One that cannot be reached gives no reason.
pub fn sink_obstacle(job: &Job, context: &Context) -> Option<Diagnostic> {
    let sink = open_sink(job, context, &std::env::temp_dir()).ok()?;
    let last = sink.load(sink.last_number().ok()?).ok()??;
    Writer { job, context, sink: &*sink, is_locked: false }.check_fits(&last).err().as_ref().map(Error::diagnostic)
}

/// Why no file of the look could load, because a step, a check or the sink names a column that the rows lack.
pub fn column_obstacle<O>(job: &Job, look: &Look<O>) -> Option<Diagnostic> {
    if look.files_with_rows == 0 {
        return None;
    }
    let mut lacking = look.may_be_held.iter().filter(|problem| problem.reason.code == Code::ColumnMissing);
    if lacking.clone().count() >= look.files_with_rows {
        return lacking.next().map(|problem| problem.reason.clone());
    }
    let schema = &look.sink_schema;
    if let Err(cause) = Partitions::new(&job.sink_options.partition_by, schema, Letters::All) {
        return Some(Diagnostic::new(Code::SinkRejected, cause));
    }
    let has = |name: &str| schema.fields().iter().any(|field| name_key(field.name()) == name_key(name));
    job.sink_options.merge.as_ref()?.lacking_column(&look.schema.columns, has)
}
