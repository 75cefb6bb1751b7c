//! Bytes to UTF-8, strictly: a byte that does not belong holds the file.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::LazyLock;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use regex::bytes::Regex;

use super::blob::{damaged, read_up_to};
use super::impostor::{Markup, markup};
use super::{ReadOptions, Result, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::quoted;

/// Decodes other encodings. UTF-8 passes through, to be checked in parallel by [`check_utf8`].
pub(super) fn utf8_reader<'a>(
    mut bytes: Box<dyn Read + 'a>,
    encoding: &'static Encoding,
) -> Result<Box<dyn Read + 'a>> {
    let mut head = read_up_to(&mut bytes, 3)?;
    let (encoding, bom_length) = Encoding::for_bom(&head).unwrap_or((encoding, 0));
    let bytes = Cursor::new(head.split_off(bom_length)).chain(bytes);
    if encoding == UTF_8 {
        return Ok(Box::new(bytes));
    }
    let source = BufReader::with_capacity(64 << 10, bytes);
    Ok(Box::new(Transcoder { source, decoder: encoding.new_decoder_without_bom_handling(), state: State::Reading }))
}

/// All of a text, for a format that is read into memory.
pub(super) fn whole_text(bytes: Box<dyn Read>, encoding: &'static Encoding) -> Result<String> {
    let (mut reader, mut text, mut piece) = (utf8_reader(bytes, encoding)?, Vec::new(), vec![0; 64 << 10]);
    loop {
        match reader.read(&mut piece) {
            Ok(0) => break,
            Ok(count) => text.extend_from_slice(&piece[..count]),
            Err(error) => {
                let problem = super::carried_by(&error).map(|problem| problem.at_line(1 + count_lines(&text)));
                return Err(problem.map_or_else(|| damaged(error), Into::into));
            }
        }
    }
    check_utf8(&text, 1)?;
    String::from_utf8(text).map_err(|_| wrong_encoding(UTF_8).into())
}

/// The job's encoding if it has set one, since declarations can lie. Otherwise the one that `head` declares.
pub(super) fn markup_encoding(head: &[u8], options: &ReadOptions) -> Result<&'static Encoding> {
    static DECLARATIONS: LazyLock<[Option<Regex>; 2]> = LazyLock::new(|| {
        [r"^\s*<\?xml[^>]*\sencoding", r"<meta[^>]*\bcharset"]
            .map(|start| Regex::new(&format!(r#"(?i-u){start}\s*=\s*["']?([\w:.-]+)"#)).ok())
    });
    let kinds = if markup(head, UTF_8) == Some(Markup::Html) { 2 } else { 1 };
    let label = DECLARATIONS[..kinds].iter().flatten().find_map(|declaration| declaration.captures(head)?.get(1));
    let Some(label) = label.filter(|_| options.encoding == UTF_8 && Encoding::for_bom(head).is_none()) else {
        return Ok(options.encoding);
    };
    // A declaration that can be read byte by byte is not in UTF-16, whatever it says.
    Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding).ok_or_else(|| {
        let cause = format!("it declares the encoding {}, which is not known", quoted(label.as_bytes()));
        unreadable(Code::Encoding, cause, "set [read] encoding to the one that it is in")
    })
}

enum State {
    Reading,
    Malformed,
    Done,
}

/// Needs room for a few characters in each read.
struct Transcoder<R> {
    source: BufReader<R>,
    decoder: Decoder,
    state: State,
}

impl<R: Read> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.state {
                State::Reading => {}
                State::Done => return Ok(0),
                State::Malformed => {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, wrong_encoding(self.decoder.encoding())));
                }
            }
            let bytes = self.source.fill_buf()?;
            let last = bytes.is_empty();
            let (result, read, written) = self.decoder.decode_to_utf8_without_replacement(bytes, buffer, last);
            self.source.consume(read);
            match result {
                // The good text goes out first, so that the error can name its line.
                DecoderResult::Malformed(..) => self.state = State::Malformed,
                DecoderResult::InputEmpty if last => self.state = State::Done,
                DecoderResult::OutputFull if written == 0 => return Err(io::ErrorKind::WriteZero.into()),
                _ => {}
            }
            if written > 0 {
                return Ok(written);
            }
        }
    }
}

fn wrong_encoding(encoding: &'static Encoding) -> Diagnostic {
    Diagnostic::new(Code::Encoding, format!("the text is not valid {}", encoding.name())).advise(
        "if all the files are like it, set [read] encoding to theirs, such as \"windows-1252\", \"gb18030\" or \
         \"utf-16le\", and otherwise have it sent again like the others",
    )
}

pub(super) fn check_utf8(text: &[u8], first_line: u64) -> Result<()> {
    simdutf8::compat::from_utf8(text)
        .map(drop)
        .map_err(|error| wrong_encoding(UTF_8).at_line(first_line + count_lines(&text[..error.valid_up_to()])).into())
}

/// UTF-16 without a byte order mark is often valid UTF-8, but no real first line has a zero byte.
pub(super) fn check_no_zero_bytes(head: &[u8]) -> Result<()> {
    let first_line = &head[..memchr::memchr(b'\n', head).map_or(head.len(), |end| head.len().min(end + 2))];
    if first_line.contains(&0) {
        return Err(unreadable(
            Code::Encoding,
            "line 1 has zero bytes, so it is not text in this encoding",
            "for UTF-16 set [read] encoding = \"utf-16le\" or \"utf-16be\"",
        ));
    }
    Ok(())
}

/// Line breaks: LF, CRLF or a lone CR.
pub(super) fn count_lines(text: &[u8]) -> u64 {
    let feeds = memchr::memchr_iter(b'\n', text).count() as u64;
    if memchr::memchr(b'\r', text).is_none() {
        return feeds;
    }
    // Sums that fit a byte are what the compiler turns into vector code.
    let lone = |(bytes, next): (&[u8], &[u8])| {
        bytes.iter().zip(next).fold(0u8, |sum, (byte, next)| sum + u8::from((*byte == b'\r') & (*next != b'\n')))
    };
    feeds
        + text.chunks(128).zip(text[1..].chunks(128)).map(lone).map(u64::from).sum::<u64>()
        + u64::from(text.ends_with(b"\r"))
}

/// Old Windows programs end a file with Ctrl-Z.
pub(super) fn is_blank(text: &[u8]) -> bool {
    matches!(text.trim_ascii(), [] | [0x1a])
}

/// The length of the line break that `text` starts with.
#[inline(always)]
pub(super) fn line_break(text: &[u8]) -> usize {
    match text {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}

/// Whether a file's only line is what a failed export leaves, such as `404 Not Found`.
pub(super) fn is_error_message(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line).to_lowercase();
    "error:|server error|denied|not found|forbidden|unauthori|unavailable|timed out|bad gateway|bad request|no data"
        .split('|')
        .any(|words| line.contains(words))
}
