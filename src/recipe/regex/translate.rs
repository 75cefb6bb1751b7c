//! Java's regex syntax to that of the regex crates. Flags are spelled out, since their meanings differ.

use super::classes::property;
use super::replacement::group_number;

pub(super) const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const LINE_END: &str = r"\n\r\x{85}\x{2028}\x{2029}";
const NOT_INSIDE_CRLF: &str = r"(?!(?<=\r)\n)";
const DEEPEST: usize = 50;

type Result<T> = std::result::Result<T, String>;

enum Atom {
    Letter(char),
    /// In square brackets.
    Class(String),
}

pub(super) struct Translation<'a> {
    pub out: String,
    pub backtracks: bool,
    pub names: Vec<Option<String>>,
    rest: &'a str,
    /// The letters of the flags that are on.
    flags: String,
    is_quoting: bool,
    may_end_in_line_end: bool,
}

impl<'a> Translation<'a> {
    pub fn of(rest: &'a str, may_end_in_line_end: bool) -> Result<Self> {
        let (out, backtracks, names, flags, is_quoting) = Default::default();
        let mut made = Self { out, backtracks, names, rest, flags, is_quoting, may_end_in_line_end };
        made.sequence(0).map(|()| made)
    }

    fn is_on(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn letter(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|letter| self.rest = &self.rest[letter.len_utf8()..])
    }

