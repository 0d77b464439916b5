//! TLS to a server that is known only by its IP address.
//!
//! By default, sentinels and a cluster's nodes announce addresses, while certificates have names. So such a server may
//! instead prove any name that the user gave for the sentinels or the seeds.

use std::{net::SocketAddr, sync::Arc};

use futures::{FutureExt, future::select_ok, stream::BoxStream};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, Msg, ProtocolVersion, PushKind, RedisError,
    RedisFuture, RedisResult, aio::MultiplexedConnection, io::AsyncDNSResolver,
};

use super::url;

pub type Messages = BoxStream<'static, Msg>;

/// The names that a certificate may have in place of its server's address. The default is none.
#[derive(Clone, Default)]
pub struct Aliases(Arc<[String]>);

/// Resolves every name to one address.
struct Pinned(SocketAddr);

impl AsyncDNSResolver for Pinned {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        _: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async { Ok(Box::new(std::iter::once(self.0)) as Box<_>) })
    }
}

impl Aliases {
    #[cfg(any(feature = "redis-sentinel", feature = "redis-cluster"))]
    pub fn of(servers: &[ConnectionInfo]) -> Self {
        let hosts = servers.iter().filter_map(|server| Some(url::host_and_port(server.addr())?.0));
        Self(hosts.collect::<std::collections::BTreeSet<_>>().into_iter().collect())
    }

    pub async fn connect(&self, client: &Client, config: AsyncConnectionConfig) -> RedisResult<MultiplexedConnection> {
        match client.get_multiplexed_async_connection_with_config(&config).await {
            Err(refusal) => self.try_each(client.get_connection_info(), config, refusal).await,
            connected => connected,
        }
    }

    /// Subscribes after an ordinary subscriber has met `refusal`. The `redis` crate gives that kind no resolver, so
    /// this is a connection for commands, which gets messages in RESP3.
    pub async fn listen(&self, client: &Client, refusal: RedisError, channels: [&str; 2]) -> RedisResult<Messages> {
        let (info, (sender, mut pushes)) = (client.get_connection_info(), tokio::sync::mpsc::unbounded_channel());
        let info = info.clone().set_redis_settings(info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3));
        let mut connection =
            self.try_each(&info, AsyncConnectionConfig::new().set_push_sender(sender), refusal).await?;
        for channel in channels {
            connection.subscribe(channel).await?;
        }
        Ok(Box::pin(async_stream::stream! {
            let _open = connection;
            while let Some(push) = pushes.recv().await.filter(|push| push.kind != PushKind::Disconnection) {
                if let Some(message) = Msg::from_push_info(push) {
                    yield message;
                }
            }
        }))
    }

    /// Connects to the same address under each alias at once, if `refusal` can be about the certificate.
    async fn try_each(
        &self,
        info: &ConnectionInfo,
        config: AsyncConnectionConfig,
        refusal: RedisError,
    ) -> RedisResult<MultiplexedConnection> {
        let address = url::host_and_port(info.addr()).and_then(|(host, port)| Some((host.parse().ok()?, port)));
        let is_of_handshake = matches!(info.addr(), ConnectionAddr::TcpTls { .. })
            && refusal.is_io_error()
            && !refusal.is_connection_refusal()
            && !refusal.is_timeout();
        let Some((ip, port)) = address.filter(|_| !self.0.is_empty() && is_of_handshake) else {
            return Err(refusal);
        };
        let config = &config.set_dns_resolver(Pinned(SocketAddr::new(ip, port)));
        let attempts = self.0.iter().map(|alias| {
            let client = Client::open(url::moved_to(info, &(alias.clone(), port)));
            async move { client?.get_multiplexed_async_connection_with_config(config).await }.boxed()
        });
        Ok(select_ok(attempts).await?.0)
    }
}
