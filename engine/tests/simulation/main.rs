//! Real engines in virtual time, running handlers that are made from the seed, over facts that
//! change. The store delays, fails, loses replies and forgets, and its clock jumps. It may have two shards. Replicas
//! are killed, paused and shut down, and one may lack a tool.
//! Two principals call, in both eras, with duplicate and conflicting answers, and call again.
//! A third of the tools are tasks, which clients follow and cancel. In half of the seeds, reviewers
//! vote, operators revoke and settle, tools run unattended, and most often a sink keeps an audit trail.
//! In two fifths, tools also retry steps, have undos, sleep, and wait for events.
//!
//! `MRTR_SEEDS=100000` runs more seeds, and `MRTR_SEED=n` runs one and prints what happened in it.

mod aftermath;
mod clients;
mod connection;
mod facts;
mod faults;
mod handlers;
mod inboxes;
mod operators;
mod primaries;
mod promises;
mod record;
mod reviewers;
mod scripts;
mod senders;
mod shards;
mod sink;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize},
    },
};

use fastrand::Rng;
use mrtr::MemoryStore;
use parking_lot::Mutex;

use self::{
    faults::{Flaw, Host, Weather},
    record::Record,
    scripts::Script,
    shards::Shards,
};

const REPLICAS: usize = 3;
const TOOLS: usize = 3;

struct World {
    random: Mutex<Rng>,
    weather: Weather,
    are_faults_over: AtomicBool,
    /// One for each tool, which is named after its index.
    scripts: Vec<Script>,
    store: Mutex<Shards>,
    bus: MemoryStore,
    hosts: Mutex<Vec<Arc<Host>>>,
    /// How many replicas there have been.
    boots: AtomicUsize,
    record: Mutex<Record>,
}

impl World {
    fn roll<T>(&self, roll: impl FnOnce(&mut Rng) -> T) -> T {
        roll(&mut self.random.lock())
    }

    fn chance(&self, chance: f64) -> bool {
        self.roll(|random| random.f64() < chance)
    }
}

