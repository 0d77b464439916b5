//! Replicas and their connections to the store, with all that can go wrong.

use std::{
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use mrtr::{
    Limits, Server,
    store::{Append, Bytes, Epoch, Store, StoreError, async_trait},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{World, handlers};

pub const LEASE: Duration = Duration::from_secs(3);
pub const TTL: Duration = Duration::from_secs(60);

/// Something broken on purpose, with which the simulation shows that it can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    LengthsIgnored,
    EpochsOff,
    MarksLost,
}

/// One seed's chances of each fault.
#[derive(Debug)]
pub struct Weather {
    /// That a fact changes while a question is open.
    pub change: f64,
    store_fault: f64,
    /// This is tried at each use of the store, and while a person reads.
    failover: f64,
    /// These are tried at each use of the store, and before and after each effect.
    kill: f64,
    shutdown: f64,
    pause: f64,
    /// Whether a replica has room for only one round, and a principal for only one task.
    crowded: bool,
    flaw: Flaw,
}

impl Weather {
    pub fn new(random: &mut fastrand::Rng, flaw: Flaw) -> Self {
        let is_calm = random.u8(..4) == 0;
        let mut one_of = |chances: [f64; 3]| if is_calm { 0.0 } else { random.choice(chances).unwrap() };
        Self {
            store_fault: one_of([0.0, 0.05, 0.4]),
            failover: one_of([0.0, 0.005, 0.04]),
            kill: one_of([0.0, 0.002, 0.02]),
            shutdown: one_of([0.0, 0.0, 0.005]),
            pause: one_of([0.0, 0.005, 0.03]),
            crowded: one_of([0.0, 0.0, 1.0]) > 0.0,
            change: random.choice([0.0, 0.3, 0.7]).unwrap(),
            flaw,
        }
    }

    pub fn is_calm(&self) -> bool {
        self.is_store_dependable() && self.kill + self.shutdown == 0.0 && !self.crowded
    }

    pub fn is_store_dependable(&self) -> bool {
        self.store_fault + self.failover + self.pause == 0.0
    }
}

impl World {
    pub fn maybe_fail_over(&self) {
        if self.chance(self.weather.failover) {
            self.store.lock().fail_over(&mut self.random.lock());
        }
    }
}

pub struct Host {
    pub server: Server,
    process: Arc<Process>,
}

/// What can be killed or paused, with its connection to the store.
pub struct Process {
    world: Weak<World>,
    host: OnceLock<Weak<Host>>,
    killed: CancellationToken,
    paused_until: Mutex<Instant>,
    primary: AtomicUsize,
}

impl Host {
    pub fn boot(world: &Arc<World>) -> Arc<Self> {
        let process = Arc::new(Process {
            world: Arc::downgrade(world),
            host: OnceLock::new(),
            killed: CancellationToken::new(),
            paused_until: Instant::now().into(),
            primary: AtomicUsize::new(0),
        });
        let observed = Arc::downgrade(world);
        // A task picks its slot at random. With only one, or with countless, that changes nothing.
        let (rounds, tasks) = if world.weather.crowded { (1, 1) } else { (100, usize::MAX) };
        let limits = Limits::default().running_rounds(rounds).open_tasks(tasks);
        let server = handlers::server(process.clone(), &world.scripts)
            .store_and_bus(process.clone(), world.bus.clone())
            .limits(limits)
            .lease(LEASE)
            .ttl(TTL)
            .task_ttl(TTL)
            .task_wait(LEASE)
            .url_wait(LEASE)
            .shutdown_deadline(Duration::from_secs(1));
        let server = if world.weather.flaw == Flaw::EpochsOff { server.trust_store() } else { server };
        let server = server.observe(move |event| {
            // The name of a doubt's question differs from run to run.
            let kind = format!("{:?}", event.kind()).split("-doubt-").next().unwrap().into();
            let world = observed.upgrade().unwrap();
            let mut record = world.record.lock();
            let call =
                event.call_id().zip(event.item().name().parse().ok()).map(|(id, tool)| record.call_with(id, tool));
            let tick = record.tick();
            record.events.push((call, tick, kind));
        });
        let host = Arc::new(Self { server: server.build().unwrap(), process });
        host.process.host.get_or_init(|| Arc::downgrade(&host));
        host
    }

    /// A replica for the next request; one that has stopped is replaced first.
    pub fn pick(world: &Arc<World>) -> Arc<Self> {
        let mut hosts = world.hosts.lock();
        let host = &mut hosts[world.roll(|random| random.usize(..crate::REPLICAS))];
        if host.server.__replica().env.admission.halted().is_cancelled() {
            *host = Self::boot(world);
        }
        host.clone()
    }

    pub async fn unless_killed<T>(&self, serving: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.process.killed.cancelled() => None,
            result = serving => Some(result),
        }
    }
}