    fn until(&mut self, end: char) -> Result<&'a str> {
        let (inside, rest) = self.rest.split_once(end).ok_or_else(|| format!("a `{end}` is missing"))?;
        self.rest = rest;
        Ok(inside)
    }

    /// Passes quote marks and comments, and gives the next character.
    fn next(&mut self) -> Option<char> {
        loop {
            let is_free_form = self.is_on('x') && !self.is_quoting;
            if self.eat(if self.is_quoting { r"\E" } else { r"\Q" }) {
                self.is_quoting = !self.is_quoting;
                continue;
            }
            match self.letter()? {
                '#' if is_free_form => self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest),
                ' ' | '\t'..='\r' if is_free_form => {}
                letter => return Some(letter),
            }
        }
    }

    fn sequence(&mut self, depth: usize) -> Result<()> {
        let mut can_repeat = false;
        while let Some(letter) = self.next() {
            let could_repeat = std::mem::replace(&mut can_repeat, true);
            match letter {
                _ if self.is_quoting => self.push(Atom::Letter(letter)),
                ')' if depth == 0 => return Err("a `)` closes nothing".into()),
                ')' => return Ok(()),
                '(' => can_repeat = self.group(depth + 1)?,
                '|' => {
                    self.out.push('|');
                    can_repeat = false;
                }
                '*' | '+' | '?' | '{' if !could_repeat => return Err(format!("`{letter}` has nothing to repeat")),
                '*' | '+' | '?' | '{' => {
                    self.repeat(letter)?;
                    can_repeat = false;
                }
                '[' => self.class(depth + 1).map(|class| self.push(Atom::Class(class)))?,
                '.' if self.is_on('s') => self.out += "(?s:.)",
                '.' => self.out += &format!("[^{}]", self.line_end()),
                '^' if self.is_on('m') => {
                    self.push_backtracking(&format!(r"(?:(?<![^{}]){}(?!\z))", self.line_end(), self.not_in_crlf()))
                }
                '^' => self.out += r"(?:\A)",
                '$' if self.is_on('m') => {
                    self.push_backtracking(&format!("(?:(?![^{}]){})", self.line_end(), self.not_in_crlf()))
                }
                '$' => self.text_end(),
                '\\' => self.escape()?,
                _ => self.push(Atom::Letter(letter)),
            }
        }
        if depth == 0 { Ok(()) } else { Err("a `(` never closes".into()) }
    }

    fn line_end(&self) -> &'static str {
        if self.is_on('d') { r"\n" } else { LINE_END }
    }

    fn not_in_crlf(&self) -> &'static str {
        if self.is_on('d') { "" } else { NOT_INSIDE_CRLF }
    }

    fn text_end(&mut self) {
        match (self.may_end_in_line_end, self.is_on('d')) {
            (false, _) => self.out += r"(?:\z)",
            (true, true) => self.push_backtracking(r"(?=\n?\z)"),
            (true, false) => self.push_backtracking(&format!(r"(?:(?=(?:\r\n|[{LINE_END}])?\z){NOT_INSIDE_CRLF})")),
        }
    }

    fn push_backtracking(&mut self, source: &str) {
        self.backtracks = true;
        self.out += source;
    }

    fn push(&mut self, atom: Atom) {
        let source = match atom {
            Atom::Letter(letter) if self.is_on('i') => format!("[{}]", self.range(letter, letter)),
            Atom::Letter(letter) => escaped(letter),
            Atom::Class(class) => class,
        };
        let folds_unicode = self.is_on('i') && (self.is_on('u') || self.is_on('U'));
        self.out += &if folds_unicode { format!("(?i:{source})") } else { source };
    }

    /// For use in a class, with the other case of its ASCII letters under `(?i)`.
    fn range(&self, low: char, high: char) -> String {
        let letters = (low..=high.min('z')).filter(|letter| self.is_on('i') && letter.is_ascii_alphabetic());
        let others: String = letters.map(|letter| char::from(letter as u8 ^ 0x20)).collect();
        format!("{}-{}{others}", escaped(low), escaped(high))
    }

    fn repeat(&mut self, mark: char) -> Result<()> {
        self.out.push(mark);
        if mark == '{' {
            let counts = self.until('}')?;
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            if least.is_empty() || !least.bytes().chain(most.bytes()).all(|byte| byte.is_ascii_digit()) {
                return Err("a `{` starts no count".into());
            }
            self.out += &format!("{counts}}}");
        }
        if self.eat("?") {
            self.out.push('?');
        } else if self.eat("+") {
            self.push_backtracking("+");
        }
        Ok(())
    }

    /// False if it only sets flags, which last to the end of the group around it.
    fn group(&mut self, depth: usize) -> Result<bool> {
        if depth > DEEPEST {
            return Err(format!("it nests more than {DEEPEST} deep"));
        }
        let outer_flags = self.flags.clone();
        if let Some(mark) = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|mark| self.eat(mark)) {
            self.push_backtracking(&format!("({mark}"));
        } else if self.rest.starts_with("?<") || !self.eat("?") {
            let name = self.eat("?<").then(|| self.until('>')).transpose()?.map(str::to_owned);
            if name.is_some() && self.names.contains(&name) {
                return Err("two groups have one name".into());
            }
            self.names.push(name);
            self.out.push('(');
        } else {
            let mut turns_on = true;
            loop {
                match self.letter() {
                    Some(')') => return Ok(false),
                    Some(':') => break,
                    Some('-') => turns_on = false,
                    Some(flag) if "idmsuxU".contains(flag) => {
                        self.flags.retain(|own| own != flag);
                        self.flags.extend(turns_on.then_some(flag));
                    }
                    _ => return Err("`(?` starts no group or flag that Java has".into()),
                }
            }
            self.out += "(?:";
        }
        self.sequence(depth)?;
        self.out.push(')');
        self.flags = outer_flags;
        Ok(true)
    }

    fn class(&mut self, depth: usize) -> Result<String> {
        if depth > DEEPEST {
            return Err(format!("it nests more than {DEEPEST} deep"));
        }
        let (sign, mut inside) = (if self.eat("^") { "^" } else { "" }, String::new());
        loop {
            let atom = match self.next().ok_or("a `[` never closes")? {
                letter if self.is_quoting => Atom::Letter(letter),
                ']' if !inside.is_empty() => return Ok(format!("[{sign}{}]", inside.trim_matches('&'))),
                '[' => Atom::Class(self.class(depth + 1)?),
                '&' if self.eat("&") => Atom::Class("&&".into()),
                '\\' => self.escaped_atom()?,
                letter => Atom::Letter(letter),
            };
            let is_range = !self.is_quoting && !self.rest.starts_with("-]") && !self.rest.starts_with("-[");
            inside += &match atom {
                Atom::Letter(low) if is_range && self.eat("-") => match self.next().ok_or("a `[` never closes")? {
                    '\\' if !self.is_quoting => match self.escaped_atom()? {
                        Atom::Letter(high) => self.range(low, high),
                        Atom::Class(_) => return Err("a range ends in a class".into()),
                    },
                    high => self.range(low, high),
                },
                Atom::Letter(letter) => self.range(letter, letter),
                Atom::Class(class) => class,
            };
        }
    }

    fn escape(&mut self) -> Result<()> {
        if self.eat("k<") {
            let name = Some(self.until('>')?.to_owned());
            let index = self.names.iter().position(|own| *own == name).ok_or(r"`\k` names no earlier group")?;
            self.refer_back(index + 1);
        } else if self.rest.starts_with(|digit| ('1'..='9').contains(&digit))
            && let Some((group, rest)) = group_number(self.rest, self.names.len().max(9))
        {
            self.rest = rest;
            self.refer_back(group);
        } else if let Some(anchor) = ["A", "z", "b", "B"].into_iter().find(|anchor| self.eat(anchor)) {
            self.out += &format!(r"(?:\{anchor})");
        } else if self.eat("Z") {
            self.text_end();
        } else if self.eat("G") {
            return Err(r"`\G` is not supported".into());
        } else if self.eat("R") {
            self.out += &format!(r"(?:\r\n|[\x0B\x0C{LINE_END}])");
        } else {
            self.escaped_atom().map(|atom| self.push(atom))?;
        }
        Ok(())
    }

    fn refer_back(&mut self, group: usize) {
        self.push_backtracking(&format!(r"(?{}:\{group})", if self.is_on('i') { "i" } else { "" }));
    }

    fn escaped_atom(&mut self) -> Result<Atom> {
        let letter = self.letter().ok_or("it ends in a backslash")?;
        let inside = match letter {
            'd' | 'D' => self.property("Digit")?,
            'w' | 'W' => self.property("Word")?,
            's' | 'S' => self.property("Space")?,
            'h' | 'H' => r"\t\p{Zs}\x{180E}".into(),
            'v' | 'V' => format!(r"\x0B\x0C{LINE_END}"),
            'p' | 'P' => {
                let name =
                    if self.eat("{") { self.until('}')?.to_owned() } else { self.letter().into_iter().collect() };
                self.property(&name)?
            }
            _ => {
                let meant = self.escaped_letter(letter).map(Atom::Letter);
                return meant.ok_or_else(|| format!(r"`\{letter}` stands for no character here"));
            }
        };
        Ok(Atom::Class(format!("[{}{inside}]", if letter.is_ascii_uppercase() { "^" } else { "" })))
    }

    fn escaped_letter(&mut self, letter: char) -> Option<char> {
        char::from_u32(match letter {
            't' => 9,
            'n' => 10,
            'f' => 12,
            'r' => 13,
            'a' => 7,
            'e' => 27,
            'c' => self.letter()? as u32 ^ 64,
            '0' => [3, 2, 1].into_iter().find_map(|count| self.number(count, 8, 0o377))?,
            'x' if self.eat("{") => u32::from_str_radix(self.until('}').ok()?, 16).ok()?,
            'x' => self.number(2, 16, 0xff)?,
            'u' => match self.number(4, 16, 0xffff)? {
                high @ 0xd800..0xdc00 if self.eat(r"\u") => {
                    return char::decode_utf16([high as u16, self.number(4, 16, 0xffff)? as u16]).next()?.ok();
                }
                unit => unit,
            },
            _ if letter.is_ascii_alphanumeric() => return None,
            _ => letter as u32,
        })
    }

    fn number(&mut self, digits: usize, radix: u32, most: u32) -> Option<u32> {
        let (head, rest) = self.rest.split_at_checked(digits).filter(|(head, _)| !head.starts_with('+'))?;
        u32::from_str_radix(head, radix).ok().filter(|number| *number <= most).inspect(|_| self.rest = rest)
    }

    fn property(&self, name: &str) -> Result<String> {
        property(name, self.is_on('U'))
    }
}

fn escaped(letter: char) -> String {
    if letter.is_ascii_alphanumeric() { letter.into() } else { format!(r"\x{{{:X}}}", letter as u32) }
}
