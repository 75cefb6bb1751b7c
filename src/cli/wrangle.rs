//! `wrangle`: directives tried one by one on a sample.

use std::io::IsTerminal;
use std::path::Path;

use rustyline::error::ReadlineError;
use tracing::{error, warn};

use super::args::When;
use super::prompt::{self, COMMANDS, Words};
use super::rows::{print_rows, print_rows_json, summary};
use super::terminal::{cell, number, print, print_table, printable, shortened};
use super::{App, Failure, Result};
use crate::config::{self, ConfigError, Job, Overrides};
use crate::decode::{Note, Reject};
use crate::explore::{self, Files, Look, Sample};
use crate::recipe::Library;
use crate::values::counted;

const SAMPLE_ROWS: usize = 1000;
const SHOWN_ROWS: usize = 10;

struct Session<'a> {
    app: &'a App,
    files: Files,
    /// As its file has it.
    saved: Job,
    /// With the steps so far.
    job: Job,
    look: Look<Sample>,
    said: Vec<Note>,
}

fn recipe_of(job: &Job) -> &str {
    job.transform.as_ref().map_or("", |transform| &transform.text)
}

fn complain(problems: ConfigError) {
    for problem in problems.problems {
        error!("{}{}", problem.cause, problem.fix.map(|fix| format!("; {fix}")).unwrap_or_default());
    }
}

impl App {
    pub fn wrangle(&self, path: &Path, when: &When) -> Result {
        let loaded = self.load_job(path, &self.overrides())?;
        let (saved, context) = (Job::clone(&loaded.job), self.context(loaded.settings));
        let job = self.with_recipe(&saved, recipe_of(&saved))?;
        let mut files = Files::open(&job, &context, when.request(&job)?.at, Some(SAMPLE_ROWS))?;
        files.ignores_bad_rows = true;
        let look = files.look(&job, |_| Sample::default())?;
        let mut session = Session { app: self, files, saved, job, look, said: Vec::new() };
        session.show(SHOWN_ROWS);
        session.converse()
    }

    fn with_recipe(&self, job: &Job, recipe: &str) -> Result<Job> {
        let overrides = Overrides { recipe: Some(recipe.to_owned()), ..self.overrides() };
        Ok(Job::clone(&self.load_job(&job.path, &overrides)?.job))
    }
}

