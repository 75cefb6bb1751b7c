//! The command line: a thin front on the library.

mod args;
mod backfill;
mod check;
mod describe;
mod events;
mod init;
mod init_source;
mod inspect;
mod jobs;
mod log;
mod look;
mod move_state;
mod prompt;
mod rejects;
mod rows;
mod run;
mod status;
mod terminal;
mod test;
mod wrangle;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use tokio::runtime::Handle;

use crate::config::ConfigError;
use crate::context;
use crate::daemon::{self, Origin, ServeError};
use crate::diagnostic::{Code, Diagnostic, name_state_in_commands};
use crate::run::Action;
use args::{Args, Command, Global, When};

/// Why a command ends with a code other than 0.
enum Failure {
    /// A file is held or a run failed, and that has been said.
    Reported,
    Failed(String),
    Run(Diagnostic),
    Usage(String),
    Config(ConfigError),
}

type Result<T = ()> = std::result::Result<T, Failure>;

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl From<context::Error> for Failure {
    fn from(error: context::Error) -> Self {
        Self::Run(error.diagnostic())
    }
}

/// What every command has.
struct App {
    global: Global,
    runtime: Handle,
}

pub fn main() -> ExitCode {
    let Args { global, command } = Args::parse();
    if matches!(command, Command::Serve { .. }) {
        daemon::restart_with_lean_allocators();
    }
    log::start(global.verbose, matches!(command, Command::Serve { .. }), global.log_format);
    // The runtime only waits on the network; decoding has a pool of its own.
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().min(4));
    let runtime = match tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return exit_code(Err(Failure::Failed(format!("cannot start: {error}"))), global.json),
    };
    let app = App { global, runtime: runtime.handle().clone() };
    let result = {
        // Connections are dropped on this thread, and need the runtime to close.
        let _inside = runtime.enter();
        app.dispatch(command)
    };
    runtime.shutdown_timeout(Duration::from_millis(100));
    exit_code(result, app.global.json)
}

fn exit_code(result: Result, json: bool) -> ExitCode {
    let kind = if let Err(Failure::Run(error)) = &result { error.code } else { Code::Other };
    let (code, message) = match result {
        Ok(()) => (0, None),
        Err(Failure::Reported) => (1, None),
        Err(Failure::Config(error)) if error.problems.is_empty() => (78, None),
        Err(Failure::Failed(message)) => (1, Some(message)),
        Err(Failure::Run(error)) => (1, Some(error.to_string())),
        Err(Failure::Usage(message)) => (2, Some(message)),
        Err(Failure::Config(error)) => {
            check::show_problems(&error, json);
            (78, None)
        }
    };
    if let Some(message) = message {
        tracing::error!("{message}");
        if json {
            terminal::print_json(&serde_json::json!({ "error": message, "code": kind }));
        }
    }
    ExitCode::from(code)
}

impl App {
    fn dispatch(&self, command: Command) -> Result {
        match command {
            Command::Run { jobs, when, dry_run: false } => self.run(&jobs, &when),
            Command::Run { jobs, when, dry_run: true } => self.dry_run(&jobs, &when),
            Command::Serve { folder, listen } => self.serve(&folder, listen),
            Command::Backfill(backfill) => self.backfill(&backfill),
            Command::Check { paths, connect, show } => self.check(&paths, connect, show),
            Command::Test(test) => self.test(&test),
            Command::Init(init) => self.init(&init),
            Command::Preview { target, rows } => self.preview(&target, rows),
            Command::Schema { target, reset: false } => self.schema(&target),
            Command::Schema { target, reset: true } => self.reset_schema(&target),
            Command::Profile { target } => self.profile(&target),
            Command::Wrangle { job, when } => self.wrangle(&job, &when),
            Command::Status { paths } => self.status(&paths),
            Command::History { job, count } => self.history(&job, count),
            Command::Files { job, only, when, from, to } => self.files(&job, &only, &when, from.zip(to)),
            Command::Rejects { job, files, out } => self.rejects(&job, &files, out.as_deref()),
            Command::Versions { job } => self.versions(&job),
            Command::Retry { job, files, when } => self.act(Action::Retry, &job, &files, &when),
            Command::Skip(named) => self.act(Action::Skip, &named.job, &named.files, &named.when),
            Command::Unload(named) => self.act(Action::Unload, &named.job, &named.files, &named.when),
            Command::Reload(reload) => self.reload(&reload),
            Command::Rebuild { job } => self.rebuild(&job),
            Command::Compact { job } => self.compact(&job),
            Command::Resync { job } => self.act(Action::Resync, &job, &[], &When::default()),
            Command::Replay(replay) => self.replay(&replay),
            Command::MoveState { from, config } => self.move_state(&from, &config),
            Command::JsonSchema { settings, template } => describe::json_schema(settings, template),
            Command::Completions { shell } => describe::completions(shell),
            Command::Man { folder } => describe::man_pages(&folder),
        }
    }

    fn serve(&self, folder: &std::path::Path, listen: Option<std::net::SocketAddr>) -> Result {
        if !folder.is_dir() {
            return Err(Failure::Usage(format!(
                "{} is not a folder; give the one that has `jobs` in it",
                folder.display()
            )));
        }
        self.global.state.as_deref().inspect(|state| name_state_in_commands(state));
        let json = self.global.json;
        let on_report = Arc::new(move |report: &context::Report| {
            if json {
                terminal::print_json(report);
            }
        });
        let origin =
            Origin { folder: folder.to_owned(), state: self.global.state.clone(), overrides: self.overrides() };
        daemon::serve(origin, listen, &self.runtime, on_report, crate::console::routes).map_err(|error| match error {
            ServeError::Config(error) => Failure::Config(error),
            ServeError::Failed(message) => Failure::Failed(message),
        })
    }
}
