//! Files in the making, where no reader looks.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{FolderSink, STAGING, side_by_side};
use crate::crash;
use crate::sink::load::random_token;
use crate::sink::{Checksum, Format, Mode, Result};
use crate::store::Payload;

/// It is removed when dropped, unless a load record may name it.
pub(in crate::sink) struct StagedFile<'a> {
    sink: &'a FolderSink,
    pub name: String,
    /// In the sink itself if that is on this machine.
    local: PathBuf,
    in_sink: bool,
    durable: bool,
    pub keep: bool,
    /// Once it is durable, in a sink whose files later loads rewrite by row numbers.
    pub checksum: Option<Checksum>,
}

impl<'a> StagedFile<'a> {
    pub fn create(sink: &'a FolderSink, number: u64) -> Result<(Self, File)> {
        let file_name = format!("{number:010}-{}.tmp", random_token());
        let name = format!("{}/{file_name}", sink.folder(STAGING));
        let in_sink = sink.store.local_path(&name);
        let local = in_sink.clone().unwrap_or_else(|| sink.scratch.join(file_name));
        if in_sink.is_some() && !local.parent().is_some_and(Path::is_dir) {
            // The store makes the folders above a file durable.
            sink.runtime.block_on(sink.store.write(&name, Payload::Bytes(bytes::Bytes::new())))?;
        }
        let file = File::create(&local).map_err(|error| sink.write_failed(error))?;
        Ok((Self { sink, name, local, in_sink: in_sink.is_some(), durable: false, keep: false, checksum: None }, file))
    }

    /// Good until the file is made durable.
    pub fn path(&self) -> &Path {
        &self.local
    }

    fn sync(&self, path: &Path) -> Result<()> {
        File::open(path).and_then(|file| file.sync_all()).map_err(|error| self.sink.write_failed(error))
    }

    fn store(&self) -> Result<()> {
        if self.in_sink {
            return self.sync(&self.local);
        }
        Ok(self.sink.runtime.block_on(self.sink.store.write(&self.name, Payload::File(self.local.clone())))?)
    }

    pub fn make_durable<'b>(files: impl IntoIterator<Item = &'b mut Self>) -> Result<()>
    where
        'a: 'b,
    {
        let mut files: Vec<_> = files.into_iter().filter(|file| !file.durable).collect();
        side_by_side(files.iter_mut(), |file| {
            let (options, mut checksum) = (&file.sink.options, None);
            // The hash is taken while the disk or the network is waited for.
            rayon::in_place_scope(|scope| {
                if options.mode == Mode::Append && options.format != Format::Delta {
                    scope.spawn(|_| checksum = Some(Checksum::of(&file.local)));
                }
                file.store()
            })?;
            file.checksum = checksum.transpose()?;
            if !file.in_sink {
                std::fs::remove_file(&file.local)?;
            }
            file.durable = true;
            crash::point("staged a file");
            Ok(())
        })?;
        let local = files.first().filter(|file| file.in_sink);
        local.map_or(Ok(()), |file| file.sync(file.local.parent().unwrap_or(&file.local)))
    }
}

impl Drop for StagedFile<'_> {
    fn drop(&mut self) {
        // What cannot be removed now is swept away after a later commit.
        if !self.keep && self.durable && !self.in_sink {
            let _ = self.sink.runtime.block_on(self.sink.store.delete(&self.name));
        } else if !self.keep {
            let _ = std::fs::remove_file(&self.local);
        }
    }
}
