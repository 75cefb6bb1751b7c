//! Calls BigQuery's REST API, version 2.

use object_store::gcp::GcpCredentialProvider;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use url::Url;

use crate::connect::{http, with_causes};
use crate::store::cloud::google_credentials;
use crate::store::retry::retry;
use crate::store::{Connection, Result, StoreError};

const GOOGLE: &str = "https://bigquery.googleapis.com";
/// The reasons that Google's own clients try again for. Some come with the status 403 or 400.
const PASSING: [&str; 6] =
    ["rateLimitExceeded", "backendError", "internalError", "badGateway", "jobBackendError", "jobInternalError"];

pub(super) struct Api {
    client: reqwest::Client,
    credentials: GcpCredentialProvider,
    /// The project's URL.
    base: Url,
    pub name: String,
}

impl Api {
    pub fn new(project: &str, name: String, connection: &Connection) -> Result<Self> {
        let base = format!("{}/bigquery/v2/projects/{project}", connection.checked_endpoint()?.unwrap_or(GOOGLE));
        let base = base.parse().map_err(|error| StoreError::refused(format!("{name}: {error}")))?;
        Ok(Self { client: http::client(connection)?, credentials: google_credentials(connection)?, base, name })
    }

    /// A POST if it has a body. Every call must be safe to repeat.
    pub async fn call(&self, path: &[&str], query: &[(&str, String)], body: Option<&Value>) -> Result<Value> {
        let mut url = self.base.clone();
        url.path_segments_mut().iter_mut().for_each(|parts| _ = parts.extend(path));
        url.query_pairs_mut().extend_pairs(query).append_pair("prettyPrint", "false");
        retry(|| self.call_once(&url, body)).await
    }

    async fn call_once(&self, url: &Url, body: Option<&Value>) -> Result<Value> {
        let name = &self.name;
        let credential = self.credentials.get_credential().await;
        let credential = credential.map_err(|error| StoreError::refused(format!("{name}: {}", with_causes(&error))))?;
        let request = match body {
            Some(body) => self.client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body.to_string()),
            None => self.client.get(url.clone()),
        };
        let reply = request.bearer_auth(&credential.bearer).send().await.map_err(|error| http::broken(name, error))?;
        let (status, bytes) = (reply.status(), reply.bytes().await.map_err(|error| http::broken(name, error))?);
        let json = serde_json::from_slice::<Value>(&bytes).ok().filter(Value::is_object);
        if status.is_success() {
            return json.ok_or_else(|| StoreError::unavailable(format!("{name}: its answer is not whole JSON")));
        }
        let error = &json.unwrap_or_default()["error"];
        let words = error["message"].as_str().map_or_else(|| format!("it answered {status}"), str::to_owned);
        let message = format!("{name}: {words}");
        Err(match (status.as_u16(), error["errors"][0]["reason"].as_str().unwrap_or_default()) {
            (_, "bytesBilledLimitExceeded") => StoreError::refused(message).advise("raise [source] max_billed"),
            (_, reason) if PASSING.contains(&reason) => StoreError::unavailable(message),
            (408 | 429 | 500.., _) => StoreError::unavailable(message),
            (401, _) => StoreError::login_refused(message).advise("check `service_account`"),
            (404, _) => StoreError::NotFound(message),
            (409, _) => StoreError::AlreadyExists(message),
            _ => StoreError::refused(message),
        })
    }
}
