//! Logs: plain lines or JSON on stderr, or entries with fields in the journal.

use std::fmt;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use tracing::field::{Field, Value};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::terminal;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// journald if stderr is the journal, else text
    Auto,
    Text,
    Json,
    Journald,
}

static IS_FOR_A_MACHINE: OnceLock<bool> = OnceLock::new();

/// Then nothing but log entries may go to stderr.
pub(super) fn is_for_a_machine() -> bool {
    IS_FOR_A_MACHINE.get() == Some(&true)
}

pub(super) fn start(verbose: bool, is_daemon: bool, format: LogFormat) {
    let output = match format {
        LogFormat::Json => Output::Json,
        LogFormat::Journald => journal(),
        LogFormat::Auto if stderr_is_the_journal() => journal(),
        LogFormat::Auto | LogFormat::Text => {
            Output::Text { with_time: is_daemon, color: terminal::has_color(&std::io::stderr()) }
        }
    };
    IS_FOR_A_MACHINE.get_or_init(|| !matches!(output, Output::Text { .. }));
    // Other crates' logs can hold secrets, such as a command to a server.
    let filter = Targets::new().with_target("ingestd", if verbose { Level::DEBUG } else { Level::INFO });
    tracing_subscriber::registry().with(output).with(filter).init();
}

/// The variable is inherited by processes whose stderr has since been redirected, so it has to be compared.
fn stderr_is_the_journal() -> bool {
    let stderr = || std::fs::File::from(std::io::stderr().as_fd().try_clone_to_owned()?).metadata();
    let is_named = |stream| stderr().is_ok_and(|file| stream == format!("{}:{}", file.dev(), file.ino()));
    std::env::var("JOURNAL_STREAM").is_ok_and(is_named)
}

fn journal() -> Output {
    let priorities =
        PriorityMappings { info: Priority::Informational, debug: Priority::Debug, ..PriorityMappings::new() };
    tracing_journald::layer().map_or(Output::Priorities, |layer| {
        Output::Journal(layer.with_field_prefix(Some("JOB".into())).with_priority_mappings(priorities))
    })
}

enum Output {
    Text {
        with_time: bool,
        color: bool,
    },
    Json,
    Journal(tracing_journald::Layer),
    /// Lines that the journal reads priorities from, where its socket is out of reach.
    Priorities,
}

/// The one field of the one kind of span.
struct JobName(String);

fn text_of(record: impl FnOnce(&mut dyn tracing::field::Visit)) -> String {
    let mut text = String::new();
    record(&mut |_: &Field, value: &dyn fmt::Debug| text += &format!("{value:?}"));
    text
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Output {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        context.span(id).inspect(|span| span.extensions_mut().insert(JobName(text_of(|to| attributes.record(to)))));
        if let Self::Journal(journal) = self {
            journal.on_new_span(attributes, id, context);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let (level, color_code, priority) = match *event.metadata().level() {
            Level::ERROR => ("error", 31, 3),
            Level::WARN => ("warning", 33, 4),
            Level::INFO => ("info", 0, 6),
            _ => ("debug", 0, 7),
        };
        let job = context.event_span(event).and_then(|span| Some(span.extensions().get::<JobName>()?.0.clone()));
        let (message, now) = (text_of(|to| event.record(to)), jiff::Timestamp::now());
        let whole = job.as_ref().map_or(message.clone(), |job| format!("{job}: {message}"));
        let whole = terminal::printable(&whole);
        let line = match self {
            Self::Json => {
                serde_json::json!({ "time": format!("{now:.3}"), "level": level, "job": job, "message": message })
                    .to_string()
            }
            Self::Priorities => format!("<{priority}>{whole}"),
            // `journalctl` shows only the message, so that names the job too.
            Self::Journal(journal) => {
                let (metadata, whole) = (event.metadata(), format_args!("{whole}"));
                let Some(field) = metadata.fields().field("message") else { return };
                let values = [(&field, Some(&whole as &dyn Value))];
                return journal.on_event(&Event::new(metadata, &metadata.fields().value_set(&values)), context);
            }
            Self::Text { with_time, color } => {
                let time = if *with_time { format!("{now:.3} ") } else { String::new() };
                match (color_code, color) {
                    (0, _) => format!("{time}{whole}"),
                    (_, true) => format!("{time}\x1b[1;{color_code}m{level}: \x1b[0m{whole}"),
                    (_, false) => format!("{time}{level}: {whole}"),
                }
            }
        };
        // A log that cannot be written has nowhere to say so.
        let _ = terminal::above_the_bar(|| std::io::stderr().write_all((line + "\n").as_bytes()));
    }
}
