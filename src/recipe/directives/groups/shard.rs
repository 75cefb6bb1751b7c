//! The groups whose keys start with the same bits. The earliest are in memory, and the rows of the others on disk.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use super::aggregate::{Function, Total};
use super::keys::ByKey;
use super::spill::{Row, Spill};
use crate::recipe::data::{Value, Vector};
use crate::recipe::definition::Room;

/// A group's share of the hash table, which may be half empty and doubling, and its first row's number.
const TABLE_BYTES: usize = 80;

/// A row has the values of the keys, and then one for each function. So has a group.
pub(super) struct Shape {
    pub keys: usize,
    pub functions: Vec<Function>,
}

impl Shape {
    fn width(&self) -> usize {
        self.keys + self.functions.len()
    }
}

pub(super) enum Failure {
    /// With the number of the row.
    Value(u64, String),
    Disk(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

/// Rows that follow one another.
pub(super) struct Batch {
    pub first_number: u64,
    pub keys: Vec<u128>,
    pub columns: Vec<Vector>,
}

/// In the order of their first rows.
pub(super) type Groups = Box<dyn Iterator<Item = io::Result<Row>> + Send>;

pub(super) struct Shard {
    shape: Arc<Shape>,
    room: Room,
    groups: HashMap<u128, u32, ByKey>,
    first_numbers: Vec<u64>,
    /// Both are group after group.
    key_values: Vec<Value<'static>>,
    totals: Vec<Total>,
    bytes: usize,
    overflow: Option<Spill>,
}

impl Shard {
    pub fn new(shape: Arc<Shape>, room: Room) -> Self {
        let (groups, first_numbers, key_values, totals) = Default::default();
        Self { shape, room, groups, first_numbers, key_values, totals, bytes: 0, overflow: None }
    }

    /// Takes these `rows` of the batch, which come with their keys so that those lie together in memory.
    pub fn add(&mut self, batch: &Batch, rows: &[(u32, [u64; 2])]) -> Result<(), Failure> {
        // One step at a time for all rows, so that the processor can wait for several of their groups at once.
        let mut placed = Vec::with_capacity(rows.len());
        for (row, key) in
            rows.iter().map(|(row, [low, high])| (*row as usize, u128::from(*high) << 64 | u128::from(*low)))
        {
            let values = batch.columns.iter().map(|column| column.get(row));
            let group = self.group_of(batch.first_number + row as u64, key, values)?;
            placed.extend(group.map(|group| (row, (row, group))));
        }
        let (Shape { keys, functions }, mut failure) = (&*self.shape, None);
        for (index, (function, values)) in functions.iter().zip(&batch.columns[*keys..]).enumerate() {
            values.visit(
                placed.iter().copied(),
                #[inline(always)]
                |value, (row, group)| {
                    let total = &mut self.totals[group * functions.len() + index];
                    if !total.add_quickly(*function, &value)
                        && let Err(message) = add_slowly(total, *function, value, &mut self.bytes)
                    {
                        failure.get_or_insert(Failure::Value(batch.first_number + row as u64, message));
                    }
                },
            );
        }
        failure.map_or(Ok(()), Err)
    }

    fn add_row(&mut self, Row { number, key, values }: Row) -> Result<(), Failure> {
        let Some(group) = self.group_of(number, key, values.iter().map(Value::borrowed))? else { return Ok(()) };
        let Shape { keys, functions } = &*self.shape;
        let totals = self.totals[group * functions.len()..].iter_mut().zip(functions);
        for ((total, function), value) in totals.zip(values.into_iter().skip(*keys)) {
            add_slowly(total, *function, value, &mut self.bytes).map_err(|message| Failure::Value(number, message))?;
        }
        Ok(())
    }

    /// `None` if the row has gone to disk.
    #[inline(always)]
    fn group_of<'v>(
        &mut self,
        number: u64,
        key: u128,
        values: impl Iterator<Item = Value<'v>>,
    ) -> io::Result<Option<usize>> {
        match self.groups.get(&key) {
            Some(group) => Ok(Some(*group as usize)),
            None => self.start_group(number, key, values),
        }
    }

    #[inline(never)]
    fn start_group<'v>(
        &mut self,
        number: u64,
        key: u128,
        values: impl Iterator<Item = Value<'v>>,
    ) -> io::Result<Option<usize>> {
        if self.overflow.is_none() && self.bytes > self.room.memory_bytes {
            self.overflow = Some(Spill::new(&self.room.scratch)?);
        }
        if let Some(overflow) = &mut self.overflow {
            return overflow.push(number, key, values).map(|()| None);
        }
        let (group, functions) = (self.first_numbers.len(), self.shape.functions.len());
        self.groups.insert(key, group as u32);
        self.first_numbers.push(number);
        for value in values.take(self.shape.keys) {
            self.bytes += value.bytes() + size_of::<Value>();
            self.key_values.push(value.into_owned());
        }
        self.totals.resize_with((group + 1) * functions, Total::default);
        self.bytes += TABLE_BYTES + functions * size_of::<Total>();
        Ok(Some(group))
    }

    /// The groups in memory, and the rows of the others.
    fn into_parts(self) -> (impl Iterator<Item = Row> + Send, Option<Spill>) {
        let (shape, mut key_values, mut totals) = (self.shape, self.key_values.into_iter(), self.totals.into_iter());
        let row = move |number| {
            let results = shape.functions.iter().zip(&mut totals).map(|(function, total)| total.result(*function));
            Row { number, key: 0, values: key_values.by_ref().take(shape.keys).chain(results).collect() }
        };
        (self.first_numbers.into_iter().map(row), self.overflow)
    }

    /// If it has rows on disk, its groups go there too, which frees the memory for those rows.
    pub fn set_aside(self) -> io::Result<Ending> {
        let (shape, room) = (self.shape.clone(), self.room.clone());
        match self.into_parts() {
            (groups, None) => Ok(Ending::Whole(Box::new(groups.map(Ok)))),
            (mut groups, Some(rest)) => {
                let mut done = Spill::new(&room.scratch)?;
                groups.try_for_each(|group| done.push(group.number, 0, group.values.into_iter()))?;
                Ok(Ending::Partial { shape, done, rest })
            }
        }
    }
}

#[inline(never)]
fn add_slowly(total: &mut Total, function: Function, value: Value, bytes: &mut usize) -> Result<(), String> {
    *bytes -= total.bytes();
    let added = total.add(function, value);
    *bytes += total.bytes();
    added
}

/// A shard that has had its last row.
pub(super) enum Ending {
    Whole(Groups),
    Partial { shape: Arc<Shape>, done: Spill, rest: Spill },
}

impl Ending {
    /// Each pass over the rows on disk makes the earliest groups that fit the `room`.
    pub fn finish(self, room: &Room) -> Result<Groups, Failure> {
        let (shape, mut done, mut rest) = match self {
            Self::Whole(groups) => return Ok(groups),
            Self::Partial { shape, done, rest } => (shape, done, Some(rest)),
        };
        while let Some(rows) = rest {
            let mut shard = Shard::new(shape.clone(), room.clone());
            rows.read(shape.width())?.try_for_each(|row| shard.add_row(row?))?;
            let mut groups;
            (groups, rest) = shard.into_parts();
            groups.try_for_each(|group| done.push(group.number, 0, group.values.into_iter()))?;
        }
        Ok(Box::new(done.read(shape.width())?))
    }
}
