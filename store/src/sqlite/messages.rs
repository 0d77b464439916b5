//! The statements on messages. Those that write expect to be in an immediate transaction.

use rusqlite::{Connection, OptionalExtension, Result};

use super::{SWEEP_ROWS, now};
use crate::{Bytes, numbers::saturated};

/// A subscriber this far behind has a gap.
const KEEP_MESSAGES_MS: i64 = 60_000;
const MESSAGES_AT_ONCE: i64 = 256;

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

pub fn need_sweeping(connection: &Connection) -> Result<bool> {
    let mut query = connection.prepare_cached("SELECT EXISTS (SELECT 1 FROM messages WHERE sent_at <= ?1)")?;
    query.query_row([now() - KEEP_MESSAGES_MS], |row| row.get(0))
}

/// Deletes some of the old messages, and says whether there may be more.
pub fn sweep(connection: &Connection) -> Result<bool> {
    let mut delete = connection.prepare_cached(
        "DELETE FROM messages WHERE number IN (SELECT number FROM messages WHERE sent_at <= ?1 LIMIT ?2)",
    )?;
    Ok(saturated(delete.execute((now() - KEEP_MESSAGES_MS, SWEEP_ROWS))?) == SWEEP_ROWS)
}
