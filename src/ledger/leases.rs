//! Rights that last while their holder lives, by the database's clock. They only spare work: what keeps a row from
//! loading twice is the sink's numbered records.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use tracing::debug;

use super::sql::{Database, Lane};
use super::{Ledger, LedgerError, Result, params};

/// In SQL, of the row's `holder`.
pub(super) const IS_LIVE: &str = "IN (SELECT holder FROM leases WHERE expires > NOW)";

/// It is renewed until it is dropped.
pub struct Lease {
    /// Differs from that of every other lease, past or to come.
    pub holder: String,
    keeper: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, keeper)) = self.keeper.take() {
            drop(stop);
            let _ = keeper.join();
        }
    }
}

impl Ledger {
    /// `None` while another has it. `poll` is the job that it is taken to poll, or 0. It runs out within `longest` of
    /// its holder's death, or sooner if the settings say so.
    pub fn take_lease(&self, name: &str, poll: i64, longest: Duration) -> Result<Option<Lease>> {
        let server = self.server.as_ref().ok_or_else(|| LedgerError::refused("only a shared ledger has leases", ""))?;
        let (holder, length) = (uuid::Uuid::new_v4().to_string(), server.lease.min(longest));
        let millis = length.as_millis() as u64;
        let take = "INSERT INTO leases VALUES (?1, ?2, ?3, NOW + ?4)
            ON CONFLICT (name) DO UPDATE SET holder = ?2, poll = ?3, expires = NOW + ?4 WHERE leases.expires <= NOW";
        if self.database.execute(take, params![name, &holder, poll, millis])? == 0 {
            return Ok(None);
        }
        let (database, own, (stop, stopped)) = (Database::connect(server, Lane::Renewal)?, holder.clone(), channel());
        let keep = move || {
            // One that has run out stays so, since others may have acted on that.
            let renew = "UPDATE leases SET expires = NOW + ? WHERE holder = ? AND expires > NOW";
            while stopped.recv_timeout(length / 8) == Err(RecvTimeoutError::Timeout) {
                match database.execute(renew, params![millis, &own]) {
                    Ok(0) => break,
                    Ok(_) => {}
                    Err(error) => debug!("cannot renew a lease: {error}"),
                }
            }
            // If this fails, the lease runs out. The day's wait keeps those of dead holders from piling up.
            let _ = database.execute("DELETE FROM leases WHERE holder = ? OR expires < NOW - 86400000", params![&own]);
        };
        let keeper = std::thread::Builder::new().name("lease".into()).spawn(keep);
        let keeper = keeper.map_err(|error| LedgerError::refused(format!("cannot start a thread: {error}"), ""))?;
        Ok(Some(Lease { holder, keeper: Some((stop, keeper)) }))
    }

    /// The `poll` that it was taken with, if someone has it.
    pub fn leased_for(&self, name: &str) -> Result<Option<i64>> {
        self.database.find("SELECT poll FROM leases WHERE name = ? AND expires > NOW", params![name], |row| row.get(0))
    }

    /// From now on, what this ledger is told of a job and its files is refused once the lease has run out.
    pub fn write_under(&mut self, lease: &Lease) {
        self.holder = Some(lease.holder.clone());
    }

    /// Succeeds if there is none to check.
    pub fn check_lease(&self) -> Result<()> {
        let Some(holder) = &self.holder else { return Ok(()) };
        match self.database.number(&format!("SELECT ? {IS_LIVE}"), params![holder])? {
            0 => Err(LedgerError::LeaseLost),
            _ => Ok(()),
        }
    }

    /// A transaction on what belongs to a job. Whoever takes over from us writes after it, never before.
    pub(super) fn write_job(&self, job: i64) -> Result<super::sql::Transaction<'_>> {
        let transaction = self.database.write(("job", job))?;
        self.check_lease().map(|()| transaction)
    }
}
