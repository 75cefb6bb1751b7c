//! What has become of each file, and how each job is doing. Nothing here changes a source or a sink.

use foldhash::HashMap;

use super::file_line::{Explanation, FileLine, FileLoad, explain_delivery};
use crate::config::{After, Job};
use crate::context::{Context, Request, Result, open_ledger};
use crate::diagnostic::{Piece, with_arguments};
use crate::history::{History, state_of};
use crate::ledger::{By, Fate, FileState, KeptFor, Version};
use crate::load::outputs;
use crate::run::{Access, logging_in, with_session};
use crate::select::{Candidate, Narrowing, PassedOver, Standing};
use crate::sink::Sink;
use crate::source::{Dates, Detail, Retention, Spool};

/// Every file in the source, and every held copy that is no longer there, in name order. With them,
/// the dates that were covered.
pub fn files(job: &Job, context: &Context, request: Request) -> Result<(Vec<FileLine>, Option<String>)> {
    with_session(job, context, Access::Read, |session| {
        let (dates, listing) = logging_in(session, |session| {
            session.catch_up()?;
            let dates = Dates::new(&session.history, session.source.time, request);
            let listing = session.source.list(&mut session.history, dates.window, Narrowing::None, Detail::AllFiles)?;
            Ok((dates, listing))
        })?;
        let history = &session.history;
        let urls = listing
            .candidates
            .iter()
            .map(|file| file.url.clone())
            .chain(listing.of_other_dates().map(|path| job.select.url(path)));
        history.ledger.read_ahead(history.sink.id, By::Url, urls.filter(|url| history.has_delivered(url)))?;
        let mut explainer = Explainer { job, history, retention: Retention::new(session.source) };
        let mut lines = listing.candidates.iter().map(|file| explainer.explain(file)).collect::<Result<Vec<_>>>()?;
        let mut copies = session.source.spool.versions(None)?;
        copies.retain(|copy| copy.kept_for == KeptFor::Held);
        for (entry, why) in &listing.passed_over {
            let url = job.select.url(&entry.path);
            // With `pick`, a held file leaves the window like any other.
            let is_its_copy =
                |copy: &Version| *why == PassedOver::OtherDate && copy.url == url && copy.size == entry.size;
            let held = copies.iter().rposition(is_its_copy).filter(|_| !history.has_delivered(&url));
            let (state, reason, load) = match why {
                _ if let Some(held) = held => {
                    copies.remove(held);
                    let noted = history.known.notes.get(&url).and_then(|note| note.reason.as_ref());
                    let noted = noted.map(|reason| reason.render(Some((&job.argument(), Some(&entry.path)))));
                    let remedy = "it is dated outside the window, so `run --at` or `backfill` tries it again";
                    ("held", noted.map_or(remedy.to_owned(), |cause| format!("{cause}; {remedy}")), FileLoad::default())
                }
                PassedOver::OtherDate if history.state.changed_files.contains(&entry.path) => {
                    let reason = "it has changed since it loaded, and no poll covers its date; a backfill compares it";
                    ("changed", reason.into(), FileLoad::default())
                }
                PassedOver::OtherDate | PassedOver::NotLatest if history.has_delivered(&url) => {
                    explainer.explain_delivered(&url)?
                }
                PassedOver::BehindClaim => {
                    ("waiting", "an earlier file of this name goes first".into(), FileLoad::default())
                }
                _ => {
                    let besides = entry.unreadable.as_ref().map(|fault| format!(", and {fault}")).unwrap_or_default();
                    ("passed over", format!("{}{besides}", passed_over_because(*why)), FileLoad::default())
                }
            };
            lines.push(FileLine {
                file: entry.path.clone(),
                state,
                reason,
                problem: history.known.notes.get(&url).and_then(|note| note.reason.clone()),
                size: entry.size,
                modified: entry.modified,
                load,
                is_listed: true,
                url,
                stamp: entry.stamp.clone(),
            });
        }
        let present = |copy: &Version| {
            listing.candidates.iter().any(|file| {
                file.url == copy.url
                    && history.known.note(file).is_some_and(|note| note.hash.as_ref() == Some(&copy.hash))
            })
        };
        for copy in copies.into_iter().filter(|copy| !present(copy)) {
            if history.has_loaded(&copy)? {
                continue;
            }
            let deliveries = history.latest_of(&copy.url)?;
            let reason = if deliveries.iter().any(|later| later.fate == Fate::Live && later.loaded_at >= copy.kept_at) {
                explainer.completed(
                    "held, and superseded by a version that has loaded; `ingestd skip` dismisses the kept copy",
                    &copy.url,
                )
            } else {
                let replay =
                    Piece::Command(format!("replay --version {}", copy.number)).render(Some((&job.argument(), None)));
                format!("held, and since overwritten or gone; {replay} loads the kept copy")
            };
            lines.push(FileLine {
                file: job.select.name(&copy.url).into(),
                state: "kept",
                reason,
                problem: None,
                size: copy.size,
                modified: Some(copy.kept_at),
                load: FileLoad::default(),
                is_listed: false,
                url: copy.url,
                stamp: copy.hash,
            });
        }
        explainer.mark_missing(session.writer.sink, &mut lines)?;
        lines.sort_by(|first, second| first.file.cmp(&second.file));
        Ok((lines, dates.covered(history, &listing)))
    })
}

pub fn passed_over_because(why: PassedOver) -> &'static str {
    match why {
        PassedOver::NoMatch => "its name does not match [source] match",
        PassedOver::NearMatch => "its name does not match [source] match, though it nearly does",
        PassedOver::OtherDate => {
            "its date is outside the window; the daily sweep goes back to [source] start, and `backfill` loads any date"
        }
        PassedOver::Temporary => "its name is that of a hidden or temporary file",
        PassedOver::Gap => "it stands for files that cannot be seen",
        PassedOver::Marker => "it is a marker for [source] ready",
        PassedOver::OwnFile => "it is the job's own output, archive or state",
        PassedOver::NotLatest | PassedOver::BehindClaim => "a later file is picked in its place",
    }
}

