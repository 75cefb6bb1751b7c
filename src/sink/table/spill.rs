//! Encoded rows that wait on the local disk for their commit.

use std::fs::File;
use std::os::unix::fs::FileExt;

use bytes::Bytes;

use super::rows::Finisher;
use crate::sink::scratch::Scratch;
use crate::sink::{BadRows, FileKey, Result};

/// Well below the smallest packet limit that a MySQL server has by default.
pub const PIECE_BYTES: usize = 512 << 10;

/// The rows of one delivery.
pub struct SpilledFile {
    pub key: FileKey,
    pub spans: Vec<Span>,
    pub bad_rows: Option<BadRows>,
}

/// One encoded batch in a scratch file.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u64,
    pub length: usize,
}

/// The whole rows of these batches, each of which comes with its value of `_delivery`.
pub fn pieces(
    scratch: &Scratch,
    mut spans: impl Iterator<Item = (Span, i64)>,
    mut finisher: Finisher,
) -> Result<impl Iterator<Item = Result<Bytes>>> {
    let file = scratch.path().map(File::open).transpose()?;
    let (mut batch, mut done, mut delivery) = (Vec::new(), 0, 0);
    Ok(std::iter::from_fn(move || {
        let mut piece = Vec::with_capacity(2 * PIECE_BYTES);
        while piece.len() < PIECE_BYTES {
            if done == batch.len() {
                let Some((span, next)) = spans.next() else { break };
                batch.resize(span.length, 0);
                (done, delivery) = (0, next);
                if let Err(error) = file.as_ref()?.read_exact_at(&mut batch, span.start) {
                    return Some(Err(error.into()));
                }
            }
            let mut rest = &batch[done..];
            finisher.finish(&mut rest, delivery, PIECE_BYTES, &mut piece);
            done = batch.len() - rest.len();
        }
        (!piece.is_empty()).then(|| Ok(piece.into()))
    }))
}
