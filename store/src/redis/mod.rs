//! Logs as Redis lists, and the bus as Redis pub/sub.

mod batch;
mod connection;
#[cfg(feature = "redis-1")]
pub mod glue;
mod settings;
mod subscriber;
mod topology;

use std::{
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use redis::{Cmd, FromRedisValue, Script};

use self::{
    connection::{Connection, Failure},
    topology::Topology,
};
use crate::{Append, Bus, Bytes, Store, StoreError, Subscription, async_trait};

/// `LTRIM 0 -1` changes nothing, but it is a write: a demoted primary refuses it, and so cannot
/// serve a stale log.
const READ: &str = "redis.call('LTRIM', KEYS[1], 0, -1)
return redis.call('LRANGE', KEYS[1], ARGV[1], -1)";

/// Lua's `unpack` is limited to a few thousand values, hence the batches.
const APPEND: &str = "if redis.call('LLEN', KEYS[1]) ~= tonumber(ARGV[1]) then return 0 end
for i = 3, #ARGV, 1000 do redis.call('RPUSH', KEYS[1], unpack(ARGV, i, math.min(i + 999, #ARGV))) end
if ARGV[2] == '0' then redis.call('PERSIST', KEYS[1]) else redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return 1";

/// A script that failed after its push would leave half an append, so Redis never sees an expiry
/// that it would reject. This is about a thousand years.
const LONGEST_TTL_MS: u128 = 1 << 45;

static READ_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(READ));
static APPEND_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(APPEND));

/// A store and bus on Redis or Valkey, over one multiplexed connection that reconnects.
///
/// Connecting fails if Redis cannot be reached, and warns of settings that can lose a claim.
///
/// ```no_run
/// # use mrtr_store::{RedisStore, StoreError};
/// # async fn example() -> Result<(), StoreError> {
/// let store = RedisStore::connect("redis://user:password@localhost:6379").await?.prefix("shop:");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore {
    connection: Arc<Connection>,
    prefix: Arc<str>,
}

impl RedisStore {
    /// Connects to one server: `redis://[user][:password]@host[:port][/db]`, or `rediss://` with
    /// the feature `redis-tls`.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        Self::open(Topology::standalone(url.as_ref())?).await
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
        Self::open(Topology::sentinel(sentinels, primary.as_ref())?).await
    }

    /// Connects to a cluster through any of its `nodes`.
    #[cfg(feature = "redis-cluster")]
    pub async fn connect_cluster(nodes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, StoreError> {
        Self::open(Topology::cluster(nodes)?).await
    }

    /// Sets what every key and channel starts with. The default is `mrtr:`.
    #[must_use]
    pub fn prefix(mut self, prefix: impl AsRef<str>) -> Self {
        self.prefix = prefix.as_ref().into();
        self
    }

    async fn open(topology: Topology) -> Result<Self, StoreError> {
        let connection = Connection::open(topology).await?;
        settings::warn_of_losses(&connection).await;
        Ok(Self { connection, prefix: "mrtr:".into() })
    }

    fn prefixed(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    /// Runs a script on one key. `EVAL` also caches it, on exactly the node that lacked it.
    async fn eval<T: FromRedisValue>(
        &self,
        (script, source): (&Script, &str),
        key: &str,
        arguments: impl Fn(&mut Cmd),
    ) -> Result<T, Failure> {
        let command = |verb, script| {
            let mut command = Cmd::with_capacity(8, 512);
            arguments(command.arg(verb).arg(script).arg(1).arg(self.prefixed(key)));
            command
        };
        match self.connection.send(command("EVALSHA", script.get_hash())).await {
            Err(failure) if failure.code() == Some("NOSCRIPT") => self.connection.send(command("EVAL", source)).await,
            reply => reply,
        }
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
        let entries = self.eval((&READ_SCRIPT, READ), key, |command| {
            command.arg(from);
        });
        Ok(entries.await?)
    }

    async fn append(
        &self,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let ttl_ms = ttl.map_or(0, |ttl| ttl.as_millis().clamp(1, LONGEST_TTL_MS) as u64);
        let written = self.eval((&APPEND_SCRIPT, APPEND), key, |command| {
            command.arg(expected_len).arg(ttl_ms);
            for entry in entries {
                command.arg(&entry[..]);
            }
        });
        Ok(if written.await? { Append::Written } else { Append::Conflict })
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        Ok(self.connection.send(redis::cmd("DEL").arg(self.prefixed(key)).take()).await?)
    }
}

#[async_trait]
impl Bus for RedisStore {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        let command = redis::cmd("PUBLISH").arg(self.prefixed(channel)).arg(&message[..]).take();
        Ok(self.connection.send(command).await?)
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        let probe = self.prefixed(&format!("probe:{}", uuid::Uuid::new_v4().simple()));
        Ok(subscriber::subscribe(self.connection.clone(), self.prefixed(channel), probe).await?)
    }
}
