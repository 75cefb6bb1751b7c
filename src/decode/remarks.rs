//! What an operator should hear about a table's values, though they load.

use indexmap::IndexMap;

use super::grid::{Cells, Grid};
use super::head::{Class, Value};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Column, Origin, Seen, Spelling, Survey, Type, match_key, spellings};
use crate::values::locale::Locale;
use crate::values::{counted, quoted};

/// With more different words than this, a column is simply text.
const FEW_WORDS: usize = 5;

/// The words in a column of text whose other values may all be numbers, or dates.
#[derive(Default)]
struct Words {
    numbers: usize,
    moments: usize,
    count: usize,
    /// The first few different ones, with their lines.
    first: Vec<(Vec<u8>, u64)>,
    are_many: bool,
}

#[derive(Default)]
pub(super) struct Remarks {
    /// The first of each kind in each column.
    found: IndexMap<(Kind, String), Diagnostic>,
    words: IndexMap<String, Words>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Nulled,
    OnlyDashes,
    Cut,
    Merged,
    Words,
    Language,
    Respelled,
}

/// One column of a piece, as it has been read.
pub(super) struct ReadColumn<'a> {
    pub column: &'a Column,
    pub cells: Cells<'a>,
    pub spelling: &'a Spelling,
    pub seen: Seen,
    /// Its type is declared or remembered.
    pub is_fixed: bool,
    pub line: &'a dyn Fn(usize) -> u64,
}

impl ReadColumn<'_> {
    /// `words` go between the column and the values of these rows.
    pub fn about_merging(&self, rows: [usize; 2], words: &str) -> Diagnostic {
        let ([short, long], name) = (rows.map(|row| quoted(self.cells.get(row).0)), &self.column.name);
        let cause = |values: &str| format!("column {name:?} {words} {values}");
        Diagnostic::with_values(Code::TypeMismatch, cause(&format!("{short} and {long}")), cause("two values"))
            .in_column(name)
            .at_line((self.line)(rows[1]))
    }
}

/// The rows of two values such as `1.1` and `1.10`, which are versions or sections and one number. Amounts are told by
/// a value such as `1.05`, which most of their columns have within a few rows.
pub(super) fn merging_values(cells: Cells) -> Option<[usize; 2]> {
    let mut padded = foldhash::HashMap::default();
    for row in 0..cells.len {
        let (text, origin) = cells.get(row);
        match text.trim_ascii() {
            _ if origin == Origin::Typed => return None,
            [b'-', b'0'..=b'9', ..] | [.., b'.', b'0', _] | [.., b'.', _, _, _] | [.., b',', _] | [.., b',', _, _] => {
                return None;
            }
            text @ [.., b'.', b'1', b'0'] => _ = padded.entry(&text[..text.len() - 1]).or_insert(row),
            _ => {}
        }
    }
    let short = |row| Some([row, *padded.get(cells.get(row).0.trim_ascii())?]);
    if padded.is_empty() { None } else { (0..cells.len).find_map(short) }
}

/// Whether it has a day, a word and a year, as `3. März 2026` has.
fn may_be_date(text: &[u8]) -> bool {
    let mut numbers = text.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    text.len() < 64
        && numbers.next().is_some_and(|day| day.len() < 3)
        && matches!(numbers.next(), Some([b'1' | b'2', _, _, _]))
}

impl Words {
    fn of(read: &ReadColumn) -> Option<Self> {
        let value = |row| Value::of(read.cells.get(row), read.spelling);
        let mut probes = [0, read.cells.len / 2, read.cells.len.checked_sub(1)?].into_iter().map(value);
        if probes.all(|own| own.class == Class::Text && !may_be_date(own.text)) {
            return None;
        }
        let mut words = Self::default();
        for row in 0..read.cells.len {
            let (own, origin) = (value(row), read.cells.get(row).1);
            let is_code = origin.is_string() || matches!(own.text, [b'+', ..] | [b'0', b'0'..=b'9', ..]);
            match own.class {
                _ if origin == Origin::Verbatim => words.are_many = true,
                Class::Blank | Class::Missing => {}
                Class::Number if is_code => words.are_many = true,
                Class::Number => words.numbers += 1,
                Class::Moment => words.moments += 1,
                Class::Text | Class::Bool => {
                    words.count += 1;
                    words.add(own.text, (read.line)(row));
                }
            }
            if words.are_many || words.count > 2 * FEW_WORDS + words.numbers + words.moments {
                return Some(Self { are_many: true, ..words });
            }
        }
        Some(words)
    }

    fn add(&mut self, word: &[u8], line: u64) {
        if self.first.iter().all(|(known, _)| known != word) {
            self.are_many |= self.first.len() == FEW_WORDS;
            self.first.extend((!self.are_many).then(|| (word.to_vec(), line)));
        }
    }

    fn remark(&self, column: &str) -> Option<(Kind, Diagnostic)> {
        let ((word, line), all) = (self.first.first()?, Vec::from_iter(self.first.iter().map(|(word, _)| &word[..])));
        if let Some(locale) = all.iter().all(|word| may_be_date(word)).then(|| Locale::that_reads(&all)).flatten() {
            let cause = |word: &str| format!("column {column:?} is text, as {word} is not an English date");
            let problem = Diagnostic::about(Code::TypeMismatch, word, cause).at_line(*line);
            let remedy = format!("set [read] locale = {:?}", locale.name);
            return Some((Kind::Language, problem.advise(remedy).suggest("locale", &*locale.name)));
        }
        let (typed, what) = [(self.numbers, "number"), (self.moments, "date")].into_iter().max()?;
        if self.are_many || typed < self.count || self.numbers.min(self.moments) > 0 {
            return None;
        }
        let cause = |word: &str| format!("column {column:?} is text, as it has {word} beside {}", counted(typed, what));
        let problem = Diagnostic::about(Code::TypeMismatch, word, cause).at_line(*line);
        let remedy =
            "if that stands for no value, add it to [read] null_values, and otherwise declare the column as text";
        Some((Kind::Words, problem.advise(remedy)))
    }
}

