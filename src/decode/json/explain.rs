//! What to tell about JSON that cannot be read.

use crate::decode::limits;
use crate::diagnostic::{Code, Diagnostic};
use crate::values::json::Error;

pub(super) fn explain(error: Error, text: &[u8]) -> Diagnostic {
    match error {
        Error::Incomplete => {
            Diagnostic::new(Code::InvalidJson, "the JSON ends in the middle of a value, so it may be cut off")
        }
        Error::Unexpected(at) => Diagnostic::about(Code::InvalidJson, text.get(at..).unwrap_or_default(), |rest| {
            format!("the JSON is not valid at {rest}")
        }),
        Error::TooDeep => Diagnostic::new(
            Code::Limit,
            format!("the JSON is nested more than {} deep, which is the limit", limits::JSON_DEPTH),
        ),
    }
}
