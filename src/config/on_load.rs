//! A job's `[on_load]`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

use super::keys::{Named, table};
use super::section::Section;
use super::{alerts, endpoint, shapes, units};
use crate::store::Secret;

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(30);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(3600);

table! {
    /// It takes either `webhook` or `command`. [Events](events.md) shows what they get.
    OnLoadKeys "`[on_load]`" {
        /// The URL that each event is posted to. That of an Airflow DAG's `dagRuns` starts the DAG.
        WEBHOOK: shapes::Secret = Optional,
        /// For `webhook`: headers by name. Each value is a secret.
        HEADERS: Named<shapes::Secret> = Optional,
        /// For `webhook`: who logs in, by basic authentication or for a token of Airflow 3.
        USER: String = Otherwise("The URL's"),
        /// For `webhook`: that user's password.
        PASSWORD: shapes::Secret = Otherwise("The URL's"),
        /// A program and its arguments. It runs without a shell in the folder of the file that names it, with the event on stdin.
        COMMAND: Vec<String> = Optional,
        /// How long one attempt may take.
        TIMEOUT: shapes::Duration = Otherwise("`\"30s\"` for a webhook, and `\"1h\"` for a command"),
        /// `load`: an event for each commit. `complete`: one for each period of `[expect]`, once it is complete.
        WHEN: When = Default("'load'"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum When {
    Load,
    Complete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OnLoad {
    pub recipient: Recipient,
    pub timeout: Duration,
    pub when: When,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Recipient {
    Webhook(EventWebhook),
    Command(EventCommand),
}

#[derive(Clone, Debug, PartialEq)]
pub struct EventWebhook {
    pub url: Secret,
    pub headers: Vec<(HeaderName, Secret)>,
    pub user: Option<String>,
    pub password: Option<Secret>,
}

/// Its words take no `${parameter}`, because the console can set those.
#[derive(Clone, Debug, PartialEq)]
pub struct EventCommand {
    pub program: String,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
}

impl OnLoad {
    pub fn command(&self) -> Option<&EventCommand> {
        if let Recipient::Command(command) = &self.recipient { Some(command) } else { None }
    }
}

pub(super) fn read(section: &mut Section, has_expect: bool) -> Option<OnLoad> {
    let url = section.parse_path(OnLoadKeys::WEBHOOK, alerts::webhook);
    let headers = section.parse_path(OnLoadKeys::HEADERS, endpoint::headers).unwrap_or_default();
    let user = section.get(OnLoadKeys::USER);
    let password = section.parse_path(OnLoadKeys::PASSWORD, endpoint::secret);
    let command = section.parse_path(OnLoadKeys::COMMAND, command);
    let timeout = section.parse(OnLoadKeys::TIMEOUT, |text| match units::duration(text)? {
        Duration::ZERO => Err("nothing can be done in no time; write one such as \"10m\"".to_owned()),
        length => Ok(length),
    });
    let when = section.get(OnLoadKeys::WHEN);
    if when == Some(When::Complete) && !has_expect {
        section.complain("when", "the job has no periods to complete; add [expect], or remove `when`");
    }
    if section.has("command") {
        for key in ["webhook", "headers", "user", "password"].into_iter().filter(|key| section.has(key)) {
            section.complain(key, &format!("`{key}` does not go with `command`; remove one of them"));
        }
    } else if !section.has("webhook") && !section.keys().is_empty() {
        section.complain("webhook", "[on_load] says nowhere to send events; add `webhook` or `command`");
    }
    let (recipient, usual_timeout) = match command {
        Some(command) => (Recipient::Command(command), COMMAND_TIMEOUT),
        None => (Recipient::Webhook(EventWebhook { url: url?, headers, user, password }), WEBHOOK_TIMEOUT),
    };
    Some(OnLoad { recipient, timeout: timeout.unwrap_or(usual_timeout), when: when? })
}

fn command(value: Value, base: &Path) -> Result<EventCommand, String> {
    let words = Some(value).filter(Value::is_array).map(units::strings).transpose()?.unwrap_or_default();
    match words.split_first() {
        Some((program, arguments)) if !program.is_empty() => {
            Ok(EventCommand { program: program.clone(), arguments: arguments.to_vec(), folder: base.to_owned() })
        }
        _ => Err("it runs without a shell; list the program and each argument, as in [\"dbt\", \"build\"]".into()),
    }
}
