//! Where events and errors go: the trace, the user's observers, and the user's wording of errors.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{
    error::{Error, Failure, Repr},
    log::CallId,
    observe::{Event, EventKind},
};

type Observer = Box<dyn Fn(&Event<'_>) + Send + Sync>;
type ErrorMap = Box<dyn Fn(&Error) -> Option<String> + Send + Sync>;

#[derive(Default)]
pub struct Reporter {
    pub observers: Vec<Observer>,
    pub map_error: Option<ErrorMap>,
}

impl Reporter {
    pub fn observe(&self, event: &Event<'_>) {
        let (call, name, kind) = (event.call_id, event.item.name(), event.kind);
        match kind {
            EventKind::Refused(_)
            | EventKind::Interrupted
            | EventKind::TakenOver
            | EventKind::InDoubt
            | EventKind::Repeated => {
                tracing::warn!(call, name, ?kind)
            }
            _ => tracing::debug!(call, name, ?kind),
        }
        for observer in &self.observers {
            if catch_unwind(AssertUnwindSafe(|| observer(event))).is_err() {
                tracing::error!(call, "an observer panicked");
            }
        }
    }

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
