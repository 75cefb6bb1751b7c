//! Calls a webhook. Its URL is a secret, so no error has any part of it.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, StatusCode, redirect};
use url::Url;

use super::message::for_slack;
use super::{Format, Message};
use crate::store::Secret;

/// Slack takes about one call a second, so a backlog goes in few of them.
const MESSAGES_IN_A_SLACK_CALL: u32 = 20;

pub struct Webhook {
    url: Url,
    format: Format,
    client: Client,
}

#[derive(Debug)]
pub struct Failure {
    pub reason: String,
    /// How long the server asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, retry_after: None }
    }
}

pub fn check_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "the webhook is not a URL; give one that starts with https:// or http://".into())
}

impl Webhook {
    pub const TIMEOUT: Duration = Duration::from_secs(10);

    pub fn open(secret: &Secret, format: Option<Format>) -> Result<Self, Failure> {
        let url = check_url(&secret.reveal().map_err(|error| error.to_string())?)?;
        let format =
            format.unwrap_or(if url.host_str() == Some("hooks.slack.com") { Format::Slack } else { Format::Json });
        // A redirect would turn the POST into a GET, whose success means nothing.
        let client = Client::builder().timeout(Self::TIMEOUT).redirect(redirect::Policy::none());
        let client = client.user_agent(concat!("ingestd/", env!("CARGO_PKG_VERSION"))).build().map_err(explain)?;
        Ok(Self { url, format, client })
    }

    pub fn messages_at_once(&self) -> u32 {
        if self.format == Format::Slack { MESSAGES_IN_A_SLACK_CALL } else { 1 }
    }

    pub async fn send(&self, messages: &[Message]) -> Result<(), Failure> {
        match self.format {
            Format::Slack => self.post(for_slack(messages)).await,
            Format::Json => {
                for message in messages {
                    self.post(serde_json::json!(message)).await?;
                }
                Ok(())
            }
        }
    }

    async fn post(&self, body: serde_json::Value) -> Result<(), Failure> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let response = request.body(body.to_string()).send().await.map_err(explain)?;
        let remedy = match response.status() {
            status if status.is_success() => return Ok(()),
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => "; check [alerts] format",
            StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => "",
            status if status.is_server_error() => "",
            _ => "; check [alerts] webhook",
        };
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let reason = format!("the webhook answered {}{remedy}", response.status());
        Err(Failure { reason, retry_after: seconds.map(Duration::from_secs) })
    }
}

/// A certificate's error names the host, which for some services is the secret.
fn explain(error: reqwest::Error) -> Failure {
    let (host, error) = (error.url().and_then(Url::host_str).map(str::to_owned), error.without_url());
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let cause = host.map_or(cause.clone(), |host| cause.replace(&host, "its host"));
    if error.is_timeout() {
        format!("the webhook did not answer within {} seconds", Webhook::TIMEOUT.as_secs()).into()
    } else {
        format!("the webhook cannot be reached: {cause}").into()
    }
}
