//! Who may call: the token, sessions, and the checks that keep other sites out.

use std::io::{self, Write};
use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tracing::{info, warn};

use super::Console;
use super::call::{parse, read_body};
use super::failure::{Failure, Result};
use crate::sync::lock;

const TOKEN_VARIABLE: &str = "INGESTD_TOKEN";
const SESSION_LENGTH: Duration = Duration::from_secs(12 * 3600);
const MOST_SESSIONS: usize = 256;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Only hashes are compared, so the time that a comparison takes says nothing about the secret.
type Hash = [u8; 32];

fn hash(text: &str) -> Hash {
    Sha256::digest(text).into()
}

pub(super) struct Access {
    /// Without one, nobody gets in.
    token: Option<Hash>,
    /// A browser sends its cookie to every port of the host, so the cookie is not the token.
    sessions: Mutex<Vec<(Hash, Instant)>>,
}

impl Access {
    pub fn new(state: &Path) -> Self {
        let given = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let token = given.or_else(|| {
            let path = state.join("token");
            stored_token(state, &path)
                .inspect(|_| info!("the console's token is in {}", path.display()))
                .inspect_err(|error| warn!("the console is closed: {}: {error}; set {TOKEN_VARIABLE}", path.display()))
                .ok()
        });
        Self { token: token.map(|token| hash(token.trim())), sessions: Mutex::default() }
    }

    fn is_token(&self, text: &str) -> bool {
        self.token == Some(hash(text.trim()))
    }

    fn has_bearer(&self, headers: &HeaderMap) -> bool {
        let parts = text(headers, "authorization").and_then(|value| value.split_once(' '));
        parts.is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && self.is_token(token))
    }

    fn has_session(&self, headers: &HeaderMap) -> bool {
        let is_live = |id| lock(&self.sessions).iter().any(|(own, at)| *own == id && at.elapsed() < SESSION_LENGTH);
        session_of(headers).is_some_and(is_live)
    }
}

fn random_secret() -> String {
    [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat()
}

fn stored_token(state: &Path, path: &Path) -> io::Result<String> {
    if !path.exists() {
        crate::context::create_private_folder(state)?;
        // A temporary file is private from the start.
        let mut file = tempfile::NamedTempFile::new_in(state)?;
        writeln!(file, "{}", random_secret())?;
        file.as_file().sync_all()?;
        // If another daemon was quicker, its token serves both.
        let _ = file.persist_noclobber(path);
    }
    Some(std::fs::read_to_string(path)?).filter(|token| !token.trim().is_empty()).ok_or(io::Error::other("it is empty"))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The name or address, and the port.
fn split_host(host: &str) -> (&str, &str) {
    let port = host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    port.unwrap_or((host, ""))
}

/// Has the port in it, so that two daemons on one host do not log each other out.
fn cookie_name(headers: &HeaderMap) -> String {
    format!("ingestd{}", split_host(text(headers, "host").unwrap_or_default()).1)
}

fn session_of(headers: &HeaderMap) -> Option<Hash> {
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.to_str().unwrap_or_default().split(';'));
    let name = cookie_name(headers);
    cookies.filter_map(|cookie| cookie.trim().split_once('=')).find(|(own, _)| *own == name).map(|(_, id)| hash(id))
}

/// A site can point its own name at this address, which makes its scripts same-origin. It cannot do so for an address.
fn check_site(headers: &HeaderMap, hosts: &[String]) -> Result<()> {
    let is_listed = |name: &str| hosts.iter().any(|host| host.eq_ignore_ascii_case(name));
    let host = text(headers, "host").unwrap_or_default();
    let name = split_host(host).0;
    let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if !(is_address || name.eq_ignore_ascii_case("localhost") || is_listed(name)) {
        return Err(Failure::refused("the console does not go by this host name").advise("add it to [console] hosts"));
    }
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    // A proxy may put our address in `Host`.
    let is_ours = |site: &str| site.eq_ignore_ascii_case(host) || !is_listed(name) && is_listed(split_host(site).0);
    match origin.to_str().unwrap_or_default().split_once("://") {
        Some(("http" | "https", site)) if is_ours(site) => Ok(()),
        _ => Err(Failure::refused("the request comes from another site").advise("behind a proxy, set [console] hosts")),
    }
}

/// Is around every page and route of the console.
pub(super) async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let mut checked = check_site(request.headers(), &[]);
    if checked.is_err() {
        let hosts = console.on_thread(|call| Ok(call.settings().console.hosts.clone())).await;
        checked = hosts.and_then(|hosts| check_site(request.headers(), &hosts));
    }
    let mut response = match checked {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn require_token(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let (access, headers) = (&console.access, request.headers());
    // Browsers name the origin of whatever can change something, and `guard` has checked it.
    let is_checked = request.method() == Method::GET || headers.contains_key(header::ORIGIN);
    if access.has_bearer(headers) || is_checked && access.has_session(headers) {
        return next.run(request).await;
    }
    let failure =
        Failure::new(StatusCode::UNAUTHORIZED, "this needs the token").advise("log in, or send it as a Bearer header");
    ([(header::WWW_AUTHENTICATE, "Bearer")], failure).into_response()
}

pub(super) async fn session(State(console): State<Arc<Console>>, headers: HeaderMap) -> Json<Value> {
    Json(json!({ "authenticated": console.access.has_bearer(&headers) || console.access.has_session(&headers) }))
}

pub(super) async fn log_in(State(console): State<Arc<Console>>, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let body: Value = parse(&read_body(body).await?)?;
    if !body["token"].as_str().is_some_and(|token| console.access.is_token(token)) {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "this is not the token")
            .advise(format!("it is in {TOKEN_VARIABLE}, or the daemon's log names its file")));
    }
    let (id, mut sessions) = (random_secret(), lock(&console.access.sessions));
    sessions.insert(0, (hash(&id), Instant::now()));
    sessions.truncate(MOST_SESSIONS);
    Ok(with_cookie(&head.headers, &id, SESSION_LENGTH))
}

pub(super) async fn log_out(State(console): State<Arc<Console>>, headers: HeaderMap) -> Response {
    let id = session_of(&headers);
    lock(&console.access.sessions).retain(|(own, _)| Some(*own) != id);
    with_cookie(&headers, "", Duration::ZERO)
}

fn with_cookie(headers: &HeaderMap, id: &str, length: Duration) -> Response {
    let secure =
        if text(headers, "origin").is_some_and(|origin| origin.starts_with("https:")) { "; Secure" } else { "" };
    let (name, seconds) = (cookie_name(headers), length.as_secs());
    let cookie = format!("{name}={id}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
    ([(header::SET_COOKIE, cookie)], Json(json!({}))).into_response()
}