impl Remarks {
    fn add(&mut self, kind: Kind, column: &str, remark: Diagnostic) {
        self.found.entry((kind, column.to_owned())).or_insert_with(|| remark.in_column(column));
    }

    pub fn look_at(&mut self, read: &ReadColumn) {
        let (name, is_text) = (&read.column.name, read.column.kind == Type::Text);
        let is_placeholder =
            |row: &usize| read.spelling.is_placeholder(read.cells.get(*row).0.trim_ascii(), Origin::Plain);
        let may_matter =
            read.seen.contains(Seen::PLACEHOLDER) && !(is_text && (read.is_fixed || read.seen.contains(Seen::VALUE)));
        if let Some(row) = may_matter.then(|| (0..read.cells.len).find(is_placeholder)).flatten() {
            let (kind, result, remedy) = match is_text {
                true => (
                    Kind::OnlyDashes,
                    "is all that it has, so it is text",
                    "declare its type in [columns] if it has numbers or dates",
                ),
                false => (
                    Kind::Nulled,
                    "is read as null",
                    "[read] null_values lists the values that are null without a warning",
                ),
            };
            let cause = |value: &str| format!("in column {name:?}, {value} {result}");
            let remark = Diagnostic::about(Code::TypeMismatch, read.cells.get(row).0.trim_ascii(), cause);
            self.add(kind, name, remark.advise(remedy).at_line((read.line)(row)));
        }
        if read.column.far && read.seen.contains(Seen::NANOS) {
            let cause =
                format!("column {name:?} has times that nanoseconds cannot span, so all are cut to microseconds");
            self.add(
                Kind::Cut,
                name,
                Diagnostic::new(Code::TypeMismatch, cause).advise("declare it as text to keep every digit"),
            );
        }
        if is_text && !read.is_fixed && read.column.doubt.is_none() {
            self.words.extend(Words::of(read).map(|words| (name.clone(), words)));
        }
    }

    /// Keys that match and that no record has both of are two columns, though they are more likely one.
    pub fn look_at_keys(&mut self, names: &[String], grid: &Grid) {
        let mut firsts = foldhash::HashMap::default();
        let written = spellings(&Vec::from_iter(names.iter().map(String::as_str)));
        for (column, name) in written.iter().enumerate() {
            let first = *firsts.entry(match_key(name)).or_insert(column);
            let has = |row, column| !grid.column(column).cell(row).is_from(Origin::Absent);
            if first != column && !(0..grid.rows.len()).any(|row| has(row, first) && has(row, column)) {
                let first = written[first];
                let cause = format!("some records have the key {first:?} and others {name:?}, which are two columns");
                let remedy = format!("put `from = [{first:?}, {name:?}]` in [columns] if they are one");
                self.add(Kind::Respelled, first, Diagnostic::new(Code::ColumnRenamed, cause).advise(remedy));
            }
        }
    }

    pub fn add_merging_values(&mut self, read: &ReadColumn, rows: [usize; 2]) {
        let remark = read.about_merging(rows, "is text, as a number would merge");
        self.add(Kind::Merged, &read.column.name, remark.advise("declare its type in [columns] if they are equal"));
    }

    /// Takes in those of a later piece.
    pub fn merge(&mut self, later: Self) {
        later.found.into_iter().for_each(|(key, remark)| _ = self.found.entry(key).or_insert(remark));
        for (name, later) in later.words {
            let own = self.words.entry(name).or_default();
            (own.numbers, own.moments, own.count) =
                (own.numbers + later.numbers, own.moments + later.moments, own.count + later.count);
            later.first.iter().for_each(|(word, line)| own.add(word, *line));
            own.are_many |= later.are_many;
        }
    }

    /// One for each kind, however many columns have it.
    pub fn warnings(mut self, survey: &Survey) -> Vec<Diagnostic> {
        for (name, words) in std::mem::take(&mut self.words) {
            words.remark(&name).into_iter().for_each(|(kind, remark)| self.add(kind, &name, remark));
        }
        let has_values = |name: &str| survey.get(name).is_some_and(|findings| findings.full.seen.contains(Seen::VALUE));
        let mut by_kind = IndexMap::<_, (Diagnostic, Vec<String>)>::new();
        for ((kind, name), remark) in
            self.found.into_iter().filter(|((kind, name), _)| *kind != Kind::OnlyDashes || !has_values(name))
        {
            by_kind
                .entry(kind)
                .and_modify(|(_, others)| others.push(format!("{name:?}")))
                .or_insert((remark, Vec::new()));
        }
        let with_others = |(mut remark, others): (Diagnostic, Vec<String>)| {
            if !others.is_empty() {
                remark.remark += &format!(
                    " (likewise in {})",
                    crate::diagnostic::some_of(&Vec::from_iter(others.iter().map(String::as_str)))
                );
            }
            remark
        };
        by_kind.into_values().map(with_others).collect()
    }
}
