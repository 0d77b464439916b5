//! The statements on logs and messages. Those that write expect to be in an immediate transaction.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, Result};

use crate::{Append, Bytes, sorted};

/// A subscriber this far behind has a gap.
const KEEP_MESSAGES_MS: i64 = 60_000;
/// How many rows one sweep deletes from a table, which bounds how long it holds the lock.
const SWEEP_ROWS: i64 = 200;
const MESSAGES_AT_ONCE: i64 = 256;

/// Milliseconds of the system's clock, the only one that processes share across restarts.
fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| saturated(time.as_millis()))
}

fn saturated(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub fn read(connection: &Connection, key: &str, from: u64) -> Result<Vec<Bytes>> {
    let mut statement = connection.prepare_cached(
        "SELECT entry FROM logs JOIN entries ON log = id
        WHERE key = ?1 AND position >= ?2 AND (expires_at IS NULL OR expires_at > ?3) ORDER BY position",
    )?;
    statement.query_map((key, saturated(from), now()), |row| row.get::<_, Vec<u8>>(0).map(Bytes::from))?.collect()
}

pub fn append(
    connection: &Connection,
    key: &str,
    expected_len: u64,
    entries: &[Bytes],
    ttl: Option<Duration>,
) -> Result<Append> {
    let now = now();
    let len: i64 = connection
        .prepare_cached("SELECT len FROM logs WHERE key = ?1 AND (expires_at IS NULL OR expires_at > ?2)")?
        .query_row((key, now), |row| row.get(0))
        .optional()?
        .unwrap_or(0);
    if len != saturated(expected_len) {
        return Ok(Append::Conflict);
    }
    if len == 0 {
        if entries.is_empty() {
            return Ok(Append::Written);
        }
        // An expired log may not have been swept yet.
        remove(connection, key)?;
    }
    let expires_at = ttl.map(|ttl| now.saturating_add(saturated(ttl.as_millis())));
    let log: i64 = connection
        .prepare_cached(
            "INSERT INTO logs (key, len, expires_at) VALUES (?1, ?2, ?3)
            ON CONFLICT (key) DO UPDATE SET len = ?2, expires_at = ?3 RETURNING id",
        )?
        .query_one((key, len + saturated(entries.len()), expires_at), |row| row.get(0))?;
    let mut insert = connection.prepare_cached("INSERT INTO entries (log, position, entry) VALUES (?1, ?2, ?3)")?;
    for (entry, position) in entries.iter().zip(len..) {
        insert.execute((log, position, &entry[..]))?;
    }
    Ok(Append::Written)
}

pub fn remove(connection: &Connection, key: &str) -> Result<()> {
    connection.prepare_cached("DELETE FROM logs WHERE key = ?1")?.execute([key]).map(drop)
}

pub fn keys_from(connection: &Connection, start: &str) -> Result<Vec<sorted::Row>> {
    let mut query = connection.prepare_cached(
        "SELECT key, expires_at IS NULL OR expires_at > ?2 FROM logs WHERE key >= ?1 ORDER BY key LIMIT ?3",
    )?;
    let parameters = (start, now(), sorted::ROWS);
    query.query_map(parameters, |row| Ok(sorted::Row { key: row.get(0)?, is_live: row.get(1)? }))?.collect()
}

pub fn time_left(connection: &Connection, key: &str) -> Result<Option<Duration>> {
    let mut query = connection.prepare_cached("SELECT expires_at - ?2 FROM logs WHERE key = ?1 AND expires_at > ?2")?;
    let left: Option<i64> = query.query_row((key, now()), |row| row.get(0)).optional()?;
    Ok(left.map(|left| Duration::from_millis(left.unsigned_abs())))
}

pub fn publish(connection: &Connection, channel: &str, message: &[u8]) -> Result<()> {
    let mut insert =
        connection.prepare_cached("INSERT INTO messages (sent_at, channel, message) VALUES (?1, ?2, ?3)")?;
    insert.execute((now(), channel, message)).map(drop)
}

/// The number of the last message on any channel, even if it has been swept.
pub fn last_message(connection: &Connection) -> Result<i64> {
    let mut query = connection.prepare_cached("SELECT seq FROM sqlite_sequence WHERE name = 'messages'")?;
    Ok(query.query_row([], |row| row.get(0)).optional()?.unwrap_or(0))
}

/// Some of the messages that follow a subscriber's last.
pub struct Page {
    pub messages: Vec<Bytes>,
    /// The number of the last message that was looked at, on any channel.
    pub reached: i64,
    pub has_more: bool,
}

/// Gives `None` if a message that follows `after` is gone. Messages are numbered without holes, and
/// there is one writer at a time, so a missing number was swept.
pub fn messages_after(connection: &Connection, channel: &str, after: i64) -> Result<Option<Page>> {
    // This comes first, so that every message up to it is visible to the next statement.
    let last = last_message(connection)?;
    let mut query = connection.prepare_cached(
        "SELECT number, CASE WHEN channel = ?1 THEN message END FROM messages
        WHERE number > ?2 ORDER BY number LIMIT ?3",
    )?;
    let (mut messages, mut reached) = (Vec::new(), after);
    for row in query.query_map((channel, after, MESSAGES_AT_ONCE), |row| <(i64, Option<Vec<u8>>)>::try_from(row))? {
        let (number, message) = row?;
        if number != reached + 1 {
            break;
        }
        reached = number;
        messages.extend(message.map(Bytes::from));
    }
    let is_gap = reached == after && last != after;
    Ok((!is_gap).then_some(Page { messages, reached, has_more: reached < last }))
}

/// A read, so that an idle store takes no lock and writes nothing.
pub fn needs_sweeping(connection: &Connection) -> Result<bool> {
    let mut query = connection.prepare_cached(
        "SELECT EXISTS (SELECT 1 FROM logs WHERE expires_at <= ?1)
        OR EXISTS (SELECT 1 FROM messages WHERE sent_at <= ?1 - ?2)",
    )?;
    query.query_row((now(), KEEP_MESSAGES_MS), |row| row.get(0))
}

/// Deletes some of what has expired, and says whether there may be more.
pub fn sweep(connection: &Connection) -> Result<bool> {
    let logs = connection
        .prepare_cached("DELETE FROM logs WHERE id IN (SELECT id FROM logs WHERE expires_at <= ?1 LIMIT ?2)")?
        .execute((now(), SWEEP_ROWS))?;
    let messages = connection
        .prepare_cached(
            "DELETE FROM messages WHERE number IN (SELECT number FROM messages WHERE sent_at <= ?1 LIMIT ?2)",
        )?
        .execute((now() - KEEP_MESSAGES_MS, SWEEP_ROWS))?;
    Ok(saturated(logs.max(messages)) == SWEEP_ROWS)
}
