//! A store and bus in memory that has an epoch, and can be given one flaw.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use mrtr_store::{Append, Bus, Bytes, Epoch, Keys, MemoryStore, Store, StoreError, Subscription, async_trait};
use parking_lot::Mutex;

#[allow(dead_code, reason = "each test program uses some")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    IgnoresTheEpoch,
    ComparesHalfTheEpoch,
    ChecksTheEpochAfterward,
    ChecksTheLengthFirst,
    SetsTheExpiryInAnyEpoch,
    LacksAppendIn,
    KeepsItsEpoch,
    LocksOnlyItsOwnHandle,
    CutsLongChannels,
    DropsRepeats,
    TakesAPrefixForAPattern,
    ListsOnlyOnePage,
    RepeatsAPage,
    TakesMillisecondsForSeconds,
    /// The store fails from the write with this number on.
    FailsAfterWrites(usize),
}

#[derive(Clone)]
pub struct Model {
    pub memory: MemoryStore,
    epoch: Arc<Mutex<Epoch>>,
    flaw: Option<Flaw>,
    own_lock: Arc<tokio::sync::Mutex<()>>,
    last_message: Arc<Mutex<Option<Bytes>>>,
    writes: Arc<AtomicUsize>,
}

impl Model {
    pub fn new(flaw: Option<Flaw>) -> Self {
        let (memory, epoch) = (MemoryStore::new(), Arc::new(Mutex::new(Epoch::new(1))));
        Self { memory, epoch, flaw, own_lock: Arc::default(), last_message: Arc::default(), writes: Arc::default() }
    }

    pub fn other_handle(&self) -> Self {
        Self { own_lock: Arc::default(), ..self.clone() }
    }

    pub fn forget(&self) {
        self.memory.expire_within(Duration::from_secs(3600));
        if !self.has(Flaw::KeepsItsEpoch) {
            *self.epoch.lock() = Epoch::new(fastrand::u128(..));
        }
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn count_write(&self) -> Result<(), StoreError> {
        match (self.flaw, self.writes.fetch_add(1, Ordering::SeqCst)) {
            (Some(Flaw::FailsAfterWrites(limit)), done) if done >= limit => Err(StoreError::refused("down")),
            _ => Ok(()),
        }
    }

    fn channel<'a>(&self, name: &'a str) -> &'a str {
        name.get(..63).filter(|_| self.has(Flaw::CutsLongChannels)).unwrap_or(name)
    }
}

#[async_trait]
impl Store for Model {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        self.memory.read(key, from).await
    }

    async fn append(
        &self,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        self.count_write()?;
        if !self.has(Flaw::LocksOnlyItsOwnHandle) {
            return self.memory.append(key, len, entries, ttl).await;
        }
        let _turn = self.own_lock.lock().await;
        if self.read(key, 0).await?.len() as u64 != len {
            return Ok(Append::Conflict);
        }
        tokio::task::yield_now().await;
        self.memory.append(key, self.read(key, 0).await?.len() as u64, entries, ttl).await
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.count_write()?;
        self.memory.remove(key).await
    }

    async fn read_with_epoch(&self, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        Ok((self.read(key, from).await?, Some(*self.epoch.lock())))
    }

    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let now = *self.epoch.lock();
        match self.flaw {
            Some(Flaw::LacksAppendIn) => return Ok(Append::OtherEpoch(None)),
            _ if epoch == now => return self.append(key, len, entries, ttl).await,
            Some(Flaw::IgnoresTheEpoch) => return self.append(key, len, entries, ttl).await,
            Some(Flaw::ComparesHalfTheEpoch) if epoch.get() as u64 == now.get() as u64 => {
                return self.append(key, len, entries, ttl).await;
            }
            Some(Flaw::ChecksTheLengthFirst) if self.read(key, 0).await?.len() as u64 != len => {
                return Ok(Append::Conflict);
            }
            Some(Flaw::ChecksTheEpochAfterward) => _ = self.append(key, len, entries, ttl).await?,
            Some(Flaw::SetsTheExpiryInAnyEpoch) => _ = self.append(key, len, &[], ttl).await?,
            _ => {}
        }
        Ok(Append::OtherEpoch(Some(now)))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        let prefix = if self.has(Flaw::TakesAPrefixForAPattern) { prefix.trim_end_matches('*') } else { prefix };
        let page = self.memory.list(prefix, cursor).await?;
        Ok(match self.flaw {
            Some(Flaw::ListsOnlyOnePage) => Keys::new(page.keys().into(), None),
            Some(Flaw::RepeatsAPage) => Keys::new(page.keys().into(), Some("1".into())),
            _ => page,
        })
    }

    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        let scale = if self.has(Flaw::TakesMillisecondsForSeconds) { 1000 } else { 1 };
        Ok(self.memory.time_left(key).await?.map(|left| left * scale))
    }
}

#[async_trait]
impl Bus for Model {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        if self.last_message.lock().replace(message.clone()).as_ref() == Some(&message) && self.has(Flaw::DropsRepeats)
        {
            return Ok(());
        }
        self.memory.publish(self.channel(channel), message).await
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        self.memory.subscribe(self.channel(channel)).await
    }
}