struct Explainer<'s, 'a> {
    job: &'a Job,
    history: &'s History<'a>,
    retention: Retention<'a>,
}

impl Explainer<'_, '_> {
    /// Puts the job and the file at `url` into the commands of a sentence.
    fn completed(&self, literal: &'static str, url: &str) -> String {
        with_arguments(literal, (&self.job.argument(), Some(self.job.select.name(url))))
    }

    /// Changes or adds the line of each file whose output is gone.
    fn mark_missing(&self, sink: &dyn Sink, lines: &mut Vec<FileLine>) -> Result<()> {
        let all = if self.job.check_output {
            outputs::missing(sink, self.history.ledger, &self.history.sink, Some(self.history.state.id))?
        } else {
            Vec::new()
        };
        let mut missing: HashMap<_, _> = all
            .iter()
            .flat_map(|output| output.deliveries.iter().map(|own| (&*own.url, (own, &output.path))))
            .collect();
        let reason = |path: &str, remedy, url: &str| {
            format!("its rows were in {path}, which is missing from the sink; {}", self.completed(remedy, url))
        };
        for line in lines.iter_mut() {
            if let Some((_, path)) = missing.remove(&*line.url).filter(|_| line.state == "loaded") {
                (line.state, line.reason) = ("missing", reason(path, "`ingestd reload` loads it again", &line.url));
            }
        }
        let remedy = "load it again with `ingestd replay` or, once it is in the source, `ingestd reload`. `ingestd unload` gives it up";
        lines.extend(missing.into_values().map(|(delivery, path)| FileLine {
            file: self.job.select.name(&delivery.url).into(),
            state: "missing",
            reason: reason(path, remedy, &delivery.url),
            problem: None,
            size: delivery.size,
            modified: None,
            load: FileLoad {
                delivery: Some(delivery.id),
                loaded_at: None,
                rows: Some(delivery.rows),
                rows_rejected: Some(delivery.rows_rejected),
            },
            is_listed: false,
            url: delivery.url.clone(),
            stamp: delivery.stamp.clone().unwrap_or_default(),
        }));
        Ok(())
    }

    fn explain(&mut self, file: &Candidate) -> Result<FileLine> {
        let problem = self.history.known.notes.get(&file.url).and_then(|note| note.reason.clone());
        let noted =
            problem.as_ref().map(|own| own.render(Some((&self.job.argument(), Some(&file.path))))).unwrap_or_default();
        let plain = |state, reason: &str| (state, reason.to_owned(), FileLoad::default());
        let (state, mut reason, load) = match (&file.entry.unreadable, self.history.standing(file)) {
            (_, Standing::Done(FileState::Skipped)) => {
                plain("skipped", &self.completed("dismissed by `ingestd skip` until it changes", &file.url))
            }
            (Some(reason), standing) if standing != Standing::Done(FileState::Delivered) => {
                plain("held", &reason.to_string())
            }
            (_, Standing::Due) if !noted.is_empty() => {
                ("due", format!("the next run tries it again; it was held because {noted}"), FileLoad::default())
            }
            (_, Standing::Due) if self.history.has_delivered(&file.url) => {
                plain("due", "touched since it loaded; the next run compares its bytes")
            }
            (_, Standing::Due) => plain("due", "new; the next run loads it"),
            (_, Standing::Settling(wait)) => (
                "settling",
                format!(
                    "still settling: it is read once it has not changed for another {:.0} s",
                    wait.as_secs_f64().ceil()
                ),
                FileLoad::default(),
            ),
            (_, Standing::AwaitingMarker) => (
                "waiting",
                format!("its marker {} does not exist yet", file.marker.as_ref().map_or("", |marker| &marker.0)),
                FileLoad::default(),
            ),
            (_, Standing::Done(FileState::Held)) => plain("held", &noted),
            (_, Standing::Done(FileState::Empty)) => plain("empty", "it is looked at again when it changes"),
            (_, Standing::Done(FileState::Ignored)) => {
                plain("ignored", "it has changed, which [source] on_change says to ignore")
            }
            (_, Standing::Done(FileState::Duplicate)) => plain("duplicate", &noted),
            (_, Standing::Done(_)) => self.explain_delivered(&file.url)?,
        };
        if state == "loaded"
            && !matches!(self.job.policy.after, After::Keep)
            && let Some(until) = self.retention.reason_to_stay(self.history, file)?
        {
            reason += &format!("; it stays {until}");
        }
        Ok(FileLine {
            file: file.path.clone(),
            state,
            reason,
            problem: file.entry.unreadable.clone().filter(|_| state == "held").or(problem),
            size: file.entry.size,
            modified: file.entry.modified,
            load,
            is_listed: true,
            url: file.url.clone(),
            stamp: file.entry.stamp.clone(),
        })
    }

    fn explain_delivered(&self, url: &str) -> Result<Explanation> {
        let Some(last) = self.history.latest_of(url)?.pop() else {
            return Ok(("due", String::new(), FileLoad::default()));
        };
        let other = self.history.others().find(|other| other.id == last.job);
        Ok(explain_delivery(self.job, &last, other.map(|other| other.name.as_str())))
    }
}

pub fn versions(job: &Job, context: &Context) -> Result<Vec<Version>> {
    let ledger = open_ledger(&context.settings)?;
    Spool::new(job, &state_of(job, &context.settings, &ledger)?.1, context, &ledger).versions(None)
}
