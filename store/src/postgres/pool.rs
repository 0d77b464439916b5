//! Running one statement on a pooled connection, in one round trip.
//!
//! Nothing here depends on a session: statements are unnamed, and settings last for a transaction.
//! So a transaction pooler may give each operation another server connection.

use std::{pin::pin, sync::Arc, time::Duration};

use deadpool_postgres::{Manager, ManagerConfig, Object, PoolError, Runtime, Timeouts};
use futures::{TryStreamExt, future::join3};
use tokio::time::timeout;
use tokio_postgres::{
    Client, Config, Error, Row,
    types::{ToSql, Type},
};

use super::{
    dial::Dialer,
    failure::{Failure, describe, in_time},
    settings::Settings,
};
use crate::StoreError;

/// How long connecting, or a reply, may take. Two of these fit in the engine's patience, so a
/// connection that went silent is replaced within one request.
pub const TIMEOUT: Duration = Duration::from_millis(1500);
/// For work that no request waits for, such as starting up, which may have to wake the server.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(15);
/// A large write gets extra time, as if the link carried this many bytes a second.
const SLOWEST_LINK: f64 = 500_000.0;

/// The start of every transaction that writes.
///
/// - Under a stricter isolation level, the loser of a race would get an error and not a conflict.
/// - Every value of `synchronous_commit` but `off` waits for the local disk, and is kept. It is set
///   even then, so that a reload of the server's settings cannot change it before the commit.
/// - A client that is cut off before its `COMMIT` arrives must not keep a record locked.
/// - A statement that waits for a lock fails before we give up on it, so such waits do not pile up.
/// - A session keeps its plans for functions and the foreign key. One that was made while the tables were
///   nearly empty would scan them whole all through a burst. Ruling that out inflates the estimated cost
///   of the sweep, which would then be compiled each time.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true);
    SET LOCAL idle_in_transaction_session_timeout = '2s';
    SET LOCAL lock_timeout = '1s';
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off";

/// A statement that owns its parameters, so that it can outlive the caller's future.
pub struct Statement {
    sql: String,
    parameters: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
    patience: Duration,
}

impl Statement {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), parameters: Vec::new(), patience: TIMEOUT }
    }

    /// Gives the next of `$1`, `$2` and so on.
    pub fn bind(mut self, kind: Type, value: impl ToSql + Send + Sync + 'static) -> Self {
        self.parameters.push((Box::new(value), kind));
        self
    }

    /// Allows for the time that it takes to send this many bytes.
    pub fn carrying(self, bytes: usize) -> Self {
        Self { patience: self.patience + Duration::from_secs_f64(bytes as f64 / SLOWEST_LINK), ..self }
    }

    pub fn unhurried(self) -> Self {
        Self { patience: LONG_TIMEOUT, ..self }
    }

    async fn send(&self, client: &Client) -> Result<tokio_postgres::RowStream, Error> {
        let parameters = self.parameters.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone()));
        client.query_typed_raw(&self.sql, parameters.collect::<Vec<_>>()).await
    }
}

#[derive(Clone)]
pub struct Pool {
    connections: deadpool_postgres::Pool,
    pub settings: Arc<Settings>,
}

impl Pool {
    /// Makes the first connection, which stays in the pool.
    pub async fn open(settings: Settings) -> Result<Self, StoreError> {
        let settings = Arc::new(settings);
        let manager = Manager::from_connect(Config::new(), Dialer(settings.clone()), ManagerConfig::default());
        let builder = deadpool_postgres::Pool::builder(manager).max_size(settings.pool_size).runtime(Runtime::Tokio1);
        let pool = Self { connections: builder.build().map_err(StoreError::lasting)?, settings };
        drop(pool.connection(LONG_TIMEOUT).await?);
        Ok(pool)
    }

    async fn connection(&self, usual_limit: Duration) -> Result<Object, Failure> {
        let limit = self.settings.connect_timeout.unwrap_or(usual_limit);
        let timeouts = Timeouts { create: Some(limit), ..Timeouts::new() };
        // Boxed, because a TLS handshake's future is large and would be part of every operation's.
        Box::pin(self.connections.timeout_get(&timeouts)).await.map_err(|error| match error {
            PoolError::Backend(error) => Failure::Connect(describe(&error)),
            PoolError::Timeout(_) => Failure::Connect(format!("no answer in {limit:?}")),
            error => Failure::Connect(error.to_string()),
        })
    }

    /// Runs a query whose first column is `current_setting('transaction_read_only')::boolean`, and
    /// fails if that is true. It is fixed as a transaction starts, so unlike `pg_is_in_recovery()`
    /// it also gives away a snapshot that was taken just before a promotion.
    ///
    /// One statement sees one snapshot, so the isolation level makes no difference.
    pub async fn read(&self, statement: Statement) -> Result<Vec<Row>, Failure> {
        self.run(|client| async move {
            let (mut stream, mut rows) =
                (pin!(in_time(statement.patience, statement.send(&client)).await?), Vec::new());
            // The reply has begun, so the connection is alive, and a row can be large.
            while let Some(row) = in_time(LONG_TIMEOUT, stream.try_next()).await? {
                if row.try_get(0)? {
                    return Err(Failure::ReadOnly);
                }
                rows.push(row);
            }
            Ok(rows)
        })
        .await
    }

    /// Runs a statement in a transaction of its own, and returns once that is durable.
    pub async fn write(&self, statement: Statement) -> Result<Vec<Row>, Failure> {
        self.run(|client| async move {
            transaction(&client, statement.patience, async { statement.send(&client).await?.try_collect().await }).await
        })
        .await
    }

    /// As `write`, for several statements with no parameters.
    pub async fn write_script(&self, script: String) -> Result<(), Failure> {
        self.run(|client| async move { transaction(&client, LONG_TIMEOUT, client.batch_execute(&script)).await }).await
    }

    /// Runs `work` in a spawned task, which holds the connection until the work ends. So a dropped caller neither
    /// returns a busy connection to the pool nor makes it discard a good one.
    async fn run<T, F>(&self, work: impl FnOnce(Arc<Object>) -> F) -> Result<T, Failure>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let (connection, connections) = (Arc::new(self.connection(TIMEOUT).await?), self.connections.clone());
        let work = work(connection.clone());
        let task = tokio::spawn(async move {
            let result = work.await;
            if result.as_ref().is_err_and(Failure::spoils_the_connection) {
                // The idle connections are dropped too. They lead to the same server, and each would otherwise cost a
                // failed try.
                connections.retain(|_, _| false);
                drop(Arc::into_inner(connection).map(Object::take));
            }
            result
        });
        task.await.unwrap_or(Err(Failure::Stopped))
    }
}

/// Sends `BEGIN`, the statement and `COMMIT` without waiting between them: tokio-postgres queues
/// each request when it is first polled, and `join3` polls in order. After an error in the
/// statement, the `COMMIT` rolls back.
async fn transaction<T>(
    client: &Client,
    patience: Duration,
    statement: impl Future<Output = Result<T, Error>>,
) -> Result<T, Failure> {
    let replies = join3(client.batch_execute(BEGIN), statement, client.batch_execute("COMMIT"));
    match timeout(patience, replies).await.map_err(|_| Failure::Silence(patience))? {
        (Ok(()), Ok(value), Ok(())) => Ok(value),
        (Ok(()), Err(error), Ok(())) => Err(Failure::Statement(error)),
        (Err(error), _, _) | (_, Err(error), Err(_)) | (_, _, Err(error)) => Err(Failure::Transaction(error)),
    }
}
