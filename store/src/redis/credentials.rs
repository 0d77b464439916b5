//! A user and password that are asked for at each new connection.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use redis::{ErrorKind, RedisConnectionInfo, RedisError, RedisResult};
use tokio::time::timeout;

use super::failure::{Failure, in_time};
use crate::StoreError;

/// A token service can be much slower than Redis, so its time does not count against Redis's.
const SUPPLY_WITHIN: Duration = Duration::from_secs(10);

type Supply = dyn Fn() -> BoxFuture<'static, Result<(String, String), StoreError>> + Send + Sync;

/// The default supplies none, and leaves those of the URL in force.
#[derive(Clone, Default)]
pub struct Credentials(Option<Arc<Supply>>);

pub struct Login {
    user: String,
    password: String,
}

impl Login {
    pub fn applied_to(self, settings: &RedisConnectionInfo) -> RedisConnectionInfo {
        let user = if self.user.is_empty() { "default" } else { &self.user };
        settings.clone().set_username(user).set_password(self.password)
    }
}

impl Credentials {
    pub fn new<F>(supply: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(String, String), StoreError>> + Send + 'static,
    {
        Self(Some(Arc::new(move || supply().boxed())))
    }

    pub fn are_supplied(&self) -> bool {
        self.0.is_some()
    }

    /// Connects in time with fresh credentials. If they are refused it asks once more, since they may
    /// have been rotated on their way.
    pub async fn log_in<T, F>(&self, connect: impl Fn(Option<Login>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let mut outcome = in_time(connect(self.ask().await?)).await;
        if self.are_supplied() && outcome.as_ref().is_err_and(is_refusal) {
            outcome = in_time(connect(self.ask().await?)).await;
        }
        outcome.map_err(Failure::connect)
    }

    async fn ask(&self) -> Result<Option<Login>, Failure> {
        let Some(supply) = &self.0 else { return Ok(None) };
        match timeout(SUPPLY_WITHIN, supply()).await {
            Ok(Ok((user, password))) => Ok(Some(Login { user, password })),
            Ok(Err(error)) => Err(Failure::Connect(format!("no credentials were supplied: {error}"))),
            Err(_) => Err(Failure::Connect(format!("no credentials were supplied in {SUPPLY_WITHIN:?}"))),
        }
    }
}

fn is_refusal(error: &RedisError) -> bool {
    error.kind() == ErrorKind::AuthenticationFailed || error.code() == Some("WRONGPASS")
}
