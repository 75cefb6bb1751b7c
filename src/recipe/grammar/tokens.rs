//! The arguments of the current syntax.

use crate::recipe::arguments::{Aggregate, Argument, Range};

type Result<T> = std::result::Result<T, String>;

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    rest: &'a str,
    line: usize,
}

fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || "_-:".contains(letter)
}

/// A column's name as a recipe writes it: `:total`, or `:'Order Date'`.
pub fn column_token(name: &str) -> String {
    match name {
        _ if !name.is_empty() && name.chars().all(is_name_letter) => format!(":{name}"),
        _ => format!(":'{}'", name.replace('\\', r"\\").replace('\'', r"\'")),
    }
}

/// `12`, `-3`, `4.5`.
pub(super) fn is_number(word: &str) -> bool {
    let digits = word.strip_prefix('-').unwrap_or(word);
    digits.splitn(2, '.').all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    pub fn rest(&self) -> &'a str {
        self.rest
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub fn rest_of_line(&self) -> &'a str {
        self.rest.split('\n').next().unwrap_or_default()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|letter| !wanted(letter)).unwrap_or(self.rest.len()))
    }

    pub fn skip_line(&mut self) {
        self.take(self.rest_of_line().len());
    }

    fn skip_spaces(&mut self) {
        self.take_while(|letter| letter.is_whitespace() && letter != '\n');
    }

    pub fn eat(&mut self, word: &str) -> bool {
        self.skip_spaces();
        let is_next = self.rest.starts_with(word);
        self.take(if is_next { word.len() } else { 0 });
        is_next
    }

    /// Skips spaces and comments.
    pub fn is_at_line_end(&mut self) -> Result<bool> {
        while self.eat("/*") {
            let end = self.rest.find("*/").ok_or("a comment never closes; end it with `*/`")?;
            self.take(end + 2);
        }
        if self.eat("//") || self.eat("--") {
            self.skip_line();
        }
        Ok(self.rest.is_empty() || self.rest.starts_with('\n'))
    }

    pub fn skip_between_statements(&mut self) -> Result<()> {
        while (self.is_at_line_end()? && self.eat("\n")) || self.eat(";") {}
        Ok(())
    }

    /// A directive's name, or else whatever stands in its place.
    pub fn name(&mut self) -> &'a str {
        match self.take_while(|letter| letter.is_alphanumeric() || "_-".contains(letter)) {
            "" => self.take_while(|letter| !letter.is_whitespace()),
            name => name,
        }
    }

    pub fn arguments(&mut self) -> Result<Vec<Argument>> {
        let mut arguments = Vec::new();
        loop {
            let before = self.clone();
            if self.is_at_line_end()? || self.rest.starts_with(';') {
                *self = before;
                self.is_at_line_end()?;
                return Ok(arguments);
            }
            match (self.argument()?, arguments.last_mut()) {
                (Argument::Aggregates(next), Some(Argument::Aggregates(earlier))) => earlier.extend(next),
                (argument, _) => arguments.push(argument),
            }
        }
    }

    fn argument(&mut self) -> Result<Argument> {
        if self.rest.starts_with(':') {
            return self.list(Self::column).map(Argument::Columns);
        }
        if self.rest.starts_with(['\'', '"']) {
            return self.text().map(|text| Argument::Text(text.to_owned()));
        }
        if self.eat("exp:") {
            return self.braces().map(|inner| Argument::Expression(inner.trim().to_owned()));
        }
        if self.eat("prop:") {
            return Cursor::new(&self.braces()?.replace('\n', " ")).properties().map(Argument::Properties);
        }
        let mut ahead = self.clone();
        let word = ahead.word();
        if is_number(word) {
            return match ahead.rest.starts_with(':') {
                true => self.list(Self::range).map(Argument::Ranges),
                false => self.list(|cursor| cursor.number().map(str::to_owned)).map(Argument::Numbers),
            };
        }
        *self = ahead;
        match word {
            "" => Err(format!("`{}` is no argument", self.rest_of_line().split(' ').next().unwrap_or_default())),
            "true" | "false" => Ok(Argument::Boolean(word == "true")),
            _ if self.rest.starts_with('(') => self.aggregate(word).map(|one| Argument::Aggregates(vec![one])),
            _ => Ok(Argument::Word(word.to_owned())),
        }
    }

    fn word(&mut self) -> &'a str {
        self.skip_spaces();
        self.take_while(|letter| letter.is_alphanumeric() || "_-.".contains(letter))
    }

    /// A list may go on in the next line after a comma.
    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            self.take_while(char::is_whitespace);
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn column(&mut self) -> Result<String> {
        let name = match self.eat(":") {
            true if self.rest.starts_with(['\'', '"']) => {
                let mut letters = self.text()?.chars();
                let unescaped =
                    || letters.next().and_then(|next| if next == '\\' { letters.next() } else { Some(next) });
                std::iter::from_fn(unescaped).collect()
            }
            true => self.take_while(is_name_letter).to_owned(),
            false => String::new(),
        };
        Some(name).filter(|name| !name.trim().is_empty()).ok_or_else(|| "a column, such as `:name`, is missing".into())
    }

    fn number(&mut self) -> Result<&'a str> {
        Some(self.word()).filter(|word| is_number(word)).ok_or_else(|| "a number is missing".into())
    }

    /// The cursor is at the opening quote.
    fn text(&mut self) -> Result<&'a str> {
        let mut letters = self.rest.char_indices();
        let quote = letters.next().map(|(_, quote)| quote);
        while let Some((at, letter)) = letters.next().filter(|(_, letter)| *letter != '\n') {
            if letter == '\\' {
                letters.next();
            } else if Some(letter) == quote {
                return Ok(&self.take(at + 1)[1..at]);
            }
        }
        Err("a quote never closes".into())
    }

    /// What is inside a pair of braces, which nest, and do not count inside quotes.
    fn braces(&mut self) -> Result<&'a str> {
        if !self.eat("{") {
            return Err("a `{` is missing".into());
        }
        let (mut ahead, mut depth) = (self.clone(), 1);
        while depth > 0 {
            ahead.take_while(|letter| !"{}'\"`".contains(letter));
            match ahead.rest.chars().next().ok_or("a `{` never closes")? {
                brace @ ('{' | '}') => {
                    depth += if brace == '{' { 1 } else { -1 };
                    ahead.take(1);
                }
                // The expression's own parser says more about a stray quote.
                _ if ahead.text().is_err() => drop(ahead.take(1)),
                _ => {}
            }
        }
        let taken = self.take(self.rest.len() - ahead.rest.len());
        Ok(&taken[..taken.len() - 1])
    }

    /// Quoted text or a word.
    fn value(&mut self) -> Result<String> {
        self.skip_spaces();
        let value = if self.rest.starts_with(['\'', '"']) { Some(self.text()?) } else { None };
        let value = value.or_else(|| Some(self.word()).filter(|word| !word.is_empty()));
        value.map(str::to_owned).ok_or_else(|| "a value is missing after `=`".into())
    }

    fn properties(&mut self) -> Result<Vec<(String, String)>> {
        let properties = self.list(|cursor| match (cursor.word(), cursor.eat("=")) {
            (key, true) if !key.is_empty() => Ok((key.to_owned(), cursor.value()?)),
            _ => Err("a property is written `key=value`".to_owned()),
        })?;
        if self.is_at_line_end()? { Ok(properties) } else { Err("properties are joined by commas".into()) }
    }

    pub fn range(&mut self) -> Result<Range> {
        let mut bound = |then: &str| {
            let number = self.number().ok().and_then(|number| number.parse().ok());
            number.filter(|_| self.eat(then)).ok_or("a range is written `0:9='label'`")
        };
        Ok(Range { low: bound(":")?, high: bound("=")?, label: self.value()? })
    }

    fn aggregate(&mut self, function: &str) -> Result<Aggregate> {
        self.eat("(");
        self.eat("*");
        let column = if self.rest.starts_with(')') { None } else { Some(self.column()?) };
        if !self.eat(")") {
            return Err(format!("the `(` of `{function}` never closes"));
        }
        let name = if self.eat("as ") { Some(self.column()?) } else { None };
        if self.eat(",") {
            self.take_while(char::is_whitespace);
        }
        Ok(Aggregate { function: function.to_owned(), column, name })
    }
}
