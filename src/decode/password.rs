//! The password of archives and workbooks.

use std::fmt;

use super::{Stop, unreadable};
use crate::diagnostic::Code;

/// It is never printed.
#[derive(Clone)]
pub struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// Why `what` stays shut, with the job's password or for lack of one.
pub(super) fn locked(what: &str, password: Option<&Password>) -> Stop {
    match password {
        None => unreadable(Code::Encrypted, format!("{what} is protected by a password"), "set [read] password"),
        Some(_) => unreadable(
            Code::Encrypted,
            format!("{what} cannot be opened with [read] password"),
            "correct the password, or if it is right, have the file sent again",
        ),
    }
}
