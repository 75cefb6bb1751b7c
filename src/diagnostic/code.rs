//! The kinds of problem. Scripts rely on their names, which `docs/commands.md` lists and explains.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    // A file cannot be read.
    Damaged,
    Encrypted,
    Signature,
    WrongFormat,
    Encoding,
    Delimiter,
    Header,
    TitleRows,
    SkippedLines,
    Preamble,
    Sheet,
    Trailer,
    Limit,
    // A row is bad.
    Quote,
    FieldCount,
    InvalidJson,
    InvalidXml,
    TypeMismatch,
    TotalRow,
    StrayRow,
    Recipe,
    Check,
    SinkRejected,
    // The columns differ from those that the job knows.
    ColumnMissing,
    ColumnRenamed,
    ColumnChanged,
    ColumnExposed,
    // A file conflicts with what has loaded.
    Changed,
    Duplicate,
    Superseded,
    Checksum,
    Shrunk,
    CannotReplace,
    // A run, or the fetch of a file, fails.
    NotFound,
    Unavailable,
    LoginRefused,
    SecretUnset,
    SecretUnreadable,
    PermissionDenied,
    ReadOnly,
    DiskFull,
    Refused,
    OutputMissing,
    SinkInconsistent,
    Ledger,
    StateFolder,
    Bug,
    // The monitor finds it.
    Config,
    DeliveryMissing,
    NothingMatches,
    ChangeNotLoaded,
    CopyNotLoaded,
    Stalled,
    RowsRejected,
    Webhook,
    Command,
    EventsWaiting,
    /// Also the code of a message that another version of ingestd has stored.
    #[default]
    #[serde(other)]
    Other,
}

impl Code {
    /// Classes an error of the operating system.
    pub fn of_io(error: &io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => Self::DiskFull,
            ErrorKind::ReadOnlyFilesystem => Self::ReadOnly,
            ErrorKind::PermissionDenied => Self::PermissionDenied,
            ErrorKind::NotFound => Self::NotFound,
            _ => Self::Refused,
        }
    }

    /// What to do about an error of the system or the network, which names no remedy of its own.
    pub fn usual_remedy(self) -> &'static str {
        match self {
            Self::DiskFull => "free space on that disk; nothing is lost, and the next poll goes on",
            Self::ReadOnly => "make that folder writable; under systemd, add it to ReadWritePaths=",
            Self::PermissionDenied => "give the user that runs ingestd access to it",
            Self::SecretUnreadable => "put the secret in that file, or correct its path in the config",
            Self::SecretUnset => {
                "set it where ingestd runs; under systemd, in the unit's environment file, which `systemd-run -p \
                 EnvironmentFile=…` passes to a command too"
            }
            Self::NotFound => "check the folder in `url`, and that it is mounted",
            Self::Unavailable => "check that the server is up and can be reached from here",
            Self::StateFolder => "check that the state folder has room and is writable",
            _ => "",
        }
    }
}
