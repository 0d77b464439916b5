//! The connections to the upstream: one for each dialect, of all callers or of each principal, up to a limit and while
//! it is in use.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use futures::future::{OptionFuture, join_all};
use mrtr::{Context, Principal, RawJson, upstream::Listeners};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    audience::Audience,
    catalog::{Freshness, Listing},
    connection::Connection,
    dialect::{Eras, Party},
    live::Live,
    token::taking_tokens,
    trouble::{Sparingly, Trouble},
};
use crate::settings::{Callers, Upstream};

const BETWEEN_SWEEPS: Duration = Duration::from_secs(1);
/// A principal that has this many connections gives up one of their own for another, so that a client which keeps
/// changing its capabilities takes nobody else's.
const MOST_OF_ONE: usize = 4;
/// A list of up to this many bytes costs little to read, and so is read again even if the upstream announces changes.
const SHORT_LIST: usize = 32 << 10;

pub struct Pool {
    pub settings: Upstream,
    eras: Arc<Eras>,
    /// By their principals, or under `None` if callers are not kept apart.
    taken: Mutex<HashMap<Option<Principal>, Vec<Arc<Connection>>>>,
    /// One that the proxy has started for itself. The next caller of its dialect takes it.
    spare: Mutex<Option<Arc<Connection>>>,
    places: Arc<Semaphore>,
    listeners: Arc<OnceLock<Listeners>>,
    pub last: Mutex<Last>,
    crowding: Sparingly,
    closing: CancellationToken,
}

/// What any connection has last found.
#[derive(Default)]
pub struct Last {
    /// The connection whose start has failed, if the last did.
    pub failed: Option<Arc<Connection>>,
    pub hello: Option<RawJson>,
    pub listing: Option<Arc<Listing>>,
}

impl Pool {
    pub fn new(mut settings: Upstream) -> Arc<Self> {
        settings.connector = settings.token_command.take().into_iter().fold(settings.connector, taking_tokens);
        let (eras, places) = (Eras::new(settings.protocol).into(), Semaphore::new(settings.max_connections).into());
        let (taken, spare, listeners, last, crowding, closing) = Default::default();
        Arc::new(Self { settings, eras, taken, spare, places, listeners, last, crowding, closing })
    }

