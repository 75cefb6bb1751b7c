//! Calls a webhook. Its URL is a secret, so no error has any part of it.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, StatusCode, redirect};
use url::Url;

use super::message::{Message, for_slack};
use crate::config::{WebhookFormat, webhook_url};
use crate::diagnostic::{Code, Diagnostic};
use crate::store::Secret;

/// Slack takes about one call a second, so a backlog goes in few of them.
const MESSAGES_IN_A_SLACK_CALL: u32 = 20;

pub struct Webhook {
    url: Url,
    format: WebhookFormat,
    client: Client,
}

#[derive(Debug)]
pub struct Failure {
    pub reason: Diagnostic,
    /// How long the server asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl From<Diagnostic> for Failure {
    fn from(reason: Diagnostic) -> Self {
        Self { reason, retry_after: None }
    }
}

impl Webhook {
    pub const TIMEOUT: Duration = Duration::from_secs(10);

    pub fn open(secret: &Secret, format: Option<WebhookFormat>) -> Result<Self, Failure> {
        let url = webhook_url(&secret.reveal().map_err(|error| error.diagnostic())?)?;
        let format = format.unwrap_or(if url.host_str() == Some("hooks.slack.com") {
            WebhookFormat::Slack
        } else {
            WebhookFormat::Json
        });
        // A redirect would turn the POST into a GET, whose success means nothing.
        let client = Client::builder().timeout(Self::TIMEOUT).redirect(redirect::Policy::none());
        let client = client.user_agent(concat!("ingestd/", env!("CARGO_PKG_VERSION"))).build().map_err(explain)?;
        Ok(Self { url, format, client })
    }

    pub fn messages_at_once(&self) -> u32 {
        if self.format == WebhookFormat::Slack { MESSAGES_IN_A_SLACK_CALL } else { 1 }
    }

    pub async fn send(&self, messages: &[Message]) -> Result<(), Failure> {
        match self.format {
            WebhookFormat::Slack => self.post(for_slack(messages)).await,
            WebhookFormat::Json => {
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
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => "check [alerts] format",
            StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => "",
            status if status.is_server_error() => "",
            _ => "check [alerts] webhook",
        };
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let reason =
            Diagnostic::new(Code::Webhook, format!("the webhook answered {}", response.status())).advise(remedy);
        Err(Failure { reason, retry_after: seconds.map(Duration::from_secs) })
    }
}

/// Words the error without the host, which a certificate's error names and which for some services is the secret.
fn explain(error: reqwest::Error) -> Failure {
    let (host, error) = (error.url().and_then(Url::host_str).map(str::to_owned), error.without_url());
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let cause = host.map_or(cause.clone(), |host| cause.replace(&host, "its host"));
    let cause = match error.is_timeout() {
        true => format!("the webhook did not answer within {} seconds", Webhook::TIMEOUT.as_secs()),
        false => format!("the webhook cannot be reached: {cause}"),
    };
    Diagnostic::new(Code::Webhook, cause).into()
}
