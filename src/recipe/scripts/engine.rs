//! The Rhai that scripts get: it computes, within limits, and reaches nothing outside its row.

use std::sync::LazyLock;

use rhai::packages::{
    ArithmeticPackage, BasicArrayPackage, BasicBlobPackage, BasicIteratorPackage, BasicMapPackage, BasicMathPackage,
    BasicStringPackage, BitFieldPackage, LogicPackage, MoreStringPackage, Package,
};
use rhai::{Engine, EvalAltResult, ImmutableString, OptimizationLevel, Position};

use super::row::Row;
use crate::diagnostic::{Code, Diagnostic};

/// For each row.
const OPERATIONS: u64 = 100_000;
const CALL_DEPTH: usize = 16;
const EXPRESSION_DEPTH: usize = 48;
const VARIABLES: usize = 128;
const TEXT_BYTES: usize = 1 << 20;
/// Items inside items count, so this also limits how deep a value can nest.
const ITEMS: usize = 1000;

pub(super) static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    // The standard set also has `sleep`. Modules and the clock are left out of the build.
    let mut engine = Engine::new_raw();
    for package in [
        ArithmeticPackage::new().as_shared_module(),
        LogicPackage::new().as_shared_module(),
        BitFieldPackage::new().as_shared_module(),
        BasicMathPackage::new().as_shared_module(),
        BasicIteratorPackage::new().as_shared_module(),
        BasicStringPackage::new().as_shared_module(),
        MoreStringPackage::new().as_shared_module(),
        BasicArrayPackage::new().as_shared_module(),
        BasicBlobPackage::new().as_shared_module(),
        BasicMapPackage::new().as_shared_module(),
    ] {
        engine.register_global_module(package);
    }
    // Closures and curried functions hold values that the size limits do not count.
    for word in ["eval", "print", "debug", "Fn", "curry"] {
        engine.disable_symbol(word);
    }
    engine
        .set_allow_anonymous_fn(false)
        .set_strict_variables(true)
        .set_optimization_level(OptimizationLevel::None)
        // The table of shared strings is behind a lock that all threads would wait for.
        .set_max_strings_interned(0)
        .set_max_operations(OPERATIONS)
        .set_max_call_levels(CALL_DEPTH)
        .set_max_expr_depths(EXPRESSION_DEPTH, EXPRESSION_DEPTH)
        .set_max_variables(VARIABLES)
        .set_max_string_size(TEXT_BYTES)
        .set_max_array_size(ITEMS)
        .set_max_map_size(ITEMS)
        .register_fn("replace", replace)
        .register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
            replace(text, &old.to_string(), new)
        });
    Row::register(&mut engine);
    engine
});

/// Rhai's own looks at the size only once it has built the result.
fn replace(text: &mut ImmutableString, old: &str, new: &str) -> Result<(), Box<EvalAltResult>> {
    if text.matches(old).count().saturating_mul(new.len()) > TEXT_BYTES {
        return Err(EvalAltResult::ErrorDataTooLarge("Length of string".into(), Position::NONE).into());
    }
    *text = text.replace(old, new).into();
    Ok(())
}

pub(super) enum Failure {
    Row(Diagnostic),
    Limit(String),
}

impl Failure {
    pub fn of(error: &EvalAltResult, file_name: &str) -> Self {
        let error = error.unwrap_inner();
        let place = error.position().line().map_or(file_name.to_owned(), |line| format!("{file_name}, line {line}"));
        let limit = match error {
            EvalAltResult::ErrorTooManyOperations(_) => format!("{OPERATIONS} operations for one row"),
            EvalAltResult::ErrorStackOverflow(_) => format!("{CALL_DEPTH} calls inside one another"),
            EvalAltResult::ErrorTooManyVariables(_) => format!("{VARIABLES} variables"),
            EvalAltResult::ErrorDataTooLarge(..) => {
                format!("{} MiB of text or {ITEMS} items in one value", TEXT_BYTES >> 20)
            }
            EvalAltResult::ErrorRuntime(thrown, _) => return Self::in_row(&thrown.to_string(), &place),
            other => {
                return Self::in_row(
                    other.to_string().rsplit_once(" (line ").map_or(&other.to_string(), |(cause, _)| cause),
                    &place,
                );
            }
        };
        Self::Limit(format!("the script passes its limit of {limit} ({place})"))
    }

    fn in_row(cause: &str, place: &str) -> Self {
        let full = format!("{} ({place})", &cause[..cause.floor_char_boundary(500)]);
        Self::Row(Diagnostic::with_values(Code::Recipe, full, format!("the script refuses the row ({place})")))
    }
}
