//! What a file's last line says of its rows, and whether they agree with it.

use std::fmt;

use regex::Regex;

use super::grid::Grid;
use super::{Plan, ReadOptions, Result};
use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::schema::{Origin, Rules, Spelling, align, match_key};
use crate::values::number::{DECIMAL_DIGITS, Mark, Number};
use crate::values::{counted, quoted};

/// The `NAME` of each group `sum_NAME`.
pub fn summed_columns(trailer: &Regex) -> impl Iterator<Item = &str> {
    trailer.capture_names().flatten().filter_map(|group| group.strip_prefix("sum_")).filter(|name| !name.is_empty())
}

/// The figures of a trailer.
pub(super) struct Stated {
    rows: Option<u64>,
    /// Each as it is written, with the `NAME` of its group.
    sums: Vec<(String, String)>,
}

impl Stated {
    pub fn in_line(last: &str, trailer: &Regex) -> Result<Self> {
        let mismatch = || {
            let cause = format!("its last line, {}, does not match [read] trailer", quoted(last.as_bytes()));
            Diagnostic::with_values(Code::Trailer, cause, "its last line does not match [read] trailer")
                .advise("the file may be incomplete")
        };
        let groups = trailer.captures(last.trim_end()).ok_or_else(mismatch)?;
        let rows = groups.name("rows").map(|rows| rows.as_str().trim().replace([',', '.'], "").parse());
        let sum = |name: &str| {
            let figure = groups.name(&format!("sum_{name}")).map_or("", |figure| figure.as_str());
            (name.to_owned(), figure.trim().to_owned())
        };
        Ok(Self { rows: rows.transpose().map_err(|_| mismatch())?, sums: summed_columns(trailer).map(sum).collect() })
    }

    pub fn check(&self, rows: u64, sums: &Sums, plan: &Plan) -> Result<()> {
        if let Some(stated) = self.rows.filter(|stated| *stated != rows) {
            let cause = format!("its trailer says {}, but it has {rows}", counted(stated, "row"));
            return Err(Diagnostic::new(Code::Trailer, cause)
                .advise("it is incomplete, or [read] trailer is wrong")
                .into());
        }
        let nothing = Sum::default();
        for (index, (name, figure)) in self.sums.iter().enumerate() {
            sums.0.get(index).unwrap_or(&nothing).check(name, figure, plan).map_err(|why| why.in_column(name))?;
        }
        Ok(())
    }
}

/// Of the columns that the trailer names, in the order of its groups.
#[derive(Default)]
pub(super) struct Sums(Vec<Sum>);

impl Sums {
    /// Adds up the rows of a piece that `count`, whether they are good or bad.
    pub fn of(grid: &Grid, names: &[String], options: &ReadOptions, counts: impl Fn(usize) -> bool) -> Result<Self> {
        let spelling = &options.rules.spelling;
        let add_up = |name: &str| {
            let column = find_column(name, names, &options.rules)?;
            let (cells, mut sum) = (grid.column(column), Sum { column: names[column].clone(), ..Sum::default() });
            for row in (0..cells.len).filter(|row| counts(*row)) {
                let (text, origin) = cells.get(row);
                if !spelling.is_missing(text.trim_ascii(), origin) {
                    sum.add(readings(text, spelling), grid.rows[row].line);
                }
            }
            grid.rejects.iter().for_each(|without_cells| sum.add([None; 2], without_cells.line));
            Ok(sum)
        };
        options.trailer.iter().flat_map(summed_columns).map(add_up).collect::<Result<_>>().map(Self)
    }

    pub fn merge(&mut self, later: Self) {
        self.0.resize_with(self.0.len().max(later.0.len()), Sum::default);
        for (own, later) in self.0.iter_mut().zip(later.0) {
            own.by_mark.iter_mut().zip(later.by_mark).for_each(|(own, later)| own.merge(later));
            own.column = later.column;
        }
    }
}

/// The place among a file's `names` of the column that the job or the file calls `name`.
pub fn find_column(name: &str, names: &[String], rules: &Rules) -> std::result::Result<usize, Diagnostic> {
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let declared = Vec::from_iter(rules.declared.iter().map(|declared| declared.name.as_str()));
    let sources = align(&declared, &[name])[0].into_iter().flat_map(|at| rules.declared[at].sources());
    sources.chain([name]).find_map(|name| align(&names, &[name])[0]).ok_or_else(|| {
        let cause =
            |columns: &str| format!("the group `sum_{name}` of [read] trailer names none of the columns{columns}");
        // In a file that lacks its header, the names are values.
        Diagnostic::with_values(Code::ColumnMissing, cause(&format!(" ({})", some_of(&names))), cause(""))
            .in_column(name)
            .advise("put the name of the column to add up after `sum_`")
    })
}

/// The value under each decimal mark. Mainframes write `12.50+` beside `12.50-`.
fn readings(text: &[u8], spelling: &Spelling) -> [Option<Exact>; 2] {
    let text = text.trim_ascii();
    spelling.numbers(text.strip_suffix(b"+").unwrap_or(text), Origin::Plain).map(|number| Exact::of(number?))
}

