//! Tokens to a tree, with each function found and each literal regex compiled.

use super::compare::Comparison;
use super::functions::{self, Function, Param};
use super::lexer::{Token, tokens};
use super::number::Arithmetic;
use super::tree::{Node, Operation};
use crate::recipe::data::Value;
use crate::values::quoted;

/// Parsing and evaluating recurse, so this bounds the stack.
const MAX_DEPTH: usize = 128;
/// From the loosest to the tightest.
const LEVELS: [&[&str]; 9] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">=", "=~", "!~", "=^", "!^", "=$", "!$"],
    &["+", "-"],
    &["*", "/", "%"],
];

type Result<T> = std::result::Result<T, String>;

struct Parser<'s> {
    tokens: Vec<(Token<'s>, &'s str)>,
    at: usize,
    depth: usize,
    locals: indexmap::IndexSet<&'s str>,
    /// A `:` is due, so `a:f()` need not be a function of the namespace `a`.
    awaits_colon: bool,
}

/// The tree, and how many locals it has.
pub(super) fn parse(source: &str) -> Result<(Node, usize)> {
    let mut parser =
        Parser { tokens: tokens(source)?, at: 0, depth: 0, locals: Default::default(), awaits_colon: false };
    if parser.peek(0) == &Token::End {
        return Err("the expression is empty; write one, such as `price * 2`".into());
    }
    Ok((parser.statements(&Token::End)?, parser.locals.len()))
}

fn too_deep() -> String {
    format!("the expression is more than {MAX_DEPTH} levels deep, which is the limit; name its parts with `var`")
}

fn node(operation: Operation, operands: Vec<Node>) -> Result<Node> {
    Some(Node::new(operation, operands)).filter(|node| node.depth <= MAX_DEPTH).ok_or_else(too_deep)
}

fn call(function: &'static Function, mut operands: Vec<Node>) -> Result<Node> {
    for (index, operand) in operands.iter_mut().enumerate() {
        if matches!((function.param(index), &operand.operation), (Param::Header, Operation::Row)) {
            operand.operation = Operation::Header;
        }
    }
    let prepared = function.prepare(operands.len(), |index| operands[index].literal_text())?;
    let is_fixed = function.to_prepare(operands.len()).all(|index| operands[index].literal_text().is_some());
    node(Operation::Call(function, is_fixed.then_some(prepared)), operands)
}

fn operator(name: &str, operands: Vec<Node>) -> Result<Node> {
    call(functions::operator(name)?, operands)
}

fn binary(symbol: &str, mut left: Node, right: Node) -> Result<Node> {
    let operation = match (symbol, &left.operation) {
        // A chain stays flat, however long it is.
        ("&&", Operation::And) | ("||", Operation::Or) if right.depth < MAX_DEPTH => {
            left.depth = left.depth.max(right.depth + 1);
            left.operands.push(right);
            return Ok(left);
        }
        ("&&", _) => Operation::And,
        ("||", _) => Operation::Or,
        ("!~", _) => return node(Operation::Not, vec![binary("=~", left, right)?]),
        ("!^", _) => return node(Operation::Not, vec![binary("=^", left, right)?]),
        ("!$", _) => return node(Operation::Not, vec![binary("=$", left, right)?]),
        _ if let Some(arithmetic) = Arithmetic::of(symbol) => Operation::Arithmetic(arithmetic),
        _ if let Some(comparison) = Comparison::of(symbol) => Operation::Compare(comparison),
        _ => return operator(symbol, vec![left, right]),
    };
    node(operation, vec![left, right])
}

impl<'s> Parser<'s> {
    fn peek(&self, ahead: usize) -> &Token<'s> {
        self.tokens.get(self.at + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn rest(&self, ahead: usize) -> &'s str {
        self.tokens.get(self.at + ahead).map_or("", |(_, rest)| rest)
    }

    fn eat_token(&mut self, token: &Token) -> bool {
        let is_next = self.peek(0) == token;
        self.at += usize::from(is_next);
        is_next
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        self.eat_token(&Token::Symbol(symbol))
    }

    fn expect(&mut self, symbol: &'static str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.lacks(&format!("`{symbol}`"))) }
    }

