//! A running task of a chosen age. Its runner is in this process, beats every millisecond, and is then frozen,
//! so that the task is as old at the last poll as at the first.

use std::{
    future::pending,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use mrtr::{
    MemoryStore, ProtocolVersion, RedisStore, Result,
    store::{
        Bus, Bytes, Found, Keys, Moment, Record, Search, Store, StoreError, Subscription, Write, WriteOutcome,
        async_trait,
    },
};
use mrtr_testing::Fleet;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::server;

/// Longer than the measurement.
const FROZEN_FOR: Duration = Duration::from_secs(3600);

/// Returns the task's id.
pub async fn task(redis: String, heartbeats: usize, steps: u32) -> Result<String> {
    let (pulse, has_beaten, is_cut_off, bus) = Default::default();
    let (redis, heartbeats_left) = (RedisStore::connect(redis).await?, heartbeats.into());
    let store = Arc::new(Freezer { redis, bus, pulse, heartbeats_left, has_beaten, is_cut_off });
    let has_run_its_steps = CancellationToken::new();
    let runner = || server::builder(has_run_its_steps.clone()).lease(Duration::from_millis(3));
    let fleet = Fleet::with_store(1, store.clone(), runner);
    let task = fleet.client(ProtocolVersion::V2026_07_28).with_tasks().begin("endless", json!({"steps": steps})).await;
    let id = task.task_id().ok_or_else(|| format!("no task: {task:?}"))?.into();
    tokio::join!(has_run_its_steps.cancelled(), store.has_beaten.cancelled());
    store.is_cut_off.cancel();
    fleet.kill(0);
    Ok(id)
}

struct Freezer {
    redis: RedisStore,
    bus: MemoryStore,
    /// The key of the pulse, which is written before its spare.
    pulse: OnceLock<String>,
    heartbeats_left: AtomicUsize,
    has_beaten: CancellationToken,
    is_cut_off: CancellationToken,
}

impl Freezer {
    /// Never returns for a write that would change the task's age, or end it.
    async fn admit(&self, key: &str) {
        if self.is_cut_off.is_cancelled() || (self.has_beaten.is_cancelled() && key.starts_with("pulse:")) {
            pending().await
        }
    }
}

#[async_trait]
impl Store for Freezer {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        self.redis.read(key, from).await
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        self.admit(key).await;
        if write.removes() || !key.starts_with("pulse:") || self.pulse.get_or_init(|| key.into()) != key {
            return self.redis.write(key, write).await;
        }
        let reply =
            self.redis.write(key, &Write::append_at(write.position(), write.entries(), Some(FROZEN_FOR))).await?;
        if reply.0.is_written() && self.heartbeats_left.fetch_sub(1, SeqCst) == 1 {
            self.has_beaten.cancel();
        }
        Ok(reply)
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        self.redis.find(search).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.redis.list(prefix, cursor).await
    }
}

#[async_trait]
impl Bus for Freezer {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        self.bus.publish(channel, message).await
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        self.bus.subscribe(channel).await
    }
}
