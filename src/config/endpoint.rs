//! A folder's URL and its connection keys.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use reqwest::header::HeaderName;
use toml::Value;

use super::keys::{self, Key, Named, table};
use super::section::Section;
use super::shapes;
use super::{Settings, units};
use crate::connect::{SecretCommand, proxy_url};
use crate::select::{Params, Template};
use crate::store::{Addressing, Connection, JumpHost, Location, Oauth, Secret, Sse};
use crate::values::closest;

table! {
    /// They go beside a `url`, or in `[connections.NAME]`. A key that the URL's [store](stores.md) does not take is an
    /// error, and a local folder takes none.
    ConnectionKeys "Connection keys" {
        /// FTP, SFTP, HTTP, IMAP, databases: the login; a user in the URL comes first. Azure: the storage account.
        USER: String = Otherwise("FTP: anonymous"),
        /// FTP, SFTP, HTTP, IMAP, databases: the password, or the passphrase of a locked `private_key`. Azure: the account's key or a SAS token.
        PASSWORD: shapes::Secret = Otherwise("Azure: the `AZURE_*` variables, then a managed identity"),
        /// SFTP: the key to log in with.
        PRIVATE_KEY: shapes::Secret = Optional,
        /// SFTP: a `SHA256:` fingerprint or a public key line. The error for an unknown server shows the value to set.
        HOST_KEY: String = Optional,
        /// SFTP: used without `host_key`. Wildcards and `@` markers are not read.
        KNOWN_HOSTS: shapes::Path = Otherwise("`~/.ssh/known_hosts`"),
        /// FTPS: `"explicit"` is `AUTH TLS` on port 21. `"implicit"` is TLS from the first byte, on port 990 by default.
        TLS: shapes::Tls = Otherwise("`\"explicit\"`"),
        /// FTPS, HTTPS, IMAP: PEM certificates to trust besides the system's. If the server's own is among them, it is accepted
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
        /// GCS, BigQuery: the JSON key, or a [Workload Identity Federation](stores.md#google-cloud-storage) file.
        SERVICE_ACCOUNT: shapes::Secret = Otherwise("Application default credentials, then the instance's"),
        /// S3, GCS, Azure, BigQuery: another server, such as `"http://minio:9000"`. For a private authority, set `SSL_CERT_FILE`.
        ENDPOINT: shapes::Url = Optional,
        /// S3, GCS, Azure: `true` for a public bucket.
        ANONYMOUS: bool = Otherwise("`false`"),
        /// HTTP: headers by name, such as `Authorization`. Each value is a secret.
        HEADERS: Named<shapes::Secret> = Optional,
        /// IMAP: logs in with an access token, in place of `password`.
        OAUTH: OauthKeys = Optional,
        /// A [proxy](reach.md#proxies) such as `"http://proxy:3128"` or `"socks5://user:password@proxy:1080"`.
        PROXY: shapes::Secret = Optional,
        /// An [SSH server](reach.md#jump-hosts) through which the server is reached.
        JUMP_HOST: JumpHostKeys = Optional,
        /// How many sessions, or parts of an upload, at once.
        CONNECTIONS: NonZeroUsize = Otherwise("`4`"),
        /// The longest wait for the next reply or bytes.
        TIMEOUT: shapes::Duration = Otherwise("`\"60s\"`"),
    }
}

table! {
    /// Such as `jump_host = { url = "ssh://tunnel@bastion.example.com", private_key = "bastion_key" }`.
    JumpHostKeys "A jump host" {
        /// `ssh://user@host`, with a port unless that is 22.
        URL: shapes::Url = Required,
        /// The key to log in with.
        PRIVATE_KEY: shapes::Secret = Optional,
        /// The password, or the passphrase of a locked `private_key`.
        PASSWORD: shapes::Secret = Optional,
        /// A `SHA256:` fingerprint or a public key line.
        HOST_KEY: String = Optional,
        /// Used without `host_key`.
        KNOWN_HOSTS: shapes::Path = Otherwise("`~/.ssh/known_hosts`"),
    }
}

