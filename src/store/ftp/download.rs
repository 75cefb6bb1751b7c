//! Reads one version of a file, from a protocol that has no versions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::Ftp;
use super::listing::Time;
use super::login::FtpDialer;
use super::session::Transfer;
use crate::store::server::{Consumed, Lease};
use crate::store::{ByteStream, Entry, Result, StoreError};
use crate::sync::lock;

/// Beside the transfer of a larger file, a few round trips matter little.
const PIPELINED_BYTES: u64 = 8 << 20;

/// Ties the exact times of MDTM, which are cheap to ask for, to the coarse ones in listings.
#[derive(Default)]
pub struct Pins(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// How far listings are ahead of MDTM: as a rule, the server's time zone.
    skew: SignedDuration,
    /// The stamp and exact time at the start of each unfinished download, for when it resumes.
    unfinished: HashMap<String, (String, DateTime)>,
}

impl Pins {
    /// Whether a file with this exact time would be listed as `entry`.
    fn explains(&self, entry: &Entry, exact: DateTime) -> bool {
        let listed = exact.saturating_add(lock(&self.0).skew);
        let forms = [Time::Second(exact), Time::Second(listed), Time::Minute(listed), Time::Day(listed.date())];
        forms.iter().any(|time| time.entry("", entry.size).stamp == entry.stamp)
    }

    fn learn(&self, entry: &Entry, exact: DateTime) {
        let Some(listed) = entry.modified.map(|modified| Offset::UTC.to_datetime(modified)) else { return };
        // A bare date says nothing about the zone.
        if Time::Day(listed.date()).entry("", entry.size).stamp != entry.stamp {
            let seconds = listed.duration_since(exact).as_secs() + i64::from(exact.second() - listed.second());
            lock(&self.0).skew = SignedDuration::from_secs(seconds);
        }
    }

    /// Notes the start of a download. False if it resumes one that began on other content with the same stamp.
    fn begin(&self, path: &str, entry: &Entry, exact: DateTime, offset: u64) -> bool {
        let earlier = lock(&self.0).unfinished.insert(path.to_owned(), (entry.stamp.clone(), exact));
        offset == 0 || earlier.is_none_or(|(stamp, time)| stamp != entry.stamp || time == exact)
    }
}

pub struct Download {
    session: Lease<FtpDialer>,
    pins: Arc<Pins>,
    consumed: Arc<Consumed>,
    path: String,
    name: String,
    entry: Entry,
    /// `None` if the server has no MDTM.
    exact: Option<DateTime>,
    /// Bytes to pass over, where the server cannot start at an offset.
    skip: u64,
    offset: u64,
    position: u64,
    is_pipelined: bool,
}

impl Download {
    pub async fn start(
        ftp: &Ftp,
        path: &str,
        entry: &Entry,
        offset: u64,
        consumed: Arc<Consumed>,
    ) -> Result<ByteStream> {
        let session = ftp.pool.lease().await?;
        let name = session.address.url(path);
        let (path, entry) = (path.to_owned(), entry.clone());
        let mut download = Self {
            session,
            pins: ftp.pins.clone(),
            consumed,
            path,
            name,
            entry,
            exact: None,
            skip: 0,
            offset,
            position: offset,
            is_pipelined: false,
        };
        let transfer = match download.start_pipelined().await? {
            Some(transfer) => transfer,
            None => {
                download.exact = download.session.exact_time(&download.path).await?;
                download.pin(offset).await?;
                download.retrieve(offset).await?
            }
        };
        let chunks = stream::try_unfold((transfer, download), |(mut transfer, mut download)| async move {
            let ended = match download.receive(&mut transfer).await {
                Ok(Some(chunk)) => return Ok(Some((chunk, (transfer, download)))),
                Ok(None) => download.finish(transfer).await,
                Err(error) => Err(error),
            };
            if download.is_pipelined
                && let Err(error @ StoreError::Unavailable(_)) = &ended
            {
                download.session.pipelining.give_up(error);
            }
            ended.map(|()| None)
        });
        Ok(chunks.boxed())
    }