    fn lacks(&self, wanted: &str) -> String {
        let fix = match self.peek(0) {
            Token::End => return format!("the expression ends too soon; add {wanted}"),
            Token::Symbol("=") => "write `==` to compare, or `var name = …` to name a value",
            Token::Word(word) if ["and", "or"].contains(&word.to_lowercase().as_str()) => "write it in lower case",
            Token::Word(_) => "put a name with spaces in backticks, as in `Order Date`",
            _ => "check the brackets and operators before it",
        };
        format!("the expression needs {wanted} at {}; {fix}", quoted(self.rest(0).as_bytes()))
    }

    fn nested(&mut self, awaits_colon: bool, parse: fn(&mut Self) -> Result<Node>) -> Result<Node> {
        if self.depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        let outer = std::mem::replace(&mut self.awaits_colon, awaits_colon);
        self.depth += 1;
        let node = parse(self);
        (self.depth, self.awaits_colon) = (self.depth - 1, outer);
        node
    }

    fn statements(&mut self, end: &Token) -> Result<Node> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.eat_token(end) {
                return if statements.len() == 1 {
                    Ok(statements.remove(0))
                } else {
                    node(Operation::Statements, statements)
                };
            }
            let is_if = self.peek(0) == &Token::Word("if");
            statements.push(self.statement()?);
            if !is_if && self.peek(0) != end && !self.eat(";") {
                return Err(self.lacks(if self.peek(0) == &Token::End { "`}`" } else { "an operator or `;`" }));
            }
        }
    }

    fn statement(&mut self) -> Result<Node> {
        match (self.peek(0).clone(), self.peek(1).clone()) {
            (Token::Word("if"), _) => self.nested(false, Self::condition),
            (Token::Word("var"), Token::Word(name)) => {
                self.at += 2;
                let value = if self.eat("=") { self.expression()? } else { Node::literal(Value::Null) };
                node(Operation::Assign(self.locals.insert_full(name).0), vec![value])
            }
            (Token::Word(name), Token::Symbol("=")) if let Some(local) = self.locals.get_index_of(name) => {
                self.at += 2;
                node(Operation::Assign(local), vec![self.expression()?])
            }
            (Token::Word(word @ ("for" | "while" | "function" | "new")), Token::Symbol("(")) => {
                Err(format!("expressions have no `{word}`; write a script in `directives/` for that"))
            }
            (Token::Word("return"), Token::Word(_) | Token::Literal(_)) => {
                Err("expressions have no `return`; the last statement gives the value".into())
            }
            _ => self.expression(),
        }
    }

    fn condition(&mut self) -> Result<Node> {
        self.at += 1;
        self.expect("(")?;
        let test = self.expression()?;
        self.expect(")")?;
        let first = self.branch()?;
        if self.peek(1) == &Token::Word("else") {
            self.eat(";");
        }
        let second = if self.eat_token(&Token::Word("else")) { self.branch()? } else { Node::literal(Value::Null) };
        node(Operation::If, vec![test, first, second])
    }

    fn branch(&mut self) -> Result<Node> {
        if self.eat("{") { self.statements(&Token::Symbol("}")) } else { self.statement() }
    }

    fn expression(&mut self) -> Result<Node> {
        self.nested(false, Self::choice)
    }

    fn choice(&mut self) -> Result<Node> {
        let test = self.operators(0)?;
        if self.eat("?:") {
            return node(Operation::Elvis, vec![test, self.nested(self.awaits_colon, Self::choice)?]);
        }
        if !self.eat("?") {
            return Ok(test);
        }
        let first = self.nested(true, Self::choice)?;
        self.expect(":")?;
        node(Operation::Choose, vec![test, first, self.nested(self.awaits_colon, Self::choice)?])
    }

    /// Those of this level and tighter ones.
    fn operators(&mut self, loosest: usize) -> Result<Node> {
        let mut left = self.unary()?;
        while let Token::Symbol(symbol) = *self.peek(0)
            && let Some(level) = LEVELS.iter().position(|level| level.contains(&symbol))
            && level >= loosest
        {
            self.at += 1;
            self.depth += 1;
            let right = self.operators(level + 1);
            self.depth -= 1;
            left = binary(symbol, left, right?)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Node> {
        let Token::Symbol(symbol @ ("!" | "-" | "~")) = *self.peek(0) else {
            let value = self.primary()?;
            return self.postfixes(value);
        };
        self.at += 1;
        let operand = vec![self.nested(self.awaits_colon, Self::unary)?];
        if symbol == "!" { node(Operation::Not, operand) } else { operator(symbol, operand) }
    }

    fn postfixes(&mut self, mut value: Node) -> Result<Node> {
        loop {
            let key = if self.eat("[") {
                let key = self.expression()?;
                self.expect("]")?;
                key
            } else if self.eat(".") {
                let (Token::Word(name) | Token::Name(name)) = *self.peek(0) else { return Err(self.lacks("a method")) };
                self.at += 1;
                if self.eat("(") {
                    let arguments = self.list(vec![value], ")")?;
                    value = call(functions::method(name, arguments.len() - 1)?, arguments)?;
                    continue;
                }
                Node::literal(name.to_owned())
            } else {
                return Ok(value);
            };
            value = operator("[i]", vec![value, key])?;
        }
    }

    /// Adds expressions that commas separate.
    fn list(&mut self, mut items: Vec<Node>, close: &'static str) -> Result<Vec<Node>> {
        while !self.eat(close) {
            items.push(self.expression()?);
            if !self.eat(",") {
                return self.expect(close).map(|()| items);
            }
        }
        Ok(items)
    }

    fn primary(&mut self) -> Result<Node> {
        let token = self.peek(0).clone();
        if token == Token::End || matches!(token, Token::Symbol(symbol) if !["(", "[", "{", ":"].contains(&symbol)) {
            return Err(self.lacks("a value"));
        }
        self.at += 1;
        match token {
            Token::Literal(value) => Ok(Node::literal(value)),
            Token::Word(word) => self.word(word),
            Token::Name(name) => node(Operation::Name(name.to_owned()), Vec::new()),
            Token::Symbol("(") => self.expression().and_then(|inner| self.expect(")").map(|()| inner)),
            Token::Symbol("[") => operator("[]", self.list(Vec::new(), "]")?),
            Token::Symbol("{") => self.braces(),
            _ => self.column(),
        }
    }

    /// After the colon of `:name` or `:'Order Date'`.
    fn column(&mut self) -> Result<Node> {
        let name = match self.peek(0) {
            Token::Word(name) | Token::Name(name) => name.to_string(),
            Token::Literal(Value::Text(name)) => name.to_string(),
            _ => return Err(self.lacks("a column's name")),
        };
        self.at += 1;
        node(Operation::Name(name), Vec::new())
    }

    /// A map, or a set, which serves as a list.
    fn braces(&mut self) -> Result<Node> {
        if self.peek(1) == &Token::Symbol("}") {
            self.eat(":");
        }
        let mut items = Vec::new();
        while !self.eat("}") {
            items.push(self.nested(true, Self::choice)?);
            if items.len() == 1 && self.peek(0) != &Token::Symbol(":") {
                self.eat(",");
                return operator("[]", self.list(items, "}")?);
            }
            self.expect(":")?;
            items.push(self.expression()?);
            if self.peek(0) != &Token::Symbol("}") {
                self.expect(",")?;
            }
        }
        operator("{}", items)
    }

    fn word(&mut self, word: &'s str) -> Result<Node> {
        let (namespace, name) = match (self.peek(0), self.peek(1), self.peek(2)) {
            (Token::Symbol("("), ..) => ("", word),
            (Token::Symbol(":"), Token::Word(name), Token::Symbol("(")) if self.is_namespace(word, name) => {
                (word, *name)
            }
            _ => {
                let operation = match word {
                    "true" | "false" => Operation::Literal(Value::Bool(word == "true")),
                    "null" => Operation::Literal(Value::Null),
                    "this" => Operation::Row,
                    _ => self.locals.get_index_of(word).map_or_else(|| Operation::Name(word.into()), Operation::Local),
                };
                return node(operation, Vec::new());
            }
        };
        self.at += if namespace.is_empty() { 1 } else { 3 };
        let arguments = self.list(Vec::new(), ")")?;
        call(functions::function(namespace, name, arguments.len())?, arguments)
    }

    /// In `test ? date : concat(a, b)`, `date` is a column.
    fn is_namespace(&self, word: &str, name: &str) -> bool {
        let is_joined = self.tokens[self.at - 1].1.len() - self.rest(1).len() == word.len() + 1;
        !self.awaits_colon || !functions::exists("", name) || (is_joined && functions::exists(word, name))
    }
}
