//! The statements on records. Each function expects to be in a transaction, and those that write in an immediate one.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::{SWEEP_ROWS, now};
use crate::{
    Bytes, Card, Cursor, Epoch, Found, Hit, Label, Moment, Record, Search, Version, Write, WriteOutcome,
    numbers::{self, saturated},
    sorted,
};

/// The columns that [`version`] reads. `?1` is the time.
macro_rules! version {
    () => {
        "iif(log_expires_at <= ?1, 0, len), nonce"
    };
}

fn version(row: &Row<'_>) -> Result<Version> {
    Ok(Version::new(row.get::<_, i64>(0)?.cast_unsigned(), row.get::<_, i64>(1)?.cast_unsigned()))
}

fn moment(now: i64, epoch: Epoch) -> Moment {
    Moment::new(numbers::time(now), Some(epoch))
}

/// A row of `logs`.
struct Stored {
    id: i64,
    version: Version,
    written_at: Option<i64>,
    log_expires_at: Option<i64>,
    expires_at: Option<i64>,
    card: Option<Vec<u8>>,
    labels: Vec<Label>,
}

fn live(connection: &Connection, key: &str, now: i64) -> Result<Option<Stored>> {
    let mut query = connection.prepare_cached(concat!(
        "SELECT ",
        version!(),
        ", id, written_at, coalesce(log_expires_at, expires_at), expires_at, card FROM logs
        WHERE key = ?2 AND (expires_at IS NULL OR expires_at > ?1)"
    ))?;
    let read = |row: &Row<'_>| {
        let (id, card): (_, Option<_>) = (row.get(2)?, row.get(6)?);
        let labels = if card.is_some() { labels(connection, id)? } else { Vec::new() };
        let (written_at, log_expires_at, expires_at) = (row.get(3)?, row.get(4)?, row.get(5)?);
        Ok(Stored { id, version: version(row)?, written_at, log_expires_at, expires_at, card, labels })
    };
    query.query_row((now, key), read).optional()
}

fn labels(connection: &Connection, log: i64) -> Result<Vec<Label>> {
    let mut query = connection.prepare_cached("SELECT label, rank FROM labels WHERE log = ?1 ORDER BY label")?;
    query
        .query_map([log], |row| Ok(Label { name: row.get(0)?, rank: row.get::<_, i64>(1)?.cast_unsigned() }))?
        .collect()
}

/// How many live records have the label. This looks at those that have expired since the last sweep, and at no other.
fn count(connection: &Connection, label: &str, now: i64) -> Result<u64> {
    let mut query = connection.prepare_cached(
        "SELECT records - (
            SELECT count(*) FROM logs INDEXED BY logs_by_expiry CROSS JOIN labels INDEXED BY labels_by_log ON log = id
            WHERE expires_at <= ?1 AND labels.label = ?2
        ) FROM counts WHERE label = ?2",
    )?;
    Ok(query.query_row((now, label), |row| row.get(0)).optional()?.map_or(0, i64::cast_unsigned))
}

pub fn read(connection: &Connection, epoch: Epoch, key: &str, from: u64) -> Result<Record> {
    let now = now();
    let Some(stored) = live(connection, key, now)? else { return Ok(Record::absent(moment(now, epoch))) };
    let mut query = connection.prepare_cached(
        "SELECT entry FROM entries WHERE log = ?1 AND position >= ?2 AND position < ?3 ORDER BY position",
    )?;
    let positions = (stored.id, saturated(from), saturated(stored.version.log_len()));
    let entries =
        query.query_map(positions, |row| row.get::<_, Vec<u8>>(0).map(Bytes::from))?.collect::<Result<_>>()?;
    let left = |expiry: Option<i64>| expiry.map(|expiry| numbers::duration(expiry - now));
    let card =
        stored.card.map(|value| Card { value: value.into(), labels: stored.labels, ttl: left(stored.expires_at) });
    Ok(Record::new(moment(now, epoch), stored.version, stored.written_at.map(numbers::time))
        .with_log(entries, left(stored.log_expires_at))
        .with_card(card))
}

pub fn write(connection: &Connection, epoch: Epoch, key: &str, write: &Write) -> Result<(WriteOutcome, Moment)> {
    let now = now();
    let old = live(connection, key, now)?;
    let old_labels = old.as_ref().map_or(&[][..], |old| &old.labels);
    let mut failure = Ok(());
    let others = |name: &str| {
        let all = count(connection, name, now).map_err(|error| failure = Err(error)).unwrap_or_default();
        all.saturating_sub(old_labels.iter().filter(|label| label.name() == name).count() as u64)
    };
    let refusal = write.refusal(moment(now, epoch), old.as_ref().map_or(&Version::ABSENT, |old| &old.version), others);
    failure?;
    if let Some(refusal) = refusal {
        return Ok((refusal, moment(now, epoch)));
    }
    let version = write.new_version(numbers::new_nonce());
    // An expired record may not have been swept yet.
    if old.is_none() || write.removes() {
        connection.prepare_cached("DELETE FROM logs WHERE key = ?1")?.execute([key])?;
    }
    if !write.removes() {
        let log = put(connection, key, write, &version, now)?;
        if old.is_some() && write.position() == 0 {
            connection.prepare_cached("DELETE FROM entries WHERE log = ?1")?.execute([log])?;
        }
        let mut insert = connection.prepare_cached("INSERT INTO entries (log, position, entry) VALUES (?1, ?2, ?3)")?;
        for (entry, position) in write.entries().iter().zip(saturated(write.position())..) {
            insert.execute((log, position, &entry[..]))?;
        }
        relabel(connection, (key, log), old_labels, write.labels())?;
    }
    Ok((WriteOutcome::Written(version), moment(now, epoch)))
}

