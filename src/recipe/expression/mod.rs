//! Wrangler's expressions, which are JEXL. One is parsed once, and evaluated on whole columns.

mod compare;
mod evaluate;
mod functions;
mod kernels;
mod lexer;
mod number;
mod parser;
mod tree;
mod utf16;

pub use evaluate::{Outcome, Part};
pub use functions::{function_names, method_names};

use super::data::Frame;
use super::definition::Use;
use crate::schema::Type;

pub struct Expression {
    root: tree::Node,
    /// How many names it declares with `var`.
    locals: usize,
}

impl Expression {
    /// Fails with the cause and, after `; `, a fix.
    pub fn parse(source: &str) -> Result<Self, String> {
        let (root, locals) = parser::parse(source)?;
        Ok(Self { root, locals })
    }

    /// The columns and recipe variables that it reads.
    pub fn uses(&self) -> Vec<(String, Use)> {
        let mut uses = Vec::new();
        self.root.add_uses(Use::Reads, &mut uses);
        uses
    }

    /// The type of its values, where that does not depend on the data.
    pub fn gives(&self) -> Type {
        self.root.gives()
    }

    /// Whether it passes on numbers that are text because their decimal mark is in doubt.
    pub fn has_doubtful_mark(&self, frame: &Frame) -> bool {
        self.root.doubtful_column(frame).is_some()
    }

    /// A value for each row of the frame, or of a part of it.
    pub fn evaluate(&self, frame: &Frame, part: Option<Part>) -> Outcome {
        evaluate::run(&self.root, self.locals, frame, part)
    }
}
