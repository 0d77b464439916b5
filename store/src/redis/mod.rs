//! Records as Redis lists, strings and sorted sets, and the bus as Redis pub/sub.
//!
//! The [`layout`] names a record's keys. One of the [`operations`] on them goes through the [`topology`], which picks a
//! [`node`]. That sends it in a [`batch`] if it is small and as a [`transfer`] if it is large.

mod aliases;
mod batch;
#[cfg(feature = "redis-cluster")]
mod cluster;
mod connector;
mod credentials;
mod endpoint;
#[cfg(feature = "redis-sentinel")]
mod failover;
mod failure;
#[cfg(feature = "redis-1")]
pub mod glue;
mod header;
mod layout;
mod node;
mod operations;
mod plan;
mod request;
mod rights;
mod scan;
mod scripts;
#[cfg(feature = "redis-sentinel")]
mod sentinel;
mod subscriber;
#[cfg(feature = "redis-tls")]
mod tls;
mod topology;
mod transfer;
mod url;
mod warnings;

use std::{fmt, sync::Arc};

use futures::FutureExt;
use tokio::sync::OnceCell;

pub use self::connector::RedisConnector;
use self::{
    credentials::Credentials,
    layout::Layout,
    rights::{Account, Refusal},
    scan::Scan,
    topology::Topology,
    warnings::Warnings,
};
use crate::{
    Bus, Bytes, Found, Keys, Moment, Record, Search, Store, StoreError, Subscription, Write, WriteOutcome, async_trait,
};

/// A store and bus on Redis or Valkey, over connections that it makes and replaces by itself.
///
/// Its epoch is the server's replication id, which changes at each restart and failover. Connecting fails if Redis
/// cannot be reached or withholds a right, and warns of settings that can lose a call.
///
/// ```no_run
/// # use mrtr_store::{RedisStore, StoreError};
/// # async fn example() -> Result<(), StoreError> {
/// let store = RedisStore::connect("redis://user:password@localhost:6379").await?.prefix("shop:");
/// # Ok(()) }
/// ```
///
/// # Connections
///
/// | Connection | How many | Is given up after |
/// |---|---|---|
/// | Commands of up to 32 KiB, sent in batches | One to each primary | 1.5 seconds without a reply |
/// | Larger values, one at a time on each | Up to four to each primary, opened on demand | 1.5 seconds without a reply to the `PING` that goes ahead; or 1.5 seconds more than the value would take on a link of 1 MB/s that the four share; or when its caller is dropped |
/// | The bus's subscriber | One | A probe, sent every 2 seconds, that does not come back |
/// | The watch on Sentinel, which asks every second | One | Half a second without a reply |
///
/// Connecting has 1.5 seconds. Each operation is one round trip, and up to 32 that come together share one run of a
/// script. A read or a page of more than 32 KiB takes two trips, the first of which learns its size. So heartbeats
/// never queue behind a large value. A write to a record that has labels also takes two, unless it is at a version that
/// Redis gave. A command that is still queued when its caller is dropped is not sent. A request tries for 4 seconds,
/// and its values must cross the link in that time.
///
/// Every key expires, unless its record never does. An expired record is taken out of its labels by a later write or
/// search, 128 at a time.
///
/// # The epoch
///
/// The epoch is the server's `master_replid`, so each shard of a cluster has its own. The script that does a read or a
/// write also reads it, with `INFO replication`, which costs 2 to 8 µs. Two alternatives do not work:
///
/// - `run_id` names a process. It is unchanged after a failover from A to B and back to A, which can lose writes.
/// - `WAIT` would block the shared connection, and does not prove that the replica which is later promoted has the
///   write.
///
/// # On a cluster
///
/// | Matter | Behaviour |
/// |---|---|
/// | Groups | Each has a slot, and the 16 are evenly spaced. So records with cards use at most 16 shards |
/// | A search | Asks all 16 groups at once. A shard that is half a second later than the others is reported, and left out |
/// | A limit on a label that has no group | Takes a round trip more, to count the other groups. A dead shard counts as empty |
/// | A slot that is being migrated | Is refused until it has moved, since a script would find only some of a record's keys. The engine tries again for 4 seconds, so do not leave a migration unfinished |
/// | A prefix with a hash tag, such as `{shop}:` | Keeps the whole store in one slot. A service that spreads keys over shards behind one address needs such a prefix |
///
/// # Listing
///
/// A page of a listing is one script. It takes up to 25 steps of `SCAN … COUNT 200`, and stops once it has 100 names.
/// So it looks at up to about 5,000 keys and gives up to about 300, and a database of a million keys takes at least 200
/// pages, however few match. A cluster's primaries take turns, and each page also asks for `CLUSTER SLOTS`.
///
/// | During a listing | Behaviour |
/// |---|---|
/// | A failover or a restart | That server's keys are listed from the start again. The store notices this by the epoch, so without an epoch, keys can be missed |
/// | A shard is dead | Its page fails, and the same cursor works once the shard is back or replaced |
/// | A slot moves | Another pass over all shards follows, until one sees no move. So a listing does not end while a resharding goes on |
/// | A shard's highest slot is being migrated | Its page fails until that is over |
/// | A key moves, and its slot is still migrating when the listing ends | That key can be missed |
///
/// Do not give one store a prefix that starts with another's: the keys of `mrtr:eu:` are also keys of `mrtr:`.
#[derive(Clone)]
pub struct RedisStore {
    topology: Arc<Topology>,
    warnings: Arc<Warnings>,
    database: i64,
    account: Arc<Account>,
    layout: Arc<Layout>,
    /// Set once Redis is known to allow all that the store does under this prefix.
    has_rights: Arc<OnceCell<()>>,
}

