//! Runs a step or memo where the replay says to, and records it.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    Round,
    worker::{AtWork, Place},
};
use crate::{
    crash::StepPoint,
    ending::Cause,
    error::{Failure, Result},
    json::Hasher,
    log::CallId,
    replay::{Finished, Start, Work},
};

/// A running step; see [`Context::step`](crate::Context::step).
#[derive(Debug)]
pub struct Step {
    key: String,
}

impl Step {
    /// An idempotency key for a downstream service, in the form of a UUID. It is the same whenever
    /// this step of this call runs, on any replica, and differs for every other.
    pub fn key(&self) -> &str {
        &self.key
    }
}

/// The idempotency key of a call's step, or of that step's undo.
pub fn key_of(purpose: &str, call: &CallId, step: &str) -> String {
    uuid::Builder::from_random_bytes(Hasher::keyed(purpose, &call.id).part(step).finish()).into_uuid().to_string()
}

enum Begun<'a> {
    Reused(Result<String, Failure>),
    Started { at_work: AtWork<'a>, is_again: bool },
}

/// Tells the replay if the work is dropped before it has finished.
struct Unfinished<'a> {
    round: &'a Round,
    name: &'a str,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.round.replay(|replay| replay.abandon(self.name));
    }
}

impl Round {
    pub fn step_named(&self, name: &str) -> &Step {
        let steps = self.steps.get_or_init(Default::default);
        &steps[steps.push(Step { key: key_of("step", &self.id, name) })]
    }

    /// `start` makes the future, and is not called if a recorded result will do.
    pub async fn work<T, F>(&self, name: &str, work: Work, start: impl FnOnce() -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        if work == Work::Step && self.should_leave_to_a_successor() {
            return self.pause().await;
        }
        let (at_work, is_again) = match self.begin(name, work) {
            Ok(Begun::Started { at_work, is_again }) => (at_work, is_again),
            Ok(Begun::Reused(result)) => return self.hand_over(name, Ok(result)).await,
            Err(cause @ Cause::ValueLost { .. }) => return self.hand_over(name, Err(cause)).await,
            Err(cause) => {
                let error = self.error_of(&cause);
                self.end(cause);
                return Err(error);
            }
        };
        let working = async {
            let unfinished = Unfinished { round: self, name };
            if work == Work::Step && !self.save_steps(true).await {
                return Err(self.error_of(&Cause::RoundIsOver(name.into())));
            }
            self.pass(name, work, StepPoint::BeforeEffect).await;
            let finished = match start().await {
                Ok(value) => {
                    serde_json::to_string(&value).map_or_else(|why| Finished::NoJson(why.to_string()), Finished::Value)
                }
                Err(error) if is_again => Finished::Error(self.expose(self.after_unknown_try(error))),
                Err(error) => Finished::Error(self.expose(error)),
            };
            self.pass(name, work, StepPoint::BeforeRecord).await;
            let result = self.replay(|replay| replay.finish(name, work, finished));
            std::mem::forget(unfinished);
            // The return value is ignored: a step that outlives its round has still run, so its spawned task gets the
            // result.
            self.save_steps(work == Work::Step).await;
            self.pass(name, work, StepPoint::AfterRecord).await;
            Ok(result)
        };
        let attended = at_work.attend(working).await;
        drop(at_work);
        match attended {
            Some(result) => self.hand_over(name, result?).await,
            None => Err(self.hold(name).await),
        }
    }

    /// Whether the round should pause in place of starting a step, so that another replica goes on with it. A resumable
    /// task does this during a shutdown, but only in the handler itself. A step or spawned task that paused would keep
    /// the round from ever suspending.
    fn should_leave_to_a_successor(&self) -> bool {
        self.is_task()
            && self.job.subject.terms.resumable
            && self.job.env.admission.closing().is_cancelled()
            && !self.stop.is_cancelled()
            && matches!(self.place(), Place::Handler)
    }

    /// Asks the replay whether the work runs, and registers its worker under the same lock, so that the round cannot
    /// halt in between.
    fn begin(&self, name: &str, work: Work) -> Result<Begun<'_>, Cause> {
        let mut state = self.state.lock();
        Ok(match state.replay.start(name, work)? {
            Start::Reuse(result) => Begun::Reused(result),
            Start::Run { is_again } => {
                Begun::Started { at_work: self.start_worker(&mut state, name.into(), work == Work::Step), is_again }
            }
        })
    }

    /// Gives the handler a result, or ends the call if the work has succeeded and its value cannot be given. Fresh
    /// results are decoded from their JSON too, so that the first run sees the same value as a replay.
    async fn hand_over<T: DeserializeOwned>(
        &self,
        name: &str,
        result: Result<Result<String, Failure>, Cause>,
    ) -> Result<T> {
        let cause = match result.map(|result| result.map(|json| serde_json::from_str(&json))) {
            Ok(Ok(Ok(value))) => return Ok(value),
            Ok(Err(failure)) => return Err(failure.into_error()),
            // serde's own message would quote the value, which is not the client's to see.
            Ok(Ok(Err(error))) => {
                let (wanted, at) = (disqualified::ShortName::of::<T>(), error.column());
                let why = format!(
                    "cannot be read as `{wanted}` (at byte {at}). If the code has changed, give it a new `revision`"
                );
                Cause::ValueLost { name: name.into(), why }
            }
            Err(cause) => cause,
        };
        self.end(cause);
        Err(Box::pin(self.hold(name)).await)
    }

    /// Returns at once, unless a test kills the replica at this point of a step.
    async fn pass(&self, name: &str, work: Work, point: StepPoint) {
        let env = &self.job.env;
        if work == Work::Step && env.crash_hook.get().is_some_and(|hook| hook.at_step(name, point)) {
            env.admission.halt();
            self.hold(name).await;
        }
    }
}
