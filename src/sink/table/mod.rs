//! A sink that is a database table. A load's rows and its numbered record commit in one transaction.
//!
//! The logic is here once, over the small [`Database`] trait.

mod checks;
mod commit;
mod database;
mod kind;
mod layout;
mod merge;
mod records;
mod retype;
mod rows;
mod spill;
mod stage;
mod stream;
mod target;

use std::cell::Cell;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::runtime::Handle;

use super::{Extent, Load, MergeOptions, Mode, RejectsFolder, Result, Sink, Stage};
use crate::connect::database::DatabaseUrl;
use crate::connect::kept::Kept;
use crate::schema::name_key;
use crate::store::Connection;
use crate::sync::lock;
use database::{Database, TableColumn};
use kind::Kind;
use records::Records;

/// The column that says which delivery a row came from.
const DELIVERY: &str = "_delivery";
/// A connection that this sink has not used for so long is tried before it is trusted.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub enum Address {
    Server(DatabaseUrl),
    Sqlite(PathBuf),
}

#[derive(Clone, Debug)]
pub struct TableOptions {
    pub address: Address,
    pub connection: Connection,
    pub table: String,
    /// Of times that have none, in a column that needs one.
    pub timezone: TimeZone,
}

/// Names the table for good, without secrets.
impl fmt::Display for TableOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.address {
            Address::Server(url) => write!(f, "{url}/{}", self.table),
            Address::Sqlite(path) => write!(f, "sqlite:{}/{}", path.display(), self.table),
        }
    }
}

pub struct TableSink {
    options: Arc<TableOptions>,
    mode: Mode,
    merge: Option<Arc<MergeOptions>>,
    rejects: RejectsFolder,
    scratch: PathBuf,
    runtime: Handle,
    /// A connection outside any transaction. The daemon keeps that to a server for the next poll.
    idle: Kept<Mutex<Option<Box<dyn Database>>>>,
    last_used: Cell<Option<Instant>>,
    open_stages: Cell<usize>,
}

impl TableSink {
    pub fn new(
        options: Arc<TableOptions>,
        mode: Mode,
        merge: Option<Arc<MergeOptions>>,
        rejects: RejectsFolder,
        scratch: PathBuf,
        runtime: Handle,
    ) -> Self {
        let idle = Kept::sessions(match &options.address {
            Address::Server(url) => Some(url.login(&options.connection, &options.table)),
            // The file may be replaced between polls, and opening it costs little.
            Address::Sqlite(_) => None,
        });
        Self {
            options,
            mode,
            merge,
            rejects,
            scratch,
            runtime,
            idle,
            last_used: Cell::default(),
            open_stages: Cell::default(),
        }
    }

    /// Dropping the connection rolls back what it was doing.
    fn connect(&self) -> Result<Box<dyn Database>> {
        let (idle, is_trusted) =
            (lock(&self.idle).take(), self.last_used.get().is_some_and(|at| at.elapsed() < TRUSTED_FOR));
        let alive =
            idle.and_then(|mut database| (is_trusted || database.query("SELECT 1").is_ok()).then_some(database));
        alive.map_or_else(|| database::connect(&self.options, &self.runtime), Ok)
    }

    /// Only for a connection that has no transaction and no lock.
    fn release(&self, database: Box<dyn Database>) {
        *lock(&self.idle) = Some(database);
        self.last_used.set(Some(Instant::now()));
    }

    /// The record of this number, once a commit that is still on its way has ended.
    fn settled(&self, number: u64) -> Result<Option<Load>> {
        self.read(|database| {
            let name = database.table_name().to_owned();
            database.begin()?;
            database.lock(&name)?;
            let load = Records(database).load(number)?;
            database.commit().map(|()| load)
        })
    }

    fn read<T>(&self, work: impl FnOnce(&mut dyn Database) -> Result<T>) -> Result<T> {
        let mut database = self.connect()?;
        work(&mut *database).inspect(|_| self.release(database))
    }
}

impl Sink for TableSink {
    fn load(&self, number: u64) -> Result<Option<Load>> {
        self.read(|database| Records(database).load(number))
    }

    fn loads_from(&self, number: u64) -> Result<Vec<Load>> {
        self.read(|database| Records(database).loads_from(number))
    }

    fn last_number(&self) -> Result<u64> {
        self.read(|database| {
            // Finds out early about a table that cannot be a sink.
            database.describe()?;
            Records(database).last_number()
        })
    }

    fn recover(&self, last: &Load) -> Result<()> {
        self.rejects.recover(last.number, |number| self.load(number))
    }

    fn prune_rejects(&self, job: &str, before: Timestamp) -> Result<usize> {
        self.rejects.prune(job, before, |number| self.load(number))
    }

    fn text_columns(&self) -> Result<Vec<String>> {
        let table = self.read(|database| database.describe())?.filter(|table| !table.is_ours);
        let columns = table.into_iter().flat_map(|table| table.columns);
        // Only its real type tells whether the column that orders a merge can be sorted as text.
        let order_by = self.merge.as_ref().and_then(|merge| merge.order_by.as_deref()).map(name_key);
        let is_spelled = |column: &TableColumn| match column.kind {
            Kind::Text(_) => order_by != Some(name_key(&column.name)),
            _ => matches!(column.kind, Kind::Enum(_)),
        };
        Ok(columns.filter(is_spelled).map(|text| text.name).collect())
    }

    fn dry_run(&self, schema: &SchemaRef) -> Result<super::DryRun> {
        let plan =
            self.read(|database| layout::Plan::new(database, schema.fields(), self.merge.as_deref(), Extent::Some))?;
        let encoder = stage::encoder(self, plan);
        Ok(Box::new(move |rows| encoder.encode(rows).refused.rejects))
    }

    fn stage(&self, number: u64, schema: SchemaRef, extent: Extent) -> Result<Box<dyn Stage + '_>> {
        Ok(Box::new(stage::TableStage::new(self, number, schema, extent)?))
    }
}
