//! The log of one legacy call, which ends with the stream that holds it.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use mrtr_store::{StoreError, async_trait};
use parking_lot::Mutex;
use tokio::{runtime, task::JoinHandle, time::timeout};

use super::{
    Response,
    answers::{classify, has_pages},
};
use crate::{
    ending::Ran,
    fleet::pages::Pages,
    log::{
        CallId,
        format::{Epoch, Open},
        state::CallState,
    },
    replay::Memory,
    storage::{Append, BRIEFLY, Logs, Tail},
};

/// The log is normally kept in the process and never expires, so that a question's timeout can still be recorded and
/// reported. If the call notices repeats or is a task, the log is in the shared store, and this holds a copy of what
/// was read and written there. Pages are always in the shared store, and close with the call.
pub struct LegacyLog {
    shared: OnceLock<Arc<dyn Logs>>,
    local: Mutex<Local>,
    pages: Arc<Pages>,
}

#[derive(Default)]
struct Local {
    /// The key of the log that this call writes. Before its first write, the call may read the logs of earlier calls.
    own_key: Option<String>,
    logs: BTreeMap<String, Vec<Bytes>>,
}

impl Local {
    /// Copies in `entries` at position `from`, unless that would leave a gap.
    fn put(&mut self, key: &str, from: u64, entries: &[Bytes]) {
        let log = self.logs.entry(key.into()).or_default();
        if from <= log.len() as u64 {
            log.splice(from as usize.., entries.iter().cloned());
        }
    }

    fn put_own(&mut self, key: &str, from: u64, entries: &[Bytes]) {
        if self.own_key.as_deref() != Some(key) {
            self.own_key = Some(key.into());
            self.logs.retain(|other, _| other == key);
        }
        self.put(key, from, entries);
    }

    fn own(&self) -> Option<(&String, &Vec<Bytes>)> {
        self.logs.get_key_value(self.own_key.as_ref()?)
    }

    fn state(&self) -> Option<CallState> {
        CallState::fold(self.own()?.1.clone(), None).ok()?
    }
}

impl LegacyLog {
    pub fn new(pages: Arc<Pages>) -> Arc<Self> {
        Arc::new(Self { shared: OnceLock::new(), local: Mutex::default(), pages })
    }

    /// Makes the log live in the shared store. This must be called before the call's first round.
    pub fn keep_in(&self, shared: &Arc<dyn Logs>) {
        self.shared.get_or_init(|| shared.clone());
    }

    /// Renews the log if it is in the shared store. It tries once, briefly, and ignores a failure.
    pub async fn renew(&self, ttl: Duration) {
        let Some(shared) = self.shared.get() else { return };
        let Some((key, len)) = self.local.lock().own().map(|(key, log)| (key.clone(), log.len() as u64)) else {
            return;
        };
        timeout(BRIEFLY, shared.append(None, &key, len, &[], ttl)).await.ok();
    }

    pub fn open(&self) -> Vec<Open> {
        self.local.lock().state().map(|state| state.open().to_vec()).unwrap_or_default()
    }

    /// The call's id, if it is no task and has a question open.
    pub fn waiting_call(&self) -> Option<CallId> {
        let state = self.local.lock().state().filter(|state| state.task.is_none() && !state.open().is_empty())?;
        Some(CallId::of(&state.header))
    }

    pub fn has_open_pages(&self) -> bool {
        has_pages(&self.open())
    }

    pub fn is_refusal(&self, name: &str, response: &Response) -> bool {
        self.open().iter().any(|question| question.name == name && classify(&question.kind, response).is_refusal())
    }

    pub fn ran(&self) -> Ran {
        let state = self.local.lock().state();
        state.and_then(|mut state| Memory::of(&mut state).ok()).map_or(Ran::Nothing, |memory| memory.ran())
    }

    /// Ends the call where it stands.
    pub async fn close(&self) {
        if let Some(closing) = self.start_closing() {
            timeout(BRIEFLY, closing).await.ok();
        }
    }

    /// Starts to close the call's pages, unless they are someone else's to close. A finished call's runner has closed
    /// them, a task goes on without this request, and a running round in the shared store may have been taken over by a
    /// repeat.
    fn start_closing(&self) -> Option<JoinHandle<Option<()>>> {
        let mut state = std::mem::take(&mut *self.local.lock()).state()?;
        if state.is_done() || state.task.is_some() || (self.shared.get().is_some() && state.open().is_empty()) {
            return None;
        }
        let pages = Memory::of(&mut state).ok()?.into_uncompleted_pages();
        (!pages.is_empty()).then(|| self.pages.close(pages))
    }
}

impl Drop for LegacyLog {
    fn drop(&mut self) {
        if runtime::Handle::try_current().is_ok() {
            self.start_closing();
        }
    }
}

#[async_trait]
impl Logs for LegacyLog {
    async fn read(&self, key: &str, from: u64) -> Result<Tail, StoreError> {
        let Some(shared) = self.shared.get() else {
            let local = self.local.lock();
            let entries = local.logs.get(key).into_iter().flatten().skip(from as usize).cloned().collect();
            return Ok(Tail { entries, epoch: None });
        };
        let tail = shared.read(key, from).await?;
        if !tail.entries.is_empty() {
            self.local.lock().put(key, from, &tail.entries);
        }
        Ok(tail)
    }

    async fn append(
        &self,
        epoch: Option<Epoch>,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Duration,
    ) -> Result<Append, StoreError> {
        let Some(shared) = self.shared.get() else {
            let mut local = self.local.lock();
            if local.logs.get(key).map_or(0, Vec::len) as u64 != len {
                return Ok(Append::Conflict);
            }
            local.put_own(key, len, entries);
            return Ok(Append::Written);
        };
        let outcome = shared.append(epoch, key, len, entries, ttl).await?;
        if outcome == Append::Written {
            self.local.lock().put_own(key, len, entries);
        }
        Ok(outcome)
    }

    fn likely_epoch(&self) -> Option<Epoch> {
        self.shared.get()?.likely_epoch()
    }

    fn is_shared(&self) -> bool {
        self.shared.get().is_some()
    }
}
