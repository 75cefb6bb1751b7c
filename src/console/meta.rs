//! What the pages need to know of the daemon, its keys and its directives.

use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::connections::{TYPED_KEYS, is_secret};
use super::disk;
use super::failure::Result;
use super::fence::Fence;
use super::stored::Stored;
use super::values::Values;
use crate::config::JOB_SCHEMA;
use crate::recipe::definition::Definition;
use crate::recipe::{self, Library};
use crate::store::Location;

const SCHEMES: [&str; 8] = ["ftp", "ftps", "sftp", "s3", "gs", "az", "postgres", "mysql"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Typing {
    typed: String,
    columns: Vec<String>,
}

fn library(call: &Call) -> Library {
    let folder = call.settings().folder.clone().unwrap_or_else(|| call.jobs_folder());
    Library { scripts: recipe::scripts::load(&folder), ..Library::default() }
}

pub(super) fn meta(call: &Call) -> Result {
    let keys = |scheme: &&str| {
        let folder = Location::parse(&format!("{scheme}://host/name"), "/".as_ref());
        let all: &[&str] = folder.map_or(crate::store::DATABASE_KEYS, |folder| folder.connection_keys());
        Some((scheme.to_string(), all.iter().copied().filter(|key| TYPED_KEYS.contains(key)).collect()))
    };
    let directive = |own: &Definition| json!({ "name": own.name, "family": own.family, "usage": own.usage(), "help": own.help, "example": own.example });
    let fence = Fence::of(call);
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "writable": disk::is_writable(&Stored::blank(call, "").path),
        "max_upload": call.settings().console.max_upload,
        "folders": Vec::from_iter(fence.folders.iter().map(|folder| folder.to_string_lossy())),
        "sink_folder": fence.home().map(|home| home.join("out").to_string_lossy().into_owned()).unwrap_or_default(),
        "schema": *JOB_SCHEMA,
        "connection_keys": Values::from_iter(SCHEMES.iter().filter_map(keys)),
        "secret_keys": Vec::from_iter(TYPED_KEYS.iter().filter(|key| is_secret(key))),
        "directives": Vec::from_iter(library(call).definitions().filter(|own| own.fault.is_none()).map(directive)),
    }))
}

pub(super) fn complete(call: &Call) -> Result {
    let (Typing { typed, columns }, library) = (call.body()?, library(call));
    let (start, options) = recipe::complete(&typed, &library, &columns);
    let definition = typed.split_whitespace().next().and_then(|name| library.find(name).ok());
    Ok(json!({
        // As JavaScript counts.
        "start": typed.get(..start).unwrap_or_default().encode_utf16().count(),
        "options": options,
        "usage": definition.map(Definition::usage),
        "help": definition.map(|own| &own.help),
    }))
}
