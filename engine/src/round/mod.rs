//! One run of a handler from the top, over what earlier rounds remember.

mod drive;
mod question;
mod resolve;
mod step;

use std::{collections::BTreeSet, sync::Arc, task::Waker};

use bytes::Bytes;
use parking_lot::Mutex;
use rmcp::model::InputRequest;
use tokio::sync::{Notify, watch};

pub use self::{drive::End, step::Step};
use crate::{
    call::{Call, CallId},
    error::Failure,
    log::{
        format::{self, Attempt, CallEvent, Open, Settlement},
        state::Memory,
    },
};

pub struct Round {
    pub call: Arc<Call>,
    pub id: CallId,
    pub attempt: Attempt,
    progress: Mutex<Progress>,
    /// Present where each step is recorded before the handler goes on.
    recorder: Option<Recorder>,
    /// Owned here, so that a step's future can borrow its key.
    steps: std::sync::OnceLock<Box<boxcar::Vec<Step>>>,
}

struct Recorder {
    wanted: Notify,
    /// How many of this round's entries are in the store.
    written: watch::Sender<u64>,
}

#[derive(Default)]
struct Progress {
    memory: Memory,
    names: BTreeSet<String>,
    /// Outcomes that the next step to start will make final.
    handed_over: Vec<(String, Settlement)>,
    open: Vec<OpenQuestion>,
    /// Steps, memos and resolvers that are at work. The handler is not dropped under them.
    working: usize,
    /// Once set, nothing new starts and the call ends this way, whatever the handler does.
    ending: Option<Failure>,
    closed: bool,
    unwritten: Vec<Bytes>,
    entries: u64,
    log_bytes: usize,
    driver: Option<Waker>,
}

pub struct OpenQuestion {
    pub open: Open,
    /// `None` while only a URL's completion is awaited.
    pub request: Option<InputRequest>,
    /// For a URL question, what its page may show.
    pub page_message: Option<String>,
}

impl Round {
    /// A round with nothing to remember and no log yet.
    pub fn first(call: Arc<Call>) -> Arc<Self> {
        let (id, attempt) = (CallId::fresh(), format::new_attempt());
        Arc::new(Self { call, id, attempt, progress: Mutex::default(), recorder: None, steps: Default::default() })
    }

    pub fn later(call: Arc<Call>, id: CallId, attempt: Attempt, memory: Memory, log_bytes: usize) -> Arc<Self> {
        let recorder =
            call.endpoint.resumable.then(|| Recorder { wanted: Notify::new(), written: watch::Sender::new(0) });
        let progress = Mutex::new(Progress { memory, log_bytes, ..Progress::default() });
        Arc::new(Self { call, id, attempt, progress, recorder, steps: Default::default() })
    }

    fn record(&self, progress: &mut Progress, event: CallEvent) {
        let entry = format::encode(self.attempt, &event);
        progress.log_bytes += entry.len();
        progress.entries += 1;
        progress.unwritten.push(entry);
        progress.memory.apply(event).expect("a round records only what its memory allows");
    }

    /// Takes the entries that are not yet in the journal, with the count of all so far.
    pub fn take_unwritten(&self) -> (Vec<Bytes>, u64) {
        let mut progress = self.progress.lock();
        (std::mem::take(&mut progress.unwritten), progress.entries)
    }

    pub fn log_bytes(&self) -> usize {
        self.progress.lock().log_bytes
    }

    pub fn has_run_steps(&self) -> bool {
        self.steps.get().is_some()
    }

    /// Ends the call, once nothing is at work, in a way that the handler cannot catch.
    fn end(&self, failure: Failure) -> Failure {
        let mut progress = self.progress.lock();
        progress.wake();
        progress.ending.get_or_insert(failure).clone()
    }

    fn take_name(&self, progress: &mut Progress, name: &str) -> Result<(), Failure> {
        let item = &self.call.endpoint.item;
        if let Some(ending) = &progress.ending {
            Err(ending.clone())
        } else if progress.closed {
            Err(Failure::new(format!("`{name}` was reached after its round of {item} had ended.")))
        } else if self.call.endpoint.plan.asks_as(name) || !progress.names.insert(name.into()) {
            Err(Failure::new(format!(
                "The name `{name}` is used twice in one round of {item}. Give each step, memo and question its own; \
                 in a loop, put the item's id in the name."
            )))
        } else {
            Ok(())
        }
    }

    fn work(&self) -> Working<'_> {
        self.progress.lock().working += 1;
        Working(self)
    }
}

impl Progress {
    /// The driver may be another task than the one that made the change.
    fn wake(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}

struct Working<'a>(&'a Round);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        let mut progress = self.0.progress.lock();
        progress.working -= 1;
        if progress.working == 0 {
            progress.wake();
        }
    }
}