    pub fn start(self: &Arc<Self>, listeners: Listeners) {
        self.listeners.get_or_init(|| listeners);
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(keep_sweeping(Arc::downgrade(self))));
    }

    fn new_connection(&self, party: Party) -> Arc<Connection> {
        Connection::new(Audience::new(&self.listeners, &self.eras, &self.settings, party))
    }

    pub fn spare(&self, party: impl FnOnce() -> Party) -> Arc<Connection> {
        self.spare.lock().get_or_insert_with(|| self.new_connection(party())).clone()
    }

    /// Whether the upstream is told whose each connection is, so that none can change hands.
    pub fn names_callers(&self) -> bool {
        self.settings.user_header.is_some() || self.settings.tenant_header.is_some()
    }

    /// The connection for a request's client, which may not have been started.
    pub fn of(&self, ctx: &Context) -> Arc<Connection> {
        let dialect = self.eras.dialect(ctx.protocol_version(), &ctx.relayable_capabilities());
        let suits = |connection: &Arc<Connection>| connection.audience.dialect() == dialect;
        let (owner, mut taken) =
            (ctx.principal().filter(|_| self.settings.callers == Callers::Apart), self.taken.lock());
        let own = taken.entry(owner.cloned()).or_default();
        if let Some(connection) = own.iter().find(|connection| suits(connection)) {
            return connection.clone();
        }
        let spare = self.spare.lock().take_if(|spare| suits(spare) && !self.names_callers());
        let connection = spare.unwrap_or_else(|| self.new_connection(Party::of(ctx)));
        owner.into_iter().for_each(|owner| connection.audience.give_to(owner));
        own.push(connection.clone());
        connection
    }

    /// The same, started. A first start may show that the upstream lacks an era, and so that this client needs another.
    pub async fn connect(self: &Arc<Self>, ctx: &Context) -> Result<(Arc<Connection>, Arc<Live>), Trouble> {
        let mut connection = self.of(ctx);
        if connection.running().is_none() {
            Box::pin(self.live(&connection)).await?;
            connection = self.of(ctx);
        }
        self.live(&connection).await.map(|live| (connection, live))
    }

    /// Starts it if need be. A start goes on if this is dropped, or a slow child would never be up for hasty clients.
    pub async fn live(self: &Arc<Self>, connection: &Arc<Connection>) -> Result<Arc<Live>, Trouble> {
        if let Some(live) = connection.take_up() {
            return Ok(live);
        }
        let (pool, connection) = (self.clone(), connection.clone());
        self.in_a_task(async move {
            let started = connection.start(&pool.settings, pool.place_for(&connection)).await;
            match (&started, &mut *pool.last.lock()) {
                (Ok(live), last) => (last.failed, last.hello) = (None, live.client.hello()),
                (Err(Trouble::Down(_)), last) => last.failed = Some(connection),
                (Err(_), _) => {}
            }
            started
        })
        .await
    }

    /// The tools, as a list that was asked for at `since` or later has them. The reading goes on if this is dropped.
    pub async fn list(self: &Arc<Self>, connection: &Arc<Connection>, since: Instant) -> Result<Arc<Listing>, Trouble> {
        let (pool, connection, time) = (self.clone(), connection.clone(), self.settings.timeout);
        self.in_a_task(async move {
            let live = pool.live(&connection).await?;
            let reading = timeout(time, connection.catalog.read(&live.client, since)).await;
            let reading = reading.inspect_err(|_| live.suspect(Instant::now()));
            let listing =
                reading.map_err(|_| Trouble::Silent { time, was_sent: true })?.map_err(|error| live.note(error))?;
            Ok(pool.last.lock().listing.insert(listing).clone())
        })
        .await
    }

    /// The tools as they are now, or were at most `age` ago, from an upstream that has shown that it can be reached. It
    /// need not announce a change, so only a long list that it does promise that for is not read again.
    pub async fn current_list(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        live: &Live,
        age: Duration,
    ) -> Result<Arc<Listing>, Trouble> {
        match connection.catalog.latest() {
            Some((listing, Freshness::Recent)) if listing.age() < age => Ok(listing),
            Some((listing, Freshness::Recent)) if listing.bytes > SHORT_LIST && live.announces_tools() => {
                OptionFuture::from((!live.is_child && age.is_zero()).then(|| live.probe())).await.transpose()?;
                Ok(listing)
            }
            _ => self.list(connection, Instant::now()).await,
        }
    }

    /// Not an `async fn`, whose future would hold all of `work`, and make every request's future that large.
    fn in_a_task<T: Send + 'static, Work: Future<Output = Result<T, Trouble>> + Send + 'static>(
        &self,
        work: Work,
    ) -> impl Future<Output = Result<T, Trouble>> + use<T, Work> {
        let working = tokio::spawn(self.closing.clone().run_until_cancelled_owned(Box::pin(work)));
        async { working.await.ok().flatten().unwrap_or(Err(Trouble::Closed)) }
    }

    pub fn all(&self) -> Vec<Arc<Connection>> {
        let taken: Vec<_> = self.taken.lock().values().flatten().cloned().collect();
        taken.into_iter().chain(self.spare.lock().clone()).collect()
    }

    /// The other connections of the same principal.
    fn siblings(&self, connection: &Arc<Connection>) -> Vec<Arc<Connection>> {
        let (taken, is_it) = (self.taken.lock(), |other: &Arc<Connection>| Arc::ptr_eq(other, connection));
        let own = taken.iter().find(|(owner, own)| owner.is_some() && own.iter().any(is_it));
        own.into_iter().flat_map(|(_, own)| own).filter(|other| !is_it(other)).cloned().collect()
    }

    async fn place_for(&self, connection: &Arc<Connection>) -> Result<OwnedSemaphorePermit, Trouble> {
        // Some servers cannot run twice, and most have callers of only one dialect.
        let spare = self.spare.lock().take_if(|spare| self.settings.is_child && !Arc::ptr_eq(spare, connection));
        OptionFuture::from(spare.as_ref().map(|spare| spare.end())).await;
        let mut siblings = self.siblings(connection);
        siblings.retain(|sibling| sibling.running().is_some());
        let is_over_share = siblings.len() >= MOST_OF_ONE;
        loop {
            if !is_over_share && let Ok(place) = self.places.clone().try_acquire_owned() {
                return Ok(place);
            }
            let (others, most) = match is_over_share {
                true => (siblings.clone(), MOST_OF_ONE),
                false => (self.all(), self.settings.max_connections),
            };
            let leaving = self.next_to_leave(others, connection).ok_or(Trouble::Full(most))?;
            if let Some(place) = leaving.end_if_idle(Duration::ZERO).await {
                metrics::counter!("mrtr_proxy_upstream_evictions_total").increment(1);
                *leaving.evicted_at.lock() = Some(Instant::now());
                return Ok(place);
            }
        }
    }

    /// The connection that has been idle for longest makes way. But if the newcomer has only just had to, callers are
    /// taking turns, and that one is the next to be needed. The last that was used then goes, so that the others stay.
    fn next_to_leave(&self, others: Vec<Arc<Connection>>, newcomer: &Connection) -> Option<Arc<Connection>> {
        let idle = others.into_iter().filter_map(|connection| Some((connection.idle_for()?, connection)));
        let Some(evicted_at) = *newcomer.evicted_at.lock() else {
            return idle.max_by_key(|(time, _)| *time).map(|(_, connection)| connection);
        };
        self.crowding.warn(format!(
            "{}callers are taking turns for the {} connections that the proxy may have, so the upstream is started \
             again and again. Raise `max_connections`, or set `shared = true`",
            self.settings.label(),
            self.settings.max_connections
        ));
        // One that has sat out the newcomer's whole absence twice over takes no turns.
        let absence = evicted_at.elapsed().max(Duration::from_secs(30));
        idle.min_by_key(|(time, _)| (*time < absence * 2, *time)).map(|(_, connection)| connection)
    }

    fn sweep(self: &Arc<Self>) {
        let ends_idle = self.settings.callers == Callers::Apart;
        for connection in self.all() {
            let is_subscribed = !connection.audience.resources().is_empty();
            let (pool, idle) = (self.clone(), if connection.is_broken() { Duration::ZERO } else { self.settings.idle });
            match connection.idle_for() {
                Some(time) if connection.is_broken() || (ends_idle && time >= idle && !is_subscribed) => {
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
        self.taken.lock().retain(|_, own| {
            own.retain(|connection| {
                Arc::strong_count(connection) > 1 || connection.is_worth_keeping(self.settings.idle)
            });
            !own.is_empty()
        });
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
