//! The identities of the files that loaded before the job had its present `identity`, which their records lack.

use foldhash::HashMap;

use crate::config::Job;
use crate::context::Result;
use crate::ledger::{Fate, Ledger};
use crate::sink::Delivery;

#[derive(Default)]
pub(super) struct EarlierIdentities(HashMap<String, Vec<u64>>);

impl EarlierIdentities {
    /// Reads all deliveries only if the job's first one shows that the setting has changed.
    pub fn find(job: &Job, ledger: &Ledger, sink: i64, owner: i64) -> Result<Self> {
        let select = &job.select;
        let unrecorded = |old: &Delivery| {
            let identity = select.at_own_date(select.path(&old.url)?)?.identity(select);
            identity.filter(|identity| old.identity.as_ref() != Some(identity))
        };
        let mut found = Self::default();
        if ledger.first_delivery(sink, owner)?.and_then(|first| unrecorded(&first.delivery)).is_none() {
            return Ok(found);
        }
        for page in ledger.delivery_pages(sink) {
            for own in page?.iter().filter(|own| own.job == owner && own.fate == Fate::Live) {
                let identity = unrecorded(&own.delivery);
                identity.into_iter().for_each(|identity| found.0.entry(identity).or_default().push(own.delivery.id));
            }
        }
        Ok(found)
    }

    pub fn ids_with(&self, identity: &str) -> &[u64] {
        self.0.get(identity).map_or(&[], Vec::as_slice)
    }
}
