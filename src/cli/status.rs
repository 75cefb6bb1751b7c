//! `status` and `history`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use comfy_table::{Cell, Color};
use indicatif::{HumanBytes, HumanDuration};
use jiff::Timestamp;
use serde_json::json;

use super::jobs::{Loaded, choose, job_and_sink, usual_config, without_templates};
use super::terminal::{ago, cell, number, print, print_json, print_table, printable};
use super::{App, Failure, Result};
use crate::config::{ConfigError, Job, SETTINGS_FILE, Settings, folder_of, job_files};
use crate::diagnostic::with_arguments;
use crate::ledger::{Period, PeriodState, Run};
use crate::monitor::{Cause, Daemon, Health, Monitor, Status};
use crate::values::counted;

impl App {
    pub fn status(&self, paths: &[PathBuf]) -> Result {
        let paths = without_templates(paths);
        let paths = match (&paths[..], usual_config()) {
            ([], None) => return Err(Failure::Usage("give a job file or a config folder".into())),
            ([], Some(folder)) => vec![(folder, None)],
            _ => paths.iter().map(|path| job_and_sink(path)).collect(),
        };
        let mut statuses = Vec::new();
        let (mut daemons, mut is_broken) = (Vec::new(), false);
        for (path, sink) in &paths {
            let is_folder = path.is_dir();
            let files = if is_folder { job_files(path)? } else { vec![path.clone()] };
            let first = files.first().cloned().unwrap_or_else(|| path.join("job"));
            let folder = folder_of(&first);
            let (settings, broken) = self.settings_in_force(&folder)?;
            let monitor = Monitor::new(Arc::new(settings));
            let surroundings = monitor.surroundings(&folder, broken.as_ref());
            is_broken |= surroundings.troubles.iter().any(|trouble| trouble.kind == "config");
            daemons.extend(surroundings.daemon.clone().filter(|daemon| !daemons.contains(daemon)));
            for file in files.iter().filter(|file| !file.ends_with(SETTINGS_FILE)) {
                let own = match Job::load_branches(file, &self.overrides(), &monitor.settings()) {
                    Ok(jobs) => {
                        let jobs = choose(&Vec::from_iter(jobs.into_iter().map(Arc::new)), *sink)?;
                        jobs.iter().map(|job| monitor.status(job, Timestamp::now())).collect()
                    }
                    Err(error) if !file.exists() => return Err(error.into()),
                    Err(error) => vec![monitor.status_of_broken(file, &error, &surroundings)],
                };
                statuses.extend(own.into_iter().map(|status| status.amid(&surroundings)));
            }
            if let Some(error) = broken.filter(|_| statuses.is_empty()) {
                return Err(error.into());
            }
        }
        if self.global.json {
            statuses.iter().for_each(print_json);
        } else {
            daemons.iter().for_each(show_daemon);
            show_statuses(&statuses);
        }
        match statuses.iter().map(|status| status.health).chain(is_broken.then_some(Health::BadConfig)).min() {
            Some(Health::BadConfig) => Err(Failure::Config(ConfigError::default())),
            Some(Health::Ok | Health::NeverRun) | None => Ok(()),
            Some(_) => Err(Failure::Reported),
        }
    }

    /// With what is wrong with the file. A guess at a broken one counts only if it leads to the daemon's state folder.
    fn settings_in_force(&self, folder: &Path) -> Result<(Settings, Option<ConfigError>)> {
        let state = self.global.state.as_deref();
        let error = match Settings::find(folder, state) {
            Ok(settings) => return Ok((settings, None)),
            Err(error) => error,
        };
        match Settings::guess(folder, state) {
            Ok(guess) if Daemon::find(&guess.state, folder).is_some() => Ok((guess, Some(error))),
            _ => Err(error.into()),
        }
    }

    pub fn history(&self, path: &Path, most: u32) -> Result {
        self.for_branches(path, |loaded| self.history_of(loaded, most))
    }

    fn history_of(&self, loaded: &Loaded, most: u32) -> Result {
        let history = Monitor::new(loaded.settings.clone()).history(&loaded.job, most)?;
        if self.global.json {
            print_json(&json!({ "job": loaded.job.name, "runs": history.runs, "periods": history.periods }));
            return Ok(());
        }
        if history.runs.is_empty() {
            print("No run has loaded or held a file, or failed.");
        } else {
            let header = ["Run", "Seconds", "Loaded", "Held", "Rows", "Rejected", "Size", "Error"];
            print_table(header, history.runs.iter().map(run_row), true);
        }
        if let Some(expect) = loaded.job.expect.as_ref().filter(|_| !history.periods.is_empty()) {
            let row = |period: &Period| {
                let completed = period.completed_at.map(|time| format!("complete at {}", expect.name(time)));
                let remark = completed.or(period.lacks.clone()).unwrap_or_default();
                let (word, color) = period_state(period.state);
                let deadline = cell(expect.name(period.deadline));
                vec![deadline, cell(word).fg(color), number(period.files), number(period.rows), cell(remark)]
            };
            print_table(["Deadline", "State", "Files", "Rows", "Remark"], history.periods.iter().map(row), true);
        }
        Ok(())
    }
}

