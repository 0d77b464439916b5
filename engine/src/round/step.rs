//! Steps and memos: run once, then replayed by name.

use rmcp::model::ErrorCode;
use serde::{Serialize, de::DeserializeOwned};

use super::{Round, Working};
use crate::{
    error::{Failure, Result},
    json::Hasher,
    log::format::{Attempt, CallEvent, StoredError},
};

tokio::task_local! {
    /// Set while a step or memo of that attempt is being polled.
    pub(super) static IN_STEP: Attempt;
}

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

type StepResult = Result<String, StoredError>;

enum Begun<'a> {
    Replay(StepResult),
    Run(Unfinished<'a>),
}

/// Dropped before it finishes, it frees its name, so that the handler can reach it again.
struct Unfinished<'a> {
    working: Working<'a>,
    name: &'a str,
    finished: bool,
    /// Where steps are written only with the round's reply, a start matters only if no finish
    /// follows. Leaving it out halves what later rounds read.
    owes_start: bool,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if !self.finished {
            let mut progress = self.working.0.progress.lock();
            progress.names.remove(self.name);
            if self.owes_start {
                self.working.0.record(&mut progress, CallEvent::StepStarted { name: self.name.into() });
            }
        }
    }
}

impl Round {
    pub async fn step<'a, T, F>(&'a self, name: String, effect: impl FnOnce(&'a Step) -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        let recorded = match self.begin(&name, true)? {
            Begun::Replay(recorded) => recorded,
            Begun::Run(mut running) => {
                let digest = Hasher::keyed("step", &self.id.id).part(&name).finish();
                let steps = self.steps.get_or_init(Default::default);
                let step =
                    &steps[steps.push(Step { key: uuid::Builder::from_random_bytes(digest).into_uuid().to_string() })];
                self.written().await;
                #[cfg(feature = "crash-hook")]
                self.may_crash(&name, crate::crash::StepPoint::Started).await;
                let result = self.record_of(&name, IN_STEP.scope(self.attempt, effect(step)).await);
                #[cfg(feature = "crash-hook")]
                self.may_crash(&name, crate::crash::StepPoint::Ran).await;
                self.finish(&mut running, &result).await;
                #[cfg(feature = "crash-hook")]
                self.may_crash(&name, crate::crash::StepPoint::Recorded).await;
                result
            }
        };
        self.replay(&name, recorded)
    }

    pub async fn memo<T, F>(&self, name: String, compute: impl FnOnce() -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        let recorded = match self.begin(&name, false)? {
            Begun::Replay(recorded) => recorded,
            Begun::Run(mut running) => {
                let result = self.record_of(&name, IN_STEP.scope(self.attempt, compute()).await);
                self.finish(&mut running, &result).await;
                result
            }
        };
        self.replay(&name, recorded)
    }

    fn begin<'a>(&'a self, name: &'a str, is_effect: bool) -> Result<Begun<'a>> {
        let (item, limits) = (&self.call.endpoint.item, &self.call.replica.limits);
        let mut progress = self.progress.lock();
        let named = self.take_name(&mut progress, name);
        let admitted = named.and_then(|()| match progress.memory.steps.get(name) {
            Some(Some(recorded)) => Ok(Some(recorded.clone())),
            _ => match limits.excess(name.len(), progress.log_bytes) {
                Some(excess) => Err(Failure::new(format!("The step `{name}` of {item} {excess}."))),
                None => Ok(None),
            },
        });
        match admitted {
            Err(failure) => {
                drop(progress);
                return Err(self.end(failure).into_error());
            }
            Ok(Some(recorded)) => return Ok(Begun::Replay(recorded)),
            Ok(None) => {}
        }
        if progress.memory.steps.contains_key(name) && !self.call.endpoint.resumable {
            return Err(crate::error::Error::new(format!(
                "The step `{name}` of {item} was dropped before it finished, so its outcome is unknown. It was not \
                 run again; check whether it took effect."
            )));
        }
        if is_effect {
            // Otherwise the step's own effect could reopen the question that allowed it.
            for (name, outcome) in std::mem::take(&mut progress.handed_over) {
                self.record(&mut progress, CallEvent::Settled { name, outcome });
            }
        }
        let owes_start = is_effect && self.recorder.is_none();
        if is_effect && !owes_start {
            self.record(&mut progress, CallEvent::StepStarted { name: name.into() });
        }
        progress.working += 1;
        Ok(Begun::Run(Unfinished { working: Working(self), name, finished: false, owes_start }))
    }

    fn record_of<T: Serialize>(&self, name: &str, result: Result<T>) -> StepResult {
        let unrecorded =
            |why: String| Failure::new(format!("`{name}` of {} ran, but its result {why}.", self.call.endpoint.item));
        let json = result.map_err(|error| self.call.expose(&self.id, error)).and_then(|value| {
            serde_json::to_string(&value).map_err(|error| unrecorded(format!("is not JSON ({error})")))
        });
        let size = json.as_ref().map_or_else(|failure| failure.message.len(), String::len);
        let json =
            self.call.replica.limits.excess(size, self.log_bytes()).map_or(json, |excess| Err(unrecorded(excess)));
        json.map_err(|failure| StoredError { code: failure.code.0, message: failure.message })
    }

    async fn finish(&self, running: &mut Unfinished<'_>, result: &StepResult) {
        let event = CallEvent::StepFinished { name: running.name.into(), result: result.clone() };
        self.record(&mut self.progress.lock(), event);
        running.finished = true;
        self.written().await;
    }

    /// The first run comes through here too, so that it sees what a replay would.
    fn replay<T: DeserializeOwned>(&self, name: &str, recorded: StepResult) -> Result<T> {
        let json = recorded.map_err(|error| Failure::new(error.message).code(ErrorCode(error.code)).into_error())?;
        serde_json::from_str(&json).map_err(|error| {
            // serde's own message would quote the value, which is not the client's to see.
            crate::error::Error::new(format!(
                "The recorded result of `{name}` cannot be read as `{}` (at byte {}). If {} has changed, give it a \
                 new `revision`.",
                std::any::type_name::<T>(),
                error.column(),
                self.call.endpoint.item
            ))
        })
    }

    #[cfg(feature = "crash-hook")]
    async fn may_crash(&self, name: &str, point: crate::crash::StepPoint) {
        let replica = &self.call.replica;
        if replica.crash_hook.get().is_some_and(|hook| hook.at_step(name, point)) {
            replica.halt();
            std::future::pending::<()>().await;
        }
    }
}
