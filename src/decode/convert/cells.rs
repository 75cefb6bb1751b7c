//! Text cells into a typed array. Each type has a quick path for its usual spelling.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, NullArray, PrimitiveArray, StringArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, DurationMicrosecondType, DurationNanosecondType, Float64Type,
    Int64Type, Time64MicrosecondType, Time64NanosecondType, TimestampMicrosecondType, TimestampNanosecondType,
    UInt64Type,
};

use multiversion::multiversion;

use super::{Reading, nested};
use crate::decode::grid::{Cell, Cells, PADDING};
use crate::schema::{Evidence, Findings, Origin, PlainNumbers, Seen, Type};
use crate::values::json;
use crate::values::moment::{DateOrder, Moment};
use crate::values::number::Mark;
use crate::values::plain::Plain;

/// Values that do not fit become null, and their rows are added to `misfits`.
pub(in crate::decode) fn from_cells(
    cells: Cells,
    reading: &Reading,
    findings: &mut Findings,
    misfits: &mut Vec<usize>,
) -> ArrayRef {
    let mut converter =
        Converter { cells, reading, findings, misfits, nulls: Nulls::new(cells.len), has_nested: false };
    let array = converter.convert();
    let (has_nested, kind) = (converter.has_nested, reading.column.kind);
    if kind.is_nested() || (has_nested && !reading.fixed) {
        return nested::from_json(cells, reading, &mut findings.full, misfits).unwrap_or(array);
    }
    array
}

/// A cell's text and whatever follows it, so that it can be read a word at a time.
#[derive(Clone, Copy)]
struct Padded<'a> {
    bytes: &'a [u8],
    cell: Cell,
}

impl<'a> Padded<'a> {
    #[inline(always)]
    fn exact(self) -> &'a [u8] {
        &self.bytes[..self.cell.len()]
    }

    /// `true` or `false` in any case, without a branch on which.
    #[inline(always)]
    fn boolean(self) -> Option<bool> {
        let letters = u64::from_le_bytes(*self.bytes.first_chunk()?) | 0x20_2020_2020;
        let is_true = (self.cell.len() == 4) & (letters as u32 == u32::from_le_bytes(*b"true"));
        let is_false = (self.cell.len() == 5) & (letters << 24 == u64::from_le_bytes(*b"\0\0\0false"));
        (u8::from(is_true) + u8::from(is_false) == 1).then_some(is_true)
    }
}

/// How the commonest numbers of a column are written, and what they have shown.
#[derive(Clone, Copy)]
struct Run<'a> {
    cells: Cells<'a>,
    wanted: Origin,
    mark_byte: u8,
    summary: PlainNumbers,
}

/// Reads numbers of up to eight bytes and empty cells until there is anything else, and gives their count. With nothing
/// else in it, this loop takes half the instructions of the general one.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn read_run<T, F: Fn(Plain) -> Option<T>, const FRACTIONS: bool>(
    run: &mut Run,
    first_row: usize,
    values: &mut [T],
    nulls: &mut Nulls,
    from_plain: &F,
) -> usize {
    let (Run { cells, wanted, mark_byte, mut summary }, mut row) = (*run, first_row);
    for value in values {
        let cell = cells.cell(row);
        if cell.is_from(wanted) && (1..=8).contains(&cell.len()) {
            let Some(word) = cells.text.get(cell.span().start..).and_then(<[u8]>::first_chunk) else { break };
            let Some(plain) = Plain::parse_word(*word, cell.len(), FRACTIONS.then_some(mark_byte)) else { break };
            let Some(found) = from_plain(plain) else { break };
            *value = found;
            summary.add(plain);
        } else if cell.len() == 0 && (cell.is_from(Origin::Plain) || cell.is_from(Origin::Absent)) {
            nulls.set(row);
        } else {
            break;
        }
        row += 1;
    }
    run.summary = summary;
    row - first_row
}

