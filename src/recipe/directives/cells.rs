//! What the directives that work cell by cell have in common.

use crate::recipe::data::{Builder, Frame, Value, Vector};
use crate::recipe::definition::Action;
use crate::recipe::limits::{BATCH_BYTES, too_large};
use crate::schema::Type;

/// What a directive does when its column is missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Missing {
    Skip,
    Fail,
}

/// Replaces the column by what `change` makes of it. The flag tells that the column is as the file gave it.
pub(super) fn in_place(
    name: String,
    missing: Missing,
    kind: Type,
    change: impl Fn(&mut Frame, &Vector, bool) -> Vector + Send + Sync + 'static,
) -> Result<Action, String> {
    Action::each(move |frame| match frame.named(&name).cloned() {
        Some(column) => {
            let changed = change(frame, &column.values, column.as_read);
            frame.put(&name, changed.or_typed(kind));
        }
        None if missing == Missing::Fail => drop(frame.require(&name)),
        None => {}
    })
}

/// Text for each value that is not null, which `write` appends to an empty string.
#[inline]
pub(super) fn written(
    frame: &mut Frame,
    values: &Vector,
    mut write: impl FnMut(&Value, &mut String) -> Result<(), String>,
) -> Vector {
    written_by_row(frame, |row, out| match values.get(row) {
        Value::Null => Ok(false),
        value => write(&value, out).map(|()| true),
    })
}

/// A row is null unless `write` gives true.
#[inline]
pub(super) fn written_by_row(
    frame: &mut Frame,
    mut write: impl FnMut(usize, &mut String) -> Result<bool, String>,
) -> Vector {
    let (mut out, mut scratch) = (Builder::with_capacity(frame.len()), String::new());
    for row in 0..frame.len() {
        scratch.clear();
        match write(row, &mut scratch) {
            Ok(true) if out.bytes() + scratch.len() > BATCH_BYTES => {
                frame.hold(row, too_large());
                break;
            }
            Ok(true) => out.push(scratch.as_str().into()),
            Ok(false) => out.push(Value::Null),
            Err(message) => {
                frame.bad(row, message);
                out.push(Value::Null);
            }
        }
    }
    out.pad_to(frame.len());
    out.finish().or_typed(Type::Text)
}

