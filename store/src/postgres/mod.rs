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
///
/// # URLs
///
/// Percent-encode special characters. For a Unix socket, write `postgres://user@/database?host=/run/postgresql`. Given
/// several hosts, the store uses the first that takes writes, and tries the next as well if one has not answered in
/// 300 ms.
///
/// | Parameters | Notes |
/// |---|---|
/// | `host`, `hostaddr`, `port`, `user`, `password`, `dbname`, `options`, `application_name` | As in libpq. There is no default host |
/// | `sslmode`, `sslrootcert`, `sslcert`, `sslkey`, `sslnegotiation`, `channel_binding` | See TLS |
/// | `keepalives`, `keepalives_idle`, `keepalives_interval`, `keepalives_count`, `tcp_user_timeout` | As in libpq |
/// | `connect_timeout` | In seconds, for all hosts together. The default is 15 at start-up, and 1.5 for later connections |
/// | `target_session_attrs` | `any`, `primary` or `read-write`. All three mean `read-write` |
/// | `gssencmode` | `disable` or `prefer`. GSSAPI is not used |
/// | `pool_max_conns` | The size of the pool, 8 unless given. A subscription has one more connection |
///
/// Any other parameter is an error that names it. libpq's variables, such as `PGPASSWORD` and `PGSSLMODE`, fill in what
/// the URL leaves out. A variable that asks for an unsupported protection, such as `PGREQUIREAUTH`, is an error too.
/// `~/.pgpass` and service files are not read.
///
/// # TLS
///
/// | `sslmode` | Encrypts | Checks the chain | Checks the name |
/// |---|---|---|---|
/// | `disable` | No | No | No |
/// | `prefer` (the default), `allow` | If the server offers to | If there are roots | No |
/// | `require` | Yes | If there are roots | No |
/// | `verify-ca` | Yes | Yes | No |
/// | `verify-full` | Yes | Yes | Yes |
///
/// The roots are those in the PEM file `sslrootcert`, or else in `~/.postgresql/root.crt`. `sslrootcert=system` takes
/// the system's, and needs `verify-full`. A client's certificate and unencrypted key are `sslcert` and `sslkey`. The
/// key's file must have mode 600, or 640 if it is root's. A failed handshake is an error even under `prefer`.
///
/// # Writes and faults
///
/// Each operation is one round trip, and up to 32 reads or writes that come together share a statement. If Postgres
/// refuses that, each is tried alone. A write is acknowledged only after its commit is on the disk: for that
/// transaction, `synchronous_commit = off` is raised to `on`, and any other value is kept. Writes run at
/// `READ COMMITTED` whatever the default. A standby or a read-only server is never read.
/// Connecting warns of `fsync = off`.
///
/// | Fault | Behaviour |
/// |---|---|
/// | No reply begins in 1.5 seconds, plus 2 for each megabyte sent | The outcome is uncertain. That connection and all idle ones are replaced, and the engine tries again |
/// | A record or a limit stays locked for a second | The write is refused, and the engine tries again. Those that shared its statement wait that second |
/// | A replica is cut off in the middle of a write | Postgres ends its transaction after 2 seconds |
/// | A full disk, where Postgres survives it | `StoreError::full` |
///
/// A label's total is kept in `mrtr_counts`, in as many rows as it has writers at once. So nothing counts a label's
/// records, and writers do not wait for each other's commits. Only writes with a limit on the same label take turns, by
/// an advisory lock that ends with the transaction.
///
/// An upgrade rewrites no table, and so keeps the epoch. It locks `mrtr_logs` while it reads that table once, and waits
/// up to 10 seconds for the lock. Roles that could write logs are given the rights to what is new.
///
/// # Poolers
///
/// The store uses no named prepared statements and keeps no state in a session, so it works behind PgBouncer in
/// transaction mode with no setting. Statement mode does not work. A subscriber tries `LISTEN` on a private channel
/// first, and if it hears nothing, it polls every 100 ms instead. Replicas with and without a pooler hear each other.
/// PgBouncer can refuse `options` in a URL, so set `search_path` on the role.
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
