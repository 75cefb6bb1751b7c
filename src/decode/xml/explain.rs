//! What to tell about XML that cannot be read.

use super::syntax::Fault;
use crate::decode::limits::{XML_DEPTH, XML_NAMES};
use crate::diagnostic::{Code, Diagnostic};

pub(in crate::decode) fn explain(fault: Fault) -> Diagnostic {
    let limit = |what: String| Diagnostic::new(Code::Limit, format!("{what}, which is the limit"));
    match fault {
        Fault::CutOff => Diagnostic::new(Code::Damaged, "the XML ends before its root is closed, so it may be cut off"),
        Fault::TooDeep => limit(format!("the XML is nested more than {XML_DEPTH} deep")),
        Fault::TooManyNames => limit(format!("the XML has more than {XML_NAMES} different elements and attributes")),
        Fault::Invalid(detail) => Diagnostic::with_detail(Code::InvalidXml, "the XML is not well formed", detail),
    }
}
