//! Real engines in virtual time, over a store that delays, fails and loses replies, on replicas that
//! are killed and paused at any await, with duplicate and conflicting answers.
//!
//! `MRTR_SEEDS=100000` runs more seeds, and `MRTR_SEED=n` runs one and prints what happened in it.

mod clients;
mod faults;
mod promises;
mod tools;

use std::{collections::BTreeMap, panic::catch_unwind, sync::Arc};

use fastrand::Rng;
use mrtr::MemoryStore;
use parking_lot::Mutex;

use self::{
    clients::Exchange,
    faults::{Host, Weather},
    tools::Effect,
};

const REPLICAS: usize = 3;

struct World {
    random: Mutex<Rng>,
    weather: Weather,
    store: MemoryStore,
    hosts: Mutex<Vec<Arc<Host>>>,
    effects: Mutex<Vec<Effect>>,
    exchanges: Mutex<Vec<Exchange>>,
    /// The observer's events, by kind.
    seen: Mutex<BTreeMap<String, usize>>,
    /// The id of the call behind each takeover.
    takeovers: Mutex<Vec<String>>,
}

impl World {
    fn roll<T>(&self, roll: impl FnOnce(&mut Rng) -> T) -> T {
        roll(&mut self.random.lock())
    }
}

/// Returns what the observers saw; panics if a promise is broken.
fn simulate(seed: u64, ignore_lengths: bool, explain: bool) -> BTreeMap<String, usize> {
    let mut random = Rng::with_seed(seed);
    let weather = Weather::new(&mut random, ignore_lengths);
    let (hosts, effects, exchanges, seen, takeovers) = Default::default();
    let world = Arc::new(World {
        random: random.into(),
        weather,
        store: MemoryStore::new(),
        hosts,
        effects,
        exchanges,
        seen,
        takeovers,
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let hosts = (0..REPLICAS).map(|_| Host::boot(&world)).collect();
        *world.hosts.lock() = hosts;
        clients::run(&world).await;
        world.hosts.lock().clear();
    });
    if explain {
        println!("{:?}\n{:#?}\n{:#?}", world.weather, world.effects.lock(), world.exchanges.lock());
    }
    promises::check(&world);
    world.seen.lock().clone()
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn the_promises_hold_under_every_seed() {
    if let Some(seed) = setting("MRTR_SEED") {
        simulate(seed, false, true);
        return;
    }
    let mut seen = BTreeMap::<_, usize>::new();
    for seed in 0..setting("MRTR_SEEDS").unwrap_or(1000) {
        let events = catch_unwind(|| simulate(seed, false, false))
            .unwrap_or_else(|_| panic!("seed {seed} failed; MRTR_SEED={seed} shows how"));
        events.into_iter().for_each(|(kind, count)| *seen.entry(kind).or_default() += count);
    }
    println!("{seen:#?}");
    for kind in [
        "Duplicate",
        "Interrupted",
        "TakenOver",
        "Refused(StoreFailed)",
        "Refused(UnknownHandle)",
        "Finished { failed: false }",
    ] {
        assert!(seen.contains_key(kind), "no seed came to {kind}");
    }
}

#[test]
fn a_seed_always_plays_out_the_same() {
    for seed in 0..50 {
        assert_eq!(simulate(seed, false, false), simulate(seed, false, false), "seed {seed}");
    }
}

#[test]
fn a_store_that_lets_two_claims_through_is_caught() {
    assert!((0..200).any(|seed| catch_unwind(|| simulate(seed, true, false)).is_err()));
}
