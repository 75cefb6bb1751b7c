//! Each thing that is wrong, with what to do about it.

use serde::Serialize;

use crate::alerts::Kind;

/// For errors of the system or the network, which name no remedy of their own.
const REMEDIES: [(&[&str], &str); 6] = [
    (
        &["no space left", "disk is full", "quota exceeded", "file too large", "insufficient storage"],
        "free space on that disk; nothing is lost, and the next poll goes on",
    ),
    (&["read-only file system"], "make that folder writable; under systemd, add it to ReadWritePaths="),
    (&["permission denied", "access denied"], "give the user that runs ingestd access to it"),
    (&["environment variable"], "set it where ingestd runs; under systemd, in the unit's environment file"),
    (&["does not exist"], "check the folder in `url`, and that it is mounted"),
    (
        &["connect", "timed out", "resolve", "lookup", "unreachable"],
        "check that the server is up and can be reached from here; the job keeps trying",
    ),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Cause {
    /// An alert's kind, or `stalled`, `state` or `webhook`.
    pub kind: &'static str,
    pub cause: String,
    pub remedy: String,
}

impl Cause {
    /// A message's own remedy follows its first `; `.
    pub(super) fn new(kind: &'static str, subject: &str, message: &str, otherwise: &str) -> Self {
        let lower = message.to_lowercase();
        let usual = REMEDIES.iter().find(|(signs, _)| signs.iter().any(|sign| lower.contains(sign)));
        let usual = usual.filter(|_| matches!(kind, "failing" | "state")).map_or(otherwise, |(_, remedy)| remedy);
        let (cause, remedy) = message.split_once("; ").unwrap_or((message, usual));
        let cause = if subject.is_empty() { cause.to_owned() } else { format!("{subject}: {cause}") };
        Self { kind, cause, remedy: remedy.to_owned() }
    }

    /// `file` is the job's, for the commands in the remedy.
    pub(super) fn of(kind: Kind, subject: &str, detail: &str, file: &str) -> Self {
        match kind {
            Kind::Config => Self::new("config", "", detail, &format!("`ingestd check {file}` shows every problem")),
            Kind::Failing => Self::new(
                "failing",
                "",
                detail,
                &format!("`ingestd check --connect {file}` tries the source and the sink"),
            ),
            Kind::Missing => Self {
                kind: "missing",
                cause: format!("the delivery due {subject} is missing: {detail}"),
                remedy: format!(
                    "ask the sender, after a look at `ingestd files {file}`; if none is coming, add the day to [expect] except_dates"
                ),
            },
            Kind::Held => {
                let held = Self::new("held", &format!("{subject} is held"), detail, "have it sent again");
                Self { remedy: format!("{}. `ingestd skip {file} FILE` dismisses a file", held.remedy), ..held }
            }
            Kind::Drift => Self {
                kind: "drift",
                cause: format!("the columns changed: {subject}"),
                remedy: "the rows have loaded; check that the sink's readers cope".into(),
            },
        }
    }
}

/// A failure in one line, for an alert.
pub(super) fn with_remedy(error: &str, file: &str) -> String {
    let Cause { cause, remedy, .. } = Cause::of(Kind::Failing, "", error, file);
    format!("{cause}; {remedy}")
}
