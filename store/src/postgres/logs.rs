//! The statements on logs. A log is a row of `mrtr_logs`, whose lock orders its appends, and a row
//! of `mrtr_entries` for each entry, so that an append never rewrites what came before.

use std::time::Duration;

use tokio_postgres::types::Type;

use super::{
    epoch,
    failure::Failure,
    pool::{Pool, Statement},
};
use crate::{Append, Bytes, Epoch, sorted};

/// An index cannot hold a key of more than about 2,700 bytes.
const LONGEST_KEY: usize = 1024;
/// About a thousand years, which is far from where a timestamp overflows.
const LONGEST_TTL: Duration = Duration::from_secs(1 << 35);

// The parameters of an append are the key, the expected length, the entries, the time to live in
// seconds or NULL, and the expected epoch or NULL. Each of the three functions below gives a row if the append is
// to be written. One that has waited for a row's lock checks its condition again on the new row.
const EXPIRY: &str = "coalesce(clock_timestamp() + make_interval(secs => $4), 'infinity')";
const IN_EPOCH: &str = "($5 IS NULL OR $5 = (SELECT now FROM epoch))";

fn check_absent() -> String {
    format!(
        "SELECT WHERE {IN_EPOCH}
        AND NOT EXISTS (SELECT FROM mrtr_logs WHERE key = $1 AND expires_at > clock_timestamp())"
    )
}

fn create() -> String {
    format!(
        "INSERT INTO mrtr_logs AS old (key, len, expires_at) SELECT $1, cardinality($3), {EXPIRY} WHERE {IN_EPOCH}
        ON CONFLICT (key) DO UPDATE SET len = excluded.len, expires_at = excluded.expires_at
        WHERE old.expires_at <= clock_timestamp() RETURNING 1"
    )
}

fn extend() -> String {
    format!(
        "UPDATE mrtr_logs SET len = len + cardinality($3), expires_at = {EXPIRY}
        WHERE key = $1 AND len = $2 AND expires_at > clock_timestamp() AND {IN_EPOCH} RETURNING 1"
    )
}

/// Keys are bytes, since `text` cannot hold a NUL or, in some databases, every character. No UTF-8
/// starts with 0xFF, so a long key's digest is never another key.
fn stored(key: &str) -> Vec<u8> {
    match key.len() {
        ..=LONGEST_KEY => key.into(),
        _ => [&[0xFF], &blake3::hash(key.as_bytes()).as_bytes()[..]].concat(),
    }
}

fn saturated(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Reads a log and the current epoch. `epoch` is the SQL expression for the epoch.
pub async fn read(pool: &Pool, epoch: &str, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), Failure> {
    // An absent log still gives one row, for the epoch. Entries at `len` and beyond are left over
    // from an expired log whose key was used again.
    let query = format!(
        "SELECT current_setting('transaction_read_only')::boolean, (SELECT {epoch}), entry
        FROM (SELECT) AS always LEFT JOIN mrtr_entries ON key = $1 AND position >= $2
            AND position < (SELECT len FROM mrtr_logs WHERE key = $1 AND expires_at > statement_timestamp())
        ORDER BY position"
    );
    let rows =
        pool.read(Statement::new(query).bind(Type::BYTEA, stored(key)).bind(Type::INT8, saturated(from))).await?;
    let entries = rows.iter().filter_map(|row| row.try_get::<_, Option<Vec<u8>>>(2).transpose());
    Ok((entries.map(|entry| entry.map(Bytes::from)).collect::<Result<_, _>>()?, epoch::decode(rows[0].try_get(1)?)))
}

/// Appends to a log. `condition` holds the expected epoch, and the SQL expression for the current one.
pub async fn append(
    pool: &Pool,
    condition: Option<(Epoch, &str)>,
    key: &str,
    expected_len: u64,
    entries: &[Bytes],
    ttl: Option<Duration>,
) -> Result<Append, Failure> {
    let (expected_epoch, epoch) = condition.unzip();
    let log = match (expected_len, entries) {
        (0, []) => check_absent(),
        (0, _) => create(),
        _ => extend(),
    };
    let statement = Statement::new(format!(
        "WITH epoch AS MATERIALIZED (SELECT {} AS now), log AS ({log}), added AS (
            INSERT INTO mrtr_entries (key, position, entry)
            SELECT $1, $2 + number - 1, entry FROM log, unnest($3) WITH ORDINALITY AS new (entry, number)
            ON CONFLICT (key, position) DO UPDATE SET entry = excluded.entry
        )
        SELECT EXISTS (SELECT FROM log), now FROM epoch",
        epoch.unwrap_or(epoch::NONE)
    ))
    .bind(Type::BYTEA, stored(key))
    .bind(Type::INT8, saturated(expected_len))
    .bind(Type::BYTEA_ARRAY, entries.iter().map(|entry| entry.to_vec()).collect::<Vec<_>>())
    .bind(Type::FLOAT8, ttl.map(|ttl| ttl.min(LONGEST_TTL).as_secs_f64()))
    .bind(Type::BYTEA, expected_epoch.map(epoch::encode))
    .carrying(entries.iter().map(Bytes::len).sum());

    let row = &pool.write(statement).await?[0];
    let actual_epoch = epoch::decode(row.try_get(1)?);
    Ok(match row.try_get(0)? {
        true => Append::Written,
        false if actual_epoch == expected_epoch => Append::Conflict,
        false => Append::OtherEpoch(actual_epoch),
    })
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

pub async fn time_left(pool: &Pool, key: &str) -> Result<Option<Duration>, Failure> {
    let query = "SELECT current_setting('transaction_read_only')::boolean, (
        SELECT extract(epoch FROM expires_at - statement_timestamp())::float8 FROM mrtr_logs
        WHERE key = $1 AND expires_at > statement_timestamp() AND isfinite(expires_at)
    )";
    let seconds: Option<f64> = pool.read(Statement::new(query).bind(Type::BYTEA, stored(key))).await?[0].try_get(1)?;
    Ok(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
}

pub async fn remove(pool: &Pool, key: &str) -> Result<(), Failure> {
    pool.write(Statement::new("DELETE FROM mrtr_logs WHERE key = $1").bind(Type::BYTEA, stored(key))).await.map(drop)
}
