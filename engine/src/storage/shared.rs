//! Small logs that any replica may write: URL questions, switches, and whatever a transport keeps.

use std::{marker::PhantomData, time::Duration};

use bincode::{Decode, Encode};
use bytes::Bytes;
use mrtr_store::{Store, StoreError};
use tokio::time::{Instant, timeout};

use super::{BRIEFLY, append, deadline, read_entries, remove, retry};
use crate::log::format;

#[expect(missing_debug_implementations)]
pub struct SharedLog<'a, E> {
    store: &'a dyn Store,
    pub key: String,
    ttl: Option<Duration>,
    events: PhantomData<fn() -> E>,
}

#[derive(Debug)]
pub enum Update<R> {
    Appended,
    /// The log as it stands calls for no event, for this reason.
    Declined(R),
}

#[derive(Debug)]
pub struct Contents<E> {
    pub events: Vec<E>,
    /// The skippable entries: each one's tag and bytes.
    notes: Vec<(String, Vec<u8>)>,
    pub len: u64,
    pub bytes: usize,
}

impl<E: Decode<()>> Contents<E> {
    pub fn of(entries: &[Bytes]) -> Result<Self, StoreError> {
        let events = entries.iter().filter_map(|entry| format::decode(entry).map(|(_, event)| event).transpose());
        Ok(Self {
            events: events.collect::<Result<_, _>>().map_err(StoreError::refused)?,
            notes: entries.iter().filter_map(|entry| format::skippable(entry)).collect(),
            len: entries.len() as u64,
            bytes: entries.iter().map(Bytes::len).sum(),
        })
    }

    /// The bytes of the last note with this tag.
    pub fn note(&self, tag: &str) -> Option<&[u8]> {
        self.notes.iter().rfind(|(own, _)| own == tag).map(|(_, bytes)| &bytes[..])
    }
}

impl<'a, E: Encode + Decode<()>> SharedLog<'a, E> {
    pub fn new(store: &'a dyn Store, key: String, ttl: Option<Duration>) -> Self {
        Self { store, key, ttl, events: PhantomData }
    }

    pub async fn read(&self) -> Result<Contents<E>, StoreError> {
        Contents::of(&self.entries(0).await?)
    }

    pub async fn entries(&self, from: u64) -> Result<Vec<Bytes>, StoreError> {
        retry(deadline(), || read_entries(self.store, &self.key, from)).await
    }

    /// Appends the event that `decide` makes of the log as it stands, once, whatever is lost on
    /// the way.
    pub async fn update<R>(&self, decide: impl FnMut(&Contents<E>) -> Result<E, R>) -> Result<Update<R>, StoreError> {
        self.update_noting(None, decide).await
    }

    /// Like [`update`](Self::update), and appends a note with this tag and these bytes after the event.
    pub async fn update_noting<R>(
        &self,
        note: Option<(&str, Vec<u8>)>,
        mut decide: impl FnMut(&Contents<E>) -> Result<E, R>,
    ) -> Result<Update<R>, StoreError> {
        let (attempt, deadline) = (format::new_attempt(), deadline());
        let (note, mut sent) = (note.map(|(tag, bytes)| format::encode_skippable(attempt, tag, bytes)), None);
        while Instant::now() < deadline {
            let entries = retry(deadline, || read_entries(self.store, &self.key, 0)).await?;
            if sent.is_some_and(|entry| entries.contains(&entry)) {
                return Ok(Update::Appended);
            }
            let contents = Contents::of(&entries)?;
            let added: Vec<_> = match decide(&contents) {
                Ok(event) => std::iter::once(format::encode(attempt, &event)).chain(note.clone()).collect(),
                Err(reason) => return Ok(Update::Declined(reason)),
            };
            let add = || append(self.store, &self.key, contents.len, &added, self.ttl);
            if retry(deadline, add).await? {
                return Ok(Update::Appended);
            }
            sent = added.into_iter().next();
        }
        Err(StoreError::uncertain("too many writers at once"))
    }

    /// Appends the event if the log has this length. False does not prove that nothing was written, since a try whose
    /// reply was lost conflicts with the next. So use this only if reading the log shows whether the event is there.
    pub async fn append(&self, len: u64, event: &E) -> Result<bool, StoreError> {
        let entry = [format::encode(format::new_attempt(), event)];
        retry(deadline(), || append(self.store, &self.key, len, &entry, self.ttl)).await
    }

    /// Starts the time to live again, with one brief try. Returns true if the log had this length and was renewed.
    pub async fn renew(&self, len: u64) -> bool {
        matches!(timeout(BRIEFLY, append(self.store, &self.key, len, &[], self.ttl)).await, Ok(Ok(true)))
    }

    pub async fn remove(&self) -> Result<(), StoreError> {
        retry(deadline(), || remove(self.store, &self.key)).await
    }

    /// Removes a log that would expire anyway, with one brief try.
    pub async fn discard(&self) {
        timeout(BRIEFLY, remove(self.store, &self.key)).await.ok();
    }
}
