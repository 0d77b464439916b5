//! Records and messages as rows in Postgres.

mod batch;
mod bus;
mod dial;
mod doorbell;
mod failure;
mod pool;
mod records;
mod schema;
mod settings;
mod sweeper;
mod tls;
mod url;
mod verifier;

use std::{
    env, fmt,
    path::PathBuf,
    sync::{Arc, Once},
};

use tokio::task::{AbortHandle, spawn_blocking};

use self::{
    batch::Batcher,
    pool::Pool,
    records::{Reading, Writing},
    settings::Settings,
    url::Parameters,
};
use crate::{
    Bus, Bytes, Found, Keys, Moment, Record, Search, Store, StoreError, Subscription, Write, WriteOutcome, async_trait,
    numbers, sorted,
};

/// A store and bus on Postgres 12 or later, over a pool of connections that renews itself.
///
/// A write is durable before it is acknowledged. The epoch changes when a standby is promoted or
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
    reads: Batcher<Reading>,
    writes: Batcher<Writing>,
    warning_of_no_epoch: Once,
    sweeper: AbortHandle,
}

impl Drop for Database {
    fn drop(&mut self) {
        self.sweeper.abort();
    }
}

impl PostgresStore {
    /// Connects to `postgres://[user[:password]@]host[:port][,host…][/database][?name=value&…]`,
    /// and creates the tables or brings them up to date.
    ///
    /// `sslmode`, `sslrootcert` and the `PG…` environment variables mean what they do to libpq. A
    /// parameter that is not supported is an error.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        let parameters = Parameters::parse(url.as_ref(), |name| env::var(name).ok())?;
        let home = if cfg!(windows) { env::var_os("APPDATA").map(PathBuf::from) } else { env::home_dir() };
        let settings = spawn_blocking(move || Settings::new(parameters, home.as_deref()));
        let pool = Pool::open(settings.await.map_err(StoreError::refused)??).await?;
        schema::prepare(&pool).await?;
        let sweeper = tokio::spawn(sweeper::sweep_for_ever(pool.clone())).abort_handle();
        let (reads, writes) = (Batcher::new(pool.clone()), Batcher::new(pool.clone()));
        let store = Self(Arc::new(Database { pool, reads, writes, warning_of_no_epoch: Once::new(), sweeper }));
        // This brings any warning of a missing epoch to the start.
        store.read("", u64::MAX).await?;
        Ok(store)
    }

    /// The right to read the epoch can be revoked at any time.
    fn warn_if_no_epoch(&self, now: Moment) {
        if now.epoch().is_none() {
            self.0.warning_of_no_epoch.call_once(|| {
                tracing::warn!(
                    "cannot read Postgres's epoch, so a failover that loses a claim can let a tool run twice; \
                     allow pg_control_system, pg_current_wal_lsn and pg_walfile_name"
                );
            });
        }
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let record = self.0.reads.run(Reading { key: records::stored(key), from }).await;
        record.inspect(|record| self.warn_if_no_epoch(record.now()))
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        write.check_groups(key)?;
        let writing = Writing { key: records::stored(key), write: write.clone(), nonce: numbers::new_nonce() };
        self.0.writes.run(writing).await.inspect(|(_, now)| self.warn_if_no_epoch(*now))
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        Ok(records::find(&self.0.pool, search).await?)
    }

    /// A key of more than 1,024 bytes is stored as its digest, and so is not listed.
    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        Ok(sorted::page(prefix, records::keys_from(&self.0.pool, sorted::start(prefix, cursor)?).await?))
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
