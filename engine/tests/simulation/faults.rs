//! The weather, and the replicas that it kills, pauses and shuts down.

use std::{
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use mrtr::{EventKind, Limits, Server};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{
    World, handlers, reviewers,
    shards::{MOST_SHARDS, Moment},
    sink,
};

pub const LEASE: Duration = Duration::from_secs(3);
pub const TTL: Duration = Duration::from_secs(60);
pub const REVIEW_TTL: Duration = Duration::from_secs(15);

/// Something broken on purpose, with which the simulation shows that it can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    VersionsIgnored,
    EpochsOff,
    LabelsLost,
}

/// One seed's chances of each fault.
#[derive(Debug)]
pub struct Weather {
    /// Whether there are reviews, operators and unattended tools.
    pub is_overseen: bool,
    pub is_audited: bool,
    /// Whether tools have retries, undos, sleeps and events.
    pub has_workflows: bool,
    pub sink_fault: f64,
    /// That a fact changes while a question is open.
    pub change: f64,
    pub store_fault: f64,
    /// These two are tried at each use of the store, and while a person reads.
    failover: f64,
    clock_jump: f64,
    pub shards: usize,
    /// Whether the last replica lacks the first tool, and so only wakes its calls and serves other people.
    pub is_uneven: bool,
    /// That one comes at the worst time: just after a call is created. It is eight times that just
    /// after an effect, a rejection or an operator's act, which are rarer.
    pub untimely_failover: f64,
    /// These are tried at each use of the store, and before and after each effect.
    pub kill: f64,
    pub shutdown: f64,
    pause: f64,
    /// Whether a replica has room for only one round, and a principal for only one task.
    crowded: bool,
    pub flaw: Flaw,
}

impl Weather {
    pub fn new(random: &mut fastrand::Rng, flaw: Flaw) -> Self {
        let is_calm = random.u8(..4) == 0;
        // No flaw needs them to show, and they make a seed slower.
        let is_overseen = random.bool() && flaw == Flaw::None;
        let is_audited = is_overseen && random.u8(..4) > 0;
        let (shards, is_uneven) = (if random.u8(..3) == 0 { MOST_SHARDS } else { 1 }, random.u8(..3) == 0);
        let mut one_of = |chances: [f64; 3]| if is_calm { 0.0 } else { random.choice(chances).unwrap() };
        Self {
            is_overseen,
            is_audited,
            shards,
            is_uneven,
            clock_jump: one_of([0.0, 0.0, 0.02]),
            sink_fault: one_of([0.0, 0.0, 0.15]),
            store_fault: one_of([0.0, 0.05, 0.4]),
            failover: one_of([0.0, 0.005, 0.04]),
            untimely_failover: one_of([0.0, if is_overseen { 0.06 } else { 0.0 }, 0.06]),
            kill: one_of([0.0, 0.002, 0.02]),
            shutdown: one_of([0.0, 0.0, 0.005]),
            pause: one_of([0.0, 0.005, 0.03]),
            crowded: one_of([0.0, 0.0, 1.0]) > 0.0,
            change: random.choice([0.0, 0.3, 0.7]).unwrap(),
            has_workflows: flaw == Flaw::None && random.u8(..5) < 2,
            flaw,
        }
    }

    pub fn is_calm(&self) -> bool {
        self.is_store_dependable() && self.kill + self.shutdown == 0.0 && !self.crowded
    }

    pub fn is_store_dependable(&self) -> bool {
        self.store_fault + self.failover + self.clock_jump + self.untimely_failover + self.pause == 0.0
    }
}

impl World {
    pub fn has_tool(&self, replica: usize, tool: usize) -> bool {
        !(self.weather.is_uneven && replica == crate::REPLICAS - 1 && tool == 0)
    }

    /// Whether a fault with this chance strikes now.
    pub fn suffers(&self, chance: f64) -> bool {
        !self.are_faults_over.load(Relaxed) && self.chance(chance)
    }

    /// Says whether it has.
    pub fn maybe_go_back_to(&self, moment: Moment) -> bool {
        let strikes = self.suffers(self.weather.untimely_failover * 8.0);
        if strikes {
            self.store.lock().fail_over_to(moment, &mut self.random.lock());
        }
        strikes
    }

