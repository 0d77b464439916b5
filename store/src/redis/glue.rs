//! Stores made from your own clients of version 1 of the `redis` crate, for settings that a URL
//! cannot hold, such as certificates that are in no file.

use super::{RedisStore, aliases::Aliases, credentials::Credentials, endpoint::Endpoint, topology::Topology};
use crate::StoreError;

/// Connects to one server, which must not be a node of a cluster.
pub async fn connect(client: redis::Client) -> Result<RedisStore, StoreError> {
    let endpoint = Endpoint::new(client, Credentials::default(), Aliases::default());
    RedisStore::open(Topology::standalone(endpoint).await?).await
}

/// Connects through Sentinel. The client must be built for `SentinelServerType::Master`.
#[cfg(feature = "redis-sentinel")]
pub async fn connect_sentinel(client: redis::sentinel::SentinelClient) -> Result<RedisStore, StoreError> {
    let sentinels = super::sentinel::Sentinels::Own(Box::new(client.into()));
    RedisStore::open(Topology::Single(super::failover::follow(sentinels))).await
}
