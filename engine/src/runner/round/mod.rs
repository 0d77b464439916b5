//! A running round: the replay behind a lock, and the signals between the tokio tasks that share it.
//!
//! | File | Job |
//! |---|---|
//! | `drive.rs` | Polls the handler until it returns or can only wait |
//! | `step.rs`, `retries.rs`, `question.rs`, `wait.rs` | What a running handler calls |
//! | `in_place.rs` | A question that the handler awaits without suspending |
//! | `counting.rs` | Grants and audit records, on an answer's way to the handler |
//! | `audit.rs` | The rule, and the records of a call that needs no approval or is not stored |
//! | `worker.rs` | The steps, memos and resolvers that a round waits for |
//! | `saving.rs` | What the handler hands to its runner to write |

mod audit;
mod counting;
mod drive;
mod in_place;
mod question;
mod retries;
mod saving;
mod step;
mod wait;
mod worker;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use mrtr_store::StoreError;
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

use self::{audit::Ruling, in_place::Awaiting, saving::Saving, worker::Worker};
pub use self::{
    drive::Conclusion,
    retries::Retries,
    step::{Step, key_of},
};
use super::{Code, Program};
use crate::{
    driver::Job,
    ending::{Cause, Ran},
    error::{Error, Failure},
    log::{
        Address, CallId, Handle,
        format::{self, Attempt},
    },
    machine::CallRecord,
    observe::EventKind,
    replay::{Finding, Memory, OpenPage, Replay, Setting},
    report::CallReporter,
    storage::BRIEFLY,
};

pub struct Round {
    pub job: Arc<Job>,
    program: Program,
    pub id: CallId,
    pub address: Address,
    pub number: u32,
    /// Cancelled once the handler is to stop: for a revocation or, in a task, for a cancellation, a shutdown or an
    /// ending that someone else has recorded.
    pub stop: CancellationToken,
    /// Whether it runs the guards alone, to learn if they would refuse the request.
    pub only_screens: bool,
    /// The time to live of the task, if the call is one.
    task_ttl: Option<std::time::Duration>,
    /// Whether each step must be in the store before the handler goes on.
    pub(super) writes_as_it_goes: bool,
    pub(super) attempt: Attempt,
    state: Mutex<State>,
    /// Tells whoever polls the handler that the round may be able to halt.
    may_halt: Notify,
    /// Cancelled once the handler has been dropped.
    over: CancellationToken,
    /// Tell the runner that there is something to save, and the handler that it has tried.
    to_save: Notify,
    saved: Notify,
    /// Held while a question is open in place.
    asking: tokio::sync::Mutex<()>,
    /// Owned here, so that a step's future can borrow its key.
    steps: OnceLock<Box<boxcar::Vec<Step>>>,
}

struct State {
    replay: Replay,
    /// In the order in which they started.
    workers: BTreeMap<u64, Arc<Worker>>,
    workers_started: u64,
    saving: Saving,
    ruling: Ruling,
    awaiting: Awaiting,
    closing_pages: Vec<JoinHandle<Option<()>>>,
}

impl Round {
    /// A call's first round. Any record of it will be at the handle's address.
    pub(super) fn first(code: Code, handle: &Handle) -> Self {
        let (address, writes) = (handle.address(), code.job.subject.terms.writes_as_it_goes());
        Self::new(code, CallId::at(address), address, format::new_attempt(), (Memory::default(), 0), writes)
    }

    /// A round with no runner, of which nothing is ever stored.
    pub fn unstored(code: Code, only_screens: bool) -> Self {
        let (id, memory) = (CallId::fresh(), (Memory::default(), 0));
        let round = Self { only_screens, ..Self::new(code, id, Address(id.id), format::new_attempt(), memory, false) };
        round.stop_saving();
        round
    }

    /// The round that `attempt` has just claimed or taken over.
    pub(super) fn claimed(code: Code, call: &CallRecord, attempt: Attempt) -> Self {
        let has_arguments = call.log.as_ref().is_some_and(|log| log.arguments.is_some());
        let mut memory = call.memory.clone();
        memory.has_arguments = has_arguments;
        let (memory, writes) = ((memory, call.log_bytes), code.job.subject.terms.writes_as_it_goes());
        let task_ttl = call.summary.task().map(|_| std::time::Duration::from_millis(call.summary.ttl_ms));
        let number = call.summary.state.round.number;
        let mut round = Self { number, task_ttl, ..Self::new(code, call.id(), call.address, attempt, memory, writes) };
        round.state.get_mut().saving.is_stored = true;
        round
    }