    pub fn maybe_fail_over(&self) {
        if self.suffers(self.weather.failover) {
            self.store.lock().fail_over(&mut self.random.lock());
        }
        if self.suffers(self.weather.clock_jump) {
            self.store.lock().jump(&mut self.random.lock());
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
    pub number: usize,
    host: OnceLock<Weak<Host>>,
    pub killed: CancellationToken,
    paused_until: Mutex<Instant>,
    /// The primary that it last used, in each shard.
    pub primaries: [AtomicUsize; MOST_SHARDS],
}

impl Host {
    pub fn boot(world: &Arc<World>, index: usize) -> Arc<Self> {
        let process = Arc::new(Process {
            world: Arc::downgrade(world),
            number: world.boots.fetch_add(1, Relaxed),
            host: OnceLock::new(),
            killed: CancellationToken::new(),
            paused_until: Instant::now().into(),
            primaries: Default::default(),
        });
        let observed = Arc::downgrade(world);
        let (rounds, tasks) = if world.weather.crowded { (1, 1) } else { (100, usize::MAX) };
        let limits = Limits::default().running_rounds(rounds).open_tasks(tasks).share_of_replica(1.0);
        let server = handlers::server(process.clone(), &world.scripts, |tool| world.has_tool(index, tool))
            .store_and_bus(process.clone(), world.bus.clone())
            .limits(limits)
            .lease(LEASE)
            .ttl(TTL)
            .task_ttl(TTL)
            .task_wait(LEASE)
            .url_wait(LEASE)
            .shutdown_deadline(Duration::from_secs(1));
        let server = if world.weather.flaw == Flaw::EpochsOff { server.trust_store() } else { server };
        let server = if world.weather.is_overseen { reviewers::serve(server, world) } else { server };
        let server = if world.weather.is_audited { sink::serve(server, process.clone()) } else { server };
        let server = server.observe(move |event| {
            // Without their ids, the kinds can be looked for by name.
            let kind = match event.kind() {
                EventKind::Review { stage, .. } => format!("Review({stage:?})"),
                other => format!("{other:?}").split("-doubt-").next().unwrap().into(),
            };
            let world = observed.upgrade().unwrap();
            let mut record = world.record.lock();
            let call =
                event.call_id().zip(event.item().name().parse().ok()).map(|(id, tool)| record.call_with(id, tool));
            let tick = record.tick();
            record.events.push((call, tick, kind));
        });
        let host = Arc::new(Self { server: server.build().unwrap(), process });
        host.process.host.get_or_init(|| Arc::downgrade(&host));
        // A replica wakes calls from its start, whether or not it gets a request.
        let server = host.server.clone();
        tokio::spawn(async move { server.start().await.ok() });
        host
    }

    /// A replica for the next request; one that has stopped is replaced first.
    pub fn pick(world: &Arc<World>) -> Arc<Self> {
        Self::at(world, world.roll(|random| random.usize(..crate::REPLICAS)))
    }

    /// A replica that has the tool.
    pub fn pick_for(world: &Arc<World>, tool: usize) -> Arc<Self> {
        let able: Vec<_> = (0..crate::REPLICAS).filter(|index| world.has_tool(*index, tool)).collect();
        Self::at(world, world.roll(|random| random.choice(able).unwrap()))
    }

    pub fn at(world: &Arc<World>, index: usize) -> Arc<Self> {
        let mut hosts = world.hosts.lock();
        let host = &mut hosts[index];
        if host.server.__replica().halted().is_cancelled() {
            *host = Self::boot(world, index);
        }
        host.clone()
    }

    pub fn kill(&self) {
        self.process.kill();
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

    pub fn kill(&self) {
        self.killed.cancel();
        if let Some(host) = self.host.get().and_then(Weak::upgrade) {
            host.server.__replica().halt();
        }
    }

    /// Half the time the process goes too, so that no client has its result and the call is taken up again.
    pub fn maybe_lose_claim(&self, call: usize) {
        let world = self.world();
        let claim = world.record.lock().last_claims.get(&(self.number, call)).copied();
        if claim.is_some_and(|(_, before)| world.maybe_go_back_to(before)) && world.chance(0.5) {
            self.kill();
        }
    }

    pub fn shut_down(&self) {
        if let Some(host) = self.host.get().and_then(Weak::upgrade) {
            tokio::spawn(async move { host.server.shutdown().await });
        }
    }

    /// Here the process may be killed, told to shut down, or paused.
    pub async fn take_chances(&self) {
        let world = self.world();
        if world.suffers(world.weather.kill) {
            self.kill();
        } else if world.suffers(world.weather.shutdown) {
            self.shut_down();
        } else if world.suffers(world.weather.pause) {
            let length = Duration::from_millis(world.roll(|random| random.u64(1..9000)));
            *self.paused_until.lock() = Instant::now() + length;
        }
        self.sit_out_pause().await;
    }

    pub async fn sit_out_pause(&self) {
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
