//! Directives that look across rows. They take one file at a time, and in a snapshot all its files.

mod aggregate;
mod group_by;
mod keys;
mod seen;
mod shard;
mod spill;

use super::rows::{chosen, keep_rows};
use crate::recipe::data::Frame;
use crate::recipe::definition::Use::Reads;
use crate::recipe::definition::{Action, Definition, Gather, Gathering, Keyed, Kind, Room, Slot};
use keys::row_keys;
use seen::Seen;

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        Definition::new(
            "deduplicate",
            [Slot::columns("column", Reads).optional()],
            "Keeps the first of a file's rows that are equal in the columns, or in all columns.",
            "deduplicate :order_id,:line",
            |args| {
                let names = args.list("column");
                let key = move |frame: &mut Frame| Keyed {
                    keys: row_keys(&chosen(frame, &names), frame.len()),
                    values: Vec::new(),
                };
                let start =
                    |room: Room| Box::new(Deduplicate { seen: Seen::new(room.clone()), room }) as Box<dyn Gather>;
                Ok(Action::Gather(Gathering { key: Box::new(key), start: Box::new(start), keeps_all: false }))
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

struct Deduplicate {
    seen: Seen,
    room: Room,
}

impl Gather for Deduplicate {
    fn push(&mut self, frame: &mut Frame, keyed: Keyed) {
        match keyed.keys.into_iter().map(|key| self.seen.insert(key)).collect::<Result<Vec<_>, _>>() {
            Ok(is_first) => keep_rows(frame, |row| is_first[row]),
            Err(error) => frame.hold(0, self.room.failed(&error)),
        }
    }
}
