//! Each node makes one vector for the rows that reach it, so a branch that is not taken raises no error.

use std::collections::BTreeMap;

use arrow::array::{Array, BooleanArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;

use super::compare::truth;
use super::functions::{Call, Function, Prepared, too_long};
use super::kernels;
use super::number::Arithmetic;
use super::tree::{Node, Operation};
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::data::{Builder, Frame, Value, Vector};
use crate::recipe::limits::{BATCH_BYTES, VALUE_BYTES};
use crate::schema::Doubt;

/// How many regexes and the like a call keeps when they come from a column.
const CACHED: usize = 64;

/// Some rows of a frame, seen while a step is changing a variable.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub rows: &'a UInt32Array,
    pub variable: &'a str,
    /// By record, where it has been changed.
    pub changed: &'a [Option<Value<'static>>],
}

/// Rows are counted within the part, if there is one.
pub struct Outcome {
    /// Of no meaning in a row with an error.
    pub values: Vector,
    /// Each row's first.
    pub errors: BTreeMap<usize, Diagnostic>,
    /// A vector has passed the limit for one batch.
    pub is_too_large: bool,
}

/// The rows that reach a node.
#[derive(Clone)]
enum Rows {
    All(usize),
    Some(UInt32Array),
}

impl Rows {
    fn len(&self) -> usize {
        match self {
            Self::All(len) => *len,
            Self::Some(rows) => rows.len(),
        }
    }

    fn row(&self, index: usize) -> usize {
        if let Self::Some(rows) = self { rows.value(index) as usize } else { index }
    }

    fn narrowed(&self, mask: &BooleanBuffer) -> Self {
        if mask.count_set_bits() == self.len() {
            return self.clone();
        }
        Self::Some(UInt32Array::from_iter_values(mask.set_indices().map(|index| self.row(index) as u32)))
    }

    fn of(&self, all: &Vector) -> Vector {
        if let Self::Some(rows) = self { all.take(rows) } else { all.clone() }
    }
}

struct Scope<'a> {
    frame: &'a Frame,
    part: Option<Part<'a>>,
    locals: Vec<Vector>,
    errors: BTreeMap<usize, Diagnostic>,
    is_too_large: bool,
}

pub(super) fn run(root: &Node, locals: usize, frame: &Frame, part: Option<Part>) -> Outcome {
    let len = part.map_or(frame.len(), |part| part.rows.len());
    let locals = vec![Vector::nulls(len); locals];
    let mut scope = Scope { frame, part, locals, errors: BTreeMap::new(), is_too_large: false };
    let values = scope.evaluate(root, &Rows::All(len));
    let is_too_large = scope.is_too_large || (matches!(values, Vector::Constant(..)) && values.bytes() > BATCH_BYTES);
    Outcome { values, errors: scope.errors, is_too_large }
}

fn is_constant(vectors: &[Vector]) -> bool {
    vectors.iter().all(|vector| matches!(vector, Vector::Constant(..)))
}

fn booleans(mask: BooleanBuffer) -> Vector {
    Vector::Bool(BooleanArray::new(mask, None))
}

