//! A first request that is the same as an earlier call, whose client never got a result. It joins that
//! call or takes it over, or else starts a new one with a warning.

use std::{ops::ControlFlow, sync::Arc};

use futures::{StreamExt, stream::FuturesUnordered};

use super::{
    Arrival, Reached, Visit, turn_away,
    watcher::{RoundWatchers, Sighting, Watcher},
};
use crate::{
    ending::{Cause, Ran},
    fleet::{mark::Mark, takeover::obstacle_to_takeover},
    log::{Handle, format::Header, state::CallState},
    observe::EventKind,
    request::Request,
    runner::{Job, Opening, screen},
    storage::{Logs, PATIENCE},
    timing::unix_ms,
};

pub struct Repeat<'a> {
    pub watchers: &'a RoundWatchers,
    pub job: &'a Arc<Job>,
    pub logs: &'a Arc<dyn Logs>,
    pub request: &'a Request,
}

impl Repeat<'_> {
    /// Breaks with the reply if this is not to be a new call.
    pub async fn look_at(&self, mark: &Mark) -> ControlFlow<Reached, Opening> {
        let Ok(earlier) = mark.earlier(&**self.logs, self.job.as_newcomer()).await else {
            return ControlFlow::Continue(Opening { warning: None, patience: PATIENCE / 2 });
        };
        let Some(newest) = earlier.first() else { return ControlFlow::Continue(Opening::default()) };
        self.job.observe(newest.id.as_ref(), EventKind::Repeated);
        if let Some(task) = earlier.iter().find_map(|earlier| earlier.joinable) {
            return ControlFlow::Break(self.screen().await.unwrap_or(Reached::Task(Arrival::joining(task))));
        }
        let adoptable: Vec<_> = earlier.iter().filter_map(|earlier| earlier.adoptable.clone()).collect();
        if !adoptable.is_empty()
            && let Some(reached) = self.adopt(adoptable).await
        {
            return ControlFlow::Break(reached);
        }
        ControlFlow::Continue(Opening { warning: Some(newest.warning(unix_ms())), ..Opening::default() })
    }

    /// Runs the guards for this request, and returns their refusal if there is one. The earlier call's next round runs
    /// them too, but a denial there would end that call and tell this caller about its steps.
    async fn screen(&self) -> Option<Reached> {
        match self.job.env.admission.round() {
            Ok(place) => screen(self.job.clone(), place).await.map(Reached::from),
            Err(no_room) => Some(turn_away(self.job, no_room)),
        }
    }

    /// Takes over the first of these rounds that is found interrupted. Returns `None` if none is, or if another request
    /// takes it over first.
    async fn adopt(&self, rounds: Vec<(Handle, Arc<Header>)>) -> Option<Reached> {
        if let Some(refusal) = self.screen().await {
            return Some(refusal);
        }
        let admission = &self.job.env.admission;
        let stream = match admission.stream() {
            Ok(stream) => stream,
            Err(no_room) => return Some(turn_away(self.job, no_room)),
        };
        let cut_short = |cause| Some(self.job.tell(None, cause, Ran::Unknown).into());
        let (handle, log) = tokio::select! {
            biased;
            interrupted = self.first_interrupted(rounds) => interrupted?,
            () = admission.halted().cancelled() => return cut_short(Cause::ReplicaStopped),
            () = self.request.cancel.cancelled() => return cut_short(Cause::CancelledWhileWaiting),
        };
        drop(stream);
        Visit::new(self.watchers, self.job.clone(), self.logs.clone(), self.request, handle).adopt(log).await
    }

    /// Watches each round until it shows that it lives, or has been silent for a lease.
    async fn first_interrupted(&self, rounds: Vec<(Handle, Arc<Header>)>) -> Option<(Handle, Box<CallState>)> {
        let watch = |(handle, header): (Handle, _)| {
            let (logs, lease) = (self.logs.clone(), self.job.env.timing.lease);
            let watcher =
                Watcher { logs, key: handle.address().key(), round: handle.round, lease, ends_at_progress: true };
            let finding = self.watchers.join(&watcher.name(), header, watcher.watch(None));
            async move { (handle, finding.await) }
        };
        let mut findings: FuturesUnordered<_> = rounds.into_iter().map(watch).collect();
        while let Some((handle, sighting)) = findings.next().await {
            if let Ok(Sighting::Silent { writer, log, .. }) = sighting.as_deref()
                && obstacle_to_takeover(writer, self.job.subject.terms.resumable).is_none()
                && let Some(log) = log.lock().take()
            {
                return Some((handle, log));
            }
        }
        None
    }
}
