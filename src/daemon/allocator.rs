//! Keeps a resting daemon small.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// Huge pages double the memory at rest, as a few live bytes keep 2 MiB. SQLite allocates through the C library,
/// which would keep a heap for each thread.
const SETTINGS: [(&str, &str); 2] = [("MIMALLOC_ALLOW_THP", "0"), ("MALLOC_ARENA_MAX", "2")];

/// Allocators read their settings before `main`, so this replaces the process with one that has them, under the same
/// id. It returns if they are set already, or if the program cannot be found.
pub fn restart_with_lean_allocators() {
    let missing: Vec<_> = SETTINGS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()).collect();
    let mut arguments = std::env::args_os();
    if let (false, Ok(program), Some(name)) = (missing.is_empty(), std::env::current_exe(), arguments.next()) {
        let _ = Command::new(program).arg0(name).args(arguments).envs(missing).exec();
    }
}

/// The allocator gives freed memory back only as its threads allocate more, which at rest they do not.
pub(super) fn give_memory_back() {
    rayon::spawn_broadcast(|_| mimalloc::collect(true));
    mimalloc::collect(true);
}

/// For a run on the runtime's blocking pool. A thread's freed memory can be collected only on that thread, and frequent
/// polls keep the pool's threads from ever ending. They take runs in turn, so this reaches them all.
pub(super) fn then_give_memory_back<T>(run: impl FnOnce() -> T) -> T {
    let result = run();
    mimalloc::collect(true);
    result
}