#[derive(Default)]
struct Sum {
    /// As the file calls it.
    column: String,
    /// Which decimal mark the file has may show only in its last row.
    by_mark: [Addition; 2],
}

impl Sum {
    fn add(&mut self, readings: [Option<Exact>; 2], line: u64) {
        for (own, reading) in self.by_mark.iter_mut().zip(readings) {
            own.merge(match reading {
                Some(_) => Addition { total: reading, ..Addition::default() },
                None => Addition { unread: 1, first_unread: line, ..Addition::default() },
            });
        }
    }

    /// The mark that the column's values are read with, if that is known.
    fn planned_mark(&self, plan: &Plan) -> Option<Mark> {
        let key = match_key(&self.column);
        let mut declared = plan.options().rules.declared.iter();
        let taker = declared.find(|declared| declared.sources().any(|source| match_key(source) == key));
        let name = taker.map(|taker| taker.name.clone()).or_else(|| plan.respell([&*self.column].into_iter()).pop())?;
        plan.mark(plan.position(&name)?)
    }

    fn check(&self, name: &str, figure: &str, plan: &Plan) -> std::result::Result<(), Diagnostic> {
        let stated = readings(figure.as_bytes(), &plan.options().rules.spelling);
        let planned = self.planned_mark(plan).filter(|_| self.by_mark[0].total != self.by_mark[1].total);
        let agrees = |mark: usize| stated[mark].is_some() && stated[mark] == self.by_mark[mark].total;
        // The mark that reads most values is the file's. Where both do, `1.500` must count as what it loads as.
        let doubt = |mark: usize| {
            (self.by_mark[mark].unread, planned != Some(Mark::BOTH[mark]), stated[mark].is_none(), !agrees(mark))
        };
        let mark = usize::from(doubt(1) < doubt(0));
        if agrees(mark) {
            return Ok(());
        }
        let Addition { total, unread, first_unread } = self.by_mark[mark];
        let Some(total) = total else {
            let cause = format!("the sum of {name:?} has more than {DECIMAL_DIGITS} digits, which is the limit");
            return Err(Diagnostic::new(Code::Limit, cause));
        };
        let Some(stated) = stated[mark] else {
            let cause = |figure: &str| format!("its trailer has {figure} as the sum of {name:?}, which is no number");
            let remedy = format!("the group `sum_{name}` must take the figure alone, written as the rows' values are");
            return Err(Diagnostic::about(Code::Trailer, figure.as_bytes(), cause).advise(remedy));
        };
        let mut problem = Diagnostic::with_values(
            Code::Trailer,
            format!("its trailer says that {name:?} adds up to {stated}, but its rows add up to {total}"),
            format!("its trailer has another sum of {name:?} than its rows"),
        );
        if unread > 0 {
            problem.remark =
                format!(" (no number was found in {}, from line {first_unread} on)", counted(unread, "row"));
        }
        Err(problem.advise("have it sent again, or correct [read] trailer"))
    }
}

/// A column's sum under one decimal mark.
#[derive(Clone, Copy)]
struct Addition {
    /// `None` once it has too many digits.
    total: Option<Exact>,
    /// How many rows have something else than a number or a null, and the line of the first.
    unread: u64,
    first_unread: u64,
}

impl Default for Addition {
    fn default() -> Self {
        Self { total: Some(Exact { units: 0, scale: 0 }), unread: 0, first_unread: u64::MAX }
    }
}

impl Addition {
    fn merge(&mut self, other: Self) {
        self.total = self.total.zip(other.total).and_then(|(own, other)| own.plus(other));
        self.unread += other.unread;
        self.first_unread = self.first_unread.min(other.first_unread);
    }
}

/// `units` divided by ten to the power of `scale`.
#[derive(Clone, Copy)]
struct Exact {
    units: i128,
    scale: u32,
}

impl Exact {
    fn of(number: Number) -> Option<Self> {
        let scale = Some(number.scale()).filter(|scale| *scale <= DECIMAL_DIGITS)?;
        Some(Self { units: number.to_scaled(scale)?, scale })
    }

    fn at(self, scale: u32) -> Option<i128> {
        if scale == self.scale { Some(self.units) } else { self.units.checked_mul(10i128.pow(scale - self.scale)) }
    }

    fn plus(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Some(Self { units: self.at(scale)?.checked_add(other.at(scale)?)?, scale })
    }
}

impl PartialEq for Exact {
    fn eq(&self, other: &Self) -> bool {
        let scale = self.scale.max(other.scale);
        self.at(scale) == other.at(scale)
    }
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, one) = (self.units.unsigned_abs(), 10u128.pow(self.scale));
        write!(f, "{}{}", if self.units < 0 { "-" } else { "" }, size / one)?;
        if self.scale > 0 { write!(f, ".{:01$}", size % one, self.scale as usize) } else { Ok(()) }
    }
}
