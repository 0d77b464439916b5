use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::StreamExt;
use mrtr::store::{
    Bus, Bytes, Cursor, Epoch, Found, Hit, Keys, Moment, Record, Search, Store, StoreError, Subscription, Write,
    WriteOutcome, async_trait,
};
use parking_lot::{Mutex, MutexGuard};
use test_servers::Logs;
use tokio_util::sync::CancellationToken;

use super::StoreAndBus;

/// A store that can be watched, and made to misbehave.
#[derive(Clone)]
pub struct Spy {
    pub inner: Arc<dyn StoreAndBus>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// What a replica does all the time is counted apart: searches of its server's own labels, and looks at its blocks.
    pub round_trips: usize,
    pub searches: usize,
    pub bytes_read: usize,
    pub first_write: Option<Write>,
    pub keys: BTreeSet<String>,
    /// Whatever concerns a key or a label that starts with this, after its group, is refused.
    pub refuse: Option<&'static str>,
    /// The next appends are made, and their replies lost.
    pub lose_replies: usize,
    /// The same for the next append to a key that starts with this, after which such keys may be refused.
    pub lose_reply_at: Option<&'static str>,
    pub refuses_after_loss: bool,
    /// Appends never answer, and are not made.
    pub hang_appends: bool,
    /// Refuses a write that adds no entry, as a heartbeat does.
    pub silences_runners: bool,
    /// How long the reply to an append, or to a read, is on its way.
    pub append_takes: Duration,
    pub read_takes: Duration,
    /// A search has a second shard, which does not answer.
    pub lacks_a_shard: bool,
    pub drop_messages: bool,
    /// The epoch to report and to hold appends to, in place of the store's own.
    pub epoch: Option<Epoch>,
    gap: CancellationToken,
}

fn is_of_kind(key: &str, kind: &str) -> bool {
    if key.get(1..2) == Some(":") { &key[2..] } else { key }.starts_with(kind)
}

