//! Avro container files.

use std::io::{BufRead, BufReader, Read};

use arrow_avro::reader::ReaderBuilder;

use super::feed::Feed;
use super::unpack::Content;
use super::{Result, Stop, unreadable};

fn damaged(error: impl std::fmt::Display) -> Stop {
    unreadable(format!("it is not a whole Avro file: {error}"))
}

pub(super) fn read(content: Content, feed: &mut Feed) -> Result<()> {
    let source = BufReader::with_capacity(256 << 10, content.into_reader());
    let reader = ReaderBuilder::new().with_batch_size(feed.batch_rows(1).min(2048)).build(source).map_err(damaged)?;
    feed.push_batches(reader.schema(), reader.map(|batch| batch.map_err(damaged)))
}
