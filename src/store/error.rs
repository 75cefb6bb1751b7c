/// Classed by what the caller does next. No message holds a secret.
#[derive(Debug, thiserror::Error)]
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
