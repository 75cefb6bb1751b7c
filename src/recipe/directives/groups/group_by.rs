//! `group-by`. Groups come out in the order of their first rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use jiff::Timestamp;
use rayon::prelude::*;

use super::aggregate::{self, Function};
use super::keys::row_keys;
use super::shard::{Batch, Ending, Failure, Groups, Shape, Shard};
use crate::cpu::Ordered;
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::arguments::{Argument, Arguments};
use crate::recipe::data::{Builder, Frame, Value, Vector};
use crate::recipe::definition::{Action, Gather, Gathering, Keyed, Room, Use};
use crate::schema::name_key;

const BATCH_ROWS: usize = 8192;
/// The shards take rows side by side, about so many bytes at a time.
const WAVE_BYTES: usize = 4 << 20;
const SHARD_BITS: u32 = 6;
const SHARDS: usize = 1 << SHARD_BITS;
/// At the end, so many shards at a time share the memory for their rows on disk.
const SHARDS_AT_ONCE: usize = 4;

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
    let keys = args.list("key");
    let shape = Arc::new(Shape { keys: keys.len(), functions: outputs.iter().map(|output| output.function).collect() });
    let names = Vec::from_iter(keys.iter().chain(outputs.iter().map(|output| &output.name)).cloned());
    let key = Box::new(move |frame: &mut Frame| keyed(frame, &keys, &outputs));
    let start = Box::new(move |room| Box::new(GroupBy::new(names.clone(), shape.clone(), room)) as Box<dyn Gather>);
    Ok(Action::Gather(Gathering { key, start, keeps_all: true }))
}

fn keyed(frame: &mut Frame, keys: &[String], outputs: &[Output]) -> Keyed {
    let mut values: Vec<_> = keys.iter().map(|key| frame.require(key)).collect();
    for output in outputs {
        let every_row = Vector::Bool(arrow::buffer::BooleanBuffer::new_set(frame.len()).into());
        values.push(match output.column.as_ref().map_or(every_row, |name| frame.require(name)) {
            input @ (Vector::Integer(..) | Vector::Float(..)) => input,
            input if output.function.needs_numbers() => frame.map(&input, aggregate::number),
            input => input,
        });
    }
    // A record is rejected whole, so all its rows are checked before any counts.
    let rows = Vec::from_iter((0..frame.len() as u32).filter(|row| !frame.is_rejected(*row as usize)));
    let count = rows.len();
    if count < frame.len() {
        let rows = rows.into();
        values.iter_mut().for_each(|column| *column = column.take(&rows));
    }
    Keyed { keys: row_keys(&values[..keys.len()], count), values }
}

struct GroupBy {
    /// Of the keys and the outputs.
    names: Vec<String>,
    shape: Arc<Shape>,
    room: Room,
    now: Timestamp,
    waiting: Vec<Batch>,
    waiting_bytes: usize,
    rows: u64,
    /// It has the shards.
    wave: Ordered<Result<Vec<Shard>, Failure>>,
    /// A value of each output's column, for as long as all that `min` and `max` get can be compared with it.
    samples: Option<Vec<Value<'static>>>,
    /// Set once any frame has been passed on.
    merge: Option<Merge>,
}

impl GroupBy {
    fn new(names: Vec<String>, shape: Arc<Shape>, room: Room) -> Self {
        let (now, waiting, waiting_bytes, rows, merge) = Default::default();
        let samples = Some(vec![Value::Null; shape.functions.len()]);
        Self { names, shape, room, now, waiting, waiting_bytes, rows, wave: Ordered::new(0), samples, merge }
    }

