//! A folder's URL and its connection keys.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::keys::{self, Key, table};
use super::section::Section;
use super::shapes;
use super::{Settings, units};
use crate::select::{Params, Template};
use crate::store::{Addressing, Connection, Location, Secret, Sse};
use crate::values::closest;

table! {
    /// They go beside a `url`, or in `[connections.NAME]`. A key that the URL's [store](stores.md) does not take is an
    /// error, and a local folder takes none.
    ConnectionKeys "Connection keys" {
        /// FTP, SFTP, databases: the login; a user in the URL comes first. Azure: the storage account.
        USER: String = Otherwise("FTP: anonymous"),
        /// FTP, SFTP, databases: the password, or the passphrase of a locked `private_key`. Azure: the account's key or a SAS token.
        PASSWORD: shapes::Secret = Otherwise("Azure: the `AZURE_*` variables, then a managed identity"),
        /// SFTP: the key to log in with.
        PRIVATE_KEY: shapes::Secret = Optional,
        /// SFTP: a `SHA256:` fingerprint or a public key line. The error for an unknown server shows the value to set.
        HOST_KEY: String = Optional,
        /// SFTP: used without `host_key`. Wildcards and `@` markers are not read.
        KNOWN_HOSTS: shapes::Path = Otherwise("`~/.ssh/known_hosts`"),
        /// FTPS: `"explicit"` is `AUTH TLS` on port 21. `"implicit"` is TLS from the first byte, on port 990 by default.
        TLS: shapes::Tls = Otherwise("`\"explicit\"`"),
        /// FTPS: PEM certificates to trust besides the system's. If the server's own is among them, it is accepted
        /// whatever its name and dates. [Databases](databases.md#tls) take it too.
        CA_FILE: shapes::Path = Optional,
        /// FTP: the encoding of file names.
        NAME_ENCODING: shapes::Encoding = Otherwise("UTF-8"),
        /// S3: the access key.
        ACCESS_KEY_ID: shapes::Secret =
            Otherwise("The AWS chain of environment, profile, web identity, container and instance role"),
        /// S3: the secret of `access_key_id`.
        SECRET_ACCESS_KEY: shapes::Secret = Optional,
        /// S3: a profile of the AWS config files.
        PROFILE: String = Optional,
        /// S3: the bucket's region. The error for a wrong one names the right one.
        REGION: String = Otherwise("From the environment or profile, else `us-east-1`"),
        /// S3: `"path"` puts the bucket in a request's path, and `"virtual"` in its host name.
        ADDRESSING: Addressing = Otherwise("`\"path\"` with an `endpoint`, else `\"virtual\"`"),
        /// S3: the server-side encryption to ask for in each write.
        SSE: Sse = Otherwise("The bucket's default"),
        /// S3: the ID, alias or ARN of the key for `sse = "aws:kms"`.
        SSE_KMS_KEY_ID: String = Otherwise("The key that AWS manages"),
        /// S3: `true` accepts the charges of a Requester Pays bucket.
        REQUESTER_PAYS: bool = Otherwise("`false`"),
        /// GCS: the JSON key, or a [Workload Identity Federation](stores.md#google-cloud-storage) file.
        SERVICE_ACCOUNT: shapes::Secret = Otherwise("Application default credentials, then the instance's"),
        /// S3, GCS, Azure: another server, such as `"http://minio:9000"`. For a private authority, set `SSL_CERT_FILE`.
        ENDPOINT: shapes::Url = Optional,
        /// S3, GCS, Azure: `true` for a public bucket.
        ANONYMOUS: bool = Otherwise("`false`"),
        /// How many sessions, or parts of an upload, at once.
        CONNECTIONS: NonZeroUsize = Otherwise("`4`"),
        /// The longest wait for the next reply or bytes.
        TIMEOUT: shapes::Duration = Otherwise("`\"60s\"`"),
    }
}

pub(super) static CONNECTION_KEYS: LazyLock<Vec<String>> = LazyLock::new(keys::names::<ConnectionKeys>);

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub location: Location,
    pub connection: Connection,
    /// Names the folder for good, without secrets.
    pub identity: String,
}

impl Endpoint {
    pub(super) fn new(location: Location, connection: Connection) -> Self {
        Self { identity: location.identity(&connection), location, connection }
    }

    /// The path of `inner` below this folder: empty if it is this folder, `None` if it is elsewhere.
    pub(super) fn path_of<'a>(&self, inner: &'a str) -> Option<&'a str> {
        let rest = inner.strip_prefix(self.identity.trim_end_matches('/'))?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

/// The part of a URL that never changes, and the dated folders below it.
pub(super) fn parse_url(url: &str, params: &Params, base: &Path) -> Result<(Location, Template), String> {
    let (fixed, dated) = Template::parse(url, params, false)?.split_at_first_date();
    if dated.is_dated() && (fixed.ends_with("://") || crate::store::fault(&dated.outline()).is_some()) {
        return Err("a date cannot be in the host or bucket, or before `..`; keep dates to the folders".into());
    }
    Ok((Location::parse(&fixed, base)?, dated))
}

