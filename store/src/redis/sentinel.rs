//! Finding a primary through Sentinel, and leaving it when it is replaced.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use redis::{
    Client, ConnectionAddr, ConnectionInfo, RedisResult, TlsMode,
    aio::MultiplexedConnection,
    sentinel::{SentinelClient, SentinelNodeConnectionInfo, SentinelServerType},
};

#[cfg(feature = "redis-1")]
use super::failure::in_time;
use super::{
    credentials::{Credentials, Login},
    failure::Failure,
    node::{Location, Node},
    url,
    wire::Endpoint,
};
use crate::StoreError;

const WATCH_EVERY: Duration = Duration::from_secs(1);

pub enum Sentinels {
    Listed(Box<Service>),
    #[cfg(feature = "redis-1")]
    Own(Box<tokio::sync::Mutex<SentinelClient>>),
}

pub struct Service {
    sentinels: Vec<ConnectionInfo>,
    /// Its host is the service's name.
    primary: ConnectionInfo,
    credentials: Credentials,
}

impl Service {
    /// A client is made for each use, since it keeps the password that it was made with.
    fn client(&self, login: Option<Login>) -> RedisResult<SentinelClient> {
        let settings = self.primary.redis_settings();
        let mut node = SentinelNodeConnectionInfo::default()
            .set_redis_connection_info(login.map_or_else(|| settings.clone(), |login| login.applied_to(settings)))
            .set_tcp_settings(self.primary.tcp_settings().clone());
        if matches!(self.primary.addr(), ConnectionAddr::TcpTls { .. }) {
            node = node.set_tls_mode(TlsMode::Secure);
        }
        let name = url::host_and_port(self.primary.addr()).unwrap_or_default().0;
        SentinelClient::build(self.sentinels.clone(), name, Some(node), SentinelServerType::Master)
    }
}

impl Sentinels {
    pub fn listed(
        sentinels: Vec<ConnectionInfo>,
        primary: ConnectionInfo,
        credentials: Credentials,
    ) -> Result<Self, StoreError> {
        if url::host_and_port(primary.addr()).is_none() {
            return Err(StoreError::refused("name the Sentinel service as a host: redis://mymaster"));
        }
        let service = Service { sentinels, primary, credentials };
        service.client(None).map_err(url::unusable)?;
        Ok(Self::Listed(Box::new(service)))
    }

    /// A node that is always the primary, for as long as it is kept.
    pub fn follow(self) -> Arc<Node> {
        let sentinels = Arc::new(self);
        let node = Node::new(Location::NamedBy(sentinels.clone()));
        tokio::spawn(watch(sentinels, Arc::downgrade(&node)));
        node
    }

    /// This opens a connection to the server that the sentinels name, to check its role.
    pub async fn primary(&self) -> Result<Endpoint, Failure> {
        let (client, credentials) = match self {
            Self::Listed(service) => {
                let find = |login| async { service.client(login)?.async_get_client().await };
                (service.credentials.log_in(find).await?, service.credentials.clone())
            }
            #[cfg(feature = "redis-1")]
            Self::Own(client) => {
                let found = in_time(async { client.lock().await.async_get_client().await }).await;
                (found.map_err(Failure::connect)?, Credentials::default())
            }
        };
        Ok(Endpoint::Server(Box::new(client), credentials))
    }

    /// A connection to the first sentinel that answers.
    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let sentinel: Client = match self {
            Self::Listed(service) => service.client(None)?.async_get_sentinel_client().await?,
            #[cfg(feature = "redis-1")]
            Self::Own(client) => in_time(async { client.lock().await.async_get_sentinel_client().await }).await?,
        };
        sentinel.get_multiplexed_async_connection().await
    }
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
                Ok(primaries) if ours.as_ref().is_some_and(|ours| primaries.contains(ours)) => continue,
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
    url::host_and_port(endpoint.client()?.get_connection_info().addr())
}

/// Those of every service, since a user's own client does not tell which one it was made for.
async fn healthy_primaries(sentinel: &mut MultiplexedConnection) -> RedisResult<Vec<url::Address>> {
    let services: Vec<HashMap<String, String>> = redis::cmd("SENTINEL").arg("MASTERS").query_async(sentinel).await?;
    let healthy = services.iter().filter(|service| service.get("flags").is_some_and(|flags| !flags.contains("_down")));
    Ok(healthy.filter_map(|service| Some((service.get("ip")?.clone(), service.get("port")?.parse().ok()?))).collect())
}
