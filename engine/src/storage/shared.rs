//! Small logs that any replica may write: sessions, mailboxes, URL questions and switches.

use std::{marker::PhantomData, time::Duration};

use bincode::{Decode, Encode};
use bytes::Bytes;
use mrtr_store::{Append, Store, StoreError};
use tokio::time::{Instant, timeout};

use super::{BRIEFLY, deadline, retry};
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
    pub len: u64,
    pub bytes: usize,
}

pub fn parse<E: Decode<()>>(entries: &[Bytes]) -> Result<Contents<E>, StoreError> {
    let events = entries.iter().filter_map(|entry| format::decode(entry).map(|(_, event)| event).transpose());
    Ok(Contents {
        events: events.collect::<Result<_, _>>().map_err(StoreError::refused)?,
        len: entries.len() as u64,
        bytes: entries.iter().map(Bytes::len).sum(),
    })
}

impl<'a, E: Encode + Decode<()>> SharedLog<'a, E> {
    pub fn new(store: &'a dyn Store, key: String, ttl: Option<Duration>) -> Self {
        Self { store, key, ttl, events: PhantomData }
    }

    pub async fn read(&self) -> Result<Contents<E>, StoreError> {
        parse(&retry(deadline(), || self.store.read(&self.key, 0)).await?)
    }

    /// Appends the event that `decide` makes of the log as it stands, once, whatever is lost on
    /// the way.
    pub async fn update<R>(
        &self,
        mut decide: impl FnMut(&Contents<E>) -> Result<E, R>,
    ) -> Result<Update<R>, StoreError> {
        let (attempt, deadline) = (format::new_attempt(), deadline());
        let mut sent = None;
        while Instant::now() < deadline {
            let entries = retry(deadline, || self.store.read(&self.key, 0)).await?;
            if sent.is_some_and(|entry| entries.contains(&entry)) {
                return Ok(Update::Appended);
            }
            let contents = parse(&entries)?;
            let entry = match decide(&contents) {
                Ok(event) => [format::encode(attempt, &event)],
                Err(reason) => return Ok(Update::Declined(reason)),
            };
            let append = || self.store.append(&self.key, contents.len, &entry, self.ttl);
            if retry(deadline, append).await? == Append::Written {
                return Ok(Update::Appended);
            }
            sent = entry.into_iter().next();
        }
        Err(StoreError::uncertain("too many writers at once"))
    }

    /// Starts the time to live again, if that is easily done. A conflict means that someone has.
    pub async fn renew(&self, len: u64) {
        timeout(BRIEFLY, self.store.append(&self.key, len, &[], self.ttl)).await.ok();
    }

    pub async fn remove(&self) -> Result<(), StoreError> {
        retry(deadline(), || self.store.remove(&self.key)).await
    }

    /// Removes a log that would expire anyway, if that is easily done.
    pub async fn discard(&self) {
        timeout(BRIEFLY, self.store.remove(&self.key)).await.ok();
    }
}
