//! Runs the command of `[on_load]`. Its arguments may be secrets, so no error has them.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tracing::{Span, info};

use crate::config::EventCommand;
use crate::context::Context;
use crate::diagnostic::{Code, Diagnostic};

const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// Between SIGTERM and SIGKILL, for a program such as dbt to cancel its queries.
const GRACE: Duration = Duration::from_secs(10);
/// A process that the command has left running may keep its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
const LONGEST_LINE: u64 = 4096;

pub(super) fn run(command: &EventCommand, input: &str, timeout: Duration, context: &Context) -> Result<(), Diagnostic> {
    let fail = |what: String, remedy: &str| {
        Diagnostic::new(Code::Command, format!("the command `{}` {what}", command.program)).advise(remedy)
    };
    let (mut child, output_ended) = start(command, input, context)
        .map_err(|error| fail(format!("cannot be started: {error}"), "check [on_load] command, and the PATH"))?;
    let ended = wait(&mut child, timeout, || context.check_stop().is_err());
    if ended.is_none() {
        end(&mut child);
    }
    let _ = output_ended.recv_timeout(LAST_OUTPUT);
    match ended {
        Some(status) if status.success() => Ok(()),
        Some(status) => Err(fail(format!("ended with {status}"), "its output is in the log")),
        None if context.check_stop().is_err() => Err(fail("was stopped".into(), "")),
        None => Err(fail(format!("did not end within {timeout:?}"), "raise [on_load] timeout if it needs longer")),
    }
}

/// The channel closes when all of its output is in the log.
fn start(command: &EventCommand, input: &str, context: &Context) -> io::Result<(Child, mpsc::Receiver<()>)> {
    // Unlike a pipe, a file takes a large event from us whether or not the command reads it.
    let mut stdin = tempfile::tempfile_in(&context.settings.state)?;
    writeln!(stdin, "{input}")?;
    stdin.rewind()?;
    let ((output, writer), (is_open, output_ended)) = (io::pipe()?, mpsc::channel());
    let (span, name) = (Span::current(), command.program.clone());
    std::thread::Builder::new().name("command".into()).spawn(move || {
        span.in_scope(|| log_lines(&name, output));
        drop(is_open);
    })?;
    let program = match command.program.contains('/') {
        true => command.folder.join(&command.program),
        false => command.program.clone().into(),
    };
    // A group of its own lets a timeout end its children too.
    let child = Command::new(program)
        .args(&command.arguments)
        .current_dir(&command.folder)
        .env_remove("NOTIFY_SOCKET")
        .stdin(stdin)
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    Ok((child, output_ended))
}

fn log_lines(name: &str, output: PipeReader) {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        info!("{name}: {}", String::from_utf8_lossy(&line).trim_end());
        line.clear();
    }
}

/// `None` if it is still running.
fn wait(child: &mut Child, longest: Duration, gives_up: impl Fn() -> bool) -> Option<ExitStatus> {
    let started = Instant::now();
    loop {
        let status = child.try_wait().ok().flatten();
        if status.is_some() || gives_up() || started.elapsed() >= longest {
            return status;
        }
        std::thread::sleep(LOOK_AGAIN);
    }
}

fn end(child: &mut Child) {
    let group = Pid::from_child(child);
    // These fail only if no process is left.
    let _ = kill_process_group(group, Signal::TERM);
    wait(child, GRACE, || false);
    let _ = kill_process_group(group, Signal::KILL);
    let _ = child.kill().and_then(|()| child.wait());
}
