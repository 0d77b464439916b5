//! The connections to the upstream: one for all, or one for each principal, up to a limit and while it is in use.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use futures::future::join_all;
use mrtr::{Principal, RawJson, upstream::Listeners};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Trouble,
    catalog::Listing,
    changes::{Audience, Whose},
    connection::{Connection, Live},
};
use crate::settings::Upstream;

const BETWEEN_SWEEPS: Duration = Duration::from_secs(1);

pub struct Pool {
    pub settings: Upstream,
    /// Whether callers can be told apart.
    has_principals: bool,
    /// The one for all. Where each has their own, it belongs to nobody until the next new principal takes it.
    first: Mutex<Arc<Connection>>,
    own: Mutex<HashMap<Principal, Arc<Connection>>>,
    places: Arc<Semaphore>,
    listeners: Arc<OnceLock<Listeners>>,
    last_start: Mutex<LastStart>,
    closing: CancellationToken,
}

#[derive(Default)]
struct LastStart {
    has_succeeded: bool,
    /// From the last that did.
    description: Option<RawJson>,
}

impl Pool {
    pub fn new(settings: Upstream, has_principals: bool) -> Arc<Self> {
        let listeners = Arc::default();
        let whose = if has_principals && !settings.is_shared { Whose::Nobodys } else { Whose::Everybodys };
        Arc::new(Self {
            first: Mutex::new(Connection::new(Audience::new(&listeners, whose))),
            own: Mutex::default(),
            places: Arc::new(Semaphore::new(settings.max_connections)),
            last_start: Mutex::default(),
            closing: CancellationToken::new(),
            listeners,
            settings,
            has_principals,
        })
    }

    pub fn start(self: &Arc<Self>, listeners: Listeners) {
        self.listeners.get_or_init(|| listeners);
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(keep_sweeping(Arc::downgrade(self))));
    }

    pub fn first(&self) -> Arc<Connection> {
        self.first.lock().clone()
    }

    pub fn of(&self, caller: Option<&Principal>) -> Arc<Connection> {
        let Some(caller) = caller.filter(|_| self.has_principals && !self.settings.is_shared) else {
            return self.first();
        };
        let mut own = self.own.lock();
        if let Some(connection) = own.get(caller) {
            return connection.clone();
        }
        let next = Connection::new(Audience::new(&self.listeners, Whose::Nobodys));
        let connection = std::mem::replace(&mut *self.first.lock(), next);
        connection.audience.give_to(caller.clone());
        own.entry(caller.clone()).or_insert(connection).clone()
    }

    pub fn hello(&self) -> Option<RawJson> {
        self.last_start.lock().description.clone()
    }

    pub async fn check(self: &Arc<Self>) -> Result<(), Trouble> {
        if !self.last_start.lock().has_succeeded {
            self.live(&self.first()).await?;
        }
        Ok(())
    }

    /// Starts it if need be. A start goes on if this is dropped, or a slow child would never be up for hasty clients.
    pub async fn live(self: &Arc<Self>, connection: &Arc<Connection>) -> Result<Arc<Live>, Trouble> {
        if let Some(live) = connection.take_up() {
            return Ok(live);
        }
        let (pool, connection) = (self.clone(), connection.clone());
        self.in_a_task(async move {
            let is_mixed = pool.has_principals && pool.settings.is_shared;
            let started = connection.start(&pool.settings, is_mixed, pool.place()).await;
            match (&started, &mut *pool.last_start.lock()) {
                (Ok(live), last) => *last = LastStart { has_succeeded: true, description: live.client.hello() },
                (Err(Trouble::Down(_)), last) => last.has_succeeded = false,
                (Err(_), _) => {}
            }
            started
        })
        .await
    }

    /// The tools, as a list that was asked for at `since` or later has them. The reading goes on if this is dropped.
    pub async fn list(self: &Arc<Self>, connection: &Arc<Connection>, since: Instant) -> Result<Arc<Listing>, Trouble> {
        let (pool, connection, patience) = (self.clone(), connection.clone(), self.settings.timeout);
        self.in_a_task(async move {
            let live = pool.live(&connection).await?;
            let reading = timeout(patience, connection.catalog.read(&live.client, since)).await;
            reading.map_err(|_| Trouble::Silent(patience))?.map_err(|error| live.note(error))
        })
        .await
    }

    /// Not an `async fn`, whose future would hold all of `work`, and make every request's future that large.
    fn in_a_task<T: Send + 'static, Work: Future<Output = Result<T, Trouble>> + Send + 'static>(
        &self,
        work: Work,
    ) -> impl Future<Output = Result<T, Trouble>> + use<T, Work> {
        let working = tokio::spawn(self.closing.clone().run_until_cancelled_owned(Box::pin(work)));
        async { working.await.ok().flatten().unwrap_or(Err(Trouble::Closed)) }
    }

    fn all(&self) -> Vec<Arc<Connection>> {
        let own: Vec<_> = self.own.lock().values().cloned().collect();
        own.into_iter().chain([self.first()]).collect()
    }

    /// At the limit, the connection that has been idle for longest makes way.
    async fn place(&self) -> Result<OwnedSemaphorePermit, Trouble> {
        loop {
            if let Ok(place) = self.places.clone().try_acquire_owned() {
                return Ok(place);
            }
            let idle = self.all().into_iter().filter_map(|connection| Some((connection.idle_for()?, connection)));
            let (_, longest) =
                idle.max_by_key(|(time, _)| *time).ok_or(Trouble::Full(self.settings.max_connections))?;
            if let Some(place) = longest.end_if_idle(Duration::ZERO).await {
                return Ok(place);
            }
        }
    }

    fn sweep(self: &Arc<Self>) {
        let ends_idle = self.has_principals && !self.settings.is_shared;
        for connection in self.all() {
            let is_subscribed = !connection.audience.resources().is_empty();
            let (pool, idle) = (self.clone(), self.settings.idle);
            match connection.idle_for() {
                Some(time) if ends_idle && time >= idle && !is_subscribed => {
                    drop(tokio::spawn(async move { connection.end_if_idle(idle).await }));
                }
                // Those who wait for a resource's updates make no request that would start it again. They take no place
                // from another caller, or two could take one from each other for ever.
                _ if is_subscribed && connection.is_due() && (!ends_idle || self.places.available_permits() > 0) => {
                    drop(tokio::spawn(async move { pool.live(&connection).await }));
                }
                _ => {}
            }
        }
        self.own.lock().retain(|_, connection| Arc::strong_count(connection) > 1 || connection.is_worth_keeping());
    }

    /// Returns once every child has gone.
    pub async fn close(&self) {
        self.closing.cancel();
        join_all(self.all().iter().map(|connection| connection.end())).await;
    }
}

async fn keep_sweeping(pool: Weak<Pool>) {
    loop {
        sleep(BETWEEN_SWEEPS).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.sweep();
    }
}
