//! A parsed expression, and what can be told of it without data.

use super::compare::{self, Comparison};
use super::functions::{Function, Param, Prepared};
use super::number::{Arithmetic, Number};
use crate::recipe::data::{Frame, Value};
use crate::recipe::definition::Use;
use crate::schema::Type;
use crate::values::parse_bool;

pub(super) struct Node {
    pub operation: Operation,
    pub operands: Vec<Node>,
    /// Of the tree from here down.
    pub depth: usize,
}

pub(super) enum Operation {
    Literal(Value<'static>),
    /// A recipe variable, or else a column.
    Name(String),
    Local(usize),
    Assign(usize),
    /// `this`
    Row,
    /// `this` where only the names count.
    Header,
    Arithmetic(Arithmetic),
    Compare(Comparison),
    /// With its regexes and the like, if they are all literals.
    Call(&'static Function, Option<Vec<Prepared>>),
    Not,
    And,
    Or,
    /// `test ? first : second`
    Choose,
    /// As `Choose`, but a null test is an error.
    If,
    /// `first ?: second`
    Elvis,
    Statements,
}

impl Node {
    pub fn new(operation: Operation, operands: Vec<Node>) -> Self {
        let depth = 1 + operands.iter().map(|operand| operand.depth).max().unwrap_or(0);
        Self { operation, operands, depth }
    }

    pub fn literal(value: impl Into<Value<'static>>) -> Self {
        Self::new(Operation::Literal(value.into()), Vec::new())
    }

    pub fn literal_text(&self) -> Option<&str> {
        if let Operation::Literal(value) = &self.operation { value.as_str() } else { None }
    }

    /// Text that no inferred type could be compared with. The empty text would pass for 0.
    fn is_plain_text(&self) -> bool {
        self.literal_text().is_some_and(|text| {
            let is_typed = Number::parse(text).is_ok() || parse_bool(text.as_bytes()).is_some();
            text.trim().is_empty() || !(is_typed || compare::moment_of(text).is_some())
        })
    }

    /// The column whose values it passes on unchanged, if that has numbers with a doubtful decimal mark.
    pub fn doubtful_column(&self, frame: &Frame) -> Option<&str> {
        let passed = match &self.operation {
            Operation::Name(name) => {
                let is_doubtful = frame.named(name).is_some_and(|column| column.mark_is_doubtful);
                return (is_doubtful && !frame.variables.contains_key(name)).then_some(name);
            }
            Operation::Choose | Operation::If => &self.operands[1..],
            Operation::Elvis => &self.operands[..],
            _ => return None,
        };
        passed.iter().find_map(|operand| operand.doubtful_column(frame))
    }

    pub fn add_uses(&self, used: Use, uses: &mut Vec<(String, Use)>) {
        if let Operation::Name(name) = &self.operation {
            uses.push((name.clone(), used));
        }
        for (index, operand) in self.operands.iter().enumerate() {
            let needs_text = match &self.operation {
                Operation::Call(function, _) => match function.param(index) {
                    Param::Searched => self.operands.last().and_then(Node::literal_text).is_some(),
                    param => matches!(param, Param::Text | Param::Prepared(_)),
                },
                Operation::Compare(_) => self.operands.iter().any(Node::is_plain_text),
                _ => false,
            };
            operand.add_uses(if needs_text { Use::Text } else { Use::Reads }, uses);
        }
    }

    pub fn gives(&self) -> Type {
        let any = |nodes: &[Node], wanted: Type| nodes.iter().any(|node| node.gives() == wanted).then_some(wanted);
        let kind = match &self.operation {
            Operation::Literal(Value::Text(_)) => Some(Type::Text),
            Operation::Literal(Value::Integer(..)) => Some(Type::Int),
            Operation::Literal(Value::Float(..)) => Some(Type::Float),
            Operation::Literal(Value::Bool(_)) | Operation::Compare(_) => Some(Type::Bool),
            Operation::Not | Operation::And | Operation::Or => Some(Type::Bool),
            Operation::Call(function, _) => Some(function.gives),
            Operation::Arithmetic(Arithmetic::Add) => any(&self.operands, Type::Text),
            Operation::Arithmetic(_) => any(&self.operands, Type::Float),
            Operation::Choose | Operation::If => {
                let mut kinds = self.operands[1..].iter().map(Node::gives).filter(|kind| *kind != Type::Untyped);
                kinds.next().filter(|first| kinds.all(|other| other == *first))
            }
            Operation::Statements | Operation::Assign(_) => self.operands.last().map(Node::gives),
            _ => None,
        };
        kind.unwrap_or_default()
    }
}
