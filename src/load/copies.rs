//! Copies the files of a load to the spool.

use super::unit::{Failure, Item};
use crate::context::{Error, Result};
use crate::ledger::KeptFor;
use crate::source::{Source, not_kept};
use crate::store::StoreError;
use std::sync::Arc;

/// Before the commit, so that no loaded version is ever without its copy.
pub fn keep_versions(source: Source, items: &mut [Item]) -> Result<()> {
    for item in items.iter_mut().filter(|item| source.job.policy.keep_versions.is_some() && item.failure.is_none()) {
        keep(source, item, KeptFor::Replay)?;
        if let Some(Failure::Unfetched(error)) = item.failure.take() {
            return Err(Error::Refused(error.diagnostic().within(&item.file.path)));
        }
    }
    Ok(())
}

/// Copies the file to the spool, or marks it unfetched if that cannot be done.
pub fn keep(source: Source, item: &mut Item, kept_for: KeptFor) -> Result<()> {
    let hash = item.hash.clone().unwrap_or_default();
    if source.job.policy.version.is_some() || source.spool.keep_again(&item.file.url, &hash, kept_for)? {
        return Ok(());
    }
    let fetched = match item.fetched.clone() {
        Some(fetched) => Ok(fetched),
        None => source.fetcher.fetch(&item.file.entry)?.map(Arc::new),
    };
    match fetched
        .map_err(Error::Source)
        .and_then(|fetched| source.spool.keep(&item.file, &fetched, &hash, kept_for, source.fetcher))
    {
        Err(Error::Source(error)) => item.failure = Some(Failure::Unfetched(error)),
        // Smaller files may still fit. This one is not noted as held, so that the next run tries to copy it again.
        Err(Error::Spool(why @ StoreError::Refused(_))) => {
            let mut reason = not_kept(&why).instruct("free space there, or run `ingestd skip`");
            if let Some(Failure::Held(held)) = &item.failure {
                reason.remark = format!(". It cannot load, because {held}");
            }
            item.failure = Some(Failure::Unfetched(StoreError::Refused(reason)));
        }
        kept => kept?,
    }
    Ok(())
}
