use std::error::Error;
use std::io;
use std::path::Path;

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
    /// A person must act: a permission, a certificate, a missing secret, a full disk.
    #[error("{0}")]
    Refused(String),
    /// Worth another try soon.
    #[error("{0}")]
    Unavailable(String),
}

impl StoreError {
    /// Classes the failure of a local file operation on `path`.
    pub(crate) fn from_disk(path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let path = path.display();
        match error.kind() {
            NotFound => Self::NotFound(path.to_string()),
            Interrupted | TimedOut | ResourceBusy | StaleNetworkFileHandle => {
                Self::Unavailable(format!("{path}: {error}"))
            }
            _ => Self::Refused(format!("{path}: {error}")),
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
