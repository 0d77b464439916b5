//! Stores made from your own clients of version 1 of the `redis` crate, for settings that a URL
//! cannot hold, such as certificates that are in no file.

use super::{RedisStore, credentials::Credentials, topology::Topology, wire::Endpoint};
use crate::StoreError;

/// Connects to one server, which must not be a node of a cluster.
pub async fn connect(client: redis::Client) -> Result<RedisStore, StoreError> {
    RedisStore::open(Topology::standalone(Endpoint::Server(Box::new(client), Credentials::default())).await?).await
}

/// Connects through Sentinel. The client must be built for `SentinelServerType::Master`.
#[cfg(feature = "redis-sentinel")]
pub async fn connect_sentinel(client: redis::sentinel::SentinelClient) -> Result<RedisStore, StoreError> {
    let sentinels = super::sentinel::Sentinels::Own(Box::new(client.into()));
    RedisStore::open(Topology::Single(super::failover::follow(sentinels))).await
}

/// Connects to a cluster. The client must use RESP3, which pub/sub on a cluster needs.
///
/// Your client does the routing and the retries, so a dead shard can delay calls on the others. It does
/// not tell which database it uses: give each database other than 0 a [prefix](RedisStore::prefix) of its own.
#[cfg(feature = "redis-cluster")]
pub async fn connect_cluster(client: redis::cluster::ClusterClient) -> Result<RedisStore, StoreError> {
    use super::node::{Location, Node};
    let node = Node::new(Location::Fixed(Endpoint::OwnCluster(Box::new(client))));
    RedisStore::open(Topology::Single(node)).await
}
