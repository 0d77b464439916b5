//! The ways to connect by URL.

use std::fmt;

use super::{
    RedisStore, aliases::Aliases, credentials::Credentials, endpoint::Endpoint, rights::Account, topology::Topology,
    url,
};
use crate::StoreError;

/// Connects with credentials that rotate. [`RedisStore::with_credentials`] makes one.
#[derive(Clone)]
#[must_use]
pub struct RedisConnector {
    credentials: Credentials,
}

impl RedisConnector {
    pub(super) fn new(credentials: Credentials) -> Self {
        Self { credentials }
    }

    fn account(&self, server: Option<&redis::ConnectionInfo>, extra_rights: &str) -> Account {
        let known = server.filter(|_| !self.credentials.are_supplied());
        Account::new(known.map(redis::ConnectionInfo::redis_settings), extra_rights)
    }

    /// As [`RedisStore::connect`].
    pub async fn connect(self, url: impl AsRef<str>) -> Result<RedisStore, StoreError> {
        let client = redis::Client::open(url::parse(url.as_ref())?).map_err(url::unusable)?;
        let account = self.account(Some(client.get_connection_info()), "");
        let endpoint = Endpoint::new(client, self.credentials, Aliases::default());
        RedisStore::open(account, Topology::standalone(endpoint).await).await
    }

    /// As [`RedisStore::connect_sentinel`]. The credentials are those of the data nodes: the sentinels'
    /// own stay in their URLs.
    #[cfg(feature = "redis-sentinel")]
    pub async fn connect_sentinel(
        self,
        sentinels: impl IntoIterator<Item = impl AsRef<str>>,
        primary: impl AsRef<str>,
    ) -> Result<RedisStore, StoreError> {
        let (sentinels, primary) = (url::parse_all(sentinels)?, url::parse(primary.as_ref())?);
        let mut account = self.account(Some(&primary), " +role");
        account.watcher = super::rights::user_of(sentinels.first().map(redis::ConnectionInfo::redis_settings));
        let sentinels = super::sentinel::Sentinels::listed(sentinels, primary, self.credentials)?;
        RedisStore::open(account, Ok(Topology::Single(super::failover::follow(sentinels)))).await
    }

    /// As [`RedisStore::connect_cluster`].
    #[cfg(feature = "redis-cluster")]
    pub async fn connect_cluster(
        self,
        nodes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<RedisStore, StoreError> {
        let seeds = url::parse_all(nodes)?;
        let account = self.account(seeds.first(), " +cluster|slots");
        let cluster = super::cluster::Cluster::open(seeds, self.credentials).await;
        RedisStore::open(account, cluster.map(Topology::Cluster)).await
    }
}

impl fmt::Debug for RedisConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisConnector").finish_non_exhaustive()
    }
}
