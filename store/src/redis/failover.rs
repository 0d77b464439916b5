//! Leaving a primary that the sentinels have replaced.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use super::{
    endpoint::Endpoint,
    node::{Location, Node},
    sentinel::{Sentinels, healthy_primaries},
    url,
};

const WATCH_EVERY: Duration = Duration::from_secs(1);

/// Returns a node that follows the primary through failovers. The watching task ends when the node is dropped.
pub fn follow(sentinels: Sentinels) -> Arc<Node> {
    let sentinels = Arc::new(sentinels);
    let node = Node::new(Location::NamedBy(sentinels.clone()));
    tokio::spawn(watch(sentinels, Arc::downgrade(&node)));
    node
}

/// After a failover the old primary can take writes, which will be lost, for several seconds more.
/// So this asks a sentinel, over one lasting connection, and does not wait to be refused.
async fn watch(sentinels: Arc<Sentinels>, node: Weak<Node>) {
    let mut sentinel = None;
    loop {
        tokio::time::sleep(WATCH_EVERY).await;
        let Some(node) = node.upgrade() else { return };
        let Some(link) = node.current() else { continue };
        let ours = address(&link.endpoint);
        if let Some(connection) = &mut sentinel {
            match healthy_primaries(connection).await {
                // Any service's will do, since a user's own client does not tell which it was made for.
                Ok(primaries) if primaries.iter().any(|(_, primary)| ours.as_ref() == Some(primary)) => continue,
                Ok(_) => {}
                Err(_) => sentinel = None,
            }
        }
        // One sentinel can be behind or cut off, so it is the full search that decides.
        if sentinels.primary().await.is_ok_and(|primary| address(&primary) != ours) {
            tracing::warn!("the sentinels name a new Redis primary");
            node.discard(&link);
        }
        if sentinel.is_none() {
            sentinel = sentinels.connect().await.ok();
        }
    }
}

fn address(endpoint: &Endpoint) -> Option<url::Address> {
    url::host_and_port(endpoint.client.get_connection_info().addr())
}
