//! Tables, JSON and the progress bar.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use comfy_table::{Attribute, Cell, CellAlignment, ContentArrangement, Table, presets};
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};

use crate::context::Progress;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(super) fn has_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// Users' text stays text: a control character is shown, and never sent to the terminal.
pub(super) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|letter| if letter.is_control() { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

pub(super) fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// A reader that has gone away, as `head` does, is no error.
pub(super) fn print(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout().lock(), "{text}");
}

pub(super) fn print_json(value: &impl serde::Serialize) {
    print(serde_json::to_string(value).unwrap_or_default());
}

pub(super) fn cell(text: impl ToString) -> Cell {
    Cell::new(printable(&text.to_string()))
}

pub(super) fn number(count: u64) -> Cell {
    Cell::new(indicatif::HumanCount(count)).set_alignment(CellAlignment::Right)
}

pub(super) fn print_table(
    header: impl IntoIterator<Item = impl Into<Cell>>,
    rows: impl IntoIterator<Item = Vec<Cell>>,
    wrap: bool,
) {
    let mut table = Table::new();
    table
        .load_style(presets::UTF8_FULL_CONDENSED)
        .set_header(header.into_iter().map(|name| name.into().add_attribute(Attribute::Bold)).collect::<Vec<_>>());
    if !has_color(&std::io::stdout()) {
        table.force_no_tty();
    }
    // A serial console says that it has no width.
    let wrap = wrap && table.width() != Some(0);
    table
        .set_content_arrangement(if wrap { ContentArrangement::Dynamic } else { ContentArrangement::Disabled })
        .add_rows(rows);
    print(table);
}

/// "3 minutes ago".
pub(super) fn ago(time: Option<jiff::Timestamp>) -> String {
    time.map_or("never".into(), |time| {
        format!("{} ago", indicatif::HumanDuration(jiff::Timestamp::now().duration_since(time).unsigned_abs()))
    })
}

pub(super) fn above_the_bar<T>(write: impl FnOnce() -> T) -> T {
    BARS.suspend(write)
}

/// Shows a bar on a terminal while `work` runs, unless that is over at once. A log gets a line now and then.
pub(super) fn with_progress<T>(label: &str, progress: &Progress, work: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if !std::io::stderr().is_terminal() {
                while ended.recv_timeout(Duration::from_secs(10)) == Err(RecvTimeoutError::Timeout) {
                    if let total @ 1.. = progress.total.load(Ordering::Relaxed) {
                        let done = progress.done.load(Ordering::Relaxed).min(total);
                        tracing::info!("{label}: read {} of {}", HumanBytes(done), HumanBytes(total));
                    }
                }
                return;
            }
            let style = ProgressStyle::with_template(
                "{prefix:.bold} {wide_bar:.cyan/blue} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
            );
            let mut bar = None;
            while ended.recv_timeout(Duration::from_millis(80)) == Err(RecvTimeoutError::Timeout) {
                let (total, done) = (progress.total.load(Ordering::Relaxed), progress.done.load(Ordering::Relaxed));
                if let (1.., Ok(style)) = (total, &style) {
                    let bar: &ProgressBar = bar.get_or_insert_with(|| {
                        BARS.add(
                            ProgressBar::new(total)
                                .with_style(style.clone())
                                .with_prefix(printable(label).into_owned()),
                        )
                    });
                    bar.set_length(total);
                    bar.set_position(done.min(total));
                }
            }
            bar.inspect(ProgressBar::finish_and_clear);
        });
        let _running = running;
        work()
    })
}
