//! One round, as a task of its own: the handler, the journal and the lease.
//!
//! A request starts a runner and waits for its reply. Dropping that wait stops nothing, and a runner
//! knows nothing of the request's connection.
//!
//! | File | Job |
//! |---|---|
//! | `job.rs` | What a runner is given |
//! | `first.rs`, `claimed.rs`, `replies.rs` | A round from its start to its recorded reply |
//! | `lease.rs` | What a claimed round writes while its handler runs |
//! | `counting.rs` | Grants and audit records, on an answer's way to the handler |
//! | `task/` | Becoming a task, and what a task's round does besides |
//! | `drive.rs` | Polls the handler until it returns or can only wait |
//! | `round.rs`, `step.rs`, `question.rs` | What a running handler calls |
//! | `worker.rs` | The steps, memos and resolvers that a round waits for |

mod claimed;
mod counting;
mod drive;
mod first;
mod job;
mod lease;
mod question;
mod replies;
mod round;
mod step;
mod task;
mod worker;

pub use self::{
    claimed::{Attempted, Claim, Grounds, run_claimed},
    first::{Begun, Opening, run_first, screen},
    job::{Environment, Job},
    lease::{LISTENS_AFTER, bell_of},
    round::Round,
    step::Step,
    task::TaskPart,
};
