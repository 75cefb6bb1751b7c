//! Directives that take an expression.

use arrow::array::{Array, BooleanArray, UInt32Array};
use arrow::buffer::BooleanBuffer;

use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::arguments::Arguments;
use crate::recipe::data::{Frame, Value, Vector, Verdict};
use crate::recipe::definition::{Action, Definition, Kind, Slot, Use};
use crate::recipe::expression::{Expression, Outcome, Part};
use crate::recipe::limits::too_large;

pub(super) fn definitions() -> Vec<Definition> {
    let condition = || Slot::new("condition", Kind::Expression);
    let variable = || Slot::new("variable", Kind::Word(&[]));
    let check = || [condition(), Slot::new("metric", Kind::Word(&[])).optional(), Slot::text("message").optional()];
    vec![
        Definition::new(
            "set-column",
            [Slot::column("column", Use::Writes), Slot::new("value", Kind::Expression)],
            "Sets a column to the value of an expression, and adds the column if it is new.",
            "set-column :total exp:{ price * quantity }",
            |args| {
                let (name, expression) = (args.string("column"), parse(args, "value")?);
                Action::each(move |frame| {
                    let outcome = evaluate(&expression, frame, None);
                    outcome.errors.into_iter().for_each(|(row, reason)| frame.fault(row, Verdict::Bad, reason));
                    let is_doubtful = expression.has_doubtful_mark(frame);
                    frame.put(&name, outcome.values.or_typed(expression.gives())).mark_is_doubtful = is_doubtful;
                })
            },
        ),
        Definition::new(
            "filter-row",
            [condition(), Slot::new("when", Kind::Boolean).optional()],
            "Removes the rows where the condition is true. With `false`, it keeps only those.",
            "filter-row exp:{ state == 'void' }",
            |args| {
                let (condition, when) = (parse(args, "condition")?, args.flag("when").unwrap_or(true));
                Action::each(move |frame| {
                    let (holds, errors) = test(evaluate(&condition, frame, None));
                    errors.into_iter().for_each(|(row, reason)| frame.fault(row, Verdict::Bad, reason));
                    frame.retain_rows(&BooleanArray::new(if when { !&holds } else { holds }, None));
                })
            },
        ),
        Definition::new(
            "send-to-error",
            check(),
            "Sends the record to the rejects if the condition is true, and counts it under `metric`. The file still loads.",
            "send-to-error exp:{ quantity < 0 } negative 'negative stock'",
            |args| {
                let check = Check::new(args)?;
                Action::each(move |frame| check.apply(frame))
            },
        ),
        Definition::new(
            "send-to-error-and-continue",
            check(),
            "As `send-to-error`, and counts a record's checks in the variable `dq_total`, with `dq_failure` at 0.",
            "send-to-error-and-continue exp:{ !dq:isEmail(email) } 'no address'",
            |args| {
                let check = Check::new(args)?;
                Action::each(move |frame| {
                    let counts = (0..frame.record_count()).map(|record| sum(stored(frame, "dq_total", record), 1));
                    let totals = counts.map(|count| count.unwrap_or(1i64.into())).collect();
                    frame.variables.insert("dq_total".into(), totals);
                    check.apply(frame);
                    frame.variables.insert("dq_failure".into(), Vector::Constant(0i64.into(), frame.record_count()));
                })
            },
        ),
        Definition::new(
            "fail",
            [condition(), Slot::text("message").optional()],
            "Holds the whole file if the condition is true in any row, and gives the message as the reason.",
            "fail exp:{ currency != 'EUR' } 'prices must be in euros'",
            |args| {
                let message = args.optional("message").filter(|message| !message.trim().is_empty());
                let message = message.unwrap_or_else(|| format!("`{}` is true", args.string("condition")));
                let condition = parse(args, "condition")?;
                Action::each(move |frame| {
                    let (holds, errors) = test(evaluate(&condition, frame, None));
                    errors.into_iter().for_each(|(row, reason)| frame.fault(row, Verdict::Bad, reason));
                    holds
                        .set_indices()
                        .take(1)
                        .for_each(|row| frame.hold(row, Diagnostic::new(Code::Recipe, &message)));
                })
            },
        ),
        Definition::new(
            "set-variable",
            [variable(), Slot::new("value", Kind::Expression)],
            "Stores a value that later expressions read by name. Each record of the file has its own variables.",
            "set-variable net exp:{ price - discount }",
            |args| {
                let (name, expression) = (args.string("variable"), parse(args, "value")?);
                let variable = Variable::new(name, expression, args);
                Action::each(move |frame| variable.update(frame, |_, value| Ok(Some(value.into_owned()))))
            },
        ),
        Definition::new(
            "increment-variable",
            [variable(), Slot::new("amount", Kind::Number), condition()],
            "Adds the amount to a variable, which starts at 0, for each of a record's rows where the condition is true.",
            "increment-variable faults 1 exp:{ sku == null }",
            |args| {
                let (name, condition) = (args.string("variable"), parse(args, "condition")?);
                let (amount, variable) = (args.whole("amount")?.unwrap_or(0), Variable::new(name, condition, args));
                Action::each(move |frame| {
                    variable.update(frame, |old, holds| is_true(&holds)?.then(|| sum(old, amount)).transpose())
                })
            },
        ),
    ]
}

fn parse(args: &mut Arguments, slot: &str) -> Result<Expression, String> {
    let expression = Expression::parse(&args.string(slot))?;
    args.uses.extend(expression.uses());
    Ok(expression)
}

