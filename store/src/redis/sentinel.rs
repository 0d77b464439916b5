//! Finding a primary through Sentinel.
//!
//! The `redis` crate's client for this cannot give the primary a URL's settings for TLS, so the sentinels of a URL are
//! asked here.

use std::collections::HashMap;

use futures::{StreamExt, stream::FuturesOrdered};
use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, ErrorKind, RedisError, RedisResult, Role, aio::MultiplexedConnection,
};

#[cfg(feature = "redis-1")]
use super::failure::in_time;
use super::{
    aliases::Aliases,
    credentials::{Credentials, Login},
    endpoint::{Endpoint, logged_in},
    failure::Failure,
    url::{self, Address},
};
use crate::StoreError;

pub enum Sentinels {
    Listed(Box<Service>),
    #[cfg(feature = "redis-1")]
    Own(Box<tokio::sync::Mutex<redis::sentinel::SentinelClient>>),
}

pub struct Service {
    sentinels: Vec<Client>,
    name: String,
    /// The primary's settings, whose host is the service's name.
    primary: Client,
    credentials: Credentials,
    aliases: Aliases,
}

/// The name and the address of each primary that this sentinel takes for healthy.
pub async fn healthy_primaries(sentinel: &mut MultiplexedConnection) -> RedisResult<Vec<(String, Address)>> {
    let services: Vec<HashMap<String, String>> = redis::cmd("SENTINEL").arg("MASTERS").query_async(sentinel).await?;
    let primary = |mut service: HashMap<String, String>| {
        service.get("flags").filter(|flags| !flags.contains("_down"))?;
        Some((service.remove("name")?, (service.remove("ip")?, service.get("port")?.parse().ok()?)))
    };
    Ok(services.into_iter().filter_map(primary).collect())
}

impl Service {
    /// Asks all the sentinels at once, and takes the first in the list that succeeds. If none does, a server's refusal
    /// is reported before a broken connection.
    async fn ask<'a, T, F>(&'a self, ask: impl Fn(&'a Client) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let (mut replies, mut errors): (FuturesOrdered<_>, _) = (self.sentinels.iter().map(ask).collect(), Vec::new());
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(found) => return Ok(found),
                Err(error) => errors.push(error),
            }
        }
        Err(errors.into_iter().min_by_key(RedisError::is_io_error).expect("there is a sentinel"))
    }

    async fn primary(&self, login: Option<Login>) -> RedisResult<Client> {
        let settings = &logged_in(&self.primary, login)?;
        self.ask(|sentinel| self.named_by(sentinel, settings)).await
    }

    /// A sentinel can be behind, so the server that it names is asked for its role.
    async fn named_by(&self, sentinel: &Client, settings: &Client) -> RedisResult<Client> {
        let none =
            || RedisError::from((ErrorKind::MasterNameNotFoundBySentinel, "no sentinel names a healthy primary"));
        let primaries = healthy_primaries(&mut sentinel.get_multiplexed_async_connection().await?).await?;
        let (_, address) = primaries.iter().find(|(name, _)| *name == self.name).ok_or_else(none)?;
        let primary = Client::open(url::moved_to(settings.get_connection_info(), address))?;
        let mut connection = self.aliases.connect(&primary, AsyncConnectionConfig::new()).await?;
        match redis::cmd("ROLE").query_async(&mut connection).await? {
            Role::Primary { .. } => Ok(primary),
            _ => Err(none()),
        }
    }
}

impl Sentinels {
    pub fn listed(
        sentinels: Vec<ConnectionInfo>,
        primary: ConnectionInfo,
        credentials: Credentials,
    ) -> Result<Self, StoreError> {
        let Some((name, _)) = url::host_and_port(primary.addr()) else {
            return Err(StoreError::refused("name the Sentinel service as a host: redis://mymaster"));
        };
        if sentinels.is_empty() {
            return Err(StoreError::refused("give the URL of at least one sentinel"));
        }
        let aliases = Aliases::of(&sentinels);
        let client = |settings| Client::open(settings).map_err(url::unusable);
        let sentinels = sentinels.into_iter().map(client).collect::<Result<_, _>>()?;
        Ok(Self::Listed(Box::new(Service { sentinels, name, primary: client(primary)?, credentials, aliases })))
    }

    /// This opens a connection to the server that the sentinels name, to check its role.
    pub async fn primary(&self) -> Result<Endpoint, Failure> {
        match self {
            Self::Listed(service) => {
                let found = service.credentials.log_in(|login| service.primary(login)).await?;
                Ok(Endpoint::new(found, service.credentials.clone(), service.aliases.clone()))
            }
            #[cfg(feature = "redis-1")]
            Self::Own(client) => {
                let found = in_time(async { client.lock().await.async_get_client().await }).await;
                Ok(Endpoint::new(found.map_err(Failure::connect)?, Credentials::default(), Aliases::default()))
            }
        }
    }

    /// A connection to the first sentinel that answers.
    pub async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        match self {
            Self::Listed(service) => service.ask(answering).await,
            #[cfg(feature = "redis-1")]
            Self::Own(client) => {
                answering(&in_time(async { client.lock().await.async_get_sentinel_client().await }).await?).await
            }
        }
    }
}

async fn answering(sentinel: &Client) -> RedisResult<MultiplexedConnection> {
    let mut connection = sentinel.get_multiplexed_async_connection().await?;
    healthy_primaries(&mut connection).await.map(|_| connection)
}
