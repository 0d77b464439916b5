//! Records and messages as rows of one SQLite file, which several processes can share.

mod error;
mod file;
mod messages;
mod reader;
mod records;
mod writer;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use self::{
    reader::Reader,
    writer::{Change, Writer},
};
use crate::{
    Bus, Bytes, Epoch, Found, Keys, Moment, Record, Search, Store, StoreError, Subscription, Write, WriteOutcome,
    async_trait, numbers, sorted,
};

/// How many rows one sweep deletes from a table, which bounds how long it holds the lock.
const SWEEP_ROWS: i64 = 200;

/// Milliseconds of the system's clock, the only one that processes share across restarts.
fn now() -> i64 {
    numbers::unix_ms(SystemTime::now())
}

/// A store and bus in one file, for any number of processes on one machine.
///
/// A write is on the disk before it is acknowledged. The epoch changes when the file is replaced by a copy, as by a
/// restore. Clones share two threads, one that reads and one that writes, which end with the last clone and the last
/// subscription. So the async runtime is never blocked.
///
/// - A write waits about 1.5 seconds for another process's lock, and is then refused. Reads do not wait.
/// - Inside a process that has the file open, open it only through SQLite: closing any other descriptor of a file
///   drops the process's locks on it.
/// - A message is a row that is kept for a minute. A subscriber polls for those of other processes every 20 ms while
///   the store is being read, and otherwise every 200 ms.
/// - It compiles SQLite in, through rusqlite 0.44. A program can link only one SQLite, which rules out sqlx's driver.
///
/// ```no_run
/// # use mrtr_store::{SqliteStore, StoreError};
/// # async fn example() -> Result<(), StoreError> {
/// let store = SqliteStore::open("calls.db").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqliteStore(Arc<Database>);

struct Database {
    path: PathBuf,
    epoch: Epoch,
    reader: Reader,
    writer: Writer,
}

impl SqliteStore {
    /// Opens the file, or creates it for its owner alone. Its folder must exist, on a local disk.
    ///
    /// An earlier version's schema is brought up to date. A file that holds anything else, or a later version's
    /// schema, is refused and left as it is.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref().to_owned();
        let opening = tokio::task::spawn_blocking(move || {
            let ([writing, reading], epoch) = file::open(&path)?;
            let no_thread = |error| StoreError::refused(format!("cannot start a thread for the SQLite store: {error}"));
            let (reader, writer) =
                (Reader::start(reading).map_err(no_thread)?, Writer::start(writing).map_err(no_thread)?);
            Ok(Self(Arc::new(Database { path, epoch, reader, writer })))
        });
        opening.await.map_err(error::thread_gone)?
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.0.path).finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let (epoch, key) = (self.0.epoch, key.to_owned());
        self.0.reader.read(move |connection| records::read(connection, epoch, &key, from)).await
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        write.check_groups(key)?;
        let written = self
            .0
            .writer
            .write(Change::Write { epoch: self.0.epoch, key: key.into(), write: Box::new(write.clone()) })
            .await?;
        Ok(written.expect("a write has an outcome"))
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        let (epoch, search) = (self.0.epoch, search.clone());
        self.0.reader.read(move |connection| records::find(connection, epoch, &search)).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        let start = sorted::start(prefix, cursor)?.to_owned();
        let rows = self.0.reader.read(move |connection| records::keys_from(connection, &start)).await?;
        Ok(sorted::page(prefix, rows))
    }
}

#[async_trait]
impl Bus for SqliteStore {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        let published = self.0.writer.write(Change::Publish { channel: channel.into(), message }).await;
        published.map(|_| self.0.reader.announce())
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        let (database, channel) = (self.0.clone(), Arc::<str>::from(channel));
        let mut news = database.reader.news();
        let mut reached = database.reader.read(messages::last_message).await?;
        Ok(Subscription::new(async_stream::stream! {
            let mut has_more = false;
            while has_more || news.changed().await.is_ok() {
                let channel = channel.clone();
                let page = database.reader.read(move |file| messages::messages_after(file, &channel, reached)).await;
                let page = page.inspect_err(|error| tracing::warn!(%error, "cannot read the bus"));
                let Ok(Some(page)) = page else { break };
                (reached, has_more) = (page.reached, page.has_more);
                for message in page.messages {
                    yield message;
                }
            }
        }))
    }
}