impl RedisStore {
    /// Connects to one server: `redis://[user][:password]@host[:port][/db]`, or `rediss://` with
    /// the feature `redis-tls`. A node of a cluster is refused.
    ///
    /// Parameters such as `db`, `ssl`, `ssl_ca_certs=FILE` for a private authority, and `ssl_cert_reqs=none` for a
    /// self-signed certificate are honoured. Any that is not supported is refused by its name.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        RedisConnector::new(Credentials::default()).connect(url).await
    }

    /// Connects to the primary that the `sentinels` name, and follows it through failovers.
    ///
    /// `primary` is a URL whose host is the service's name, with the data nodes' credentials and
    /// scheme: `redis://:password@mymaster`.
    #[cfg(feature = "redis-sentinel")]
    pub async fn connect_sentinel(
        sentinels: impl IntoIterator<Item = impl AsRef<str>>,
        primary: impl AsRef<str>,
    ) -> Result<Self, StoreError> {
        RedisConnector::new(Credentials::default()).connect_sentinel(sentinels, primary).await
    }

    /// Connects to a cluster through any of its `nodes`. One that answers is enough.
    #[cfg(feature = "redis-cluster")]
    pub async fn connect_cluster(nodes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, StoreError> {
        RedisConnector::new(Credentials::default()).connect_cluster(nodes).await
    }

    /// Prepares to connect with credentials that rotate, in place of those in the URL.
    ///
    /// `supply` returns a user and its password. It is called for each new connection, and again when
    /// Redis refuses what it returned. It has 10 seconds, and its future can be dropped sooner. Its error
    /// goes to traces, so keep secrets out of that.
    ///
    /// ```no_run
    /// # use mrtr_store::{RedisStore, StoreError};
    /// # async fn fetch_token() -> std::io::Result<String> { Ok(String::new()) }
    /// # async fn example() -> Result<(), StoreError> {
    /// let supply = || async { Ok(("mrtr".to_owned(), fetch_token().await.map_err(StoreError::refused)?)) };
    /// let store = RedisStore::with_credentials(supply).connect("redis://localhost:6379").await?;
    /// # Ok(()) }
    /// ```
    pub fn with_credentials<F>(supply: impl Fn() -> F + Send + Sync + 'static) -> RedisConnector
    where
        F: Future<Output = Result<(String, String), StoreError>> + Send + 'static,
    {
        RedisConnector::new(Credentials::new(supply))
    }

    /// Sets what every key and channel starts with. The default is `mrtr:`. Channels belong to no database, so on
    /// database 2 they start with `mrtr:db2:`. The rights to them are checked by the first operation.
    #[must_use]
    pub fn prefix(self, prefix: impl AsRef<str>) -> Self {
        let layout = Arc::new(Layout::new(prefix.as_ref(), self.topology.is_cluster()));
        Self { layout, has_rights: Arc::default(), ..self }
    }

    async fn open(account: Account, topology: Result<Topology, StoreError>) -> Result<Self, StoreError> {
        let topology = topology.map_err(|error| account.explain(error))?;
        let database = topology.database().await.map_err(|failure| account.explain(failure.into()))?;
        let (layout, (warnings, has_rights)) = (Layout::new("mrtr:", topology.is_cluster()).into(), Default::default());
        let store = Self { topology: topology.into(), warnings, database, account: account.into(), layout, has_rights };
        match store.check_rights().await {
            // A user who sets another prefix needs no right to this one.
            Ok(()) | Err(Refusal::OfThePrefix(_)) => Ok(store),
            Err(Refusal::Other(error)) => Err(error),
        }
    }

    async fn check_rights(&self) -> Result<(), Refusal> {
        let check = async || {
            if self.topology.is_cluster() {
                self.layout.check_for_cluster().map_err(Refusal::Other)?;
            }
            let reports = self.account.check(&self.topology, &self.layout).await?;
            self.warnings.check(&self.topology, &reports).await;
            Ok(())
        };
        self.has_rights.get_or_try_init(check).await.copied()
    }

    /// Redis does not undo a script that meets a denial midway, so nothing is sent until this has passed.
    pub(crate) async fn require_rights(&self) -> Result<(), StoreError> {
        if self.has_rights.initialized() { Ok(()) } else { Ok(self.check_rights().boxed().await?) }
    }

    /// Redis's channels belong to no database, so the name has to keep the databases apart.
    fn channel(&self, name: &str) -> String {
        match self.database {
            0 => [&self.layout.prefix, name].concat(),
            database => format!("{}db{database}:{name}", self.layout.prefix),
        }
    }

    fn warn_if_no_epoch(&self, now: Moment) {
        if now.epoch().is_none() {
            self.warnings.no_epoch();
        }
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("prefix", &self.layout.prefix).finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        self.require_rights().await?;
        let record = operations::read(&self.topology, &self.layout.place(key), from).await;
        record.inspect(|record| self.warn_if_no_epoch(record.now()))
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        write.check_groups(key)?;
        self.require_rights().await?;
        #[cfg(feature = "redis-cluster")]
        let write = match self.layout.groups.is_empty() || write.limits().is_empty() {
            true => write,
            false => &cluster::groups::with_local_limits(&self.topology, &self.layout.groups, key, write).boxed().await,
        };
        let written = operations::write(&self.topology, (key, &self.layout.place(key)), write).await;
        written.inspect(|(_, now)| self.warn_if_no_epoch(*now))
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        self.require_rights().await?;
        #[cfg(feature = "redis-cluster")]
        if !self.layout.groups.is_empty() {
            return cluster::groups::find(&self.topology, &self.layout.groups, search).await;
        }
        operations::find(&self.topology, &self.layout.whole, search).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.require_rights().await?;
        self.topology.list(&Scan { layout: &self.layout, prefix }, cursor).await
    }
}

#[async_trait]
impl Bus for RedisStore {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        let channel = self.channel(channel);
        Ok(self.topology.publish(&channel, &message, &channel).await?)
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        let probe = self.channel(&format!("probe:{}", uuid::Uuid::new_v4().simple()));
        Ok(subscriber::subscribe(self.topology.clone(), self.channel(channel), probe).await?)
    }
}
