//! Those who come to a call: a request that starts, answers or repeats it, a poll of a task, and the waker. Each gives
//! the machine its input, waits if it is told to, and puts the decision into words. None of them runs a round.
//!
//! | File | Job |
//! |---|---|
//! | This one | A first request, which may be a repeat |
//! | `retry.rs` | A request with a handle |
//! | `follower.rs` | Such a request, once it has answered a round that is running |
//! | `task/` | A request that has reached a task |
//! | `event.rs` | The delivery of an event |
//! | `waker.rs` | The calls that nobody asks about |

pub mod event;
mod follower;
mod retry;
mod task;
pub mod waker;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::json;

use self::retry::Retry;
pub use self::{
    retry::{Resume, bad_handle},
    task::{Poll, TaskTrouble},
};
use crate::{
    ask::InputRequests,
    driver::{Actor, Driver, Earlier, Part},
    ending::{Cause, NoRoom, Ran},
    log::{
        Handle, TaskId,
        format::{Answered, Stage},
        state::Log,
    },
    machine::{self, Input, Joins, Labels, Visit, completed_pages, pages_among},
    observe::{EventKind, Refusal},
    protocol::ProtocolVersion,
    reply::{Final, Reply},
    request::Request,
    runner::{self, Code, Start},
    storage::deadline,
};

/// How far a request has come.
pub enum Reached {
    Final(Final),
    /// With no requests, a URL question still awaits its completion. `ran` is what the call has run so far.
    Questions {
        handle: Handle,
        requests: InputRequests,
        ran: Ran,
        /// How long each question waits, if that is not its item's time to live.
        within: Option<Duration>,
        /// Whether a running round has asked, which may go on without an answer.
        is_in_place: bool,
    },
    Task(Box<Poll>),
}

impl From<Final> for Reached {
    fn from(reply: Final) -> Self {
        Self::Final(reply)
    }
}

impl Reached {
    /// The reply for a modern client, which may first wait for its task.
    pub async fn reply(self) -> Reply {
        match self {
            Self::Final(reply) => reply.into(),
            Self::Questions { handle, requests, .. } => Reply::InputRequired { handle: handle.to_text(), requests },
            Self::Task(mut poll) => match Box::pin(poll.reply_to_call()).await {
                Some(reached) => Box::pin(reached.reply()).await,
                None => Reply::Task(poll.seed().into()),
            },
        }
    }
}

/// Serves a call's first request. This future, like all here, can be dropped at any point: a round that has started
/// goes on, and one that has not is left for a resend.
pub async fn begin(code: Code, request: &Arc<Request>) -> Reached {
    let (job, terms) = (code.job.clone(), &code.job.subject.terms);
    if let Some(cause) = (terms.is_task() || !terms.undos.is_empty()).then(|| job.excess_as_task()).flatten() {
        job.observe(None, EventKind::Refused(Refusal::Limit));
        return job.tell(None, cause, Ran::Nothing).into();
    }
    let identity =
        terms.notices_repeats.then(|| machine::identity_of(&job.env.name, job.principal.as_ref(), &job.subject));
    let mut start = Start { identity, ..Start::default() };
    // An earlier call's steps may have changed what this one's resolvers would ask, so they do not run first. Any other
    // call learns of an earlier one from the write that creates it.
    if (terms.resumable || terms.is_task())
        && let Some(reached) = Box::pin(continue_earlier_call(&code, request, &mut start)).await
    {
        return reached;
    }
    let place = match job.env.admission.round(job.principal.as_ref()) {
        Ok(place) => place,
        Err(no_room) => return turn_away(&code, no_room),
    };
    let handle = job.env.spare_secrets.take(identity.as_ref().map(|(_, digest)| digest));
    let report = runner::begin(code.clone(), handle, start, place).await;
    Retry::new(code, request, handle).hear(report).await
}

/// Serves a request that has a handle.
pub async fn resume(code: Code, request: &Arc<Request>, resume: Resume) -> Reached {
    Retry::serve(code, request, resume).await
}

fn turn_away(code: &Code, no_room: NoRoom) -> Reached {
    code.job.observe(None, EventKind::Refused(Refusal::Limit));
    code.job.tell(None, Cause::NoRoom(no_room), Ran::Nothing).into()
}

