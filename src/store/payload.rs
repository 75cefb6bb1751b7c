//! Content to write, cut into pieces so that memory stays flat.

use bytes::{BufMut, Bytes, BytesMut};
use futures::{StreamExt, stream};
use tokio::io::AsyncReadExt;

use super::{ByteStream, Payload, Result, StoreError};

const SMALLEST_PART: u64 = 8 << 20;
/// The limit of S3 and GCS. Azure's is higher.
const MOST_PARTS: u64 = 10_000;

/// The size of the parts in which an object store takes a file of `size` bytes.
pub fn part_size(size: u64) -> usize {
    SMALLEST_PART.max(size.div_ceil(MOST_PARTS)) as usize
}

impl Payload {
    /// The size, and the content in pieces. All but the last are as long as `piece_size` asks, given the size.
    pub(super) async fn pieces(&self, piece_size: impl FnOnce(u64) -> usize) -> Result<(u64, ByteStream)> {
        let path = match self {
            Self::File(path) => path.clone(),
            Self::Bytes(bytes) => {
                let (bytes, size) = (bytes.clone(), bytes.len());
                let step = piece_size(size as u64);
                let pieces = (0..size).step_by(step).map(move |start| Ok(bytes.slice(start..size.min(start + step))));
                return Ok((size as u64, stream::iter(pieces).boxed()));
            }
        };
        // Never `NotFound`, which would be taken to be about the store.
        let unreadable = {
            let path = path.clone();
            move |error| StoreError::refused(format!("cannot read {}: {error}", path.display()))
        };
        let file = tokio::fs::File::open(&path).await.map_err(&unreadable)?;
        let size = file.metadata().await.map_err(&unreadable)?.len();
        let step = piece_size(size) as u64;
        let pieces = stream::try_unfold((file, size), move |(mut file, left)| async move {
            let length = left.min(step) as usize;
            let mut piece = BytesMut::with_capacity(length).limit(length);
            while piece.has_remaining_mut() {
                if file.read_buf(&mut piece).await? == 0 {
                    return Err(std::io::ErrorKind::UnexpectedEof.into());
                }
            }
            Ok((length > 0).then(|| (Bytes::from(piece.into_inner()), (file, left - length as u64))))
        });
        Ok((size, pieces.map(move |piece| piece.map_err(&unreadable)).boxed()))
    }
}
