//! Posts an event to the webhook of `[on_load]`: as it is, or to Airflow as a request for a DAG run.

use std::sync::LazyLock;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use regex::Regex;
use reqwest::StatusCode;
use serde_json::{Value, json};
use url::Url;

use super::webhook::{Caller, Failure, accepted};
use crate::config::{EventWebhook, webhook_url};
use crate::connect::http;
use crate::diagnostic::{Code, Diagnostic};
use crate::store::Secret;

/// With the path that Airflow is served under, and the version of its API.
static DAG_RUNS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^(.*)/api/v([12])/dags/[^/]+/dagRuns$").expect("the pattern is valid"));

#[derive(Debug, PartialEq)]
enum Api {
    Plain,
    Airflow2,
    /// It takes no basic authentication, and its tokens expire, so each call logs in for one.
    Airflow3 {
        token_url: Url,
    },
}

impl Api {
    fn of(url: &Url) -> Self {
        match DAG_RUNS.captures(url.path()).map(|found| found.extract().1) {
            None => Self::Plain,
            Some([_, "1"]) => Self::Airflow2,
            Some([base, _]) => {
                let mut token_url = url.clone();
                token_url.set_path(&format!("{base}/auth/token"));
                Self::Airflow3 { token_url }
            }
        }
    }

    fn body(&self, event: &Value) -> Value {
        match self {
            Self::Plain => event.clone(),
            Self::Airflow2 => json!({ "dag_run_id": event["id"], "conf": event }),
            // The key is required. A date would allow only one run with that date.
            Self::Airflow3 { .. } => json!({ "dag_run_id": event["id"], "logical_date": null, "conf": event }),
        }
    }
}

pub(super) async fn post(webhook: &EventWebhook, event: &Value, timeout: Duration) -> Result<(), Failure> {
    let mut url = webhook_url(&reveal(&webhook.url)?)?;
    let login = take_login(webhook, &mut url)?;
    let (caller, api) =
        (Caller::new(timeout, http::revealed(&webhook.headers).map_err(|error| error.diagnostic())?)?, Api::of(&url));
    let request = caller.post(&url, &api.body(event));
    let request = match (&api, login) {
        (_, None) => request,
        (Api::Airflow3 { token_url }, Some(login)) => request.bearer_auth(token(&caller, token_url, login).await?),
        (_, Some((user, password))) => request.basic_auth(user, Some(password)),
    };
    match caller.send(request).await? {
        // Airflow has a run with this id. From any other server, a conflict may mean that it has done nothing.
        response if response.status() == StatusCode::CONFLICT && api != Api::Plain => Ok(()),
        response => accepted(response, remedy).map(drop),
    }
}

fn remedy(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "check [on_load] user, password and headers",
        _ => "check [on_load] webhook",
    }
}

fn reveal(secret: &Secret) -> Result<String, Diagnostic> {
    secret.reveal().map_err(|error| error.diagnostic())
}

/// The user and the password. The keys come before those in the URL, which is left without them.
fn take_login(webhook: &EventWebhook, url: &mut Url) -> Result<Option<(String, String)>, Diagnostic> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = webhook.user.clone().unwrap_or_else(|| decoded(url.username()));
    let password = webhook.password.as_ref().map(reveal).transpose()?.or(url.password().map(decoded));
    // These fail only for a URL without a host.
    let _ = (url.set_password(None), url.set_username(""));
    Ok((!user.is_empty() || password.is_some()).then(|| (user, password.unwrap_or_default())))
}

async fn token(caller: &Caller, url: &Url, (user, password): (String, String)) -> Result<String, Failure> {
    let login = async {
        let response = caller.send(caller.post(url, &json!({ "username": user, "password": password }))).await?;
        let body = accepted(response, remedy)?.bytes().await.unwrap_or_default();
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let none = || Diagnostic::new(Code::Webhook, "the answer has no token").advise("check [on_load] webhook");
        Ok(answer["access_token"].as_str().ok_or_else(none)?.to_owned())
    };
    login.await.map_err(|failure: Failure| Failure { reason: failure.reason.within("Airflow's login"), ..failure })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_url_of_a_dags_runs_is_airflow() {
        let api = |path: &str| Api::of(&format!("https://host{path}").parse().unwrap());
        let token_url = "https://host/team/auth/token".parse().unwrap();
        assert_eq!(api("/team/api/v2/dags/a.b/dagRuns"), Api::Airflow3 { token_url });
        assert_eq!(api("/api/v1/dags/a/dagRuns"), Api::Airflow2);
        for other in ["/", "/api/v2/dags/a", "/api/v2/dags/a/dagRuns/list", "/hook?to=/api/v1/dags/a/dagRuns"] {
            assert_eq!(api(other), Api::Plain);
        }
    }
}
