//! Choosing a store by its URL.

#[cfg(any(feature = "redis-sentinel", feature = "redis-cluster"))]
mod redis;

use std::{fmt::Debug, sync::Arc};

use crate::{
    Bus, Bytes, Found, Keys, MemoryStore, Moment, Record, Search, Store, StoreError, Subscription, Write, WriteOutcome,
    async_trait,
};

const FORMS: &str = "write memory, sqlite://PATH, postgres://…, redis://…, rediss://…, redis+unix://…, \
    redis+sentinel://… or redis+cluster://…";

/// Opens the store that a setting names.
///
/// | URL | Feature |
/// |---|---|
/// | `memory` | |
/// | `sqlite:///absolute/calls.db`, `sqlite:relative.db` | `sqlite` |
/// | `postgres://…`, `postgresql://…` | `postgres` |
/// | `redis://…`, `redis+unix:///path`, `unix:///path` | `redis` |
/// | `redis+sentinel://[user:password@]host:port,host:port/service[/db]` | `redis-sentinel` |
/// | `redis+cluster://[user:password@]host:port,host:port` | `redis-cluster` |
/// | `rediss://…`, `rediss+sentinel://…`, `rediss+cluster://…` | `redis-tls` as well |
///
/// `valkey` can stand for `redis`. No error quotes a password.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), mrtr_store::StoreError> {
/// # use mrtr_store::open;
/// let store = open(std::env::var("SHOP_STORE").unwrap_or("memory".into())).await?;
/// # Ok(()) }
/// ```
pub async fn open(url: impl AsRef<str>) -> Result<AnyStore, StoreError> {
    let url = url.as_ref().trim();
    let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
    let scheme = scheme.to_ascii_lowercase();
    let kind = scheme.strip_prefix("valkey").map_or(scheme.clone(), |end| format!("redis{end}"));
    let features: &[_] = match &*kind {
        "memory" if matches!(rest, "" | "//") => return Ok(AnyStore(Arc::new(MemoryStore::new()))),
        "memory" => return Err(StoreError::lasting("the memory store takes no address or parameters; write memory")),
        "sqlite" => &[SQLITE],
        "postgres" | "postgresql" => &[POSTGRES],
        "redis" | "redis+unix" | "unix" => &[REDIS],
        "rediss" => &[TLS],
        "redis+sentinel" => &[SENTINEL],
        "rediss+sentinel" => &[SENTINEL, TLS],
        "redis+cluster" => &[CLUSTER],
        "rediss+cluster" => &[CLUSTER, TLS],
        _ => return Err(unknown(&scheme, rest)),
    };
    if let Some((feature, _)) = features.iter().find(|(_, is_on)| !is_on) {
        let text = format!("a {scheme}: store needs mrtr's feature `{feature}`, which this program was built without");
        return Err(StoreError::lasting(text));
    }
    match features[0] {
        #[cfg(feature = "sqlite")]
        SQLITE => Ok(AnyStore(Arc::new(crate::SqliteStore::open(sqlite_path(rest)?).await?))),
        #[cfg(feature = "postgres")]
        POSTGRES => Ok(AnyStore(Arc::new(crate::PostgresStore::connect(url).await?))),
        #[cfg(feature = "redis")]
        REDIS | TLS => on_redis(crate::RedisStore::connect(format!("{kind}:{rest}")).await?).await,
        #[cfg(feature = "redis-sentinel")]
        SENTINEL => on_redis(redis::sentinel(&kind, rest).await?).await,
        #[cfg(feature = "redis-cluster")]
        CLUSTER => on_redis(redis::cluster(&kind, rest).await?).await,
        _ => Err(unknown(&scheme, rest)),
    }
}

/// No other prefix can follow, so the rights to this one must be there now.
#[cfg(feature = "redis")]
async fn on_redis(store: crate::RedisStore) -> Result<AnyStore, StoreError> {
    store.require_rights().await?;
    Ok(AnyStore(Arc::new(store)))
}

/// A feature's name, and whether it is on.
type Feature = (&'static str, bool);

const SQLITE: Feature = ("sqlite", cfg!(feature = "sqlite"));
const POSTGRES: Feature = ("postgres", cfg!(feature = "postgres"));
const REDIS: Feature = ("redis", cfg!(feature = "redis"));
const TLS: Feature = ("redis-tls", cfg!(feature = "redis-tls"));
const SENTINEL: Feature = ("redis-sentinel", cfg!(feature = "redis-sentinel"));
const CLUSTER: Feature = ("redis-cluster", cfg!(feature = "redis-cluster"));

/// Text that is not plainly a scheme could be a password, so it is not quoted.
fn unknown(scheme: &str, rest: &str) -> StoreError {
    let is_scheme = !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    StoreError::lasting(match is_scheme && rest.starts_with("//") {
        true => format!("no store has the scheme `{scheme}`; {FORMS}"),
        false => format!("the store's URL has no scheme; {FORMS}"),
    })
}

#[cfg(feature = "sqlite")]
fn sqlite_path(rest: &str) -> Result<String, StoreError> {
    // Other libraries take options here. They must not end up in the name of a new, empty store.
    if rest.contains('?') {
        return Err(StoreError::lasting("a sqlite: URL takes no parameters; write a `?` in a file's name as %3F"));
    }
    let path = percent_encoding::percent_decode_str(rest.strip_prefix("//").unwrap_or(rest)).decode_utf8();
    path.map(String::from).map_err(|_| StoreError::lasting("the path of a sqlite: URL must decode to UTF-8"))
}

trait Backend: Store + Bus + Debug {}

impl<T: Store + Bus + Debug> Backend for T {}

/// Whichever store and bus [`open`] gave. Clones share it.
#[derive(Clone, Debug)]
pub struct AnyStore(Arc<dyn Backend>);

#[async_trait]
impl Store for AnyStore {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        self.0.as_ref().read(key, from).await
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        self.0.as_ref().write(key, write).await
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        self.0.as_ref().find(search).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.0.as_ref().list(prefix, cursor).await
    }
}

#[async_trait]
impl Bus for AnyStore {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        self.0.as_ref().publish(channel, message).await
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        self.0.as_ref().subscribe(channel).await
    }
}
