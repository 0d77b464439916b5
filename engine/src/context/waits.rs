//! Sleeps and events, as handlers write them.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use serde::de::DeserializeOwned;

use super::Context;
use crate::{
    ask::Outcome,
    error::{Error, Result},
    log::{format::WaitKind, waits::Came},
    runner::Round,
};

/// # Waiting
///
/// While a call waits it is only a record in the store. It becomes an [unattended](crate::Tool::unattended) task, and
/// any replica runs its handler again from the top. So an effect that a wait may follow belongs in a step.
///
/// The server must have tasks: mark the tool as a [task](crate::Tool::task) unless another is one.
impl Context {
    /// Suspends the call for this long, counted from the first round that suspends here. It goes on within a second
    /// of that. No time at all suspends nothing.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use mrtr::{Context, Result, Tool};
    /// # async fn remind() -> Result<()> { Ok(()) }
    /// async fn remind_later(ctx: Context) -> Result<()> {
    ///     ctx.sleep("an hour", Duration::from_secs(3600)).await?;
    ///     ctx.step("remind", |_| remind()).await
    /// }
    /// let tool = Tool::new("remind_later", remind_later).task();
    /// ```
    pub async fn sleep(&self, name: impl Into<String>, time: Duration) -> Result<()> {
        let name = name.into();
        let round = self.name_a_wait(&name).await?;
        if time.is_zero() { Ok(()) } else { round.wait(&name, WaitKind::Sleep, Some(time)).await.map(drop) }
    }

    /// Expects a value from outside, such as a webhook's. Give its token to the sender in a step, and have your route
    /// pass that to [`Server::deliver_event`](crate::Server::deliver_event). This stores the call.
    ///
    /// ```
    /// # use mrtr::{Context, Result, Tool};
    /// # async fn start_build(callback: String) -> Result<()> { Ok(()) }
    /// async fn build(ctx: Context) -> Result<String> {
    ///     let built = ctx.event::<String>("built").await?;
    ///     ctx.step("start", |_| start_build(format!("https://example.com/event/{}", built.token()))).await?;
    ///     Ok(format!("Built {}", built.wait().await?))
    /// }
    /// let tool = Tool::new("build", build).task();
    /// ```
    pub async fn event<T: DeserializeOwned>(&self, name: impl Into<String>) -> Result<ExpectedEvent<T>> {
        let name = name.into();
        let round = self.name_a_wait(&name).await?.clone();
        Ok(ExpectedEvent { token: round.token_of(&name).await?, round, name, value: PhantomData })
    }

    async fn name_a_wait(&self, name: &str) -> Result<&Arc<Round>> {
        let obstacle = match self.reading {
            Some(_) => return Err(Error::new("A resource cannot sleep, or wait for an event.")),
            None if self.in_resolver => Some("a resolver cannot be suspended"),
            None if !self.host.has_tasks() => Some("the server has no tasks, so mark the tool with `Tool::task`"),
            None => None,
        };
        let round = self.round()?;
        round.name_a_wait(name, obstacle).await.map(|()| round)
    }
}

/// A value that is to come from outside; see [`Context::event`].
#[must_use = "the call waits only once `wait` is awaited"]
pub struct ExpectedEvent<T> {
    round: Arc<Round>,
    name: String,
    token: String,
    value: PhantomData<fn() -> T>,
}

impl<T> fmt::Debug for ExpectedEvent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExpectedEvent").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<T: DeserializeOwned> ExpectedEvent<T> {
    /// A secret that delivers this event of this call, and is the same in every round. It can stand in a URL as it is.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Suspends the call until the value has come. If none does within the task's
    /// [time to live](crate::ServerBuilder::task_ttl), the call ends. A value that is no `T` gives an error.
    pub async fn wait(self) -> Result<T> {
        let name = crate::quote::quote_briefly(&self.name);
        match self.outcome(None).await? {
            Outcome::Accepted(value) => Ok(value),
            Outcome::Invalid(why) => Err(Error::new(format!("The event {name} cannot be used: {why}."))),
            _ => Err(Error::new(format!("The event {name} timed out."))),
        }
    }

    /// Suspends the call until the value has come, or for this long. The outcome is `Accepted`, `TimedOut`, or
    /// `Invalid` for a value that is no `T`. A delivery after the deadline is refused.
    pub async fn wait_within(self, time: Duration) -> Result<Outcome<T>> {
        self.outcome(Some(time)).await
    }

    async fn outcome(self, time: Option<Duration>) -> Result<Outcome<T>> {
        Ok(match self.round.wait(&self.name, WaitKind::Event, time).await? {
            Came::Time => Outcome::TimedOut,
            // The value may be a secret, and serde's errors quote what they reject.
            Came::Value(json) => serde_json::from_str(&json).map_or_else(
                |_| Outcome::Invalid(format!("its value is not a `{}`", disqualified::ShortName::of::<T>())),
                Outcome::Accepted,
            ),
        })
    }
}
