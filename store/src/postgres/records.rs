//! The statements on records, most of which call the functions of `schema-2.sql`.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio_postgres::{
    Row,
    types::{FromSql, Type},
};

use super::{
    batch::Operation,
    failure::Failure,
    pool::{Pool, Statement},
};
use crate::{
    Bytes, Card, Cursor, Epoch, Found, Hit, Label, Moment, Record, Search, Version, Write, WriteOutcome,
    numbers::{self, saturated},
    sorted,
};

/// An index cannot hold a key of more than about 2,700 bytes.
const LONGEST_KEY: usize = 1024;

/// Keys are bytes, since `text` cannot hold a NUL or, in some databases, every character. No UTF-8
/// starts with 0xFF, so a long key's digest is never another key.
pub fn stored(key: &str) -> Vec<u8> {
    match key.len() {
        ..=LONGEST_KEY => key.into(),
        _ => [&[0xFF], &blake3::hash(key.as_bytes()).as_bytes()[..]].concat(),
    }
}

/// A label, or a key that has one. Those are short, and so are stored as they are.
fn text(stored: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(stored).into()
}

fn column<'a, T: FromSql<'a>>(row: &'a Row, name: &str) -> Result<T, Failure> {
    Ok(row.try_get(name)?)
}

fn moment(row: &Row) -> Result<Moment, Failure> {
    let epoch = column::<Option<&[u8]>>(row, "epoch")?.and_then(|bytes| bytes.try_into().ok());
    Ok(Moment::new(column(row, "instant")?, epoch.map(|bytes| Epoch::new(u128::from_be_bytes(bytes)))))
}

/// `None` for a row that stands for no record.
fn version(row: &Row) -> Result<Option<Version>, Failure> {
    let (len, nonce): (Option<i64>, Option<i64>) = (column(row, "len")?, column(row, "nonce")?);
    Ok(len.zip(nonce).map(|(len, nonce)| Version::new(len.cast_unsigned(), nonce.cast_unsigned())))
}

pub struct Reading {
    pub key: Vec<u8>,
    pub from: u64,
}

impl Operation for Reading {
    type Reply = Record;

    fn key(&self) -> &[u8] {
        &self.key
    }

    fn size(&self) -> usize {
        0
    }

    async fn run(pool: &Pool, reads: &[&Self]) -> Result<Vec<Record>, Failure> {
        let query = "SELECT current_setting('transaction_read_only')::boolean,
            (SELECT mrtr_epoch()) AS epoch, now() AS instant, * FROM mrtr_read($1, $2)";
        let statement = Statement::new(query)
            .bind(Type::BYTEA_ARRAY, each(reads, |read| read.key.clone()))
            .bind(Type::INT8_ARRAY, each(reads, |read| saturated(read.from)));
        pool.read(statement).await?.iter().map(record).collect()
    }
}

fn record(row: &Row) -> Result<Record, Failure> {
    let now = moment(row)?;
    let Some(version) = version(row)? else { return Ok(Record::absent(now)) };
    let left = |name| -> Result<_, Failure> {
        Ok(column::<Option<SystemTime>>(row, name)?.map(|expiry| expiry.duration_since(now.time()).unwrap_or_default()))
    };
    let (names, ranks): (Vec<&[u8]>, Vec<i64>) = (column(row, "labels")?, column(row, "ranks")?);
    let labels = names.iter().zip(ranks).map(|(name, rank)| Label { name: text(name), rank: rank.cast_unsigned() });
    let (card, ttl) = (column::<Option<Vec<u8>>>(row, "card")?, left("expires_at")?);
    let entries = column::<Vec<Vec<u8>>>(row, "entries")?.into_iter().map(Bytes::from).collect();
    Ok(Record::new(now, version, column(row, "written_at")?)
        .with_log(entries, left("log_expires_at")?)
        .with_card(card.map(|value| Card { value: value.into(), labels: labels.collect(), ttl })))
}

pub struct Writing {
    pub key: Vec<u8>,
    pub write: Write,
    pub nonce: u64,
}

impl Operation for Writing {
    type Reply = (WriteOutcome, Moment);

    fn key(&self) -> &[u8] {
        &self.key
    }

    fn size(&self) -> usize {
        self.write.entries().iter().chain(self.write.card().map(Card::value)).map(Bytes::len).sum()
    }

