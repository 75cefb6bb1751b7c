//! What every HTTP client of a source needs.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Proxy, RequestBuilder, redirect};
use serde_json::Value;
use url::Url;

use super::{Connection, Result, Route, Secret, StoreError, Tls, with_causes};

/// It follows no redirect, which could take a secret to a server that no file names.
pub fn client(connection: &Connection) -> Result<Client> {
    let failed = |error: reqwest::Error| StoreError::refused(with_causes(&error.without_url()));
    let mut builder = Client::builder()
        .user_agent(concat!("ingestd/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(Tls::new(connection.ca_file.as_deref())?.0)
        .redirect(redirect::Policy::none())
        .connect_timeout(connection.timeout())
        .read_timeout(connection.timeout());
    if let Some(proxy) = Route::of(connection).http_proxy()? {
        builder = builder.proxy(Proxy::all(proxy).map_err(failed)?);
    }
    builder.build().map_err(failed)
}

pub fn revealed(headers: &[(HeaderName, Secret)]) -> Result<HeaderMap> {
    let reveal = |(name, secret): &(HeaderName, Secret)| {
        let mut value = HeaderValue::from_str(secret.reveal()?.trim()).map_err(|_| {
            StoreError::refused(format!("the header {name} has a line break or another control character"))
                .advise("check `headers`")
        })?;
        value.set_sensitive(true);
        Ok((name.clone(), value))
    };
    headers.iter().map(reveal).collect()
}

/// Without the user and the query, which can hold secrets.
pub fn name_of(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Classes a request that got no whole reply.
pub fn broken(name: &str, error: reqwest::Error) -> StoreError {
    let (is_malformed, is_late, cause) = (error.is_builder(), error.is_timeout(), with_causes(&error.without_url()));
    let message = format!("{name}: {cause}");
    match () {
        () if is_malformed => StoreError::refused(message),
        () if cause.contains("invalid peer certificate") => {
            StoreError::refused(message).advise("name the server's authority in `ca_file`")
        }
        () if is_late => StoreError::unavailable(message).advise("raise `timeout` if the server is slow"),
        () => StoreError::unavailable(message),
    }
}

/// The body of a token server's successful reply. `remedy` is for a refusal.
pub async fn token_reply(request: RequestBuilder, name: &str, remedy: &str) -> Result<String> {
    let reply = request.send().await.map_err(|error| broken(name, error))?;
    let (status, body) = (reply.status().as_u16(), reply.text().await.map_err(|error| broken(name, error))?);
    // OAuth's form of an error, and that of Google's own services. Any other body could hold a secret.
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    let words = [&json["error"], &json["error_description"], &json["error"]["message"]];
    let words = Vec::from_iter(words.into_iter().filter_map(Value::as_str)).join(": ");
    let message = format!("{name}: it answered {status} {words}").trim_end().to_owned();
    match status {
        200..300 => Ok(body),
        408 | 429 | 500.. => Err(StoreError::unavailable(message)),
        _ => Err(StoreError::login_refused(message).advise(remedy)),
    }
}
