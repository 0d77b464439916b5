//! Opening the database: making it if it is absent, and leaving it alone if it is not ours.

use std::{
    fs::{self, Metadata, OpenOptions},
    io,
    path::Path,
    thread,
    time::{Duration, Instant, UNIX_EPOCH},
};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, TransactionBehavior};

use super::error::is_busy;
use crate::{Epoch, StoreError};

/// Each makes a schema from the one before, and sets its number. The first also sets `APPLICATION_ID`.
const SCHEMAS: [&str; 2] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"mrtr");
const VERSION: i32 = SCHEMAS.len() as i32;

/// A wait for another process's lock is this many pauses. Two such waits fit in the engine's patience.
const BUSY_PAUSES: i32 = 1500;
const BUSY_PAUSE: Duration = Duration::from_millis(1);
/// Nothing retries a failure to open, and many processes may be starting at once.
const OPEN_WITHIN: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("it is not a store of mrtr's, and was left as it is; name a file that does not exist yet")]
    Foreign,
    #[error("it has schema {0}, and this version of mrtr knows none after {VERSION}; upgrade mrtr")]
    Version(i32),
    #[error("it can be read but not written")]
    ReadOnly,
    #[error("its file system cannot hold a write-ahead log; use a local disk")]
    NoWal,
    #[error("it is not a regular file")]
    NotAFile,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for Unusable {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::Foreign,
            _ => Self::Sqlite(error),
        }
    }
}

/// Two connections to a database that is ready for use, and its epoch. Blocks.
pub fn open(path: &Path) -> Result<([Connection; 2], Epoch), StoreError> {
    if path.as_os_str().is_empty() || path == ":memory:" {
        return Err(StoreError::lasting("a SQLite store needs a file's path; `MemoryStore` is the one without a file"));
    }
    let started = Instant::now();
    let why = loop {
        match try_to_open(path) {
            Ok(opened) => return Ok(opened),
            // Where a wait could deadlock, as in the change of journal mode, SQLite fails at once.
            Err(Unusable::Sqlite(error)) if is_busy(&error) && started.elapsed() < OPEN_WITHIN => {
                thread::sleep(BUSY_PAUSE);
            }
            Err(why) => break why,
        }
    };
    let text = format!("cannot open the SQLite store {}: {why}", path.display());
    Err(match why {
        Unusable::Io(error) if error.kind() == io::ErrorKind::StorageFull => StoreError::full(text),
        Unusable::Sqlite(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull) => StoreError::full(text),
        Unusable::Sqlite(error) if is_busy(&error) => StoreError::refused(text),
        _ => StoreError::lasting(text),
    })
}

fn try_to_open(path: &Path) -> Result<([Connection; 2], Epoch), Unusable> {
    // SQLite would take a relative path that starts with `file:` for a URI.
    let path = std::path::absolute(path)?;
    create_if_absent(&path)?;
    let mut connection = connect(&path)?;
    if !missing_schemas(&connection)?.is_empty() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got the lock first.
        for schema in missing_schemas(&transaction)? {
            transaction.execute_batch(schema)?;
        }
        transaction.commit()?;
    }
    if connection.pragma_update_and_check(None, "journal_mode", "wal", |row| row.get::<_, String>(0))? != "wal" {
        return Err(Unusable::NoWal);
    }
    Ok(([connection, connect(&path)?], epoch_of(&fs::metadata(&path)?)))
}

/// What tells a file from its copies. A backup can hold a question that was approved after the backup was made.
fn epoch_of(file: &Metadata) -> Epoch {
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(file);
    #[cfg(not(unix))]
    let inode = 0_u64;
    // An inode's number is used again once its file is deleted.
    let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Epoch::new(created.as_nanos() << 64 | u128::from(inode))
}

/// SQLite would make the file readable by everyone. It gives its side files the mode of this one.
fn create_if_absent(path: &Path) -> Result<(), Unusable> {
    // Closing a file drops every POSIX lock that the process holds on it. So no other thread may
    // hand the new file to SQLite until this one has closed it.
    static CREATING: Mutex<()> = Mutex::new(());
    let _turn = CREATING.lock();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => match fs::metadata(path)? {
            found if !found.is_file() => Err(Unusable::NotAFile),
            // SQLite takes a file of one byte for an empty one, and would write over it.
            found if found.len() == 1 => Err(Unusable::Foreign),
            _ => Ok(()),
        },
        Err(error) => Err(error.into()),
    }
}

fn connect(path: &Path) -> Result<Connection, Unusable> {
    let mut connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    if connection.is_readonly(MAIN_DB)? {
        return Err(Unusable::ReadOnly);
    }
    connection.set_prepared_statement_cache_capacity(32);
    // SQLite's own handler backs off to 100 ms, and then a busier process nearly always wins the lock.
    connection.busy_handler(Some(|pauses| {
        thread::sleep(BUSY_PAUSE);
        pauses < BUSY_PAUSES
    }))?;
    // On macOS, only `fullfsync` makes the drive empty its cache.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
        PRAGMA journal_size_limit = 8388608",
    )?;
    Ok(connection)
}

/// The scripts that the database has yet to run. It is an error if it has anything but one of our schemas.
fn missing_schemas(connection: &Connection) -> Result<&'static [&'static str], Unusable> {
    let query = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    match connection.query_row(query, [], |row| <(i32, i32, bool)>::try_from(row))? {
        (0, 0, false) => Ok(&SCHEMAS),
        (APPLICATION_ID, version @ 1..=VERSION, _) => Ok(&SCHEMAS[version as usize..]),
        (APPLICATION_ID, version, _) => Err(Unusable::Version(version)),
        _ => Err(Unusable::Foreign),
    }
}
