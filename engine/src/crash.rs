//! The hook through which `mrtr-testing` kills replicas and skips waits.

use futures::future::BoxFuture;

/// Where in a step a replica can be killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum StepPoint {
    /// Its start is recorded, and its effect has not begun.
    Started,
    /// Its effect is over, and its result is not recorded.
    Ran,
    /// Its result is recorded.
    Recorded,
}

#[doc(hidden)]
pub trait CrashHook: Send + Sync + 'static {
    /// This replica is about to write a round under this attempt id.
    fn attempting(&self, attempt: u64);

    /// Whether that attempt's replica was killed, so that nobody need wait out its lease.
    fn is_dead(&self, attempt: u64) -> bool;

    /// Returns whether the replica dies here.
    fn at_step(&self, name: &str, point: StepPoint) -> bool;

    /// Ends when a legacy question that is sent after this call should time out.
    fn question_timeout(&self) -> BoxFuture<'static, ()>;
}
