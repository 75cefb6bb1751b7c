//! A file that stays in its store, of which only the blocks that are read are fetched.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use tokio::runtime::Handle;

use crate::decode::Blob;
use crate::store::{ByteStream, Entry, Result, Store, StoreError};
use crate::sync::lock;

const BLOCK_BYTES: u64 = 128 << 10;
const CACHED_BLOCKS: usize = 256;

pub(super) struct RemoteBlob {
    store: Arc<dyn Store>,
    entry: Entry,
    runtime: Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    blocks: VecDeque<(u64, Bytes)>,
    /// The open download, the block that it gives next, and what has come of that block already.
    open: Option<(ByteStream, u64, BytesMut)>,
    failure: Option<StoreError>,
}

impl RemoteBlob {
    pub fn new(store: Arc<dyn Store>, entry: Entry, runtime: Handle) -> Self {
        Self { store, entry, runtime, state: Mutex::default() }
    }

    /// Also ends the download, which frees its connection.
    pub fn take_failure(&self) -> Option<StoreError> {
        let mut state = lock(&self.state);
        let _inside = self.runtime.enter();
        state.open = None;
        state.failure.take()
    }

    async fn block(&self, state: &mut State, start: u64) -> Result<Bytes> {
        if let Some((_, block)) = state.blocks.iter().find(|(known, _)| *known == start) {
            return Ok(block.clone());
        }
        let (mut stream, mut bytes) = match state.open.take().filter(|(_, next, _)| *next == start) {
            Some((stream, _, bytes)) => (stream, bytes),
            None => (self.store.read(&self.entry, start).await?, BytesMut::new()),
        };
        let length = BLOCK_BYTES.min(self.entry.size - start) as usize;
        while bytes.len() < length {
            bytes.extend_from_slice(
                &stream.try_next().await?.ok_or_else(|| StoreError::Changed(self.entry.path.clone()))?,
            );
        }
        let block = bytes.split_to(length).freeze();
        state.open = Some((stream, start + BLOCK_BYTES, bytes));
        state.blocks.truncate(CACHED_BLOCKS);
        state.blocks.push_front((start, block.clone()));
        Ok(block)
    }
}

impl Blob for RemoteBlob {
    fn size(&self) -> u64 {
        self.entry.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.entry.size {
            return Ok(0);
        }
        let mut state = lock(&self.state);
        match self.runtime.block_on(self.block(&mut state, offset - offset % BLOCK_BYTES)) {
            Ok(block) => block.read_at(buffer, offset % BLOCK_BYTES),
            Err(error) => Err(io::Error::other(state.failure.insert(error).to_string())),
        }
    }
}
