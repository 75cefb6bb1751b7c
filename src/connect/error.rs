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
    LoginRefused(Diagnostic),
    /// A person must act, as for a certificate that is not trusted, a missing secret or a full disk.
    #[error("{0}")]
    Refused(Diagnostic),
    /// Worth another try soon.
    #[error("{0}")]
    Unavailable(Diagnostic),
}

impl StoreError {
    pub fn diagnostic(&self) -> Diagnostic {
        match self {
            Self::LoginRefused(reason) | Self::Refused(reason) | Self::Unavailable(reason) => reason.clone(),
            Self::NotFound(_) => Diagnostic::new(Code::NotFound, self.to_string()),
            Self::AlreadyExists(_) | Self::Changed(_) => Diagnostic::new(Code::Refused, self.to_string()),
        }
    }

    pub(crate) fn coded(code: Code, cause: impl Into<String>) -> Self {
        Self::Refused(Diagnostic::new(code, cause))
    }

    pub(crate) fn refused(cause: impl Into<String>) -> Self {
        Self::coded(Code::Refused, cause)
    }

    pub(crate) fn unavailable(cause: impl Into<String>) -> Self {
        Self::Unavailable(Diagnostic::new(Code::Unavailable, cause))
    }

    pub(crate) fn login_refused(cause: impl Into<String>) -> Self {
        Self::LoginRefused(Diagnostic::new(Code::LoginRefused, cause))
    }

    /// Adds to the remedy. The classes that only name a file have none.
    pub(crate) fn advise(mut self, remedy: impl Into<String>) -> Self {
        if let Self::LoginRefused(reason) | Self::Refused(reason) | Self::Unavailable(reason) = &mut self {
            *reason = std::mem::take(reason).advise(remedy);
        }
        self
    }

    /// Classes the failure of a local file operation on `path`.
    pub(crate) fn from_disk(path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let path = path.display();
        match error.kind() {
            NotFound => Self::NotFound(path.to_string()),
            Interrupted | TimedOut | ResourceBusy | StaleNetworkFileHandle => {
                Self::unavailable(format!("{path}: {error}"))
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
