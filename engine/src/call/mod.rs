//! A request's part in a call: it starts the call, claims a round of it, or watches a round that
//! another request has claimed. It runs none of them.

mod answers;
mod local;
mod visit;
mod watcher;

use std::sync::Arc;

pub use self::{answers::Response, local::LocalLog};
use self::{visit::Visit, watcher::RoundWatchers};
use crate::{
    ending::{Cause, Ran},
    observe::{EventKind, Refusal},
    reply::Reply,
    request::Request,
    runner::{Job, run_first},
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
    pub async fn begin(&self, job: Arc<Job>, logs: Arc<dyn Logs>) -> Reply {
        match job.env.admission.round() {
            Ok(place) => run_first(job, logs, place).await,
            Err(no_room) => {
                job.observe(None, EventKind::Refused(Refusal::Limit));
                job.tell(None, Cause::NoRoom(no_room), Ran::Nothing).into()
            }
        }
    }

    pub async fn resume(&self, job: Arc<Job>, logs: Arc<dyn Logs>, request: &Request, resume: Resume) -> Reply {
        Visit::serve(&self.watchers, job, logs, request, resume).await
    }
}
