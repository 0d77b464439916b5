//! Steps that are tried again.

use serde::{Serialize, de::DeserializeOwned};

use super::{Context, steps::StepFuture};
use crate::{
    error::Result,
    runner::{Retries, Step},
};

/// # Retries
impl Context {
    /// A [step](Self::step) that is tried again after an error, each time with the same [key](Step::key).
    ///
    /// An error made with [`Error::new`](crate::Error::new) is final. Any other is worth another try: one that is
    /// [retryable](crate::Error::retryable), one whose [outcome is unknown](crate::Error::outcome_unknown), and one
    /// that `?` has converted. The tries end early if the call is revoked, or is a task and is cancelled.
    ///
    /// If no try succeeds, the step has the last one's error, and its outcome is unknown if that of any try was.
    ///
    /// ```
    /// # use mrtr::{Context, Result, Retries};
    /// # async fn charge(key: &str) -> Result<String> { Ok(String::new()) }
    /// async fn pay(ctx: Context) -> Result<String> {
    ///     ctx.step_with_retries("charge", Retries::tries(4), |step| charge(step.key())).await
    /// }
    /// # mrtr::Tool::new("pay", pay);
    /// ```
    pub async fn step_with_retries<'a, T, F>(
        &'a self,
        name: impl Into<String>,
        retries: Retries,
        mut effect: impl FnMut(&'a Step) -> F,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: StepFuture<T>,
    {
        let (round, name) = (self.round()?, name.into());
        self.step(&name, |step| round.keep_trying(&name, retries, move || effect(step))).await
    }
}
