//! Named points between durable steps, at which the crash suite kills a debug build.

use std::sync::atomic::{AtomicUsize, Ordering};

/// With `INGESTD_CRASH_AT=N`, the process dies at the Nth point that it reaches, and says which that is.
/// A name in place of N means the first point of that name.
pub fn point(name: &str) {
    static REACHED: AtomicUsize = AtomicUsize::new(0);
    if cfg!(debug_assertions)
        && std::env::var("INGESTD_CRASH_AT")
            .is_ok_and(|at| at == name || at.parse() == Ok(REACHED.fetch_add(1, Ordering::Relaxed) + 1))
    {
        eprintln!("crash point: {name}");
        std::process::abort();
    }
}
