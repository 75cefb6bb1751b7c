//! JSON objects and arrays into structs and lists, whose parts are converted like any other column.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StructArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use super::{Reading, from_cells, owning_row};
use crate::decode::grid::{Cell, Cells};
use crate::decode::json::{ObjectColumns, json_cell};
use crate::schema::{Column, Evidence, Findings, MAX_STRUCT_FIELDS, Origin, Seen, Type};
use crate::values::json::Scanner;

/// Gathers evidence about the nested cells, and converts them if the plan has a struct or a list.
pub(super) fn from_json(
    cells: Cells,
    reading: &Reading,
    evidence: &mut Evidence,
    misfits: &mut Vec<usize>,
) -> Option<ArrayRef> {
    let starting_with = |bracket| {
        let starts = |row| matches!(cells.get(row), ([first, ..], Origin::Nested) if *first == bracket);
        NullBuffer::new(BooleanBuffer::collect_bool(cells.len, starts))
    };
    let (objects, lists) = (starting_with(b'{'), starting_with(b'['));
    let kind = reading.column.kind;
    let mut array = None;
    for (rows, own_kind, flag) in [(objects, Type::Struct, Seen::STRUCT), (lists, Type::List, Seen::LIST)] {
        let any = rows.null_count() < rows.len();
        if kind != own_kind && kind.is_nested() {
            misfits.extend(rows.valid_indices());
        }
        if any && reading.nesting == 0 && kind != own_kind {
            evidence.seen |= Seen::JSON;
        } else if any {
            evidence.seen |= flag;
            let mut parts = Parts { cells, reading, evidence, planned: kind == own_kind, misfits: Vec::new() };
            let built = if own_kind == Type::Struct { parts.objects(rows) } else { parts.lists(rows) };
            if kind == own_kind {
                misfits.append(&mut parts.misfits);
                array = built;
            }
        }
    }
    array
}

struct Parts<'a> {
    cells: Cells<'a>,
    reading: &'a Reading<'a>,
    evidence: &'a mut Evidence,
    planned: bool,
    misfits: Vec<usize>,
}

impl Parts<'_> {
    /// The child's array, its place in the plan and its misfits.
    fn child(&mut self, name: &str, cells: Cells) -> (ArrayRef, Option<usize>, Vec<usize>) {
        let children = &self.reading.column.children;
        let position = children.iter().position(|child| self.planned && child.name == name);
        let unplanned = Column::default();
        let reading = self.reading.child(position.map_or(&unplanned, |position| &children[position]));
        let (mut findings, mut misfits) = (Findings::default(), Vec::new());
        let array = from_cells(
            cells,
            &Reading { fixed: self.reading.fixed && reading.column.kind.is_number(), ..reading },
            &mut findings,
            &mut misfits,
        );
        self.evidence.child(name).merge(&findings.full);
        if reading.column.kind == Type::Untyped && !misfits.is_empty() {
            misfits = (0..cells.len).filter(|row| cells.cell(*row).origin() != Origin::Absent).collect();
        }
        (array, position, misfits)
    }

    fn objects(&mut self, rows: NullBuffer) -> Option<ArrayRef> {
        let mut objects = ObjectColumns::nested();
        for row in 0..self.cells.len {
            let added = rows.is_valid(row)
                && objects.width() <= MAX_STRUCT_FIELDS
                && objects.push(&mut Scanner::of_valid(self.cells.text, self.cells.cell(row).span())).is_ok();
            if !added {
                objects.push_absent();
                self.misfits.extend(rows.is_valid(row).then_some(row));
            }
        }
        let (names, grid) = objects.finish(Vec::new());
        let fields = self.reading.column.child_fields();
        let mut arrays: Vec<_> = fields.iter().map(|field| new_null_array(field.data_type(), rows.len())).collect();
        for (index, name) in names.iter().enumerate().take(MAX_STRUCT_FIELDS + 1) {
            let (array, position, mut misfits) = self.child(name, Cells { len: rows.len(), ..grid.column(index) });
            self.misfits.append(&mut misfits);
            if let Some(position) = position {
                arrays[position] = array;
            }
        }
        self.planned.then(|| Arc::new(StructArray::new(fields, arrays, Some(rows))) as ArrayRef)
    }

    fn lists(&mut self, rows: NullBuffer) -> Option<ArrayRef> {
        let (mut text, mut items, mut offsets) = (Vec::new(), Vec::<Cell>::new(), vec![0]);
        for row in 0..self.cells.len {
            let mut push = |item| json_cell(self.cells.text, &item, &mut text, None).map(|cell| items.push(cell));
            let mut list = Scanner::of_valid(self.cells.text, self.cells.cell(row).span());
            if rows.is_valid(row) && list.array(&mut push).and_then(|()| list.finish()).is_err() {
                self.misfits.push(row);
            }
            offsets.push(items.len() as i32);
        }
        let (array, position, misfits) = self.child(Column::ITEM, Cells::new(&text, &items));
        self.misfits.extend(misfits.into_iter().filter_map(|index| owning_row(&offsets, index)));
        let field = Arc::new(self.reading.column.children[position?].field());
        Some(Arc::new(ListArray::new(field, OffsetBuffer::new(offsets.into()), array, Some(rows))))
    }
}
