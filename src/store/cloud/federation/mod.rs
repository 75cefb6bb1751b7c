//! Workload Identity Federation, which `object_store` lacks: another provider's token is exchanged for one of Google's.

mod account;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::gcp::GcpCredential;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

pub use account::{ExternalAccount, is_federation_file};

use crate::connect::http::{self, name_of};
use crate::store::{Connection, Result, StoreError};
use account::Source;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// A token is replaced this long before it expires, or halfway through a short life.
const MARGIN: Duration = Duration::from_secs(300);

pub struct Federation {
    account: ExternalAccount,
    client: Client,
    /// Held during an exchange, so that requests that start together share one.
    token: Mutex<Option<Token>>,
}

struct Token {
    credential: Arc<GcpCredential>,
    requested: Instant,
    usable_for: Duration,
}

impl Federation {
    pub fn new(account: ExternalAccount, connection: &Connection) -> Result<Self> {
        Ok(Self { account, client: http::client(connection)?, token: Mutex::default() })
    }

    async fn log_in(&self) -> Result<Token> {
        let requested = Instant::now();
        let (mut bearer, mut seconds) = self.exchange(&self.subject_token().await?).await?;
        if let Some(url) = &self.account.impersonation_url {
            seconds = self.account.impersonation_seconds;
            let body = json!({ "scope": [SCOPE], "lifetime": format!("{seconds}s") }).to_string();
            let request = self.client.post(url.clone()).bearer_auth(bearer).header(CONTENT_TYPE, "application/json");
            bearer = field(&send(request.body(body), url).await?, "accessToken", &name_of(url))?;
        }
        let lifetime = Duration::from_secs(seconds);
        let usable_for = lifetime - MARGIN.min(lifetime / 2);
        Ok(Token { credential: Arc::new(GcpCredential { bearer }), requested, usable_for })
    }

    /// Is read for each exchange, since its provider rotates it.
    async fn subject_token(&self) -> Result<String> {
        let (text, origin) = match &self.account.source {
            Source::File(path) => {
                let unreadable = |error| {
                    StoreError::refused(format!("cannot read the token for Google in {}: {error}", path.display()))
                };
                (tokio::fs::read_to_string(path).await.map_err(unreadable)?, path.display().to_string())
            }
            Source::Url(url, headers) => {
                let request = self.client.get(url.clone());
                let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
                (send(request, url).await?, name_of(url))
            }
        };
        match &self.account.token_field {
            Some(name) => field(&text, name, &origin),
            None => Ok(text.trim().to_owned()),
        }
    }

    /// Gives Google's token and its life in seconds (RFC 8693).
    async fn exchange(&self, subject_token: &str) -> Result<(String, u64)> {
        let ExternalAccount { audience, subject_token_type, token_url, client, user_project, .. } = &self.account;
        // A client's ID names the project already.
        let options = user_project.as_ref().filter(|_| client.is_none()).map(|it| json!({ "userProject": it }));
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
            .append_pair("requested_token_type", "urn:ietf:params:oauth:token-type:access_token")
            .append_pair("audience", audience)
            .append_pair("scope", SCOPE)
            .append_pair("subject_token_type", subject_token_type)
            .append_pair("subject_token", subject_token)
            .extend_pairs(options.map(|options| ("options", options.to_string())))
            .finish();
        let mut request = self.client.post(token_url.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if let Some((id, secret)) = client {
            request = request.basic_auth(id, secret.as_ref());
        }
        let reply = send(request.body(form), token_url).await?;
        let seconds = parse(&reply)["expires_in"].as_u64().unwrap_or_default();
        Ok((field(&reply, "access_token", &name_of(token_url))?, seconds))
    }
}

#[async_trait]
impl CredentialProvider for Federation {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let mut cached = self.token.lock().await;
        let token = match cached.take().filter(|token| token.requested.elapsed() < token.usable_for) {
            Some(token) => token,
            None => (self.log_in().await)
                .map_err(|error| object_store::Error::Generic { store: "GCS", source: error.into() })?,
        };
        Ok(cached.insert(token).credential.clone())
    }
}

impl fmt::Debug for Federation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Federation").finish_non_exhaustive()
    }
}

/// The body of a successful reply.
async fn send(request: RequestBuilder, url: &Url) -> Result<String> {
    let name = format!("cannot get a token for Google from {}", name_of(url));
    http::token_reply(request, &name, "check the federation file and its pool's settings").await
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

fn field(json: &str, name: &str, origin: &str) -> Result<String> {
    let missing = || {
        StoreError::refused(format!("{origin} has no token in a JSON field `{name}`"))
            .advise("check the federation file")
    };
    parse(json)[name].as_str().map(str::to_owned).ok_or_else(missing)
}
