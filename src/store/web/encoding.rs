//! Undoes a `Content-Encoding`, which some servers apply although they are asked not to.

use std::io::{self, BufReader, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use reqwest::Response;
use reqwest::header::CONTENT_ENCODING;

use crate::connect::http::name_of;
use crate::diagnostic::Code;
use crate::store::{Result, StoreError};

/// Servers send these for bytes that are as they were.
const NO_ENCODINGS: [&str; 6] = ["", "identity", "none", "binary", "utf-8", "aws-chunked"];
/// Gzip cannot do better.
const MOST_GROWTH: u64 = 1100;

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Gzip,
    Deflate,
    Zstd,
}

impl Encoding {
    /// `None` if the body is the file at `path` itself, as it is when the header only repeats the name's extension.
    pub fn of(response: &Response, path: &str) -> Result<Option<Self>> {
        let lines = response.headers().get_all(CONTENT_ENCODING).iter();
        let text = Vec::from_iter(lines.map(|line| String::from_utf8_lossy(line.as_bytes()).to_lowercase())).join(",");
        let names = Vec::from_iter(text.split(',').map(str::trim).filter(|name| !NO_ENCODINGS.contains(name)));
        let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase();
        match (&names[..], &*extension) {
            ([], _) | (["gzip" | "x-gzip"], "gz" | "gzip" | "tgz") | (["zstd"], "zst" | "zstd" | "tzst") => Ok(None),
            (["gzip" | "x-gzip"], _) => Ok(Some(Self::Gzip)),
            (["deflate"], _) => Ok(Some(Self::Deflate)),
            (["zstd"], _) => Ok(Some(Self::Zstd)),
            _ => {
                let cause =
                    format!("{} has the Content-Encoding {text:?}, which cannot be undone", name_of(response.url()));
                Err(StoreError::refused(cause).advise("have the server send it as it is, or in gzip"))
            }
        }
    }

    /// Passes the content of a body of `size` bytes to `each`, piece by piece. It blocks.
    pub fn undo(
        self,
        name: &str,
        (body, size): (impl Read, u64),
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let damaged = |error: io::Error| {
            StoreError::refused(format!("{name} is not as its Content-Encoding says: {error}"))
                .advise("have the server mended")
        };
        let body = BufReader::new(body);
        let mut content: Box<dyn Read + '_> = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(body)),
            Self::Deflate => Box::new(ZlibDecoder::new(body)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(body).map_err(damaged)?),
        };
        let (mut buffer, mut total) = (vec![0; 256 << 10], 0);
        while let count @ 1.. = content.read(&mut buffer).map_err(damaged)? {
            total += count as u64;
            if total > size.max(1 << 20).saturating_mul(MOST_GROWTH) {
                let cause = format!("{name} grows more than {MOST_GROWTH} times as it is decoded, which is the limit");
                return Err(StoreError::coded(Code::Limit, cause));
            }
            each(&buffer[..count])?;
        }
        Ok(())
    }
}
