//! Which files get their times from this machine's clock.

use std::collections::HashSet;

const LOCAL_TYPES: &[&str] =
    &["ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "ramfs", "overlay"];

pub struct Mounts {
    /// The major and minor numbers of all other mounts, or `None` if the system does not tell. The local ones cannot
    /// be listed instead: Btrfs subvolumes and overlays give their files numbers that no mount has.
    foreign: Option<HashSet<(u64, u64)>>,
}

impl Mounts {
    pub fn read() -> Self {
        match std::fs::read("/proc/self/mountinfo") {
            Ok(table) => Self::parse(&String::from_utf8_lossy(&table)),
            Err(_) => Self { foreign: None },
        }
    }

    fn parse(table: &str) -> Self {
        let foreign = table.lines().filter_map(|line| {
            let (major, minor) = line.split(' ').nth(2)?.split_once(':')?;
            let kind = line.split_once(" - ")?.1.split(' ').next()?;
            (!LOCAL_TYPES.contains(&kind)).then_some((major.parse().ok()?, minor.parse().ok()?))
        });
        Self { foreign: Some(foreign.collect()) }
    }

    pub fn is_local(&self, device: u64) -> bool {
        let (major, minor) = (rustix::fs::major(device).into(), rustix::fs::minor(device).into());
        self.foreign.as_ref().is_some_and(|foreign| !foreign.contains(&(major, minor)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn network_and_fuse_mounts_are_not_local() {
        let mounts = Mounts::parse(
            "29 1 8:2 / / rw shared:1 - ext4 /dev/sda2 rw\n\
             40 29 0:52 / /mnt/in rw shared:7 master:2 - nfs4 nas:/in rw\n\
             41 29 0:300 / /mnt/s3 rw - fuse.s3fs s3fs rw\n",
        );
        assert!(mounts.is_local(0x802));
        assert!(!mounts.is_local(52));
        assert!(!mounts.is_local(0x10_002c));
    }
}
