//! A job's ledger, stores and sink, opened and brought into agreement.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::fetch::Source;
use super::mailbox::Mailbox;
use super::spool::{Spool, open_spool, rejects_folder};
use super::triage::latest;
use super::turn::SinkLock;
use super::{Context, Error, Report, Result, cluster};
use crate::config::{Destination, Endpoint, Job};
use crate::ledger::{Fate, FileNote, JobState, Lease, Ledger, SinkState, Version};
use crate::schema::name_key;
use crate::select::Known;
use crate::sink::{DeltaSink, FolderSink, Format, Load, Memory, Mode, RejectsFolder, Sink, SinkError, TableSink};
use crate::store::{self, Store};
use crate::sync::lock;

const MOST_IDLE_LEDGERS: usize = 2;

/// Who may change the sink and the job's state.
#[derive(Clone, Copy)]
pub(super) enum Access<'a> {
    Read,
    /// Waits until it has the sink to itself.
    Write,
    /// Has the sink's lease already.
    Lead(&'a Lease),
    /// Adds loads, and leaves the job's state to the one that leads.
    Help(&'a Lease),
}

pub(super) struct Session<'a> {
    pub job: &'a Job,
    pub context: &'a Context,
    pub source: &'a Source<'a>,
    pub sink: &'a dyn Sink,
    pub ledger: &'a Ledger,
    pub spool: &'a Spool<'a>,
    pub sink_state: SinkState,
    pub state: JobState,
    /// The columns of the sink's last load.
    pub memory: Memory,
    pub known: Known,
    /// The logical time of the run, and when the source was last listed.
    pub time: Timestamp,
    pub listed_at: Timestamp,
    /// Files to load afresh even though they have loaded.
    pub reloading: HashSet<String>,
    /// The operator takes the sink as it is, whatever it has lost.
    pub accepts_losses: bool,
    /// A file changed or has a twin in a load under way, so that another look at the source will find work.
    pub look_again: bool,
    /// The sink has turned down a load without naming a file, so that each gets a load of its own from now on.
    pub loads_singly: bool,
    /// Files that wait for an earlier one of their identity.
    pub put_off: usize,
    /// In a merge, the first by name of the files that have failed in this look.
    pub obstacle: Option<String>,
    pub report: Report,
    unsaved_notes: Vec<(String, Option<FileNote>)>,
    /// It is loading a claimed batch, while other machines may load theirs.
    pub is_sharing: bool,
    pub lock: Option<&'a SinkLock>,
    pub opened_at: Timestamp,
}

pub(super) fn open_store(endpoint: &Endpoint, context: &Context) -> store::Result<Arc<dyn Store>> {
    context.runtime.block_on(store::open(&endpoint.location, &endpoint.connection))
}

/// Wraps the job's source, if that is on FTP or SFTP.
pub(super) fn open_mailbox(job: &Job, source: &Arc<dyn Store>, context: &Context) -> Result<Option<Arc<Mailbox>>> {
    let location = &job.source.location;
    if location.local_folder().is_some() || location.writes_whole_files() || job.policy.version.is_some() {
        return Ok(None);
    }
    let spool = open_spool(context).map_err(Error::Spool)?;
    let opening = Mailbox::open(source.clone(), &job.source.identity, spool, context.settings.state.clone());
    Ok(Some(Arc::new(context.runtime.block_on(opening).map_err(Error::Spool)?)))
}

/// The store and folder for rejects that do not lie in the sink.
pub(super) fn open_rejects(job: &Job, context: &Context) -> Result<(Arc<dyn Store>, String)> {
    let opened = match &job.rejects {
        Some(own) => open_store(own, context).map(|store| (store, String::new())),
        None => open_spool(context).map(|store| (store, rejects_folder(job))),
    };
    Ok(opened.map_err(SinkError::Store)?)
}

pub(super) fn open_sink(job: &Job, context: &Context, scratch: &Path) -> Result<Box<dyn Sink>> {
    let (options, scratch, runtime) = (job.sink_options.clone(), scratch.to_owned(), context.runtime.clone());
    let rejects = || {
        let folder = |(store, folder)| RejectsFolder::new(store, folder, &job.sink_identity(), context.runtime.clone());
        open_rejects(job, context).map(folder)
    };
    Ok(match &job.sink {
        Destination::Folder(folder) => {
            let rejects = (!job.has_rejects_in_sink()).then(rejects).transpose()?;
            let store = open_store(folder, context).map_err(SinkError::Store)?;
            let folder = FolderSink::new(store, rejects, options, scratch, runtime);
            if job.sink_options.format == Format::Delta {
                Box::new(DeltaSink::new(folder, job.select.timezone.clone()))
            } else {
                Box::new(folder)
            }
        }
        Destination::Table(table) => {
            Box::new(TableSink::new(table.clone(), options.mode, rejects()?, scratch, runtime))
        }
    })
}