/// Joins an identical task, or takes over an identical call's interrupted round. Returns `None` if this is to be a new
/// call, with what it has learnt in `start`.
async fn continue_earlier_call(code: &Code, request: &Arc<Request>, start: &mut Start) -> Option<Reached> {
    let (job, env, (key, digest)) = (&code.job, &code.job.env, start.identity?);
    let label = Labels::identical(&digest, false);
    let earlier = Earlier::read(env, label.clone(), Part::Card).await.inspect_err(|_| start.has_waited = true).ok()?;
    let repeat = machine::repeat(&earlier.calls, earlier.has_unreadable, &key, Joins::Any, env.store.now_ms(&label));
    start.has_seen_identical_calls = earlier.total > 0;
    start.warning = Some(repeat.warning?);
    job.observe(repeat.newest.as_ref(), EventKind::Repeated);
    if repeat.task.is_none() && (repeat.rounds.is_empty() || !job.subject.terms.resumable) {
        return None;
    }
    // The earlier call's next round runs the guards too, but a denial there would end that call, and tell this caller
    // about its steps.
    let refusal = match env.admission.round(job.principal.as_ref()) {
        Ok(place) => runner::screen(code, place).await.map(Reached::from),
        Err(no_room) => Some(turn_away(code, no_room)),
    };
    if refusal.is_some() {
        return refusal;
    }
    if let Some(task) = repeat.task {
        return Some(Poll::join(code.clone(), request, TaskId(task)).await);
    }
    let stream = match env.admission.stream(job.principal.as_ref()) {
        Ok(stream) => stream,
        Err(no_room) => return Some(turn_away(code, no_room)),
    };
    let cut_short = |cause| Some(job.tell(None, cause, Ran::Unknown).into());
    let (handle, driver) = tokio::select! {
        biased;
        interrupted = first_interrupted(code, repeat.rounds) => interrupted?,
        () = env.admission.halted().cancelled() => return cut_short(Cause::ReplicaStopped),
        () = request.cancel.cancelled() => return cut_short(Cause::CancelledWhileWaiting),
    };
    drop(stream);
    Retry::new(code.clone(), request, handle).adopt(driver).await
}

/// Watches each round until its runner shows that it lives, or its lease is over.
async fn first_interrupted(code: &Code, rounds: Vec<Handle>) -> Option<(Handle, Box<Driver>)> {
    let watch = async |handle: Handle| {
        let actor = Actor::Client(code.job.clone());
        let mut driver =
            Box::new(Driver::load(&code.job.env, handle.address(), Part::Card, actor, deadline()).await.ok()?);
        driver.apply(Input::Time).await.ok()?;
        let is_at = |driver: &Driver, stage| {
            (driver.summary().state.stage, driver.summary().state.round) == (stage, handle.round)
        };
        if is_at(&driver, Stage::Running) {
            driver.wait_for_change(true).await.ok()?;
        }
        (is_at(&driver, Stage::Interrupted) && driver.summary().state.can_be_continued).then_some((handle, driver))
    };
    let mut watches: FuturesUnordered<_> = rounds.into_iter().map(watch).collect();
    while let Some(watched) = watches.next().await {
        if watched.is_some() {
            return watched;
        }
    }
    None
}

/// Adds the completions of the call's open pages to the visit. Returns whether it has had to ask the store.
async fn read_pages(driver: &Driver, request: &Request, visit: &mut Arc<Visit>) -> bool {
    let Some(log) = &driver.call.log else { return false };
    let is_new = |id: &&String| visit.completions.iter().all(|(known, _)| known != *id);
    let ids: Vec<_> = pages_among(log.open()).filter(is_new).collect();
    if !ids.is_empty() {
        let completions = Box::pin(driver.env.pages.completions(&ids)).await;
        Box::pin(add_completions(log, request, visit, completions)).await;
    }
    !ids.is_empty()
}

/// A client of 2025-11-25 is told of each completion that counts, before the round that it lets start.
async fn add_completions(log: &Log, request: &Request, visit: &mut Arc<Visit>, completions: Vec<(String, Answered)>) {
    let known = completed_pages(log, visit);
    Arc::make_mut(visit).completions.extend(completions);
    let is_told = request.version == ProtocolVersion::V2025_11_25;
    for id in completed_pages(log, visit).into_iter().filter(|id| is_told && !known.contains(id)) {
        request.notify("notifications/elicitation/complete", json!({"elicitationId": id}).into()).await;
    }
}

/// Records that a connected client is about to get the call's result, after which an identical call is a new one. A
/// slow store holds the result up only briefly.
async fn note_delivery(driver: &Driver, request: &Request) {
    let (summary, admission) = (driver.summary(), &driver.env.admission);
    if summary.identity.is_some() && !summary.is_delivered && !request.cancel.is_cancelled() {
        let mut driver = driver.clone();
        let noting = admission.spawn(async move { driver.apply(Input::Delivered(true)).await.ok() });
        tokio::time::timeout(crate::storage::BRIEFLY, noting).await.ok();
    }
}
