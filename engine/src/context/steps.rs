//! Steps and questions, as handlers write them.

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::Context;
use crate::{
    ask::{Answerable, Completed, Confirmed, Elicit, Outcome},
    error::Result,
    replay::{Asker, Asking, Work},
    runner::Step,
};

/// Any `Future<Output = mrtr::Result<T>>`. The bound has a name so that the compiler can say how to meet it.
///
/// It cannot allow every error that converts, since `Ok(..)` and `?` in a step would then need a type annotation.
#[diagnostic::on_unimplemented(
    message = "a step or memo must give an `mrtr::Result`, whose error is `mrtr::Error`",
    label = "this gives something else",
    note = "convert another error with `?`, as in `async {{ Ok(work().await?) }}`"
)]
pub trait StepFuture<T>: Future<Output = Result<T>> {}

#[diagnostic::do_not_recommend]
impl<T, F: Future<Output = Result<T>>> StepFuture<T> for F {}

/// # Steps and questions
impl Context {
    /// Runs an effect once. Whether it succeeds or fails, later rounds get its recorded result.
    ///
    /// An effect that a question may follow belongs in a step. Starting one makes the answers
    /// that the handler has been given final.
    ///
    /// A step that is dropped midway, by a timeout or `try_join!`, gives an "outcome unknown"
    /// error when it is reached again or, in a resumable tool, runs again with the same key. A round
    /// suspends only once its steps have finished, so a question that leaves one unpolled, as inside a
    /// loop over `buffered` steps, ends the call with an error.
    pub async fn step<'a, T, F>(&'a self, name: impl Into<String>, effect: impl FnOnce(&'a Step) -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: StepFuture<T>,
    {
        let (round, name) = (self.round()?, self.name_in_call(name.into()));
        round.work(&name, Work::Step, || effect(round.step_named(&name))).await
    }

    /// Computes a value once and keeps it for later rounds: a quote, a random id, the time.
    /// Unlike a step, it makes no answer final, and simply runs again if it was dropped midway.
    ///
    /// If an answer that came before it is dropped because its question has changed, it is made again.
    pub async fn memo<T, F>(&self, name: impl Into<String>, compute: impl FnOnce() -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: StepFuture<T>,
    {
        let work = if self.in_resolver { Work::MemoOfResolver } else { Work::Memo };
        self.round()?.work(&self.name_in_call(name.into()), work, compute).await
    }

    /// Asks any question. Unless it is accepted the call ends here, in a way that the handler
    /// cannot catch; [`ask_outcome`](Self::ask_outcome) lets the handler decide.
    ///
    /// While the question is open this never returns: the handler is dropped, and run again in the
    /// next round. Inside a resolver, step or memo it ends the call.
    ///
    /// A task that you spawn cannot be dropped, so there this returns an error when the round is over.
    /// Pass that on with `?`.
    pub async fn ask<T: Answerable>(&self, name: impl Into<String>, question: Elicit<T>) -> Result<T> {
        let outcome = self.put(name.into(), question, true).await?;
        Ok(outcome.accepted().expect("any other outcome of a required question ends the call"))
    }

    /// Asks any question, and returns whatever comes of it.
    pub async fn ask_outcome<T: Answerable>(&self, name: impl Into<String>, question: Elicit<T>) -> Result<Outcome<T>> {
        self.put(name.into(), question, false).await
    }

    async fn put<T: Answerable>(&self, name: String, question: Elicit<T>, required: bool) -> Result<Outcome<T>> {
        match &self.reading {
            Some(reading) => reading.ask(&name, question.0).await,
            None => {
                let asking = Asking { name: &name, asker: Asker::Handler, required, decode: T::decode };
                self.round()?.ask(asking, question.0, self.in_resolver).await
            }
        }
    }

    /// [`ask`](Self::ask) with [`Elicit::form`].
    pub async fn elicit<T: Answerable + JsonSchema>(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
    ) -> Result<T> {
        self.ask(name, Elicit::form(message)).await
    }

    /// [`ask_outcome`](Self::ask_outcome) with [`Elicit::form`].
    pub async fn elicit_outcome<T: Answerable + JsonSchema>(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
    ) -> Result<Outcome<T>> {
        self.ask_outcome(name, Elicit::form(message)).await
    }

    /// [`ask`](Self::ask) with [`Elicit::confirm`].
    pub async fn confirm(&self, name: impl Into<String>, message: impl Into<String>) -> Result<Confirmed> {
        self.ask(name, Elicit::confirm(message)).await
    }

    /// [`ask_outcome`](Self::ask_outcome) with [`Elicit::confirm`].
    pub async fn confirm_outcome(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
    ) -> Result<Outcome<Confirmed>> {
        self.ask_outcome(name, Elicit::confirm(message)).await
    }

    /// [`ask`](Self::ask) with [`Elicit::url`]. Returns the completion's value.
    pub async fn elicit_url<T: DeserializeOwned + Send + 'static>(
        &self,
        name: impl Into<String>,
        message: impl Into<String>,
        url: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Result<T> {
        self.ask(name, Elicit::url(message, url)).await.map(|Completed(value)| value)
    }
}