    async fn run(pool: &Pool, all: &[&Self]) -> Result<Vec<Self::Reply>, Failure> {
        let entries = all.iter().flat_map(|one| one.write.entries());
        let labels: Vec<_> = all.iter().flat_map(|one| one.write.labels()).collect();
        let limits: Vec<_> = all.iter().flat_map(|one| one.write.limits()).collect();
        let locks: BTreeSet<_> = limits.iter().map(|limit| lock_of(limit.label())).collect();
        let seconds = |ttl: Option<Duration>| ttl.map(|ttl| numbers::duration(numbers::ttl_ms(ttl)).as_secs_f64());
        let query = "SELECT * FROM
            mrtr_write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)";
        let statement = Statement::new(query)
            .bind(Type::INT8_ARRAY, Vec::from_iter(locks))
            .bind(Type::BYTEA_ARRAY, each(all, |one| one.key.clone()))
            .bind(Type::BYTEA_ARRAY, each(all, |one| one.write.epoch().map(|epoch| epoch.get().to_be_bytes().to_vec())))
            .bind(Type::INT8_ARRAY, each(all, |one| one.write.expected_len().map(saturated)))
            .bind(Type::INT8_ARRAY, each(all, |one| one.write.expected_nonce().map(u64::cast_signed)))
            .bind(Type::TIMESTAMPTZ_ARRAY, each(all, |one| one.write.deadline().map(within_range)))
            .bind(Type::INT8_ARRAY, each(all, |one| saturated(one.write.position().min(1 << 62))))
            .bind(Type::INT8_ARRAY, each(all, |one| one.nonce.cast_signed()))
            .bind(Type::FLOAT8_ARRAY, each(all, |one| seconds(one.write.early_log_ttl())))
            .bind(Type::FLOAT8_ARRAY, each(all, |one| seconds(one.write.record_ttl())))
            .bind(Type::BYTEA_ARRAY, each(all, |one| one.write.card().map(|card| card.value.to_vec())))
            .bind(Type::INT4_ARRAY, each(all, |one| one.write.entries().len() as i32))
            .bind(Type::BYTEA_ARRAY, entries.map(|entry| entry.to_vec()).collect::<Vec<_>>())
            .bind(Type::INT4_ARRAY, each(all, |one| one.write.labels().len() as i32))
            .bind(Type::BYTEA_ARRAY, each(&labels, |label| stored(label.name())))
            .bind(Type::INT8_ARRAY, each(&labels, |label| saturated(label.rank)))
            .bind(Type::INT4_ARRAY, each(all, |one| one.write.limits().len() as i32))
            .bind(Type::BYTEA_ARRAY, each(&limits, |limit| stored(limit.label())))
            .bind(Type::INT8_ARRAY, each(&limits, |limit| saturated(limit.fewer_than)))
            .carrying(all.iter().map(|one| one.size()).sum());
        let reply = |(row, one): (&Row, &&Self)| {
            let code = column::<i32>(row, "outcome")?.cast_unsigned() as usize;
            Ok((numbers::outcome(code, one.write.new_version(one.nonce)), moment(row)?))
        };
        pool.write(statement).await?.iter().zip(all).map(reply).collect()
    }
}

fn each<T, Value>(items: &[&T], value: impl Fn(&T) -> Value) -> Vec<Value> {
    items.iter().map(|item| value(item)).collect()
}

/// The number of a label's advisory lock.
fn lock_of(label: &str) -> i64 {
    let digest = blake3::hash(label.as_bytes());
    i64::from_le_bytes(std::array::from_fn(|index| digest.as_bytes()[index]))
}

/// A time that a `timestamptz` can hold.
fn within_range(time: SystemTime) -> SystemTime {
    numbers::time(numbers::unix_ms(time).min(1 << 46))
}

pub async fn find(pool: &Pool, search: &Search) -> Result<Found, Failure> {
    // Even with no records there is one row, for the total.
    let query = "SELECT current_setting('transaction_read_only')::boolean,
        (SELECT mrtr_epoch()) AS epoch, now() AS instant, (SELECT mrtr_count($1, NULL, now())) AS total, page.*
        FROM (SELECT) AS always LEFT JOIN mrtr_find($1, $2, $3, $4, $5, $6) WITH ORDINALITY AS page ON true
        ORDER BY ordinality";
    let range = search.range();
    let (from, to) = if search.is_descending() { (range.end, range.start) } else { (range.start, range.end) };
    let statement = Statement::new(query)
        .bind(Type::BYTEA, stored(search.label()))
        .bind(Type::BOOL, search.is_descending())
        .bind(Type::INT8, saturated(from.rank()))
        .bind(Type::BYTEA, Vec::from(from.key()))
        .bind(Type::INT8, saturated(to.rank()))
        .bind(Type::INT4, search.to_fetch() as i32);
    let (rows, mut hits) = (pool.read(statement).await?, Vec::new());
    let now = moment(&rows[0])?;
    for row in &rows {
        let Some(version) = version(row)? else { break };
        let place = Cursor::new(column::<i64>(row, "rank")?.cast_unsigned(), text(column(row, "key")?));
        hits.push(Hit::new(place, column::<Vec<u8>>(row, "card")?.into(), version, column(row, "written_at")?, now));
    }
    Ok(Found::new(search, hits, column::<i64>(&rows[0], "total")?.cast_unsigned(), now))
}

/// Keys are `bytea`, which no collation applies to.
pub async fn keys_from(pool: &Pool, start: &str) -> Result<Vec<sorted::Row>, Failure> {
    // The range has no upper bound. A closed range can look so small to the planner that it reads and sorts all of it
    // for each page. Even with no keys there is one row, so that a standby is still detected.
    let query = "SELECT current_setting('transaction_read_only')::boolean, key, expires_at > statement_timestamp()
        FROM (SELECT) AS always
        LEFT JOIN (SELECT key, expires_at FROM mrtr_logs WHERE key >= $1 ORDER BY key LIMIT $2) AS page ON true
        ORDER BY key";
    let statement = Statement::new(query).bind(Type::BYTEA, Vec::from(start)).bind(Type::INT8, sorted::ROWS);
    let mut keys = Vec::new();
    for row in pool.read(statement).await? {
        // The digests of long keys are not UTF-8, and come after every other key.
        let Some(Ok(key)) = row.try_get::<_, Option<Vec<u8>>>(1)?.map(String::from_utf8) else { break };
        keys.push(sorted::Row { key, is_live: row.try_get(2)? });
    }
    Ok(keys)
}
