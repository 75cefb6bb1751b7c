//! The ways in which a single file is compressed.

use std::io::{self, BufReader, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use liblzma::bufread::XzDecoder;

use super::BUFFER_BYTES;
use crate::decode::limits;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

/// Unlike a boxed reader, it may go to another thread if its source may.
pub(super) enum Decompressor<R: Read> {
    Gzip(Box<MultiGzDecoder<BufReader<R>>>),
    Zstd(zstd::Decoder<'static, BufReader<R>>),
    Bzip2(MultiBzDecoder<BufReader<R>>),
    Xz(XzDecoder<BufReader<R>>),
}

impl Codec {
    pub fn of(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            _ => return None,
        })
    }

    pub fn reader<R: Read>(self, packed: R) -> io::Result<Decompressor<R>> {
        let packed = BufReader::with_capacity(BUFFER_BYTES, packed);
        Ok(match self {
            Self::Gzip => Decompressor::Gzip(Box::new(MultiGzDecoder::new(packed))),
            Self::Zstd => Decompressor::Zstd(zstd::Decoder::with_buffer(packed)?),
            Self::Bzip2 => Decompressor::Bzip2(MultiBzDecoder::new(packed)),
            Self::Xz => {
                let stream =
                    liblzma::stream::Stream::new_stream_decoder(limits::IN_MEMORY_BYTES, liblzma::stream::CONCATENATED);
                Decompressor::Xz(XzDecoder::new_stream(packed, stream?))
            }
        })
    }
}

impl<R: Read> Read for Decompressor<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gzip(reader) => reader.read(buffer),
            Self::Zstd(reader) => reader.read(buffer),
            Self::Bzip2(reader) => reader.read(buffer),
            Self::Xz(reader) => reader.read(buffer),
        }
    }
}
