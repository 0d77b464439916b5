//! Polls a handler until it returns or can only wait, and keeps its lease meanwhile.

use std::{
    future::{pending, poll_fn},
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    task::{Poll, Waker},
};

use futures::FutureExt;
use tokio::time::sleep;

use super::{OpenQuestion, Round, question::refused};
use crate::{
    error::{Error, Failure},
    items::Returned,
    log::format::CallEvent,
    storage::{Journal, Stop, deadline},
};

pub enum End {
    Finished(Result<Returned, Failure>),
    Suspended(Vec<OpenQuestion>),
}

impl Round {
    /// Suspension is not an error value, which `.ok()` could swallow. An open question stays
    /// pending, and the handler is dropped here.
    pub async fn run(self: &Arc<Self>) -> End {
        let item = &self.call.endpoint.item;
        if let Some((name, answer)) = self.progress.lock().memory.fatal_refusal() {
            return End::Finished(Err(refused(item, name, answer)));
        }
        let mut body = pin!(AssertUnwindSafe(self.resolve_and_handle()).catch_unwind());
        // Declared second so that it is dropped first: a spawned task starts nothing more.
        let _closing = Closing(self);
        poll_fn(|context| {
            self.progress.lock().driver = None;
            let Poll::Ready(result) = body.as_mut().poll(context) else { return self.poll_idle(context.waker()) };
            let ending = self.progress.lock().ending.clone();
            let result = result.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
            let result = result.map_err(|error| self.call.expose(&self.id, error));
            Poll::Ready(End::Finished(ending.map_or(result, Err)))
        })
        .await
    }

    fn poll_idle(&self, waker: &Waker) -> Poll<End> {
        let mut progress = self.progress.lock();
        if progress.working > 0 || (progress.ending.is_none() && progress.open.is_empty()) {
            progress.driver = Some(waker.clone());
            return Poll::Pending;
        }
        progress.closed = true;
        Poll::Ready(match progress.ending.clone() {
            Some(failure) => End::Finished(Err(failure)),
            None => End::Suspended(std::mem::take(&mut progress.open)),
        })
    }

    /// Runs a claimed round. Only a resumable one can be stopped: any other runs to its end
    /// whatever becomes of the store, because nobody else will.
    pub async fn run_claimed(self: &Arc<Self>, journal: &mut Journal) -> Result<End, Stop> {
        tokio::select! {
            biased;
            end = self.run() => Ok(end),
            stop = self.keep_writing(journal) => Err(stop),
        }
    }

    /// The round's one writer: heartbeats, and the steps of a resumable tool.
    async fn keep_writing(&self, journal: &mut Journal) -> Stop {
        let timing = &self.call.replica.timing;
        loop {
            let wanted = async {
                match &self.recorder {
                    Some(recorder) => recorder.wanted.notified().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                () = wanted => {}
                () = sleep(timing.lease / 3) => {}
            }
            let (entries, count) = if self.recorder.is_some() { self.take_unwritten() } else { Default::default() };
            let step_waits = !entries.is_empty();
            journal.extend(entries);
            if journal.is_flushed() {
                journal.push(&CallEvent::Heartbeat);
            }
            match (journal.flush(timing.ttl + timing.lease, deadline()).await, &self.recorder) {
                (Ok(()), Some(recorder)) => _ = recorder.written.send_replace(count),
                (Ok(()), None) => {}
                (Err(Stop::Store(_)), _) if !step_waits => {}
                (Err(stop), Some(_)) => return stop,
                (Err(_), None) => return pending().await,
            }
        }
    }

    /// In a resumable tool, waits until everything recorded so far is in the store. If it cannot
    /// be, the round is stopped while this waits.
    pub(super) async fn written(&self) {
        if let Some(recorder) = &self.recorder {
            let count = self.progress.lock().entries;
            recorder.wanted.notify_one();
            recorder.written.subscribe().wait_for(|written| *written >= count).await.ok();
        }
    }
}

struct Closing<'a>(&'a Round);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.progress.lock().closed = true;
    }
}
