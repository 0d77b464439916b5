//! The fleet as a test drives it: building replicas, killing them, and breaking their store.

mod forgetful;
mod time;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering},
};

use mrtr::{
    HttpService, ProtocolVersion, Server, ServerBuilder,
    store::{Bus, Store},
};
use parking_lot::MutexGuard;
use tokio_util::sync::CancellationToken;

use self::forgetful::Forgetful;
use crate::{
    Client, Crash,
    replicas::{Balancer, FleetState, Life, Point, Replica, Trace},
};

/// Replicas of one server in this process, over one store that a test can break.
///
/// Nothing here needs real time to pass: a killed replica's lease is over at once, and no request waits for
/// reviewers, a sleep or an event.
///
/// ```
/// # use mrtr::{Context, ProtocolVersion, Server, Tool};
/// # use mrtr_testing::{Answer, Crash, Fleet};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// async fn pay(ctx: Context) -> mrtr::Result<String> {
///     ctx.confirm("approval", "Pay?").await?;
///     ctx.step("charge", |_step| async { Ok("Paid".into()) }).await
/// }
///
/// let fleet = Fleet::new(2, || Server::builder("shop", "1.0").tool(Tool::new("pay", pay).resumable()));
/// let asked = fleet.client(ProtocolVersion::V2026_07_28).begin("pay", serde_json::json!({})).await;
/// fleet.kill_at("charge", Crash::BeforeRecord);
/// assert!(asked.answer([Answer::yes()]).await.fault().is_some());
/// assert_eq!(asked.answer([Answer::yes()]).await.text(), "Paid");
/// # }
/// ```
pub struct Fleet<'a> {
    state: Arc<FleetState>,
    build: Box<dyn Fn() -> ServerBuilder + Send + Sync + 'a>,
    own_store: Option<Arc<Forgetful>>,
}

impl fmt::Debug for Fleet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").field("replicas", &self.state.count()).finish_non_exhaustive()
    }
}

impl<'a> Fleet<'a> {
    /// Builds `replicas` servers over one memory store, which takes the place of the builder's own.
    ///
    /// # Panics
    ///
    /// If `build()` rejects the server, or `replicas` is 0.
    pub fn new(replicas: usize, server: impl Fn() -> ServerBuilder + Send + Sync + 'a) -> Self {
        let store = Arc::new(Forgetful::default());
        let state = FleetState::new(store.clone(), Arc::new(store.memory.clone()), Some(store.memory.clone()));
        Self { own_store: Some(store), ..Self::over(replicas, state, Box::new(server)) }
    }

    /// As [`new`](Self::new), over a store of your choice.
    pub fn with_store(
        replicas: usize,
        store: impl Store + Bus,
        server: impl Fn() -> ServerBuilder + Send + Sync + 'a,
    ) -> Self {
        let store = Arc::new(store);
        Self::over(replicas, FleetState::new(store.clone(), store, None), Box::new(server))
    }

    fn over(replicas: usize, state: FleetState, build: Box<dyn Fn() -> ServerBuilder + Send + Sync + 'a>) -> Self {
        assert!(replicas > 0, "a fleet needs a replica");
        let fleet = Self { state: Arc::new(state), build, own_store: None };
        let replicas = (0..replicas).map(|_| fleet.new_replica()).collect();
        *fleet.state.replicas.lock() = replicas;
        fleet
    }

    fn new_replica(&self) -> Replica {
        let life = Arc::new(Life { fleet: Arc::downgrade(&self.state), ended: CancellationToken::new() });
        let observer = life.clone();
        let server = (self.build)()
            .store(life.clone())
            .observe(move |event| observer.observe(event.kind()))
            .build()
            .unwrap_or_else(|error| panic!("the server does not build: {error}"));
        server.__replica().set_crash_hook(life.clone());
        Replica { service: HttpService::new(server.clone()), server, life }
    }

    /// A client of this version, with every capability and no principal.
    pub fn client(&self, version: ProtocolVersion) -> Client {
        Client::of_fleet(Balancer::new(self.state.clone()), version)
    }

    /// One replica's server. They count from 0.
    pub fn server(&self, replica: usize) -> Server {
        self.state.replica(replica).server
    }

    /// Kills a replica now: its rounds are dropped, its streams break, and it is cut off from the store. A client's
    /// next request finds its leases over.
    pub fn kill(&self, replica: usize) {
        self.state.replica(replica).kill();
    }

