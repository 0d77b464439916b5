//! Replicas and their connections to the store, with all that can go wrong.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Weak},
    task::Poll,
    time::Duration,
};

use mrtr::{
    EventKind, Server,
    store::{Append, Bytes, Store, StoreError, async_trait},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{World, tools};

pub const LEASE: Duration = Duration::from_secs(3);
pub const TTL: Duration = Duration::from_secs(60);

/// One seed's chances of each fault.
#[derive(Debug)]
pub struct Weather {
    store_fault: f64,
    kill: f64,
    pause: f64,
    /// A broken store, with which the simulation shows that it can fail.
    ignore_lengths: bool,
}

impl Weather {
    pub fn new(random: &mut fastrand::Rng, ignore_lengths: bool) -> Self {
        let mut one_of = |chances: [f64; 3]| random.choice(chances).unwrap();
        Self {
            store_fault: one_of([0.0, 0.05, 0.4]),
            kill: one_of([0.0, 0.002, 0.02]),
            pause: one_of([0.0, 0.005, 0.03]),
            ignore_lengths,
        }
    }

    pub fn is_calm(&self) -> bool {
        self.store_fault + self.kill + self.pause == 0.0
    }
}

pub struct Host {
    pub server: Server,
    process: Arc<Process>,
}

/// What can be killed or paused, with its connection to the store.
struct Process {
    world: Weak<World>,
    killed: CancellationToken,
    paused_until: Mutex<Instant>,
}

impl Host {
    pub fn boot(world: &Arc<World>) -> Arc<Self> {
        let process = Arc::new(Process {
            world: Arc::downgrade(world),
            killed: CancellationToken::new(),
            paused_until: Instant::now().into(),
        });
        let observed = Arc::downgrade(world);
        let server = tools::server(Arc::downgrade(world))
            .store_and_bus(process.clone(), world.store.clone())
            .lease(LEASE)
            .ttl(TTL);
        let server = server.observe(move |event| {
            let world = observed.upgrade().unwrap();
            *world.seen.lock().entry(format!("{:?}", event.kind())).or_default() += 1;
            if event.kind() == EventKind::TakenOver {
                world.takeovers.lock().push(event.call_id().unwrap().into());
            }
        });
        Arc::new(Self { server: server.build().unwrap(), process })
    }

    /// A replica for the next request; a dead one is replaced first.
    pub fn pick(world: &Arc<World>) -> Arc<Self> {
        let mut hosts = world.hosts.lock();
        let host = &mut hosts[world.roll(|random| random.usize(..crate::REPLICAS))];
        if host.process.killed.is_cancelled() {
            *host = Self::boot(world);
        }
        host.clone()
    }

    /// Runs `work` as this replica, which can be killed or paused each time that it is woken.
    pub async fn run<T>(&self, world: &World, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut pause) = (pin!(work), pin!(sleep(Duration::ZERO)));
        let process = &self.process;
        let running = poll_fn(|context| {
            if *process.paused_until.lock() <= Instant::now() {
                let (chance, length) = world.roll(|random| (random.f64(), random.u64(1..9000)));
                if chance < world.weather.kill {
                    process.killed.cancel();
                    self.server.__replica().halt();
                    return Poll::Ready(None);
                } else if chance < world.weather.kill + world.weather.pause {
                    *process.paused_until.lock() = Instant::now() + Duration::from_millis(length);
                } else {
                    return work.as_mut().poll(context).map(Some);
                }
            }
            pause.as_mut().reset(*process.paused_until.lock());
            _ = pause.as_mut().poll(context);
            Poll::Pending
        });
        tokio::select! {
            biased;
            () = process.killed.cancelled() => None,
            result = running => result,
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
        let paused_until = *self.paused_until.lock();
        sleep_until(paused_until).await;
        let world =
            self.world.upgrade().filter(|_| !self.killed.is_cancelled()).ok_or_else(|| StoreError::refused("dead"))?;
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
            world.store.append(&key, len, &entries, ttl).await
        })
        .await
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        let key = key.to_owned();
        self.send(|world| async move { world.store.remove(&key).await }).await
    }
}