fn evaluate(expression: &Expression, frame: &mut Frame, part: Option<Part>) -> Outcome {
    let outcome = expression.evaluate(frame, part);
    if outcome.is_too_large {
        frame.hold(0, too_large());
    }
    outcome
}

/// Stricter than truth inside an expression.
fn is_true(value: &Value) -> Result<bool, String> {
    match value {
        Value::Bool(flag) => Ok(*flag),
        Value::Text(text) => Ok(text.eq_ignore_ascii_case("true")),
        _ => Err(format!("the condition gives {}, which is neither true nor false", value.described())),
    }
}

/// The rows where a condition is true, and those where it has no answer.
pub fn test(Outcome { values, mut errors, .. }: Outcome) -> (BooleanBuffer, Vec<(usize, Diagnostic)>) {
    let holds = match &values {
        Vector::Bool(flags) if flags.null_count() == 0 && errors.is_empty() => flags.values().clone(),
        _ => BooleanBuffer::collect_bool(values.len(), |row| {
            !errors.contains_key(&row)
                && is_true(&values.get(row))
                    .map_err(|message| errors.insert(row, Diagnostic::unvetted(Code::Recipe, message)))
                    .unwrap_or(false)
        }),
    };
    (holds, errors.into_iter().collect())
}

struct Check {
    condition: Expression,
    metric: Option<String>,
    message: String,
}

impl Check {
    fn new(args: &mut Arguments) -> Result<Self, String> {
        let message = args.optional("message").unwrap_or_else(|| args.string("condition"));
        Ok(Self { condition: parse(args, "condition")?, metric: args.optional("metric"), message })
    }

    /// The first of a record's rows that is true or has an error decides.
    fn apply(&self, frame: &mut Frame) {
        let (holds, errors) = test(evaluate(&self.condition, frame, None));
        let mut verdicts: Vec<_> = errors.into_iter().map(|(row, message)| (row, Some(message))).collect();
        verdicts.extend(holds.set_indices().map(|row| (row, None)));
        verdicts.sort_by_key(|(row, _)| *row);
        let mut sent = 0;
        for (row, error) in verdicts {
            match error {
                _ if frame.is_rejected(row) => {}
                Some(reason) => frame.fault(row, Verdict::Bad, reason),
                None => {
                    frame.send_to_error(row, self.message.clone());
                    sent += 1;
                }
            }
        }
        if let Some(metric) = &self.metric {
            *frame.counters.entry(metric.clone()).or_default() += sent;
        }
    }
}

fn stored<'f>(frame: &'f Frame, name: &str, record: usize) -> Value<'f> {
    frame.variables.get(name).map_or(Value::Null, |values| values.get(record))
}

fn sum(old: Value, amount: i64) -> Result<Value<'static>, String> {
    let sum = match old {
        Value::Null => Some(amount),
        Value::Integer(old, _) => old.checked_add(amount),
        _ => None,
    };
    sum.map(Value::from).ok_or_else(|| format!("{amount} cannot be added to {}", old.described()))
}

struct Variable {
    name: String,
    expression: Expression,
    reads_itself: bool,
}

impl Variable {
    fn new(name: String, expression: Expression, args: &mut Arguments) -> Self {
        let reads_itself = args.uses.iter().any(|(used, _)| *used == name);
        // A running total starts from nothing, which is no missing column.
        args.uses.retain(|(used, how)| *used != name || *how != Use::Reads);
        Self { name, expression, reads_itself }
    }

    /// The rows that can be evaluated together: all, or else each record's first, then each one's second.
    fn rounds(&self, frame: &Frame) -> Vec<Vec<u32>> {
        let (mut rounds, mut row) = (Vec::<Vec<u32>>::new(), 0);
        for place in frame.records().chunk_by(u32::eq).flat_map(|run| 0..run.len()) {
            let round = if self.reads_itself { place } else { 0 };
            rounds.resize_with(rounds.len().max(round + 1), Vec::new);
            rounds[round].push(row);
            row += 1;
        }
        rounds
    }

    /// `next` takes the variable's value and a row's, and may give the variable a new one.
    fn update(&self, frame: &mut Frame, next: impl Fn(Value, Value) -> Result<Option<Value<'static>>, String>) {
        let (variable, mut changed) = (self.name.as_str(), vec![None; frame.record_count()]);
        for rows in self.rounds(frame).into_iter().map(UInt32Array::from) {
            let part = self.reads_itself.then_some(Part { rows: &rows, variable, changed: &changed });
            let mut outcome = evaluate(&self.expression, frame, part);
            if outcome.is_too_large {
                return;
            }
            for (at, row) in rows.values().iter().map(|row| *row as usize).enumerate() {
                let record = frame.records()[row] as usize;
                let old = changed[record].as_ref().map_or_else(|| stored(frame, variable, record), Value::borrowed);
                let next = || next(old, outcome.values.get(at)).map_err(|why| Diagnostic::unvetted(Code::Recipe, why));
                match outcome.errors.remove(&at).map_or_else(next, Err) {
                    Ok(None) => {}
                    Ok(new) => changed[record] = new,
                    Err(reason) => frame.fault(row, Verdict::Bad, reason),
                }
            }
        }
        let latest = |(record, new): (usize, Option<_>)| new.unwrap_or_else(|| stored(frame, variable, record));
        let values = changed.into_iter().enumerate().map(latest).collect();
        frame.variables.insert(self.name.clone(), values);
    }
}
