//! The waker gives the machine the calls that are due, so that they expire, end and go on with no client. Every replica
//! has one. Each act is one conditional write, so they can race.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{StreamExt, future::BoxFuture, stream};
use mrtr_store::{Cursor, Found, Hit, Search};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    driver::{Actor, Driver, Environment, Part},
    log::format::{Epoch, Summary, new_attempt},
    log::state::Log,
    machine::{Input, UndoNews, needs_the_waker},
    runner::{
        self, Code, Report,
        undo::{self, UndoProgram},
    },
    storage::{PATIENCE, deadline},
};

/// The pause between searches. With the time that they take, a call is woken within a second of being due.
const TICK: Duration = Duration::from_millis(600);
/// The pause between looks at how much history there is.
const TRIM_EVERY: Duration = Duration::from_secs(10);
const PAGE: usize = 500;
/// How many calls are woken at once.
const AT_ONCE: usize = 32;

/// What the waker, reviewers and operators need of a server. The server's module implements it.
pub trait Toolbox: Send + Sync + 'static {
    fn env(&self) -> &Arc<Environment>;

    /// Whether this replica has the call's tool in its revision: with undos if the call has ended, and otherwise as an
    /// unattended one that is switched on.
    fn has_code(&self, call: &Summary) -> bool;

    /// Whether this replica has the call's tool, and not in the call's revision.
    fn has_only_other_revisions(&self, call: &Summary) -> bool;

    /// Starts the replica if it has served nothing yet, and says whether it has started.
    fn start(self: Arc<Self>) -> BoxFuture<'static, bool>;

    /// The code for a round that no client asks for, with the credentials that the task has stored. `None` if its
    /// caller could not use the tool now.
    fn code_without_client(self: Arc<Self>, task: &Log) -> BoxFuture<'_, Option<Code>>;

    /// The code of a call's undos, which run whatever its caller may do by now.
    fn undos(self: Arc<Self>, call: &Log) -> Option<UndoProgram>;
}

/// Has this replica wake a call at once, without waiting for that.
pub fn wake_soon(server: Arc<dyn Toolbox>, driver: Driver) {
    driver.env.clone().admission.spawn(async move { wake(&server, driver).await });
}

/// Does what is due for one call. Returns false if that could not be done, and is still due.
pub async fn wake(server: &Arc<dyn Toolbox>, mut driver: Driver) -> bool {
    if driver.apply(Input::Time).await.is_err() {
        return false;
    }
    let has_code = server.has_code(driver.summary());
    if !needs_the_waker(driver.summary(), driver.now_ms(), driver.call.read_in, has_code) {
        return true;
    }
    if driver.summary().is_done() && !has_code {
        driver.attempt = new_attempt();
        return driver.apply(Input::Undo(UndoNews::Unable)).await.is_ok();
    }
    if !server.clone().start().await
        || (driver.call.log.is_none() && driver.read(Part::Whole, deadline()).await.is_err())
    {
        return false;
    }
    if driver.summary().is_done() {
        let Some(undos) = driver.call.log.as_ref().and_then(|log| server.clone().undos(log)) else { return false };
        return undo::start(driver, undos).await;
    }
    let Some(log) = &driver.call.log else { return false };
    let Some(code) = server.clone().code_without_client(log).await else { return false };
    driver.actor = Actor::Client(code.job.clone());
    let report = runner::go_on(driver.into(), &code, None, deadline()).await;
    matches!(report, Report::Decided(driver, Ok(_)) if driver.has_opened_a_round)
}

#[derive(Default)]
struct Waker {
    /// Where the walk through older due calls has come to. Those are calls that this replica leaves to others.
    backlog: Option<Cursor>,
    /// The store's epochs at the last search, and how far the open calls have been looked through since they changed.
    epochs: Vec<Option<Epoch>>,
    doubts: Option<Option<Cursor>>,
    /// The calls that could not be woken, and when to try each again.
    resting: HashMap<String, Instant>,
}

/// Runs for as long as the replica serves.
pub async fn run(server: Weak<dyn Toolbox>) {
    let serving = || server.upgrade().filter(|server| !server.env().admission.closing().is_cancelled());
    let waking = async {
        let mut waker = Waker::default();
        while let Some(server) = serving() {
            let is_behind = waker.tick(&server).await;
            drop(server);
            sleep(if is_behind { Duration::ZERO } else { TICK }).await;
        }
    };
    let trimming = async {
        let mut pause = TRIM_EVERY;
        loop {
            sleep(pause).await;
            let Some(env) = serving().map(|server| server.env().clone()) else { return };
            pause = if trim_history(&env).await { Duration::ZERO } else { TRIM_EVERY };
        }
    };
    futures::join!(waking, trimming);
}

async fn find(env: &Environment, search: Search) -> Option<Found> {
    let found = timeout(PATIENCE, env.store.find(&search)).await.ok()?;
    found.inspect_err(|error| tracing::debug!(%error, "the waker cannot search the store")).ok()
}

