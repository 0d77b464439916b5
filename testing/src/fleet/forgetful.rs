//! A memory store that can lose its latest writes, as a primary does whose replica lags.

use std::{collections::HashMap, pin::pin};

use futures::FutureExt;
use mrtr::{
    MemoryStore,
    store::{Epoch, Found, Keys, Moment, Record, Search, Store, StoreError, Write, WriteOutcome, async_trait},
};
use parking_lot::Mutex;

pub struct Forgetful {
    pub memory: MemoryStore,
    /// Locked throughout each operation, so that a failover cannot happen in the middle of one.
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    epoch: u128,
    /// Present while the store lags: each record that has changed since the lag began, as it was before.
    replicated: Option<HashMap<String, Record>>,
}

/// The memory store waits for nothing. It only yields.
fn now<T>(operation: impl Future<Output = T>) -> T {
    let mut operation = pin!(operation);
    std::iter::repeat_with(|| operation.as_mut().now_or_never()).flatten().next().expect("the repetition never ends")
}

impl Default for Forgetful {
    fn default() -> Self {
        let memory = MemoryStore::new();
        memory.set_epoch(Epoch::new(0));
        Self { memory, history: Mutex::default() }
    }
}

impl Forgetful {
    pub fn lag(&self) {
        self.history.lock().replicated.get_or_insert_default();
    }

    pub fn fail_over(&self) -> Result<(), StoreError> {
        let mut history = self.history.lock();
        history.epoch += 1;
        self.memory.set_epoch(Epoch::new(history.epoch));
        for (key, record) in history.replicated.take().unwrap_or_default() {
            let restore = Write::replace(None, record.entries(), record.log_ttl()).with_card(record.card().cloned());
            _ = now(self.memory.write(&key, &restore))?;
        }
        Ok(())
    }
}

#[async_trait]
impl Store for Forgetful {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let _history = self.history.lock();
        now(self.memory.read(key, from))
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        let mut history = self.history.lock();
        if let Some(replicated) = history.replicated.as_mut().filter(|replicated| !replicated.contains_key(key)) {
            replicated.insert(key.into(), now(self.memory.read(key, 0))?);
        }
        now(self.memory.write(key, write))
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        let _history = self.history.lock();
        now(self.memory.find(search))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.memory.list(prefix, cursor).await
    }
}
