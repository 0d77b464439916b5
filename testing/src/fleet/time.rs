//! Passing time, by setting the store's clock forward.

use std::{collections::HashSet, sync::atomic::Ordering, time::Duration};

use mrtr::{__private::CrashHook, MemoryStore, Principal, Server, store::Store};
use tokio::time::{Instant, sleep};

use super::Fleet;

/// A waker acts on a call within this time of its being due. So the clock moves by no less.
const WAKERS_DELAY: Duration = Duration::from_secs(1);
/// The pause between looks at a round that is running, or about to.
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// The stored calls, as far as time matters to them.
#[derive(Default)]
struct Agenda {
    running: Vec<String>,
    due: Vec<String>,
    /// How long it is until the next of the others is due.
    next: Option<Duration>,
}

/// # Time
///
/// These panic on a fleet made [`with_store`](Self::with_store), whose clock is not the kit's.
impl Fleet<'_> {
    /// Lets this much time pass on the store's clock, and returns when all that came due has happened, in its order and
    /// with no client: questions and reviews have expired, and unattended tasks have run their rounds.
    ///
    /// Tokio's clock is not moved, so a `tokio::time::sleep` in a handler is no shorter. A legacy question times out once
    /// the longest `ttl` of the server's tools has passed.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use mrtr::{Context, ProtocolVersion, Server, Tool};
    /// # use mrtr_testing::{Answer, Fleet};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # let reset = |ctx: Context| async move { ctx.confirm("ok", "Reset?").await.map(|_| "Reset") };
    /// # let fleet = Fleet::new(2, move || Server::builder("ops", "1.0").tool(Tool::new("reset", reset)));
    /// let asked = fleet.client(ProtocolVersion::V2026_07_28).begin("reset", serde_json::json!({})).await;
    /// fleet.pass(Duration::from_secs(60 * 60)).await;
    /// assert!(asked.answer([Answer::yes()]).await.failure().contains("expired"));
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If a round runs for longer than a lease. It waits for each that is running, since the jump would end its lease.
    pub async fn pass(&self, time: Duration) {
        let (mut left, mut stuck) = (time, HashSet::new());
        loop {
            let next = self.do_what_is_due(&mut stuck).await;
            if left.is_zero() {
                return;
            }
            let jump = next.map_or(left, |next| next.max(WAKERS_DELAY).min(left));
            self.skip(jump);
            left -= jump;
        }
    }

    /// Lets the longest time to live pass: questions and kept replies expire, and open legacy questions time
    /// out. Tasks are kept for longer; see [`pass_task_ttl`](Self::pass_task_ttl).
    pub fn pass_ttl(&self) {
        self.outlast(self.server(0).__replica().longest_ttl());
    }

    /// As [`pass_ttl`](Self::pass_ttl), for the longest time to live of a task. A legacy session expires too, unless
    /// its time to live is longer.
    pub fn pass_task_ttl(&self) {
        self.outlast(self.server(0).__replica().longest_task_ttl());
    }

    fn outlast(&self, time: Duration) {
        self.state.questions_time_out.notify_waiters();
        self.skip(time + self.lease());
    }

    fn skip(&self, time: Duration) {
        self.clock().skip(time);
        self.state.skipped.send_modify(|skipped| *skipped += time);
    }

    fn clock(&self) -> &MemoryStore {
        &self.own_store.as_ref().expect("only the store of `Fleet::new` can skip time").memory
    }

    fn lease(&self) -> Duration {
        self.server(0).__replica().settings().lease
    }

    /// Waits until no call is running or due, and returns how long it is until one is due. `stuck` are the calls that
    /// stay due, since no replica can run them.
    async fn do_what_is_due(&self, stuck: &mut HashSet<String>) -> Option<Duration> {
        let operator = self.ready_replica().await?.operator(&Principal::new("the test"));
        self.state.leases.given_up_by_the_dead().await;
        let (mut last, mut since) = (None, Instant::now());
        loop {
            // An operator's look does all that the waker would, except start a round. That is left to its next search.
            for id in self.agenda().await.due {
                operator.call(&id).await.ok();
            }
            let Agenda { running, mut due, next } = self.agenda().await;
            due.retain(|id| !stuck.contains(id));
            let awaited = Some((running.clone(), due.clone()));
            match running.first() {
                None if due.is_empty() => return next,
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
        for replica in (0..self.state.count()).filter(|replica| self.state.is_up(*replica)) {
            let server = self.server(replica);
            if !self.state.store_is_down.load(Ordering::SeqCst) && server.ready().await.is_ok() {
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
                    _ if call.is_leased && self.state.leases.is_held(key) => agenda.running.push(call.id),
                    Some(Duration::ZERO) => agenda.due.push(call.id),
                    later => agenda.next = agenda.next.into_iter().chain(later).min(),
                }
            }
            let Some(next) = page.next() else { return agenda };
            cursor = Some(next.to_owned());
        }
    }
}