fn run_row(run: &Run) -> Vec<Cell> {
    let times = if run.times > 1 { format!("{} times: ", run.times) } else { String::new() };
    // The remedy is for `status`, while the failure lasts.
    let cause = run.error.as_ref().map(|error| error.cause_and_remedy(None).0).unwrap_or_default();
    let counts = [run.files_loaded, run.files_held, run.rows, run.rows_rejected].map(number);
    let start = [cell(format!("{:.0}", run.at)), cell(format!("{:.2}", run.seconds))];
    let end = [cell(HumanBytes(run.bytes)), cell(times + cause.as_str())];
    start.into_iter().chain(counts).chain(end).collect()
}

fn period_state(state: PeriodState) -> (&'static str, Color) {
    match state {
        PeriodState::Pending => ("pending", Color::Reset),
        PeriodState::OnTime => ("on time", Color::Green),
        PeriodState::Late => ("late", Color::Yellow),
        PeriodState::Missing => ("missing", Color::Red),
    }
}

fn deliveries(status: &Status) -> Cell {
    let Some(expected) = &status.expect else { return cell("") };
    let now = Timestamp::now();
    let last = expected.periods.iter().find(|period| period.deadline <= now).map(|period| period_state(period.state));
    let last = match expected.missing.len() {
        0 => last.map(|(word, color)| (word.to_owned(), color)),
        count => Some((format!("{count} missing"), Color::Red)),
    };
    let next = expected.next_deadline.map(|deadline| {
        let is_complete = expected.periods.iter().any(|period| period.deadline == deadline && period.lacks.is_none());
        let wait = HumanDuration(deadline.duration_since(now).unsigned_abs());
        if is_complete { "next is complete".to_owned() } else { format!("next due in {wait}") }
    });
    let (last, color) = last.unzip();
    cell(last.into_iter().chain(next).collect::<Vec<_>>().join(", ")).fg(color.unwrap_or(Color::Reset))
}

fn show_daemon(daemon: &Daemon) {
    let Daemon { started, address, .. } = daemon;
    print(match daemon.stopped {
        _ if daemon.running => format!("daemon: running since {started:.0}, console at http://{address}"),
        Some(stopped) => format!("daemon: not running; stopped at {stopped:.0}"),
        None => format!("daemon: not running; it started at {started:.0}, and has died"),
    });
}

fn show_statuses(statuses: &[Status]) {
    let expects = statuses.iter().any(|status| status.expect.is_some());
    let row = |status: &Status| {
        let health = match status.health {
            Health::Ok | Health::NeverRun if status.paused => cell("paused").fg(Color::Yellow),
            Health::Ok => cell("ok").fg(Color::Green),
            Health::NeverRun => cell("not run yet"),
            Health::Held => cell(format!("{} held", counted(status.files_held, "file"))).fg(Color::Yellow),
            Health::Missing => cell("missing").fg(Color::Red),
            Health::Attention => cell("needs attention").fg(Color::Yellow),
            Health::Stalled => cell("stalled").fg(Color::Red),
            Health::Failing => cell("failing").fg(Color::Red),
            Health::BadConfig => cell("bad config").fg(Color::Red),
        };
        let is_also_paused = status.paused && status.health < Health::NeverRun;
        let health =
            if is_also_paused { cell(format!("{}, paused", health.content())).fg(Color::Yellow) } else { health };
        let mut row = vec![cell(&status.job), health];
        if status.last_run.is_some() || status.health > Health::Failing {
            row.extend([status.last_run, status.last_load].map(|time| cell(ago(time))));
            row.extend([number(status.files_loaded), number(status.rows)]);
            row.extend(expects.then(|| deliveries(status)));
        }
        row
    };
    let header = ["Job", "Health", "Last run", "Last load", "Files", "Rows"];
    print_table(header.into_iter().chain(expects.then_some("Deliveries")), statuses.iter().map(row), true);
    // What many jobs share, such as a full disk, is said once.
    let mut causes = indexmap::IndexMap::<_, (&Cause, Vec<&str>)>::new();
    let mut worst_first: Vec<_> = statuses.iter().collect();
    worst_first.sort_by_key(|status| status.health);
    for status in worst_first {
        for cause in &status.causes {
            // One job's remedy for a shared failure, such as a refused login, serves them all.
            let key = (&cause.cause, (cause.kind != "failing").then_some(&cause.remedy));
            causes.entry(key).or_insert((cause, Vec::new())).1.push(&status.job);
        }
    }
    for group in Vec::from_iter(causes.into_values()).chunk_by(|(first, _), (second, _)| first.remedy == second.remedy)
    {
        print("");
        for (cause, jobs) in group {
            let others =
                if jobs.len() > 1 { format!(" and {}", counted(jobs.len() - 1, "other job")) } else { String::new() };
            print(printable(&format!("{}{others}: {}", jobs[0], cause.cause)));
        }
        print(format!("  → {}", printable(&group[0].0.remedy)));
    }
    let is_retried = |status: &&Status| status.health == Health::Failing && !status.paused;
    if let Some(daemon) = statuses.iter().filter(is_retried).find_map(|own| own.daemon.as_ref().filter(|it| it.running))
    {
        let advice = "The daemon keeps trying. Once the cause is mended, `ingestd retry` spares you the wait.";
        print(format!("\n{}", printable(&with_arguments(advice, (&daemon.folder, None)))));
    }
}
