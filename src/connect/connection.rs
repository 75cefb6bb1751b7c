use std::path::PathBuf;
use std::time::Duration;

use encoding_rs::Encoding;
use reqwest::header::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Result, Secret, StoreError};

const DEFAULT_CONNECTIONS: usize = 4;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// How to reach a store. Each backend reads the fields that apply to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Connection {
    pub user: Option<String>,
    /// Also the passphrase of `private_key`, and the key of an Azure account.
    pub password: Option<Secret>,
    /// The key's text, not its path.
    pub private_key: Option<Secret>,
    pub known_hosts: Option<PathBuf>,
    /// A `SHA256:…` fingerprint or a public key line.
    pub host_key: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub implicit_tls: bool,
    pub name_encoding: Option<&'static Encoding>,
    pub connections: Option<usize>,
    /// The longest wait for a server's next reply or bytes.
    pub timeout: Option<Duration>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    pub addressing: Option<Addressing>,
    pub sse: Option<Sse>,
    pub sse_kms_key_id: Option<String>,
    pub requester_pays: bool,
    /// The JSON text of a Google service account key, or of a Workload Identity Federation file.
    pub service_account: Option<Secret>,
    pub anonymous: bool,
    pub headers: Vec<(HeaderName, Secret)>,
    pub oauth: Option<Box<Oauth>>,
    /// Its URL, which may have a login.
    pub proxy: Option<Secret>,
    pub jump_host: Option<Box<JumpHost>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JumpHost {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// Has the keys of its login and of its host key.
    pub connection: Connection,
}

/// How to get an access token: with the refresh token if there is one, and otherwise as the client itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Oauth {
    pub token_url: url::Url,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    pub refresh_token: Option<Secret>,
    pub scope: Option<String>,
}

/// Where an S3 request names its bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Addressing {
    Path,
    Virtual,
}

/// How an S3 server is to encrypt what is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Sse {
    #[serde(rename = "AES256")]
    Aes256,
    #[serde(rename = "aws:kms")]
    Kms,
}

impl Connection {
    pub fn connections(&self) -> usize {
        self.connections.unwrap_or(DEFAULT_CONNECTIONS).max(1)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The secrets that are set.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let Self { password, private_key, access_key_id, secret_access_key, service_account, proxy, .. } = self;
        let of_jump_host =
            self.jump_host.iter().flat_map(|own| [&own.connection.password, &own.connection.private_key]);
        let of_oauth = self.oauth.iter().flat_map(|own| [&own.client_secret, &own.refresh_token]);
        let own = [password, private_key, access_key_id, secret_access_key, service_account, proxy];
        own.into_iter().chain(of_jump_host).chain(of_oauth).flatten().chain(self.headers.iter().map(|(_, value)| value))
    }

    /// `endpoint` without a trailing slash. The error does not repeat it, as it may hold a password.
    pub(crate) fn checked_endpoint(&self) -> Result<Option<&str>> {
        let Some(endpoint) = &self.endpoint else { return Ok(None) };
        let plain = |url: url::Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        match url::Url::parse(endpoint).is_ok_and(plain) {
            true => Ok(Some(endpoint.trim_end_matches('/'))),
            false => Err(StoreError::refused("`endpoint` must be like https://host:9000, with no credentials")),
        }
    }
}