    fn new(
        Code { job, program, .. }: Code,
        id: CallId,
        address: Address,
        attempt: Attempt,
        (memory, log_bytes): (Memory, usize),
        writes_as_it_goes: bool,
    ) -> Self {
        let (subject, limits, client) = (job.subject.clone(), job.env.limits.clone(), job.client.clone());
        let is_audited = job.env.reporter.is_audited();
        let setting = Setting { subject, limits, client, seed: id.seed, attempt, writes_as_it_goes, is_audited };
        let (workers, workers_started, saving, ruling, awaiting, closing_pages) = Default::default();
        let replay = Replay::new(setting, memory, log_bytes);
        Self {
            job,
            program,
            id,
            address,
            number: 0,
            stop: CancellationToken::new(),
            only_screens: false,
            task_ttl: None,
            writes_as_it_goes,
            attempt,
            state: Mutex::new(State { replay, workers, workers_started, saving, ruling, awaiting, closing_pages }),
            may_halt: Notify::new(),
            over: CancellationToken::new(),
            to_save: Notify::new(),
            saved: Notify::new(),
            asking: Default::default(),
            steps: OnceLock::new(),
        }
    }

    pub fn is_task(&self) -> bool {
        self.task_ttl.is_some()
    }

    /// Holds the calling code, and has the round suspend once nothing is at work.
    pub async fn pause<Never>(&self) -> Never {
        self.replay(Replay::pause);
        std::future::pending().await
    }

    /// Runs `consult` on the replay under its lock. Afterwards it closes outdated pages, wakes the driver if the round
    /// wants to halt, and reports findings to observers.
    pub fn replay<T>(&self, consult: impl FnOnce(&mut Replay) -> T) -> T {
        let mut state = self.state.lock();
        let result = consult(&mut state.replay);
        let outdated = state.replay.take_outdated_pages();
        self.start_closing(&mut state, outdated);
        if state.replay.wants_to_halt() {
            self.may_halt.notify_one();
        }
        let findings = state.replay.take_findings();
        // Observers are the user's code, and so never run under the lock.
        drop(state);
        for finding in &findings {
            self.reporter().observe(match finding {
                Finding::Counted(question) => EventKind::Counted { question },
                Finding::Stale(question) => EventKind::Stale { question },
                Finding::Invalid(question) => EventKind::Invalid { question },
                Finding::Remembered(question) => EventKind::Remembered { question },
            });
        }
        result
    }

    pub(super) fn reporter(&self) -> CallReporter<'_> {
        self.job.reporter(Some(&self.id))
    }

    /// Ends the call, once nothing is at work, in a way that the handler cannot catch.
    pub fn end(&self, cause: Cause) {
        self.replay(|replay| replay.end(cause));
    }

    pub fn ran(&self) -> Ran {
        self.state.lock().replay.ran()
    }

    pub fn expose(&self, error: Error) -> Failure {
        self.job.env.reporter.expose(&self.id, error)
    }

    fn error_of(&self, cause: &Cause) -> Error {
        cause.describe(&self.job.subject.terms.item, self.job.client.version).into_error()
    }

    pub(super) fn span(&self) -> tracing::Span {
        let name = self.job.subject.terms.item.name();
        let span = tracing::info_span!(
            "round",
            call = self.id.as_str(),
            name,
            round = self.number,
            trace_id = tracing::field::Empty,
            parent_id = tracing::field::Empty,
        );
        if let Some(trace) = &self.job.trace {
            trace.adopt(&span);
        }
        span
    }

    /// Each page leaves the list once it is open, so this can be called again after a failure.
    pub(super) async fn open_pages(&self, pages: &mut Vec<OpenPage>) -> Result<(), StoreError> {
        let (job, ttl) = (&self.job, self.task_ttl.unwrap_or(self.job.subject.terms.ttl));
        while let Some(OpenPage { id, message, is_consented, within }) = pages.last() {
            let ttl = within.map_or(ttl, |within| within.max(ttl));
            match Box::pin(job.env.pages.open(id, job.principal.as_ref(), message, ttl)).await {
                // A page that the client has consented to is already open and is only being renewed, so a failure there
                // is ignored.
                Err(error) if !is_consented => return Err(error),
                _ => pages.pop(),
            };
        }
        Ok(())
    }

    fn start_closing(&self, state: &mut State, pages: Vec<String>) {
        if !pages.is_empty() {
            state.closing_pages.push(self.job.env.pages.close(pages));
        }
    }

    /// Closes every page that is not in `kept`. A slow store holds the reply up only briefly.
    pub(super) async fn close_pages_except(&self, kept: &[String]) {
        let closing = {
            let mut state = self.state.lock();
            let pages = state.replay.take_pages_except(kept);
            self.start_closing(&mut state, pages);
            std::mem::take(&mut state.closing_pages)
        };
        if !closing.is_empty() {
            timeout(BRIEFLY, futures::future::join_all(closing)).await.ok();
        }
    }
}
