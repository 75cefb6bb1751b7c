//! Whether a file fits on a local disk, so that one large file does not fill it for every job.

use std::path::Path;

use indicatif::HumanBytes;

use crate::diagnostic::Code;
use crate::store::{self, StoreError};

/// What a large file must leave free for the ledger and for other files.
const RESERVE: u64 = 16 << 20;

/// `path` need not exist yet.
pub(super) fn check(path: &Path, size: u64) -> store::Result<()> {
    let Some(disk) = path.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok()) else { return Ok(()) };
    let (free, needed) = (disk.f_bavail.saturating_mul(disk.f_frsize), size.saturating_add(size.min(RESERVE)));
    // Some file systems give no sizes.
    if needed <= free || disk.f_blocks == 0 {
        return Ok(());
    }
    Err(StoreError::coded(
        Code::DiskFull,
        format!("it needs {}, and the disk has no room for that", HumanBytes(needed)),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_only_what_cannot_fit() {
        let path = std::env::temp_dir().join("not/there/yet");
        assert!(check(&path, 1).is_ok());
        assert!(check(&path, 1 << 60).unwrap_err().to_string().contains("no room"));
    }
}
