//! A plain store and bus that has an epoch, and can be given one flaw.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use mrtr_store::{
    Bus, Bytes, Card, Cursor, Epoch, Found, Hit, Keys, MemoryStore, Moment, Record, Search, Store, StoreError,
    Subscription, Version, Write, WriteOutcome, async_trait,
};
use parking_lot::Mutex;
use tokio::time::Instant;

#[allow(dead_code, reason = "each test program uses some")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    IgnoresTheEpoch,
    ComparesHalfTheEpoch,
    KeepsItsEpoch,
    ComparesOnlyLengths,
    CountsVersionsFromOne,
    IgnoresDeadlines,
    HasAClockThatStands,
    RenewsWhenItRefuses,
    LocksOnlyItsOwnHandle,
    LocksOnlyTheKey,
    CountsTheRecordItself,
    CountsTheExpired,
    FindsTheExpired,
    KeepsOldLabels,
    KeepsALogWithItsCard,
    DropsACardWithItsLog,
    KeepsLabelsThatItForgot,
    RoundsRanks,
    PagesByRankAlone,
    LooksItsCursorUp,
    TotalsOnlyThePage,
    CutsLongChannels,
    DropsRepeats,
    TakesAPrefixForAPattern,
    ListsOnlyOnePage,
}

#[derive(Clone)]
struct Stored {
    entries: Vec<Bytes>,
    card: Option<Card>,
    nonce: u64,
    written: Instant,
    log_expiry: Option<Instant>,
    expiry: Option<Instant>,
}

#[derive(Default)]
struct State {
    records: BTreeMap<String, Stored>,
    /// What only the index has, after a flawed loss.
    forgotten: BTreeMap<String, Stored>,
    epoch: u128,
    writes: u64,
    last_message: Option<Bytes>,
    locks: BTreeMap<String, Arc<tokio::sync::Mutex<()>>>,
}

#[derive(Clone)]
pub struct Model {
    state: Arc<Mutex<State>>,
    bus: MemoryStore,
    started: Instant,
    flaw: Option<Flaw>,
    handle: usize,
}

fn is_ahead(expiry: Option<Instant>) -> bool {
    expiry.is_none_or(|expiry| expiry > Instant::now())
}

fn rank_under(stored: &Stored, name: &str) -> Option<u64> {
    Some(stored.card.as_ref()?.labels().iter().find(|label| label.name() == name)?.rank())
}

fn version(stored: &Stored) -> Version {
    Version::new(stored.entries.len() as u64, stored.nonce)
}

impl Model {
    pub fn new(flaw: Option<Flaw>) -> Self {
        Self { state: Arc::default(), bus: MemoryStore::new(), started: Instant::now(), flaw, handle: 0 }
    }

    pub fn other_handle(&self) -> Self {
        Self { handle: self.handle + 1, ..self.clone() }
    }

    pub fn forget(&self) {
        let state = &mut *self.state.lock();
        let lost = std::mem::take(&mut state.records);
        state.forgotten.extend(lost.into_iter().filter(|_| self.has(Flaw::KeepsLabelsThatItForgot)));
        state.epoch += u128::from(!self.has(Flaw::KeepsItsEpoch));
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn time(&self, instant: Instant) -> SystemTime {
        let passed = if self.has(Flaw::HasAClockThatStands) { Duration::ZERO } else { instant - self.started };
        SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30) + passed
    }

    fn now(&self) -> Moment {
        Moment::new(self.time(Instant::now()), Some(Epoch::new(self.state.lock().epoch)))
    }

    fn live(&self, key: &str) -> Option<Stored> {
        let mut stored = self.state.lock().records.get(key).filter(|stored| is_ahead(stored.expiry))?.clone();
        if !is_ahead(stored.log_expiry) && !self.has(Flaw::KeepsALogWithItsCard) {
            stored.entries.clear();
        }
        Some(stored)
    }

    fn refusal(&self, key: &str, write: &Write, now: Moment) -> Option<WriteOutcome> {
        let actual = self.live(key).as_ref().map_or(Version::ABSENT, version);
        let others = |name: &str| {
            let counts = |(other, stored): &(&String, &Stored)| {
                (*other != key || self.has(Flaw::CountsTheRecordItself))
                    && (is_ahead(stored.expiry) || self.has(Flaw::CountsTheExpired))
                    && rank_under(stored, name).is_some()
            };
            self.state.lock().records.iter().filter(counts).count() as u64
        };
        let low_half = |epoch: Option<Epoch>| epoch.map(|epoch| epoch.get() as u64);
        let (now, actual) = match self.flaw {
            Some(Flaw::IgnoresTheEpoch) => (Moment::new(now.time(), write.epoch()), actual),
            Some(Flaw::ComparesHalfTheEpoch) if low_half(write.epoch()) == low_half(now.epoch()) => {
                (Moment::new(now.time(), write.epoch()), actual)
            }
            Some(Flaw::IgnoresDeadlines) => (Moment::new(SystemTime::UNIX_EPOCH, now.epoch()), actual),
            Some(Flaw::ComparesOnlyLengths) => {
                (now, Version::new(actual.log_len(), write.expected_nonce().unwrap_or(0)))
            }
            _ => (now, actual),
        };
        write.refusal(now, &actual, others)
    }