    /// Kills whichever replica next reaches this point of the named step.
    pub fn kill_at(&self, step: impl Into<String>, crash: Crash) {
        self.plan_crash(Point::Step(step.into(), crash));
    }

    /// Kills whichever replica next finishes a call, once that is recorded and before its client hears. The
    /// record says that the client had gone.
    pub fn kill_before_result(&self) {
        self.state.loses_next_result.store(true, Ordering::SeqCst);
    }

    /// Kills a replica, if it lives, and puts a newly built one in its place.
    pub fn restart(&self, replica: usize) {
        self.kill(replica);
        let new = self.new_replica();
        self.state.replicas.lock()[replica] = new;
    }

    /// Has every open review, and every approval that is still unused, miss its deadline.
    ///
    /// # Panics
    ///
    /// If the store fails, or every replica is dead.
    pub async fn expire_reviews(&self) {
        let alive = (0..self.state.count()).find(|replica| self.state.is_up(*replica)).expect("a replica is alive");
        self.server(alive).__replica().expire_reviews().await.expect("the store works");
    }

    /// From now on a request waits for reviewers as it would in production, for up to the server's `task_wait`.
    pub fn let_requests_wait_for_reviewers(&self) {
        self.state.waits_for_reviewers.store(true, Ordering::SeqCst);
    }

    /// Makes the store and the bus refuse everything, until [`restore_store`](Self::restore_store).
    pub fn fail_store(&self) {
        self.state.store_is_down.store(true, Ordering::SeqCst);
    }

    /// Brings the store back, with all that it held.
    pub fn restore_store(&self) {
        self.state.store_is_down.store(false, Ordering::SeqCst);
    }

    /// From now on the store's writes are acknowledged, and will not survive [`fail_over`](Self::fail_over).
    ///
    /// ```
    /// # use mrtr::{Context, ProtocolVersion, Server, Tool};
    /// # use mrtr_testing::{Answer, Fleet};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # async fn pay(ctx: Context) -> mrtr::Result<&'static str> {
    /// #     ctx.confirm("approval", "Pay?").await?; Ok("Paid")
    /// # }
    /// # let fleet = Fleet::new(2, || Server::builder("shop", "1.0").tool(Tool::new("pay", pay)));
    /// let asked = fleet.client(ProtocolVersion::V2026_07_28).begin("pay", serde_json::json!({})).await;
    /// fleet.lag_store();
    /// assert_eq!(asked.answer([Answer::yes()]).await.text(), "Paid");
    /// fleet.fail_over();
    /// assert!(asked.answer([Answer::yes()]).await.question().message().contains("may already have run"));
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// On a fleet made [`with_store`](Self::with_store).
    pub fn lag_store(&self) {
        self.forgetful().lag();
    }

    /// Gives the store a new epoch. It forgets what was written since [`lag_store`](Self::lag_store), or
    /// nothing if that was not called.
    ///
    /// # Panics
    ///
    /// On a fleet made [`with_store`](Self::with_store).
    pub fn fail_over(&self) {
        self.forgetful().fail_over().expect("the store has room for what it held before");
    }

    fn forgetful(&self) -> &Forgetful {
        self.own_store.as_ref().expect("only the store of `Fleet::new` can be made to forget")
    }

    pub(crate) fn plan_crash(&self, point: Point) {
        *self.state.planned_crash.lock() = Some(point);
    }

    pub(crate) fn hurry_retries(&self) {
        self.state.hurries_retries.store(true, Ordering::SeqCst);
    }

    /// Runs `look` when the first undo is about to start.
    pub(crate) fn before_first_undo<T>(&self, look: impl Future<Output = T>) -> impl Future<Output = T> {
        self.state.undos.before_first(look)
    }

    pub(crate) fn trace(&self) -> MutexGuard<'_, Trace> {
        self.state.trace.lock()
    }

    pub(crate) fn has_dead(&self) -> bool {
        (0..self.state.count()).any(|replica| !self.state.is_up(replica))
    }

    pub(crate) fn restart_the_dead(&self) -> bool {
        let dead: Vec<_> = (0..self.state.count()).filter(|replica| !self.state.is_up(*replica)).collect();
        dead.iter().for_each(|replica| self.restart(*replica));
        !dead.is_empty()
    }
}
