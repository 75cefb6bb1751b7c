//! Gets an access token by OAuth 2 (RFC 6749, sections 4.4 and 6).

use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use super::{Connection, Oauth, Result, StoreError, http, reveal};

pub async fn access_token(oauth: &Oauth, connection: &Connection) -> Result<String> {
    let refresh_token = reveal(&oauth.refresh_token)?;
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", if refresh_token.is_some() { "refresh_token" } else { "client_credentials" })
        .append_pair("client_id", &oauth.client_id)
        .extend_pairs(reveal(&oauth.client_secret)?.map(|secret| ("client_secret", secret)))
        .extend_pairs(refresh_token.map(|token| ("refresh_token", token)))
        .extend_pairs(oauth.scope.iter().map(|scope| ("scope", scope)))
        .finish();
    let request = http::client(connection)?.post(oauth.token_url.clone());
    let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
    let name = format!("cannot get a token from {}", http::name_of(&oauth.token_url));
    let reply: Value =
        serde_json::from_str(&http::token_reply(request, &name, "check `oauth`").await?).unwrap_or_default();
    let missing = || StoreError::refused(format!("{name}: its answer has none")).advise("check `token_url`");
    reply["access_token"].as_str().map(str::to_owned).ok_or_else(missing)
}
