//! A small log that never expires, of which every replica keeps the fold in memory.

use std::sync::Arc;

use bincode::{Decode, Encode};
use bytes::Bytes;
use mrtr_store::{Store, StoreError};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use tokio::time::Instant;

use super::hub::Hub;
use crate::{
    json::Hasher,
    log::{self, format::Signal},
    storage::{Contents, SharedLog, Update, read_entries, retry},
};

pub trait Fold: Clone + Default {
    type Event: Encode + Decode<()>;

    fn apply(&mut self, event: &Self::Event);
}

pub struct Followed<F> {
    store: Arc<dyn Store>,
    pub hub: Arc<Hub>,
    pub key: String,
    cache: RwLock<Cache<F>>,
}

#[derive(Default)]
struct Cache<F> {
    fold: F,
    len: u64,
    last: Option<Bytes>,
}

impl<F: Fold> Followed<F> {
    pub fn new(kind: &str, server: &str, store: Arc<dyn Store>, hub: Arc<Hub>) -> Self {
        Self { store, hub, key: log::key(kind, &Hasher::new(kind).part(server).finish()), cache: RwLock::default() }
    }

    pub fn cached(&self) -> MappedRwLockReadGuard<'_, F> {
        RwLockReadGuard::map(self.cache.read(), |cache| &cache.fold)
    }

    /// Appends the event that `decide` makes of the fold as it is stored, and tells the other replicas.
    pub async fn update<R>(&self, mut decide: impl FnMut(&F) -> Result<F::Event, R>) -> Result<Update<R>, StoreError> {
        let log = SharedLog::new(&*self.store, self.key.clone(), None);
        let updating = log.update(|contents| {
            let mut fold = F::default();
            contents.events.iter().for_each(|event| fold.apply(event));
            decide(&fold)
        });
        let update = updating.await?;
        self.hub.send(Signal::Wake(self.key.clone())).await;
        Ok(update)
    }

    /// Brings the cache up to date. Returns the fold from before, if the log has changed.
    pub async fn refresh(&self, deadline: Instant) -> Result<Option<F>, StoreError> {
        let read = |from| retry(deadline, move || read_entries(&*self.store, &self.key, from));
        loop {
            let (len, last) = {
                let cache = self.cache.read();
                (cache.len, cache.last.clone())
            };
            // The last entry is read again to see that this is still the same log.
            let mut entries = read(len.saturating_sub(1)).await?;
            let goes_on = last.is_some() && entries.first() == last.as_ref();
            if goes_on {
                entries.remove(0);
            } else if last.is_some() {
                entries = read(0).await?;
            }
            if entries.is_empty() && goes_on == last.is_some() {
                return Ok(None);
            }
            let (events, mut cache) = (Contents::of(&entries)?.events, self.cache.write());
            if cache.last == last {
                let (mut fold, len) = if goes_on { (cache.fold.clone(), len) } else { (F::default(), 0) };
                events.iter().for_each(|event| fold.apply(event));
                let new = Cache { fold, len: len + entries.len() as u64, last: entries.pop() };
                return Ok(Some(std::mem::replace(&mut *cache, new).fold));
            }
        }
    }
}
