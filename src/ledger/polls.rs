//! When each job was last polled by any machine, and which jobs call for one.

use jiff::Timestamp;

use super::leases::IS_LIVE;
use super::{Ledger, Result, params};

/// How long a job is left to the machines' own timers.
const OVERDUE_MILLIS: i64 = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Poll {
    pub began: Timestamp,
    /// When another is needed apart from the schedule: to go on, to read a file that has settled, or to try again.
    pub again: Timestamp,
    /// In a row.
    pub failures: u64,
    /// The whole run failed, and not just some files.
    pub has_error: bool,
}

/// A job that is overdue, or whose files are being shared out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub name: String,
    pub source: String,
    pub sink: String,
}

impl Ledger {
    pub fn last_poll(&self, job: i64) -> Result<Poll> {
        let query =
            "SELECT began, CASE WHEN asked = 1 THEN 0 ELSE again END, failures, has_error FROM polls WHERE job = ?";
        let poll = |row: &super::Row| {
            Ok(Poll { began: row.get(0)?, again: row.get(1)?, failures: row.get(2)?, has_error: row.get(3)? })
        };
        Ok(self.database.find(query, params![job], poll)?.unwrap_or_default())
    }

    /// Makes the job due, even if a poll is under way, unless one has begun since.
    pub fn ask_for_poll(&self, job: i64, since: Timestamp) -> Result<()> {
        let ask = "INSERT INTO polls (job, due, asked) VALUES (?1, NOW, 1)
            ON CONFLICT (job) DO UPDATE SET asked = 1, due = NOW WHERE polls.began < ?2 AND polls.asked = 0";
        self.database.execute(ask, params![job, since]).map(drop)
    }

    /// The job stays due until the poll has ended, so that another machine takes over if this one dies.
    pub fn begin_poll(&self, job: i64, now: Timestamp) -> Result<()> {
        let begin = "INSERT INTO polls (job, began, due) VALUES (?1, ?2, ?2)
            ON CONFLICT (job) DO UPDATE SET began = ?2, due = ?2, again = 0, asked = 0";
        self.database.execute(begin, params![job, now]).map(drop)
    }

    /// By `due` some machine should have begun the next.
    pub fn end_poll(&self, job: i64, poll: Poll, due: Timestamp) -> Result<()> {
        let transaction = self.write_job(job)?;
        let end = "UPDATE polls SET began = ?, again = ?, failures = ?, has_error = ?,
            due = CASE WHEN asked = 1 THEN due ELSE ? END WHERE job = ?";
        transaction.execute(end, params![poll.began, poll.again, poll.failures, poll.has_error, due, job])?;
        transaction.commit()
    }

    pub fn calls(&self) -> Result<Vec<Call>> {
        let query = format!(
            "SELECT name, source, identity FROM jobs JOIN sinks ON sinks.id = sink WHERE jobs.id IN (
                SELECT job FROM polls WHERE due < NOW - ? AND job NOT IN (SELECT poll FROM leases WHERE expires > NOW)
                UNION SELECT job FROM rounds WHERE holder {IS_LIVE})"
        );
        let call = |row: &super::Row| Ok(Call { name: row.get(0)?, source: row.get(1)?, sink: row.get(2)? });
        self.database.query(&query, params![OVERDUE_MILLIS], call)
    }
}
