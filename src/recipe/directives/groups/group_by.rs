//! `group-by`. Groups come out in the order of their first rows.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::aggregate::{Function, Total};
use super::row_key;
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::arguments::{Argument, Arguments};
use crate::recipe::data::{Frame, Value, Vector};
use crate::recipe::definition::{Action, Gather, Use};
use crate::recipe::limits::MEMORY_BYTES;
use crate::schema::name_key;

const BATCH_ROWS: usize = 8192;
/// A group's share of the hash table, which may be half empty and doubling.
const TABLE_BYTES: usize = 96;

struct Output {
    function: Function,
    column: Option<String>,
    name: String,
}

pub(super) fn build(args: &mut Arguments) -> Result<Action, String> {
    let mut outputs = Vec::new();
    let mut names: Vec<_> = args.list("key").iter().map(|key| name_key(key)).collect();
    for aggregate in if let Some(Argument::Aggregates(all)) = args.get("aggregates") { all.clone() } else { Vec::new() }
    {
        let (function, word) = (aggregate.function.parse()?, aggregate.function.to_lowercase());
        if aggregate.column.is_none() && function != Function::Count {
            return Err(format!("`{word}` needs a column; write `{word}(:amount) as :total`"));
        }
        let own_name = aggregate.column.as_ref().map_or(word.clone(), |column| format!("{column}_{word}"));
        let name = aggregate.name.unwrap_or(own_name);
        if names.contains(&name_key(&name)) {
            return Err(format!("two columns would be named `{name}`; give one another name with `as :name`"));
        }
        names.push(name_key(&name));
        args.uses.extend(aggregate.column.clone().map(|column| (column, Use::Reads)));
        outputs.push(Output { function, column: aggregate.column, name });
    }
    let (keys, outputs) = (args.list("key"), Arc::new(outputs));
    Ok(Action::Gather(Box::new(move || {
        Box::new(GroupBy { keys: keys.clone(), outputs: outputs.clone(), ..GroupBy::default() })
    })))
}

#[derive(Default)]
struct GroupBy {
    keys: Vec<String>,
    outputs: Arc<Vec<Output>>,
    groups: HashMap<u128, u32>,
    /// Group after group.
    key_values: Vec<Value<'static>>,
    /// Of each output, for each group.
    totals: Vec<Vec<Total>>,
    bytes: usize,
    now: Timestamp,
    /// How many groups have been passed on, once any frame has.
    passed: Option<usize>,
}

impl GroupBy {
    /// Starts a group for each new key.
    fn groups_of(&mut self, keys: &[Vector], rows: &[usize]) -> Vec<u32> {
        let mut scratch = Vec::new();
        let hashes = Vec::from_iter(rows.iter().map(|row| row_key(keys, *row, &mut scratch)));
        let group = |(row, hash): (&usize, u128)| {
            let next = self.groups.len() as u32;
            let group = *self.groups.entry(hash).or_insert(next);
            if group == next {
                let start = self.key_values.len();
                self.key_values.extend(keys.iter().map(|values| values.get(*row).into_owned()));
                let key_bytes = self.key_values[start..].iter().map(|value| value.bytes() + size_of::<Value>());
                self.bytes += TABLE_BYTES + key_bytes.sum::<usize>() + self.outputs.len() * size_of::<Total>();
            }
            group
        };
        rows.iter().zip(hashes).map(group).collect()
    }
}

impl Gather for GroupBy {
    fn push(&mut self, frame: &mut Frame) {
        self.now = frame.now;
        for key in &mut self.keys {
            frame.named(key).into_iter().for_each(|column| key.clone_from(&column.name));
        }
        let keys: Vec<_> = self.keys.iter().map(|key| frame.require(key)).collect();
        let every_row = Vector::Constant(true.into(), frame.len());
        let input = |output: &Output| output.column.as_ref().map_or(every_row.clone(), |name| frame.require(name));
        let inputs: Vec<_> = self.outputs.iter().map(input).collect();
        // A record is rejected whole, so all its rows are checked before any counts.
        let numbers = |(output, values): (&Output, Vector)| match values {
            Vector::Integer(..) | Vector::Float(..) => values,
            _ if output.function.needs_numbers() => frame.map(&values, super::aggregate::number),
            _ => values,
        };
        let inputs: Vec<_> = self.outputs.iter().zip(inputs).map(numbers).collect();

        // One step at a time for all rows, so that the processor can wait for several of their groups at once.
        let rows = Vec::from_iter((0..frame.len()).filter(|row| !frame.is_rejected(*row)));
        let groups = self.groups_of(&keys, &rows);
        self.totals.resize_with(self.outputs.len(), Vec::new);
        for ((totals, output), values) in self.totals.iter_mut().zip(self.outputs.iter()).zip(&inputs) {
            totals.resize_with(self.groups.len(), Total::default);
            for (row, group) in rows.iter().zip(&groups) {
                let (total, value) = (&mut totals[*group as usize], values.get(*row));
                if total.add_quickly(output.function, &value) {
                    continue;
                }
                self.bytes -= total.bytes();
                if let Err(message) = total.add(output.function, value) {
                    return frame.hold_for_value(*row, message);
                }
                self.bytes += total.bytes();
            }
        }
        if let Some(row) = rows.last().filter(|_| self.bytes > MEMORY_BYTES) {
            let cause = format!("its groups take more than {} MiB, which is the limit", MEMORY_BYTES >> 20);
            frame.hold(*row, Diagnostic::new(Code::Recipe, cause).advise("group by fewer columns"));
        }
    }

    fn next_frame(&mut self) -> Option<Frame> {
        let start = self.passed.unwrap_or(0);
        let groups = start..self.groups.len().min(start + BATCH_ROWS);
        if self.passed.replace(groups.end).is_some() && groups.is_empty() {
            return None;
        }
        let mut frame = Frame::new(groups.len(), self.now);
        for (index, name) in self.keys.iter().enumerate() {
            let value = |group: usize| self.key_values[group * self.keys.len() + index].borrowed();
            frame.put(name, groups.clone().map(value).collect());
        }
        for (index, output) in self.outputs.iter().enumerate() {
            let value = |group: usize| self.totals[index][group].result(output.function);
            frame.put(&output.name, groups.clone().map(value).collect());
        }
        Some(frame)
    }

    fn keeps_all(&self) -> bool {
        true
    }
}
