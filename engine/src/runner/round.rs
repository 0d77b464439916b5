//! A running round: the replay behind a lock, and the signals between the tasks that share it.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, SetOnce},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{Job, Step, worker::Worker};
use crate::{
    ending::{Cause, Ran},
    error::{Error, Failure},
    log::{
        Address, CallId, Handle,
        format::{self, Attempt},
    },
    observe::EventKind,
    replay::{Finding, Memory, Replay, Setting},
    report::Witness,
    storage::BRIEFLY,
};

pub struct Round {
    pub job: Arc<Job>,
    pub id: CallId,
    /// The log's address. In a first round, this is where the first try will create the log.
    pub(super) address: Address,
    pub number: u32,
    /// Set once the round has found that an operator has revoked the call.
    pub revoked: SetOnce<()>,
    /// Whether the audit may have records of the call, and so should get one for its ending.
    pub(super) is_on_record: AtomicBool,
    /// Whether it runs the guards alone, to learn if they would refuse the request.
    pub only_screens: bool,
    pub(super) attempt: Attempt,
    pub(super) state: Mutex<State>,
    /// Tells the driver that the round may be able to halt.
    pub(super) may_halt: Notify,
    /// Cancelled once the handler has been dropped.
    pub(super) over: CancellationToken,
    /// Present if each step must be in the store before the handler goes on.
    pub(super) writes: Option<WriteSignals>,
    /// Owned here, so that a step's future can borrow its key.
    pub(super) steps: OnceLock<Box<boxcar::Vec<Step>>>,
}

pub(super) struct State {
    pub replay: Replay,
    /// In the order in which they started.
    pub workers: BTreeMap<u64, Arc<Worker>>,
    pub workers_started: u64,
    /// How many of this round's entries are in the store.
    written: u64,
    closing_pages: Vec<JoinHandle<Option<()>>>,
}

#[derive(Default)]
pub(super) struct WriteSignals {
    pub wanted: Notify,
    done: Notify,
}

impl Round {
    /// A call's first round, which has no memory and no log yet. Any log will be created at the handle's address.
    pub fn first(job: Arc<Job>, handle: &Handle) -> Self {
        let address = handle.address();
        Self::new(job, CallId::at(address), address, 0, format::new_attempt(), Memory::default(), 0)
    }

    pub(super) fn new(
        job: Arc<Job>,
        id: CallId,
        address: Address,
        number: u32,
        attempt: Attempt,
        memory: Memory,
        log_bytes: usize,
    ) -> Self {
        // Before the second round there is no handle with which to take a call over.
        let writes_as_it_goes = job.subject.terms.resumable && number > 0;
        let (limits, client) = (job.env.limits.clone(), job.client.clone());
        let setting = Setting {
            subject: job.subject.clone(),
            limits,
            client,
            seed: id.seed,
            attempt,
            writes_as_it_goes,
            is_audited: job.env.reporter.is_audited(),
        };
        let state = State {
            replay: Replay::new(setting, memory, log_bytes),
            workers: BTreeMap::new(),
            workers_started: 0,
            written: 0,
            closing_pages: Vec::new(),
        };
        Self {
            job,
            id,
            address,
            number,
            revoked: SetOnce::new(),
            is_on_record: AtomicBool::new(number > 0),
            only_screens: false,
            attempt,
            state: Mutex::new(state),
            may_halt: Notify::new(),
            over: CancellationToken::new(),
            writes: writes_as_it_goes.then(WriteSignals::default),
            steps: OnceLock::new(),
        }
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
            self.witness().observe(match finding {
                Finding::Counted(question) => EventKind::Counted { question },
                Finding::Stale(question) => EventKind::Stale { question },
                Finding::Invalid(question) => EventKind::Invalid { question },
                Finding::Remembered(question) => EventKind::Remembered { question },
            });
        }
        result
    }

    pub(super) fn witness(&self) -> Witness<'_> {
        self.job.witness(Some(&self.id))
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

    pub(super) fn error_of(&self, cause: &Cause) -> Error {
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

    /// Takes the entries that are not yet in the journal. Also returns how many entries the round has made in all.
    pub(super) fn take_unwritten(&self) -> (Vec<Bytes>, u64) {
        let replay = &mut self.state.lock().replay;
        (replay.take_unwritten(), replay.entries())
    }

    pub(super) fn note_written(&self, count: u64) {
        self.state.lock().written = count;
        if let Some(writes) = &self.writes {
            writes.done.notify_waiters();
        }
    }

    /// If steps are written as they go, waits until every entry so far is in the store. Returns false if the round ends
    /// first. Only a spawned task can see that, since the handler is dropped by then.
    pub(super) async fn written(&self) -> bool {
        let Some(writes) = &self.writes else { return true };
        let count = self.state.lock().replay.entries();
        writes.wanted.notify_one();
        loop {
            // Made before the check, so that no write falls between the two unheard.
            let done = pin!(writes.done.notified());
            if self.state.lock().written >= count {
                return true;
            }
            if self.over.run_until_cancelled(done).await.is_none() {
                return false;
            }
        }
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
