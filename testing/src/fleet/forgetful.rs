//! A memory store that can lose its latest writes, as a primary does whose replica lags.

use std::{collections::HashMap, time::Duration};

use futures::FutureExt;
use mrtr::{
    MemoryStore,
    store::{Append, Bytes, Epoch, Keys, Store, StoreError, async_trait},
};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Forgetful {
    pub memory: MemoryStore,
    /// Locked throughout each operation, so that a failover cannot happen in the middle of one.
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    epoch: u128,
    /// The time to live that each log's last append set.
    ttls: HashMap<String, Option<Duration>>,
    /// Present while the store lags: each log that has changed since the lag began, as it was before.
    replicated: Option<HashMap<String, Log>>,
}

struct Log {
    entries: Vec<Bytes>,
    ttl: Option<Duration>,
}

fn now<T>(operation: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    operation.now_or_never().expect("the memory store never waits")
}

impl Forgetful {
    pub fn lag(&self) {
        self.history.lock().replicated.get_or_insert_default();
    }

    pub fn fail_over(&self) -> Result<(), StoreError> {
        let mut history = self.history.lock();
        history.epoch += 1;
        for (key, Log { entries, ttl }) in history.replicated.take().unwrap_or_default() {
            now(self.memory.remove(&key))?;
            _ = now(self.memory.append(&key, 0, &entries, ttl))?;
            history.ttls.insert(key, ttl);
        }
        Ok(())
    }

    fn before_change(&self, history: &mut History, key: &str) -> Result<(), StoreError> {
        if let Some(replicated) = history.replicated.as_mut().filter(|replicated| !replicated.contains_key(key)) {
            let ttl = history.ttls.get(key).copied().flatten();
            replicated.insert(key.into(), Log { entries: now(self.memory.read(key, 0))?, ttl });
        }
        Ok(())
    }

    fn write(
        &self,
        epoch: Option<Epoch>,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let mut history = self.history.lock();
        if epoch.is_some_and(|epoch| epoch.get() != history.epoch) {
            return Ok(Append::OtherEpoch(Some(Epoch::new(history.epoch))));
        }
        self.before_change(&mut history, key)?;
        let outcome = now(self.memory.append(key, len, entries, ttl))?;
        if outcome == Append::Written {
            history.ttls.insert(key.into(), ttl);
        }
        Ok(outcome)
    }
}

#[async_trait]
impl Store for Forgetful {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        Ok(self.read_with_epoch(key, from).await?.0)
    }

    async fn append(
        &self,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        self.write(None, key, len, entries, ttl)
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        let mut history = self.history.lock();
        self.before_change(&mut history, key)?;
        now(self.memory.remove(key))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.memory.list(prefix, cursor).await
    }

    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        self.memory.time_left(key).await
    }

    async fn read_with_epoch(&self, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        let history = self.history.lock();
        Ok((now(self.memory.read(key, from))?, Some(Epoch::new(history.epoch))))
    }

    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        self.write(Some(epoch), key, len, entries, ttl)
    }
}
