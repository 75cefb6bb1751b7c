//! How jobs are doing, and telling their operators: status, alerts and metrics. Commands, the console and the daemon
//! all come here.
//!
//! After a poll, `raise` compares what is wrong with the job's `alert_state`, and queues a `message` for what is new or
//! over. `outbox` posts the queue to the `webhook`. In the daemon, `service` adds the `sender` thread and `http`.
//!
//! The ledger queues the `events` of `[on_load]` itself. They go to an `event_webhook` or a `command`, and in the daemon
//! the sender starts `couriers` for them.

mod alert_state;
mod causes;
mod command;
mod couriers;
mod event_webhook;
mod events;
mod http;
mod keys;
mod message;
mod metrics;
mod outbox;
mod oversights;
mod pause;
mod presence;
mod raise;
mod records;
mod sender;
mod service;
mod shared;
mod status;
mod webhook;

pub use causes::Cause;
pub use presence::Daemon;
pub use raise::Trigger;
pub use records::Monitor;
pub use service::Service;
pub use status::{Expected, Health, History, Status, Surroundings};
