//! The limit on a principal's open tasks. Each holds one of a fixed number of keys, which expires as the task
//! does, so nothing is counted and a task that is abandoned frees its slot by itself.

use std::time::Duration;

use futures::future::try_join_all;
use mrtr_store::{Store, StoreError};
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::{
    ending::NoRoom,
    json::{Digest, Hasher},
    log::{
        self, CallId,
        format::{self, SlotEvent},
    },
    principal::Principal,
    storage::{BRIEFLY, append, read_entries, remove, retry},
};

/// The sizes of the successive batches in which a search reads slots. It gives up after the last, so that a refusal is
/// quick under any limit.
const WAVES: [usize; 7] = [1, 15, 112, 128, 256, 256, 256];

pub struct Slots<'a> {
    store: &'a dyn Store,
    owner: Digest,
    limit: usize,
}

impl<'a> Slots<'a> {
    pub(super) fn new(store: &'a dyn Store, server: &str, who: &Principal, limit: usize) -> Self {
        let owner = Hasher::new("slots").json(&json!([server, who.user, who.client, who.tenant])).finish();
        Self { store, owner, limit }
    }

    fn key(&self, slot: u64) -> String {
        log::key("slot", &Hasher::keyed("slot", &self.owner).part(slot.to_le_bytes()).finish())
    }

    /// The slots in the order in which one search reads them, from a random start.
    fn waves(&self) -> impl Iterator<Item = Vec<u64>> + use<> {
        let (start, limit) = (u128::from(format::new_attempt()), self.limit as u128);
        let mut slots = (0..limit).map(move |nth| ((start + nth) % limit) as u64);
        WAVES.into_iter().map(move |size| slots.by_ref().take(size).collect())
    }

    async fn free_among(&self, wave: Vec<u64>, by: Instant) -> Result<Vec<u64>, StoreError> {
        let read = async |slot| Ok::<_, StoreError>(self.entries(slot, by).await?.is_empty().then_some(slot));
        Ok(try_join_all(wave.into_iter().map(read)).await?.into_iter().flatten().collect())
    }

    async fn entries(&self, slot: u64, by: Instant) -> Result<Vec<bytes::Bytes>, StoreError> {
        let key = self.key(slot);
        retry(by, || read_entries(self.store, &key, 0)).await
    }

    async fn is_held_by(&self, slot: u64, call: &CallId, by: Instant) -> Result<bool, StoreError> {
        let holder = self.entries(slot, by).await?.iter().find_map(|entry| format::decode(entry).ok()?.1);
        Ok(matches!(holder, Some(SlotEvent::Taken { call: holder }) if holder == call.id))
    }

    /// Checks that a slot is free, without taking it. If the store fails or is slow, the check passes, and the writes
    /// that follow report the failure.
    pub async fn check_for_room(&self) -> Result<(), NoRoom> {
        let by = Instant::now() + BRIEFLY;
        for wave in self.waves() {
            if !self.free_among(wave, by).await.is_ok_and(|free| free.is_empty()) {
                return Ok(());
            }
        }
        Err(NoRoom::OpenTasks(self.limit))
    }

    pub async fn take(&self, call: &CallId, ttl: Duration, by: Instant) -> Result<Result<u64, NoRoom>, StoreError> {
        let entry = [format::encode(format::new_attempt(), &SlotEvent::Taken { call: call.id })];
        for wave in self.waves() {
            for slot in self.free_among(wave, by).await? {
                let key = self.key(slot);
                let is_written = retry(by, || append(self.store, &key, 0, &entry, Some(ttl))).await?;
                // A try whose reply was lost conflicts with the next.
                if is_written || self.is_held_by(slot, call, by).await? {
                    return Ok(Ok(slot));
                }
            }
        }
        Ok(Err(NoRoom::OpenTasks(self.limit)))
    }

    /// Keeps the call's slot for `ttl` from now, if the call still holds it. It tries only briefly, and ignores a
    /// failure.
    pub(super) async fn hold(&self, slot: u64, call: &CallId, ttl: Duration) {
        if let Ok(true) = self.is_held_by(slot, call, Instant::now() + BRIEFLY).await {
            timeout(BRIEFLY, append(self.store, &self.key(slot), 1, &[], Some(ttl))).await.ok();
        }
    }

    /// Frees the call's slot. It keeps trying until `by`, since a slot that is not freed stays taken for as long as its
    /// task is kept.
    pub(super) async fn release(&self, slot: u64, call: &CallId, by: Instant) {
        let key = self.key(slot);
        // Each try checks afresh, since the last may have freed the slot for another task.
        let release =
            || async { if self.is_held_by(slot, call, by).await? { remove(self.store, &key).await } else { Ok(()) } };
        retry(by, release).await.ok();
    }
}
