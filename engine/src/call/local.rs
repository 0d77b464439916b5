//! The log of one legacy call, which lives and dies with the stream that holds it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use mrtr_store::{Append, StoreError, async_trait};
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
        format::{Epoch, Open},
        state::CallState,
    },
    replay::Memory,
    storage::{BRIEFLY, Logs, Tail},
};

/// It never expires, so that a question's timeout can still be recorded and reported. Pages are in
/// the shared store, and close with it.
pub struct LocalLog {
    entries: Mutex<Vec<Bytes>>,
    pages: Arc<Pages>,
}

impl LocalLog {
    pub fn new(pages: Arc<Pages>) -> Arc<Self> {
        Arc::new(Self { entries: Mutex::default(), pages })
    }

    fn state(&self) -> Option<CallState> {
        CallState::fold(self.entries.lock().clone(), None).ok()?
    }

    pub fn has_open_pages(&self) -> bool {
        self.state().is_some_and(|state| has_pages(state.open()))
    }

    pub fn is_refusal(&self, name: &str, response: &Response) -> bool {
        let refuses = |question: &Open| question.name == name && classify(&question.kind, response).is_refusal();
        self.state().is_some_and(|state| state.open().iter().any(refuses))
    }

    pub fn ran(&self) -> Ran {
        self.state().and_then(|mut state| Memory::of(&mut state).ok()).map_or(Ran::Nothing, |memory| memory.ran())
    }

    /// Ends the call where it stands.
    pub async fn close(&self) {
        if let Some(closing) = self.start_closing() {
            timeout(BRIEFLY, closing).await.ok();
        }
    }

    /// The runner that finishes a call closes its pages itself.
    fn start_closing(&self) -> Option<JoinHandle<Option<()>>> {
        let mut state =
            CallState::fold(std::mem::take(&mut self.entries.lock()), None).ok()?.filter(|state| !state.is_done())?;
        let pages = Memory::of(&mut state).ok()?.into_uncompleted_pages();
        (!pages.is_empty()).then(|| self.pages.close(pages))
    }
}

impl Drop for LocalLog {
    fn drop(&mut self) {
        if runtime::Handle::try_current().is_ok() {
            self.start_closing();
        }
    }
}

#[async_trait]
impl Logs for LocalLog {
    async fn read(&self, _: &str, from: u64) -> Result<Tail, StoreError> {
        Ok(Tail { entries: self.entries.lock().iter().skip(from as usize).cloned().collect(), epoch: None })
    }

    async fn append(
        &self,
        _: Option<Epoch>,
        _: &str,
        len: u64,
        entries: &[Bytes],
        _: Duration,
    ) -> Result<Append, StoreError> {
        let mut log = self.entries.lock();
        if log.len() as u64 != len {
            return Ok(Append::Conflict);
        }
        log.extend_from_slice(entries);
        Ok(Append::Written)
    }

    fn likely_epoch(&self) -> Option<Epoch> {
        None
    }
}
