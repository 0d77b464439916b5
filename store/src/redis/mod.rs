//! Logs as Redis lists, and the bus as Redis pub/sub.
//!
//! A command goes from a [`scripts`] entry through the [`topology`], which picks a [`node`]. That sends
//! it in a [`batch`] if it is small and as a [`transfer`] if it is large.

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
mod node;
mod request;
mod scan;
mod scripts;
#[cfg(feature = "redis-sentinel")]
mod sentinel;
mod settings;
mod subscriber;
#[cfg(feature = "redis-tls")]
mod tls;
mod topology;
mod transfer;
mod url;

use std::{fmt, sync::Arc, time::Duration};

use redis::Value;

pub use self::connector::RedisConnector;
use self::{
    credentials::Credentials,
    failure::Failure,
    request::{LARGE, Request, parse},
    scan::Scan,
    settings::Warnings,
    topology::Topology,
};
use crate::{Append, Bus, Bytes, Epoch, Keys, Store, StoreError, Subscription, async_trait};

/// The longest time to live, about a thousand years. Redis would reject a far longer one only after the script's push,
/// which would leave half an append.
const LONGEST_TTL_MS: u128 = 1 << 45;

/// About what the protocol adds to each entry.
const FRAMING: usize = 8;

/// A store and bus on Redis or Valkey, over connections that it makes and replaces by itself.
///
/// Its [`Epoch`] is the server's replication id, which changes at each restart and failover. Connecting
/// fails if Redis cannot be reached, and warns of settings that can lose a call.
///
/// ```no_run
/// # use mrtr_store::{RedisStore, StoreError};
/// # async fn example() -> Result<(), StoreError> {
/// let store = RedisStore::connect("redis://user:password@localhost:6379").await?.prefix("shop:");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore {
    topology: Arc<Topology>,
    warnings: Arc<Warnings>,
    database: i64,
    prefix: Arc<str>,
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

    /// Sets what every key and channel starts with. The default is `mrtr:`.
    #[must_use]
    pub fn prefix(mut self, prefix: impl AsRef<str>) -> Self {
        self.prefix = prefix.as_ref().into();
        self
    }

    async fn open(topology: Topology) -> Result<Self, StoreError> {
        let (database, warnings) = (topology.database().await?, Arc::new(Warnings::default()));
        warnings.check(&topology).await;
        Ok(Self { topology: Arc::new(topology), warnings, database, prefix: "mrtr:".into() })
    }

    fn key(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    /// Redis's channels belong to no database, so the name has to keep the databases apart.
    fn channel(&self, name: &str) -> String {
        match self.database {
            0 => self.key(name),
            database => format!("{}db{database}:{name}", self.prefix),
        }
    }

    /// Returns the entries, and the epoch as the scripts spell it.
    ///
    /// A reply's size is not known beforehand. So the script answers a large one with only its size, and
    /// the whole read is made again as a transfer.
    async fn read_log(&self, key: &str, from: u64, with_epoch: bool) -> Result<(Vec<Bytes>, String), Failure> {
        // Redis takes a signed index.
        let (key, from) = (self.key(key), i64::try_from(from).unwrap_or(i64::MAX));
        let (mut size, mut most) = (0, LARGE);
        loop {
            let reply = self.topology.run(&scripts::READ, &key, size, |command| {
                command.arg(from).arg(most).arg(with_epoch);
            });
            match parse(reply.await?)? {
                (epoch, 0, entries) => return Ok((entries, epoch)),
                (_, too_large, _) => (size, most) = (too_large, 0),
            }
        }
    }

    async fn append_log(
        &self,
        epoch: Option<Epoch>,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, Failure> {
        let (key, epoch) = (self.key(key), epoch.map(|epoch| format!("{:032x}", epoch.get())).unwrap_or_default());
        let ttl_ms = ttl.map_or(0, |ttl| ttl.as_millis().clamp(1, LONGEST_TTL_MS) as u64);
        let size = entries.iter().map(|entry| entry.len() + FRAMING).sum();
        let reply = self.topology.run(&scripts::APPEND, &key, size, |command| {
            command.arg(&epoch).arg(expected_len).arg(ttl_ms);
            for entry in entries {
                command.arg(&entry[..]);
            }
        });
        Ok(match reply.await? {
            Value::Int(1) => Append::Written,
            Value::Int(0) => Append::Conflict,
            current => Append::OtherEpoch(self.epoch(&parse::<String>(current)?)),
        })
    }

    fn epoch(&self, digits: &str) -> Option<Epoch> {
        let epoch = u128::from_str_radix(digits, 16).ok().map(Epoch::new);
        if epoch.is_none() {
            self.warnings.no_epoch();
        }
        epoch
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        Ok(self.read_log(key, from, false).await?.0)
    }

    async fn append(
        &self,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        Ok(self.append_log(None, key, expected_len, entries, ttl).await?)
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        let key = self.key(key);
        self.topology.send(&key, Request::new(redis::cmd("DEL").arg(&key).take())).await?;
        Ok(())
    }

    async fn read_with_epoch(&self, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        let (entries, epoch) = self.read_log(key, from, true).await?;
        Ok((entries, self.epoch(&epoch)))
    }

    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        Ok(self.append_log(Some(epoch), key, expected_len, entries, ttl).await?)
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.topology.list(&Scan { store_prefix: &self.prefix, prefix }, cursor).await
    }

    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        let left: i64 = parse(self.topology.run(&scripts::TIME_LEFT, &self.key(key), 0, |_| ()).await?)?;
        Ok(u64::try_from(left).ok().map(Duration::from_millis))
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
