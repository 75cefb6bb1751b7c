//! Bytes that have loaded before, and come again under another URL.

use foldhash::HashMap;

use super::session::Session;
use super::{Error, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::ledger::By;
use crate::sink::{Delivery, Load, Mode};

impl Session<'_> {
    /// A warning for each new name whose bytes have loaded under another.
    pub fn twins(&self, load: &Load) -> Result<Vec<String>> {
        let (mut first_with, mut warnings) = (HashMap::default(), Vec::new());
        self.ledger.read_ahead(self.sink_state.id, By::Hash, load.added.iter().map(|new| &new.hash))?;
        for new in load.added.iter().filter(|new| new.rows > 0) {
            let is_elsewhere = |old: &Delivery| {
                old.url != new.url
                    && load.mode == Mode::Append
                    && load.removed.iter().all(|removed| removed.id != old.id)
            };
            let earlier = self.ledger.live_with_hash(self.sink_state.id, &new.hash)?;
            let earlier = earlier.map(|old| old.delivery).filter(is_elsewhere).map(|old| old.url);
            earlier.iter().try_for_each(|old| self.check_has_not_moved(old, &new.url))?;
            let first = first_with.entry(&new.hash).or_insert(earlier.unwrap_or_else(|| new.url.clone()));
            if *first != new.url {
                let (name, first) = (self.short_name(&new.url), self.short_name(first));
                warnings.push(format!("{name}: loaded, but it has the same bytes as {first}; [source] duplicates = \"skip\" leaves such files out"));
            }
        }
        Ok(warnings)
    }

    /// A source that is new to the sink, with a file that the sink has from elsewhere, is most likely the same folder under
    /// another URL. All its files would load a second time.
    fn check_has_not_moved(&self, old_url: &str, new_url: &str) -> Result<()> {
        let (select, name) = (&self.job.select, self.short_name(new_url));
        let is_own = |url: &str| select.path(url).is_some();
        let is_new = || self.state.last_good_poll.is_none() || !self.known.deliveries.keys().any(|url| is_own(url));
        let is_in_doubt = |_: &&str| self.job.policy.duplicates.is_none() && !is_own(old_url) && is_new();
        match old_url.strip_suffix(name).and_then(|folder| folder.strip_suffix('/')).filter(is_in_doubt) {
            None => Ok(()),
            Some(folder) => Err(Error::Refused(
                Diagnostic::new(
                    Code::Duplicate,
                    format!("the sink already has {name}, with the same bytes, from {folder}"),
                )
                .advise(format!(
                    "if the source has moved, set [source] \
                 id = {folder:?} to keep its history, and if it is another source, set duplicates = \"load\""
                )),
            )),
        }
    }
}
