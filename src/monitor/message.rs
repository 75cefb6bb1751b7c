//! One message, as plain JSON and in Slack's shape.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::causes::Cause;
use crate::config::AlertKind;
use crate::diagnostic::Code;
use crate::values::counted;

const MOST_ITEMS: usize = 10;
const MOST_CHARACTERS: usize = 1000;
const MOST_IN_A_SUMMARY: usize = 150;
/// Slack refuses a section of more than 3,000 characters.
const MOST_IN_A_SECTION: usize = 2900;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Firing,
    Resolved,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub subject: String,
    pub detail: String,
    /// Only while it is firing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// The detail without its remedy, for the summary.
    #[serde(skip)]
    cause: String,
}

impl Item {
    pub fn plain(subject: String, detail: String) -> Self {
        Self { subject, detail, code: None, cause: String::new() }
    }

    pub fn of(subject: &str, cause: Cause) -> Self {
        Self { subject: subject.to_owned(), detail: cause.to_string(), code: Some(cause.code), cause: cause.cause }
    }
}

/// The body of a plain webhook call, and what the ledger queues.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// The same in each attempt to send it.
    pub id: String,
    pub at: Timestamp,
    pub job: String,
    pub kind: AlertKind,
    pub state: Phase,
    pub summary: String,
    /// How many things it is about. `items` has the first of them.
    pub count: usize,
    /// How many of its kind are wrong now.
    pub open: usize,
    pub items: Vec<Item>,
}

impl Message {
    pub fn new(job: &str, kind: AlertKind, state: Phase, mut items: Vec<Item>, open: usize, at: Timestamp) -> Self {
        let count = items.len();
        let what = match (kind, state) {
            (AlertKind::Config, Phase::Firing) => "the config is broken".into(),
            (AlertKind::Config, Phase::Resolved) => "the config is no longer broken".into(),
            (AlertKind::Failing, Phase::Firing) => {
                let cause = items.first().map_or("", |item| &item.cause);
                format!("failing: {}", fitted(cause.chars().map(String::from), MOST_IN_A_SUMMARY))
            }
            (AlertKind::Failing, Phase::Resolved) => "no longer failing".into(),
            (AlertKind::Missing, Phase::Firing) => format!("{} missed", counted(count, "deadline")),
            (AlertKind::Missing, Phase::Resolved) => format!("{} closed", counted(count, "missed deadline")),
            (AlertKind::Held, Phase::Firing) => format!("{} held", counted(count, "file")),
            (AlertKind::Held, Phase::Resolved) => format!("{} no longer held", counted(count, "file")),
            (AlertKind::Drift, Phase::Firing) => "the columns have changed".into(),
            (AlertKind::Drift, Phase::Resolved) => "the columns are steady again".into(),
            (AlertKind::Events, Phase::Firing) => "events cannot be delivered".into(),
            (AlertKind::Events, Phase::Resolved) => "events are delivered again".into(),
        };
        let rest = match state {
            Phase::Firing if open > count => format!(" ({open} in all)"),
            Phase::Resolved if open > 0 => format!(" ({open} still open)"),
            _ => String::new(),
        };
        items.truncate(MOST_ITEMS);
        for text in items.iter_mut().flat_map(|item| [&mut item.subject, &mut item.detail]) {
            *text = fitted(text.chars().map(String::from), MOST_CHARACTERS);
        }
        let (id, summary) = (uuid::Uuid::new_v4().to_string(), format!("{job}: {what}{rest}"));
        Self { id, at, job: job.to_owned(), kind, state, summary, count, open, items }
    }

    fn lines(&self) -> Vec<String> {
        let mark = if self.state == Phase::Firing { "🔴" } else { "🟢" };
        let items = self.items.iter().map(|item| match (item.subject.as_str(), item.detail.as_str()) {
            ("", text) | (text, "") => format!("• {text}"),
            (subject, detail) => format!("• {subject}: {detail}"),
        });
        let more = (self.count > self.items.len()).then(|| format!("and {} more", self.count - self.items.len()));
        [format!("{mark} {}", self.summary)].into_iter().chain(items).chain(more).collect()
    }
}

/// Joins as many pieces as fit in `most` characters. It cuts between pieces, so that an escape stays whole.
fn fitted(pieces: impl Iterator<Item = String>, most: usize) -> String {
    let (mut text, mut length) = (String::new(), 0);
    for piece in pieces {
        length += piece.encode_utf16().count();
        if length > most {
            return text + "…";
        }
        text += &piece;
    }
    text
}

/// Slack reads mentions and links between `<` and `>`. A line break could pass a name off as a line of ours.
fn slack_text(lines: &[String]) -> String {
    let escaped = |letter| match letter {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        letter if char::is_control(letter) => " ".into(),
        letter => String::from(letter),
    };
    let pieces = lines.iter().flat_map(|line| line.chars().map(escaped).chain(["\n".into()]));
    fitted(pieces, MOST_IN_A_SECTION).trim_end().to_owned()
}

/// A section for each message. Nothing is sent as markup.
pub(super) fn for_slack(messages: &[Message]) -> Value {
    let section = |message: &Message| {
        let text = json!({ "type": "plain_text", "text": slack_text(&message.lines()), "emoji": false });
        json!({ "type": "section", "text": text })
    };
    json!({
        "text": slack_text(&messages.iter().flat_map(Message::lines).collect::<Vec<_>>()),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": messages.iter().map(section).collect::<Vec<_>>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_in_slack_and_fit_its_limit() {
        let item = Item::plain("<!channel>\n*a*&.csv".into(), "<".repeat(5000));
        let message = Message::new("<@U1>", AlertKind::Held, Phase::Firing, vec![item; 50], 50, Timestamp::UNIX_EPOCH);
        let body = for_slack(&[message]);
        assert!(!body.to_string().contains(['<', '>']));
        let text = &body["blocks"][0]["text"];
        assert_eq!((&text["type"], &body["mrkdwn"]), (&"plain_text".into(), &false.into()));
        let text = text["text"].as_str().unwrap();
        assert!(text.contains("• &lt;!channel&gt; *a*&amp;.csv: ") && text.ends_with("&lt;…"), "{text}");
        assert!(text.chars().count() <= 3000);
    }
}
