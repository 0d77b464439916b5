//! Stores made from your own clients of version 1 of the `redis` crate, for settings that a URL
//! cannot hold, such as certificates that are in no file.

use super::{
    RedisStore, aliases::Aliases, credentials::Credentials, endpoint::Endpoint, rights::Account, topology::Topology,
};
use crate::StoreError;

/// Connects to one server, which must not be a node of a cluster.
pub async fn connect(client: redis::Client) -> Result<RedisStore, StoreError> {
    let account = Account::new(Some(client.get_connection_info().redis_settings()), "");
    let endpoint = Endpoint::new(client, Credentials::default(), Aliases::default());
    RedisStore::open(account, Topology::standalone(endpoint).await).await
}

/// Connects through Sentinel. The client must be built for `SentinelServerType::Master`.
#[cfg(feature = "redis-sentinel")]
pub async fn connect_sentinel(client: redis::sentinel::SentinelClient) -> Result<RedisStore, StoreError> {
    let sentinels = super::sentinel::Sentinels::Own(Box::new(client.into()));
    RedisStore::open(Account::new(None, " +role"), Ok(Topology::Single(super::failover::follow(sentinels)))).await
}
