//! What the replicas have been seen to do, from which the matrix learns a call's shape.

use std::collections::{BTreeSet, HashMap, VecDeque};

#[derive(Default)]
pub struct Trace {
    /// The name of each step, once for each time that it started.
    pub steps: Vec<String>,
    /// The steps that had started when a call first became a task.
    pub steps_before_task: Option<Vec<String>>,
    pub memos: BTreeSet<String>,
    /// The names of the last round's questions, which a legacy client is not told.
    pub questions: VecDeque<String>,
    /// The name of each review, by its id.
    pub reviews: HashMap<String, String>,
    /// How often a replica has tried to store a new call.
    pub creations: usize,
    /// Whether a round that can be taken over has been stored.
    pub is_resumable: bool,
    pub has_taken_over: bool,
    /// Whether a step has been tried again after an error.
    pub has_retried: bool,
    /// Whether a replica has turned a call away, since another revision of its tool began it.
    pub has_refused_a_revision: bool,
}
