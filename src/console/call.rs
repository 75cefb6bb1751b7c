//! One call of the API, on a thread where it may block as the library does.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{FromRequestParts, Query, RawPathParams, Request, State};
use axum::http::StatusCode;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Console;
use super::failure::{Failure, Result};
use crate::config::{self, Job, SETTINGS_FILE, Settings};
use crate::context::Context;
use crate::daemon::View;
use crate::monitor::{Monitor, Surroundings};

const MOST_BODY_BYTES: usize = 2 << 20;
const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;
const LONGEST_RELOAD: Duration = Duration::from_secs(10);

pub(super) struct Call {
    pub console: Arc<Console>,
    pub view: View,
    /// From the path.
    pub name: String,
    pub query: Filter,
    body: Bytes,
    surroundings: OnceLock<Surroundings>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    pub q: String,
    pub health: String,
    pub state: String,
    pub fresh: bool,
    pub since: Option<jiff::Timestamp>,
    pub until: Option<jiff::Timestamp>,
    pub offset: usize,
    pub limit: Option<usize>,
}

impl Filter {
    /// Whether a name has the text that is searched for.
    pub fn finder(&self) -> impl Fn(&str) -> bool {
        let wanted = self.q.trim().to_lowercase();
        move |name| wanted.is_empty() || name.to_lowercase().contains(&wanted)
    }

    pub fn page<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        let rest = all.get(self.offset..).unwrap_or_default();
        &rest[..rest.len().min(self.limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE))]
    }
}

type Answer = BoxFuture<'static, Result<Json<Value>>>;

pub(super) fn blocking(handler: fn(&Call) -> Result) -> impl Fn(State<Arc<Console>>, Request) -> Answer + Clone {
    move |State(console), request| {
        async move {
            let (mut head, body) = request.into_parts();
            let params = RawPathParams::from_request_parts(&mut head, &()).await.map_err(Failure::bad_input)?;
            let name = params.iter().map(|(_, value)| value).collect();
            let Query(query) = Query::try_from_uri(&head.uri).map_err(Failure::bad_input)?;
            let body = read_body(body).await?;
            console.on_thread(move |call| handler(&Call { name, query, body, ..call })).await.map(Json)
        }
        .boxed()
    }
}

pub(super) async fn read_body(body: axum::body::Body) -> Result<Bytes> {
    let too_large = |_| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "the request is larger than 2 MiB, or was cut off");
    axum::body::to_bytes(body, MOST_BODY_BYTES).await.map_err(too_large)
}

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    // The library's message may quote a value, and that may be a password.
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(|error| {
        Failure::bad_input(format!("the request is not the JSON that this route takes, at column {}", error.column()))
    })
}

impl Console {
    pub async fn on_thread<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(Call) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.calls.clone().acquire_owned().await;
        let called = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let stopping = || Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the daemon is stopping");
            let view = self.control.view().ok_or_else(stopping)?;
            self.monitor.set_settings(view.context.settings.clone());
            work(Call::new(self, view))
        });
        called
            .await
            .map_err(|_| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the call crashed").advise("see the log"))?
    }
}

impl Call {
    fn new(console: Arc<Console>, view: View) -> Self {
        Self {
            console,
            view,
            name: String::new(),
            query: Filter::default(),
            body: Bytes::new(),
            surroundings: OnceLock::new(),
        }
    }

    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        parse(&self.body)
    }

    pub fn with_view(&self, view: View) -> Self {
        Self::new(self.console.clone(), view)
    }

    pub fn settings(&self) -> &Settings {
        &self.view.context.settings
    }

    pub fn monitor(&self) -> &Monitor {
        &self.console.monitor
    }

    pub fn surroundings(&self) -> &Surroundings {
        self.surroundings.get_or_init(|| self.monitor().surroundings(&self.jobs_folder(), None))
    }

    /// With a progress of its own.
    pub fn context(&self) -> Context {
        Context { progress: Arc::default(), ..self.view.context.clone() }
    }

    pub fn jobs(&self) -> &[Arc<Job>] {
        &self.view.context.siblings
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Job>> {
        self.jobs().iter().find(|job| job.name == name)
    }

    /// The one that the path names.
    pub fn job(&self) -> Result<&Arc<Job>> {
        self.find(&self.name).ok_or_else(|| no_such_job(&self.name))
    }

    /// The job files that have no good version.
    pub fn broken_files(&self) -> Vec<PathBuf> {
        let folder = self.jobs_folder();
        self.view.context.broken_siblings.iter().map(|broken| folder.join(&broken.file_name)).collect()
    }

    /// A file that has never been good goes by its stem, or by its whole name if a job has that stem for a name.
    pub fn name_of_broken(&self, file: &std::path::Path) -> String {
        let [stem, name] = [file.file_stem(), file.file_name()].map(|name| name.unwrap_or_default().to_string_lossy());
        if self.find(&stem).is_some() { name } else { stem }.into_owned()
    }

    pub fn config_folder(&self) -> PathBuf {
        config::folder_of(&self.console.control.folder.join(SETTINGS_FILE))
    }

    pub fn jobs_folder(&self) -> PathBuf {
        config::folder_of(&config::jobs_folder(&self.console.control.folder).join("job"))
    }

    /// Waits until the daemon has taken in what was just written, so that the next page shows it. Says whether it has.
    pub fn await_reload(&self, is_in_force: impl Fn(&Context) -> bool) -> bool {
        let (control, started) = (&self.console.control, Instant::now());
        control.look_at_config();
        while started.elapsed() < LONGEST_RELOAD && control.view().is_some_and(|view| !is_in_force(&view.context)) {
            std::thread::sleep(Duration::from_millis(25));
        }
        control.view().is_some_and(|view| is_in_force(&view.context))
    }
}

pub(super) fn no_such_job(name: &str) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, format!("no working job is named {name:?}"))
}
