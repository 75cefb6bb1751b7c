//! Follows a sink's loads, and adds the next one. The ledger hears of each only after the sink has it.

use std::collections::BTreeSet;

use tracing::debug;

use super::merged_over::merged_over;
use super::outputs;
use super::staging::Staging;
use super::unit::Plans;
use crate::config::Job;
use crate::context::{Context, Result, rejects_folder};
use crate::crash;
use crate::history::History;
use crate::ledger::Attribution;
use crate::schema::name_key;
use crate::sink::{Compaction, Delivery, Extent, LateFiles, Load, Memory, Mode, Placement, Sink, SinkError};
use crate::store::{StoreError, file_name};
use crate::values::counted;

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub job: &'a Job,
    pub context: &'a Context,
    pub sink: &'a dyn Sink,
    /// It may change the sink. Otherwise it only reads the records.
    pub is_locked: bool,
}

impl<'a> Writer<'a> {
    /// The last load that the ledger knows, unless there is none or the sink has lost it.
    pub fn last_known_load(&self, history: &History) -> Result<Option<Load>> {
        let record = (history.sink.last_load > 0).then(|| self.sink.load(history.sink.last_load)).transpose()?;
        Ok(record.flatten().filter(|load| load.token == history.sink.last_token))
    }

    /// Tells a ledger of the first release which job made each load, up to the `last` that it knows.
    pub fn attribute(&self, history: &History, last: &Load) -> Result<()> {
        let owners = history.ledger.owners(history.sink.id)?;
        if owners.iter().any(|owner| owner.last_load > 0) {
            return Ok(());
        }
        // With one job, the first and the last record tell all.
        let has_one_job =
            owners.iter().all(|owner| !owner.has_run() || owner.name == last.job && owner.source == last.source);
        let first = self.sink.load(1)?.filter(|first| first.job == last.job && first.source == last.source);
        let numbers = if has_one_job && first.is_some() || last.mode == Mode::Snapshot {
            1..last.number.min(2)
        } else {
            1..last.number
        };
        let mut attribution = Attribution::default();
        for number in numbers {
            self.sink.load(number)?.into_iter().for_each(|load| attribution.add(load));
        }
        attribution.add(last.clone());
        attribution.extend_to(history.sink.last_delivery);
        Ok(history.ledger.attribute(history.sink.id, attribution)?)
    }

    /// Takes in the loads after the history's last, which is `last`, and shows each to `see`. No record up to `known_end`
    /// may be missing. It finishes the newest load if its writer did not: only that one can be unfinished, because each
    /// writer does this before it commits.
    pub fn follow(
        &self,
        history: &mut History,
        mut last: Option<Load>,
        known_end: u64,
        mut see: impl FnMut(&Load),
    ) -> Result<()> {
        let applied = history.ledger.check_has_load(history.sink.id, history.sink.last_load)?;
        // A crash leaves the ledger one load behind at most, so a new one that is further behind is being rebuilt.
        if applied == 0 && known_end > 1 {
            history.ledger.set_past_loads(history.sink.id, known_end)?;
        }
        loop {
            let (number, loads) = (history.sink.last_load + 1, self.sink.loads_from(history.sink.last_load + 1)?);
            if loads.is_empty() && number < known_end {
                return Err(SinkError::lacks_record(number, known_end).into());
            } else if loads.is_empty() {
                break;
            }
            for load in loads {
                if load.number > applied {
                    history.ledger.apply(history.sink.id, &load, false)?;
                }
                history.advance(&load);
                see(last.insert(load));
            }
        }
        let Some(last) = last else { return Ok(()) };
        self.check_fits(&last)?;
        if self.is_locked {
            self.sink.recover(&last)?;
            if history.sink.finished_load < last.number {
                history.ledger.set_finished(history.sink.id, last.number)?;
            }
        }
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
        Err(SinkError::inconsistent(format!("the sink {problem}"), "give this job a sink of its own").into())
    }

    /// A load that would be the sink's next, with nothing in it yet.
    pub fn next_load(&self, history: &History, memory: Memory) -> Load {
        let options = &self.job.sink_options;
        Load::new(
            history.sink.last_load + 1,
            &self.job.name,
            &self.job.source_identity(),
            history.ledger.now(),
            options,
            memory,
        )
    }

