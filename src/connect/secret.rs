use std::fmt;
use std::path::PathBuf;

use super::secret_command::SecretCommand;
use super::{Result, StoreError};
use crate::diagnostic::Code;

/// A secret, or where to find one. References are followed at each use, so a rotated secret needs no restart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Secret {
    Literal(String),
    Env(String),
    File(PathBuf),
    /// One that systemd has handed to the unit.
    Credential(String),
    Command(SecretCommand),
}

impl Secret {
    pub fn reveal(&self) -> Result<String> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Env(name) => std::env::var(name).map_err(|_| {
                StoreError::coded(Code::SecretUnset, format!("the environment variable {name} is not set"))
            }),
            Self::File(path) => match std::fs::read_to_string(path) {
                Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).to_owned()),
                Err(error) => Err(StoreError::coded(
                    Code::SecretUnreadable,
                    format!("cannot read the secret in {}: {error}", path.display()),
                )),
            },
            Self::Credential(name) => Self::File(credential(name)?).reveal(),
            Self::Command(command) => command.output(),
        }
    }
}

/// systemd puts the folder's ID, which is `ingestd` in our units, before the names of credentials from a folder.
fn credential(name: &str) -> Result<PathBuf> {
    let folder = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from).ok_or_else(|| {
        StoreError::refused(format!("the credential {name} exists only inside a systemd unit"))
            .advise("run the job there, or set CREDENTIALS_DIRECTORY")
    })?;
    [folder.join(name), folder.join(format!("ingestd_{name}"))].into_iter().find(|path| path.exists()).ok_or_else(
        || {
            StoreError::refused(format!("systemd has passed no credential {name}"))
                .advise(format!("put it in /etc/ingestd/credentials/{name} and restart the unit"))
        },
    )
}

/// The value of a secret that may not be set.
pub(crate) fn reveal(secret: &Option<Secret>) -> Result<Option<String>> {
    secret.as_ref().map(Secret::reveal).transpose()
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(_) => f.write_str("<secret>"),
            Self::Env(name) => write!(f, "<secret in ${name}>"),
            Self::Credential(name) => write!(f, "<secret in the credential {name}>"),
            Self::Command(command) => write!(f, "<secret from {}>", command.program),
            Self::File(path) => write!(f, "<secret in {}>", path.display()),
        }
    }
}
