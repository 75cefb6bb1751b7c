//! Directives that look across rows. They take one file at a time, and in a snapshot all its files.

mod aggregate;
mod group_by;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::rows::{chosen, keep_rows};
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::data::{Frame, Value, Vector};
use crate::recipe::definition::Use::Reads;
use crate::recipe::definition::{Action, Definition, Gather, Kind, Slot};
use crate::recipe::limits::MEMORY_BYTES;

/// A table of 16-byte keys is at most 7/8 full, and while it doubles it takes one and a half times its size.
const MOST_KEYS: usize = MEMORY_BYTES / 32 * 7 / 8;

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        Definition::new(
            "deduplicate",
            [Slot::columns("column", Reads).optional()],
            "Keeps the first of a file's rows that are equal in the columns, or in all columns.",
            "deduplicate :order_id,:line",
            |args| {
                let names = args.list("column");
                Ok(Action::Gather(Box::new(move || {
                    Box::new(Deduplicate { names: names.clone(), seen: HashSet::default() })
                })))
            },
        ),
        Definition::new(
            "group-by",
            [Slot::columns("key", Reads), Slot::new("aggregates", Kind::Aggregates).optional()],
            "Makes one row of the rows with equal keys, with their `count`, `sum`, `min`, `max` or `mean`.",
            "group-by :store,:day count() as :orders sum(:amount) as :total",
            group_by::build,
        ),
    ]
}

/// The same for rows whose values are equal, whatever their numbers' types. With 128 bits, no other two rows share it.
fn row_key(columns: &[Vector], row: usize, bytes: &mut Vec<u8>) -> u128 {
    #[inline(always)]
    fn append(bytes: &mut Vec<u8>, tag: u8, content: &[u8]) {
        bytes.extend_from_slice(&((content.len() as u64) << 8 | u64::from(tag)).to_le_bytes());
        bytes.extend_from_slice(content);
    }
    bytes.clear();
    for values in columns {
        match values.get(row) {
            Value::Null => append(bytes, 0, &[]),
            Value::Text(text) => append(bytes, 1, text.as_bytes()),
            Value::Integer(value, _) => append(bytes, 2, &value.to_le_bytes()),
            Value::Float(value, _) if value.fract() == 0.0 && value.abs() < 2f64.powi(63) => {
                append(bytes, 2, &(value as i64).to_le_bytes())
            }
            Value::Float(value, _) => append(bytes, 3, zmij::Buffer::new().format(value).as_bytes()),
            Value::Decimal(value) => match value.normalized().to_plain_string() {
                text if let Ok(whole) = text.parse::<i64>() => append(bytes, 2, &whole.to_le_bytes()),
                text => append(bytes, 3, text.as_bytes()),
            },
            Value::Bytes(content) => append(bytes, 4, &content),
            Value::Moment(moment, _) => {
                let nanos = i128::from(moment.seconds) * 1_000_000_000 + i128::from(moment.nanos);
                append(bytes, 5 + moment.kind as u8, &nanos.to_le_bytes())
            }
            other => append(bytes, u8::MAX, other.json().as_bytes()),
        }
    }
    xxh3_128(bytes)
}

struct Deduplicate {
    names: Vec<String>,
    seen: HashSet<u128>,
}

impl Gather for Deduplicate {
    fn push(&mut self, frame: &mut Frame) {
        let (columns, mut bytes) = (chosen(frame, &self.names), Vec::new());
        let mut is_first = Vec::with_capacity(frame.len());
        for row in 0..frame.len() {
            let key = row_key(&columns, row, &mut bytes);
            if self.seen.len() == MOST_KEYS && !self.seen.contains(&key) {
                let most = crate::values::counted(MOST_KEYS, "different row");
                let cause = format!("there are more than {most}, which is the limit");
                return frame.hold(row, Diagnostic::new(Code::Recipe, cause).advise("split the file"));
            }
            is_first.push(self.seen.insert(key));
        }
        keep_rows(frame, |row| is_first[row]);
    }
}
