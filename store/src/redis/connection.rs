//! The shared connection: made on demand, and dropped at the first sign that it is of no use.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError};
use tokio::time::timeout;

use super::topology::{Link, Topology};
use crate::StoreError;

/// How long connecting, or a reply, may take. Two of these fit in the engine's patience, so a
/// connection that went silent is replaced within one request.
const TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Connection {
    pub topology: Topology,
    current: Mutex<Option<Arc<Link>>>,
    connecting: tokio::sync::Mutex<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect to Redis: {0}")]
    Connect(RedisError),
    #[error("Redis failed: {0}")]
    Command(RedisError),
}

impl Failure {
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Command(error) => error.code(),
            Self::Connect(_) => None,
        }
    }

    /// Before version 7, Redis wraps a script's error in one of its own.
    fn says(&self, code: &str) -> bool {
        let wrapped = |error: &RedisError| error.detail().is_some_and(|detail| detail.contains(&format!("-{code} ")));
        self.code() == Some(code) || matches!(self, Self::Command(error) if wrapped(error))
    }

    /// Whether a new connection, perhaps to another server, might do better.
    fn spoils_the_link(&self) -> bool {
        self.code().is_none() || ["READONLY", "MASTERDOWN", "NOAUTH"].iter().any(|code| self.says(code))
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match &failure {
            _ if failure.says("OOM") => Self::full("Redis has reached its memory limit (maxmemory)"),
            Failure::Connect(_) => Self::refused(failure),
            Failure::Command(error) if matches!(error.kind(), ErrorKind::Server(_) | ErrorKind::Extension) => {
                Self::refused(failure)
            }
            Failure::Command(_) => Self::uncertain(failure),
        }
    }
}

pub async fn in_time<T>(operation: impl Future<Output = Result<T, RedisError>>) -> Result<T, RedisError> {
    let silence = || std::io::Error::new(std::io::ErrorKind::TimedOut, format!("no answer in {TIMEOUT:?}"));
    timeout(TIMEOUT, operation).await.map_err(|_| silence())?
}

pub async fn connecting<T>(attempt: impl Future<Output = Result<T, RedisError>>) -> Result<T, Failure> {
    // Boxed, because a TLS handshake's future is large and would be part of every command's.
    in_time(Box::pin(attempt)).await.map_err(Failure::Connect)
}

impl Connection {
    pub async fn open(topology: Topology) -> Result<Arc<Self>, Failure> {
        let connection = Arc::new(Self { topology, current: Mutex::default(), connecting: Default::default() });
        // A server that wants a password accepts the connection, and objects only to a command.
        connection.send::<()>(redis::cmd("PING")).await?;
        #[cfg(feature = "redis-sentinel")]
        if matches!(connection.topology, Topology::Sentinel(_)) {
            tokio::spawn(follow_failovers(Arc::downgrade(&connection)));
        }
        Ok(connection)
    }

    async fn link(&self) -> Result<Arc<Link>, Failure> {
        if let Some(link) = self.current.lock().clone() {
            return Ok(link);
        }
        connecting(async {
            let _turn = self.connecting.lock().await;
            if let Some(link) = self.current.lock().clone() {
                return Ok(link);
            }
            let link = Arc::new(self.topology.connect().await?);
            *self.current.lock() = Some(link.clone());
            Ok(link)
        })
        .await
    }

    fn discard(&self, link: &Arc<Link>) {
        self.current.lock().take_if(|current| Arc::ptr_eq(current, link));
    }

    /// Sends a command once.
    pub async fn send<T: FromRedisValue>(&self, command: Cmd) -> Result<T, Failure> {
        let link = self.link().await?;
        let failure = match link.send(command).await {
            Ok(reply) => return Ok(reply),
            Err(error) => Failure::Command(error),
        };
        if failure.spoils_the_link() {
            self.discard(&link);
        }
        Err(failure)
    }
}

/// After a failover the old primary can take writes, which will be lost, for several seconds more.
/// So ask the sentinels, and do not wait to be refused.
#[cfg(feature = "redis-sentinel")]
async fn follow_failovers(connection: std::sync::Weak<Connection>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let Some(connection) = connection.upgrade() else { return };
        let Some(link) = connection.current.lock().clone() else { continue };
        if connecting(connection.topology.has_moved_from(&link)).await.unwrap_or(false) {
            tracing::warn!("the sentinels name a new Redis primary");
            connection.discard(&link);
        }
    }
}
