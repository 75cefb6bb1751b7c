//! What is known of a sink's data files, to tell whether they are still as they were written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::Delivery;

/// Load records store this, so its form is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub size: u64,
    /// XXH3-128, in hex.
    pub hash: String,
}

impl Checksum {
    pub fn of(path: &Path) -> io::Result<Self> {
        let (mut file, mut hasher, mut size) = (File::open(path)?, Xxh3::new(), 0);
        let mut buffer = vec![0; file.metadata()?.len().clamp(1, 256 << 10) as usize];
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(Self { size, hash: format!("{:032x}", hasher.digest128()) }),
                count => {
                    hasher.update(&buffer[..count]);
                    size += count as u64;
                }
            }
        }
    }
}

/// A data file as the last load that wrote it has left it.
#[derive(Clone, Debug, Default)]
pub struct Written {
    pub rows: u64,
    pub checksum: Option<Checksum>,
}

/// A data file that the sink should have, and lacks.
#[derive(Clone, Debug)]
pub struct MissingOutput {
    pub path: String,
    /// The ids of the live deliveries that had rows in it.
    pub deliveries: Vec<u64>,
}

/// The output files of one name, of which a partitioned sink has one in each partition.
#[derive(Default)]
pub struct Part {
    pub name: String,
    /// The live ones, in row order.
    pub deliveries: Vec<Delivery>,
    /// By path, also those whose rows have all gone.
    pub files: BTreeMap<String, Written>,
}
