use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::thread::JoinHandle;

const SYNC_BYTES: usize = 8 << 20;

/// A file that goes to disk while it is being written, so that the sync before the commit has little left to do.
pub(super) struct EagerFile {
    file: File,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl EagerFile {
    pub fn new(file: File) -> Self {
        Self { file, unsynced: 0, syncing: None }
    }
}

impl Write for EagerFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_BYTES && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.finish()?;
            let file = self.file.try_clone()?;
            (self.unsynced, self.syncing) = (0, Some(std::thread::Builder::new().spawn(move || file.sync_data())?));
        }
        self.file.write(bytes).inspect(|count| self.unsynced += count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl EagerFile {
    /// Puts the bytes in place of those that start so far before the end.
    pub fn overwrite(&mut self, before_end: usize, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::End(-(before_end as i64)))?;
        self.file.write_all(bytes)
    }

    /// Must end the writing: the kernel reports a failed write to one sync only, which may have been this one.
    pub fn finish(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |thread| thread.join().map_err(|_| io::Error::other("the sync failed"))?)
    }
}
