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
    fleet::{mark::Mark, pages::Pages, tasks::Tasks},
    limits::Limits,
    log::CallId,
    observe::{Event, EventKind},
    principal::Principal,
    replay::Client,
    reply::Final,
    report::Reporter,
    subject::Subject,
    timing::Timing,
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
    /// Whether it is for a round after the first.
    pub is_resuming: bool,
    /// Present if its tool notices repeats.
    pub mark: Option<Arc<Mark>>,
    /// Present if the call is a task.
    pub task: Option<Box<TaskPart>>,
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

    /// Whether the caller could open another task now.
    pub async fn check_room_for_task(&self) -> Result<(), NoRoom> {
        match self.env.tasks.slots(self.principal.as_ref()) {
            Some(slots) => slots.check_for_room().await,
            None => Ok(()),
        }
    }

    /// Comes before every claim, and before a first round makes a task, so that nothing runs that a repeat
    /// could not find. A mark that will never take the call, being full or unreadable, does not hold it up.
    pub async fn enter_mark(&self, id: &CallId, secret: [u8; 16]) -> Result<(), StoreError> {
        let Some(mark) = &self.mark else { return Ok(()) };
        match Box::pin(mark.enter(id, secret)).await {
            Err(error) if error.is_worth_retrying() => return Err(error),
            Err(error) => tracing::warn!(call = id.as_str(), %error, "a repeat of this call will not be noticed"),
            Ok(()) => {}
        }
        Ok(())
    }

    pub fn observe(&self, id: Option<&CallId>, kind: EventKind<'_>) {
        let (call_id, item) = (id.map(CallId::as_str), &self.subject.terms.item);
        self.env.reporter.observe(&Event { kind, call_id, item, principal: self.principal.as_ref() });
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