    /// A stage for the load that comes `position` loads after the next.
    pub fn stage(&self, history: &History, position: usize, plans: &Plans, extent: Extent) -> Result<Staging<'a>> {
        Staging::open(self.sink, history.sink.last_load + 1 + position as u64, plans, self.job.lineage, extent)
    }

    /// Adds what the sink must know to take out the rows of `placement.removed`.
    pub fn complete(
        &self,
        placement: &mut Placement<'a>,
        history: &History<'a>,
        load: &Load,
        extent: Extent,
    ) -> Result<()> {
        let (ledger, sink, removed) = (history.ledger, history.sink.id, &placement.removed);
        let is_asked_for = load.added.iter().all(|new| history.is_asked_for(&new.url));
        for part in removed.iter().filter_map(|old| old.part.as_deref()).collect::<BTreeSet<_>>() {
            placement.neighbours.extend(ledger.live_in_part(sink, part)?.into_iter().map(|old| old.delivery));
        }
        for path in removed.iter().flat_map(Delivery::outputs).map(|(path, _)| path).collect::<BTreeSet<_>>() {
            placement.checksums.extend(ledger.checksum(sink, &path)?.map(|checksum| (path, checksum)));
        }
        if !placement.neighbours.is_empty() && is_asked_for {
            placement.missing = outputs::to_do_without(self.sink, ledger, &history.sink, removed)?;
        }
        // A file that another program is about to move away must not be put back.
        let may_rewrite = self.job.sink_abilities().has_types_in_each_file && self.job.check_output;
        let keeps_files = load.mode == Mode::Append && extent == Extent::Some;
        if may_rewrite && keeps_files && history.columns.is_widened_by(&load.memory) {
            placement.narrow = outputs::written(ledger, &history.sink)?;
        }
        placement.hides_values = self.job.hides_values();
        let Some(merge) = &self.job.sink_options.merge else { return Ok(()) };
        let leaving: BTreeSet<_> = removed.iter().map(|old| old.id).collect();
        placement.may_overlap = !leaving.is_empty() && history.files_in_sink() > leaving.len() as u64;
        placement.merged_over = merged_over(history, load, removed)?;
        placement.late = merge.goes_by_file_order().then(|| self.late_files(history, load)).flatten();
        placement.max_shrink = (merge.full_dumps && !is_asked_for).then_some(self.job.max_shrink);
        placement.staying = Some(Box::new(move |which| {
            let live = ledger.live_among(sink, which).map_err(|error| StoreError::Unavailable(error.diagnostic()))?;
            Ok(live.into_iter().map(|own| own.delivery).filter(|own| !leaving.contains(&own.id)).collect())
        }));
        Ok(())
    }

    /// Only the sink can tell whether they touch a later file's rows. With `reload` the operator has decided.
    fn late_files(&self, history: &History, load: &Load) -> Option<LateFiles<'a>> {
        let (order, last_by_name) = (self.job.file_order(), history.own()?.greatest_url.as_ref()?);
        let may_be_late = |url: &&String| {
            !history.reloading.contains(*url) && (order.is_by_date || order.precedes(url, last_by_name))
        };
        let urls = load.added.iter().map(|added| &added.url).filter(may_be_late).cloned().collect();
        Some(LateFiles { urls, precedes: Box::new(move |first, second| order.precedes(first, second)) })
    }

    /// Publishes the staged rows as `load`, and tells the ledger.
    pub fn commit(
        &self,
        history: &mut History,
        staging: Staging,
        load: &mut Load,
        placement: &Placement,
    ) -> Result<()> {
        self.check_may_commit(history)?;
        staging.stage.commit(load, placement)?;
        self.tell_ledger(history, load)
    }

    /// Joins data files, in as many loads as it takes.
    pub fn compact(&self, history: &mut History, compaction: &mut Compaction) -> Result<()> {
        while let Some(last) = self.last_known_load(history)? {
            self.context.check_stop()?;
            // Whoever goes by the last record must find there what it found before.
            let mut load = self.next_load(history, last.memory);
            (load.job, load.source, load.compacts) = (last.job, last.source, true);
            self.check_may_commit(history)?;
            if !self.sink.compact(&mut load, compaction)? {
                break;
            }
            self.tell_ledger(history, &load)?;
        }
        Ok(())
    }

    fn check_may_commit(&self, history: &History) -> Result<()> {
        history.ledger.check_has_load(history.sink.id, history.sink.last_load)?;
        history.ledger.check_lease()?;
        crash::freeze_point("ready to commit");
        Ok(())
    }

    fn tell_ledger(&self, history: &mut History, load: &Load) -> Result<()> {
        crash::point("published the load");
        history.ledger.apply(history.sink.id, load, true)?;
        crash::point("told the ledger");
        history.advance(load);
        if load.number == 1 {
            history.state.last_output_check = Some(load.at);
        }
        debug!("committed load {} with {}", load.number, counted(load.added.len(), "file"));
        history.refresh_owners()?;
        self.keep_columns(history)
    }

    pub fn keep_columns(&self, history: &mut History) -> Result<()> {
        if history.keep_columns()? && self.is_locked {
            history.ledger.save_columns(&history.state)?;
        }
        Ok(())
    }

    /// Where a file that a load has published lies, for people.
    pub fn place_of(&self, path: &str) -> String {
        let (job, settings) = (self.job, &self.context.settings);
        let is_rejects =
            !job.sink_abilities().holds_files || path.starts_with(&format!("{}/", job.sink_options.rejects_folder()));
        let in_spool = format!("{}/{}", rejects_folder(&job.name, &job.source_identity()), file_name(path));
        match &job.rejects {
            _ if !is_rejects || job.has_rejects_in_sink() => format!("{}/{path}", job.sink),
            Some(own) => format!("{}/{}", own.location, file_name(path)),
            None if settings.spool_is_in_ledger => format!("{in_spool} in the ledger's spool"),
            None => format!("{}/{in_spool}", settings.spool.location),
        }
    }
}
