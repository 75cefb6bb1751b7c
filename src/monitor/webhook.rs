//! Calls a webhook. Its URL is a secret, so no error has any part of it.

use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect};
use url::Url;

use super::message::{Message, for_slack};
use crate::config::{WebhookFormat, webhook_url};
use crate::diagnostic::{Code, Diagnostic};
use crate::store::Secret;

/// Slack takes about one call a second, so a backlog goes in few of them.
const MESSAGES_IN_A_SLACK_CALL: u32 = 20;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Webhook {
    url: Url,
    format: WebhookFormat,
    caller: Caller,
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

/// Failures in a row, each of which doubles the wait for the next attempt.
pub struct Outage {
    pub reason: Diagnostic,
    wait: Duration,
    retry_at: Instant,
}

impl Outage {
    pub fn after(before: Option<Self>, Failure { reason, retry_after }: Failure, slowest: Duration) -> Self {
        let wait = before.map_or(FIRST_RETRY, |before| (before.wait * 2).min(slowest));
        Self {
            reason,
            wait,
            retry_at: Instant::now() + retry_after.unwrap_or_default().clamp(wait, LONGEST_RETRY_AFTER),
        }
    }

    pub fn may_try(&self) -> bool {
        self.retry_at <= Instant::now()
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
        Ok(Self { url, format, caller: Caller::new(Self::TIMEOUT, HeaderMap::new())? })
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
        let remedy = |status| match status {
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => "check [alerts] format",
            _ => "check [alerts] webhook",
        };
        accepted(self.caller.send(self.caller.post(&self.url, &body)).await?, remedy).map(drop)
    }
}

/// Makes the calls for alerts and for events.
pub struct Caller {
    client: Client,
    timeout: Duration,
}

impl Caller {
    pub fn new(timeout: Duration, headers: HeaderMap) -> Result<Self, Failure> {
        // A redirect would take the secrets elsewhere, and turn the POST into a GET, whose success means nothing.
        let client = Client::builder().timeout(timeout).redirect(redirect::Policy::none());
        let client = client.user_agent(concat!("ingestd/", env!("CARGO_PKG_VERSION"))).default_headers(headers);
        Ok(Self { client: client.build().map_err(|error| explain(error, timeout))?, timeout })
    }

    pub fn post(&self, url: &Url, body: &serde_json::Value) -> RequestBuilder {
        self.client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body.to_string())
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        request.send().await.map_err(|error| explain(error, self.timeout))
    }
}

/// Fails unless the status is 2xx. `remedy` is for a refusal that waiting will not end.
pub fn accepted(response: Response, remedy: fn(StatusCode) -> &'static str) -> Result<Response, Failure> {
    let remedy = match response.status() {
        status if status.is_success() => return Ok(response),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => "",
        status if status.is_server_error() => "",
        status => remedy(status),
    };
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let reason = Diagnostic::new(Code::Webhook, format!("the webhook answered {}", response.status())).advise(remedy);
    Err(Failure { reason, retry_after: seconds.map(Duration::from_secs) })
}

/// Words the error without the host, which a certificate's error names and which for some services is the secret.
fn explain(error: reqwest::Error, timeout: Duration) -> Failure {
    let (host, error) = (error.url().and_then(Url::host_str).map(str::to_owned), error.without_url());
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let cause = host.map_or(cause.clone(), |host| cause.replace(&host, "its host"));
    let cause = match error.is_timeout() {
        true => format!("the webhook did not answer within {} seconds", timeout.as_secs_f64()),
        false => format!("the webhook cannot be reached: {cause}"),
    };
    Diagnostic::new(Code::Webhook, cause).into()
}
