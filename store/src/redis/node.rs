//! The connections to one server: made on demand, and dropped at the first sign that they are of no use.

use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use redis::{Value, aio::MultiplexedConnection};
use tokio::time::Instant;

#[cfg(feature = "redis-sentinel")]
use super::sentinel::Sentinels;
use super::{
    aliases::Messages,
    batch::Batcher,
    endpoint::Endpoint,
    failure::Failure,
    request::{Bundle, Request},
    transfer::Transfers,
};

/// How the server is found.
pub enum Location {
    Fixed(Endpoint),
    #[cfg(feature = "redis-sentinel")]
    NamedBy(Arc<Sentinels>),
}

pub struct Node {
    location: Location,
    current: Mutex<Option<Arc<Link>>>,
    /// Held while connecting. It holds the time and the failure of the last attempt that failed.
    connecting: tokio::sync::Mutex<Option<(Instant, Failure)>>,
    transfers: Transfers,
}

/// A server's connections. They are dropped together, since whatever breaks one has usually broken the others.
pub struct Link {
    pub endpoint: Endpoint,
    /// The connection for small commands.
    shared: Batcher,
    /// Connections for large values, between transfers.
    idle: Mutex<Vec<MultiplexedConnection>>,
}

impl Node {
    pub fn new(location: Location) -> Arc<Self> {
        let (current, connecting) = Default::default();
        Arc::new(Self { location, current, connecting, transfers: Transfers::new() })
    }

    /// The link, if there is one that is not known to have failed.
    pub fn current(&self) -> Option<Arc<Link>> {
        self.current.lock().clone().filter(|link| !link.shared.has_failed())
    }

    pub fn discard(&self, link: &Arc<Link>) {
        self.current.lock().take_if(|current| Arc::ptr_eq(current, link));
    }

    pub async fn link(&self) -> Result<Arc<Link>, Failure> {
        match self.current() {
            Some(link) => Ok(link),
            // Boxed, because a TLS handshake's future is large and would be part of every command's.
            None => self.connect().boxed().await,
        }
    }

    /// Makes a new link. Callers that wait for one attempt share its failure, so that they do not each sit through a
    /// timeout in turn.
    async fn connect(&self) -> Result<Arc<Link>, Failure> {
        let arrived = Instant::now();
        let mut last_failure = self.connecting.lock().await;
        if let Some(link) = self.current() {
            return Ok(link);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(failed, _)| *failed > arrived) {
            return Err(failure.clone());
        }
        let attempt = async {
            let endpoint = self.locate().await?;
            Ok(Arc::new(Link { shared: Batcher::new(endpoint.connect().await?), endpoint, idle: Mutex::default() }))
        };
        attempt
            .await
            .inspect(|link| *self.current.lock() = Some(link.clone()))
            .inspect_err(|failure: &Failure| *last_failure = Some((Instant::now(), failure.clone())))
    }

    async fn locate(&self) -> Result<Endpoint, Failure> {
        match &self.location {
            Location::Fixed(endpoint) => Ok(endpoint.clone()),
            #[cfg(feature = "redis-sentinel")]
            Location::NamedBy(sentinels) => sentinels.primary().await,
        }
    }

    /// Sends a request once.
    pub async fn send(&self, request: Request) -> Result<Value, Failure> {
        if request.is_large() {
            return Box::pin(self.transfer(request)).await;
        }
        let link = self.link().await?;
        link.shared.send(request).await.inspect_err(|failure| self.discard_if_spoiled(&link, failure))
    }

    /// Sends a large request on a connection of its own. If this future is dropped, that connection closes, so the
    /// transfer stops using bandwidth.
    async fn transfer(&self, request: Request) -> Result<Value, Failure> {
        let turn = self.transfers.turn().await;
        // The link is fetched after the wait for a turn, since the primary may have moved meanwhile.
        let link = self.link().await?;
        let idle = link.idle.lock().pop();
        let connection = match idle {
            Some(connection) => connection,
            // A failure here does not discard the link, since a server with no room for another connection may still
            // serve the shared one.
            None => link.endpoint.connect().await?,
        };
        let (size, alone) = (request.size, Bundle::of(request));
        let reply = turn.send(&connection, &alone.command(), size).await;
        if reply.is_ok() {
            link.idle.lock().push(connection);
        }
        let reply = reply.map_err(Failure::Command).and_then(|reply| alone.split(reply).remove(0));
        reply.inspect_err(|failure| self.discard_if_spoiled(&link, failure))
    }

    fn discard_if_spoiled(&self, link: &Arc<Link>, failure: &Failure) {
        if failure.spoils_the_link() {
            self.discard(link);
        }
    }

    pub async fn listen(&self, channels: [&str; 2]) -> Result<Messages, Failure> {
        self.locate().await?.listen(channels).await
    }
}
