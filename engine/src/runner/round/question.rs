//! A question from the handler, and how code that may not go on is held where it is.

use std::future::pending;

use tokio::time::timeout;

use super::{Round, worker::Place};
use crate::{
    ask::{Outcome, Source},
    ending::Cause,
    error::{Error, Result},
    replay::{Asking, Replay},
};

impl Round {
    /// Asks a question for the handler. `from_resolver` says that the context is a resolver's. The current place cannot
    /// always show that, since a context can be moved out of the resolver's future.
    pub async fn ask<T>(&self, asking: Asking<'_, T>, source: Source<T>, from_resolver: bool) -> Result<Outcome<T>> {
        let name = asking.name;
        let is_inside_work = from_resolver || matches!(self.place(), Place::Worker(_));
        let standing = match is_inside_work {
            true => Err(Cause::AskedInsideWork { question: name.into() }),
            false => self.decide(&asking, source).await,
        };
        self.unless_open(name, standing).await
    }

    /// Gives the outcome of a question or a wait. If it has none yet, or ends the call, this holds the calling code.
    pub(super) async fn unless_open<T>(&self, name: &str, standing: Result<Option<T>, Cause>) -> Result<T> {
        let _withdrawn_if_dropped = match standing {
            Ok(Some(outcome)) => return Ok(outcome),
            Ok(None) => Some(Withdrawal { round: self, name }),
            Err(cause) => {
                self.end(cause);
                None
            }
        };
        Err(self.hold(name).await)
    }

    /// Keeps the calling code from going on. An error could be swallowed with `.ok()`, so the code waits here until it
    /// is dropped. The round cannot drop a spawned task, so such a task does get an error, but only once it can no
    /// longer affect the round's outcome.
    pub(super) async fn hold(&self, name: &str) -> Error {
        match self.place() {
            Place::Handler => pending().await,
            Place::Worker(worker) => {
                worker.stop();
                pending().await
            }
            Place::SpawnedTask => {
                // The wait is bounded, because the round waits for its steps and one of them may be waiting for this
                // task.
                if timeout(self.job.env.timing.lease, self.over.cancelled()).await.is_err() {
                    self.replay(Replay::insist_on_suspending);
                }
                self.error_of(&Cause::RoundIsOver(name.into()))
            }
        }
    }
}

struct Withdrawal<'a> {
    round: &'a Round,
    name: &'a str,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.round.replay(|replay| replay.withdraw(self.name));
    }
}
