//! Named connections: shown without their secrets, tested, and added.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, InlineTable, Item, Table};
use tracing::info;

use super::call::Call;
use super::failure::{Failure, Result};
use super::ties::Tie;
use super::values::{self, Values};
use super::{browse, disk, patch};
use crate::config::{self, Destination, SETTINGS_FILE};
use crate::config::{JOB_SCHEMA, Layers, MASK, mask_url, takes_secret, url_passwords};
use crate::store::{DATABASE_KEYS, Secret, is_federation_file};
use crate::sync::lock;
use crate::values::counted;

/// The keys that the browser may type. The others name a file or a profile of the daemon's.
pub(super) const TYPED_KEYS: [&str; 18] = [
    "user",
    "password",
    "private_key",
    "host_key",
    "tls",
    "name_encoding",
    "access_key_id",
    "secret_access_key",
    "region",
    "addressing",
    "sse",
    "sse_kms_key_id",
    "requester_pays",
    "service_account",
    "endpoint",
    "anonymous",
    "connections",
    "timeout",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Typed {
    name: String,
    url: Option<String>,
    keys: Values,
}

pub(super) fn is_secret(key: &str) -> bool {
    takes_secret(&JOB_SCHEMA["properties"]["source"]["properties"][key])
}

fn settings_file(call: &Call) -> PathBuf {
    call.settings().folder.clone().unwrap_or_else(|| call.config_folder()).join(SETTINGS_FILE)
}

fn read_settings(call: &Call) -> Result<DocumentMut> {
    let path = settings_file(call);
    let text = if path.exists() { config::read_text(&path)? } else { String::new() };
    text.parse()
        .map_err(|_| Failure::conflict(format!("{} is not valid TOML", path.display())).advise("mend it in an editor"))
}

pub(super) fn list(call: &Call) -> Result {
    let (settings, document) = (call.settings(), read_settings(call).unwrap_or_default());
    let shown = |(key, item): (&str, &Item)| {
        let value = match item.as_str() {
            _ if is_secret(key) => MASK.into(),
            Some(text) => mask_url(text).into(),
            None => values::to_json(item),
        };
        TYPED_KEYS.contains(&key).then(|| (key.to_owned(), value))
    };
    let describe = |name: &String| {
        let table = document.get("connections").and_then(|all| all.get(name)?.as_table_like());
        let keys: Values = table.into_iter().flat_map(|table| table.iter()).filter_map(shown).collect();
        let url = settings.connection_homes.get(name).map(browse::home_url);
        json!({ "name": name, "url": url, "keys": keys })
    };
    Ok(json!({ "connections": Vec::from_iter(settings.connections.keys().map(describe)) }))
}

impl Typed {
    fn keys(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.keys.iter().filter(|(_, value)| !value.is_null() && *value != "")
    }

    fn secret(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    /// Its table without the secrets, and the connection with them.
    fn check(&self, call: &Call) -> Result<(Table, Destination)> {
        let url = self.url.as_deref().unwrap_or_default().trim();
        if !url.contains("://") || url.to_lowercase().starts_with("file:") || !url_passwords(url).is_empty() {
            return Err(Failure::bad_input("a connection needs a server's URL, without a password")
                .advise("write one such as sftp://host/folder")
                .at("url"));
        }
        let mut table = Table::from_iter([("url", url)]);
        for (key, value) in self.keys() {
            if !TYPED_KEYS.contains(&key.as_str()) || is_secret(key) && !value.is_string() {
                return Err(Failure::refused(format!(
                    "the console takes no variable, file or profile, as `{key}` has"
                ))
                .advise("edit ingestd.toml")
                .at(key));
            }
            table.extend(patch::to_toml(value).filter(|_| !is_secret(key)).map(|value| (key, value)));
        }
        let mut home = config::parse_connection(&settings_file(call), &table.to_string())?;
        let (keys, connection): (&[&str], _) = match &mut home {
            Destination::Folder(folder) => (folder.location.connection_keys(), &mut folder.connection),
            Destination::Table(table) => (DATABASE_KEYS, &mut Arc::make_mut(table).connection),
        };
        if let Some((key, _)) = self.keys().find(|(key, _)| !keys.contains(&key.as_str())) {
            return Err(Failure::bad_input(format!("`{key}` does not apply to this kind of server"))
                .advise("clear it")
                .at(key));
        }
        if self.secret("service_account").is_some_and(is_federation_file) {
            return Err(Failure::refused(
                "the console takes no federation file, as it names files and servers that the daemon would \
                           take a token from",
            )
            .advise("edit ingestd.toml")
            .at("service_account"));
        }
        // Not through the parser, which takes a short key for the path of one.
        let secret = |key| self.secret(key).map(|text| Secret::Literal(text.into()));
        (connection.password, connection.private_key) = (secret("password"), secret("private_key"));
        (connection.access_key_id, connection.secret_access_key) =
            (secret("access_key_id"), secret("secret_access_key"));
        connection.service_account = secret("service_account");
        Tie::from(&home).check_self_contained()?;
        Ok((table, home))
    }
}

pub(super) fn test(call: &Call) -> Result {
    let typed: Typed = call.body()?;
    let stored = || {
        let home = call.settings().connection_homes.get(&typed.name).cloned();
        home.ok_or_else(|| {
            Failure::bad_input("this connection names no server").advise("give it a `url` in ingestd.toml")
        })
    };
    let endpoint = if typed.url.is_none() { stored() } else { typed.check(call).map(|(_, endpoint)| endpoint) };
    let log_in = |home: Destination| -> Result<String> {
        Ok(match &home {
            Destination::Folder(folder) => {
                format!("Connected, and found {}", counted(browse::list(folder, &call.context())?.len(), "item"))
            }
            Destination::Table(table) => crate::explore::probe_database(table, &call.context())
                .map(|()| "Connected".to_owned())
                .map_err(Failure::bad_input)?,
        })
    };
    Ok(match endpoint.and_then(log_in) {
        Ok(message) => json!({ "ok": true, "message": message }),
        Err(failure) => json!({ "ok": false, "message": failure.message() }),
    })
}

/// A job that names a missing connection would send its own secrets wherever that comes to point.
fn is_awaited_with_secrets(call: &Call, name: &str) -> bool {
    let files = call.jobs().iter().map(|job| job.path.clone()).chain(call.broken_files()).chain([settings_file(call)]);
    let awaits = |layers: Layers| {
        // The name may stand in one file and the secret in another, which may be broken.
        let (tables, is_in_doubt) = (Vec::from_iter(layers.tables()), layers.check().is_err());
        let sections =
            || tables.iter().flatten().flat_map(|(key, value)| config::tables_of(value).map(move |own| (key, own)));
        let has_secret =
            |name: &String| sections().any(|(own, keys)| own == name && keys.keys().any(|key| is_secret(key)));
        sections().any(|(own, keys)| {
            keys.get("connection").and_then(toml::Value::as_str) == Some(name) && (is_in_doubt || has_secret(own))
        })
    };
    files.chain(config::template_files(&call.config_folder())).filter_map(|file| Layers::read(&file).ok()).any(awaits)
}

pub(super) fn add(call: &Call) -> Result {
    let typed: Typed = call.body()?;
    let (name, (mut table, _)) = (disk::check_name(&typed.name)?, typed.check(call)?);
    let _writing = lock(&call.console.writing);
    let (path, mut document) = (settings_file(call), read_settings(call)?);
    disk::require_writable(&path)?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let all = document.entry("connections").or_insert(implicit.into()).as_table_like_mut();
    let Some(all) = all.filter(|all| !all.contains_key(name) && !is_awaited_with_secrets(call, name)) else {
        return Err(Failure::conflict("this name is taken").advise("choose another").at("name"));
    };
    // A new name each time, so that no file that something else refers to is ever filled or replaced.
    let unique = fastrand::u32(..);
    for (key, text) in TYPED_KEYS.iter().filter(|key| is_secret(key)).filter_map(|key| Some((key, typed.secret(key)?)))
    {
        let file = format!("secrets/{name}-{key}-{unique:08x}");
        disk::create(&path.with_file_name("").join(&file), text, 0o600)?;
        table.insert(key, toml_edit::value(InlineTable::from_iter([("file", file)])));
    }
    all.insert(name, table.into());
    let text = document.to_string();
    if path.exists() { disk::replace(&path, &text) } else { disk::create(&path, &text, 0o666) }?;
    info!("the console added the connection {name}");
    call.await_reload(|context| context.settings.connections.contains_key(name));
    Ok(json!({}))
}
