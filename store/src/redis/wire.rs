//! One connection of the `redis` crate, and how to make another like it.

use futures::{StreamExt, stream::BoxStream};
use redis::{
    AsyncConnectionConfig, Client, Msg, Pipeline, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};

#[cfg(all(feature = "redis-1", feature = "redis-cluster"))]
use super::own_cluster;
use super::{
    credentials::{Credentials, Login},
    failure::Failure,
    request::Request,
};

pub type Messages = BoxStream<'static, Msg>;

/// Where connections go.
#[derive(Clone)]
pub enum Endpoint {
    Server(Box<Client>, Credentials),
    #[cfg(all(feature = "redis-1", feature = "redis-cluster"))]
    OwnCluster(Box<redis::cluster::ClusterClient>),
}

pub enum Wire {
    Server(MultiplexedConnection),
    #[cfg(all(feature = "redis-1", feature = "redis-cluster"))]
    OwnCluster(redis::cluster_async::ClusterConnection),
}

impl Endpoint {
    /// The client for the one server that this is, if it is one.
    pub fn client(&self) -> Option<&Client> {
        match self {
            Self::Server(client, _) => Some(client),
            #[cfg(all(feature = "redis-1", feature = "redis-cluster"))]
            Self::OwnCluster(_) => None,
        }
    }

    pub async fn connect(&self) -> Result<Wire, Failure> {
        match self {
            Self::Server(client, credentials) => {
                credentials.log_in(|login| connect(client, login)).await.map(Wire::Server)
            }
            #[cfg(all(feature = "redis-1", feature = "redis-cluster"))]
            Self::OwnCluster(client) => own_cluster::connect(client).await.map(Wire::OwnCluster),
        }
    }

    /// A connection of its own, subscribed to `channels`. The stream ends when it breaks.
    pub async fn listen(&self, channels: [&str; 2]) -> Result<Messages, Failure> {
        match self {
            Self::Server(client, credentials) => credentials.log_in(|login| listen(client, login, channels)).await,
            #[cfg(all(feature = "redis-1", feature = "redis-cluster"))]
            Self::OwnCluster(client) => own_cluster::listen(client, channels).await,
        }
    }
}

impl Wire {
    /// Sends at once, to the server of `key`, and waits without a limit. A server's refusal is a value.
    #[cfg_attr(not(all(feature = "redis-1", feature = "redis-cluster")), expect(unused_variables))]
    pub async fn send(&self, key: &str, request: Request) -> RedisResult<Value> {
        match self {
            Self::Server(connection) => {
                let mut pipeline = Pipeline::new();
                request.into_commands().for_each(|command| _ = pipeline.add_command(command));
                let mut replies = connection.clone().req_packed_commands(&pipeline, 0, pipeline.len()).await?;
                Ok(replies.pop().unwrap_or(Value::Nil))
            }
            #[cfg(all(feature = "redis-1", feature = "redis-cluster"))]
            Self::OwnCluster(connection) => own_cluster::send(connection, key, request).await,
        }
    }
}

pub fn logged_in(client: &Client, login: Option<Login>) -> RedisResult<Client> {
    let Some(login) = login else { return Ok(client.clone()) };
    let info = client.get_connection_info();
    Client::open(info.clone().set_redis_settings(login.applied_to(info.redis_settings())))
}

async fn connect(client: &Client, login: Option<Login>) -> RedisResult<MultiplexedConnection> {
    // The crate's own limits would apply to each command, whatever its size.
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    let mut connection = logged_in(client, login)?.get_multiplexed_async_connection_with_config(&config).await?;
    // A server that hangs, or that wants a password, accepts the connection all the same.
    redis::cmd("PING").exec_async(&mut connection).await?;
    Ok(connection)
}

async fn listen(client: &Client, login: Option<Login>, channels: [&str; 2]) -> RedisResult<Messages> {
    let mut pubsub = logged_in(client, login)?.get_async_pubsub().await?;
    for channel in channels {
        pubsub.subscribe(channel).await?;
    }
    Ok(pubsub.into_on_message().boxed())
}
