//! Logs go to stderr: plain lines for a person, with times or priorities for a daemon.

use std::fmt;
use std::io::{IsTerminal, Write};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::terminal;

pub(super) fn start(verbose: bool, is_daemon: bool) {
    let journal = is_daemon && std::env::var_os("JOURNAL_STREAM").is_some() && !std::io::stderr().is_terminal();
    let format = Line { is_daemon, journal, color: terminal::has_color(&std::io::stderr()) };
    // Other crates' logs can hold secrets, such as a command to a server.
    let filter = Targets::new().with_target("ingestd", if verbose { Level::DEBUG } else { Level::INFO });
    let values_only = tracing_subscriber::fmt::format::debug_fn(|writer, _, value| {
        write!(writer, "{}", terminal::printable(&format!("{value:?}")))
    });
    let layer =
        tracing_subscriber::fmt::layer().fmt_fields(values_only).event_format(format).with_writer(|| AboveTheBar);
    tracing_subscriber::registry().with(layer).with(filter).init();
}

struct AboveTheBar;

impl Write for AboveTheBar {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        terminal::above_the_bar(|| std::io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct Line {
    is_daemon: bool,
    journal: bool,
    color: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Line {
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let (word, color, priority) = match *event.metadata().level() {
            Level::ERROR => ("error: ", 31, 3),
            Level::WARN => ("warning: ", 33, 4),
            Level::INFO => ("", 0, 6),
            _ => ("", 0, 7),
        };
        if self.journal {
            write!(out, "<{priority}>")?;
        } else if self.is_daemon {
            write!(out, "{:.3} ", jiff::Timestamp::now())?;
        }
        if self.color && !word.is_empty() { write!(out, "\x1b[1;{color}m{word}\x1b[0m") } else { out.write_str(word) }?;
        if let Some(job) = context.lookup_current() {
            write!(out, "{}: ", job.extensions().get::<FormattedFields<N>>().map_or("", |name| name.as_str()))?;
        }
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}
