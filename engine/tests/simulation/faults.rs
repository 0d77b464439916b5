//! Replicas and their connections to the store, with all that can go wrong.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use mrtr::{
    Limits, Server,
    store::{Append, Bytes, Store, StoreError, async_trait},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{World, handlers};

pub const LEASE: Duration = Duration::from_secs(3);
pub const TTL: Duration = Duration::from_secs(60);

/// One seed's chances of each fault.
#[derive(Debug)]
pub struct Weather {
    /// That a fact changes while a question is open.
    pub change: f64,
    store_fault: f64,
    /// These are tried at each use of the store, and before and after each effect.
    kill: f64,
    shutdown: f64,
    pause: f64,
    /// Whether a replica has room for only one round.
    crowded: bool,
    /// A broken store, with which the simulation shows that it can fail.
    ignore_lengths: bool,
}

impl Weather {
    pub fn new(random: &mut fastrand::Rng, ignore_lengths: bool) -> Self {
        let is_calm = random.u8(..4) == 0;
        let mut one_of = |chances: [f64; 3]| if is_calm { 0.0 } else { random.choice(chances).unwrap() };
        Self {
            store_fault: one_of([0.0, 0.05, 0.4]),
            kill: one_of([0.0, 0.002, 0.02]),
            shutdown: one_of([0.0, 0.0, 0.005]),
            pause: one_of([0.0, 0.005, 0.03]),
            crowded: one_of([0.0, 0.0, 1.0]) > 0.0,
            change: random.choice([0.0, 0.3, 0.7]).unwrap(),
            ignore_lengths,
        }
    }

    pub fn is_calm(&self) -> bool {
        self.store_fault + self.kill + self.shutdown + self.pause == 0.0 && !self.crowded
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
}

impl Host {
    pub fn boot(world: &Arc<World>) -> Arc<Self> {
        let process = Arc::new(Process {
            world: Arc::downgrade(world),
            host: OnceLock::new(),
            killed: CancellationToken::new(),
            paused_until: Instant::now().into(),
        });
        let observed = Arc::downgrade(world);
        let server = handlers::server(process.clone(), &world.scripts)
            .store_and_bus(process.clone(), world.store.clone())
            .limits(Limits::default().running_rounds(if world.weather.crowded { 1 } else { 100 }))
            .lease(LEASE)
            .ttl(TTL)
            .url_wait(LEASE)
            .shutdown_deadline(Duration::from_secs(1));
        let server = server.observe(move |event| {
            let seen = (event.item().name().parse().unwrap(), format!("{:?}", event.kind()));
            observed.upgrade().unwrap().record.lock().events.push(seen);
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
    async fn send<T, F>(&self, operation: impl FnOnce(Arc<World>) -> F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        self.take_chances().await;
        if self.killed.is_cancelled() {
            return Err(StoreError::refused("dead"));
        }
        let world = self.world();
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
        let operation = operation(world);
        let landing = tokio::spawn(async move {
            sleep(there).await;
            operation.await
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

#[async_trait]
impl Store for Process {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        let key = key.to_owned();
        self.send(|world| async move { world.store.read(&key, from).await }).await
    }

    async fn append(
        &self,
        key: &str,
        mut len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let (key, entries) = (key.to_owned(), entries.to_vec());
        self.send(|world| async move {
            if world.weather.ignore_lengths {
                len = world.store.read(&key, 0).await?.len() as u64;
            }
            let outcome = world.store.append(&key, len, &entries, ttl).await?;
            if outcome == Append::Written && key.starts_with("call:") {
                entries.iter().filter_map(sender_in).for_each(|sender| world.record.lock().win(sender));
            }
            Ok(outcome)
        })
        .await
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        let key = key.to_owned();
        self.send(|world| async move { world.store.remove(&key).await }).await
    }
}
