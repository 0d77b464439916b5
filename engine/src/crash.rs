//! The hook through which `mrtr-testing` kills a replica in a step or at a result, times out legacy questions, and cuts
//! short a wait for reviewers. Those are its only uses, and without the feature `crash-hook` nothing can set one.

use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;

/// Where in a step a replica can be killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepPoint {
    /// Its start is recorded, and its effect has not begun.
    BeforeEffect,
    /// Its effect is over, and its result is not recorded.
    BeforeRecord,
    AfterRecord,
}

pub trait CrashHook: Send + Sync + 'static {
    /// Returns whether the replica dies here.
    fn at_step(&self, name: &str, point: StepPoint) -> bool;

    /// Ends when a legacy question that is sent after this call should time out.
    fn question_timeout(&self) -> BoxFuture<'static, ()>;

    /// Whether the replica dies as it ends this call, once that is recorded and before its client hears. Its client
    /// then counts as gone.
    fn loses_result(&self) -> bool;

    /// Whether a request waits for a task whose review is open.
    fn waits_for_reviewers(&self) -> bool;
}

#[derive(Default)]
pub struct HookSlot(OnceLock<Arc<dyn CrashHook>>);

impl HookSlot {
    pub(crate) fn get(&self) -> Option<&Arc<dyn CrashHook>> {
        self.0.get()
    }

    #[cfg(feature = "crash-hook")]
    pub fn set(&self, hook: Arc<dyn CrashHook>) {
        self.0.get_or_init(|| hook);
    }
}

/// Whether this is the entry with which a halted runner gives up its lease. The kit lets that one
/// through from a killed replica, so that no test waits out a lease.
#[cfg(feature = "crash-hook")]
pub fn gives_up_a_lease(entry: &[u8]) -> bool {
    use crate::log::format::{Entry, Note};
    matches!(Entry::decode(entry), Ok((_, Some(Entry::Note(Note::LeaseGivenUp)))))
}

/// The id by which an operator knows the call that has become this task.
#[cfg(feature = "crash-hook")]
pub fn call_of_task(id: &str) -> Option<String> {
    Some(crate::log::TaskId::parse(id)?.address().to_string())
}
