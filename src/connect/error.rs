use std::error::Error;
use std::io;
use std::path::Path;

use crate::diagnostic::{Code, Diagnostic};

/// Classed by what the caller does next. No message holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("{0} already exists")]
    AlreadyExists(String),
    /// List it and read it again.
    #[error("{0} changed while it was being read")]
    Changed(String),
    /// Try again only slowly, or the account gets locked.
    #[error("{0}")]
    LoginRefused(String),
    /// A person must act, as for a certificate that is not trusted.
    #[error("{0}")]
    Refused(String),
    /// A refusal whose code is known: a permission, a missing secret, a full disk.
    #[error("{0}")]
    Diagnosed(Diagnostic),
    /// Worth another try soon.
    #[error("{0}")]
    Unavailable(String),
}

impl StoreError {
    pub fn diagnostic(&self) -> Diagnostic {
        match self {
            Self::Diagnosed(diagnostic) => diagnostic.clone(),
            Self::NotFound(_) => Diagnostic::new(Code::NotFound, self.to_string()),
            Self::AlreadyExists(_) | Self::Changed(_) => Diagnostic::new(Code::Refused, self.to_string()),
            Self::LoginRefused(text) => Diagnostic::from_text(Code::LoginRefused, text),
            Self::Refused(text) => Diagnostic::from_text(Code::Refused, text),
            Self::Unavailable(text) => Diagnostic::from_text(Code::Unavailable, text),
        }
    }

    pub(crate) fn coded(code: Code, cause: String) -> Self {
        Self::Diagnosed(Diagnostic::new(code, cause))
    }

    /// Classes the failure of a local file operation on `path`.
    pub(crate) fn from_disk(path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let path = path.display();
        match error.kind() {
            NotFound => Self::NotFound(path.to_string()),
            Interrupted | TimedOut | ResourceBusy | StaleNetworkFileHandle => {
                Self::Unavailable(format!("{path}: {error}"))
            }
            _ => Self::coded(Code::of_io(error), format!("{path}: {error}")),
        }
    }
}

/// Turns `NotFound` into `None`.
pub(crate) fn if_found<T>(result: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match result {
        Err(StoreError::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// An error followed by its causes, since the last one is often the only one that says what went wrong.
pub(crate) fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