impl Spy {
    pub fn new(store: impl StoreAndBus) -> Self {
        Self { inner: Arc::new(store), state: Arc::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn reach(&self, key: &str) -> Result<(), StoreError> {
        let mut state = self.state();
        match key {
            _ if key.starts_with("upgraded:") || key.ends_with(':') => {}
            _ if key.starts_with(char::is_uppercase) || key.starts_with("blocks:") => state.searches += 1,
            _ => state.round_trips += 1,
        }
        match state.refuse {
            Some(start) if is_of_kind(key, start) => Err(StoreError::refused("the test refuses this key")),
            _ => Ok(()),
        }
    }

    fn reported(&self, now: Moment) -> Moment {
        Moment::new(now.time(), self.state().epoch.or(now.epoch()))
    }

    async fn watch_append(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        self.reach(key)?;
        self.state().keys.insert(key.into());
        self.state().first_write.get_or_insert_with(|| write.clone());
        if self.state().silences_runners && write.entries().is_empty() {
            return Err(StoreError::refused("the test refuses heartbeats"));
        }
        if self.state().hang_appends {
            return std::future::pending().await;
        }
        let outcome = self.inner.write(key, write).await.map(|(outcome, now)| (outcome, self.reported(now)));
        let delay = self.state().append_takes;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let mut state = self.state();
        if let Some(start) = state.lose_reply_at.take_if(|start| is_of_kind(key, start)) {
            state.refuse = state.refuses_after_loss.then_some(start);
            state.lose_replies += 1;
        }
        match state.lose_replies.checked_sub(1) {
            None => outcome,
            Some(left) => {
                state.lose_replies = left;
                Err(StoreError::uncertain("the reply was lost"))
            }
        }
    }

    /// The round trips that `work` makes, and the bytes that it reads.
    pub async fn cost_of(&self, work: impl Future) -> (usize, usize) {
        let tally = || {
            let state = self.state();
            (state.round_trips, state.bytes_read)
        };
        let before = tally();
        work.await;
        (tally().0 - before.0, tally().1 - before.1)
    }

    /// Loses every log, as a Redis with no persistence does when it restarts.
    pub async fn empty(&self) {
        let keys = self.state().keys.clone();
        for key in keys {
            self.inner.remove(&key).await.unwrap();
        }
    }

    /// Ends every subscription.
    pub fn break_bus(&self) {
        std::mem::take(&mut self.state().gap).cancel();
    }

    /// The key of the one log of this kind.
    pub fn key(&self, kind: &str) -> String {
        let keys: Vec<_> = self.state().keys.iter().filter(|key| is_of_kind(key, kind)).cloned().collect();
        assert_eq!(keys.len(), 1, "{keys:?}");
        keys[0].clone()
    }

    /// Every key, entry and card, as text.
    pub async fn dump(&self) -> String {
        let (keys, mut dump) = (self.state().keys.clone(), String::new());
        for key in keys {
            let record = self.inner.read(&key, 0).await.unwrap();
            let values = record.entries().iter().chain(record.card().map(|card| card.value()));
            dump += &(key + &values.map(|value| String::from_utf8_lossy(value)).collect::<String>());
        }
        dump
    }

    pub async fn rewrite(&self, key: &str, change: impl FnOnce(&mut Vec<Bytes>)) {
        let record = self.inner.read(key, 0).await.unwrap();
        let mut entries = record.entries().to_vec();
        change(&mut entries);
        self.put_back(key, &record.with_log(entries, None)).await;
    }

    /// Makes a record what it was when it was read, as a failover can.
    pub async fn put_back(&self, key: &str, record: &Record) {
        let write = Write::replace(None, record.entries(), None).with_card(record.card().cloned());
        assert!(self.inner.write(key, &write).await.unwrap().0.is_written());
    }
}

#[async_trait]
impl Store for Spy {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        self.reach(key)?;
        let read = self.inner.read(key, from).await?;
        let now = self.reported(read.now());
        self.state().bytes_read += read.entries().iter().map(Bytes::len).sum::<usize>();
        let delay = self.state().read_takes;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let record = Record::new(now, read.version().clone(), read.written_at());
        Ok(record.with_log(read.entries().into(), read.log_ttl()).with_card(read.card().cloned()))
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        if write.removes() && write.expected_len().is_none() {
            self.reach(key)?;
            return self.inner.write(key, write).await;
        }
        let set_epoch = self.state().epoch;
        match (write.epoch(), set_epoch) {
            (Some(epoch), Some(set)) if epoch == set => self.watch_append(key, &write.clone().if_in(None)).await,
            (Some(_), Some(_)) => {
                self.reach(key).map(|()| (WriteOutcome::OtherEpoch, Moment::new(SystemTime::now(), set_epoch)))
            }
            // The write by which a replica learns that a store has no epoch is not counted, and meets no fault.
            (Some(_), None) if self.inner.read(key, u64::MAX).await.is_ok_and(|read| read.now().epoch().is_none()) => {
                self.inner.write(key, write).await
            }
            _ => self.watch_append(key, write).await,
        }
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        self.reach(search.label())?;
        let found = self.inner.find(search).await?;
        if self.state().lacks_a_shard {
            return Found::merge(search, vec![Ok(found), Err(StoreError::refused("the shard is dead"))]);
        }
        let epoch = self.state().epoch;
        let ([Ok(now)], Some(_)) = (found.shards(), epoch) else { return Ok(found) };
        let now = self.reported(*now);
        let in_epoch = |hit: &Hit| {
            let (place, card) = (Cursor::new(hit.rank(), hit.key()), hit.card().unwrap().clone());
            Hit::new(place, card, hit.version().clone(), hit.written_at(), now)
        };
        Ok(Found::new(search, found.hits().iter().map(in_epoch).collect(), found.total(), now))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.reach(prefix)?;
        self.inner.list(prefix, cursor).await
    }
}

#[async_trait]
impl Bus for Spy {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        self.state().round_trips += 1;
        if self.state().drop_messages { Ok(()) } else { self.inner.publish(channel, message).await }
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        let messages = futures::stream::unfold(self.inner.subscribe(channel).await?, |mut inner| async {
            Some((inner.next().await?, inner))
        });
        Ok(Subscription::new(messages.take_until(self.state().gap.clone().cancelled_owned())))
    }
}
