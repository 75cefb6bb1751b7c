//! From evidence to one column's type.

use super::column::{Column, Doubt, Type};
use super::evidence::{Evidence, Numbers, Seen, Traits};
use super::spelling::Spelling;
use crate::values::number::{DECIMAL_DIGITS, FLOAT_DIGITS, Mark};

/// Objects with more keys than this use them as data, and stay JSON.
pub const MAX_STRUCT_FIELDS: usize = 256;

/// The narrowest type that holds every value without loss.
pub(super) fn infer(name: &str, evidence: &Evidence, spelling: &Spelling) -> Column {
    let seen = evidence.seen;
    let of = |kind| Column::new(name, kind);
    let doubted = |doubt| Column { doubt: Some(doubt), ..of(Type::Text) };
    if seen.intersects(Seen::NESTED) {
        return infer_nested(name, evidence);
    }
    if !seen.contains(Seen::VALUE) {
        return of(if seen.contains(Seen::TEXT_IF_ALONE) { Type::Text } else { Type::Untyped });
    }
    if seen.contains(Seen::BYTES) {
        return of(Type::Bytes);
    }
    if !seen.contains(Seen::NOT_BOOL) && seen.contains(Seen::BARE) {
        return of(Type::Bool);
    }
    if let Some(kind) = moment_type(seen) {
        let column = adapt(of(kind), evidence, spelling);
        return if column.order.is_none() && evidence.depends_on_order() { doubted(Doubt::DateOrder) } else { column };
    }
    if !seen.contains(Seen::NOT_NUMBER) && seen.contains(Seen::BARE) {
        let column = adapt(of(Type::Float), evidence, spelling);
        let conflict = seen.intersects(Seen::ONLY_DOT | Seen::ONLY_COMMA);
        if conflict || (column.mark.is_none() && seen.intersects(Seen::AMBIGUOUS_MARK)) {
            return doubted(Doubt::DecimalMark);
        }
        let numbers = numbers_of(&column, evidence);
        let is_code = numbers.traits.contains(Traits::CODE_LIKE)
            && !numbers.traits.intersects(Traits::FRACTION | Traits::NEGATIVE)
            || numbers.has_doubtful_signs();
        if let Some(kind) = number_type(numbers).filter(|_| numbers.traits.contains(Traits::CERTAIN) && !is_code) {
            return Column { kind, ..column };
        }
    }
    if seen.contains(Seen::TWO_DIGIT_YEAR) { doubted(Doubt::TwoDigitYear) } else { of(Type::Text) }
}

fn infer_nested(name: &str, evidence: &Evidence) -> Column {
    let kind = match evidence.seen & (Seen::NESTED | Seen::VALUE) {
        Seen::LIST => Type::List,
        Seen::MAP => Type::Map,
        Seen::STRUCT if (1..=MAX_STRUCT_FIELDS).contains(&evidence.children.len()) => Type::Struct,
        _ => return Column::new(name, Type::Json),
    };
    let children = evidence.children.iter().map(|(name, child)| infer(name, child, &Spelling::default())).collect();
    Column { children, ..Column::new(name, kind) }
}

fn moment_type(seen: Seen) -> Option<Type> {
    let kinds = seen & (Seen::DATE | Seen::TIME | Seen::TIMESTAMP | Seen::INSTANT | Seen::DURATION);
    let kind = match kinds {
        Seen::DATE => Type::Date,
        Seen::TIME => Type::Time,
        Seen::INSTANT => Type::Timestamptz,
        _ if kinds - Seen::DATE == Seen::TIMESTAMP => Type::Timestamp,
        _ if kinds - Seen::TIME == Seen::DURATION => Type::Duration,
        _ => return None,
    };
    (seen & (Seen::NOT_MOMENT | Seen::CLEAR_MOMENT) == Seen::CLEAR_MOMENT).then_some(kind)
}

fn numbers_of(column: &Column, evidence: &Evidence) -> Numbers {
    column.mark.map_or(evidence.numbers[0].merge(evidence.numbers[1]), |mark| evidence.numbers[mark as usize])
}