/// Of a moment that tells nothing new about its column.
#[inline(never)]
fn known_ticks(text: Padded, reading: &Reading, order: DateOrder, evidence: &Evidence) -> Option<i64> {
    let origin = text.cell.origin();
    let (moment, ordered) = reading.spelling.moment(text.exact(), origin, order)?;
    let swapped = || Some(reading.spelling.moment(text.exact(), origin, order.other())?.0);
    let usable = (reading.infer || origin == Origin::Typed)
        && (!ordered || reading.column.order.is_some() && evidence.knows_order(moment, order, swapped));
    reading.ticks(moment).filter(|_| usable && evidence.knows(moment))
}

/// A validity bitmap that costs nothing until the first null.
struct Nulls {
    bits: Vec<u8>,
    len: usize,
}

impl Nulls {
    fn new(len: usize) -> Self {
        Self { bits: Vec::new(), len }
    }

    #[inline(always)]
    fn set(&mut self, row: usize) {
        if self.bits.is_empty() {
            self.bits = vec![0xff; self.len.div_ceil(8)];
        }
        self.bits[row / 8] &= !(1 << (row % 8));
    }

    fn take(&mut self) -> Option<NullBuffer> {
        (!self.bits.is_empty())
            .then(|| NullBuffer::new(BooleanBuffer::new(std::mem::take(&mut self.bits).into(), 0, self.len)))
    }
}

struct Converter<'a> {
    cells: Cells<'a>,
    reading: &'a Reading<'a>,
    findings: &'a mut Findings,
    misfits: &'a mut Vec<usize>,
    nulls: Nulls,
    has_nested: bool,
}