impl Scope<'_> {
    fn evaluate(&mut self, node: &Node, rows: &Rows) -> Vector {
        if rows.len() == 0 || self.is_too_large {
            return Vector::nulls(rows.len());
        }
        match (&node.operation, &node.operands[..]) {
            (Operation::Literal(value), _) => Vector::Constant(value.clone(), rows.len()),
            (Operation::Name(name), _) => self.read(name, rows),
            (Operation::Local(local), _) => rows.of(&self.locals[*local]),
            (Operation::Assign(local), [value]) => self.assign(*local, value, rows),
            (Operation::Not, [test]) => booleans(!&self.test(test, rows, true)),
            (Operation::And, tests) => booleans(!&self.any_is(false, tests, rows)),
            (Operation::Or, tests) => booleans(self.any_is(true, tests, rows)),
            (Operation::Choose | Operation::If, [test, first, second]) => {
                let mask = self.test(test, rows, matches!(node.operation, Operation::If));
                let first = self.evaluate(first, &rows.narrowed(&mask));
                self.otherwise(first, &mask, second, rows)
            }
            (Operation::Elvis, [first, second]) => {
                let first = self.evaluate(first, rows);
                let mask = self.mask(&first, rows, false);
                self.otherwise(Rows::All(rows.len()).narrowed(&mask).of(&first), &mask, second, rows)
            }
            (Operation::Statements, statements) => {
                statements.iter().fold(Vector::nulls(rows.len()), |_, statement| self.evaluate(statement, rows))
            }
            (operation, operands) => {
                let operands = self.operands(operands, rows);
                self.refuse_doubtful_numbers(node, &operands, rows);
                self.apply(operation, &operands, rows)
            }
        }
    }

    /// Fails the rows in which an operator would join, or guess at, numbers whose decimal mark is in doubt.
    fn refuse_doubtful_numbers(&mut self, node: &Node, operands: &[Vector], rows: &Rows) {
        if !matches!(node.operation, Operation::Arithmetic(_) | Operation::Compare(_)) || operands.len() != 2 {
            return;
        }
        let doubtful = [0, 1].map(|side| node.operands[side].doubtful_column(self.frame));
        for (side, name) in doubtful.iter().enumerate().filter_map(|(side, name)| Some((side, (*name)?))) {
            for at in 0..rows.len() {
                let (own, other) = (operands[side].get(at), operands[1 - side].get(at));
                let Some(text) = own.as_str().filter(|_| !other.is_null()) else { continue };
                let beside_number = other.as_str().is_none() || doubtful[1 - side].is_some();
                let is_ambiguous = text.trim().rsplit_once(['.', ',']).is_some_and(|(_, last)| last.len() == 3);
                let fails = match node.operation {
                    Operation::Arithmetic(Arithmetic::Add) => beside_number,
                    Operation::Compare(_) => beside_number && is_ambiguous,
                    _ => is_ambiguous,
                };
                if fails {
                    // A job that hides values must still learn of the setting that makes the row load.
                    let (why, remedy) = Doubt::DecimalMark.cause_and_remedy();
                    let reason = Diagnostic::with_values(Code::Recipe, format!("{name:?} is text, because {why}"), why);
                    self.errors.entry(rows.row(at)).or_insert(reason.advise(remedy));
                }
            }
        }
    }

    fn operands(&mut self, nodes: &[Node], rows: &Rows) -> Vec<Vector> {
        let (mut vectors, mut bytes) = (Vec::new(), 0);
        for node in nodes {
            let vector = self.evaluate(node, rows);
            let is_made = !node.operands.is_empty() && !matches!(vector, Vector::Constant(..));
            bytes += if is_made && nodes.len() > 2 { vector.bytes() } else { 0 };
            self.is_too_large |= bytes > BATCH_BYTES;
            vectors.push(vector);
        }
        vectors
    }

    fn apply(&mut self, operation: &Operation, operands: &[Vector], rows: &Rows) -> Vector {
        let (frame, is_same) = (self.frame, is_constant(operands));
        match (operation, operands) {
            (Operation::Arithmetic(operator), [left, right]) => {
                let fast = (!is_same).then(|| kernels::arithmetic(*operator, left, right)).flatten();
                fast.unwrap_or_else(|| self.each(rows, is_same, |at| operator.values(&left.get(at), &right.get(at))))
            }
            (Operation::Compare(operator), [left, right]) => {
                let slow = |at| operator.values(&left.get(at), &right.get(at)).map(Value::from);
                kernels::compare(*operator, left, right).unwrap_or_else(|| self.each(rows, is_same, slow))
            }
            (Operation::Call(function, Some(prepared)), _) => {
                let is_same = is_same && !function.is_random();
                self.each(rows, is_same, |row| function.call(&Call { operands, prepared, row, now: frame.now }))
            }
            (Operation::Call(function, None), _) => self.call_preparing(function, operands, rows),
            (Operation::Header, _) => {
                let names = frame.columns().map(|column| (column.name.clone(), Value::Null));
                Vector::Constant(Value::Record(names.collect()), rows.len())
            }
            _ => {
                let in_frame = self.in_frame(rows);
                self.each(rows, false, |at| Ok(frame.row(in_frame.row(at))))
            }
        }
    }

    /// A call whose regex, pattern or path may differ by row.
    fn call_preparing(&mut self, function: &Function, operands: &[Vector], rows: &Rows) -> Vector {
        let mut cache: HashMap<Vec<Option<&str>>, Result<Vec<Prepared>, String>> = HashMap::default();
        let (now, mut key) = (self.frame.now, Vec::new());
        self.each(rows, is_constant(operands), |row| {
            let text = |index| Call { operands, prepared: &[], row, now }.text(index).ok();
            key.clear();
            key.extend(function.to_prepare(operands.len()).map(text));
            if !cache.contains_key(&key) {
                if cache.len() == CACHED {
                    cache.clear();
                }
                cache.insert(key.clone(), function.prepare(operands.len(), text));
            }
            function.call(&Call { operands, prepared: cache[&key].as_ref()?, row, now }).map(Value::into_owned)
        })
    }

    /// `make` takes an index into `rows`. With `is_same` it is asked once.
    #[inline]
    fn each<'v>(
        &mut self,
        rows: &Rows,
        is_same: bool,
        mut make: impl FnMut(usize) -> Result<Value<'v>, String>,
    ) -> Vector {
        let mut make =
            |at| make(at).and_then(|value| if value.bytes() > VALUE_BYTES { Err(too_long()) } else { Ok(value) });
        if is_same {
            let value = make(0).unwrap_or_else(|error| {
                (0..rows.len()).for_each(|at| self.fail(rows.row(at), error.clone()));
                Value::Null
            });
            return Vector::Constant(value.into_owned(), rows.len());
        }
        let mut out = Builder::with_capacity(rows.len());
        for at in 0..rows.len() {
            if out.bytes() > BATCH_BYTES {
                self.is_too_large = true;
                return Vector::nulls(rows.len());
            }
            out.push(make(at).unwrap_or_else(|error| {
                self.fail(rows.row(at), error);
                Value::Null
            }));
        }
        out.finish()
    }

    #[cold]
    fn fail(&mut self, row: usize, message: String) {
        self.errors.entry(row).or_insert_with(|| Diagnostic::unvetted(Code::Recipe, message));
    }

    fn in_frame(&self, rows: &Rows) -> Rows {
        let Some(part) = self.part else { return rows.clone() };
        Rows::Some(UInt32Array::from_iter_values((0..rows.len()).map(|at| part.rows.value(rows.row(at)))))
    }

    fn read(&self, name: &str, rows: &Rows) -> Vector {
        let rows = self.in_frame(rows);
        let records = || (0..rows.len()).map(|at| self.frame.records()[rows.row(at)]);
        let values = match (self.frame.variables.get(name), self.frame.named(name)) {
            (Some(variable), _) => variable.take(&UInt32Array::from_iter_values(records())),
            (None, Some(column)) => rows.of(&column.values),
            (None, None) => Vector::nulls(rows.len()),
        };
        let Some(part) = self.part.filter(|part| part.variable == name) else { return values };
        let latest = |(record, old)| part.changed[record as usize].as_ref().map_or(old, Value::borrowed);
        records().zip(values.iter()).map(latest).collect()
    }

    fn assign(&mut self, local: usize, value: &Node, rows: &Rows) -> Vector {
        let values = self.evaluate(value, rows);
        let old = std::mem::replace(&mut self.locals[local], values.clone());
        if let Rows::Some(rows) = rows {
            let mut changed = rows.values().iter().zip(values.iter()).peekable();
            self.locals[local] = self.each(&Rows::All(old.len()), false, |row| {
                Ok(changed.next_if(|(own, _)| **own as usize == row).map_or_else(|| old.get(row), |(_, new)| new))
            });
        }
        values
    }

    fn test(&mut self, test: &Node, rows: &Rows, refuses_null: bool) -> BooleanBuffer {
        let values = self.evaluate(test, rows);
        self.mask(&values, rows, refuses_null)
    }

    fn mask(&mut self, values: &Vector, rows: &Rows, refuses_null: bool) -> BooleanBuffer {
        if let Vector::Bool(flags) = values
            && flags.null_count() == 0
        {
            return flags.values().clone();
        }
        BooleanBuffer::collect_bool(rows.len(), |at| {
            let truth = truth(&values.get(at));
            if truth.is_none() && refuses_null {
                self.fail(rows.row(at), "a null is neither true nor false; test for null first".into());
            }
            truth.unwrap_or(false)
        })
    }

    /// Each test sees only the rows that those before it have left open.
    fn any_is(&mut self, wanted: bool, tests: &[Node], rows: &Rows) -> BooleanBuffer {
        let mut open = BooleanBuffer::new_set(rows.len());
        for test in tests {
            let mask = self.test(test, &rows.narrowed(&open), true);
            let mut flags = mask.iter();
            open = BooleanBuffer::collect_bool(rows.len(), |at| open.value(at) && flags.next() != Some(wanted));
        }
        !&open
    }

    /// `first` has the values of the rows in the mask, and `second` makes the others.
    fn otherwise(&mut self, first: Vector, mask: &BooleanBuffer, second: &Node, rows: &Rows) -> Vector {
        let second = self.evaluate(second, &rows.narrowed(&!mask));
        if first.is_empty() || second.is_empty() {
            return if first.is_empty() { second } else { first };
        }
        let (sides, mut next) = ([&second, &first], [0, 0]);
        self.each(rows, false, |at| {
            let side = usize::from(mask.value(at));
            next[side] += 1;
            Ok(sides[side].get(next[side] - 1))
        })
    }
}
