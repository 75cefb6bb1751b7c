//! Unpacks a compressed file while it waits for its turn, since no more than one core can work on each.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::Content;
use super::codec::Codec;
use crate::decode::blob::{Blob, BlobReader, FileBlob, Stream};
use crate::sync::lock;

const STEP_BYTES: u64 = 256 << 10;

/// The packed file. Dropping it ends the work.
pub struct HeadStart {
    packed: Arc<dyn Blob>,
    must_stop: Arc<AtomicBool>,
    thread: Mutex<Option<JoinHandle<Option<Stream>>>>,
}

impl HeadStart {
    /// Unpacks up to `most_bytes` into a nameless file, on a thread of its own.
    pub fn new(packed: Arc<dyn Blob>, scratch: &Path, most_bytes: u64) -> io::Result<Self> {
        let (must_stop, file) = (Arc::<AtomicBool>::default(), tempfile::tempfile_in(scratch)?);
        let (blob, stop) = (packed.clone(), must_stop.clone());
        let work = move || unpack(blob, file, |size| size < most_bytes && !stop.load(Ordering::Relaxed));
        Ok(Self { packed, must_stop, thread: Mutex::new(Some(std::thread::Builder::new().spawn(work)?)) })
    }
}

impl Blob for HeadStart {
    fn size(&self) -> u64 {
        self.packed.size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.packed.read_at(buffer, offset)
    }

    /// After any failure the reader starts afresh, and meets the fault itself.
    fn take_unpacked(&self) -> Option<Stream> {
        self.must_stop.store(true, Ordering::Relaxed);
        lock(&self.thread).take()?.join().ok()?
    }
}

impl Drop for HeadStart {
    fn drop(&mut self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }
}

fn unpack(blob: Arc<dyn Blob>, mut file: File, goes_on: impl Fn(u64) -> bool) -> Option<Stream> {
    let (head, _) = Content::Blob(blob.clone()).peek().ok()?;
    let mut rest: Stream = Box::new(Codec::of(&head)?.reader(BlobReader::new(blob, 0)).ok()?);
    let (mut size, mut step) = (0, Vec::new());
    while goes_on(size) {
        step.clear();
        if rest.by_ref().take(STEP_BYTES).read_to_end(&mut step).ok()? == 0 {
            rest = Box::new(io::empty());
            break;
        }
        file.write_all(&step).ok()?;
        size += step.len() as u64;
    }
    Some(Box::new(BlobReader::new(Arc::new(FileBlob { file, size }), 0).chain(rest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_content_is_whole_wherever_the_head_start_ends() {
        let plain = Vec::from_iter((0..1_000_000u32).map(|number| (number % 251) as u8));
        let packed = bytes::Bytes::from(zstd::encode_all(&plain[..], 1).unwrap());
        for most in [0, 1, 600_000, u64::MAX] {
            let mut read = Vec::new();
            let stream = unpack(Arc::new(packed.clone()), tempfile::tempfile().unwrap(), |size| size < most);
            stream.unwrap().read_to_end(&mut read).unwrap();
            assert!(read == plain, "{most}");
        }
        let cut = Arc::new(packed.slice(..packed.len() - 9));
        assert!(unpack(cut, tempfile::tempfile().unwrap(), |_| true).is_none());
    }
}
