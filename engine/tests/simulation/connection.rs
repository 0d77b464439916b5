//! A replica's connection to the store, which delays, fails and loses replies.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use mrtr::store::{
    Bytes, Card, Found, Keys, Moment, Record, Search, Store, StoreError, Write, WriteOutcome, async_trait,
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
    /// The operation is a task of its own, so that it lands even if its caller dies. The waker searches all the time,
    /// so a search brings no fault of the process or the store on, or there would be few seeds without them.
    async fn send<T: Send + 'static>(
        &self,
        (shard, is_search): (usize, bool),
        operation: impl FnOnce(&World, usize) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        match is_search {
            true => self.sit_out_pause().await,
            false => self.take_chances().await,
        }
        if self.killed.is_cancelled() {
            return Err(StoreError::refused("dead"));
        }
        let world = self.world();
        if !is_search {
            world.maybe_fail_over();
        }
        let primary = world.store.lock().all[shard].pick(self.primaries[shard].load(Relaxed), &mut world.random.lock());
        self.primaries[shard].store(primary, Relaxed);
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

/// Whether the entry is a claim or a takeover, which are the second and fourth kinds of event.
fn starts_a_round(entry: &Bytes) -> bool {
    matches!(entry[9..17], [0, 0, 0, 0, 1 | 3, 0, 0, 0])
}

/// The same write, less the labels of identical calls, which are the only ones with a group.
fn without_labels_of_identity(write: Write) -> Write {
    let card = write.card().map(|card| {
        let kept = card.labels().iter().filter(|label| !label.name().contains(':'));
        kept.fold(Card::new(card.value().clone(), card.ttl()), |card, label| card.label(label.name(), label.rank()))
    });
    write.with_card(card)
}

impl Process {
    fn shard_of(&self, key: &str) -> usize {
        self.world().store.lock().of(key).unwrap_or(0)
    }
}

#[async_trait]
impl Store for Process {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let (key, shard) = (key.to_owned(), self.shard_of(key));
        self.send((shard, false), move |world, primary| world.store.lock().all[shard].read(primary, &key, from)).await
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        let (shard, key, mut write, replica) = (self.shard_of(key), key.to_owned(), write.clone(), self.number);
        let make = move |world: &World, primary| {
            let store = &mut world.store.lock().all[shard];
            let (before, now) = (store.now(primary), store.moment(primary));
            match world.weather.flaw {
                Flaw::VersionsIgnored if write.expected_nonce().is_some() => {
                    let actual = store.read(primary, &key, u64::MAX);
                    let anyway = Write::append(actual.version(), write.entries(), write.log_ttl());
                    write = anyway.with_card(write.card().cloned()).if_in(write.epoch());
                }
                Flaw::LabelsLost => write = without_labels_of_identity(write),
                _ => {}
            }
            let (outcome, entries) = (store.write(primary, &key, &write), write.entries());
            let mut record = world.record.lock();
            if let Some(call) = record.call_of_key(&key).filter(|_| outcome.is_written()) {
                entries.iter().filter_map(sender_in).for_each(|sender| record.win(sender));
                record.split_calls.extend(store.is_split(primary).then_some(call));
                if entries.iter().any(starts_a_round) {
                    let moment = std::array::from_fn(|other| (other == shard).then_some(before));
                    let now = record.tick();
                    record.last_claims.insert((replica, call), (now, moment));
                }
                if write.position() == 0 && world.suffers(world.weather.untimely_failover) {
                    store.fail_over(&mut world.random.lock());
                }
            }
            (outcome, now)
        };
        self.send((shard, false), make).await
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        let (own, count) = {
            let (world, label) = (self.world(), search.label());
            let store = world.store.lock();
            (store.of(label), store.all.len())
        };
        let in_shard = |shard: usize| {
            let search = search.clone();
            self.send((shard, true), move |world, primary| world.store.lock().all[shard].find(primary, &search))
        };
        match own.or((count == 1).then_some(0)) {
            Some(shard) => in_shard(shard).await,
            None => Found::merge(search, futures::future::join_all((0..count).map(in_shard)).await),
        }
    }

    /// Only the upgrade lists, and there is nothing of an earlier format.
    async fn list(&self, _: &str, _: Option<&str>) -> Result<Keys, StoreError> {
        Ok(Keys::new(Vec::new(), None))
    }
}
