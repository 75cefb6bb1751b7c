//! One load into a table, from its first row to its commit.
//!
//! Rows are encoded on the CPU pool and wait on the local disk, so that the commit's transaction is short. Where it
//! can, a large first file goes straight into an open transaction instead.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::commit::{Transaction, explain};
use super::database::Database;
use super::layout::Plan;
use super::records::Records;
use super::rows::{Encoded, Encoder, Finisher};
use super::spill::{Span, SpilledFile};
use super::stream::Stream;
use super::target::TargetTable;
use super::{TableSink, checks};
use crate::cpu::Ordered;
use crate::crash;
use crate::decode::Rows;
use crate::diagnostic::{Code, Diagnostic};
use crate::sink::scratch::Scratch;
use crate::sink::{BadRows, Extent, FileKey, Load, Mode, Placement, Result, Sink, SinkError, Stage, race, rejects};

/// A file streams once it has so many encoded bytes.
const STREAM_BYTES: usize = 2 << 20;

pub struct TableStage<'a> {
    table: TargetTable<'a>,
    encoding: Ordered<(usize, Encoded)>,
    files: Vec<SpilledFile>,
    rows: Scratch,
    rejects: Scratch,
    /// The number that it was staged under, while it may still start to stream.
    may_stream: Option<u64>,
    /// Of the first file.
    stream: Option<Stream>,
    /// Why the table turned down the rows that were streamed.
    refusal: Option<Diagnostic>,
}

pub(super) fn encoder(sink: &TableSink, plan: Plan) -> Encoder {
    let (timezone, merge) = (sink.options.timezone.clone(), sink.merge.clone());
    Encoder { layout: plan.layout, sql_types: plan.sql_types, timezone, merge }
}

impl<'a> TableStage<'a> {
    pub fn new(sink: &'a TableSink, number: u64, schema: SchemaRef, extent: Extent) -> Result<Self> {
        let merge = sink.merge.as_deref();
        let (plan, extent, has_many_writers) = sink.read(|database| {
            // Elsewhere the new types would be committed, and the old rows lost, before the new rows are in.
            let extent = if database.rolls_back_ddl() { extent } else { Extent::Some };
            let plan = Plan::new(database, schema.fields(), merge, extent)?;
            if number == 1 && sink.mode != Mode::Snapshot {
                checks::check_has_no_history(database, &plan)?;
            }
            Ok((plan, extent, database.has_many_writers()))
        })?;
        let encoder = encoder(sink, plan);
        // Another stage of ours may have to commit first, and would wait for this one's locks.
        let is_alone = sink.open_stages.replace(sink.open_stages.get() + 1) == 0;
        Ok(Self {
            table: TargetTable { sink, schema, encoder: Arc::new(encoder), extent },
            encoding: Ordered::per_thread(2 << 20, 12 << 20),
            files: Vec::new(),
            rows: Scratch::new(&sink.scratch),
            rejects: Scratch::new(&sink.scratch),
            may_stream: (is_alone && has_many_writers && merge.is_none()).then_some(number),
            stream: None,
            refusal: None,
        })
    }

    fn take(&mut self, (index, encoded): (usize, Encoded)) -> Result<()> {
        let file = &mut self.files[index];
        rejects::append(&mut self.rejects, &file.key.url, &encoded.refused.rejects)?;
        encoded.refused.add_to(&mut file.bad_rows, &file.key);
        if encoded.bytes.is_empty() || self.refusal.is_some() {
            return Ok(());
        }
        if index == 0 && self.stream.is_some() {
            return self.send(&encoded.bytes);
        }
        file.spans.push(Span { start: self.rows.append(&encoded.bytes)?, length: encoded.bytes.len() });
        let is_large = |spans: &[Span]| spans.iter().map(|span| span.length).sum::<usize>() >= STREAM_BYTES;
        match self.may_stream.take_if(|_| index == 0 && is_large(&file.spans)) {
            Some(number) => self.start_stream(number),
            None => Ok(()),
        }
    }

    fn send(&mut self, encoded: &[u8]) -> Result<()> {
        match self.stream.take_if(|stream| !stream.send(encoded)).map(Stream::end) {
            Some(Err(SinkError::Unfit(reason))) => self.refusal = Some(reason),
            ended => drop(ended.transpose()?),
        }
        Ok(())
    }

