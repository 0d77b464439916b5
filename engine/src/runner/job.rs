//! What a runner is given: what the whole replica shares, and what one request brings.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use mrtr_store::StoreError;

use super::{Round, TaskPart};
use crate::{
    admission::Admission,
    crash::HookSlot,
    ending::{Cause, Ending, Hearer, NoRoom, Ran},
    error::Result,
    fleet::{
        grants::Grants,
        mark::{Mark, Marks, Newcomer},
        pages::Pages,
        reviews::ReviewDesk,
        tasks::Tasks,
    },
    limits::Limits,
    log::CallId,
    observe::EventKind,
    principal::Principal,
    replay::Client,
    reply::Final,
    report::{Reporter, Witness},
    storage::Logs,
    subject::Subject,
    timing::Timing,
    trace::TraceContext,
};

#[expect(missing_debug_implementations)]
#[doc(hidden)]
pub struct Environment {
    /// The server's name, to which everything stored is bound.
    pub name: String,
    pub timing: Timing,
    pub limits: Limits,
    pub admission: Arc<Admission>,
    pub crash_hook: HookSlot,
    /// The logs in the shared store. A legacy call may keep its log in the process instead.
    pub(crate) logs: Arc<dyn Logs>,
    pub(crate) marks: Arc<Marks>,
    pub(crate) reviews: Arc<ReviewDesk>,
    pub(crate) grants: Grants,
    pub(crate) pages: Arc<Pages>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) reporter: Reporter,
}

/// Runs an item's guards in a round and, unless that [only screens](Round::only_screens), its resolvers
/// and handler.
pub type Program = Box<dyn Fn(Arc<Round>) -> BoxFuture<'static, Result<Final>> + Send + Sync>;

pub struct Job {
    pub env: Arc<Environment>,
    pub subject: Arc<Subject>,
    pub principal: Option<Principal>,
    pub client: Client,
    /// Whether the job is for a round after the first.
    pub is_resuming: bool,
    /// Present if the call notices repeats.
    pub mark: Option<Arc<Mark>>,
    /// Present if the call is a task.
    pub task: Option<Box<TaskPart>>,
    /// Present if the request seems to name a parent for the round's span.
    pub trace: Option<TraceContext>,
    pub program: Program,
}

impl Job {
    /// How long the call's log is kept after this round.
    pub fn ttl(&self) -> Duration {
        self.task.as_ref().map_or(self.subject.terms.ttl, |task| task.ttl)
    }

    /// Whether the call has yet to become a task, and does so in place of starting its handler.
    pub fn precedes_task(&self) -> bool {
        self.subject.terms.is_task() && self.task.is_none()
    }

    /// Fails if the caller is at the limit on open tasks. It reserves nothing.
    pub async fn check_room_for_task(&self) -> Result<(), NoRoom> {
        match self.env.tasks.slots(self.principal.as_ref()) {
            Some(slots) => slots.check_for_room().await,
            None => Ok(()),
        }
    }

    /// Enters the call in its mark, if it has one. This must precede every claim, so that a repeat can find any call
    /// that has run.
    pub async fn enter_mark(&self, id: &CallId, secret: [u8; 16]) -> Result<(), StoreError> {
        let Some(mark) = &self.mark else { return Ok(()) };
        Box::pin(mark.enter_if_it_can(id, secret)).await
    }

    /// The cause for refusing the call as a task, if its arguments are too large to store.
    pub fn excess_as_task(&self) -> Option<Cause> {
        let extras = self.subject.extras().map_or(0, |extras| extras.text().len());
        let (bytes, limit) = (self.subject.arguments_text().len() + extras, self.env.limits.task_arguments_bytes);
        (bytes > limit).then_some(Cause::ArgumentsOverLimit { bytes, limit })
    }

    /// The mark that the call has once it is a task. Every task notices repeats unless its tool opts out, including a
    /// call that became a task only for a review.
    pub fn mark_as_task(&self) -> Option<Arc<Mark>> {
        let mark =
            || self.mark.clone().unwrap_or_else(|| self.env.marks.of(self.principal.as_ref(), &self.subject).into());
        self.subject.terms.notices_repeats_as_task.then(mark)
    }

    pub fn as_newcomer(&self) -> Newcomer {
        Newcomer { has_principal: self.principal.is_some(), is_resumable: self.subject.terms.resumable }
    }

    pub fn witness<'a>(&'a self, call: Option<&'a CallId>) -> Witness<'a> {
        let (item, arguments) = (&self.subject.terms.item, Some(&*self.subject));
        Witness { reporter: &self.env.reporter, call, item, caller: self.principal.as_ref(), visitor: None, arguments }
    }

    pub fn observe(&self, id: Option<&CallId>, kind: EventKind<'_>) {
        self.witness(id).observe(kind);
    }

    pub fn hearer<'a>(&'a self, call: Option<&'a CallId>) -> Hearer<'a> {
        let (version, is_resuming) = (self.client.version, self.is_resuming);
        // Every round of a legacy call is in one request.
        Hearer {
            subject: &self.subject,
            version,
            call,
            is_resuming,
            has_run_a_round: is_resuming && version.is_legacy(),
        }
    }

    pub fn tell(&self, call: Option<&CallId>, cause: Cause, ran: Ran) -> Final {
        Ending { cause, ran }.tell(&self.hearer(call))
    }
}
