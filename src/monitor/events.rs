//! Delivers a job's queued events, in order. One is taken off the queue only once its recipient has accepted it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::{info, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::raise::Trigger;
use super::records::{Monitor, event_queues, undelivered};
use super::webhook::Failure;
use super::{command, event_webhook};
use crate::config::{Job, OnLoad, Recipient};
use crate::context::{Context, Result};
use crate::crash;
use crate::diagnostic::Diagnostic;
use crate::ledger::{Event, EventQueue};
use crate::run::Lock;

const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub(super) enum Attempt {
    Delivered,
    /// Another process or thread is delivering these events, or running the same command.
    Busy,
    Failed(Failure),
}

/// What the recipient gets.
fn body(job: &Job, event: &Event) -> Value {
    let rejects = format!("{}/", job.sink_options.rejects_folder());
    let outputs = event.paths.iter().filter(|path| job.sink_abilities().holds_files && !path.starts_with(&rejects));
    json!({
        "id": event.id,
        "job": job.name,
        "sink": job.sink.to_string(),
        "load": event.load,
        "at": event.at,
        "deadline": event.deadline,
        "files": Vec::from_iter(event.urls.iter().map(|url| job.select.name(url))),
        "rows": event.rows,
        "rows_rejected": event.rows_rejected,
        "rows_removed": event.rows_removed,
        "outputs": Vec::from_iter(outputs.map(|path| format!("{}/{path}", job.sink))),
    })
}

fn send(on_load: &OnLoad, body: &Value, context: &Context) -> std::result::Result<(), Failure> {
    match &on_load.recipient {
        Recipient::Webhook(webhook) => context.runtime.block_on(event_webhook::post(webhook, body, on_load.timeout)),
        Recipient::Command(command) => Ok(command::run(command, &body.to_string(), on_load.timeout, context)?),
    }
}

impl Monitor {
    /// For a process that is about to end. It tries each event once, and waits for a process that is at work on them.
    pub fn deliver_events(&self, job: &Job, context: &Context) -> std::result::Result<(), Diagnostic> {
        let queues = self.with_ledger(|ledger, _| event_queues(job, ledger)).map_err(|error| error.diagnostic())?;
        for queue in &queues {
            let mut has_waited = false;
            let failure = loop {
                match self.attempt(job, queue, Trigger::Once, context) {
                    Attempt::Delivered => break None,
                    Attempt::Failed(failure) => break Some(failure.reason),
                    Attempt::Busy if std::mem::replace(&mut has_waited, true) => std::thread::sleep(LOOK_AGAIN),
                    Attempt::Busy => info!("waiting for another process that is at work for [on_load]"),
                }
            };
            self.send_once(Some(job), &context.runtime).unwrap_or_else(|error| warn!("alerts stay queued: {error}"));
            if let Some(reason) = failure {
                let left = self.with_ledger(|ledger, _| event_queues(job, ledger)).unwrap_or_default();
                return Err(undelivered(left.first().unwrap_or(queue), reason));
            }
        }
        Ok(())
    }

    /// Delivers the events that `queue` had when it was read, up to the first that fails.
    pub(super) fn attempt(&self, job: &Job, queue: &EventQueue, trigger: Trigger, context: &Context) -> Attempt {
        let attempt = self.drain(job, queue, context).and_then(|attempt| {
            if !matches!(attempt, Attempt::Busy) {
                self.events_tried(job, trigger, Timestamp::now())?;
            }
            Ok(attempt)
        });
        attempt.unwrap_or_else(|error| Attempt::Failed(error.diagnostic().into()))
    }

    fn drain(&self, job: &Job, queue: &EventQueue, context: &Context) -> Result<Attempt> {
        context.check_stop()?;
        let next = || self.with_ledger(|ledger, _| Ok(ledger.next_event(queue)?));
        let Some((on_load, _)) = job.on_load.as_ref().zip(next()?) else { return Ok(Attempt::Delivered) };
        let Some(_locks) = self.lock_out_others(queue, on_load)? else { return Ok(Attempt::Busy) };
        while let Some((place, event)) = next()? {
            context.check_stop()?;
            crash::point("ready to deliver an event");
            if let Err(failure) = send(on_load, &body(job, &event), context) {
                context.check_stop()?;
                self.with_ledger(|ledger, _| Ok(ledger.event_failed(place, &failure.reason)?))?;
                return Ok(Attempt::Failed(failure));
            }
            crash::point("delivered an event");
            self.with_ledger(|ledger, _| Ok(ledger.event_delivered(place)?))?;
            info!("delivered event {}", event.id);
        }
        Ok(Attempt::Delivered)
    }

    /// A claim on the event would have to last as long as the command may, and a crash would stall the queue for all
    /// that time. A lock ends with its holder. Jobs with the same command take turns, as two runs of dbt must.
    fn lock_out_others(&self, queue: &EventQueue, on_load: &OnLoad) -> Result<Option<Vec<Lock>>> {
        let command = on_load.command().map(|own| xxh3_64(json!([own.program, own.arguments]).to_string().as_bytes()));
        let names = command.map(|hash| format!("command-{hash:016x}")).into_iter();
        let names = names.chain([format!("events-{}", queue.job)]);
        self.with_ledger(|ledger, settings| names.map(|name| Lock::try_take(&name, ledger, settings)).collect())
    }
}
