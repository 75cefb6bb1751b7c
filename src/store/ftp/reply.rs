//! What a server answers, and what kind of error that is.

use std::fmt;
use std::io::ErrorKind;

use encoding_rs::Encoding;
use jiff::civil::DateTime;
use suppaftp::FtpError;

use super::listing::parse_exact_time;
use crate::diagnostic::Code;
use crate::store::{Result, StoreError};

pub struct Reply {
    pub code: u16,
    pub text: String,
    /// A path that the text may repeat, and whose words are not the server's.
    path: String,
}

impl Reply {
    pub fn parse(body: &[u8], encoding: &'static Encoding) -> Self {
        let text = encoding.decode_without_bom_handling(body).0.trim_end().to_owned();
        let code = text.lines().last().and_then(|line| line.get(..3)?.parse().ok()).unwrap_or_default();
        Self { code, text, path: String::new() }
    }

    pub fn about(self, path: &str) -> Self {
        Self { path: path.to_owned(), ..self }
    }

    /// Whether it announces a transfer.
    pub fn is_opening(&self) -> bool {
        matches!(self.code, 125 | 150)
    }

    /// Whether it ends a transfer well.
    pub fn is_closing(&self) -> bool {
        matches!(self.code, 226 | 250)
    }

    pub fn is_done(&self) -> bool {
        self.code / 100 == 2
    }

    pub fn is_unknown_command(&self) -> bool {
        matches!(self.code, 500 | 502 | 504)
    }

    /// What follows the code.
    fn value(&self) -> &str {
        self.text.get(4..).unwrap_or_default().trim()
    }

    pub fn size(&self) -> Option<u64> {
        self.value().parse().ok().filter(|_| self.is_done())
    }

    pub fn exact_time(&self) -> Option<DateTime> {
        parse_exact_time(self.value()).filter(|_| self.is_done())
    }

    /// From `227 Text h,h,h,h,p,p`, in parentheses or not, or `229 Text (|||port|)` with any delimiter.
    pub fn port(&self) -> Option<u16> {
        match self.code {
            227 => {
                let text = self.text.replace(", ", ",");
                let mut runs = text.rsplit(|c: char| !c.is_ascii_digit() && c != ',');
                let mut numbers = runs.find(|run| run.split(',').count() == 6)?.rsplit(',').map(|it| it.parse().ok());
                Some(u16::from_le_bytes([numbers.next()??, numbers.next()??]))
            }
            229 => {
                let inner = self.text.rsplit_once('(')?.1.split_once(')')?.0;
                inner.trim_matches(inner.chars().next()?).parse().ok()
            }
            _ => None,
        }
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        let text = self.text.replace(&self.path, "").to_lowercase();
        phrases.iter().any(|phrase| text.contains(phrase))
    }

    pub fn done(self, name: &str) -> Result<Self> {
        if self.is_done() { Ok(self) } else { Err(self.error(name)) }
    }

    pub fn error(&self, name: &str) -> StoreError {
        let message = format!("{name}: the server answered {self}");
        match self.code {
            452 | 552 => StoreError::coded(Code::DiskFull, message),
            // 522 is a TLS session that was not resumed, which a new login mends.
            400..500 | 522 => StoreError::unavailable(message),
            _ => StoreError::refused(message),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text)
    }
}

pub fn classify(error: FtpError, name: &str) -> StoreError {
    match error {
        FtpError::UnexpectedResponse(response) => Reply::parse(&response.body, encoding_rs::UTF_8).error(name),
        FtpError::SecureError(reason) if reason.contains("certificate") => {
            StoreError::refused(format!("{name}: {reason}"))
                .advise("to trust this server, set `ca_file` to its certificate or that of its authority")
        }
        FtpError::SecureError(reason) if reason.contains("corrupt message") => {
            StoreError::refused(format!("{name} did not answer in TLS: {reason}")).advise("check the port and `tls`")
        }
        FtpError::ConnectionError(error) if error.kind() == ErrorKind::InvalidInput => {
            StoreError::refused(format!("{name}: {error}"))
        }
        FtpError::ConnectionError(error) => StoreError::unavailable(format!("{name}: the connection failed: {error}")),
        other => StoreError::unavailable(format!("{name}: {other}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_ports() {
        for (text, port) in [
            ("227 Entering Passive Mode (10,0,0,1,4,1).", Some(1025)),
            ("229 Entering Extended Passive Mode (|||6446|)", Some(6446)),
            ("227 Entering passive mode 10,0,0,1,4,1", Some(1025)),
            ("227 =10, 0, 0, 1, 4, 1", Some(1025)),
            ("229 Extended (!!!6446!)", Some(6446)),
            ("227 Entering Passive Mode (10,0,0,1,256,1)", None),
            ("425 Not (10,0,0,1,4,1)", None),
        ] {
            assert_eq!(Reply::parse(text.as_bytes(), encoding_rs::UTF_8).port(), port, "{text}");
        }
    }
}
