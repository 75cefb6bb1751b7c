//! The memory that loads share, and each run's part of it.
//!
//! A run asks only once it knows what is due, so a poll that finds nothing needs none. One that is refused ends, and
//! waits in the scheduler's queue without a thread.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::context::Turn;
use crate::sync::lock;

const LEAST_LOAD: u64 = 4 << 20;
/// Large files stream, so this is about the peak of a load of any size.
const MOST_LOAD: u64 = 192 << 20;
/// Allows for compressed files, and for their rows as columns and as output.
const GROWTH: u64 = 16;

#[derive(Default)]
pub(super) struct Budget(Mutex<Accounts>);

#[derive(Default)]
pub(super) struct Accounts {
    pub limit: u64,
    /// A large load waits in the queue, and newcomers must not take what it waits for.
    pub is_awaited: bool,
    /// The daemon is stopping.
    pub is_closed: bool,
    /// What the running loads hold.
    held: Vec<u64>,
}

impl Budget {
    pub fn accounts(&self) -> MutexGuard<'_, Accounts> {
        lock(&self.0)
    }
}

impl Accounts {
    pub fn is_large(&self, bytes: u64) -> bool {
        bytes > self.limit / 16
    }

    /// A quarter is kept for small loads, so that they never wait for large ones.
    fn most_for_large(&self) -> u64 {
        self.limit - self.limit / 4
    }

    fn has_room(&self, bytes: u64, has_queued: bool) -> bool {
        let all: u64 = self.held.iter().sum();
        let large: u64 = self.held.iter().filter(|held| self.is_large(**held)).sum();
        let fits_its_part = match self.is_large(bytes) {
            true => large + bytes <= self.most_for_large() && (has_queued || !self.is_awaited),
            false => all - large + bytes <= self.limit / 4 || !self.is_awaited,
        };
        !self.is_closed && all + bytes <= self.limit && fits_its_part
    }

    fn give_back(&mut self, bytes: u64) {
        self.held.iter().position(|held| *held == bytes).map(|index| self.held.swap_remove(index));
    }
}

pub(super) struct Share {
    budget: Arc<Budget>,
    held: AtomicU64,
    has_queued: bool,
    /// What it asked for in vain.
    pub refused: AtomicU64,
    /// A job that is due waits for this run to end.
    pub is_wanted: AtomicBool,
}

impl Share {
    /// With the `bytes` that the job was refused before, if there is room for them now.
    pub fn take(budget: &Arc<Budget>, bytes: u64) -> Option<Self> {
        let (held, refused, is_wanted) = Default::default();
        let share = Self { budget: budget.clone(), held, has_queued: bytes > 0, refused, is_wanted };
        (bytes == 0 || share.grow_to(bytes)).then_some(share)
    }

    pub fn held(&self) -> u64 {
        self.held.load(Relaxed)
    }

    fn grow_to(&self, bytes: u64) -> bool {
        let (mut accounts, held) = (self.budget.accounts(), self.held());
        let bytes = bytes.min(accounts.most_for_large()).max(1);
        if bytes <= held {
            return true;
        }
        accounts.give_back(held);
        let has_room = accounts.has_room(bytes, self.has_queued);
        let held = if has_room { bytes } else { held };
        accounts.held.extend((held > 0).then_some(held));
        self.held.store(held, Relaxed);
        self.refused.store(if has_room { 0 } else { bytes }, Relaxed);
        has_room
    }
}

impl Turn for Share {
    fn may_load(&self, bytes: u64) -> bool {
        self.grow_to(bytes.saturating_mul(GROWTH).saturating_add(LEAST_LOAD).min(MOST_LOAD))
    }

    fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed) || self.budget.accounts().is_closed
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.accounts().give_back(self.held());
    }
}
