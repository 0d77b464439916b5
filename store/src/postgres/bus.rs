//! The bus. Messages are numbered rows, and a `NOTIFY` says only that there are new ones. So a
//! message can be any bytes of any length, a gap shows as a missing number, and a subscriber that
//! cannot `LISTEN` hears the same messages by polling.
//!
//! The tables are unlogged, so a publisher waits for no disk. A crash or a failover empties them,
//! and the channel then starts a new series, which its old subscribers do not mistake for theirs.

use tokio_postgres::types::Type;

use super::{
    doorbell,
    failure::Failure,
    pool::{Pool, Statement},
};
use crate::{Bytes, Subscription};

/// The lock on the channel's row lasts until the commit, so messages become visible in the order of
/// their numbers. A channel that has no row has no subscribers.
const PUBLISH: &str = "WITH channel AS (
        UPDATE mrtr_channels SET last = last + 1 WHERE channel = $1 RETURNING series, last
    ), added AS (
        INSERT INTO mrtr_messages (series, number, sent_at, message) SELECT series, last, now(), $2 FROM channel
    )
    SELECT FROM channel, pg_notify($1, '')";

/// The update changes nothing. It is there so that a row that exists is returned.
const SUBSCRIBE: &str = "INSERT INTO mrtr_channels AS old (channel, series, last) VALUES ($1, $2, 0)
    ON CONFLICT (channel) DO UPDATE SET last = old.last RETURNING series, last, pg_relation_filenode(tableoid)";

/// The table's file is compared too. A restore from a dump brings a series back at an earlier number, but in another
/// file.
const FETCH: &str = "SELECT current_setting('transaction_read_only')::boolean, last, number, message
    FROM mrtr_channels LEFT JOIN (
        SELECT number, message FROM mrtr_messages WHERE series = $2 AND number > $3 ORDER BY number LIMIT 256
    ) AS unread ON true
    WHERE channel = $1 AND series = $2 AND pg_relation_filenode('mrtr_channels') = $4 ORDER BY number";

/// A name that `LISTEN` takes without quotes, and that is within its 63 bytes.
fn stored(channel: &str) -> String {
    format!("mrtr_{}", &blake3::hash(channel.as_bytes()).to_hex()[..32])
}

pub async fn publish(pool: &Pool, channel: &str, message: Bytes) -> Result<(), Failure> {
    let statement = Statement::new(PUBLISH).bind(Type::TEXT, stored(channel)).carrying(message.len());
    pool.write(statement.bind(Type::BYTEA, Vec::from(message))).await.map(drop)
}

pub async fn subscribe(pool: Pool, channel: &str) -> Result<Subscription, Failure> {
    let (channel, new_series) = (stored(channel), uuid::Uuid::new_v4().simple().to_string());
    let statement = Statement::new(SUBSCRIBE).bind(Type::TEXT, channel.clone()).bind(Type::TEXT, new_series);
    let row = &pool.write(statement).await?[0];
    let (series, last, file) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    let mut rings = doorbell::install(pool.clone(), channel.clone());
    let mut cursor = Cursor { channel, series, file, reached: last, last };
    Ok(Subscription::new(async_stream::stream! {
        while cursor.reached < cursor.last || rings.recv().await.is_some() {
            let messages = cursor.advance(&pool).await;
            let messages = messages.inspect_err(|failure| tracing::warn!(%failure, "cannot read the bus"));
            let Ok(Some(messages)) = messages else { break };
            for message in messages {
                yield message;
            }
        }
    }))
}

/// A subscriber's place in its channel.
struct Cursor {
    channel: String,
    series: String,
    file: u32,
    /// The number of the last message that it was given.
    reached: i64,
    /// The number of the last message that it knows of.
    last: i64,
}

impl Cursor {
    /// The next few messages, or `None` if the very next one is gone.
    async fn advance(&mut self, pool: &Pool) -> Result<Option<Vec<Bytes>>, Failure> {
        let statement = Statement::new(FETCH)
            .bind(Type::TEXT, self.channel.clone())
            .bind(Type::TEXT, self.series.clone())
            .bind(Type::INT8, self.reached)
            .bind(Type::OID, self.file);
        let rows = pool.read(statement).await?;
        let Some(first) = rows.first() else { return Ok(None) };
        self.last = first.try_get(1)?;
        let mut messages = Vec::new();
        for row in rows {
            if row.try_get::<_, Option<i64>>(2)? != Some(self.reached + 1) {
                break;
            }
            self.reached += 1;
            messages.push(row.try_get::<_, Vec<u8>>(3)?.into());
        }
        let is_gap = messages.is_empty() && self.reached != self.last;
        Ok((!is_gap).then_some(messages))
    }
}
