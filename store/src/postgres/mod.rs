//! Logs and messages as rows in Postgres.

mod bus;
mod dial;
mod doorbell;
mod epoch;
mod failure;
mod logs;
mod pool;
mod schema;
mod settings;
mod sweeper;
mod tls;
mod url;
mod verifier;

use std::{env, fmt, path::PathBuf, sync::Arc, time::Duration};

use tokio::task::{AbortHandle, spawn_blocking};

use self::{failure::Failure, pool::Pool, settings::Settings, url::Parameters};
use crate::{Append, Bus, Bytes, Epoch, Keys, Store, StoreError, Subscription, async_trait, sorted};

/// A store and bus on Postgres 12 or later, over a pool of connections that renews itself.
///
/// An append is durable before it is acknowledged. The epoch changes when a standby is promoted or
/// a dump is restored, and not when the server restarts. Clones share the pool.
///
/// ```no_run
/// # use mrtr_store::{PostgresStore, StoreError};
/// # async fn example() -> Result<(), StoreError> {
/// let store = PostgresStore::connect("postgres://user:password@localhost/shop").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore(Arc<Database>);

struct Database {
    pool: Pool,
    epoch: epoch::Source,
    sweeper: AbortHandle,
}

impl Drop for Database {
    fn drop(&mut self) {
        self.sweeper.abort();
    }
}

impl PostgresStore {
    /// Connects to `postgres://[user[:password]@]host[:port][,host…][/database][?name=value&…]`,
    /// and creates the tables if they are absent.
    ///
    /// `sslmode`, `sslrootcert` and the `PG…` environment variables mean what they do to libpq. A
    /// parameter that is not supported is an error.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        let parameters = Parameters::parse(url.as_ref(), |name| env::var(name).ok())?;
        let home = if cfg!(windows) { env::var_os("APPDATA").map(PathBuf::from) } else { env::home_dir() };
        let settings = spawn_blocking(move || Settings::new(parameters, home.as_deref()));
        let pool = Pool::open(settings.await.map_err(StoreError::refused)??).await?;
        schema::prepare(&pool).await?;
        let epoch = epoch::Source::find(&pool).await?;
        let sweeper = tokio::spawn(sweeper::sweep_for_ever(pool.clone())).abort_handle();
        Ok(Self(Arc::new(Database { pool, epoch, sweeper })))
    }

    /// Passes on the result of a statement that read the epoch. After a failure it first checks whether the epoch may
    /// still be read.
    async fn minding_the_epoch<T>(&self, result: Result<T, Failure>) -> Result<T, StoreError> {
        if let Err(failure) = &result {
            self.0.epoch.reconsider(&self.0.pool, failure).await;
        }
        Ok(result?)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        Ok(logs::read(&self.0.pool, epoch::NONE, key, from).await?.0)
    }

    async fn append(
        &self,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        Ok(logs::append(&self.0.pool, None, key, expected_len, entries, ttl).await?)
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        Ok(logs::remove(&self.0.pool, key).await?)
    }

    async fn read_with_epoch(&self, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        self.minding_the_epoch(logs::read(&self.0.pool, self.0.epoch.expression(), key, from).await).await
    }

    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let condition = Some((epoch, self.0.epoch.expression()));
        self.minding_the_epoch(logs::append(&self.0.pool, condition, key, expected_len, entries, ttl).await).await
    }

    /// A key of more than 1,024 bytes is stored as its digest, and so is not listed.
    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        Ok(sorted::page(prefix, logs::keys_from(&self.0.pool, sorted::start(prefix, cursor)?).await?))
    }

    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        Ok(logs::time_left(&self.0.pool, key).await?)
    }
}

#[async_trait]
impl Bus for PostgresStore {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        Ok(bus::publish(&self.0.pool, channel, message).await?)
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        Ok(bus::subscribe(self.0.pool.clone(), channel).await?)
    }
}
