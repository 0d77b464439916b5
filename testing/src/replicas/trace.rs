//! What the replicas have been seen to do, from which the matrix learns a call's shape.

use std::collections::BTreeSet;

#[derive(Default)]
pub struct Trace {
    /// The name of each step, once for each time that it started.
    pub steps: Vec<String>,
    /// The steps that had started when a call first became a task.
    pub steps_before_task: Option<Vec<String>>,
    pub memos: BTreeSet<String>,
    /// Whether a round that can be taken over has been stored.
    pub is_resumable: bool,
    pub has_taken_over: bool,
}
