use std::fmt;
use std::path::PathBuf;

use super::{Result, StoreError};

/// A secret, or where to find one. References are followed at each use, so a rotated secret needs no restart.
#[derive(Clone, PartialEq, Eq)]
pub enum Secret {
    Literal(String),
    Env(String),
    File(PathBuf),
}

impl Secret {
    pub fn reveal(&self) -> Result<String> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Env(name) => std::env::var(name)
                .map_err(|_| StoreError::Refused(format!("the environment variable {name} is not set"))),
            Self::File(path) => match std::fs::read_to_string(path) {
                Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).to_owned()),
                Err(error) => {
                    Err(StoreError::Refused(format!("cannot read the secret in {}: {error}", path.display())))
                }
            },
        }
    }
}

/// The value of a secret that may not be set.
pub(super) fn reveal(secret: &Option<Secret>) -> Result<Option<String>> {
    secret.as_ref().map(Secret::reveal).transpose()
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(_) => f.write_str("<secret>"),
            Self::Env(name) => write!(f, "<secret in ${name}>"),
            Self::File(path) => write!(f, "<secret in {}>", path.display()),
        }
    }
}
