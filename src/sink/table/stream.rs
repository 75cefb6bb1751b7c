//! An open transaction that takes a large file's rows while they are being read.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;

use super::database::Database;
use super::kind::Kind;
use super::rows::{Finisher, Wire};
use super::spill::PIECE_BYTES;
use crate::sink::{Result, SinkError};

/// After this long without rows the server gets a sign of life, or it would take us for frozen.
const HEARTBEAT: Duration = Duration::from_secs(3);
const QUEUED_PIECES: usize = 8;

/// Dropping it rolls the transaction back.
pub struct Stream {
    pub delivery: i64,
    finisher: Finisher,
    sender: Option<SyncSender<Bytes>>,
    writer: Option<JoinHandle<Result<Box<dyn Database>>>>,
}

impl Stream {
    pub fn start(
        database: Box<dyn Database>,
        columns: Vec<(String, Kind)>,
        wire: Wire,
        finisher: Finisher,
        delivery: i64,
    ) -> Result<Self> {
        let (sender, receiver) = sync_channel(QUEUED_PIECES);
        let writer = std::thread::Builder::new().spawn(move || write(database, &columns, wire, &receiver))?;
        Ok(Self { delivery, finisher, sender: Some(sender), writer: Some(writer) })
    }

    /// Gives false once the writing has failed, and `end` then tells why.
    pub fn send(&mut self, mut encoded: &[u8]) -> bool {
        while !encoded.is_empty() {
            let mut piece = Vec::with_capacity(2 * PIECE_BYTES);
            self.finisher.finish(&mut encoded, self.delivery, PIECE_BYTES, &mut piece);
            if self.sender.as_ref().is_none_or(|sender| sender.send(piece.into()).is_err()) {
                return false;
            }
        }
        true
    }

    /// Gives the connection back, still in its transaction.
    pub fn end(mut self) -> Result<Box<dyn Database>> {
        self.sender = None;
        let writer = self.writer.take().ok_or(SinkError::StaleStage)?;
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.sender = None;
        drop(self.writer.take().map(JoinHandle::join));
    }
}

fn write(
    mut database: Box<dyn Database>,
    columns: &[(String, Kind)],
    wire: Wire,
    receiver: &Receiver<Bytes>,
) -> Result<Box<dyn Database>> {
    let table = database.table();
    loop {
        match receiver.recv_timeout(HEARTBEAT) {
            Ok(first) => {
                let later = std::iter::from_fn(|| receiver.recv_timeout(HEARTBEAT).ok());
                database.copy(&table, columns, wire, &mut [first].into_iter().chain(later).map(Ok))?;
            }
            Err(RecvTimeoutError::Timeout) => drop(database.query("SELECT 1")?),
            Err(RecvTimeoutError::Disconnected) => return Ok(database),
        }
    }
}