impl Session<'_> {
    fn library(&self) -> Library {
        self.job.transform.as_ref().map(|transform| transform.library.clone()).unwrap_or_default()
    }

    fn converse(&mut self) -> Result {
        let failed = |error| Failure::Failed(format!("cannot read from the terminal: {error}"));
        let (mut prompt, is_person) = (prompt::open().map_err(failed)?, std::io::stdin().is_terminal());
        if is_person {
            print("Type a directive, or `help`. Tab completes.");
        }
        let mut has_warned = !is_person;
        loop {
            let columns = self.look.schema.columns.iter().map(|column| column.name.clone()).collect();
            prompt.set_helper(Some(Words { library: self.library(), columns }));
            let line = match prompt.readline(if is_person { "wrangle> " } else { "" }) {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => "quit".to_owned(),
                line => line.map_err(failed)?,
            };
            let done = match line.trim().split_once(' ').unwrap_or((line.trim(), "")) {
                ("quit" | "exit", "") if has_warned || recipe_of(&self.job) == recipe_of(&self.saved) => return Ok(()),
                ("quit" | "exit", "") => {
                    warn!("the steps are not saved; type `save`, or `quit` again");
                    has_warned = true;
                    continue;
                }
                (command, rest) => self.obey(command, rest.trim(), line.trim()),
            };
            has_warned = !is_person;
            // A script must not go on to save a recipe that lacks one of its steps.
            match done {
                Err(Failure::Config(problems)) if is_person => complain(problems),
                Err(Failure::Run(error)) if is_person => error!("{error}"),
                Err(Failure::Failed(message) | Failure::Usage(message)) if is_person => error!("{message}"),
                done => done?,
            }
        }
    }

    fn obey(&mut self, command: &str, rest: &str, line: &str) -> Result {
        let recipe = recipe_of(&self.job).to_owned();
        let steps = || self.job.transform.iter().flat_map(|transform| transform.recipe.statements());
        match (command, rest) {
            ("", _) => {}
            ("help" | "?", word) => help(&self.library(), word),
            ("show", "") => self.show(2 * SHOWN_ROWS),
            ("show", count) => self.show(count.parse().map_err(|_| Failure::Usage("write `show 50`".into()))?),
            ("columns", "") => {
                let columns = self.look.schema.columns.iter();
                print_table(
                    ["Column", "Type"],
                    columns.map(|column| vec![cell(&column.name), cell(column.type_name())]),
                    true,
                )
            }
            ("rejects", "") => self.show_rejects(2 * SHOWN_ROWS),
            ("steps", "") if steps().next().is_none() => print("no steps yet"),
            ("steps", "") => {
                steps().zip(1..).for_each(|((_, text), step)| print(format!("{step:>3}  {}", printable(text))))
            }
            ("undo", "") => {
                let (line, _) = steps().last().ok_or_else(|| Failure::Usage("there is no step to undo".into()))?;
                self.try_recipe(&recipe.split_inclusive('\n').take(line - 1).collect::<String>())?
            }
            ("save", "") => {
                config::save_recipe(&self.saved, &recipe)?;
                let (count, file) = (steps().count(), self.job.transform.as_ref().and_then(|own| own.file.as_ref()));
                print(format!("saved {} to {}", counted(count, "step"), file.unwrap_or(&self.job.path).display()));
                self.saved = self.job.clone();
            }
            _ => {
                let separator = if recipe.is_empty() || recipe.ends_with('\n') { "" } else { "\n" };
                self.try_recipe(&format!("{recipe}{separator}{line}\n"))?
            }
        }
        Ok(())
    }

    fn try_recipe(&mut self, recipe: &str) -> Result {
        let job = self.app.with_recipe(&self.job, recipe)?;
        self.look = self.files.look(&job, |_| Sample::default())?;
        self.job = job;
        self.show(SHOWN_ROWS);
        Ok(())
    }

    fn show(&mut self, most: usize) {
        let look = &self.look;
        look.notes.iter().filter(|note| !self.said.contains(note)).for_each(explore::log_note);
        self.said.clone_from(&look.notes);
        look.held.iter().for_each(|problem| warn!("{} would be held: {}", problem.file, problem.reason));
        if self.app.global.json {
            return print_rows_json(look, &look.output.batches, most);
        }
        print_rows(&look.schema, &look.output.batches, most);
        print(summary(look, look.output.batches.iter().map(|batch| batch.num_rows() as u64).sum()));
        if let Some((_, first)) = look.output.rejects.first() {
            print(printable(&format!(
                "the first reject is line {}: {}; `rejects` shows more",
                first.line, first.reason
            )));
        }
    }

    fn show_rejects(&self, most: usize) {
        let cells = |(file, reject): &(String, Reject)| {
            let step = reject.directive.as_deref().unwrap_or_default();
            vec![
                cell(file),
                number(reject.line),
                cell(step),
                cell(reject.all_reasons(false)),
                cell(shortened(&reject.record, 60)),
            ]
        };
        let rejects = &self.look.output.rejects;
        print_table(["File", "Line", "Directive", "Reason", "Record"], rejects.iter().take(most).map(cells), true);
        print(counted(rejects.len(), "rejected row"));
    }
}

fn help(library: &Library, word: &str) {
    if word.is_empty() {
        let all: Vec<_> = library.definitions().collect();
        let family = |family: &[&crate::recipe::definition::Definition]| {
            vec![
                cell(family[0].family),
                cell(family.iter().map(|own| own.name.as_str()).collect::<Vec<_>>().join("  ")),
            ]
        };
        print_table(["For", "Directives"], all.chunk_by(|one, other| one.family == other.family).map(family), true);
        return print_table(
            ["Command", "Shows or does"],
            COMMANDS.map(|(usage, help)| vec![cell(usage), cell(help)]),
            true,
        );
    }
    let (exact, lower) = (library.find(word), word.to_lowercase());
    let mentions =
        library.definitions().filter(|own| own.name.contains(&lower) || own.help.to_lowercase().contains(&lower));
    let found: Vec<_> = exact.as_ref().map_or_else(|_| mentions.collect(), |own| vec![*own]);
    for own in &found {
        print(format!("{}\n    {}\n    Example: {}", own.usage(), printable(&own.help), printable(&own.example)));
    }
    exact.err().filter(|_| found.is_empty()).inspect(|why| error!("{why}"));
}
