//! Decides whether a server is the one that the job means.

use std::path::PathBuf;

use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{Algorithm, HashAlg, PublicKey};

use crate::connect::{Connection, Result, StoreError};

pub struct Trust {
    origin: String,
    fingerprints: Vec<String>,
    /// Those of the trusted keys, where more than a fingerprint is known.
    algorithms: Vec<Algorithm>,
    /// Where the trusted keys come from, for messages.
    source: String,
}

impl Trust {
    pub fn load(origin: &str, (host, port): (&str, u16), connection: &Connection) -> Result<Self> {
        let mut fingerprints = Vec::new();
        let (keys, source) = match connection.host_key.as_deref().map(str::trim) {
            Some(pinned) if pinned.starts_with("SHA256:") => {
                fingerprints.push(pinned.trim_end_matches('=').to_owned());
                (Vec::new(), "`host_key`".to_owned())
            }
            Some(line) => (vec![parse_line(line)?], "`host_key`".to_owned()),
            None => {
                let file = known_hosts(connection);
                let known = known_host_keys_path(host, port, &file)
                    .map_err(|error| StoreError::refused(format!("cannot read {}: {error}", file.display())))?;
                (known.into_iter().map(|(_, key)| key).collect(), file.display().to_string())
            }
        };
        fingerprints.extend(keys.iter().map(fingerprint));
        let algorithms = keys.iter().map(PublicKey::algorithm).collect();
        Ok(Self { origin: origin.to_owned(), fingerprints, algorithms, source })
    }

    /// A server has several keys, and must be asked for one that is known.
    pub fn knows(&self, algorithm: &Algorithm) -> bool {
        self.algorithms.iter().any(|known| known == algorithm || (known.clone().is_rsa() && algorithm.clone().is_rsa()))
    }

    pub fn check(&self, key: &PublicKey) -> Result<()> {
        let (shown, Self { origin, source, .. }) = (fingerprint(key), self);
        if self.fingerprints.contains(&shown) {
            return Ok(());
        }
        let problem = match self.fingerprints.is_empty() {
            true => format!("is not in {source}"),
            false => format!("differs from the one in {source}, so this may be another server"),
        };
        Err(StoreError::refused(format!("the {} host key of {origin} {problem}", key.algorithm()))
            .advise(format!("if its owner confirms the fingerprint, set `host_key = \"{shown}\"`")))
    }
}

pub fn known_hosts(connection: &Connection) -> PathBuf {
    let default = || dirs::home_dir().unwrap_or(PathBuf::from("/")).join(".ssh/known_hosts");
    connection.known_hosts.clone().unwrap_or_else(default)
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// A line of a `.pub` file or of `ssh-keyscan`.
fn parse_line(line: &str) -> Result<PublicKey> {
    line.split_whitespace().find_map(|word| russh::keys::parse_public_key_base64(word).ok()).ok_or_else(|| {
        StoreError::refused("`host_key` must be a fingerprint that starts with SHA256:, or a public key line")
    })
}
