//! `/healthz`, `/readyz` and `/metrics`. They answer from memory, whatever the ledger and the servers do.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::encoding::prometheus_text;
use tokio::runtime::Handle;
use tracing::info;

use super::metrics;
use super::shared::Shared;

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    TcpListener::bind(address).map_err(|error| {
        let remedy = "give another address with --listen, or with `listen` in ingestd.toml";
        io::Error::new(error.kind(), format!("cannot listen on {address}: {error}; {remedy}"))
    })
}

pub(super) fn start(listener: TcpListener, shared: Arc<Shared>, others: Router, runtime: &Handle) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    info!("listening on http://{}", listener.local_addr()?);
    let _inside = runtime.enter();
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .with_state(shared)
        .merge(others);
    runtime.spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).into_future());
    Ok(())
}

/// A partner's outage is no reason to take the daemon out of service.
async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    if !shared.is_ready.load(Ordering::Relaxed) {
        (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n")
    } else if !shared.state().unrecorded.is_empty() {
        (StatusCode::SERVICE_UNAVAILABLE, "the ledger cannot be written\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

async fn scrape(State(shared): State<Arc<Shared>>) -> Response {
    match metrics::text(&shared.metrics) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
