//! A call's first round. It has no claim and no lease, and touches the store only if it asks, or makes
//! the call a task.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use mrtr_store::StoreError;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Job, Round, drive::Conclusion, replies::Suspension, task::Detour};
use crate::{
    admission::RoundPlace,
    ending::{Cause, Ran},
    log::{
        Address, Handle, TaskId,
        format::{self, CallEvent, Entry, Epoch, Header, Note, Open, Owner},
    },
    observe::{EventKind, Refusal},
    reply::Reply,
    report::Outcome,
    storage::{Logs, PATIENCE, create_log, create_log_once, retry, trouble},
    timing::unix_ms,
};

/// What a new call starts with.
pub struct Opening {
    /// The warning about an earlier, identical call, if there was one.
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
    /// It reached a review, and is a repeat of this task.
    Joined(TaskId),
}

pub async fn run_first(job: Arc<Job>, logs: Arc<dyn Logs>, place: RoundPlace, opening: Opening) -> Begun {
    let handle = Handle::fresh();
    let round = Arc::new(Round::first(job.clone(), &handle));
    if let Some(warning) = opening.warning {
        round.replay(|replay| replay.warn(warning));
    }
    let (id, span) = (round.id, round.span());
    let running = async move {
        let _place = place;
        let suspension = match round.clone().drive().await {
            Conclusion::Returned(reply) => return Begun::Replied(round.finished(reply, true)),
            Conclusion::Failed(reply) => return Begun::Replied(round.finished(reply, round.ran() != Ran::Unknown)),
            Conclusion::Suspended(questions) => Suspension::of(questions),
        };
        match suspension.needs_task() {
            true => Box::pin(round.become_task_first(handle, suspension.open, opening.patience)).await,
            false => Begun::Replied(round.suspend_first(&*logs, handle, suspension, opening.patience).await),
        }
    };
    let reply = job.env.admission.spawn(running.instrument(span)).await.ok().flatten();
    reply.unwrap_or_else(|| Begun::Replied(job.tell(Some(&id), Cause::ReplicaStopped, Ran::Unknown).into()))
}

/// Runs the guards alone, in a round that is never stored, and returns their refusal. A guard that
/// only asks has not refused.
pub async fn screen(job: Arc<Job>, place: RoundPlace) -> Option<Reply> {
    let round = Arc::new(Round { only_screens: true, ..Round::first(job.clone(), &Handle::fresh()) });
    let span = round.span();
    let running = async move {
        let _place = place;
        match round.clone().drive().await {
            Conclusion::Failed(reply) => Some(round.finished(reply, true)),
            Conclusion::Returned(_) | Conclusion::Suspended(_) => None,
        }
    };
    let refusal = job.env.admission.spawn(running.instrument(span)).await.ok().flatten();
    refusal.unwrap_or_else(|| Some(job.tell(None, Cause::ReplicaStopped, Ran::Unknown).into()))
}

impl Round {
    async fn suspend_first(
        &self,
        logs: &dyn Logs,
        handle: Handle,
        suspension: Suspension,
        patience: Duration,
    ) -> Reply {
        let Suspension { open, requests, mut pages } = suspension;
        let creating = async {
            self.open_pages(&mut pages).await?;
            let rest = self.entries_with([CallEvent::Suspended { open, requests: String::new() }.into()]);
            let mut places = self.places(handle);
            retry(Instant::now() + patience, || self.create_log(logs, places(), &rest, self.job.ttl())).await
        };
        match creating.await {
            Ok((handle, _)) => self.asked(handle, requests),
            Err(error) => self.unstored(&error, Cause::QuestionNotStored),
        }
    }

