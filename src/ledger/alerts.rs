//! Each job's open alerts, and the outbox of messages that wait for their webhook.
//!
//! `home` is the config folder, since several can share a ledger. A `route` stands for a webhook, whose URL is a secret.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Ledger, Result, Row, from_json, params};
use crate::diagnostic::Diagnostic;

/// The messages that wait on one route.
#[derive(Clone, Debug)]
pub struct Backlog {
    pub route: String,
    pub messages: u64,
    pub since: Timestamp,
    /// Why the last attempt failed.
    pub error: Option<Diagnostic>,
}

impl Ledger {
    pub fn alerts<A: DeserializeOwned + Default>(&self, home: &str, job: &str) -> Result<A> {
        let query = "SELECT alerts FROM alerts WHERE home = ? AND job = ?";
        Ok(self.database.find(query, params![home, job], from_json)?.unwrap_or_default())
    }

    pub fn all_alerts<A: DeserializeOwned>(&self, home: &str) -> Result<Vec<(String, A)>> {
        let query = "SELECT alerts, job FROM alerts WHERE home = ? ORDER BY job";
        self.database.query(query, params![home], |row| Ok((row.get(1)?, from_json(row)?)))
    }

    /// Changes a job's alerts and queues the messages that `change` gives, together or not at all.
    /// `change` may be called twice, since the write lock is taken only if it changes something.
    pub fn change_alerts<A, M>(
        &self,
        (home, job, route): (&str, &str, &str),
        now: Timestamp,
        change: impl Fn(&mut A) -> Vec<M>,
    ) -> Result<A>
    where
        A: Serialize + DeserializeOwned + Default + Clone + PartialEq,
        M: Serialize,
    {
        let before: A = self.alerts(home, job)?;
        let mut alerts = before.clone();
        if change(&mut alerts).is_empty() && alerts == before {
            return Ok(alerts);
        }
        let transaction = self.database.write(("alerts", home))?;
        alerts = self.alerts(home, job)?;
        for message in change(&mut alerts) {
            transaction.execute(
                "INSERT INTO outbox (home, route, queued_at, message) VALUES (?,?,?,?)",
                params![home, route, now, serde_json::to_string(&message)?],
            )?;
        }
        transaction.execute("DELETE FROM alerts WHERE home = ? AND job = ?", params![home, job])?;
        if alerts != A::default() {
            transaction
                .execute("INSERT INTO alerts VALUES (?,?,?)", params![home, job, serde_json::to_string(&alerts)?])?;
        }
        transaction.commit()?;
        Ok(alerts)
    }

    pub fn backlogs(&self, home: &str) -> Result<Vec<Backlog>> {
        let query = "SELECT route, count(*), min(queued_at), max(error) FROM outbox WHERE home = ? GROUP BY route";
        let backlog = |row: &Row| {
            Ok(Backlog { route: row.get(0)?, messages: row.get(1)?, since: row.get(2)?, error: row.get(3)? })
        };
        self.database.query(query, params![home], backlog)
    }

    /// The first messages of a route with their ids, unless another process is sending them. The claim ends at `until`.
    pub fn claim_messages<M: DeserializeOwned>(
        &self,
        (home, route): (&str, &str),
        most: u32,
        now: Timestamp,
        until: Timestamp,
    ) -> Result<Vec<(i64, M)>> {
        let transaction = self.database.write(("alerts", home))?;
        let [now, until] = [now, until].map(|time| self.its_time(time));
        // A claim that ends after ours would is from before the clock was set back.
        let claim = "UPDATE outbox SET claimed_until = ?1 WHERE (claimed_until <= ?2 OR claimed_until > ?1 + 60000)
            AND id = (SELECT min(id) FROM outbox WHERE home = ?3 AND route = ?4)";
        if transaction.execute(claim, params![until, now, home, route])? == 0 {
            return Ok(Vec::new());
        }
        let query = "SELECT message, id FROM outbox WHERE home = ? AND route = ? ORDER BY id LIMIT ?";
        let queued = transaction.query(query, params![home, route, most], |row| Ok((row.get(1)?, from_json(row)?)))?;
        transaction.commit()?;
        Ok(queued)
    }

    pub fn messages_sent(&self, (home, route): (&str, &str), last_id: i64) -> Result<()> {
        let sent = "DELETE FROM outbox WHERE home = ? AND route = ? AND id <= ?";
        self.database.execute(sent, params![home, route, last_id])?;
        Ok(())
    }

    /// Ends the claim.
    pub fn message_failed(&self, id: i64, error: &Diagnostic) -> Result<()> {
        self.database
            .execute("UPDATE outbox SET claimed_until = 0, error = ? WHERE id = ?", params![error.to_stored(), id])?;
        Ok(())
    }

    pub fn drop_messages(&self, home: &str, before: Timestamp) -> Result<usize> {
        let old = "DELETE FROM outbox WHERE home = ? AND queued_at < ?";
        Ok(self.database.execute(old, params![home, before])? as usize)
    }
}