fn number_type(Numbers { traits, digits, scale }: Numbers) -> Option<Type> {
    if !traits.contains(Traits::FRACTION) && scale == 0 {
        let unsigned = !traits.intersects(Traits::PAST_UINT | Traits::NEGATIVE);
        return if traits.contains(Traits::PAST_INT) { unsigned.then_some(Type::Uint) } else { Some(Type::Int) };
    }
    if !traits.contains(Traits::EXACT) {
        return Some(Type::Float);
    }
    let precision = if traits.contains(Traits::COUNTED) { DECIMAL_DIGITS } else { digits + scale };
    (!traits.contains(Traits::BINARY) && digits + scale <= DECIMAL_DIGITS)
        .then_some(Type::Decimal(precision as u8, scale as u8))
}

/// Keeps the column's type, and learns its decimal mark, currency, date order and precision.
pub(super) fn adapt(mut column: Column, evidence: &Evidence, spelling: &Spelling) -> Column {
    if column.kind.is_number() {
        let leans_to_dot =
            evidence.seen & (Seen::AMBIGUOUS_MARK | Seen::DOUBTFUL_MARK | Seen::FILE_COMMA) == Seen::AMBIGUOUS_DOT;
        column.mark = spelling.mark().or(column.mark).or(evidence.proven_mark()).or(leans_to_dot.then_some(Mark::Dot));
        column.currency = column.currency.or_else(|| Some(evidence.only_currency()?.as_str().to_owned()));
        column.digits = column.digits.max(numbers_of(&column, evidence).digits);
    } else if column.kind.moment_kind().is_some() {
        column.order = spelling.order().or(column.order).or(evidence.proven_order());
        if column.kind != Type::Date {
            column.far |= evidence.seen.contains(Seen::FAR);
            column.nanos = (column.nanos || evidence.seen.contains(Seen::NANOS)) && !column.far;
        }
    }
    column
}

/// A remembered column, widened where that loses nothing. Values that still do not fit are bad rows.
pub(super) fn widen(known: &Column, evidence: &Evidence, spelling: &Spelling) -> Column {
    let now_settled = match known.doubt {
        Some(Doubt::DecimalMark) => spelling.mark().is_some(),
        Some(Doubt::DateOrder | Doubt::TwoDigitYear) => spelling.date_format.is_some(),
        None => false,
    };
    if known.kind == Type::Untyped || (now_settled && evidence.seen.contains(Seen::VALUE)) {
        return infer(&known.name, evidence, spelling);
    }
    let mut column = adapt(known.clone(), evidence, spelling);
    let new = numbers_of(&column, evidence);
    if let Some(old) = remembered_numbers(known).filter(|_| !new.traits.is_empty()) {
        let all = old.merge(new);
        // Integers that no 64-bit type holds together, which would be text in a first load.
        let exact = Numbers { traits: all.traits | Traits::FRACTION | Traits::EXACT, ..all };
        column.kind = number_type(all).or(number_type(exact)).unwrap_or(known.kind);
    }
    let same_nesting = [(Type::List, Seen::LIST), (Type::Struct, Seen::STRUCT), (Type::Map, Seen::MAP)]
        .into_iter()
        .any(|(kind, flag)| known.kind == kind && evidence.seen & Seen::NESTED == flag);
    for (name, child) in evidence.children.iter().filter(|_| same_nesting) {
        match column.children.iter().position(|known| known.name == *name) {
            Some(index) => column.children[index] = widen(&column.children[index], child, &Spelling::default()),
            None if column.children.len() < MAX_STRUCT_FIELDS => {
                column.children.push(infer(name, child, &Spelling::default()))
            }
            None => {}
        }
    }
    column
}

fn remembered_numbers(known: &Column) -> Option<Numbers> {
    let exact = if known.digits > FLOAT_DIGITS { Traits::EXACT } else { Traits::empty() };
    let (traits, digits, scale) = match known.kind {
        Type::Int => (Traits::NEGATIVE | Traits::COUNTED | exact, known.digits, 0),
        Type::Uint => (Traits::PAST_INT | Traits::COUNTED | exact, known.digits, 0),
        Type::Decimal(precision, scale) => {
            let counted = if u32::from(precision) == DECIMAL_DIGITS { Traits::COUNTED } else { Traits::empty() };
            (Traits::FRACTION | Traits::EXACT | counted, known.digits, scale.into())
        }
        _ => return None,
    };
    Some(Numbers { traits, digits, scale })
}
