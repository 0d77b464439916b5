//! Passing time, by setting the store's clock forward.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::Ordering,
    time::Duration,
};

use mrtr::{__private::CrashHook, MemoryStore, Principal, Server, store::Store};
use tokio::time::{Instant, sleep};

use super::FleetState;

/// A waker acts on a call within this time of its being due. So the clock moves by no less.
const WAKERS_DELAY: Duration = Duration::from_secs(1);
/// The pause between looks at a round that is running, or about to.
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// The stored calls, as far as time matters to them.
#[derive(Default)]
struct Agenda {
    running: Vec<String>,
    due: Vec<String>,
    /// How long it is until each of the others is due.
    later: HashMap<String, Duration>,
}

impl FleetState {
    pub async fn pass(&self, time: Duration) {
        let mut stuck = HashSet::new();
        self.approach(time, &mut stuck).await;
        self.do_what_is_due(&mut stuck).await;
    }

    /// Passes time until this call is due, and leaves it to a poll, which is quicker than a waker. Only real time can
    /// pass in a store that is not the kit's.
    pub async fn pass_until_due(&self, call: &str) {
        if self.clock.is_some()
            && let Some(time) = self.agenda().await.later.remove(call)
        {
            self.approach(time, &mut HashSet::new()).await;
        }
    }

    /// Does all that comes due before this time is over.
    async fn approach(&self, mut left: Duration, stuck: &mut HashSet<String>) {
        while !left.is_zero() {
            let next = self.do_what_is_due(stuck).await.map(|next| next.max(WAKERS_DELAY));
            // The last jump takes any small rest, so that a call which is due at the end is not left to a waker.
            let jump = next.filter(|next| *next + WAKERS_DELAY <= left).unwrap_or(left);
            self.skip(jump);
            left -= jump;
        }
    }

    pub fn outlast(&self, time: Duration) {
        self.questions_time_out.notify_waiters();
        self.skip(time + self.lease());
    }

    fn skip(&self, time: Duration) {
        self.clock().skip(time);
        self.skipped.send_modify(|skipped| *skipped += time);
    }

    fn clock(&self) -> &MemoryStore {
        self.clock.as_ref().expect("only the store of `Fleet::new` can skip time")
    }

    fn lease(&self) -> Duration {
        self.replica(0).server.__replica().settings().lease
    }

    /// Waits until no call is running or due, and returns how long it is until one is due. `stuck` are the calls that
    /// stay due, since no replica can run them.
    async fn do_what_is_due(&self, stuck: &mut HashSet<String>) -> Option<Duration> {
        let operator = self.ready_replica().await?.operator(&Principal::new("the test"));
        self.leases.given_up_by_the_dead().await;
        let (mut last, mut since) = (None, Instant::now());
        loop {
            // An operator's look does all that the waker would, except start a round. That is left to its next search.
            for id in self.agenda().await.due {
                operator.call(&id).await.ok();
            }
            let Agenda { running, mut due, later } = self.agenda().await;
            due.retain(|id| !stuck.contains(id));
            let awaited = Some((running.clone(), due.clone()));
            match running.first() {
                None if due.is_empty() => return later.into_values().min(),
                _ if last != awaited => (last, since) = (awaited, Instant::now()),
                Some(id) => assert!(
                    since.elapsed() <= self.lease(),
                    "time cannot pass while a round is running, and that of the call {id} has run for a lease. Let it \
                     end first, or pause tokio's clock and use `tokio::time::advance`, which keeps its lease alive"
                ),
                None if since.elapsed() > WAKERS_DELAY => stuck.extend(due),
                None => {}
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// A replica that can act. All that can have then heard the store's time, and have their wakers running.
    async fn ready_replica(&self) -> Option<Server> {
        let mut ready = None;
        for replica in (0..self.count()).filter(|replica| self.is_up(*replica)) {
            let server = self.replica(replica).server;
            if !self.store_is_down.load(Ordering::SeqCst) && server.ready().await.is_ok() {
                ready = Some(server);
            }
        }
        ready
    }

    async fn agenda(&self) -> Agenda {
        const NEVER_FAILS: &str = "the memory store can always be read";
        let (store, mut agenda, mut cursor) = (self.clock(), Agenda::default(), None);
        loop {
            let page = store.list("", cursor.as_deref()).await.expect(NEVER_FAILS);
            for key in page.keys() {
                let record = store.read(key, u64::MAX).await.expect(NEVER_FAILS);
                let Some(call) = record.card().and_then(|card| <dyn CrashHook>::read_card(key, card.value())) else {
                    continue;
                };
                match call.due.map(|due| due.duration_since(record.now().time()).unwrap_or_default()) {
                    _ if call.is_leased && self.leases.is_held(key) => agenda.running.push(call.id),
                    Some(Duration::ZERO) => agenda.due.push(call.id),
                    later => agenda.later.extend(later.map(|later| (call.id, later))),
                }
            }
            let Some(next) = page.next() else { return agenda };
            cursor = Some(next.to_owned());
        }
    }
}