impl Process {
    pub fn world(&self) -> Arc<World> {
        self.world.upgrade().unwrap()
    }

    /// Here the process may be killed, told to shut down, or paused.
    async fn take_chances(&self) {
        let (world, host) = (self.world(), self.host.get().and_then(Weak::upgrade));
        match host {
            Some(host) if world.chance(world.weather.kill) => {
                self.killed.cancel();
                host.server.__replica().env.admission.halt();
            }
            Some(host) if world.chance(world.weather.shutdown) => {
                tokio::spawn(async move { host.server.shutdown().await });
            }
            _ if world.chance(world.weather.pause) => {
                let length = Duration::from_millis(world.roll(|random| random.u64(1..9000)));
                *self.paused_until.lock() = Instant::now() + length;
            }
            _ => {}
        }
        let paused_until = *self.paused_until.lock();
        if paused_until > Instant::now() {
            sleep_until(paused_until).await;
        }
    }

    /// The same in a handler, which a dead process takes no further.
    pub async fn live_on(&self) {
        self.take_chances().await;
        if self.killed.is_cancelled() {
            std::future::pending::<()>().await;
        }
    }
}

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
        let (fate, there, back) = world.roll(|random| {
            let faults = [Fate::Refused, Fate::RequestLost, Fate::ReplyLost, Fate::Late, Fate::Silent];
            let fate =
                if random.f64() < world.weather.store_fault { random.choice(faults).unwrap() } else { Fate::Answered };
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

impl Process {
    async fn write(
        &self,
        epoch: Option<Epoch>,
        key: &str,
        mut len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let (key, entries) = (key.to_owned(), entries.to_vec());
        let write = move |world: &World, primary| {
            let mut store = world.store.lock();
            match world.weather.flaw {
                Flaw::LengthsIgnored => len = store.read(primary, &key).len() as u64,
                Flaw::MarksLost if key.starts_with("mark:") => return Append::Written,
                _ => {}
            }
            let outcome = store.append(primary, epoch, &key, len, &entries, ttl);
            if outcome == Append::Written && key.starts_with("call:") {
                let mut record = world.record.lock();
                record.had_a_split_brain |= store.is_split(primary);
                if len == 0 {
                    record.logs.insert(key, call_id_in(&entries[0]));
                }
                entries.iter().filter_map(sender_in).for_each(|sender| record.win(sender));
            }
            outcome
        };
        self.send(write).await
    }
}

#[async_trait]
impl Store for Process {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        Ok(self.read_with_epoch(key, from).await?.0)
    }

    async fn read_with_epoch(&self, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        let key = key.to_owned();
        let read = move |world: &World, primary| {
            let entries = world.store.lock().read(primary, &key).iter().skip(from as usize).cloned().collect();
            (entries, Some(Epoch::new(primary as u128)))
        };
        self.send(read).await
    }

    async fn append(
        &self,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        self.write(None, key, len, entries, ttl).await
    }

    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        self.write(Some(epoch), key, len, entries, ttl).await
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        let key = key.to_owned();
        self.send(move |world, primary| world.store.lock().remove(primary, &key)).await
    }
}