table! {
    /// [Mail](mail.md#microsoft-365-and-gmail) shows the values for Microsoft 365 and Gmail.
    OauthKeys "An OAuth login" {
        /// Where tokens are given out.
        TOKEN_URL: shapes::Url = Required,
        /// The id of the registered application.
        CLIENT_ID: String = Required,
        /// Its secret.
        CLIENT_SECRET: shapes::Secret = Optional,
        /// The user's consent. Without it, the application logs in as itself.
        REFRESH_TOKEN: shapes::Secret = Optional,
        /// What the token is for.
        SCOPE: String = Optional,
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
    parse_url_with(url, params, base, Location::parse)
}

pub(super) fn parse_url_with(
    url: &str,
    params: &Params,
    base: &Path,
    parse: fn(&str, &Path) -> Result<Location, String>,
) -> Result<(Location, Template), String> {
    let (fixed, dated) = Template::parse(url, params, false)?.split_at_first_date();
    if dated.is_dated() && (fixed.ends_with("://") || crate::store::fault(&dated.outline()).is_some()) {
        return Err("a date cannot be in the host or bucket, or before `..`; keep dates to the folders".into());
    }
    Ok((parse(&fixed, base)?, dated))
}

/// Reads `url`, `connection` and the connection keys of a folder.
pub(super) fn read(
    section: &mut Section,
    (url, connection): (Key<shapes::Url>, Key<String>),
    params: &Params,
    settings: &Settings,
) -> Option<(Endpoint, Template)> {
    let url = section.parse_path(url, |url: String, base| parse_url(&url, params, base));
    with_connection(section, url, connection, settings)
}

/// Adds the connection keys to the section's `url`.
pub(super) fn with_connection(
    section: &mut Section,
    url: Option<(Location, Template)>,
    connection: Key<String>,
    settings: &Settings,
) -> Option<(Endpoint, Template)> {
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
    let proxy = |value, base: &Path| match secret(value, base)? {
        Secret::Literal(url) => proxy_url(&url).map(|_| Secret::Literal(url)),
        reference => Ok(reference),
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
        headers: section.parse_path(ConnectionKeys::HEADERS, headers).unwrap_or(named.headers),
        oauth: read_oauth(section.section(ConnectionKeys::OAUTH)).or(named.oauth),
        proxy: section.parse_path(ConnectionKeys::PROXY, proxy).or(named.proxy),
        jump_host: read_jump_host(section.section(ConnectionKeys::JUMP_HOST)).or(named.jump_host),
    }
}

fn read_jump_host(mut section: Section) -> Option<Box<JumpHost>> {
    let server = section.parse(JumpHostKeys::URL, |url: String| {
        let url = url::Url::parse(&url).ok().filter(|url| url.scheme() == "ssh" && url.password().is_none());
        let server = url.and_then(|url| {
            let user = percent_encoding::percent_decode_str(url.username()).decode_utf8().ok()?.into_owned();
            Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(22), user))
        });
        server
            .filter(|(.., user)| !user.is_empty())
            .ok_or("it must be an SSH login; write it as in ssh://user@host:22".into())
    });
    let connection = Connection {
        password: section.parse_path(JumpHostKeys::PASSWORD, secret),
        private_key: section.parse_path(JumpHostKeys::PRIVATE_KEY, key_text),
        host_key: section.get(JumpHostKeys::HOST_KEY),
        known_hosts: section.parse_path(JumpHostKeys::KNOWN_HOSTS, |path: PathBuf, base| Ok(base.join(path))),
        ..Connection::default()
    };
    if section.is_present() && !(section.has("url") && (section.has("password") || section.has("private_key"))) {
        section.complain("", "a jump host needs its address and a login; add `url`, and `private_key` or `password`");
    }
    server.map(|(host, port, user)| Box::new(JumpHost { host, port, user, connection }))
}

fn read_oauth(mut section: Section) -> Option<Box<Oauth>> {
    let token_url = section.parse(OauthKeys::TOKEN_URL, |url: String| {
        let is_local = |url: &url::Url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"));
        let is_safe = |url: &url::Url| url.scheme() == "https" || url.scheme() == "http" && is_local(url);
        url.parse()
            .ok()
            .filter(is_safe)
            .ok_or("it gets the client's secret; write a URL that starts with https://".into())
    });
    let (client_id, scope) = (section.get(OauthKeys::CLIENT_ID), section.get(OauthKeys::SCOPE));
    let client_secret = section.parse_path(OauthKeys::CLIENT_SECRET, secret);
    let refresh_token = section.parse_path(OauthKeys::REFRESH_TOKEN, secret);
    let has_proof = section.has("client_secret") || section.has("refresh_token");
    if section.is_present() && !(section.has("token_url") && section.has("client_id") && has_proof) {
        section.complain(
            "",
            "`oauth` is not complete; give `token_url`, `client_id`, and `client_secret` or `refresh_token`",
        );
    }
    Some(Box::new(Oauth { token_url: token_url?, client_id: client_id?, client_secret, refresh_token, scope }))
}

/// The errors never repeat a value.
pub(super) fn headers(value: Value, base: &Path) -> Result<Vec<(HeaderName, Secret)>, String> {
    let Value::Table(table) = value else {
        return Err("it must be a table; write one such as { Authorization = { env = \"TOKEN\" } }".into());
    };
    let header = |(name, value): (String, Value)| {
        let name = name.parse().map_err(|_| "a name cannot be a header's; use letters, digits and `-`".to_owned())?;
        Ok((name, secret(value, base)?))
    };
    table.into_iter().map(header).collect()
}

/// The error never repeats the value.
pub(super) fn secret(value: toml::Value, base: &Path) -> Result<Secret, String> {
    let reference = |key| value.as_table().filter(|table| table.len() == 1)?.get(key)?.as_str();
    let command = || {
        let words = value.as_table().filter(|table| table.len() == 1)?.get("command").filter(|own| own.is_array())?;
        let mut words = units::strings(words.clone()).ok()?.into_iter();
        Some(Secret::Command(SecretCommand { program: words.next()?, arguments: words.collect(), folder: base.into() }))
    };
    let secret = value.as_str().map(|text| Secret::Literal(text.to_owned()));
    secret
        .or(reference("env").map(|name| Secret::Env(name.to_owned())))
        .or(reference("file").map(|path| Secret::File(base.join(path))))
        .or(reference("credential").filter(|name| !name.contains('/')).map(|name| Secret::Credential(name.to_owned())))
        .or_else(command)
        .ok_or_else(|| {
            "this is not a secret; write { env = \"NAME\" }, { file = \"path\" }, { credential = \"name\" }, \
             { command = [\"program\", \"argument\"] } or a string"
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