fn after(search: Search, cursor: Option<&Cursor>) -> Search {
    cursor.into_iter().fold(search.at_most(PAGE), Search::after)
}

impl Waker {
    /// Returns whether it has woken some calls and more are due.
    async fn tick(&mut self, server: &Arc<dyn Toolbox>) -> bool {
        let env = server.env();
        // The latest come first, so that none is hidden behind calls that no replica here can run.
        let due = Search::new(env.labels.due.clone()).ranks(..=env.store.now_ms("")).descending();
        let Some(latest) = find(env, after(due.clone(), None)).await else { return false };
        let epochs = latest.shards().iter().enumerate().map(|(shard, now)| match now {
            Ok(now) => env.store.epoch_of(*now),
            Err(_) => self.epochs.get(shard).copied().flatten(),
        });
        let epochs: Vec<_> = epochs.collect();
        if epochs != self.epochs && epochs.iter().any(Option::is_some) {
            (self.epochs, self.doubts) = (epochs, Some(None));
        }
        self.resting.retain(|_, until| Instant::now() < *until);
        let mut woken = self.wake_all(server, latest.hits()).await;

        // Each tick has one more search at most, for whatever is beyond the first page.
        if let Some(cursor) = &self.doubts {
            let open = after(Search::new(env.labels.open.clone()).descending(), cursor.as_ref());
            let Some(page) = find(env, open).await else { return false };
            let resting = self.resting.len();
            woken += self.wake_all(server, page.hits()).await;
            let is_whole = page.shards().iter().all(Result::is_ok) && self.resting.len() == resting;
            self.doubts = if is_whole { page.next().cloned().map(Some) } else { Some(page.next().cloned()) };
        } else if let Some(first_page_end) = latest.next() {
            let Some(page) = find(env, after(due, self.backlog.as_ref().or(Some(first_page_end)))).await else {
                return false;
            };
            woken += self.wake_all(server, page.hits()).await;
            self.backlog = page.next().cloned();
        }
        woken > 0 && (latest.next().is_some() || self.doubts.is_some())
    }

    /// Returns how many it has woken.
    async fn wake_all(&mut self, server: &Arc<dyn Toolbox>, hits: &[Hit]) -> usize {
        let env = server.env();
        let is_due = |driver: &Driver| {
            let has_code = server.has_code(driver.summary());
            needs_the_waker(driver.summary(), driver.now_ms(), driver.call.read_in, has_code)
        };
        let found = hits.iter().filter_map(|hit| Driver::of_hit(env, hit, Actor::Nobody));
        let due =
            found.inspect(Driver::deliver_what_is_due).filter(|it| !self.resting.contains_key(&*it.key) && is_due(it));
        let waking: Vec<_> = due
            .map(|driver| async move { (driver.key.to_string(), rest_of(&driver), wake(server, driver).await) })
            .collect();
        let (mut waking, mut woken) = (stream::iter(waking).buffer_unordered(AT_ONCE), 0);
        while let Some((key, rest, is_woken)) = waking.next().await {
            match is_woken {
                true => woken += 1,
                false => _ = self.resting.insert(key, Instant::now() + rest),
            }
        }
        woken
    }
}

/// How long to leave a call that cannot be woken. The cause is more likely to pass soon if the call has just changed.
fn rest_of(driver: &Driver) -> Duration {
    let unchanged_for = Duration::from_millis(driver.now_ms().saturating_sub(driver.summary().updated_ms));
    (unchanged_for / 4).min(driver.env.timing.lease).max(TICK / 2)
}

/// Forgets some of the oldest ended calls, if there are more than are kept. Those that began within the time to live
/// are spared, since their records could not go yet. Returns whether there is more to do.
async fn trim_history(env: &Arc<Environment>) -> bool {
    let spared_from_ms = env.store.now_ms("").saturating_sub(crate::timing::milliseconds(env.timing.ttl));
    let oldest = Search::new(env.labels.ended.clone()).ranks(..spared_from_ms * 1000);
    let Some(total) = find(env, oldest.clone().at_most(1)).await.map(|found| found.total()) else { return false };
    let excess = total.saturating_sub(env.retention.history_calls) as usize;
    let Some(page) = (if excess > 0 { find(env, oldest.at_most(excess.min(PAGE))).await } else { None }) else {
        return false;
    };
    let drivers = page.hits().iter().filter_map(|hit| Driver::of_hit(env, hit, Actor::Nobody));
    let forgetting: Vec<_> =
        drivers.map(|mut driver| async move { driver.apply(Input::Forget).await.is_ok() }).collect();
    let forgotten: Vec<_> = stream::iter(forgetting).buffer_unordered(AT_ONCE).collect().await;
    excess > PAGE && forgotten.contains(&true)
}
