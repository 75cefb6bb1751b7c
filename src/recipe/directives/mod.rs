//! The built-in directives, a module to a family.

mod cells;
mod columns;
mod dates;
mod expressions;
mod fill;
mod groups;
mod lookup;
mod parsers;
mod records;
mod rows;
mod text;
mod types;

pub(super) use expressions::test;

use super::definition::Definition;
use super::definition::Reach::{self, Named, NamedOrAll};

pub(super) fn all() -> Vec<Definition> {
    let families = [
        ("Columns", columns::definitions(), Named),
        ("Expressions", expressions::definitions(), Named),
        ("Text", text::definitions(), Named),
        ("Types", types::definitions(), Named),
        ("Dates", dates::definitions(), Named),
        ("Parsers", parsers::definitions(), Named),
        ("Records and writers", records::definitions(), NamedOrAll),
        ("Tables", lookup::definitions(), Named),
        ("Rows", rows::definitions(), NamedOrAll),
        ("Across rows", groups::definitions(), NamedOrAll),
    ];
    let in_family = |(family, definitions, reach): (&'static str, Vec<Definition>, Reach)| {
        definitions.into_iter().map(move |definition| Definition { family, reach, ..definition })
    };
    families.into_iter().flat_map(in_family).collect()
}
