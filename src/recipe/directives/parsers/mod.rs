//! Directives that open a value which has a format of its own.

mod avro;
mod csv;
mod excel;
mod fixed;
mod hl7;
mod json;
mod log;
mod spread;
mod xml;

use crate::recipe::definition::Definition;

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        csv::definition(),
        json::definition(),
        json::path_definition(),
        fixed::definition(),
        xml::definition(),
        excel::definition(),
        avro::definition(),
        log::definition(),
        hl7::definition(),
    ]
}
