//! A request's part in a call: it starts the call, claims a round of it, or watches a round that
//! another request has claimed. It runs none of them. Once the call is a task, `task/` does the same.

mod answers;
mod claimant;
mod doubt;
mod legacy;
mod repeat;
mod task;
mod visit;
mod watcher;

use std::{ops::ControlFlow, sync::Arc};

pub use self::{
    answers::Response,
    doubt::reopen_reviews,
    legacy::LegacyLog,
    task::{Arrival, Poll, Polling, Sight, Sights, Trouble},
    visit::bad_handle,
    watcher::{Sighting, Watcher},
};
use self::{repeat::Repeat, visit::Visit, watcher::RoundWatchers};
use crate::{
    ending::{Cause, NoRoom, Ran},
    observe::{EventKind, Refusal},
    reply::{Final, Reply},
    request::Request,
    runner::{Begun, Job, Opening, run_first},
    storage::Logs,
};

/// A handle, and the responses that came with it.
pub struct Resume {
    pub handle: String,
    pub responses: Vec<(String, Response)>,
}

impl std::fmt::Debug for Resume {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Resume").finish_non_exhaustive()
    }
}

/// How far a request has come.
pub enum Reached {
    Reply(Reply),
    Task(Arrival),
}

impl<T: Into<Reply>> From<T> for Reached {
    fn from(reply: T) -> Self {
        Self::Reply(reply.into())
    }
}

/// What the requests on one replica share. Each future here can be dropped at any point: a round
/// that has started goes on, and one that has not is left for a resend.
#[derive(Default)]
pub struct Calls {
    watchers: RoundWatchers,
}

impl Calls {
    pub async fn begin(&self, job: Arc<Job>, logs: Arc<dyn Logs>, request: &Request) -> Reached {
        if let Some(refusal) = refuse_large_task(&job) {
            return refusal.into();
        }
        let opening = match &job.mark {
            None => Opening::default(),
            Some(mark) => {
                let repeat = Repeat { watchers: &self.watchers, job: &job, logs: &logs, request };
                match Box::pin(repeat.look_at(mark)).await {
                    ControlFlow::Continue(opening) => opening,
                    ControlFlow::Break(reached) => return reached,
                }
            }
        };
        // The limit on open tasks is checked before any question, so that nobody approves a task that cannot start.
        if job.precedes_task()
            && let Err(no_room) = Box::pin(job.check_room_for_task()).await
        {
            return turn_away(&job, no_room);
        }
        let place = match job.env.admission.round() {
            Ok(place) => place,
            Err(no_room) => return turn_away(&job, no_room),
        };
        match run_first(job, logs, place, opening).await {
            Begun::Replied(reply) => reply.into(),
            Begun::BecameTask(id) => Reached::Task(Arrival::at(id)),
            Begun::Joined(id) => Reached::Task(Arrival::joining(id)),
        }
    }

    pub async fn resume(&self, job: Arc<Job>, logs: Arc<dyn Logs>, request: &Request, resume: Resume) -> Reached {
        Visit::serve(&self.watchers, job, logs, request, resume).await
    }
}

fn turn_away(job: &Job, no_room: NoRoom) -> Reached {
    job.observe(None, EventKind::Refused(Refusal::Limit));
    job.tell(None, Cause::NoRoom(no_room), Ran::Nothing).into()
}

fn refuse_large_task(job: &Job) -> Option<Final> {
    let cause = job.precedes_task().then(|| job.excess_as_task())??;
    job.observe(None, EventKind::Refused(Refusal::Limit));
    Some(job.tell(None, cause, Ran::Nothing))
}