/// Kept files are partners' data, so the state folder is private.
pub(crate) fn create_private_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn create_folder(path: &Path) -> Result<()> {
    let named =
        |error: std::io::Error| Error::State(std::io::Error::new(error.kind(), format!("{}: {error}", path.display())));
    create_private_folder(path).map_err(named)
}

pub(super) fn open_ledger(context: &Context) -> Result<Ledger> {
    ledger_of(&context.settings)
}

pub(crate) fn ledger_of(settings: &crate::config::Settings) -> Result<Ledger> {
    create_folder(&settings.state.join("work"))?;
    Ok(settings.shared_ledger.as_ref().map_or_else(|| Ledger::open(&settings.state), Ledger::connect)?)
}

fn lock_sink(scratch: &mut PathBuf, context: &Context) -> Result<SinkLock> {
    let is_leased = context.settings.shared_ledger.is_some();
    let lock = if is_leased { SinkLock::take_any(scratch) } else { SinkLock::take(scratch, context) }?;
    let scratch = &*scratch;
    // What a killed run left behind.
    if std::fs::read_dir(scratch).ok().is_none_or(|mut entries| entries.next().is_some()) {
        let _ = std::fs::remove_dir_all(scratch);
        create_folder(scratch)?;
    }
    Ok(lock)
}

/// Opens all that the job needs, without contacting a server yet.
pub(super) fn with_session<T>(
    job: &Job,
    context: &Context,
    access: Access,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let _span = tracing::error_span!("job", name = %job.name).entered();
    let idle = || lock(&context.idle_ledgers);
    let ledger = idle().pop();
    let mut ledger = ledger.map_or_else(|| open_ledger(context), Ok)?;
    // After a failure it is opened afresh, since its folder may have been replaced.
    let value = with_ledger(job, context, access, &mut ledger, work)?;
    if !ledger.is_shared() && idle().len() < MOST_IDLE_LEDGERS {
        idle().push(ledger);
    }
    Ok(value)
}

fn with_ledger<T>(
    job: &Job,
    context: &Context,
    access: Access,
    ledger: &mut Ledger,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let state_folder = &context.settings.state;
    let mut scratch: PathBuf = state_folder.join(format!("work/{:016x}", xxh3_64(job.sink_identity().as_bytes())));
    let sink_state = ledger.sink(&job.sink_identity())?;
    let own_lease;
    match access {
        Access::Write if ledger.is_shared() => {
            own_lease = cluster::wait_for_sink(ledger, sink_state.id, context)?;
            ledger.write_under(&own_lease);
        }
        Access::Lead(lease) | Access::Help(lease) => ledger.write_under(lease),
        Access::Read | Access::Write => {}
    }
    let ledger = &*ledger;
    let lock = (!matches!(access, Access::Read)).then(|| lock_sink(&mut scratch, context)).transpose()?;
    let mut state = ledger.job(&job.name, &job.source_identity(), sink_state.id)?;
    let spool = Spool::new(job, context, ledger).not_before(state.last_run.as_ref().map(|run| run.at));
    let opened = (|| {
        let store = if job.policy.version.is_some() { spool.store()? } else { open_store(&job.source, context)? };
        Ok((open_mailbox(job, &store, context)?, store, open_sink(job, context, &scratch)?))
    })();
    let (mailbox, store, sink) = opened.inspect_err(|error: &Error| {
        if matches!(access, Access::Write | Access::Lead(_)) {
            let _ = super::history::record_failure_to_open(job, ledger, &mut state, error);
        }
    })?;
    let store = mailbox.clone().map_or(store, |mailbox| mailbox as Arc<dyn Store>);
    let source = Source { store, mailbox, context, scratch, lazy: false };
    let now = ledger.now();
    let mut session = Session {
        job,
        context,
        source: &source,
        sink: &*sink,
        ledger,
        spool: &spool,
        sink_state,
        state,
        memory: Memory::default(),
        known: Known::default(),
        time: now,
        listed_at: now,
        reloading: HashSet::default(),
        accepts_losses: job.is_scratch,
        look_again: false,
        loads_singly: false,
        put_off: 0,
        obstacle: None,
        report: Report::default(),
        unsaved_notes: Vec::new(),
        is_sharing: false,
        lock: lock.as_ref(),
        opened_at: now,
    };
    let result = work(&mut session);
    let saved = session.save_notes();
    result.and_then(|value| saved.map(|()| value))
}

