//! Real engines in virtual time, running handlers that are made from the seed, over facts that
//! change. The store delays, fails, loses replies and forgets. Replicas are killed, paused and shut down.
//! Two principals call, in both eras, with duplicate and conflicting answers, and call again.
//! A third of the tools are tasks, which clients follow and cancel.
//!
//! `MRTR_SEEDS=100000` runs more seeds, and `MRTR_SEED=n` runs one and prints what happened in it.

mod clients;
mod connection;
mod faults;
mod handlers;
mod primaries;
mod promises;
mod record;
mod scripts;

use std::{collections::BTreeSet, sync::Arc};

use fastrand::Rng;
use mrtr::MemoryStore;
use parking_lot::Mutex;

use self::{
    faults::{Flaw, Host, Weather},
    primaries::Primaries,
    record::Record,
    scripts::Script,
};

const REPLICAS: usize = 3;
const TOOLS: usize = 3;

struct World {
    random: Mutex<Rng>,
    weather: Weather,
    /// One for each tool, which is named after its index.
    scripts: Vec<Script>,
    store: Mutex<Primaries>,
    bus: MemoryStore,
    hosts: Mutex<Vec<Arc<Host>>>,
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
    let mut random = Rng::with_seed(seed);
    let weather = Weather::new(&mut random, flaw);
    let scripts = (0..TOOLS).map(|_| Script::new(&mut random)).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let store = runtime.block_on(async { Primaries::new().into() });
    let (bus, hosts, record) = Default::default();
    let world = Arc::new(World { random: random.into(), weather, scripts, store, bus, hosts, record });
    runtime.block_on(async {
        let hosts = (0..REPLICAS).map(|_| Host::boot(&world)).collect();
        *world.hosts.lock() = hosts;
        clients::run(&world).await;
        // A round that nobody waits for any more may still have effects.
        tokio::time::sleep(faults::LEASE * 5).await;
        world.hosts.lock().clear();
    });
    world
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// What the seeds came to, or the first of them that breaks a promise.
fn try_seeds(seeds: impl Iterator<Item = u64>) -> Result<BTreeSet<String>, (u64, String)> {
    let mut seen = BTreeSet::new();
    for seed in seeds {
        let world = simulate(seed, Flaw::None);
        promises::check(&world).map_err(|broken| (seed, broken))?;
        seen.extend(world.record.lock().sights());
    }
    Ok(seen)
}

#[test]
fn the_promises_hold_under_every_seed() {
    if let Some(seed) = setting("MRTR_SEED") {
        let world = simulate(seed, Flaw::None);
        println!("{:?}\n{:#?}\n{}", world.weather, world.scripts, world.record.lock());
        return promises::check(&world).unwrap();
    }
    let (seeds, threads) = (setting("MRTR_SEEDS").unwrap_or(1000), std::thread::available_parallelism().unwrap().get());
    let results: Vec<_> = std::thread::scope(|scope| {
        let shares = (0..threads).map(|first| scope.spawn(move || try_seeds((first as u64..seeds).step_by(threads))));
        shares.collect::<Vec<_>>().into_iter().map(|share| share.join().unwrap()).collect()
    });
    if let Some((seed, broken)) = results.iter().filter_map(|result| result.as_ref().err()).min() {
        panic!("seed {seed}: {broken}; MRTR_SEED={seed} shows how");
    }
    let seen: Vec<_> = results.into_iter().flatten().flatten().collect();
    for sight in [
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
        "Cancelled",
        "a result through the extension",
        "a result through wait_for_task",
        "a cancelled task",
        "an interrupted task",
        "a task stopped by a shutdown",
    ] {
        assert!(seen.iter().any(|seen| seen == sight), "no seed came to {sight}");
    }
}

#[test]
fn a_seed_always_plays_out_the_same() {
    let story = |seed| {
        let world = simulate(seed, Flaw::None);
        let record = world.record.lock();
        let effects: Vec<_> = record.effects.iter().map(|effect| (effect.tick, effect.name.clone())).collect();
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
    assert!(breaks(Flaw::LengthsIgnored, "repeated"));
}

#[test]
fn with_epochs_turned_off_a_store_that_forgets_breaks_the_promise() {
    assert!(breaks(Flaw::EpochsOff, "repeated"));
}

#[test]
fn with_marks_lost_a_repeat_goes_unnoticed() {
    assert!(breaks(Flaw::MarksLost, "no warning"));
}
