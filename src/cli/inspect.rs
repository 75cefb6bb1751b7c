//! The commands that tell how jobs and files stand.

use std::path::{Path, PathBuf};

use comfy_table::{Cell, CellAlignment, Color};
use foldhash::HashSet;
use indicatif::HumanBytes;
use jiff::Timestamp;
use serde_json::json;

use super::args::When;
use super::jobs::Loaded;
use super::terminal::{cell, number, print, print_json, print_table};
use super::{App, Result};
use crate::context;
use crate::explore::{self, FileLine};
use crate::ledger::KeptFor;
use crate::values::counted;

/// Of the deliveries that have left the source.
const MOST_PAST_FILES: usize = 20;

fn size(bytes: u64) -> Cell {
    cell(HumanBytes(bytes)).set_alignment(CellAlignment::Right)
}

fn clause(text: Option<String>) -> String {
    text.map(|text| format!("; {text}")).unwrap_or_default()
}

fn show_files(lines: &[FileLine]) {
    let row = |line: &FileLine| {
        let color = match line.state {
            "loaded" => Color::Green,
            "held" | "kept" | "changed" | "missing" => Color::Red,
            "due" | "settling" | "waiting" => Color::Yellow,
            _ => Color::Reset,
        };
        vec![
            cell(&line.file),
            size(line.size),
            cell(line.state).fg(color),
            line.load.rows.map_or(cell(""), number),
            cell(&line.reason),
        ]
    };
    if !lines.is_empty() {
        print_table(["File", "Size", "State", "Rows", "Reason"], lines.iter().map(row), true);
    }
}

#[derive(serde::Serialize)]
struct OfJob<'a, T> {
    job: &'a str,
    #[serde(flatten)]
    line: T,
}

impl App {
    pub fn files(&self, path: &Path, only: &[String], when: &When, range: Option<(String, String)>) -> Result {
        self.for_branches(path, |loaded| self.files_of(loaded, only, when, range.as_ref()))
    }

    fn files_of(&self, loaded: &Loaded, only: &[String], when: &When, range: Option<&(String, String)>) -> Result {
        let dates = range.map(|(from, to)| super::backfill::dates(&loaded.job, from, to)).transpose()?;
        let request = context::Request { dates, ..when.request(&loaded.job)? };
        let context = self.context_for(loaded, &[]);
        let (mut lines, dates) = explore::files(&loaded.job, &context, request)?;
        let listed = counted(lines.iter().filter(|line| line.state != "kept").count(), "file");
        let is_wanted = |line: &FileLine| only.is_empty() || only.iter().any(|state| state == line.state);
        let urls: HashSet<_> = lines.iter().map(|line| line.url.as_str()).collect();
        let has_left = |line: &FileLine| is_wanted(line) && !urls.contains(line.url.as_str());
        let (past, has_more) = match request.other_window() {
            Some(_) => Default::default(),
            None => {
                explore::past_files(&loaded.job, &context, Timestamp::MIN..Timestamp::MAX, MOST_PAST_FILES, has_left)?
            }
        };
        lines.retain(is_wanted);
        let shown = if only.is_empty() { String::new() } else { format!("{} of ", lines.len()) };
        let newest = if has_more { "the newest " } else { "" };
        let left =
            if past.is_empty() { String::new() } else { format!(", and {newest}{} no longer listed", past.len()) };
        lines.extend(past);
        if self.global.json {
            lines.iter().for_each(|line| print_json(&OfJob { job: &loaded.job.name, line }));
        } else {
            show_files(&lines);
            print(format!("{shown}{listed} in {}{left}{}", loaded.job.source.location, clause(dates)));
        }
        Ok(())
    }

    pub fn dry_run(&self, paths: &[PathBuf], when: &When) -> Result {
        for loaded in self.load_jobs(paths)? {
            let (mut lines, dates) =
                explore::files(&loaded.job, &self.context(loaded.settings.clone()), when.request(&loaded.job)?)?;
            let (listed, held) = (lines.len(), lines.iter().filter(|line| line.state == "held").count());
            lines.retain(|line| matches!(line.state, "due" | "settling"));
            if self.global.json {
                print_json(
                    &json!({ "job": loaded.job.name, "dry_run": true, "files_loaded": 0, "files_held": held, "rows": 0, "rows_rejected": 0, "due": lines }),
                );
            } else {
                show_files(&lines);
                print(format!(
                    "{}: a run would read {} of {listed}{}",
                    loaded.job.name,
                    counted(lines.len(), "file"),
                    clause(dates)
                ));
            }
        }
        Ok(())
    }

    pub fn versions(&self, path: &Path) -> Result {
        self.for_branches(path, |loaded| self.versions_of(loaded))
    }

    fn versions_of(&self, loaded: &Loaded) -> Result {
        let versions = explore::versions(&loaded.job, &self.context(loaded.settings.clone()))?;
        let name = |url: &'_ str| loaded.job.select.path(url).unwrap_or(url).to_owned();
        if self.global.json {
            for version in &versions {
                print_json(&json!({
                    "job": loaded.job.name, "version": version.number, "file": name(&version.url), "size": version.size, "hash": version.hash,
                    "kept_at": version.kept_at, "kept_for": version.kept_for, "url": version.url,
                }));
            }
        } else if versions.is_empty() {
            print("No copies are kept. [source] keep_versions keeps one of every delivery.");
        } else {
            let why = |kept_for| match kept_for {
                KeptFor::Held => "held, and not loaded",
                KeptFor::Replay => "keep_versions",
                KeptFor::Deleted => "deleted from the source",
            };
            let rows = versions.iter().map(|kept| {
                vec![
                    number(kept.number),
                    cell(name(&kept.url)),
                    size(kept.size),
                    cell(format!("{:.0}", kept.kept_at)),
                    cell(why(kept.kept_for)),
                ]
            });
            print_table(["Version", "File", "Size", "Kept at", "Because"], rows, true);
        }
        Ok(())
    }
}