    fn apply(&self, key: &str, write: &Write) -> Version {
        let (old, state) = (self.live(key), &mut *self.state.lock());
        state.writes += 1;
        let own_count = old.as_ref().map_or(0, |old| old.nonce) + 1;
        let nonce = if self.has(Flaw::CountsVersionsFromOne) { own_count } else { state.writes };
        let (mut entries, old_card) = old.map(|old| (old.entries, old.card)).unwrap_or_default();
        entries.truncate(write.position() as usize);
        entries.extend_from_slice(write.entries());
        let kept = old_card.iter().flat_map(Card::labels).filter(|_| self.has(Flaw::KeepsOldLabels));
        let card = write.card().map(|new| kept.fold(new.clone(), |card, old| card.label(old.name(), old.rank())));
        let after = |ttl: Option<Duration>| Instant::now().checked_add(ttl?);
        let is_tied = self.has(Flaw::DropsACardWithItsLog) && write.log_ttl() < Some(Duration::from_secs(2));
        let (log_expiry, expiry) = (after(write.log_ttl()), after(write.record_ttl()));
        let expiry = if is_tied && !entries.is_empty() { log_expiry } else { expiry };
        state.records.insert(key.into(), Stored { entries, card, nonce, written: Instant::now(), log_expiry, expiry });
        state.records.retain(|other, _| other != key || !write.removes());
        write.new_version(nonce)
    }

    fn channel<'a>(&self, name: &'a str) -> &'a str {
        name.get(..63).filter(|_| self.has(Flaw::CutsLongChannels)).unwrap_or(name)
    }
}

#[async_trait]
impl Store for Model {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let Some(stored) = self.live(key) else { return Ok(Record::absent(self.now())) };
        let left = |expiry: Option<Instant>| Some(expiry? - Instant::now());
        let entries = stored.entries.iter().skip(from as usize).cloned().collect();
        Ok(Record::new(self.now(), version(&stored), Some(self.time(stored.written)))
            .with_log(entries, left(stored.log_expiry))
            .with_card(stored.card.clone().map(|card| card.with_ttl(left(stored.expiry)))))
    }

    /// As in a database, the check and the change are two steps, under a lock.
    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        let locked = match self.flaw {
            Some(Flaw::LocksOnlyItsOwnHandle) => self.handle.to_string(),
            Some(Flaw::LocksOnlyTheKey) => key.into(),
            _ => String::new(),
        };
        let lock = self.state.lock().locks.entry(locked).or_default().clone();
        let _turn = lock.lock().await;
        let refusal = self.refusal(key, write, self.now());
        tokio::task::yield_now().await;
        if let (Some(_), true, Some(stored)) =
            (&refusal, self.has(Flaw::RenewsWhenItRefuses), self.state.lock().records.get_mut(key))
        {
            (stored.log_expiry, stored.expiry) = (None, None);
        }
        Ok((refusal.unwrap_or_else(|| WriteOutcome::Written(self.apply(key, write))), self.now()))
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        let (now, mut range, state) = (self.now(), search.range(), self.state.lock());
        let round = |rank| if self.has(Flaw::RoundsRanks) && rank > 1 << 24 { 1 << 52 } else { rank };
        let all = state.records.iter().chain(&state.forgotten);
        let labelled = all.filter(|(_, stored)| is_ahead(stored.expiry) || self.has(Flaw::FindsTheExpired)).filter_map(
            |(key, stored)| Some((Cursor::new(round(rank_under(stored, search.label())?), &**key), stored)),
        );
        let labelled: BTreeMap<_, _> = labelled.collect();
        let last = range.start.key().strip_suffix('\0');
        if last.is_some() && self.has(Flaw::PagesByRankAlone) {
            range.start = Cursor::new(range.start.rank(), "\u{10FFFF}");
        } else if last.is_some_and(|key| !state.records.contains_key(key)) && self.has(Flaw::LooksItsCursorUp) {
            range.start = range.end.clone();
        }
        let mut hits: Vec<_> = labelled.iter().filter(|(place, _)| range.contains(place)).collect();
        if search.is_descending() {
            hits.reverse();
        }
        hits.truncate(search.to_fetch());
        let total = if self.has(Flaw::TotalsOnlyThePage) { hits.len() } else { labelled.len() };
        let hit = |(place, stored): (&Cursor, &&Stored)| {
            let card = stored.card.as_ref().unwrap().value().clone();
            let len = if is_ahead(stored.log_expiry) { stored.entries.len() } else { 0 };
            Hit::new(place.clone(), card, Version::new(len as u64, stored.nonce), self.time(stored.written), now)
        };
        Ok(Found::new(search, hits.into_iter().map(hit).collect(), total as u64, now))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        let prefix = if self.has(Flaw::TakesAPrefixForAPattern) { prefix.trim_end_matches('*') } else { prefix };
        let state = self.state.lock();
        let rest = state.records.iter().filter(|(key, stored)| Some(key.as_str()) >= cursor && is_ahead(stored.expiry));
        let mut keys = rest.map(|(key, _)| key.clone()).filter(|key| key.starts_with(prefix));
        let page = keys.by_ref().take(100).collect();
        Ok(Keys::new(page, keys.next().filter(|_| !self.has(Flaw::ListsOnlyOnePage))))
    }
}

#[async_trait]
impl Bus for Model {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        let is_repeat = self.state.lock().last_message.replace(message.clone()).as_ref() == Some(&message);
        if is_repeat && self.has(Flaw::DropsRepeats) {
            return Ok(());
        }
        self.bus.publish(self.channel(channel), message).await
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        self.bus.subscribe(self.channel(channel)).await
    }
}
