//! The web console: pages that are embedded in the binary, and the API that they call.
//!
//! The browser is trusted with data, and never with secrets or the machine. It edits a `draft`, which passes the `fence`
//! around local folders and the `ties` of secrets to their servers before anything is read.

mod access;
mod assets;
mod browse;
mod call;
mod connections;
mod disk;
mod draft;
mod failure;
mod fence;
mod fields;
mod inherited;
mod jobs;
mod meta;
mod pandas;
mod patch;
mod preview;
mod recent;
mod records;
mod review;
mod save;
mod stored;
mod tasks;
mod ties;
mod uploads;
mod values;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post, put};
use tokio::sync::Semaphore;

use crate::config::Settings;
use crate::daemon::Control;
use crate::monitor::Monitor;
use crate::run::Action;
use call::blocking;
use recent::Recent;

/// Each call has a thread of the pool that the daemon's runs use too.
const MOST_CALLS: usize = 32;
const SWEEP_EVERY: Duration = Duration::from_secs(30);

struct Console {
    control: Control,
    access: access::Access,
    /// A ledger connection of its own, so that no page makes a run wait.
    monitor: Monitor,
    calls: Arc<Semaphore>,
    /// Held from the check of a file to its write.
    writing: Mutex<()>,
    closed: fence::ClosedCache,
    summaries: jobs::Summaries,
    tasks: tasks::Tasks,
    samples: Recent<crate::explore::Files>,
    folders: Recent<Vec<browse::Item>>,
    names: Recent<crate::explore::ListedSource>,
    listings: Recent<records::Listing>,
}

/// Call it inside the runtime.
pub fn routes(control: Control, settings: Arc<Settings>) -> Router {
    let console = Arc::new(Console {
        control,
        access: access::Access::new(&settings.state),
        monitor: Monitor::new(settings),
        calls: Arc::new(Semaphore::new(MOST_CALLS)),
        writing: Mutex::default(),
        closed: Default::default(),
        summaries: Default::default(),
        tasks: Default::default(),
        samples: Recent::default(),
        folders: Recent::default(),
        names: Recent::default(),
        listings: Recent::default(),
    });
    tokio::spawn(sweep(console.clone()));
    api()
        .route_layer(from_fn_with_state(console.clone(), access::require_token))
        .route("/api/session", get(access::session))
        .route("/api/login", post(access::log_in))
        .route("/api/logout", post(access::log_out))
        .fallback(get(assets::serve))
        .layer(from_fn_with_state(console.clone(), access::guard))
        .with_state(console)
}

fn api() -> Router<Arc<Console>> {
    Router::new()
        .route("/api/meta", get(blocking(meta::meta)))
        .route("/api/jobs", get(blocking(jobs::list)))
        .route("/api/jobs/{name}", get(blocking(jobs::one)))
        .route("/api/jobs/{name}/runs", get(blocking(records::runs)))
        .route("/api/jobs/{name}/files", get(blocking(records::files)))
        .route("/api/jobs/{name}/rejects", get(blocking(records::rejects)))
        .route("/api/jobs/{name}/schemas", get(blocking(records::schemas)))
        .route("/api/jobs/{name}/versions", get(blocking(records::versions)))
        .route("/api/jobs/{name}/draft", get(blocking(draft::open)))
        .route("/api/jobs/{name}/run", post(blocking(tasks::run)))
        .route("/api/jobs/{name}/pause", post(blocking(|call| tasks::set_paused(call, true))))
        .route("/api/jobs/{name}/resume", post(blocking(tasks::resume)))
        .route("/api/jobs/{name}/retry", post(blocking(|call| tasks::act(call, "retry", Action::Retry))))
        .route("/api/jobs/{name}/skip", post(blocking(|call| tasks::act(call, "skip", Action::Skip))))
        .route("/api/jobs/{name}/reload", post(blocking(|call| tasks::act(call, "reload", Action::Reload))))
        .route("/api/jobs/{name}/rebuild", post(blocking(tasks::rebuild)))
        .route("/api/jobs/{name}/backfill", post(blocking(tasks::backfill)))
        .route("/api/connections", get(blocking(connections::list)).post(blocking(connections::add)))
        .route("/api/connections/test", post(blocking(connections::test)))
        .route("/api/browse", post(blocking(browse::browse)))
        .route("/api/match", post(blocking(browse::matches)))
        .route("/api/datasets", get(blocking(uploads::datasets)))
        .route("/api/datasets/{name}", put(uploads::upload))
        .route("/api/schemas", post(blocking(uploads::import_schema)))
        .route("/api/draft/preview", post(blocking(preview::preview)))
        .route("/api/draft/fields", post(blocking(fields::fields)))
        .route("/api/draft/profile", post(blocking(preview::profile)))
        .route("/api/draft/complete", post(blocking(meta::complete)))
        .route("/api/draft/code", post(blocking(save::code)))
        .route("/api/draft/effects", post(blocking(review::effects)))
        .route("/api/draft/save", post(blocking(save::save)))
}

/// Frees what nobody looks at any more, with its logins.
async fn sweep(console: Arc<Console>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        console.samples.sweep();
        console.folders.sweep();
        console.names.sweep();
        console.listings.sweep();
    }
}
