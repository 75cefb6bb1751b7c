//! Sends a request to a web server, follows its redirects and classes its answer.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use url::{Origin, Url};

use crate::connect::http::{self, name_of};
use crate::connect::reveal;
use crate::store::{Connection, Result, StoreError};
use crate::sync::lock;

const MOST_REDIRECTS: usize = 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Until when each server has asked to be left alone. It holds for the daemon's later polls too.
static PAUSES: LazyLock<Mutex<HashMap<Origin, Instant>>> = LazyLock::new(Mutex::default);

pub(super) struct Client {
    client: reqwest::Client,
    /// The only one that gets the login and the headers.
    origin: Origin,
    login: Option<(String, Option<String>)>,
    headers: HeaderMap,
    timeout: Duration,
}

pub(super) fn text_of(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

pub(super) fn time_of(response: &Response, name: HeaderName) -> Option<Timestamp> {
    Some(jiff::fmt::rfc2822::parse(text_of(response, name)?).ok()?.timestamp())
}

impl Client {
    pub fn new(folder: &Url, user: Option<&str>, connection: &Connection) -> Result<Self> {
        let password = reveal(&connection.password)?;
        Ok(Self {
            client: http::client(connection)?,
            origin: folder.origin(),
            login: (user.is_some() || password.is_some()).then(|| (user.unwrap_or_default().to_owned(), password)),
            headers: http::revealed(&connection.headers)?,
            timeout: connection.timeout(),
        })
    }

    /// The answer after all redirects, whatever its status, unless that is a plea to wait.
    pub async fn send(&self, method: Method, url: &Url, headers: &[(HeaderName, String)]) -> Result<Response> {
        let (name, mut url, mut is_trusted) = (name_of(url), url.clone(), true);
        for _ in 0..=MOST_REDIRECTS {
            self.respect_pause(&url).await?;
            // Another server must not be able to choose what our secrets are used for, by redirecting back.
            is_trusted &= url.origin() == self.origin;
            let mut request =
                self.client.request(method.clone(), url.clone()).header(header::ACCEPT_ENCODING, "identity");
            if is_trusted {
                request = request.headers(self.headers.clone());
                request =
                    self.login.iter().fold(request, |own, (user, password)| own.basic_auth(user, password.as_ref()));
            }
            let own =
                headers.iter().filter_map(|(name, value)| Some((name.clone(), HeaderValue::from_str(value).ok()?)));
            let response = request.headers(own.collect()).send().await.map_err(|error| http::broken(&name, error))?;
            if matches!(response.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
                note_pause(&response);
                return Err(failure(&name, response.status()));
            }
            let next = text_of(&response, header::LOCATION).filter(|_| response.status().is_redirection());
            let Some(mut next) = next.and_then(|next| url.join(next).ok()) else { return Ok(response) };
            if !(next.scheme() == "https" || next.scheme() == url.scheme()) {
                let cause = format!("{name} redirects to {}, which is less safe", name_of(&next));
                return Err(StoreError::refused(cause).advise("if you trust that address, make it the job's `url`"));
            }
            next.set_fragment(None);
            url = next;
        }
        Err(StoreError::refused(format!("{name} redirects more than {MOST_REDIRECTS} times")))
    }

    async fn respect_pause(&self, url: &Url) -> Result<()> {
        let until = lock(&PAUSES).get(&url.origin()).copied();
        match until.and_then(|until| until.checked_duration_since(Instant::now())) {
            Some(rest) if rest > self.timeout => Err(StoreError::unavailable(format!(
                "{} has asked for a pause of more than {:?} with Retry-After",
                url.origin().ascii_serialization(),
                self.timeout
            ))),
            Some(rest) => {
                tokio::time::sleep(rest).await;
                Ok(())
            }
            None => Ok(()),
        }
    }
}

fn note_pause(response: &Response) {
    let seconds = text_of(response, header::RETRY_AFTER).and_then(|text| text.trim().parse().ok());
    let by_date = || {
        let now = time_of(response, header::DATE).unwrap_or_else(Timestamp::now);
        time_of(response, header::RETRY_AFTER)?.duration_since(now).try_into().ok()
    };
    if let Some(pause) = seconds.map(Duration::from_secs).or_else(by_date) {
        lock(&PAUSES).insert(response.url().origin(), Instant::now() + pause.min(LONGEST_RETRY_AFTER));
    }
}

/// For a status that is no success.
pub(super) fn failure(name: &str, status: StatusCode) -> StoreError {
    let message = format!("{name}: the server answered {status}");
    match status.as_u16() {
        404 | 410 => StoreError::NotFound(name.to_owned()),
        401 => StoreError::login_refused(message).advise("check `user` and `password`, or `headers`"),
        407 => StoreError::login_refused(message).advise("check `proxy`"),
        // 202 and 204 say that there is no file yet.
        202 | 204 | 408 | 425 | 429 | 500.. => StoreError::unavailable(message),
        _ => StoreError::refused(message),
    }
}
