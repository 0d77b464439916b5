//! A replica's connection to the store, which delays, fails and loses replies.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use mrtr::store::{
    Bytes, Found, Keys, Moment, Record, Search, Store, StoreError, Version, Write, WriteOutcome, async_trait,
};
use tokio::time::sleep;

use crate::{
    World,
    faults::{Flaw, Process},
};

enum Fate {
    Answered,
    Refused,
    RequestLost,
    ReplyLost,
    /// The caller gives up first, and the operation lands later.
    Late,
    Silent,
}

impl Process {
    /// The operation is a task of its own, so that it lands even if its caller dies.
    async fn send<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&World, usize) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        self.take_chances().await;
        if self.killed.is_cancelled() {
            return Err(StoreError::refused("dead"));
        }
        let world = self.world();
        world.maybe_fail_over();
        let primary = world.store.lock().pick(self.primary.load(Relaxed), &mut world.random.lock());
        self.primary.store(primary, Relaxed);
        let is_faulty = world.suffers(world.weather.store_fault);
        let (fate, there, back) = world.roll(|random| {
            let faults = [Fate::Refused, Fate::RequestLost, Fate::ReplyLost, Fate::Late, Fate::Silent];
            let fate = if is_faulty { random.choice(faults).unwrap() } else { Fate::Answered };
            let there = if matches!(fate, Fate::Late | Fate::Silent) { random.u64(..8000) } else { random.u64(..20) };
            (fate, Duration::from_millis(there), Duration::from_millis(random.u64(..20)))
        });
        match fate {
            Fate::Refused => return Err(StoreError::refused("refused")),
            Fate::RequestLost => return Err(StoreError::uncertain("lost on the way there")),
            _ => {}
        }
        let landing = tokio::spawn(async move {
            sleep(there).await;
            Ok(operation(&world, primary))
        });
        let result = match fate {
            Fate::Late => Err(StoreError::uncertain("timed out")),
            Fate::ReplyLost => landing.await.unwrap().and(Err(StoreError::uncertain("lost on the way back"))),
            _ => landing.await.unwrap(),
        };
        sleep(back).await;
        result
    }
}

/// The index of the answer whose JSON is in this entry. The first such entry is that answer's claim.
fn sender_in(entry: &Bytes) -> Option<usize> {
    let text = String::from_utf8_lossy(entry);
    let (_, rest) = text.split_once("\"sender\":")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// A log's first entry starts with its call's id; see docs/format.md.
fn call_id_in(created: &Bytes) -> String {
    created[17..33].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether the entry is a claim or a takeover, which are the second and fourth kinds of event.
fn starts_a_round(entry: &Bytes) -> bool {
    matches!(entry[9..17], [0, 0, 0, 0, 1 | 3, 0, 0, 0])
}

#[async_trait]
impl Store for Process {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let key = key.to_owned();
        self.send(move |world, primary| world.store.lock().read(primary, &key, from)).await
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        let (key, mut write, replica) = (key.to_owned(), write.clone(), self.number);
        let make = move |world: &World, primary| {
            let mut store = world.store.lock();
            let (before, clock) = (store.now(primary), store.clock(primary));
            if write.expected_len().is_none() {
                return (store.write(primary, &key, &write), clock);
            }
            match world.weather.flaw {
                Flaw::LengthsIgnored => {
                    let actual = store.read(primary, &key, u64::MAX);
                    write = Write::append(actual.version(), write.entries(), write.log_ttl()).if_in(write.epoch());
                }
                Flaw::MarksLost if key.starts_with("mark:") => return (WriteOutcome::Written(Version::ABSENT), clock),
                _ => {}
            }
            let (outcome, entries) = (store.write(primary, &key, &write), write.entries());
            if outcome.is_written() && key.starts_with("call:") {
                let mut record = world.record.lock();
                if write.position() == 0 {
                    record.logs.insert(key.clone(), call_id_in(&entries[0]));
                }
                entries.iter().filter_map(sender_in).for_each(|sender| record.win(sender));
                if let Some(call) = record.call_of_log(&key) {
                    record.split_calls.extend(store.is_split(primary).then_some(call));
                    if entries.iter().any(starts_a_round) {
                        let now = record.tick();
                        record.last_claims.insert((replica, call), (now, before));
                    }
                }
            }
            let is_pointer = key.starts_with("sheet:") || key.starts_with("deadline:");
            if is_pointer && world.suffers(world.weather.untimely_failover) {
                store.fail_over(&mut world.random.lock());
            }
            (outcome, clock)
        };
        self.send(make).await
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        let search = search.clone();
        self.send(move |world, primary| Found::new(&search, Vec::new(), 0, world.store.lock().clock(primary))).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        let (prefix, from) = (prefix.to_owned(), cursor.map_or(0, |cursor| cursor.parse().unwrap()));
        self.send(move |world, primary| world.store.lock().list(primary, &prefix, from)).await
    }
}
