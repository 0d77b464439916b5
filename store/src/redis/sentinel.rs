//! Finding a primary through Sentinel.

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
    url,
    wire::Endpoint,
};
use crate::StoreError;

pub enum Sentinels {
    Listed(Box<Service>),
    #[cfg(feature = "redis-1")]
    Own(Box<tokio::sync::Mutex<SentinelClient>>),
}

pub struct Service {
    sentinels: Vec<ConnectionInfo>,
    /// The primary's URL, whose host is the service's name.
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
    pub async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let sentinel: Client = match self {
            Self::Listed(service) => service.client(None)?.async_get_sentinel_client().await?,
            #[cfg(feature = "redis-1")]
            Self::Own(client) => in_time(async { client.lock().await.async_get_sentinel_client().await }).await?,
        };
        sentinel.get_multiplexed_async_connection().await
    }
}
