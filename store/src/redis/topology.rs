//! What differs between one server, Sentinel and Cluster: how to connect.

use futures::{StreamExt, stream::BoxStream};
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionInfo, FromRedisValue, IntoConnectionInfo, Msg, RedisResult};

use super::batch::Batcher;
use crate::StoreError;

pub enum Topology {
    Standalone(Box<Client>),
    #[cfg(feature = "redis-sentinel")]
    Sentinel(Box<tokio::sync::Mutex<redis::sentinel::SentinelClient>>),
    #[cfg(feature = "redis-cluster")]
    Cluster(Box<redis::cluster::ClusterClient>),
}

pub enum Link {
    Node {
        batcher: Batcher,
        #[cfg(feature = "redis-sentinel")]
        address: redis::ConnectionAddr,
    },
    #[cfg(feature = "redis-cluster")]
    Cluster(redis::cluster_async::ClusterConnection),
}

/// The cause is left out, since it can quote the URL, and the URL can hold a password.
fn unusable(_: redis::RedisError) -> StoreError {
    StoreError::refused(
        "unusable Redis URL; write redis://[user][:password]@host[:port][/db] with special characters \
         percent-encoded, or rediss:// with the feature `redis-tls`",
    )
}

fn parse(url: &str) -> Result<ConnectionInfo, StoreError> {
    let info = url.trim().into_connection_info().map_err(unusable)?;
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    Ok(info.set_tcp_settings(tcp))
}

#[cfg(any(feature = "redis-sentinel", feature = "redis-cluster"))]
fn parse_all(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<ConnectionInfo>, StoreError> {
    urls.into_iter().map(|url| parse(url.as_ref())).collect()
}

impl Topology {
    pub fn standalone(url: &str) -> Result<Self, StoreError> {
        Client::open(parse(url)?).map(Box::new).map(Self::Standalone).map_err(unusable)
    }

    #[cfg(feature = "redis-sentinel")]
    pub fn sentinel(sentinels: impl IntoIterator<Item = impl AsRef<str>>, primary: &str) -> Result<Self, StoreError> {
        use redis::{
            ConnectionAddr, TlsMode,
            sentinel::{SentinelClient, SentinelNodeConnectionInfo, SentinelServerType},
        };
        let primary = parse(primary)?;
        let node = SentinelNodeConnectionInfo::default()
            .set_redis_connection_info(primary.redis_settings().clone())
            .set_tcp_settings(primary.tcp_settings().clone());
        let (service, node) = match primary.addr() {
            ConnectionAddr::Tcp(host, _) => (host.clone(), node),
            ConnectionAddr::TcpTls { host, .. } => (host.clone(), node.set_tls_mode(TlsMode::Secure)),
            _ => return Err(StoreError::refused("name the Sentinel service as a host: redis://mymaster")),
        };
        let client = SentinelClient::build(parse_all(sentinels)?, service, Some(node), SentinelServerType::Master);
        Ok(Self::Sentinel(Box::new(client.map_err(unusable)?.into())))
    }

    #[cfg(feature = "redis-cluster")]
    pub fn cluster(nodes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, StoreError> {
        let client = redis::cluster::ClusterClient::builder(parse_all(nodes)?)
            .use_protocol(redis::ProtocolVersion::RESP3)
            .tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true))
            .min_retry_wait(10)
            .max_retry_wait(200);
        Ok(Self::Cluster(Box::new(client.build().map_err(unusable)?)))
    }

    pub async fn connect(&self) -> RedisResult<Link> {
        match self {
            Self::Standalone(client) => connect_node(client).await,
            #[cfg(feature = "redis-sentinel")]
            Self::Sentinel(sentinel) => connect_node(&sentinel.lock().await.async_get_client().await?).await,
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(client) => client.get_async_connection().await.map(Link::Cluster),
        }
    }

    /// A connection of its own, subscribed to `channels`. The stream ends when it breaks.
    pub async fn listen(&self, channels: [&str; 2]) -> RedisResult<BoxStream<'static, Msg>> {
        match self {
            Self::Standalone(client) => listen_node(client, channels).await,
            #[cfg(feature = "redis-sentinel")]
            Self::Sentinel(sentinel) => listen_node(&sentinel.lock().await.async_get_client().await?, channels).await,
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(client) => listen_cluster(client, channels).await,
        }
    }

    #[cfg(feature = "redis-sentinel")]
    pub async fn has_moved_from(&self, link: &Link) -> RedisResult<bool> {
        match (self, link) {
            (Self::Sentinel(sentinel), Link::Node { address, .. }) => {
                Ok(sentinel.lock().await.async_get_client().await?.get_connection_info().addr() != address)
            }
            _ => Ok(false),
        }
    }
}

impl Link {
    pub async fn send<T: FromRedisValue>(&self, command: Cmd) -> RedisResult<T> {
        match self {
            Self::Node { batcher, .. } => Ok(T::from_redis_value(batcher.send(command).await?)?),
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(connection) => {
                Box::pin(super::connection::in_time(command.query_async(&mut connection.clone()))).await
            }
        }
    }
}

async fn connect_node(client: &Client) -> RedisResult<Link> {
    // `in_time` keeps the time.
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    Ok(Link::Node {
        batcher: Batcher::new(client.get_multiplexed_async_connection_with_config(&config).await?),
        #[cfg(feature = "redis-sentinel")]
        address: client.get_connection_info().addr().clone(),
    })
}

async fn listen_node(client: &Client, channels: [&str; 2]) -> RedisResult<BoxStream<'static, Msg>> {
    let mut pubsub = client.get_async_pubsub().await?;
    for channel in channels {
        pubsub.subscribe(channel).await?;
    }
    Ok(pubsub.into_on_message().boxed())
}

#[cfg(feature = "redis-cluster")]
async fn listen_cluster(
    client: &redis::cluster::ClusterClient,
    channels: [&str; 2],
) -> RedisResult<BoxStream<'static, Msg>> {
    let (sender, mut pushes) = tokio::sync::mpsc::unbounded_channel();
    let config = redis::cluster::ClusterConfig::new().set_push_sender(sender);
    let mut connection = client.get_async_connection_with_config(config).await?;
    // One command, so that one node serves the channel and its probe.
    connection.subscribe(&channels[..]).await?;
    Ok(Box::pin(async_stream::stream! {
        let _open = connection;
        while let Some(push) = pushes.recv().await.filter(|push| push.kind != redis::PushKind::Disconnection) {
            if let Some(message) = Msg::from_push_info(push) {
                yield message;
            }
        }
    }))
}
