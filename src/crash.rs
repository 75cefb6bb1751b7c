//! Named points between durable steps, at which the crash suite kills a debug build.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// With `INGESTD_CRASH_AT=N`, the process dies at the Nth point that it reaches, and says which that is.
/// A name in place of N means the first point of that name.
pub fn point(name: &str) {
    freeze_point(name);
    panic_point(name);
    static REACHED: AtomicUsize = AtomicUsize::new(0);
    if cfg!(debug_assertions)
        && std::env::var("INGESTD_CRASH_AT")
            .is_ok_and(|at| at == name || at.parse() == Ok(REACHED.fetch_add(1, Ordering::Relaxed) + 1))
    {
        eprintln!("crash point: {name}");
        std::process::abort();
    }
}

/// With `INGESTD_FREEZE_AT=name`, the process stops at the first point of that name until it gets SIGCONT.
pub fn freeze_point(name: &str) {
    static HAS_FROZEN: AtomicBool = AtomicBool::new(false);
    if cfg!(debug_assertions)
        && std::env::var("INGESTD_FREEZE_AT").is_ok_and(|at| at == name)
        && !HAS_FROZEN.swap(true, Ordering::Relaxed)
    {
        let _ = std::process::Command::new("sh").args(["-c", "kill -STOP $PPID; echo \"frozen\" >&2"]).status();
    }
}

/// With `INGESTD_PANIC_AT=name`, the thread panics at each point of that name.
pub fn panic_point(name: &str) {
    if cfg!(debug_assertions) && std::env::var("INGESTD_PANIC_AT").is_ok_and(|at| at == name) {
        panic!("panic point: {name}");
    }
}
