//! Alerts: what is wrong with a job, what its operators have been told of that, and the telling.

mod book;
mod message;
mod webhook;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use book::{Book, Findings};
pub use message::{Item, Message, Phase};
pub use webhook::{Failure, Webhook, check_url};

use crate::store::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Config,
    Failing,
    Missing,
    Held,
    Drift,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Config, Self::Failing, Self::Missing, Self::Held, Self::Drift];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Slack,
}

/// `[alerts]`: a job's keys over those of `ingestd.toml`.
#[derive(Clone, Debug, PartialEq)]
pub struct AlertOptions {
    pub webhook: Option<Secret>,
    /// `None` goes by the URL.
    pub format: Option<Format>,
    pub on: Vec<Kind>,
    pub failing_after: Duration,
    pub pause: Duration,
}

impl Default for AlertOptions {
    fn default() -> Self {
        let (failing_after, pause) = (Duration::from_secs(120), Duration::from_secs(300));
        Self { webhook: None, format: None, on: Kind::ALL.to_vec(), failing_after, pause }
    }
}

impl AlertOptions {
    pub fn tells(&self, kind: Kind) -> bool {
        self.webhook.is_some() && self.on.contains(&kind)
    }

    pub fn has_webhook_of(&self, other: &Self) -> bool {
        (&self.webhook, self.format) == (&other.webhook, other.format)
    }
}
