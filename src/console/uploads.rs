//! Files that come from the browser. A dataset is a folder in which version 2 of `prices.csv` is `v2_prices.csv`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{self, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use futures::TryStreamExt;
use indicatif::HumanBytes;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use xxhash_rust::xxh3::xxh3_64;

use super::call::Call;
use super::failure::{Failure, Result};
use super::fence::Fence;
use super::{Console, disk};
use crate::schema::import_avro_schema;
use crate::sync::lock;

const DATASETS: &str = "datasets";
const LONGEST_FILE_NAME: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Upload {
    file: String,
}

#[derive(Deserialize)]
struct Schema {
    name: String,
    text: String,
}

/// Each version's number, file name and path, newest first.
fn versions(folder: &Path) -> Vec<(u32, String, PathBuf)> {
    let version = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (number, file) = name.strip_prefix('v')?.split_once('_')?;
        Some((number.parse().ok()?, file.to_owned(), entry.path()))
    };
    let mut versions: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(version).collect();
    versions.sort_by(|first, second| second.cmp(first));
    versions
}

fn describe(folder: &Path) -> Option<Value> {
    let url = folder.to_string_lossy().replace("${", "$${");
    let version = |(number, file, path): (u32, String, PathBuf)| {
        let about = path.metadata().ok()?;
        Some(json!({
            "version": number, "file": file, "size": about.len(),
            "uploaded": about.modified().ok().and_then(|time| Timestamp::try_from(time).ok()),
            // An upload appears whole, so there is nothing to wait for.
            "source": { "url": url, "match": format!("v{number}_.*"), "settle": "0s" },
        }))
    };
    let versions: Vec<_> = versions(folder).into_iter().filter_map(version).collect();
    let latest = json!({ "url": url, "match": r"v\d+_.*", "pick": "latest", "settle": "0s" });
    let name = folder.file_name()?.to_string_lossy();
    (!versions.is_empty()).then(|| json!({ "name": name, "versions": versions, "source": latest }))
}

pub(super) fn datasets(call: &Call) -> Result {
    let fence = Fence::of(call);
    let entries = fence.home().ok().and_then(|home| std::fs::read_dir(home.join(DATASETS)).ok());
    let mut folders: Vec<_> = entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.retain(|folder| fence.check(folder).is_ok());
    folders.sort();
    Ok(json!({ "datasets": Vec::from_iter(folders.iter().filter_map(|folder| describe(folder))) }))
}

pub(super) async fn upload(
    State(console): State<Arc<Console>>,
    extract::Path(name): extract::Path<String>,
    Query(Upload { file }): Query<Upload>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let is_odd = |letter: char| letter.is_control() || "/\\".contains(letter);
    if file.is_empty() || file.len() > LONGEST_FILE_NAME || file.starts_with('.') || file.contains(is_odd) {
        return Err(
            Failure::bad_input("this cannot be a file's name").advise("give one of up to 200 bytes, without a folder")
        );
    }
    let length = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let prepare = move |call: Call| {
        let (fence, limit) = (Fence::of(&call), call.settings().console.max_upload);
        let datasets = fence.check(&fence.home()?.join(DATASETS))?;
        let folder = fence.check(&datasets.join(disk::check_name(&name)?))?;
        check_size(length.unwrap_or(0), limit)?;
        let temporary = disk::temporary_in(&datasets, 0o666).map_err(|error| disk::unwritten(&datasets, &error))?;
        Ok((folder, temporary, limit))
    };
    let (folder, temporary, limit) = console.clone().on_thread(prepare).await?;
    receive(body, &temporary, limit).await?;
    let publish = move |call: Call| {
        let _writing = lock(&call.console.writing);
        let number = versions(&folder).first().map_or(1, |(last, ..)| last.saturating_add(1));
        let path = folder.join(format!("v{number}_{file}"));
        let published = std::fs::create_dir_all(&folder).and_then(|()| disk::publish(temporary, &path));
        published.map_err(|error| disk::unwritten(&path, &error))?;
        call.console.samples.clear();
        call.console.names.clear();
        call.console.folders.clear();
        Ok(Json(describe(&folder).unwrap_or_default()))
    };
    console.on_thread(publish).await
}

fn check_size(size: u64, limit: u64) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let cause = format!("the file is larger than {}", HumanBytes(limit));
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, cause).advise("compress it, or raise [console] max_upload"))
}

async fn receive(body: Body, temporary: &tempfile::NamedTempFile, limit: u64) -> Result<()> {
    let unwritten = |error| disk::unwritten(temporary.path(), &error);
    let mut file = tokio::fs::File::from_std(temporary.as_file().try_clone().map_err(unwritten)?);
    let (mut chunks, mut size) = (body.into_data_stream(), 0);
    while let Some(chunk) = chunks.try_next().await.map_err(|_| Failure::bad_input("the upload was cut off"))? {
        size += chunk.len() as u64;
        check_size(size, limit)?;
        file.write_all(&chunk).await.map_err(unwritten)?;
    }
    file.flush().await.map_err(unwritten)
}

/// The file is named by its content, so that an import never changes the schema of another job.
pub(super) fn import_schema(call: &Call) -> Result {
    let (Schema { name, text }, fence) = (call.body()?, Fence::of(call));
    let fields = import_avro_schema(&text).map_err(|error| Failure::bad_input(error).at("read.schema"))?;
    let stem = disk::check_name(name.split('.').next().unwrap_or_default()).unwrap_or("schema");
    let path = fence.check(&fence.home()?.join(format!("schemas/{stem}-{:016x}.avsc", xxh3_64(text.as_bytes()))))?;
    if !path.exists() {
        disk::create(&path, &text, 0o666)?;
    }
    let column = |field: &crate::schema::Declared| json!({ "name": field.name, "type": field.kind.map(|kind| kind.to_string()) });
    Ok(json!({ "path": path, "columns": Vec::from_iter(fields.iter().map(column)) }))
}
