//! Where events, audit records, notices and errors go: the trace, and the user's own code.

mod call;
#[cfg(feature = "metrics")]
mod metrics;
mod notice;
mod receiver;
mod sinks;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

pub use self::{
    call::CallReporter,
    notice::{Notice, Notifier},
    receiver::{Code as ReceiverCode, Receiver, RetryAfter},
};
use crate::{
    admission::Admission,
    error::{Error, Failure, Repr},
    log::CallId,
    observe::{Event, EventKind},
};

pub type Observer = Box<dyn Fn(&Event<'_>) + Send + Sync>;
pub type ErrorMap = Box<dyn Fn(&Error) -> Option<String> + Send + Sync>;

pub struct Reporter {
    pub server: String,
    pub observers: Arc<[Observer]>,
    pub map_error: Option<ErrorMap>,
    /// The sinks and the notifiers.
    pub receivers: Vec<Arc<Receiver>>,
    /// Whether the calls of tools are audited even if they need no approval, and are not stored.
    pub audits_every_call: bool,
    pub admission: Arc<Admission>,
}

fn observe(observers: &[Observer], event: &Event<'_>) {
    let (call, name, kind) = (event.call_id, event.item.name(), event.kind);
    match kind {
        EventKind::Refused(_)
        | EventKind::Interrupted
        | EventKind::TakenOver
        | EventKind::InDoubt
        | EventKind::Repeated
        | EventKind::UndoGivenUp
        | EventKind::Revoked
        | EventKind::Settled => {
            tracing::warn!(call, name, ?kind)
        }
        _ => tracing::debug!(call, name, ?kind),
    }
    #[cfg(feature = "metrics")]
    if catch_unwind(AssertUnwindSafe(|| metrics::count(event))).is_err() {
        tracing::error!(call, "the metrics recorder panicked");
    }
    for observer in observers {
        if catch_unwind(AssertUnwindSafe(|| observer(event))).is_err() {
            tracing::error!(call, "an observer panicked");
        }
    }
}

impl Reporter {
    /// What the client is told of an error.
    pub fn expose(&self, id: &CallId, error: Error) -> Failure {
        if let Repr::Shown(failure) = error.0 {
            return *failure;
        }
        tracing::error!(call = id.as_str(), ?error, "a call failed");
        let mapped = self.map_error.as_ref().and_then(|map| catch_unwind(AssertUnwindSafe(|| map(&error))).ok()?);
        Failure::new(mapped.unwrap_or_else(|| {
            format!("The server hit an internal error. Its trace has the details, under call id {}.", id.as_str())
        }))
    }
}
