//! Who loads which files of a job that machines share.
//!
//! The machine that polls opens a round. In it each machine claims one range of paths after another. A claim lasts
//! as long as its holder's lease, and once it is done, until the next round.

use super::leases::IS_LIVE;
use super::{Ledger, Result, params};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub first: String,
    pub last: String,
    /// Under the lease that this ledger writes under.
    pub is_own: bool,
    pub is_done: bool,
}

impl Ledger {
    /// Gives the round's id. Those who still work for an earlier one keep their claims.
    pub fn open_round(&self, job: i64) -> Result<String> {
        let (transaction, round) = (self.write_job(job)?, uuid::Uuid::new_v4().to_string());
        let over = format!("DELETE FROM claims WHERE job = ? AND (done = 1 OR holder NOT {IS_LIVE})");
        transaction.execute(&over, params![job])?;
        let open = "INSERT INTO rounds VALUES (?1, ?2, ?3) ON CONFLICT (job) DO UPDATE SET round = ?2, holder = ?3";
        transaction.execute(open, params![job, &round, &self.holder])?;
        transaction.commit().map(|()| round)
    }

    pub fn close_round(&self, round: &str) -> Result<()> {
        self.database.execute("DELETE FROM rounds WHERE round = ?", params![round]).map(drop)
    }

    /// The one that is open.
    pub fn round(&self, job: i64) -> Result<Option<String>> {
        let query = format!("SELECT round FROM rounds WHERE job = ? AND holder {IS_LIVE}");
        self.database.find(&query, params![job], |row| row.get(0))
    }

    /// Those that stand, in order of their first paths.
    pub fn claims(&self, job: i64) -> Result<Vec<Claim>> {
        let query = format!(
            "SELECT first_path, last_path, holder, done FROM claims
             WHERE job = ? AND (done = 1 OR holder {IS_LIVE}) ORDER BY first_path"
        );
        self.database.query(&query, params![job], |row| {
            Ok(Claim {
                first: row.get(0)?,
                last: row.get(1)?,
                is_own: row.get::<Option<&str>>(2)? == self.holder.as_deref(),
                is_done: row.get(3)?,
            })
        })
    }

    /// Claims the first and last path that `choose` gives, and shows it the claims that stand meanwhile.
    pub fn claim<'a>(&self, job: i64, choose: impl FnOnce(&[Claim]) -> Option<(&'a str, &'a str)>) -> Result<()> {
        let transaction = self.write_job(job)?;
        if let Some((first, last)) = choose(&self.claims(job)?) {
            transaction.execute("INSERT INTO claims VALUES (?,?,?,?,0)", params![job, first, last, &self.holder])?;
        }
        transaction.commit()
    }

    pub fn finish_claim(&self, job: i64) -> Result<()> {
        let finish = "UPDATE claims SET done = 1 WHERE job = ? AND holder = ? AND done = 0";
        self.database.execute(finish, params![job, &self.holder]).map(drop)
    }

    /// Leaves its files to others.
    pub fn give_up_claim(&self, job: i64) -> Result<()> {
        let give_up = "DELETE FROM claims WHERE job = ? AND holder = ? AND done = 0";
        self.database.execute(give_up, params![job, &self.holder]).map(drop)
    }
}