/// `None` for null.
#[inline]
pub(super) fn text_of<'v>(value: &'v Value) -> Result<Option<&'v str>, String> {
    match value {
        Value::Null => Ok(None),
        Value::Text(text) => Ok(Some(text)),
        _ => Err(value.is_not("text")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recipe::{Library, Recipe};
    use crate::values::moment::{Moment, MomentKind};

    fn run(recipe: &str, frame: &mut Frame) {
        for step in Recipe::compile(recipe, &Library::default()).unwrap().steps {
            let Action::Each(apply) = step.action else { panic!("{recipe}") };
            apply(frame);
            frame.take_found().into_iter().for_each(|(name, values)| _ = frame.put(&name, values));
            frame.take_faults();
        }
    }

    #[test]
    fn a_files_own_types_go_where_wrangler_would_have_parsed_text() {
        let day = |kind| Value::from(Moment { kind, seconds: 86_400, nanos: 0 });
        for (recipe, value, expected) in [
            ("parse-as-simple-date :a 'dd/MM/yyyy'", day(MomentKind::Date), "1970-01-02T00:00:00Z"),
            ("parse-as-datetime :a 'dd/MM/yyyy HH'", day(MomentKind::Date), "1970-01-02T00:00:00"),
            ("format-date :a 'd XXX'", day(MomentKind::Timestamp), "2 Z"),
            ("diff-date :a :now :a", day(MomentKind::Timestamp), "86400000"),
            ("quantize :a :a 0:9='low'", 3i64.into(), "low"),
            ("format-as-currency :a :a", 3i64.into(), "$3.00"),
        ] {
            for as_read in [true, false] {
                let mut frame = Frame::new(1, jiff::Timestamp::UNIX_EPOCH);
                frame.put("a", Vector::Constant(value.clone(), 1)).as_read = as_read;
                run(recipe, &mut frame);
                let made = frame.get_or_nulls("a");
                assert_eq!(made.iter().any(|value| value.text() == expected), as_read, "{recipe}");
            }
        }
    }

    #[test]
    fn a_later_need_for_text_leaves_the_files_type_to_the_step_before() {
        use crate::schema::{Column, Schema};
        for (recipe, kind) in [("format-date :a 'yyyy/MM'", Type::Timestamp), ("set-type :a int", Type::Float)] {
            let mut schema = Schema { columns: vec![Column::new("a", kind)] };
            let recipe = Recipe::compile(&format!("{recipe}\nmerge :a :a :b '/'"), &Library::default()).unwrap();
            recipe.plan_inputs(&mut schema, &Default::default(), Some(false), |_| true);
            assert_eq!(schema.columns[0].kind, kind);
        }
    }

    #[test]
    fn only_a_number_that_the_recipe_made_is_truncated() {
        for (as_read, expected) in [(true, &["3"][..]), (false, &["3", "2"])] {
            let mut frame = Frame::new(2, jiff::Timestamp::UNIX_EPOCH);
            frame.put("a", [3.0, 2.7].into_iter().map(Value::from).collect()).as_read = as_read;
            run("set-type :a int", &mut frame);
            assert_eq!(
                frame.get_or_nulls("a").iter().map(|value| value.text().into_owned()).collect::<Vec<_>>(),
                expected
            );
        }
    }

    #[test]
    fn a_cells_result_does_not_depend_on_its_neighbours() {
        let mut random = fastrand::Rng::with_seed(8);
        let parts =
            ["a", "Zoë", "😀", " ", "1", "-", "%", "@", "<", "http://", "$", ".", ",", "|", "x", "=", "\n", "Σ"];
        let far = |kind| Value::from(Moment::from_ticks(kind, i64::MAX, 1_000_000));
        let others = [
            Value::Null,
            i64::MIN.into(),
            f64::NAN.into(),
            vec![255].into(),
            far(MomentKind::Instant),
            far(MomentKind::Timestamp),
        ];
        let library = Library::default();
        for definition in library.definitions().filter(|own| ["Text", "Types", "Dates"].contains(&own.family)) {
            let recipe = Recipe::compile(&definition.example, &library).unwrap();
            let Action::Each(apply) = &recipe.steps[0].action else { panic!("{}", definition.name) };
            let rows_of = |cells: &[Value]| {
                let mut frame = Frame::new(cells.len(), jiff::Timestamp::UNIX_EPOCH);
                recipe.steps[0].uses.iter().for_each(|(name, _)| _ = frame.put(name, cells.iter().cloned().collect()));
                apply(&mut frame);
                frame.take_found().into_iter().for_each(|(name, values)| _ = frame.put(&name, values));
                frame.take_faults();
                let shown = |row| -> Vec<_> {
                    let cells = frame.columns().map(|column| (&column.name, column.values.get(row)));
                    cells.filter(|(_, cell)| !cell.is_null()).map(|cell| format!("{cell:?}")).collect()
                };
                (0..frame.len()).map(shown).collect::<Vec<_>>()
            };
            for _ in 0..40 {
                let cells: Vec<_> = (0..4)
                    .map(|_| match random.u8(..4) {
                        0 => random.choice(&others).unwrap().clone(),
                        _ => (0..random.usize(..5)).map(|_| random.choice(parts).unwrap()).collect::<String>().into(),
                    })
                    .collect();
                assert_eq!(
                    rows_of(&cells),
                    cells.chunks(1).flat_map(rows_of).collect::<Vec<_>>(),
                    "{}",
                    definition.name
                );
            }
        }
    }
}
