//! Tells a missing file or folder from a closed one, on servers that answer both with a plain failure.

use russh_sftp::client::error::Error;
use russh_sftp::protocol::{FileAttributes, Name, StatusCode};

use super::session::{Session, describe, is_complete};
use crate::connect::if_found;
use crate::store::{Entry, Result, StoreError, path};

impl Session {
    pub async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.look_up(path).await?.and_then(|found| describe(path::split(path).1, &found)))
    }

    pub async fn open_folder(&self, folder: &str) -> Result<String> {
        self.unless_missing(folder, self.open(folder, None).await).await
    }

    /// Some servers open any folder, and look for it only now.
    pub async fn next_names(&self, folder: &str, handle: &str) -> Result<Option<Name>> {
        self.unless_missing(folder, self.next(folder, self.sftp.readdir(handle)).await).await
    }

    async fn unless_missing<T>(&self, folder: &str, outcome: Result<T>) -> Result<T> {
        if matches!(outcome, Err(StoreError::Refused(_))) && matches!(Box::pin(self.look_up(folder)).await, Ok(None)) {
            return Err(StoreError::NotFound(self.address.url(folder)));
        }
        outcome
    }

    /// After a plain failure, the listing of the folder above decides.
    async fn look_up(&self, path: &str) -> Result<Option<FileAttributes>> {
        let mut is_vague = false;
        let request = async {
            let reply = self.sftp.stat(path).await;
            is_vague = matches!(&reply, Err(Error::Status(status)) if status.status_code == StatusCode::Failure);
            reply
        };
        let found = if_found(self.call(path, request).await).map(|found| found.map(|found| found.attrs));
        let (folder, name) = path::split(path);
        if !is_vague || name.is_empty() {
            return found;
        }
        match if_found(self.listed(folder, name).await).map(Option::flatten) {
            // The listing has too little to go by, so the failure stands.
            Ok(Some(listed)) if listed.file_type().is_symlink() || !is_complete(&listed) => found,
            Err(StoreError::Refused(_)) => found,
            listed => listed,
        }
    }

    async fn listed(&self, folder: &str, name: &str) -> Result<Option<FileAttributes>> {
        let handle = self.open_folder(folder).await?;
        let mut found = None;
        while found.is_none()
            && let Some(batch) = self.next_names(folder, &handle).await?
        {
            found = batch.files.into_iter().find(|file| file.filename == name).map(|file| file.attrs);
        }
        self.close(folder, &handle).await?;
        Ok(found)
    }
}