    fn can_fail(&mut self, columns: &[Vector]) -> bool {
        let is_comparable = |((function, sample), values): ((&Function, &mut Value<'static>), &Vector)| {
            let is_ordered = matches!(function, Function::Min | Function::Max);
            let Some(first) = values.iter().take_while(|_| is_ordered).find(|value| !value.is_null()) else {
                return true;
            };
            if sample.is_null() {
                *sample = first.clone().into_owned();
            }
            !matches!(values, Vector::Mixed(_)) && aggregate::compare(sample, &first).is_some()
        };
        let inputs = &columns[self.shape.keys..];
        self.samples.take_if(|samples| !self.shape.functions.iter().zip(samples).zip(inputs).all(is_comparable));
        self.samples.is_none()
    }

    fn take_shards(&mut self) -> Result<Vec<Shard>, Failure> {
        let room = Room { memory_bytes: self.room.memory_bytes / SHARDS, ..self.room.clone() };
        let new = || Ok((0..SHARDS).map(|_| Shard::new(self.shape.clone(), room.clone())).collect());
        self.wave.pop().unwrap_or_else(new)
    }

    fn start_wave(&mut self) -> Result<(), Failure> {
        let (shards, batches) = (self.take_shards()?, std::mem::take(&mut self.waiting));
        self.wave.push(std::mem::take(&mut self.waiting_bytes), move || add(shards, &batches));
        Ok(())
    }

    fn add_now(&mut self) -> Result<Vec<Shard>, Failure> {
        self.start_wave()?;
        self.take_shards()
    }

    fn finish(&mut self) -> Result<Merge, Failure> {
        let shards = self.add_now()?.into_par_iter().with_min_len(SHARDS / 8);
        let mut endings = shards.map(Shard::set_aside).collect::<Result<Vec<_>, _>>()?;
        let (room, mut all) =
            (Room { memory_bytes: self.room.memory_bytes / SHARDS_AT_ONCE, ..self.room.clone() }, Vec::new());
        let is_whole = endings.iter().all(|ending| matches!(ending, Ending::Whole(_)));
        while !endings.is_empty() {
            let some = endings.split_off(if is_whole { 0 } else { endings.len() - SHARDS_AT_ONCE }).into_par_iter();
            let some = some.with_min_len(if is_whole { SHARDS } else { 1 });
            all.append(&mut some.map(|ending| ending.finish(&room)).collect::<Result<Vec<_>, _>>()?);
        }
        Ok(Merge::new(all)?)
    }

    fn explain(&self, failure: Failure) -> Diagnostic {
        match failure {
            Failure::Value(_, message) => Diagnostic::unvetted(Code::Recipe, message),
            Failure::Disk(error) => self.room.failed(&error),
        }
    }
}

/// Each shard takes its rows in order, so a sum of floats does not depend on the threads.
fn add(mut shards: Vec<Shard>, batches: &[Batch]) -> Result<Vec<Shard>, Failure> {
    let shard_of = |key: &u128| (key >> (u128::BITS - SHARD_BITS)) as usize;
    let sort = |batch: &Batch| {
        let (mut ends, mut rows) = ([0; SHARDS + 1], vec![(0, [0; 2]); batch.keys.len()]);
        batch.keys.iter().for_each(|key| ends[shard_of(key) + 1] += 1);
        (0..SHARDS).for_each(|shard| ends[shard + 1] += ends[shard]);
        let mut next = ends;
        for (key, row) in batch.keys.iter().zip(0..) {
            rows[next[shard_of(key)]] = (row, [*key as u64, (key >> 64) as u64]);
            next[shard_of(key)] += 1;
        }
        (ends, rows)
    };
    let sorted: Vec<_> = batches.par_iter().map(sort).collect();
    let add = |(index, shard): (usize, &mut Shard)| {
        let own = sorted.iter().map(|(ends, rows)| &rows[ends[index]..ends[index + 1]]);
        batches.iter().zip(own).try_for_each(|(batch, rows)| shard.add(batch, rows)).err()
    };
    let is_small = batches.iter().map(|batch| batch.keys.len()).sum::<usize>() < BATCH_ROWS;
    let failures = shards.par_iter_mut().enumerate().with_min_len(if is_small { SHARDS } else { 1 }).filter_map(add);
    let first = failures.min_by_key(|failure| if let Failure::Value(number, _) = failure { *number } else { 0 });
    first.map_or(Ok(shards), Err)
}

impl Gather for GroupBy {
    fn push(&mut self, frame: &mut Frame, Keyed { keys, values: columns }: Keyed) {
        self.now = frame.now;
        for name in &mut self.names[..self.shape.keys] {
            frame.named(name).into_iter().for_each(|column| name.clone_from(&column.name));
        }
        if keys.is_empty() {
            return;
        }
        let (first_number, can_fail) = (self.rows, self.can_fail(&columns));
        self.rows += keys.len() as u64;
        self.waiting_bytes += size_of_val(&keys[..]) + columns.iter().map(Vector::bytes).sum::<usize>();
        self.waiting.push(Batch { first_number, keys, columns });
        let added = match () {
            // Only now is the row's line known.
            () if can_fail => self.add_now().map(|shards| self.wave.push(0, move || Ok(shards))),
            () if self.waiting_bytes >= WAVE_BYTES => self.start_wave(),
            () => Ok(()),
        };
        if let Err(failure) = added {
            let number = if let Failure::Value(number, _) = failure { number } else { first_number };
            frame.hold(number.saturating_sub(first_number) as usize, self.explain(failure));
        }
    }

