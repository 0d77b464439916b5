//! What a runner is given: what the whole replica shares, and what one request brings.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Round;
use crate::{
    admission::Admission,
    crash::HookSlot,
    ending::{Cause, Ending, Hearer, Ran},
    error::Result,
    fleet::{mark::Mark, pages::Pages},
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
    pub program: Program,
}

impl Job {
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
