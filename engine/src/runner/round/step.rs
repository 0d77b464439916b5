//! Runs a step or memo where the replay says to, and records it.

use rmcp::model::ErrorCode;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Round,
    worker::{AtWork, Place},
};
use crate::{
    crash::StepPoint,
    ending::Cause,
    error::{Error, Failure, Result},
    json::Hasher,
    replay::{Start, StepResult, Work},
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

enum Begun<'a> {
    Reused(StepResult),
    Started(AtWork<'a>),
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
        let digest = Hasher::keyed("step", &self.id.id).part(name).finish();
        let steps = self.steps.get_or_init(Default::default);
        &steps[steps.push(Step { key: uuid::Builder::from_random_bytes(digest).into_uuid().to_string() })]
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
        let at_work = match self.begin(name, work)? {
            Begun::Reused(result) => return self.decode(name, result),
            Begun::Started(at_work) => at_work,
        };
        let working = async {
            let unfinished = Unfinished { round: self, name };
            if work == Work::Step && !self.save_steps(true).await {
                return Err(self.error_of(&Cause::RoundIsOver(name.into())));
            }
            self.pass(name, work, StepPoint::BeforeEffect).await;
            let json = self.encode(name, start().await);
            self.pass(name, work, StepPoint::BeforeRecord).await;
            let result = self.replay(|replay| replay.finish(name, work, json));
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
            Some(result) => self.decode(name, result?),
            None => Err(self.hold(name).await),
        }
    }

    /// Whether the round should pause in place of starting a step, so that another replica goes on with it. A resumable
    /// task does this during a shutdown, but only in the handler itself. A step or spawned task that paused would keep
    /// the round from ever suspending.
    fn should_leave_to_a_successor(&self) -> bool {
        self.is_task()
            && self.writes_as_it_goes
            && self.job.env.admission.closing().is_cancelled()
            && !self.stop.is_cancelled()
            && matches!(self.place(), Place::Handler)
    }

    /// Asks the replay whether the work runs, and registers its worker under the same lock, so that the round cannot
    /// halt in between.
    fn begin(&self, name: &str, work: Work) -> Result<Begun<'_>> {
        let mut state = self.state.lock();
        match state.replay.start(name, work) {
            Ok(Start::Reuse(result)) => Ok(Begun::Reused(result)),
            Ok(Start::Run) => Ok(Begun::Started(self.start_worker(&mut state, name.into(), work == Work::Step))),
            Err(cause) => {
                drop(state);
                let error = self.error_of(&cause);
                self.end(cause);
                Err(error)
            }
        }
    }

    fn encode<T: Serialize>(&self, name: &str, result: Result<T>) -> Result<String, Failure> {
        let value = result.map_err(|error| self.expose(error))?;
        serde_json::to_string(&value).map_err(|error| {
            let item = &self.job.subject.terms.item;
            Failure::new(format!("`{name}` of {item} ran, but its result is not JSON ({error})."))
        })
    }

    /// Fresh results are decoded from their JSON too, so that the first run sees the same value as a replay.
    fn decode<T: DeserializeOwned>(&self, name: &str, result: StepResult) -> Result<T> {
        let json = result.map_err(|error| Failure::new(error.message).code(ErrorCode(error.code)).into_error())?;
        serde_json::from_str(&json).map_err(|error| {
            // serde's own message would quote the value, which is not the client's to see.
            Error::new(format!(
                "The recorded result of `{name}` cannot be read as `{}` (at byte {}). If {} has changed, give it a \
                 new `revision`.",
                std::any::type_name::<T>(),
                error.column(),
                self.job.subject.terms.item
            ))
        })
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