    /// `None` leaves the download to the steps that wait for each reply, and that look into whatever is amiss.
    async fn start_pipelined(&mut self) -> Result<Option<Transfer>> {
        if self.position > 0 || self.entry.size > PIPELINED_BYTES {
            return Ok(None);
        }
        let Some((exact, mut transfer)) = self.session.start_pipelined(&self.path).await? else {
            return Ok(None);
        };
        if let Some(time) = exact.filter(|exact| self.pins.explains(&self.entry, *exact)) {
            self.pins.begin(&self.path, &self.entry, time, 0);
            (self.exact, self.is_pipelined) = (exact, true);
            return Ok(Some(transfer));
        }
        // Only a listing can tell which version this is, and the transfer is in its way.
        let mut room = self.entry.size;
        while let Some(chunk) = self.session.receive(&mut transfer).await? {
            room = room.checked_sub(chunk.len() as u64).ok_or_else(|| StoreError::Changed(self.name.clone()))?;
        }
        self.session.finish(transfer).await.map(|_| None)
    }

    async fn pin(&mut self, offset: u64) -> Result<()> {
        let Some(exact) = self.exact else { return self.confirm_by_listing().await };
        if !self.pins.explains(&self.entry, exact) {
            self.confirm_by_listing().await?;
            self.pins.learn(&self.entry, exact);
        }
        match self.pins.begin(&self.path, &self.entry, exact, offset) {
            true => Ok(()),
            false => Err(StoreError::Changed(self.name.clone())),
        }
    }

    async fn retrieve(&mut self, offset: u64) -> Result<Transfer> {
        let command = format!("RETR {}", self.session.absolute(&self.path));
        let mut started = self.session.start(&command, offset, &self.name).await?;
        if offset > 0 && started.as_ref().is_err_and(|reply| reply.code >= 500) {
            self.skip = offset;
            started = self.session.start(&command, 0, &self.name).await?;
        }
        match started {
            Ok(transfer) => Ok(transfer),
            Err(reply) => self.confirm_by_listing().await.and(Err(reply.error(&self.name))),
        }
    }

    async fn receive(&mut self, transfer: &mut Transfer) -> Result<Option<Bytes>> {
        Ok(self.session.receive(transfer).await?.map(|mut chunk| {
            let skipped = self.skip.min(chunk.len() as u64);
            self.skip -= skipped;
            chunk.advance(skipped as usize);
            self.position += chunk.len() as u64;
            chunk
        }))
    }

    async fn finish(&mut self, transfer: Transfer) -> Result<()> {
        let seen = match self.exact.is_some() && self.session.is_awaited() {
            true => self.session.finish_pipelined(transfer, &self.path, self.is_pipelined).await?,
            false => self.session.finish(transfer).await.map(|_| None)?,
        };
        let mut has_gone = false;
        if seen.is_none_or(|(size, time)| size != self.entry.size || Some(time) != self.exact) {
            // Bytes from two transfers could be of two files, and only a look at the file can rule that out.
            let may_have_gone = seen.is_none() && self.offset == 0 && self.position == self.entry.size;
            has_gone = self.confirm_unchanged(may_have_gone).await?;
        }
        // A short download is still to be resumed, so its pin stays.
        if self.position >= self.entry.size {
            lock(&self.pins.0).unfinished.remove(&self.path);
            self.consumed.record(&self.path, has_gone);
        } else if self.is_pipelined {
            self.session.pipelining.give_up(&"a download came short");
        }
        Ok(())
    }

    /// True if the file has gone. A mailbox may remove it between any two of these questions.
    async fn confirm_unchanged(&mut self, may_have_gone: bool) -> Result<bool> {
        let size = self.session.size(&self.path).await?;
        let exact = if self.exact.is_some() { self.session.exact_time(&self.path).await? } else { None };
        if exact.is_some() && exact != self.exact {
            return Err(StoreError::Changed(self.name.clone()));
        }
        if exact.is_some() && size == Some(self.entry.size) {
            return Ok(false);
        }
        let current = self.session.stat(&self.path).await?;
        if may_have_gone && current.is_none() && size.is_none_or(|size| size == self.entry.size) {
            // A pipelined download is thrown away if its time is a surprise, and a mailbox allows no second one.
            self.session.pipelining.give_up(&"a file went once it was downloaded");
            return Ok(true);
        }
        if exact != self.exact {
            return Err(StoreError::Changed(self.name.clone()));
        }
        self.entry.confirm(current.as_ref(), &self.name).map(|()| false)
    }

    async fn confirm_by_listing(&mut self) -> Result<()> {
        self.entry.confirm(self.session.stat(&self.path).await?.as_ref(), &self.name)
    }
}