    async fn become_task_first(&self, handle: Handle, mut open: Vec<Open>, patience: Duration) -> Begun {
        let slot = match self.approach_task(&mut open, patience).await {
            Ok(slot) => slot,
            Err(Detour::Join(task)) => {
                self.note_ending(Outcome::Joined);
                return Begun::Joined(task);
            }
            Err(Detour::End(reply)) => return Begun::Replied(self.finished(*reply, true)),
            Err(Detour::SlotUnknown(error)) => return Begun::Replied(self.unstored(&error, Cause::TaskNotStored)),
        };
        let (closing, ttl) = self.closing_as_task(slot, &open);
        let rest = self.entries_with(self.notes_as_task().chain([closing.into()]));
        let (by, logs) = (Instant::now() + patience, &*self.job.env.logs);
        let is_unattended = self.job.subject.terms.is_unattended;
        let create_afresh = async |(handle, address): (Handle, Address)| {
            self.prepare_task(handle.secret, address, &open, by).await?;
            self.create_log(logs, (handle, address), &rest, ttl).await
        };
        // A try whose reply was lost may have left a log, which reviewers and sweeps would find beside the next try's.
        // So a task that they can find is retried under the same secret.
        let create_once = async {
            let prepare = || self.prepare_task(handle.secret, self.address, &open, by);
            let entries = self.entries_of_log(&handle, &rest);
            create_log_once(logs, (&self.address.key(), ttl), by, prepare, entries).await?;
            Ok((handle, self.address))
        };
        let mut places = self.places(handle);
        let created = match open.is_empty() && !is_unattended {
            true => retry(by, || create_afresh(places())).await,
            false => create_once.await,
        };
        match created {
            Ok((handle, address)) => {
                self.witness().observe(EventKind::BecameTask);
                self.announce_reviews(address, slot, &open).await;
                Begun::BecameTask(TaskId(handle.secret))
            }
            Err(error) if is_unattended && error.is_uncertain() => Begun::Replied(self.may_start(&error).into()),
            Err(error) => Begun::Replied(self.unstored(&error, Cause::TaskNotStored)),
        }
    }

    fn unstored(&self, error: &StoreError, cause: fn(String) -> Cause) -> Reply {
        let reason = if error.is_full() { Refusal::Limit } else { Refusal::StoreFailed };
        self.job.observe(Some(&self.id), EventKind::Refused(reason));
        self.job.tell(Some(&self.id), cause(trouble(error)), self.ran()).into()
    }

    /// The entries that the round has recorded, followed by `closing`.
    fn entries_with(&self, closing: impl IntoIterator<Item = Entry>) -> Vec<Bytes> {
        let (mut entries, _) = self.take_unwritten();
        entries.extend(closing.into_iter().map(|entry| entry.encode(self.attempt)));
        entries
    }

    /// Yields the handle and address for each try at creating the log. Every try after the first gets a fresh secret,
    /// because a delayed append under the same secret could bring the question back after its log had run and expired.
    fn places(&self, handle: Handle) -> impl FnMut() -> (Handle, Address) + use<> {
        let mut first = Some((handle, self.address));
        move || {
            first.take().unwrap_or_else(|| {
                let handle = Handle::fresh();
                (handle, handle.address())
            })
        }
    }

    async fn create_log(
        &self,
        logs: &dyn Logs,
        (handle, address): (Handle, Address),
        rest: &[Bytes],
        ttl: Duration,
    ) -> Result<(Handle, Address), StoreError> {
        create_log(logs, &address.key(), ttl, self.entries_of_log(&handle, rest)).await.map(|_| (handle, address))
    }

    /// Returns a function that builds the whole log, given the epoch that the log is to record.
    fn entries_of_log<'a>(
        &'a self,
        handle: &Handle,
        rest: &'a [Bytes],
    ) -> impl Fn(Option<Epoch>) -> Vec<Bytes> + use<'a> {
        let created = format::encode(self.attempt, &CallEvent::Created(self.header(handle)));
        move |epoch| {
            let noted = epoch.map(|epoch| Entry::from(Note::Epoch(epoch)).encode(self.attempt));
            [&created].into_iter().chain(&noted).chain(rest).cloned().collect()
        }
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
