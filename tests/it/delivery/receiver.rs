//! A webhook on loopback.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::{Json, Router, routing::post};
use serde_json::Value;
use tokio::runtime::Runtime;

#[derive(Default)]
pub struct Calls {
    pub is_down: AtomicBool,
    pub refused: AtomicUsize,
    pub bodies: Mutex<Vec<Value>>,
}

pub struct Receiver {
    pub url: String,
    pub calls: Arc<Calls>,
    _runtime: Runtime,
}

impl Receiver {
    pub fn start() -> Self {
        let (runtime, calls) = (Runtime::new().unwrap(), Arc::new(Calls::default()));
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, shared) = (format!("http://{}/s3cr3t", listener.local_addr().unwrap()), calls.clone());
        let take = async move |Json(body): Json<Value>| {
            if shared.is_down.load(Ordering::SeqCst) {
                shared.refused.fetch_add(1, Ordering::SeqCst);
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            shared.bodies.lock().unwrap().push(body);
            StatusCode::OK
        };
        runtime.spawn(axum::serve(listener, Router::new().route("/s3cr3t", post(take))).into_future());
        Self { url, calls, _runtime: runtime }
    }

    pub fn table(&self) -> String {
        format!("[alerts]\nwebhook = '{}'\n", self.url)
    }

    pub fn set_down(&self, is_down: bool) {
        self.calls.is_down.store(is_down, Ordering::SeqCst);
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.calls.bodies.lock().unwrap().clone()
    }

    /// Each message as `held firing`.
    pub fn heard(&self) -> Vec<String> {
        let words = |body: &Value| format!("{} {}", body["kind"].as_str().unwrap(), body["state"].as_str().unwrap());
        self.bodies().iter().map(words).collect()
    }
}
