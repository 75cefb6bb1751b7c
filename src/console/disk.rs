//! How the console writes files, and names them.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use axum::http::StatusCode;
use tempfile::NamedTempFile;

use super::failure::{Failure, Result};

/// Of a job, a connection or a dataset, each of which names a file.
pub(super) fn check_name(name: &str) -> Result<&str> {
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
    if is_plain && name.starts_with(char::is_alphanumeric) && name.len() <= 64 {
        return Ok(name);
    }
    Err(Failure::bad_input("this cannot be a name").advise("use up to 64 letters, digits, `_` and `-`").at("name"))
}

/// Root could write whatever the mode says, but a mode without a write bit is the operator's wish.
pub(super) fn is_writable(path: &Path) -> bool {
    let Some(path) = path.ancestors().find(|path| path.exists()) else { return false };
    let has_bit = path.metadata().is_ok_and(|about| !about.permissions().readonly());
    has_bit && if path.is_dir() { tempfile::tempfile_in(path).is_ok() } else { path.parent().is_some_and(is_writable) }
}

pub(super) fn require_writable(path: &Path) -> Result<()> {
    let failure = Failure::new(StatusCode::LOCKED, format!("{} is read-only", path.display()));
    if is_writable(path) { Ok(()) } else { Err(failure.advise("make the change where the config is kept")) }
}

/// Hidden, so that no job takes it and the daemon does not read it.
pub(super) fn temporary_in(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    std::fs::create_dir_all(folder)?;
    tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)
}

/// Whole or not at all, and never over another file.
pub(super) fn publish(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist_noclobber(path).map_err(|failure| failure.error)?;
    std::fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}

pub(super) fn create(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || {
        let mut file = temporary_in(path.parent().unwrap_or(path), mode)?;
        file.write_all(text.as_bytes())?;
        publish(file, path)
    };
    write().map_err(|error| unwritten(path, &error))
}

pub(super) fn replace(path: &Path, text: &str) -> Result<()> {
    crate::config::replace_file(path, text).map_err(|error| unwritten(path, &error))
}

pub(super) fn unwritten(path: &Path, error: &io::Error) -> Failure {
    let status = match error.kind() {
        ErrorKind::AlreadyExists => StatusCode::CONFLICT,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => StatusCode::LOCKED,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Failure::new(status, format!("cannot write {}: {error}", path.display()))
}
