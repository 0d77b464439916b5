//! One server's address, and how to connect to it.

use std::sync::Arc;

use futures::StreamExt;
use redis::{AsyncConnectionConfig, Client, RedisResult, aio::MultiplexedConnection};

use super::{
    aliases::{Aliases, Messages},
    credentials::{Credentials, Login},
    failure::Failure,
};

#[derive(Clone)]
pub struct Endpoint {
    pub client: Arc<Client>,
    credentials: Credentials,
    aliases: Aliases,
}

impl Endpoint {
    pub fn new(client: Client, credentials: Credentials, aliases: Aliases) -> Self {
        Self { client: Arc::new(client), credentials, aliases }
    }

    pub async fn connect(&self) -> Result<MultiplexedConnection, Failure> {
        self.credentials.log_in(|login| self.connect_as(login)).await
    }

    /// A connection of its own, subscribed to `channels`. The stream ends when it breaks.
    pub async fn listen(&self, channels: [&str; 2]) -> Result<Messages, Failure> {
        self.credentials.log_in(|login| self.listen_as(login, channels)).await
    }

    async fn connect_as(&self, login: Option<Login>) -> RedisResult<MultiplexedConnection> {
        // The crate's own limits would apply to each command, whatever its size.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection = self.aliases.connect(&logged_in(&self.client, login)?, config).await?;
        // A server that hangs, or that wants a password, accepts the connection all the same.
        redis::cmd("PING").exec_async(&mut connection).await?;
        Ok(connection)
    }

    async fn listen_as(&self, login: Option<Login>, channels: [&str; 2]) -> RedisResult<Messages> {
        let client = logged_in(&self.client, login)?;
        let mut pubsub = match client.get_async_pubsub().await {
            Ok(pubsub) => pubsub,
            Err(refusal) => return self.aliases.listen(&client, refusal, channels).await,
        };
        for channel in channels {
            pubsub.subscribe(channel).await?;
        }
        Ok(pubsub.into_on_message().boxed())
    }
}

pub fn logged_in(client: &Client, login: Option<Login>) -> RedisResult<Client> {
    let Some(login) = login else { return Ok(client.clone()) };
    let info = client.get_connection_info();
    Client::open(info.clone().set_redis_settings(login.applied_to(info.redis_settings())))
}