    fn start_stream(&mut self, number: u64) -> Result<()> {
        let mut database = self.table.sink.connect()?;
        let delivery = match self.open_transaction(&mut *database, number) {
            Ok(Some(delivery)) => delivery,
            // The commit comes upon the same refusal, and holds the file for it.
            Ok(None) | Err(SinkError::Unfit(_)) => return Ok(()),
            Err(error) => return Err(error),
        };
        let (columns, layout) = (self.table.columns(), &self.table.encoder.layout);
        let finisher = Finisher::new(layout, columns.len(), false);
        self.stream = Some(Stream::start(database, columns, layout.wire, finisher, delivery)?);
        let Some(file) = self.rows.path().map(std::fs::File::open).transpose()? else { return Ok(()) };
        for span in std::mem::take(&mut self.files[0].spans) {
            let mut encoded = vec![0; span.length];
            file.read_exact_at(&mut encoded, span.start)?;
            self.send(&encoded)?;
        }
        Ok(())
    }

    /// Gives the file's value of `_delivery`, unless its rows must wait for the commit.
    fn open_transaction(&self, database: &mut dyn Database, number: u64) -> Result<Option<i64>> {
        let (plan, is_snapshot) = (self.table.plan(database)?, self.table.sink.mode == Mode::Snapshot);
        // Readers would wait on an altered table all the while. Rows to be replaced must go before a unique index sees ours.
        let alters = !plan.is_new && !plan.changes.is_empty();
        let may_clash = plan.has_unique_index && plan.layout.delivery.is_some() && !is_snapshot;
        if alters || may_clash || number > Records(database).last_number()? + 1 {
            return Ok(None);
        }
        Records(database).prepare(false)?;
        let keeps_lock = plan.is_new || is_snapshot;
        database.begin()?;
        if keeps_lock || !Records(database).has_counter()? {
            Records(database).lock()?;
        }
        let delivery = Records(database).reserve(1)?;
        if keeps_lock {
            self.table.plan(database)?.apply(database)?;
            self.table.clear_snapshot(database)?;
        } else {
            database.commit()?;
            database.begin()?;
        }
        Ok(Some(delivery))
    }

    fn drain(&mut self) -> Result<()> {
        while let Some(encoded) = self.encoding.pop() {
            self.take(encoded)?;
        }
        Ok(())
    }
}

impl Stage for TableStage<'_> {
    fn write(&mut self, file: &FileKey, rows: Rows) -> Result<()> {
        if self.files.last().is_none_or(|last| last.key != *file) {
            self.files.push(SpilledFile { key: file.clone(), spans: Vec::new(), bad_rows: None });
        }
        let (index, encoder) = (self.files.len() - 1, self.table.encoder.clone());
        let bytes = rows.batch.get_array_memory_size().max(64 << 10);
        self.encoding.push(bytes, move || (index, encoder.encode(rows)));
        while let Some(encoded) = self.encoding.pop_due() {
            self.take(encoded)?;
        }
        Ok(())
    }

    fn take_bad_rows(&mut self) -> Result<Vec<BadRows>> {
        self.drain()?;
        Ok(self.files.iter_mut().filter_map(|file| file.bad_rows.take()).collect())
    }

    fn seal(&mut self) -> Result<()> {
        self.drain()?;
        self.rows.close();
        self.rejects.close();
        Ok(())
    }

    fn commit(mut self: Box<Self>, load: &mut Load, placement: &Placement) -> Result<()> {
        self.seal()?;
        checks::check_can_order(&self.table.encoder.layout, &self.table.schema, load)?;
        load.publish.extend(self.table.sink.rejects.stage(&self.rejects, load)?);
        let delivery = self.stream.as_ref().map(|stream| stream.delivery);
        let streamed = match self.refusal.take() {
            Some(reason) => Err(SinkError::Unfit(reason)),
            None => self.stream.take().map(Stream::end).transpose(),
        };
        let transaction = Transaction { table: &self.table, files: &self.files, rows: &self.rows, load, placement };
        let result = match streamed {
            Err(SinkError::Unfit(reason)) => {
                Err(SinkError::Hold(vec![(self.files[0].key.url.clone(), explain(&reason, placement))]))
            }
            streamed => streamed.and_then(|streamed| transaction.commit(streamed.zip(delivery))),
        };
        // A reply can be lost after the commit, and a rival's rows can make ours look like duplicates.
        let result = match result {
            Err(error) if !error.is_conflict() => {
                race::settle(load, self.table.sink.settled(load.number).ok().flatten(), error)
            }
            result => result,
        };
        result.map_err(|error| match error {
            SinkError::Unfit(mut reason) if load.added.is_empty() => {
                reason.code = Code::CannotReplace;
                SinkError::CannotReplace(reason)
            }
            SinkError::Unfit(reason) => SinkError::Unattributed(explain(&reason, placement)),
            error => error,
        })?;
        crash::point("created the load record");
        self.table.sink.recover(load)
    }
}

impl Drop for TableStage<'_> {
    fn drop(&mut self) {
        self.table.sink.open_stages.set(self.table.sink.open_stages.get() - 1);
    }
}
