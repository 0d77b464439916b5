//! A call's first round. It has no claim and no lease, and touches the store only if it asks, or makes
//! the call a task.

use std::{sync::Arc, time::Duration};

use mrtr_store::{Append, Epoch, StoreError};
use tokio::time::Instant;
use tracing::Instrument;

use super::{Job, Round, drive::Conclusion, replies::Suspension};
use crate::{
    admission::RoundPlace,
    ending::{Cause, Ran},
    log::{
        Handle, TaskId,
        format::{self, CallEvent, Entry, Header, Note, Owner},
    },
    observe::{EventKind, Refusal},
    reply::Reply,
    storage::{Logs, PATIENCE, retry, trouble},
    timing::unix_ms,
};

/// What a new call starts with.
pub struct Opening {
    /// Of an earlier, identical call.
    pub warning: Option<String>,
    /// How long to try a failing store.
    pub patience: Duration,
}

impl Default for Opening {
    fn default() -> Self {
        Self { warning: None, patience: PATIENCE }
    }
}

/// What came of a first round.
pub enum Begun {
    Replied(Reply),
    BecameTask(TaskId),
}

pub async fn run_first(job: Arc<Job>, logs: Arc<dyn Logs>, place: RoundPlace, opening: Opening) -> Begun {
    let round = Arc::new(Round::first(job.clone()));
    if let Some(warning) = opening.warning {
        round.replay(|replay| replay.warn(warning));
    }
    let (id, span) = (round.id, round.span());
    let running = async move {
        let _place = place;
        match round.clone().drive().await {
            Conclusion::Returned(reply) | Conclusion::Failed(reply) => Begun::Replied(round.finished(reply)),
            Conclusion::Suspended(questions) if questions.is_empty() => {
                Box::pin(round.become_task_first(&*logs, Instant::now() + opening.patience)).await
            }
            Conclusion::Suspended(questions) => {
                Begun::Replied(round.suspend_first(&*logs, Suspension::of(questions), opening.patience).await)
            }
        }
    };
    let reply = job.env.admission.spawn(running.instrument(span)).await.ok().flatten();
    reply.unwrap_or_else(|| Begun::Replied(job.tell(Some(&id), Cause::ReplicaStopped, Ran::Unknown).into()))
}

/// Runs the guards alone, in a round that is never stored, and returns their refusal. A guard that
/// only asks has not refused.
pub async fn screen(job: Arc<Job>, place: RoundPlace) -> Option<Reply> {
    let round = Arc::new(Round { only_screens: true, ..Round::first(job.clone()) });
    let span = round.span();
    let running = async move {
        let _place = place;
        match round.clone().drive().await {
            Conclusion::Failed(reply) => Some(round.finished(reply)),
            Conclusion::Returned(_) | Conclusion::Suspended(_) => None,
        }
    };
    let refusal = job.env.admission.spawn(running.instrument(span)).await.ok().flatten();
    refusal.unwrap_or_else(|| Some(job.tell(None, Cause::ReplicaStopped, Ran::Unknown).into()))
}

impl Round {
    async fn suspend_first(&self, logs: &dyn Logs, suspension: Suspension, patience: Duration) -> Reply {
        let Suspension { open, requests, mut pages } = suspension;
        let creating = async {
            self.open_pages(&mut pages).await?;
            self.create_log(logs, CallEvent::Suspended { open, requests: String::new() }, Instant::now() + patience)
                .await
        };
        match creating.await {
            Ok(handle) => self.asked(handle, requests),
            Err(error) => self.unstored(&error, Cause::QuestionNotStored),
        }
    }

    async fn become_task_first(&self, logs: &dyn Logs, by: Instant) -> Begun {
        let created = match self.take_slot(by).await {
            Ok(Ok(slot)) => self.create_log(logs, CallEvent::BecameTask(self.task_header(slot)), by).await,
            Ok(Err(no_room)) => return Begun::Replied(self.finished(self.no_room_for_task(no_room))),
            Err(error) => Err(error),
        };
        match created {
            Ok(handle) => {
                self.job.observe(Some(&self.id), EventKind::BecameTask);
                Begun::BecameTask(TaskId(handle.secret))
            }
            Err(error) => Begun::Replied(self.unstored(&error, Cause::TaskNotStored)),
        }
    }

    fn unstored(&self, error: &StoreError, cause: fn(String) -> Cause) -> Reply {
        let reason = if error.is_full() { Refusal::Limit } else { Refusal::StoreFailed };
        self.job.observe(Some(&self.id), EventKind::Refused(reason));
        self.job.tell(Some(&self.id), cause(trouble(error)), self.ran()).into()
    }

    /// Each try is under a fresh secret. Sent again under the same one, a late copy could bring
    /// the question back after its log had run and expired.
    async fn create_log(&self, logs: &dyn Logs, closing: CallEvent, by: Instant) -> Result<Handle, StoreError> {
        let is_task = matches!(closing, CallEvent::BecameTask(_));
        let ttl = if is_task { self.job.subject.terms.task_ttl } else { self.job.ttl() };
        let (mut rest, _) = self.take_unwritten();
        rest.push(format::encode(self.attempt, &closing));
        let create = || async {
            let handle = Handle::fresh();
            if is_task {
                self.job.enter_mark(&self.id, handle.secret).await?;
            }
            let created = format::encode(self.attempt, &CallEvent::Created(self.header(&handle)));
            let mut epoch = logs.likely_epoch();
            // The second append has the epoch that the first was told of.
            for _ in 0..2 {
                let noted = epoch.map(|epoch| Entry::from(Note::Epoch(epoch)).encode(self.attempt));
                let entries: Vec<_> = [&created].into_iter().chain(&noted).chain(&rest).cloned().collect();
                match logs.append(epoch, &handle.key(), 0, &entries, ttl).await? {
                    Append::Written => return Ok(handle),
                    Append::OtherEpoch(actual) => epoch = actual.map(Epoch::get),
                    _ => return Err(StoreError::uncertain("a new call's log already exists")),
                }
            }
            Err(StoreError::refused("the store's epoch keeps changing"))
        };
        retry(by, create).await
    }

    fn header(&self, handle: &Handle) -> Header {
        let Job { env, subject, principal, .. } = &*self.job;
        Header {
            id: self.id.id,
            seed: self.id.seed,
            created_unix_ms: unix_ms(),
            server: env.name.clone(),
            principal: Owner::of(principal.as_ref()),
            method: subject.terms.method(),
            name: subject.terms.item.name().into(),
            revision: subject.terms.revision.clone(),
            arguments: subject.digest(handle),
        }
    }
}
