//! The states that operators see a call in.

use super::named;

/// How a [`Call`](super::Call) stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallState {
    /// It waits for an answer, for reviewers, for a time or an event, or for a poll to start its next round.
    Waiting,
    /// A replica is running one of its rounds.
    Running,
    /// Its round has been silent for a lease. It may or may not have taken effect.
    Interrupted,
    /// It has ended.
    Done,
}

named!(CallState { Waiting: "waiting", Running: "running", Interrupted: "interrupted", Done: "done" });
