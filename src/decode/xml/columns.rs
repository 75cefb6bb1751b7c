//! Records into a table, with a column for each path that has a value.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use super::explain::explain;
use super::outline::Outline;
use super::record::{Parser, Shape};
use super::syntax::Fault;
use crate::decode::grid::{Cell, Grid, Row};
use crate::decode::table::{Contents, Table};
use crate::decode::{Plan, Result, limits};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Origin, Type, name_key};
use crate::sync::lock;

/// What the pieces of one file share.
pub(super) struct Columns {
    shape: Shape,
    plan: Plan,
    /// Names that would stand for two paths of the first records. Those go by their paths instead.
    ambiguous: HashSet<String>,
    /// The path that has each name, so that no two ever share a column.
    owners: Mutex<HashMap<String, String>>,
}

/// `price_currency`, and its path `price/@currency`.
fn name_and_path(outline: &Outline, node: usize) -> (String, String) {
    let mut steps = outline.path(node);
    if steps.len() == 1 {
        return (steps.concat(), "#text".into());
    }
    let name = steps[1..].join("_");
    if let (true, Some(last)) = (outline.nodes[node].is_attribute, steps.last_mut()) {
        last.insert(0, '@');
    }
    (name, steps[1..].join("/"))
}

/// The keys of the names that have been lists in other records or files, and so stay lists.
fn planned_lists(plan: &Plan) -> HashSet<String> {
    let mut lists = HashSet::default();
    for column in plan.schema().columns.iter().filter(|column| matches!(column.kind, Type::List | Type::Json)) {
        match plan.options().rules.declared.iter().find(|declared| declared.name == column.name) {
            // It is declared to be text with JSON in it.
            Some(declared) if declared.kind.is_some() => {}
            Some(declared) => lists.extend(declared.sources().map(name_key)),
            None => lists.extend([name_key(&column.name)]),
        }
    }
    lists
}

/// Whether the job has a column of single values for the element, or for one inside it.
fn must_be_single(plan: &Plan, outline: &Outline, node: usize) -> bool {
    outline.below(node).any(|inner| plan.has_single_values(&name_and_path(outline, inner).0))
}

fn repeats_now(name: &str) -> Diagnostic {
    Diagnostic::new(Code::TypeMismatch, format!("<{name}> repeats, and the job has one value of it for each record"))
        .instruct(
            "if it is a list from now on, declare no type for it, adapt the recipe and run `ingestd schema --reset`",
        )
}

impl Columns {
    pub fn new(first_records: &[&[u8]], plan: &Plan) -> Self {
        let mut shape = Shape::learn(first_records);
        let lists = planned_lists(plan);
        let (mut owners, mut ambiguous) = (HashMap::default(), HashSet::default());
        for index in 1..shape.outline.nodes.len() {
            let (name, path) = name_and_path(&shape.outline, index);
            let may_repeat = !(shape.outline.nodes[index].repeats && must_be_single(plan, &shape.outline, index));
            let node = &mut shape.outline.nodes[index];
            node.repeats &= may_repeat;
            node.repeats |= !node.is_attribute && lists.contains(&name_key(&name));
            let has_value = node.has_text || node.repeats || node.children.is_empty();
            if has_value && owners.insert(name.clone(), path).is_some() {
                ambiguous.insert(name);
            }
        }
        Self { shape, plan: plan.clone(), ambiguous, owners: Mutex::new(owners) }
    }

    /// The names that the first records suggest, in no order.
    pub fn first_names(&self) -> Vec<String> {
        lock(&self.owners).keys().cloned().collect()
    }

    fn name(&self, outline: &Outline, node: usize) -> String {
        let (name, path) = name_and_path(outline, node);
        if self.ambiguous.contains(&name) {
            return path;
        }
        let is_owner = *lock(&self.owners).entry(name.clone()).or_insert_with(|| path.clone()) == path;
        if is_owner { name } else { format!("/{path}") }
    }

    /// Takes records, each with its line and its place in `text`, until the table is as large as a batch may be.
    pub fn table(&self, text: &[u8], records: &mut impl Iterator<Item = (u64, Range<usize>)>) -> Result<Table> {
        let (mut parser, mut grid, mut values) = (Parser::new(self.shape.clone()), Grid::default(), Vec::new());
        // The values follow the records, which rejects quote.
        parser.text.reserve(text.len() + text.len() / 2);
        parser.text.extend_from_slice(text);
        let (mut columns, mut column_of) = (Vec::<(usize, Vec<Cell>)>::new(), Vec::new());
        while grid.rows.len() * columns.len() < limits::BATCH_CELLS
            && let Some((line, raw)) = records.next()
        {
            match parser.read(&text[raw.clone()], &mut values) {
                Ok(()) => {}
                Err(fault @ Fault::Invalid(_)) => {
                    grid.reject(line, explain(fault), text[raw].trim_ascii_end());
                    continue;
                }
                Err(limit) => return Err(explain(limit).at_line(line).into()),
            }
            let outline = &parser.shape.outline;
            let mut new_lists = values.iter().filter(|value| value.is_list && !outline.nodes[value.node].repeats);
            if let Some(list) = new_lists.find(|list| must_be_single(&self.plan, outline, list.node)) {
                grid.reject(line, repeats_now(&outline.nodes[list.node].name), text[raw].trim_ascii_end());
                continue;
            }
            column_of.resize(parser.shape.outline.nodes.len(), None);
            for value in &values {
                let column = *column_of[value.node].get_or_insert_with(|| {
                    columns.push((value.node, Vec::new()));
                    columns.len() - 1
                });
                let cells = &mut columns[column].1;
                cells.resize(grid.rows.len(), Cell::ABSENT);
                cells.push(Cell::new(value.span.clone(), if value.is_list { Origin::Nested } else { Origin::Plain }));
            }
            limits::check_columns(columns.len())?;
            grid.rows.push(Row { line, raw: raw.start as u32..raw.end as u32 });
        }
        let names = columns.iter().map(|(node, _)| self.name(&parser.shape.outline, *node)).collect();
        grid.cells.reserve(columns.len() * grid.rows.len());
        for (index, (_, cells)) in columns.iter().enumerate() {
            grid.cells.extend_from_slice(cells);
            grid.cells.resize((index + 1) * grid.rows.len(), Cell::ABSENT);
        }
        (grid.text, grid.width, grid.column_length) = (parser.text, columns.len(), Some(grid.rows.len()));
        Ok(Table::new(Arc::new(names), Contents::Grid(grid)))
    }
}