    fn next_frame(&mut self) -> Result<Option<Frame>, Diagnostic> {
        let is_first = self.merge.is_none();
        let mut merge = self.merge.take().map_or_else(|| self.finish(), Ok).map_err(|failure| self.explain(failure))?;
        let (mut columns, mut count) = (Vec::from_iter(self.names.iter().map(|_| Builder::with_capacity(0))), 0);
        while count < BATCH_ROWS
            && let Some(values) = merge.next().map_err(|error| self.room.failed(&error))?
        {
            columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
            count += 1;
        }
        self.merge = Some(merge);
        let mut frame = Frame::new(count, self.now);
        self.names.iter().zip(columns).for_each(|(name, column)| _ = frame.put(name, column.finish()));
        Ok((is_first || count > 0).then_some(frame))
    }
}

/// The groups of all shards, in the order of their first rows.
struct Merge {
    /// Each with the values of its next group.
    shards: Vec<(Groups, Vec<Value<'static>>)>,
    /// The first row of each one's next group.
    next: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Merge {
    fn new(shards: Vec<Groups>) -> std::io::Result<Self> {
        let mut own =
            Self { shards: shards.into_iter().map(|own| (own, Vec::new())).collect(), next: BinaryHeap::new() };
        (0..own.shards.len()).try_for_each(|shard| own.advance(shard).map(drop))?;
        Ok(own)
    }

    fn advance(&mut self, shard: usize) -> std::io::Result<Vec<Value<'static>>> {
        let (groups, values) = &mut self.shards[shard];
        let following = groups.next().transpose()?;
        self.next.extend(following.as_ref().map(|group| Reverse((group.number, shard))));
        Ok(std::mem::replace(values, following.map(|group| group.values).unwrap_or_default()))
    }

    fn next(&mut self) -> std::io::Result<Option<Vec<Value<'static>>>> {
        self.next.pop().map(|Reverse((_, shard))| self.advance(shard)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(memory_bytes: usize) -> Vec<String> {
        let (mut random, scratch) = (fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
        let functions = [Function::Count, Function::Sum, Function::Max];
        let outputs = functions.map(|function| Output { function, column: Some("n".into()), name: String::new() });
        let names = ["key", "count", "sum", "max"].map(String::from).to_vec();
        let shape = Arc::new(Shape { keys: 1, functions: functions.to_vec() });
        let mut step = GroupBy::new(names, shape, Room { memory_bytes, ..Room::new(scratch.path()) });
        let mut truth = indexmap::IndexMap::<String, (i64, i64, i64)>::new();
        for _ in 0..40 {
            let rows = Vec::from_iter((0..1500).map(|_| (format!("k{}", random.u16(..20_000)), random.i64(0..99))));
            let mut frame = Frame::new(rows.len(), Timestamp::UNIX_EPOCH);
            frame.put("key", rows.iter().map(|(key, _)| Value::from(key.as_str())).collect());
            frame.put("n", rows.iter().map(|(_, n)| Value::from(*n)).collect());
            let keyed = keyed(&mut frame, &["key".into()], &outputs);
            step.push(&mut frame, keyed);
            for (key, n) in rows {
                let (count, sum, max) = truth.entry(key).or_default();
                (*count, *sum, *max) = (*count + 1, *sum + n, n.max(*max));
            }
        }
        let frames = std::iter::from_fn(|| step.next_frame().unwrap());
        let rows = Vec::from_iter(frames.flat_map(|frame| (0..frame.len()).map(move |row| frame.row(row).json())));
        let expected =
            |(key, (count, sum, max))| format!(r#"{{"key":"{key}","count":{count},"sum":{sum},"max":{max}}}"#);
        assert!(rows == Vec::from_iter(truth.into_iter().map(expected)), "{memory_bytes}");
        rows
    }

    #[test]
    fn groups_keep_their_totals_and_their_order_however_little_memory_there_is() {
        assert_eq!(grouped(1 << 30), grouped(100_000));
    }
}
