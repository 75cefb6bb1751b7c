//! What to tell about a workbook that cannot be read.

use std::fmt::Display;

use crate::decode::{Stop, unreadable};
use crate::diagnostic::{Code, Diagnostic};

#[cold]
pub(super) fn damaged(error: impl Display) -> Stop {
    Stop::Unreadable(Diagnostic::with_detail(Code::Damaged, "the workbook is cut off or damaged", error))
}

/// The libraries have an error of their own for a password, one for each kind of workbook.
pub(super) fn locked_or_damaged(error: impl Display) -> Stop {
    if error.to_string().contains("password") {
        return unreadable(
            Code::Encrypted,
            "the workbook is protected by a password, and [read] password opens only xlsx, xlsm and xlsb",
            "ask the sender for xlsx, or for an open copy",
        );
    }
    damaged(error)
}