impl Session<'_> {
    /// Brings the ledger up to the sink, and finishes the sink's last load if its writer did not.
    pub fn catch_up(&mut self) -> Result<()> {
        self.save_notes()?;
        self.sink_state = self.ledger.sink(&self.job.sink_identity())?;
        let SinkState { id, last_load, .. } = self.sink_state;
        let mut last = if last_load > 0 {
            self.sink.load(last_load)?.filter(|load| load.token == self.sink_state.last_token)
        } else {
            None
        };
        // With nothing to go on, a gap among the records must not be taken for their end.
        let known_end = if last.is_none() { self.sink.last_number()? } else { 0 };
        if last.is_none() && last_load > 0 {
            self.deal_with_lost_loads(known_end)?;
            self.ledger.forget_loads(&self.sink_state)?;
            self.sink_state = SinkState { id, ..SinkState::default() };
        }
        for number in last.as_ref().map_or(1, |last| last.number + 1).. {
            match self.sink.load(number)? {
                Some(load) => {
                    self.ledger.apply(id, &load)?;
                    self.sink_state.advance(last.insert(load));
                }
                None if number < known_end => return Err(SinkError::lacks_record(number, known_end).into()),
                None => break,
            }
        }
        if let Some(last) = &last {
            self.check_fits(last)?;
            self.recall_window(last)?;
            if last.job == self.job.name {
                self.state.last_loaded = Some(last.at);
            }
            if self.lock.is_some() {
                self.sink.recover(last)?;
            }
        }
        self.memory = last.map(|last| last.memory).unwrap_or_default();
        self.keep_columns()?;
        self.refresh()
    }

    /// A job that has lost its state covers the dates since its last load, rather than starting from today.
    fn recall_window(&mut self, last: &Load) -> Result<()> {
        if self.state.first_run.is_none() && last.at < self.opened_at && last.source == self.job.source_identity() {
            self.state.first_run = self.sink.load(1)?.map(|first| first.at);
            self.state.last_good_poll = Some(last.at);
        }
        Ok(())
    }

    /// Whether the rows of a kept copy are in the sink.
    pub fn has_loaded(&self, copy: &Version) -> Result<bool> {
        let deliveries = self.ledger.deliveries_of(self.sink_state.id, &copy.url)?;
        // The same bytes before other ones were another delivery.
        let since = deliveries.iter().filter(|own| own.loaded_at >= copy.kept_at);
        Ok(since.chain(latest(&deliveries)).any(|own| own.fate == Fate::Live && own.delivery.hash == copy.hash))
    }

    /// The ledger may be further on by now. The session's place stays at the last load that it has read itself, so
    /// that it cannot commit past one that it has not taken into account.
    fn refresh(&mut self) -> Result<()> {
        self.known = Known {
            deliveries: self.ledger.last_deliveries(self.sink_state.id)?,
            notes: self.ledger.notes(self.state.id)?,
        };
        self.ledger.check_has_load(self.sink_state.id, self.sink_state.last_load)?;
        Ok(())
    }

    pub fn check_fits(&self, last: &Load) -> Result<()> {
        let (job, options) = (self.job, &self.job.sink_options);
        let problem = if last.format != options.format {
            format!("holds {} files, and [sink] format is {}", last.format.extension(), options.format.extension())
        } else if last.mode != options.mode {
            "was written in another [sink] mode".to_owned()
        } else if !last
            .partition_by
            .iter()
            .map(|name| name_key(name))
            .eq(options.partition_by.iter().map(|name| name_key(name)))
        {
            format!("was written with [sink] partition_by = {:?}", last.partition_by)
        } else if options.mode == Mode::Snapshot && last.job != job.name && last.source != job.source_identity() {
            format!("holds the snapshot of job {:?}", last.job)
        } else {
            return Ok(());
        };
        Err(SinkError::Inconsistent(format!("the sink {problem}; give this job a sink of its own")).into())
    }

    pub fn set_note(&mut self, url: &str, note: Option<FileNote>) {
        let before = match note.clone() {
            Some(note) => self.known.notes.insert(url.to_owned(), note),
            None => self.known.notes.remove(url),
        };
        if before != note {
            self.unsaved_notes.push((url.to_owned(), note));
        }
    }

    pub fn save_notes(&mut self) -> Result<()> {
        Ok(self.ledger.save_notes(self.state.id, &std::mem::take(&mut self.unsaved_notes))?)
    }

    /// A load that would be the sink's next, with nothing in it yet.
    pub fn next_load(&self, memory: Memory) -> Load {
        let options = &self.job.sink_options;
        Load::new(
            self.sink_state.last_load + 1,
            &self.job.name,
            &self.job.source_identity(),
            self.ledger.now(),
            options,
            memory,
        )
    }
}
