//! A request's part in a call: it starts the call, claims a round of it, or watches a round that
//! another request has claimed. It runs none of them.

mod answers;
mod legacy;
mod repeat;
mod visit;
mod watcher;

use std::{ops::ControlFlow, sync::Arc};

pub use self::{answers::Response, legacy::LegacyLog};
use self::{repeat::Repeat, visit::Visit, watcher::RoundWatchers};
use crate::{
    ending::{Cause, NoRoom, Ran},
    observe::{EventKind, Refusal},
    reply::Reply,
    request::Request,
    runner::{Job, Opening, run_first},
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

/// What the requests on one replica share. Each future here can be dropped at any point: a round
/// that has started goes on, and one that has not is left for a resend.
#[derive(Default)]
pub struct Calls {
    watchers: RoundWatchers,
}

impl Calls {
    pub async fn begin(&self, job: Arc<Job>, logs: Arc<dyn Logs>, request: &Request) -> Reply {
        let opening = match &job.mark {
            None => Opening::default(),
            Some(mark) => {
                let repeat = Repeat { watchers: &self.watchers, job: &job, logs: &logs, request };
                match Box::pin(repeat.look_at(mark)).await {
                    ControlFlow::Continue(opening) => opening,
                    ControlFlow::Break(reply) => return reply,
                }
            }
        };
        match job.env.admission.round() {
            Ok(place) => run_first(job, logs, place, opening).await,
            Err(no_room) => turn_away(&job, no_room),
        }
    }

    pub async fn resume(&self, job: Arc<Job>, logs: Arc<dyn Logs>, request: &Request, resume: Resume) -> Reply {
        Visit::serve(&self.watchers, job, logs, request, resume).await
    }
}

fn turn_away(job: &Job, no_room: NoRoom) -> Reply {
    job.observe(None, EventKind::Refused(Refusal::Limit));
    job.tell(None, Cause::NoRoom(no_room), Ran::Nothing).into()
}
