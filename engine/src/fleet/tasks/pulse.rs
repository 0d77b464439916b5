//! The lease and the progress of a task's running round, in a key that expires unless its writer renews it.
//! So one read tells a poll whether the round lives, however long it has run.

use std::time::Duration;

use bytes::Bytes;
use mrtr_store::{Store, StoreError};
use tokio::time::{Instant, timeout};

use crate::{
    json::Hasher,
    log::{
        self, CallId,
        format::{self, Attempt, Beat, PulseEvent},
    },
    storage::{BRIEFLY, append, deadline, read_entries, remove, retry},
};

/// A log cannot be trimmed, so at this length the pulse is removed and started afresh.
const LONGEST: u64 = 8;

pub struct Pulse<'a> {
    store: &'a dyn Store,
    writer: Attempt,
    key: String,
    /// Shows that the writer lives while the pulse is started afresh.
    spare_key: String,
}

pub struct PulseWriter<'a> {
    pulse: Pulse<'a>,
    lease: Duration,
    /// The pulse's length and last entry, as far as is known.
    len: u64,
    last: Option<Bytes>,
}

impl<'a> Pulse<'a> {
    pub(super) fn new(store: &'a dyn Store, call: &CallId, writer: Attempt) -> Self {
        let key = |which: &str| {
            log::key("pulse", &Hasher::keyed("pulse", &call.id).part(writer.to_le_bytes()).part(which).finish())
        };
        Self { store, writer, key: key("main"), spare_key: key("spare") }
    }

    /// `None` if the writer has been silent for its lease.
    pub async fn read(&self) -> Result<Option<Beat>, StoreError> {
        let by = deadline();
        // The main key is read again last. The spare is briefly missing too while it is replaced, but only while the
        // main key exists.
        for key in [&self.key, &self.spare_key, &self.key] {
            let entries = retry(by, || read_entries(self.store, key, 0)).await?;
            if !entries.is_empty() {
                // A beat that this replica cannot read shows life all the same.
                let event = entries.iter().rev().find_map(|entry| format::decode(entry).ok()?.1);
                return Ok(Some(event.map_or_else(Beat::default, |PulseEvent::Beat(beat)| beat)));
            }
        }
        Ok(None)
    }

    pub fn writer(self, lease: Duration) -> PulseWriter<'a> {
        PulseWriter { pulse: self, lease, len: 0, last: None }
    }
}

impl PulseWriter<'_> {
    /// Starts the lease again, and adds the beat if it is new.
    pub async fn beat(&mut self, beat: Beat, by: Instant) -> Result<(), StoreError> {
        match self.write(format::encode(self.pulse.writer, &PulseEvent::Beat(beat)), by).await {
            // A full store makes no new log, so the pulse cannot be started afresh. Its progress then stands still.
            Err(error) if error.is_full() => {
                let Pulse { key, spare_key, .. } = &self.pulse;
                let is_renewed = self.len > 0 && self.append(key, self.len, &[], by).await?;
                if is_renewed || self.append(spare_key, 1, &[], by).await? { Ok(()) } else { Err(error) }
            }
            written => written,
        }
    }

    async fn write(&mut self, entry: Bytes, by: Instant) -> Result<(), StoreError> {
        // A conflict means that the pulse has expired, that a reply was lost, or that a poll has given a reprieve.
        for _ in 0..3 {
            let is_new = self.last.as_ref() != Some(&entry);
            if is_new && self.len >= LONGEST {
                self.start_afresh(&entry, by).await?;
            }
            let entries = if is_new { std::slice::from_ref(&entry) } else { &[] };
            if self.append(&self.pulse.key, self.len, entries, by).await? {
                (self.len, self.last) = (self.len + entries.len() as u64, Some(entry));
                return Ok(());
            }
            let mut stored = retry(by, || read_entries(self.pulse.store, &self.pulse.key, 0)).await?;
            (self.len, self.last) = (stored.len() as u64, stored.pop());
        }
        Err(StoreError::refused("a task's pulse keeps changing"))
    }

    /// Replaces the spare, and then removes the main key. The spare is left in place afterwards, so that it shows life
    /// until the next beat if a delayed removal deletes the new main key.
    async fn start_afresh(&mut self, entry: &Bytes, by: Instant) -> Result<(), StoreError> {
        let Pulse { store, key, spare_key, .. } = &self.pulse;
        retry(by, || remove(*store, spare_key)).await?;
        self.append(spare_key, 0, std::slice::from_ref(entry), by).await?;
        retry(by, || remove(*store, key)).await?;
        (self.len, self.last) = (0, None);
        Ok(())
    }

    async fn append(&self, key: &str, len: u64, entries: &[Bytes], by: Instant) -> Result<bool, StoreError> {
        retry(by, || append(self.pulse.store, key, len, entries, Some(self.lease))).await
    }

    /// Removes the pulse. It tries once and briefly, since both keys expire within a lease anyway.
    pub async fn discard(self) {
        let Pulse { store, key, spare_key, .. } = &self.pulse;
        timeout(BRIEFLY, futures::future::join(remove(*store, key), remove(*store, spare_key))).await.ok();
    }
}
