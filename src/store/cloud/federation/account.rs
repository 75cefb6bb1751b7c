//! The file that describes a federated login (<https://google.aip.dev/auth/4117>).

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use url::{Host, Url};

use crate::store::{Result, StoreError};

/// Such a file names local files to read and servers to send them to, so it must come from the operator.
pub fn is_federation_file(text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|json| json["type"] == "external_account")
}

pub struct ExternalAccount {
    pub audience: String,
    pub subject_token_type: String,
    pub source: Source,
    /// The field that holds the subject token, if the source is JSON.
    pub token_field: Option<String>,
    pub token_url: Url,
    /// An OAuth client's ID and secret.
    pub client: Option<(String, Option<String>)>,
    /// The project that is billed for the exchange of a workforce pool.
    pub user_project: Option<String>,
    pub impersonation_url: Option<Url>,
    pub impersonation_seconds: u64,
}

/// Where the token of the other identity provider is.
pub enum Source {
    File(PathBuf),
    Url(Url, BTreeMap<String, String>),
}

impl ExternalAccount {
    /// No error repeats a value, since the file can hold secrets.
    pub fn parse(text: &str) -> Result<Self> {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let optional = |pointer: &str| json.pointer(pointer)?.as_str().map(str::to_owned);
        let required = |pointer: &str| optional(pointer).ok_or_else(|| faulty(&format!("lacks `{}`", dotted(pointer))));
        let server = |pointer: &str| {
            let fault = || faulty(&format!("has a `{}` that is not an https URL", dotted(pointer)));
            Url::parse(&required(pointer)?).ok().filter(is_private).ok_or_else(fault)
        };
        let token_field = match optional("/credential_source/format/type").as_deref() {
            None | Some("text") => None,
            Some("json") => Some(required("/credential_source/format/subject_token_field_name")?),
            Some(_) => return Err(faulty("has a `format` that is neither text nor json")),
        };
        let impersonation = "/service_account_impersonation_url";
        let seconds = json["service_account_impersonation"]["token_lifetime_seconds"].as_u64();
        Ok(Self {
            source: Source::parse(&json["credential_source"])?,
            audience: required("/audience")?,
            subject_token_type: required("/subject_token_type")?,
            token_field,
            token_url: server("/token_url")?,
            client: optional("/client_id").map(|id| (id, optional("/client_secret"))),
            user_project: optional("/workforce_pool_user_project"),
            impersonation_url: optional(impersonation).map(|_| server(impersonation)).transpose()?,
            impersonation_seconds: seconds.unwrap_or(3600),
        })
    }

    pub fn token_file(self) -> Option<PathBuf> {
        if let Source::File(path) = self.source { Some(path) } else { None }
    }
}

impl Source {
    fn parse(source: &Value) -> Result<Self> {
        // An AWS source has a `url` too, so these come first.
        let others = [("environment_id", "AWS"), ("executable", "a program"), ("certificate", "a certificate")];
        if let Some((_, origin)) = others.iter().find(|(key, _)| !source[key].is_null()) {
            return Err(StoreError::refused(format!(
                "Google's federation file takes its token from {origin}, which ingestd does not support"
            ))
            .advise("use one whose `credential_source` is a `file` or a `url`, or a service account key"));
        }
        if let Some(path) = source["file"].as_str() {
            return Ok(Self::File(path.into()));
        }
        let url = source["url"].as_str().and_then(|url| Url::parse(url).ok());
        let url = url.ok_or_else(|| faulty("has neither a `file` nor a valid `url` in `credential_source`"))?;
        let headers = Option::deserialize(&source["headers"]).map_err(|_| faulty("has `headers` that are not text"))?;
        Ok(Self::Url(url, headers.unwrap_or_default()))
    }
}

/// Whether a token that is sent there is safe from others on the network.
fn is_private(url: &Url) -> bool {
    url.scheme() == "https"
        || match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

fn faulty(fault: &str) -> StoreError {
    let fix = "make it again with `gcloud iam workload-identity-pools create-cred-config`";
    StoreError::refused(format!("Google's federation file {fault}")).advise(fix)
}
