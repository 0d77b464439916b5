//! The application's own SQLite database, in which a step's key is committed together with its effect.

use std::{path::PathBuf, time::Duration};

use mrtr::Result;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};
use serde::{Serialize, de::DeserializeOwned};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS accounts (name TEXT PRIMARY KEY, cents INTEGER NOT NULL);
    INSERT OR IGNORE INTO accounts VALUES ('ada', 1000), ('bob', 1000);
    CREATE TABLE IF NOT EXISTS steps (
        key TEXT PRIMARY KEY,
        result TEXT NOT NULL,
        committed_at INTEGER NOT NULL DEFAULT (unixepoch())
    );
    CREATE INDEX IF NOT EXISTS steps_by_age ON steps (committed_at);
";

/// The 30 days for which mrtr keeps an unfinished call after its last change, and a day for the call itself.
const KEY_SECONDS: u32 = 31 * 24 * 60 * 60;

#[derive(Clone)]
pub struct Database {
    path: PathBuf,
}

impl Database {
    pub fn open(path: PathBuf) -> Result<Self> {
        let database = Self { path };
        database.connect()?.execute_batch(SCHEMA)?;
        Ok(database)
    }

    pub fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.path)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        Ok(connection)
    }

    /// Commits `effect` with its result, unless that has been done under this key. Then it gives the earlier result.
    pub async fn once<T: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        key: &str,
        effect: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (database, key) = (self.clone(), key.to_owned());
        // SQLite blocks, and a round that cannot send its heartbeat looks interrupted.
        tokio::task::spawn_blocking(move || {
            let mut connection = database.connect()?;
            // The write lock comes before the look-up: a replica that had only stalled may be in the same step.
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let earlier = transaction.query_row("SELECT result FROM steps WHERE key = ?1", [&key], |row| row.get(0));
            if let Some::<String>(json) = earlier.optional()? {
                return Ok(serde_json::from_str(&json)?);
            }
            let result = effect(&transaction)?;
            let json = serde_json::to_string(&result)?;
            transaction.execute("INSERT INTO steps (key, result) VALUES (?1, ?2)", [key, json])?;
            transaction.execute("DELETE FROM steps WHERE committed_at < unixepoch() - ?1", [KEY_SECONDS])?;
            transaction.commit()?;
            Ok(result)
        })
        .await?
    }
}
