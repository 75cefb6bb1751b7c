//! The built-in directives, a module to a family.

mod cells;
mod columns;
mod dates;
mod expressions;
mod groups;
mod lookup;
mod parsers;
mod records;
mod rows;
mod text;
mod types;

pub(super) use expressions::test;

use super::definition::Definition;

pub(super) fn all() -> Vec<Definition> {
    // With whether a family has directives that take the whole row.
    let families = [
        ("Columns", columns::definitions(), false),
        ("Expressions", expressions::definitions(), false),
        ("Text", text::definitions(), false),
        ("Types", types::definitions(), false),
        ("Dates", dates::definitions(), false),
        ("Parsers", parsers::definitions(), false),
        ("Records and writers", records::definitions(), true),
        ("Tables", lookup::definitions(), false),
        ("Rows", rows::definitions(), true),
        ("Across rows", groups::definitions(), true),
    ];
    let in_family = |(family, definitions, may_read_any): (&'static str, Vec<Definition>, bool)| {
        definitions.into_iter().map(move |definition| Definition { family, may_read_any, ..definition })
    };
    families.into_iter().flat_map(in_family).collect()
}
