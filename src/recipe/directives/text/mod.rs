//! Directives that change, cut and compare text.

mod addresses;
mod case;
mod codes;
mod compare;
mod masks;
mod positions;
mod replace;
mod sed;
mod split;

use crate::recipe::definition::Definition;

pub(super) fn definitions() -> Vec<Definition> {
    let parts = [
        case::definitions,
        replace::definitions,
        split::definitions,
        positions::definitions,
        addresses::definitions,
        codes::definitions,
        masks::definitions,
        compare::definitions,
    ];
    parts.into_iter().flat_map(|definitions| definitions()).collect()
}
