//! Work on the CPU pool, with results in order and a bound on the bytes in flight.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, sync_channel};

pub struct Ordered<T> {
    pending: VecDeque<(usize, Receiver<std::thread::Result<T>>)>,
    bytes: usize,
    budget: usize,
}

impl<T: Send + 'static> Ordered<T> {
    pub fn new(budget: usize) -> Self {
        Self { pending: VecDeque::new(), bytes: 0, budget }
    }

    /// A budget of `per_thread` for each thread of the pool, but no more than `most`.
    pub fn per_thread(per_thread: usize, most: usize) -> Self {
        Self::new((per_thread * rayon::current_num_threads()).min(most))
    }

    /// Starts `work`, which holds about `bytes` until its result is taken.
    pub fn push(&mut self, bytes: usize, work: impl FnOnce() -> T + Send + 'static) {
        let (sender, receiver) = sync_channel(1);
        let task = move || drop(sender.send(catch_unwind(AssertUnwindSafe(work))));
        // A pool thread that waited for the pool could wait for itself.
        if rayon::current_thread_index().is_some() {
            task()
        } else {
            rayon::spawn_fifo(task)
        }
        self.bytes += bytes;
        self.pending.push_back((bytes, receiver));
    }

    /// The oldest result if it is ready, or as soon as it is while the budget is used up.
    pub fn pop_due(&mut self) -> Option<T> {
        if self.bytes > self.budget {
            return self.pop();
        }
        let result = self.pending.front()?.1.try_recv().ok()?;
        Some(self.finish(result))
    }

    /// Waits for the oldest result.
    pub fn pop(&mut self) -> Option<T> {
        let result = self.pending.front()?.1.recv().ok()?;
        Some(self.finish(result))
    }

    fn finish(&mut self, result: std::thread::Result<T>) -> T {
        self.bytes -= self.pending.pop_front().map_or(0, |(bytes, _)| bytes);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
