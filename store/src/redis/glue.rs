//! Stores made from your own clients of version 1 of the `redis` crate, for settings that a URL
//! cannot hold, such as a private certificate authority.

use super::{RedisStore, topology::Topology};
use crate::StoreError;

/// Connects to one server.
pub async fn connect(client: redis::Client) -> Result<RedisStore, StoreError> {
    RedisStore::open(Topology::Standalone(Box::new(client))).await
}

/// Connects through Sentinel. The client must be built for `SentinelServerType::Master`.
#[cfg(feature = "redis-sentinel")]
pub async fn connect_sentinel(client: redis::sentinel::SentinelClient) -> Result<RedisStore, StoreError> {
    RedisStore::open(Topology::Sentinel(Box::new(client.into()))).await
}

/// Connects to a cluster. The client must use RESP3, which pub/sub on a cluster needs.
#[cfg(feature = "redis-cluster")]
pub async fn connect_cluster(client: redis::cluster::ClusterClient) -> Result<RedisStore, StoreError> {
    RedisStore::open(Topology::Cluster(Box::new(client))).await
}