impl Converter<'_> {
    fn convert(&mut self) -> ArrayRef {
        let reading = self.reading;
        match (reading.column.kind, reading.column.nanos) {
            (Type::Text | Type::Json | Type::Bytes, _) => self.text(),
            (Type::Int, _) => self.numbers::<Int64Type, false>(
                |plain| Some(plain.mantissa),
                |text, origin| reading.integer(text, origin),
            ),
            (Type::Uint, _) => self.numbers::<UInt64Type, false>(
                |plain| plain.mantissa.try_into().ok(),
                |text, origin| reading.integer(text, origin),
            ),
            (Type::Float, _) => self.numbers::<Float64Type, true>(
                |plain| plain.to_f64().or_else(|| plain.printed_float()),
                |text, origin| reading.float(text, origin),
            ),
            (Type::Decimal(precision, scale), _) => self.numbers::<Decimal128Type, true>(
                |plain| {
                    let fits = plain.to_f64().is_some() && plain.whole_digits + u32::from(scale) <= precision.into();
                    i128::from(plain.mantissa)
                        .checked_mul(10i128.pow(u32::from(scale).checked_sub(plain.scale).filter(|_| fits)?))
                },
                |text, origin| reading.decimal(text, origin, precision, scale),
            ),
            (Type::Bool, _) => self.booleans(),
            (Type::Date, _) => self.moments::<Date32Type>(),
            (Type::Time, false) => self.moments::<Time64MicrosecondType>(),
            (Type::Time, true) => self.moments::<Time64NanosecondType>(),
            (Type::Timestamp | Type::Timestamptz, false) => self.moments::<TimestampMicrosecondType>(),
            (Type::Timestamp | Type::Timestamptz, true) => self.moments::<TimestampNanosecondType>(),
            (Type::Duration, false) => self.moments::<DurationMicrosecondType>(),
            (Type::Duration, true) => self.moments::<DurationNanosecondType>(),
            (Type::Untyped, _) => self.untyped(),
            (Type::List | Type::Struct | Type::Map, _) => {
                self.fill(|text, _| text.cell.is_from(Origin::Nested).then_some(()), |_, _| None);
                new_null_array(&reading.column.data_type(), self.cells.len)
            }
        }
    }

    /// `quick` must keep the evidence true by itself. What it passes over is observed and goes to `careful`.
    #[inline(always)]
    fn fill<T: Default + Clone>(
        &mut self,
        quick: impl FnMut(Padded, &Evidence) -> Option<T>,
        careful: impl Fn(&[u8], Origin) -> Option<T>,
    ) -> Vec<T> {
        let mut values = vec![T::default(); self.cells.len];
        self.fill_from(0, &mut values, quick, &careful);
        values
    }

    #[inline(always)]
    fn fill_from<T>(
        &mut self,
        first_row: usize,
        values: &mut [T],
        mut quick: impl FnMut(Padded, &Evidence) -> Option<T>,
        careful: &dyn Fn(&[u8], Origin) -> Option<T>,
    ) {
        let (cells, spelling) = (self.cells, self.reading.spelling);
        let has_null_values = spelling.null_values.is_some();
        for (row, value) in (first_row..).zip(values) {
            let cell = cells.cell(row);
            let text = Padded { bytes: &cells.text[cell.span().start..], cell };
            if (cell.len() == 0 || has_null_values) && spelling.is_null(text.exact(), cell.origin()) {
                self.nulls.set(row);
            } else if let Some(found) = quick(text, &self.findings.full).or_else(|| self.carefully(row, careful)) {
                *value = found;
            }
        }
    }

    #[inline(never)]
    fn carefully<T>(&mut self, row: usize, careful: &dyn Fn(&[u8], Origin) -> Option<T>) -> Option<T> {
        let (text, origin) = self.cells.get(row);
        self.observe(text, origin);
        let text = text.trim_ascii();
        let is_null = self.reading.spelling.is_missing(text, origin);
        let value = if is_null { None } else { careful(text, origin) };
        if value.is_none() {
            self.nulls.set(row);
            self.misfits.extend((!is_null).then_some(row));
        }
        value
    }

    fn observe(&mut self, text: &[u8], origin: Origin) {
        let evidence = if origin == Origin::Short { &mut self.findings.short } else { &mut self.findings.full };
        match origin {
            Origin::Nested => self.has_nested = true,
            // Only a column of a fixed type has more to learn once it has met text.
            _ if evidence.is_text() && !self.reading.fixed && origin != Origin::Short => {}
            Origin::Typed => evidence.observe(text, origin, self.reading.spelling),
            _ => evidence.observe(
                text,
                if self.reading.infer { origin } else { Origin::Verbatim },
                self.reading.spelling,
            ),
        }
    }

    fn array<T: ArrowPrimitiveType>(&mut self, values: Vec<T::Native>) -> ArrayRef {
        Arc::new(
            PrimitiveArray::<T>::new(values.into(), self.nulls.take()).with_data_type(self.reading.column.data_type()),
        )
    }

    /// The origin that quick paths take: the first cell's, since a file's cells mostly share one.
    fn quick_origin(&self) -> Origin {
        let first =
            (0..self.cells.len).map(|row| self.cells.cell(row).origin()).find(|origin| *origin != Origin::Absent);
        if first == Some(Origin::Plain) && self.reading.infer { Origin::Plain } else { Origin::Typed }
    }

    #[inline(never)]
    fn numbers<T: ArrowPrimitiveType, const FRACTIONS: bool>(
        &mut self,
        from_plain: impl Fn(Plain) -> Option<T::Native>,
        careful: impl Fn(&[u8], Origin) -> Option<T::Native>,
    ) -> ArrayRef {
        let (wanted, spelling) = (self.quick_origin(), self.reading.spelling);
        let mark = if wanted == Origin::Typed { Some(Mark::Dot) } else { self.reading.mark };
        // No text holds this byte, so without a mark only whole numbers are quick.
        let mark_byte = mark.map_or(0xff, |mark| mark.text().as_bytes()[0]);
        let (mut summary, has_date_format) = (PlainNumbers::default(), spelling.date_format.is_some());
        let has_groups = |mark: &Mark| {
            wanted == Origin::Plain && spelling.thousands.as_deref().is_none_or(|own| own == mark.other().text())
        };
        let mark_of_groups = mark.filter(has_groups);
        let grouped = |text: Padded, evidence: &Evidence| {
            let mark = mark_of_groups?;
            let plain = Plain::grouped(text.exact(), mark.other().text().as_bytes()[0], mark_byte)?;
            let is_known = || spelling.mark().is_some() || evidence.knows_groups(plain, mark);
            (if plain.scale > 0 { FRACTIONS } else { is_known() }).then_some(plain)
        };
        let mut quick = |text: Padded, evidence: &Evidence| {
            // With a date format, digits might be dates, which only a full look can tell.
            if !text.cell.is_from(wanted) || (has_date_format && !evidence.seen.contains(Seen::NOT_MOMENT)) {
                return None;
            }
            let plain = Plain::parse(text.bytes, text.cell.len(), FRACTIONS.then_some(mark_byte));
            let plain = plain.or_else(|| grouped(text, evidence))?;
            let value = from_plain(plain)?;
            summary.add(plain);
            Some(value)
        };
        let (mut values, mut row) = (vec![T::Native::default(); self.cells.len], 0);
        let (mut run, mut others) = (Run { cells: self.cells, wanted, mark_byte, summary: PlainNumbers::default() }, 1);
        while row < values.len() {
            let count = match has_date_format || spelling.null_values.is_some() {
                true => 0,
                false => read_run::<_, _, FRACTIONS>(&mut run, row, &mut values[row..], &mut self.nulls, &from_plain),
            };
            // Where runs are rare, they are tried less and less often.
            others = if count == 0 { (2 * others).min(256) } else { 1 };
            let rest = row + count..(row + count + others).min(values.len());
            row = rest.end;
            self.fill_from(rest.start, &mut values[rest], &mut quick, &careful);
        }
        for summary in [summary, run.summary] {
            self.findings
                .full
                .add_plain(summary, mark.filter(|_| wanted == Origin::Plain && spelling.mark().is_none()));
        }
        self.array::<T>(values)
    }

    #[inline(never)]
    fn booleans(&mut self) -> ArrayRef {
        let (reading, wanted) = (self.reading, self.quick_origin());
        let known = (Seen::TEXT | Seen::BARE) - Seen::NOT_BOOL;
        let quick = |text: Padded, evidence: &Evidence| {
            text.boolean().filter(|_| text.cell.is_from(wanted) && evidence.seen.contains(known))
        };
        let values = self.fill(quick, |text, _| reading.boolean(text));
        Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(values.len(), |row| values[row]), self.nulls.take()))
    }

    #[inline(never)]
    fn moments<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(&mut self) -> ArrayRef {
        let reading = self.reading;
        let order = reading.column.order.unwrap_or(DateOrder::DayFirst);
        let takes_iso = reading.infer && reading.spelling.date_format.is_none();
        let quick = |text: Padded, evidence: &Evidence| {
            // Each kind has its own branch, in which most of the tests fall away.
            let ticks = match text.cell.len() {
                10 if takes_iso && let Some(date) = Moment::iso_date(text.exact()) => {
                    reading.ticks(date).filter(|_| evidence.knows(date))
                }
                19 if takes_iso && let Some(timestamp) = Moment::iso_timestamp(text.exact()) => {
                    reading.ticks(timestamp).filter(|_| evidence.knows(timestamp))
                }
                20 if takes_iso && let Some(instant) = Moment::iso_instant(text.exact()) => {
                    reading.ticks(instant).filter(|_| evidence.knows(instant))
                }
                _ => known_ticks(text, reading, order, evidence),
            };
            ticks?.try_into().ok()
        };
        let values = self.fill(quick, |text, origin| reading.ticks(reading.moment(text, origin)?)?.try_into().ok());
        self.array::<T>(values)
    }

    /// Only gathers evidence: the first value disproves the plan.
    fn untyped(&mut self) -> ArrayRef {
        let mut misfit = None;
        for row in 0..self.cells.len {
            let (text, origin) = self.cells.get(row);
            if !self.reading.spelling.is_null(text, origin) {
                self.observe(text, origin);
                misfit = misfit.or((!self.reading.spelling.is_missing(text.trim_ascii(), origin)).then_some(row));
            }
        }
        self.misfits.extend(misfit);
        Arc::new(NullArray::new(self.cells.len))
    }

    fn text(&mut self) -> ArrayRef {
        let (cells, kind) = (self.cells, self.reading.column.kind);
        let measure = |(size, nested), cell: Cell| (size + cell.len(), nested | cell.is_from(Origin::Nested));
        let (size, any_nested) = (0..cells.len).map(|row| cells.cell(row)).fold((0, false), measure);
        let mut offsets = vec![0i32; cells.len + 1];
        let bytes = if any_nested || kind == Type::Json || self.reading.spelling.null_values.is_some() {
            self.rewrite_text(size, &mut offsets[1..])
        } else {
            self.copy_text(size, &mut offsets[1..])
        };
        let (offsets, nulls) = (OffsetBuffer::new(offsets.into()), self.nulls.take());
        match kind {
            Type::Bytes => Arc::new(BinaryArray::new(offsets, bytes.into(), nulls)),
            _ => Arc::new(StringArray::new(offsets, bytes.into(), nulls)),
        }
    }

    /// Once a value has shown the column to be text, the rest have nothing to add.
    fn observe_text(&mut self) {
        for row in 0..if self.reading.fixed { 0 } else { self.cells.len } {
            let (text, origin) = self.cells.get(row);
            if self.findings.full.is_text() {
                break;
            } else if !self.reading.spelling.is_null(text, origin) {
                self.observe(text, origin);
            }
        }
    }

    #[inline(never)]
    fn copy_text(&mut self, size: usize, ends: &mut [i32]) -> Vec<u8> {
        self.observe_text();
        let (cells, mut bytes, mut end) = (self.cells, vec![0; size + PADDING], 0);
        for (row, slot) in ends.iter_mut().enumerate() {
            let cell = cells.cell(row);
            let text = &cells.text[cell.span().start..];
            match text.first_chunk::<PADDING>() {
                // A move of fixed size is much quicker than one of any size.
                Some(block) if cell.len().wrapping_sub(1) < PADDING => bytes[end..end + PADDING].copy_from_slice(block),
                _ if cell.len() == 0 && self.reading.spelling.is_null(b"", cell.origin()) => self.nulls.set(row),
                _ => bytes[end..end + cell.len()].copy_from_slice(&text[..cell.len()]),
            }
            end += cell.len();
            *slot = end as i32;
        }
        bytes.truncate(end);
        bytes
    }

    fn rewrite_text(&mut self, size: usize, ends: &mut [i32]) -> Vec<u8> {
        self.observe_text();
        let mut bytes = Vec::with_capacity(size);
        for (row, slot) in ends.iter_mut().enumerate() {
            let (text, origin) = self.cells.get(row);
            if self.reading.spelling.is_null(text, origin) {
                self.nulls.set(row);
            } else if origin == Origin::Nested || self.reading.column.kind == Type::Json {
                self.push_json(row, &mut bytes);
            } else {
                bytes.extend_from_slice(text);
            }
            *slot = bytes.len() as i32;
        }
        bytes
    }

    #[inline(never)]
    fn push_json(&mut self, row: usize, bytes: &mut Vec<u8>) {
        let (text, origin) = self.cells.get(row);
        self.observe(text, origin);
        let written_as_json = self.reading.declared && matches!(origin, Origin::Plain | Origin::Short);
        let may_be_json = origin == Origin::Typed
            || (self.reading.declared && matches!(text.trim_ascii_start().first(), Some(b'{' | b'[')));
        if origin == Origin::Nested || ((written_as_json || may_be_json) && json::is_valid(text)) {
            json::push_compact(text, bytes);
        } else if written_as_json {
            self.nulls.set(row);
            self.misfits.push(row);
        } else {
            json::push_string(text, bytes);
        }
    }
}