fn simulate(seed: u64, flaw: Flaw) -> Arc<World> {
    mrtr_engine::__private::testing::make_secrets_guessable(seed);
    let mut random = Rng::with_seed(seed);
    let weather = Weather::new(&mut random, flaw);
    let scripts = (0..TOOLS).map(|_| Script::new(&mut random, &weather)).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let store = runtime.block_on(async { Shards::new(weather.shards).into() });
    let (are_faults_over, bus, hosts, boots, record) = Default::default();
    let world =
        Arc::new(World { random: random.into(), weather, are_faults_over, scripts, store, bus, hosts, boots, record });
    runtime.block_on(async {
        let hosts = (0..REPLICAS).map(|index| Host::boot(&world, index)).collect();
        *world.hosts.lock() = hosts;
        if world.weather.is_overseen {
            tokio::spawn(reviewers::patrol(world.clone()));
            tokio::spawn(operators::run(world.clone()));
        }
        clients::run(&world).await;
        aftermath::run(&world).await;
        // A round that nobody waits for any more may still have effects.
        tokio::time::sleep(faults::LEASE * 5).await;
        aftermath::let_every_call_end(&world).await;
        aftermath::let_every_undo_run(&world).await;
        aftermath::let_every_record_arrive(&world).await;
        world.hosts.lock().clear();
    });
    world
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// What the seeds came to, and the first few of them that break a promise.
fn try_seeds(seeds: impl Iterator<Item = u64>) -> (BTreeSet<String>, Vec<(u64, String)>) {
    let (mut seen, mut broken) = (BTreeSet::new(), Vec::new());
    for seed in seeds {
        let world = simulate(seed, Flaw::None);
        broken.extend(promises::check(&world).err().map(|promise| (seed, promise)));
        let record = world.record.lock();
        let sighted = record.sightings(&world.scripts).into_iter().filter(|(_, is_seen)| *is_seen);
        seen.extend(record.sights().into_iter().chain(sighted.map(|(sight, _)| sight.into())));
        if broken.len() == 10 {
            break;
        }
    }
    (seen, broken)
}

#[test]
fn the_promises_hold_under_every_seed() {
    if let Some(seed) = setting("MRTR_SEED") {
        let world = simulate(seed, Flaw::None);
        println!("{:?}\n{:#?}\n{}", world.weather, world.scripts, world.record.lock());
        return promises::check(&world).unwrap();
    }
    let (seeds, threads) = (setting("MRTR_SEEDS").unwrap_or(1000), std::thread::available_parallelism().unwrap().get());
    let from = setting("MRTR_FIRST_SEED").unwrap_or(0);
    let results: Vec<_> = std::thread::scope(|scope| {
        let share = |nth| scope.spawn(move || try_seeds((from + nth as u64..seeds).step_by(threads)));
        let shares = (0..threads).map(share);
        shares.collect::<Vec<_>>().into_iter().map(|share| share.join().unwrap()).collect()
    });
    let broken: BTreeMap<_, _> = results.iter().flat_map(|(_, broken)| broken.clone()).collect();
    let broken: Vec<_> = broken.iter().map(|(seed, promise)| format!("MRTR_SEED={seed}: {promise}")).collect();
    assert!(broken.is_empty(), "{}", broken.join("\n"));
    let seen: Vec<_> = results.into_iter().flat_map(|(seen, _)| seen).collect();
    let sights = [
        "Duplicate",
        "Interrupted",
        "TakenOver",
        "Refused(StoreFailed)",
        "Refused(UnknownHandle)",
        "Refused(OtherPrincipal)",
        "Refused(Limit)",
        "Finished { failed: false }",
        "a memo made again",
        "an effect after a changed question",
        "an effect after a page",
        "steps named to a legacy client",
        "steps named to a modern client",
        "a result not kept",
        "InDoubt",
        "a write to an old primary",
        "an effect repeated after a yes to a doubt",
        "a doubt put to a legacy client",
        "a warning that the tool may have run",
        "a warning that the tool ran",
        "a call finished by its repeat",
        "BecameTask",
        "TaskCancelled",
        "a result through the extension",
        "a result through wait_for_task",
        "a cancelled task",
        "an interrupted task",
        "a task stopped by a shutdown",
        "Abandoned",
        "an unknown outcome shown to operators",
        "a result that came after its call had been ended",
    ];
    // An empty record names every sight of oversight and of steps, so none can be left out of this list.
    let others = Record::default().sightings(&[]).into_iter().map(|(sight, _)| sight);
    let mut missed: Vec<_> = sights.into_iter().chain(others).collect();
    missed.retain(|sight| seen.iter().all(|seen| seen != sight));
    assert!(missed.is_empty(), "no seed came to {missed:?}");
}

#[test]
fn a_seed_always_plays_out_the_same() {
    let story = |seed| {
        let world = simulate(seed, Flaw::None);
        let record = world.record.lock();
        let effects: Vec<_> = record.effects.iter().map(|effect| (effect.tick, effect.key.clone())).collect();
        (effects, record.events.clone())
    };
    for seed in 0..50 {
        assert_eq!(story(seed), story(seed), "seed {seed}");
    }
}

fn breaks(flaw: Flaw, promise: &str) -> bool {
    (0..1000).filter_map(|seed| promises::check(&simulate(seed, flaw)).err()).any(|broken| broken.contains(promise))
}

#[test]
fn a_store_that_lets_two_claims_through_breaks_the_promise() {
    assert!(breaks(Flaw::VersionsIgnored, "repeated"));
}

#[test]
fn with_epochs_turned_off_a_store_that_forgets_breaks_the_promise() {
    assert!(breaks(Flaw::EpochsOff, "repeated"));
}

#[test]
fn with_labels_lost_a_repeat_goes_unnoticed() {
    assert!(breaks(Flaw::LabelsLost, "no warning"));
}
