//! A row that another job has merged into no longer names the delivery that filled its other columns.

use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::schema::name_key;
use crate::sink::{Delivery, SinkError};

/// Where the values of deliveries that are taken out would stay behind. They may do so if one of the `leaving` has fewer
/// rows in the table than it loaded, and a row of one of the `later` has a value in one of the `columns`.
pub struct MergedOver {
    pub leaving: Vec<Delivery>,
    /// The other job, and its deliveries since.
    pub job: String,
    pub later: Vec<Delivery>,
    /// Those that it leaves alone.
    pub columns: Vec<String>,
    /// A new version takes the place of the `leaving`.
    pub is_replacement: bool,
}

impl MergedOver {
    pub(in crate::sink) fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|own| name_key(own) == name_key(name))
    }

    pub(in crate::sink) fn refusal(&self) -> SinkError {
        let (job, columns) = (&self.job, some_of(&Vec::from_iter(self.columns.iter().map(String::as_str))));
        let cause = format!("its values of {columns} may stay behind in rows that job {job} has merged into since");
        let mut reason = Diagnostic::new(Code::CannotReplace, cause);
        if self.is_replacement {
            reason = reason
                .instruct("if the new version has all keys of the old one, accept it with `ingestd reload`; if not, ");
        }
        SinkError::CannotReplace(reason.advise(format!(
            "set those columns to null in the rows that job {job} wrote last, try again, and reload the other files \
             that fill them"
        )))
    }
}
