//! Warnings about Redis settings that weaken "at most once".

use std::collections::HashMap;

use super::connection::Connection;

/// Hosted Redis often forbids `CONFIG`; then there is nothing to see and nothing is said.
async fn setting(connection: &Connection, name: &str) -> Option<String> {
    let command = redis::cmd("CONFIG").arg("GET").arg(name).take();
    connection.send::<HashMap<String, String>>(command).await.ok()?.remove(name)
}

pub async fn warn_of_losses(connection: &Connection) {
    let snapshots = setting(connection, "save").await.is_some_and(|rules| !rules.is_empty());
    if snapshots && setting(connection, "appendonly").await.is_some_and(|on| on == "no") {
        tracing::warn!(
            "Redis takes snapshots without an append-only file: a restart can lose a claim and keep its question, \
             so that a resent approval runs again. Set `appendonly yes`, or `save \"\"`"
        );
    }
    if let Some(policy) = setting(connection, "maxmemory-policy").await.filter(|policy| policy != "noeviction") {
        tracing::warn!(policy, "Redis may evict live calls when it is full. Set `maxmemory-policy noeviction`");
    }
}
