//! A folder's URL and its connection keys.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::section::Section;
use super::{Settings, units};
use crate::select::{Params, Template};
use crate::store::{Connection, Location, Secret};
use crate::values::closest;

pub(super) const CONNECTION_KEYS: [&str; 17] = [
    "user",
    "password",
    "private_key",
    "known_hosts",
    "host_key",
    "ca_file",
    "tls",
    "name_encoding",
    "connections",
    "timeout",
    "endpoint",
    "region",
    "profile",
    "access_key_id",
    "secret_access_key",
    "service_account",
    "anonymous",
];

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
    table: &str,
    params: &Params,
    settings: &Settings,
) -> Option<(Endpoint, Template)> {
    let base = section.document.folder.clone();
    let url = section.parse("url", |url: String| parse_url(&url, params, &base));
    if !section.has("url") {
        section.complain(
            "url",
            &format!(
                "[{table}] has no `url`; add the folder, as in url = \"{}\"",
                if table == "sink" { "out" } else { "/srv/inbox" }
            ),
        );
    }
    let connection = read_named(section, settings);
    let (location, dated) = url?;
    for key in CONNECTION_KEYS.iter().filter(|key| section.has(key) && !location.connection_keys().contains(key)) {
        let takes = if location.local_folder().is_some() {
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
pub(super) fn read_named(section: &mut Section, settings: &Settings) -> Connection {
    let named = section.parse("connection", |name: String| {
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
    let base = section.document.folder.clone();
    let path = |path: PathBuf| Ok(base.join(path));
    let secret = |value| secret(value, &base);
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
    Connection {
        user: section.get("user").or(named.user),
        password: section.parse("password", secret).or(named.password),
        private_key: section.parse("private_key", |value| key_text(value, &base)).or(named.private_key),
        known_hosts: section.parse("known_hosts", path).or(named.known_hosts),
        host_key: section.get("host_key").or(named.host_key),
        ca_file: section.parse("ca_file", path).or(named.ca_file),
        implicit_tls: section.parse("tls", tls).unwrap_or(named.implicit_tls),
        name_encoding: section.parse("name_encoding", units::encoding).or(named.name_encoding),
        connections: section.get("connections").map(NonZeroUsize::get).or(named.connections),
        timeout: section.parse("timeout", units::duration).or(named.timeout),
        endpoint: section.parse("endpoint", endpoint).or(named.endpoint),
        region: section.get("region").or(named.region),
        profile: section.get("profile").or(named.profile),
        access_key_id: section.parse("access_key_id", secret).or(named.access_key_id),
        secret_access_key: section.parse("secret_access_key", secret).or(named.secret_access_key),
        service_account: section.parse("service_account", |value| key_text(value, &base)).or(named.service_account),
        anonymous: section.get("anonymous").unwrap_or(named.anonymous),
    }
}

/// The error never repeats the value.
pub(super) fn secret(value: toml::Value, base: &Path) -> Result<Secret, String> {
    let reference = |key| value.as_table().filter(|table| table.len() == 1)?.get(key)?.as_str();
    let secret = value.as_str().map(|text| Secret::Literal(text.to_owned()));
    secret
        .or(reference("env").map(|name| Secret::Env(name.to_owned())))
        .or(reference("file").map(|path| Secret::File(base.join(path))))
        .ok_or_else(|| "this is not a secret; write { env = \"NAME\" }, { file = \"path\" } or a string".into())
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
