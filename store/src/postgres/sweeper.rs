//! Deleting expired records and logs, and old messages. Every replica does it, and none waits for another.

use std::time::Duration;

use tokio::time::sleep;
use tokio_postgres::types::Type;

use super::{
    failure::Failure,
    pool::{Pool, Statement},
};

const SWEEP_EVERY: Duration = Duration::from_secs(5);
/// How many rows one sweep deletes from a table, which bounds how long it holds their locks.
const MOST_ROWS: i64 = 500;

/// The order makes the planner use the index on the expiry, whatever its statistics say. A
/// subscriber that is a minute behind has a gap. Writes that raced can leave an empty label with counts that cancel
/// out, and one of those is below zero.
const SWEEP: &str = "WITH records AS (
        DELETE FROM mrtr_logs WHERE key = ANY (ARRAY(
            SELECT key FROM mrtr_logs WHERE expires_at <= now() ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED
        )) RETURNING 1
    ), logs AS (
        UPDATE mrtr_logs SET len = 0, log_expires_at = NULL WHERE key = ANY (ARRAY(
            SELECT key FROM mrtr_logs WHERE log_expires_at <= now() AND expires_at > now()
            ORDER BY log_expires_at LIMIT $1 FOR UPDATE SKIP LOCKED
        )) RETURNING key
    ), entries AS (
        DELETE FROM mrtr_entries WHERE key = ANY (ARRAY(SELECT key FROM logs))
    ), messages AS (
        DELETE FROM mrtr_messages WHERE (series, number) IN (
            SELECT series, number FROM mrtr_messages WHERE sent_at <= now() - interval '1 minute'
            LIMIT $1 FOR UPDATE SKIP LOCKED
        ) RETURNING 1
    )
    SELECT $1 IN ((SELECT count(*) FROM records), (SELECT count(*) FROM logs), (SELECT count(*) FROM messages)),
        mrtr_recount(array_agg(label), array_agg(0))
    FROM (SELECT label FROM mrtr_counts WHERE records < 0 LIMIT $1) AS untidy";

/// Says whether there may be more to delete.
async fn sweep(pool: &Pool, rows: i64) -> Result<bool, Failure> {
    Ok(pool.write(Statement::new(SWEEP).bind(Type::INT8, rows)).await?[0].try_get(0)?)
}

pub async fn sweep_for_ever(pool: Pool) {
    let (mut rows, mut was_failing) = (MOST_ROWS, false);
    loop {
        let outcome = sweep(&pool, rows).await;
        if let (Err(failure), false) = (&outcome, was_failing) {
            tracing::warn!(%failure, "cannot sweep the Postgres store");
        }
        was_failing = outcome.is_err();
        // Many large logs can take longer to delete than a statement is given.
        rows = if was_failing { rows / 8 } else { rows * 2 }.clamp(1, MOST_ROWS);
        if !outcome.unwrap_or(false) {
            sleep(SWEEP_EVERY).await;
        }
    }
}