/// Writes the row of `logs`, and returns its id.
fn put(connection: &Connection, key: &str, write: &Write, version: &Version, now: i64) -> Result<i64> {
    let after = |ttl: Option<Duration>| ttl.map(|ttl| now + numbers::ttl_ms(ttl));
    let mut upsert = connection.prepare_cached(
        "INSERT INTO logs (key, len, nonce, written_at, log_expires_at, expires_at, card)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (key) DO UPDATE
        SET len = ?2, nonce = ?3, written_at = ?4, log_expires_at = ?5, expires_at = ?6, card = ?7 RETURNING id",
    )?;
    let (len, nonce, card) = (saturated(version.log_len()), version.nonce().cast_signed(), write.card());
    let row =
        (key, len, nonce, now, after(write.early_log_ttl()), after(write.record_ttl()), card.map(|c| &c.value[..]));
    upsert.query_one(row, |row| row.get(0))
}

fn relabel(connection: &Connection, (key, log): (&str, i64), old: &[Label], new: &[Label]) -> Result<()> {
    for (statement, labels, unless_in) in [
        ("DELETE FROM labels WHERE label = ?1 AND rank = ?2 AND key = ?3 AND log = ?4", old, new),
        ("INSERT INTO labels (label, rank, key, log) VALUES (?1, ?2, ?3, ?4)", new, old),
    ] {
        for label in labels.iter().filter(|label| !unless_in.contains(label)) {
            connection.prepare_cached(statement)?.execute((label.name(), saturated(label.rank), key, log))?;
        }
    }
    Ok(())
}

pub fn find(connection: &Connection, epoch: Epoch, search: &Search) -> Result<Found> {
    let (now, range, order) = (now(), search.range(), if search.is_descending() { "DESC" } else { "ASC" });
    let mut query = connection.prepare_cached(&format!(
        "SELECT {}, rank, labels.key, card, written_at FROM labels CROSS JOIN logs ON id = log
        WHERE label = ?2 AND (rank, labels.key) >= (?3, ?4) AND (rank, labels.key) < (?5, ?6)
            AND (expires_at IS NULL OR expires_at > ?1)
        ORDER BY rank {order}, labels.key {order} LIMIT ?7",
        version!()
    ))?;
    let [start, end] = [&range.start, &range.end].map(|place| (saturated(place.rank()), place.key()));
    let parameters = (now, search.label(), start.0, start.1, end.0, end.1, saturated(search.to_fetch()));
    let hit = |row: &Row<'_>| {
        let place = Cursor::new(row.get::<_, i64>(2)?.cast_unsigned(), row.get::<_, String>(3)?);
        let (card, written_at) = (row.get::<_, Vec<u8>>(4)?.into(), numbers::time(row.get(5)?));
        Ok(Hit::new(place, card, version(row)?, written_at, moment(now, epoch)))
    };
    let hits = query.query_map(parameters, hit)?.collect::<Result<_>>()?;
    Ok(Found::new(search, hits, count(connection, search.label(), now)?, moment(now, epoch)))
}

pub fn keys_from(connection: &Connection, start: &str) -> Result<Vec<sorted::Row>> {
    let mut query = connection.prepare_cached(
        "SELECT key, expires_at IS NULL OR expires_at > ?2 FROM logs WHERE key >= ?1 ORDER BY key LIMIT ?3",
    )?;
    let parameters = (start, now(), sorted::ROWS);
    query.query_map(parameters, |row| Ok(sorted::Row { key: row.get(0)?, is_live: row.get(1)? }))?.collect()
}

pub fn need_sweeping(connection: &Connection) -> Result<bool> {
    let mut query = connection.prepare_cached(
        "SELECT EXISTS (SELECT 1 FROM logs WHERE expires_at <= ?1)
        OR EXISTS (SELECT 1 FROM logs WHERE log_expires_at <= ?1)",
    )?;
    query.query_row([now()], |row| row.get(0))
}

/// Deletes some of the records and logs that have expired, and says whether there may be more.
pub fn sweep(connection: &Connection) -> Result<bool> {
    let records = connection
        .prepare_cached("DELETE FROM logs WHERE id IN (SELECT id FROM logs WHERE expires_at <= ?1 LIMIT ?2)")?
        .execute((now(), SWEEP_ROWS))?;
    let mut empty = connection.prepare_cached(
        "UPDATE logs SET len = 0, log_expires_at = NULL
        WHERE id IN (SELECT id FROM logs WHERE log_expires_at <= ?1 LIMIT ?2) RETURNING id",
    )?;
    let logs: Vec<i64> = empty.query_map((now(), SWEEP_ROWS), |row| row.get(0))?.collect::<Result<_>>()?;
    for log in &logs {
        connection.prepare_cached("DELETE FROM entries WHERE log = ?1")?.execute([log])?;
    }
    Ok(saturated(records.max(logs.len())) == SWEEP_ROWS)
}
