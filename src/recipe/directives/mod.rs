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

use super::definition::Definition;

pub(super) fn all() -> Vec<Definition> {
    let families = [
        ("Columns", columns::definitions()),
        ("Expressions", expressions::definitions()),
        ("Text", text::definitions()),
        ("Types", types::definitions()),
        ("Dates", dates::definitions()),
        ("Parsers", parsers::definitions()),
        ("Records and writers", records::definitions()),
        ("Tables", lookup::definitions()),
        ("Rows", rows::definitions()),
        ("Across rows", groups::definitions()),
    ];
    let in_family = |(family, definitions): (&'static str, Vec<Definition>)| {
        definitions.into_iter().map(move |definition| Definition { family, ..definition })
    };
    families.into_iter().flat_map(in_family).collect()
}
