//! What the whole replica shares, and what one request brings.

use std::sync::{Arc, atomic::AtomicBool};

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{Driver, Trouble, Waiters, spares::SpareSecrets};
use crate::{
    admission::Admission,
    crash::HookSlot,
    ending::{Addressee, Cause, Ending, Ran},
    fleet::{blocks::Blocks, grants::Grants, hub::Hub, pages::Pages, registry::Registry, watchers::Watchers},
    limits::Limits,
    log::{Address, CallId, format::ReceiverId},
    machine::{Labels, Retention},
    observe::EventKind,
    principal::Principal,
    replay::Client,
    reply::Final,
    report::{CallReporter, Reporter},
    storage::ClockedStore,
    subject::Subject,
    timing::Timing,
    trace::TraceContext,
};

/// Brings a call that has no card from an older format, and says whether there was one.
pub type Upgrade = for<'a> fn(&'a Arc<Environment>, Address) -> BoxFuture<'a, Result<bool, Trouble>>;

pub struct Environment {
    /// The server's name, to which everything stored is bound.
    pub name: String,
    /// Whether it is `mrtr proxy`.
    pub is_proxy: bool,
    /// The URL of the console in which a proxy's callers confirm their own calls.
    pub console: Option<String>,
    pub timing: Timing,
    pub limits: Limits,
    pub admission: Arc<Admission>,
    pub crash_hook: HookSlot,
    pub retention: Retention,
    pub store: Arc<ClockedStore>,
    pub labels: Labels,
    pub spare_secrets: SpareSecrets,
    pub hub: Arc<Hub>,
    pub grants: Grants,
    pub blocks: Blocks,
    pub pages: Arc<Pages>,
    pub reporter: Reporter,
    pub watchers: Watchers<Driver, Result<Changed, Trouble>>,
    /// The tasks that have a round running on this replica, and the requests that wait here for a task's result. Both
    /// are filed under the call's key.
    pub running_tasks: Registry<()>,
    pub waiters: Waiters,
    /// The tasks for which this replica is asking the upstream for their tools.
    pub renewals: Registry<()>,
    /// The receivers to which this replica is taking, or is about to take, what a call owes them.
    pub deliveries: Registry<ReceiverId>,
    pub upgrade: Upgrade,
    /// Starts the undos that a call has just come to owe, if this replica has their code.
    pub start_undos: Box<dyn Fn(Driver) + Send + Sync>,
}

/// A client's request, joined to the item that it calls.
#[derive(Clone)]
pub struct Job {
    pub env: Arc<Environment>,
    /// A poll's has no arguments.
    pub subject: Arc<Subject>,
    pub principal: Option<Principal>,
    pub client: Client,
    /// Whether the job is for a round after the first.
    pub is_resuming: bool,
    /// Whether its tool is only as the proxy remembers it, and so cannot run.
    pub is_provisional: bool,
    /// Cancelled once the client has cancelled or left.
    pub client_gone: CancellationToken,
    /// Present if the request seems to name a parent for the round's span.
    pub trace: Option<TraceContext>,
}

impl Job {
    pub fn reporter<'a>(&'a self, call: Option<&'a CallId>) -> CallReporter<'a> {
        let (item, arguments) = (&self.subject.terms.item, Some(&*self.subject).filter(|it| !it.arguments.is_null()));
        let (reporter, caller) = (&self.env.reporter, self.principal.as_ref());
        CallReporter { reporter, call, item, caller, visitor: None, arguments, rule: None }
    }

    pub fn observe(&self, id: Option<&CallId>, kind: EventKind<'_>) {
        self.reporter(id).observe(kind);
    }

    pub fn addressee<'a>(&'a self, call: Option<&'a CallId>) -> Addressee<'a> {
        let (subject, version, is_resuming) = (&*self.subject, self.client.version, self.is_resuming);
        // Every round of a legacy call is in one request.
        Addressee { subject, version, call, is_resuming, has_run_a_round: is_resuming && version.is_legacy() }
    }

    pub fn tell(&self, call: Option<&CallId>, cause: Cause, ran: Ran) -> Final {
        Ending { cause, ran }.tell(&self.addressee(call))
    }

    /// The cause for refusing a call that must store its arguments, if they are too large.
    pub fn excess_as_task(&self) -> Option<Cause> {
        let extras = self.subject.extras().map_or(0, |extras| extras.text().len());
        let (bytes, limit) = (self.subject.arguments_text().len() + extras, self.env.limits.task_arguments_bytes);
        (bytes > limit).then_some(Cause::ArgumentsOverLimit { bytes, limit })
    }
}

/// What a watcher gives all who wait with it.
#[derive(Clone)]
pub struct Changed {
    pub(super) driver: Driver,
    pub(super) is_heard: Arc<AtomicBool>,
}
