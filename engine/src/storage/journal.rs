//! One attempt's writes to a call's log.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use mrtr_store::{Append, Store, StoreError};
use tokio::time::Instant;

use super::retry;
use crate::log::format::{self, Attempt, CallEvent, Entry};

/// Why entries could not be written.
#[derive(Debug)]
pub enum Stop {
    /// Another attempt has claimed the round, or taken it over.
    Lost,
    /// The log has expired, or the store has lost it.
    Gone,
    Store(StoreError),
}

pub struct Journal {
    pub attempt: Attempt,
    store: Arc<dyn Store>,
    key: String,
    /// Where `pending` goes.
    len: u64,
    /// Entries stay here until they are known to be in the log.
    pending: Vec<Bytes>,
}

impl Journal {
    pub fn new(store: Arc<dyn Store>, key: String, len: u64) -> Self {
        Self { attempt: format::new_attempt(), store, key, len, pending: Vec::new() }
    }

    pub fn is_flushed(&self) -> bool {
        self.pending.is_empty()
    }

    /// Returns the entry's size.
    pub fn push(&mut self, entry: &Entry) -> usize {
        let entry = entry.encode(self.attempt);
        let size = entry.len();
        self.pending.push(entry);
        size
    }

    pub fn extend(&mut self, entries: Vec<Bytes>) {
        self.pending.extend(entries);
    }

    /// Writes what is pending. Cancel-safe, and can be called again after a store failure.
    ///
    /// An append whose reply was lost is sent again, and a conflict is settled by comparing the
    /// slot. A read alone could not settle it: the append may still be on its way.
    pub async fn flush(&mut self, ttl: Duration, deadline: Instant) -> Result<(), Stop> {
        while !self.pending.is_empty() {
            let append = || self.store.append(&self.key, self.len, &self.pending, Some(ttl));
            if retry(deadline, append).await.map_err(Stop::Store)? == Append::Written {
                self.len += self.pending.len() as u64;
                self.pending.clear();
            } else {
                let tail = retry(deadline, || self.store.read(&self.key, self.len)).await;
                self.reconcile(&tail.map_err(|error| Stop::Store(StoreError::uncertain(error)))?)?;
            }
        }
        Ok(())
    }

    /// Moves past the entries at our slot that are ours or skippable.
    fn reconcile(&mut self, tail: &[Bytes]) -> Result<(), Stop> {
        if tail.is_empty() {
            return Err(Stop::Gone);
        }
        for entry in tail {
            if self.pending.first() == Some(entry) {
                self.pending.remove(0);
            } else {
                match format::decode(entry) {
                    Ok((_, None)) => {}
                    // Our entries are all in, and they closed the round. This claim belongs to the next one.
                    Ok((_, Some(CallEvent::Claimed { .. }))) if self.pending.is_empty() => break,
                    _ => return Err(Stop::Lost),
                }
            }
            self.len += 1;
        }
        Ok(())
    }
}
