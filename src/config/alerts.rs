//! `[alerts]`, in `ingestd.toml` and in a job.

use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::keys::table;
use super::section::Section;
use super::{endpoint, shapes, units};
use crate::diagnostic::{Code, Diagnostic};
use crate::store::Secret;

table! {
    /// [Monitoring](monitoring.md#alerts) shows the messages. A job's keys come before those of `ingestd.toml`.
    AlertKeys "`[alerts]`" {
        /// The URL that alerts are posted to.
        WEBHOOK: shapes::Secret = Optional,
        /// The shape of the messages.
        FORMAT: WebhookFormat = Otherwise("`\"slack\"` for `hooks.slack.com`, else `\"json\"`"),
        /// The kinds to send, of `"missing"`, `"held"`, `"drift"`, `"failing"`, `"events"` and `"config"`. `[]` sends none.
        ON: Vec<AlertKind> = Otherwise("All"),
        /// How long a job under `serve` must keep failing before that is sent. A refused login is sent at once.
        FAILING_AFTER: shapes::Duration = Otherwise("`\"2m\"`"),
        /// The least time between two alerts of one job and kind. What comes up meanwhile goes into the next.
        PAUSE: shapes::Duration = Otherwise("`\"5m\"`"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Kind")]
pub enum AlertKind {
    Config,
    Failing,
    Missing,
    Held,
    Drift,
    Events,
}

impl AlertKind {
    pub const ALL: [Self; 6] = [Self::Config, Self::Failing, Self::Missing, Self::Held, Self::Drift, Self::Events];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Format")]
pub enum WebhookFormat {
    Json,
    Slack,
}

/// `[alerts]`: a job's keys over those of `ingestd.toml`.
#[derive(Clone, Debug, PartialEq)]
pub struct AlertOptions {
    pub webhook: Option<Secret>,
    /// `None` goes by the URL.
    pub format: Option<WebhookFormat>,
    pub on: Vec<AlertKind>,
    pub failing_after: Duration,
    pub pause: Duration,
}

impl Default for AlertOptions {
    fn default() -> Self {
        let (failing_after, pause) = (Duration::from_secs(120), Duration::from_secs(300));
        Self { webhook: None, format: None, on: AlertKind::ALL.to_vec(), failing_after, pause }
    }
}

impl AlertOptions {
    /// Whether alerts of this kind go to a webhook.
    pub fn sends(&self, kind: AlertKind) -> bool {
        self.webhook.is_some() && self.on.contains(&kind)
    }

    pub fn has_webhook_of(&self, other: &Self) -> bool {
        (&self.webhook, self.format) == (&other.webhook, other.format)
    }
}

pub fn webhook_url(text: &str) -> Result<Url, Diagnostic> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let remedy = "give one that starts with https:// or http://";
    url.ok_or_else(|| Diagnostic::new(Code::Webhook, "the webhook is not a URL").advise(remedy))
}

pub(super) fn webhook(value: toml::Value, base: &Path) -> Result<Secret, String> {
    match endpoint::secret(value, base)? {
        Secret::Literal(url) => webhook_url(&url).map(|_| Secret::Literal(url)).map_err(|why| why.to_string()),
        reference => Ok(reference),
    }
}

pub(super) fn read(section: &mut Section, shared: &AlertOptions) -> AlertOptions {
    let webhook = section.parse_path(AlertKeys::WEBHOOK, webhook);
    AlertOptions {
        // Another webhook need not be of the same service.
        format: section.get(AlertKeys::FORMAT).or(shared.format.filter(|_| webhook.is_none())),
        webhook: webhook.or_else(|| shared.webhook.clone()),
        on: section.get(AlertKeys::ON).unwrap_or_else(|| shared.on.clone()),
        failing_after: section.parse(AlertKeys::FAILING_AFTER, units::duration).unwrap_or(shared.failing_after),
        pause: section.parse(AlertKeys::PAUSE, units::duration).unwrap_or(shared.pause),
    }
}
