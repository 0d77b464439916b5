//! The delivery of an event, by someone who has only its token.

use std::sync::Arc;

use mrtr_store::StoreError;

use super::waker::{Toolbox, wake};
use crate::{
    driver::{Actor, Driver, Part, Trouble},
    log::{EventToken, waits::Came},
    machine::{Input, Then},
    storage::deadline,
};

/// Why an event's value was not [delivered](crate::Server::deliver_event).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EventError {
    /// The token is not one of this server's, or its call is no longer kept.
    #[error("there is no such event, or its call is no longer kept")]
    Unknown,
    /// The event has a value, which stays. A sender that repeats itself can be told that all is well.
    #[error("the event has been delivered already")]
    AlreadyDelivered,
    /// The event's deadline has passed, or its call has ended.
    #[error("the event is no longer waited for")]
    Closed,
    /// The value is not JSON, or is over a limit.
    #[error("the event's value {0}")]
    Invalid(String),
    /// The store failed. Try again: `AlreadyDelivered` can then mean that this try went through.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

impl From<Trouble> for EventError {
    fn from(trouble: Trouble) -> Self {
        if let Trouble::Gone = trouble { Self::Unknown } else { Self::Store(trouble.into()) }
    }
}

/// Records the value, which is JSON, and starts the round that was waiting for it if this replica can.
pub async fn deliver(server: Arc<dyn Toolbox>, token: EventToken, value: String) -> Result<(), EventError> {
    let env = server.env();
    let mut driver = Driver::load(env, token.address, Part::Whole, Actor::Nobody, deadline()).await?;
    let is_genuine = driver.call.log.as_ref().is_some_and(|log| token.is_made_from(&log.header.seed));
    if !is_genuine || !env.labels.is_own(driver.summary()) {
        return Err(EventError::Unknown);
    }
    if let Some(excess) = env.limits.excess(value.len(), driver.call.log_bytes) {
        return Err(EventError::Invalid(excess));
    }
    match (
        driver.apply(Input::Event { token: &token, value: &value }).await?,
        driver.call.memory.waits.came(&token.event),
    ) {
        (Then::Done, _) => _ = wake(&server, driver).await,
        (_, Some(Came::Value(_))) => return Err(EventError::AlreadyDelivered),
        _ => return Err(EventError::Closed),
    }
    Ok(())
}
