//! The logins that servers have refused of late. Jobs with one login share its record.

use jiff::Timestamp;

use super::{Ledger, Result, params};
use crate::diagnostic::Diagnostic;

impl Ledger {
    /// Until when the login is left alone, and what its server said.
    pub fn refusal(&self, login: &str) -> Result<Option<(Timestamp, Diagnostic)>> {
        let query = "SELECT ends, cause FROM refusals WHERE login = ?";
        self.database.find(query, params![login], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn add_refusal(&self, login: &str, ends: Timestamp, cause: &Diagnostic) -> Result<()> {
        self.database.execute("DELETE FROM refusals WHERE ends < ?", params![self.now()])?;
        let add = "INSERT INTO refusals VALUES (?1, ?2, ?3) ON CONFLICT (login) DO UPDATE SET ends = ?2, cause = ?3";
        self.database.execute(add, params![login, ends, cause.to_stored()]).map(drop)
    }

    pub fn forget_refusal(&self, login: &str) -> Result<()> {
        self.database.execute("DELETE FROM refusals WHERE login = ?", params![login]).map(drop)
    }
}