/// Reads `url`, `connection` and the connection keys of a `[source]` or `[sink]`.
pub(super) fn read(
    section: &mut Section,
    (url, connection): (Key<shapes::Url>, Key<String>),
    params: &Params,
    settings: &Settings,
) -> Option<(Endpoint, Template)> {
    let url = section.parse_path(url, |url: String, base| parse_url(&url, params, base));
    if !section.has("url") {
        let table = &section.name;
        section.complain(
            "url",
            &format!(
                "[{table}] has no `url`; add the folder, as in url = \"{}\"",
                if table == "sink" { "out" } else { "/srv/inbox" }
            ),
        );
    }
    let connection = read_named(section, connection, settings);
    let (location, dated) = url?;
    for key in
        CONNECTION_KEYS.iter().filter(|key| section.has(key) && !location.connection_keys().contains(&key.as_str()))
    {
        let takes = if location.connection_keys().is_empty() {
            "no connection keys".to_owned()
        } else {
            location.connection_keys().join(", ")
        };
        section.complain(
            key,
            &format!("`{key}` does not apply to {location}; remove it: this kind of folder takes {takes}"),
        );
    }
    Some((Endpoint::new(location, connection), dated))
}

/// The keys of the connection that `connection` names, under the section's own.
pub(super) fn read_named(section: &mut Section, connection: Key<String>, settings: &Settings) -> Connection {
    let named = section.parse(connection, |name: String| {
        settings.connections.get(&name).cloned().ok_or_else(|| {
            let similar = closest(&name, settings.connections.keys().map(String::as_str))
                .map(|similar| format!("did you mean `{similar}`? Otherwise "));
            format!(
                "no connection is named `{name}`; {}add [connections.{name}] to ingestd.toml",
                similar.unwrap_or_default()
            )
        })
    });
    read_connection(section, named.unwrap_or_default())
}

pub(super) fn read_connection(section: &mut Section, named: Connection) -> Connection {
    let path = |path: PathBuf, base: &Path| Ok(base.join(path));
    let tls = |tls: String| match tls.as_str() {
        "implicit" | "explicit" => Ok(tls == "implicit"),
        _ => Err(format!("unknown value `{tls}`, expected `explicit` or `implicit`")),
    };
    let endpoint = |url: String| match url::Url::parse(&url) {
        Ok(parsed) if parsed.scheme().starts_with("http") && parsed.password().is_none() => Ok(url),
        _ => Err(
            "it must be an http or https URL without a password; write one such as \"https://minio.example.com:9000\""
                .to_owned(),
        ),
    };
    let sse = section.get(ConnectionKeys::SSE).or(named.sse);
    let kms_key = |id: String| match sse {
        Some(Sse::Kms) => Ok(id),
        _ => Err("it has no effect by itself; add sse = \"aws:kms\"".to_owned()),
    };
    Connection {
        user: section.get(ConnectionKeys::USER).or(named.user),
        password: section.parse_path(ConnectionKeys::PASSWORD, secret).or(named.password),
        private_key: section.parse_path(ConnectionKeys::PRIVATE_KEY, key_text).or(named.private_key),
        known_hosts: section.parse_path(ConnectionKeys::KNOWN_HOSTS, path).or(named.known_hosts),
        host_key: section.get(ConnectionKeys::HOST_KEY).or(named.host_key),
        ca_file: section.parse_path(ConnectionKeys::CA_FILE, path).or(named.ca_file),
        implicit_tls: section.parse(ConnectionKeys::TLS, tls).unwrap_or(named.implicit_tls),
        name_encoding: section.parse(ConnectionKeys::NAME_ENCODING, units::encoding).or(named.name_encoding),
        connections: section.get(ConnectionKeys::CONNECTIONS).map(NonZeroUsize::get).or(named.connections),
        timeout: section.parse(ConnectionKeys::TIMEOUT, units::duration).or(named.timeout),
        endpoint: section.parse(ConnectionKeys::ENDPOINT, endpoint).or(named.endpoint),
        region: section.get(ConnectionKeys::REGION).or(named.region),
        profile: section.get(ConnectionKeys::PROFILE).or(named.profile),
        access_key_id: section.parse_path(ConnectionKeys::ACCESS_KEY_ID, secret).or(named.access_key_id),
        secret_access_key: section.parse_path(ConnectionKeys::SECRET_ACCESS_KEY, secret).or(named.secret_access_key),
        addressing: section.get(ConnectionKeys::ADDRESSING).or(named.addressing),
        sse,
        sse_kms_key_id: section.parse(ConnectionKeys::SSE_KMS_KEY_ID, kms_key).or(named.sse_kms_key_id),
        requester_pays: section.get(ConnectionKeys::REQUESTER_PAYS).unwrap_or(named.requester_pays),
        service_account: section.parse_path(ConnectionKeys::SERVICE_ACCOUNT, key_text).or(named.service_account),
        anonymous: section.get(ConnectionKeys::ANONYMOUS).unwrap_or(named.anonymous),
    }
}

/// The error never repeats the value.
pub(super) fn secret(value: toml::Value, base: &Path) -> Result<Secret, String> {
    let reference = |key| value.as_table().filter(|table| table.len() == 1)?.get(key)?.as_str();
    let secret = value.as_str().map(|text| Secret::Literal(text.to_owned()));
    secret
        .or(reference("env").map(|name| Secret::Env(name.to_owned())))
        .or(reference("file").map(|path| Secret::File(base.join(path))))
        .or(reference("credential").filter(|name| !name.contains('/')).map(|name| Secret::Credential(name.to_owned())))
        .ok_or_else(|| {
            "this is not a secret; write { env = \"NAME\" }, { file = \"path\" }, { credential = \"name\" } or a string"
                .into()
        })
}

/// A secret that is a key's text. No key is one short line, so that is the path of its file.
pub(super) fn key_text(value: toml::Value, base: &Path) -> Result<Secret, String> {
    Ok(match secret(value, base)? {
        Secret::Literal(text) if !text.contains(['\n', '{']) && text.len() < 256 && base.join(&text).is_file() => {
            Secret::File(base.join(text))
        }
        other => other,
    })
}
