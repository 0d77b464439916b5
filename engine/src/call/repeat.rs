//! A first request that is the same as an earlier call, whose client never got a result. It joins that
//! call or takes it over, or else starts a new one with a warning.

use std::{ops::ControlFlow, sync::Arc};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::time::Instant;

use super::{
    Arrival, Reached, Visit,
    claimant::obstacle_to_takeover,
    turn_away,
    watcher::{RoundWatchers, Sighting, Unseen, Watcher, read_log},
};
use crate::{
    ending::{Cause, Ran},
    fleet::mark::{Mark, Marked},
    log::{
        CallId, Handle, TaskId,
        format::Header,
        state::{CallState, Closed, Status},
    },
    observe::EventKind,
    replay::Memory,
    reply::Final,
    request::Request,
    runner::{Job, Opening, screen},
    storage::{Logs, PATIENCE},
    timing::unix_ms,
};

/// How many of a mark's newest calls are looked at.
const MOST_EARLIER: usize = 8;

pub struct Repeat<'a> {
    pub watchers: &'a RoundWatchers,
    pub job: &'a Arc<Job>,
    pub logs: &'a Arc<dyn Logs>,
    pub request: &'a Request,
}

/// An earlier call that has run, or may have.
struct Earlier {
    /// `None` if its log cannot be read.
    id: Option<CallId>,
    answered_unix_ms: u64,
    has_succeeded: bool,
    /// Its running round, if this request could take that over.
    adoptable: Option<(Handle, Arc<Header>)>,
    joinable: Option<TaskId>,
}

impl Repeat<'_> {
    /// Breaks with the reply if this is not to be a new call.
    pub async fn look_at(&self, mark: &Mark) -> ControlFlow<Reached, Opening> {
        // The other half is for the new call, so that a failing store is still reported promptly.
        let by = Instant::now() + PATIENCE / 2;
        let Ok(marked) = mark.calls(by).await else {
            return ControlFlow::Continue(Opening { warning: None, patience: PATIENCE / 2 });
        };
        let earlier = join_all(marked.iter().take(MOST_EARLIER).map(|marked| self.examine(marked))).await;
        let earlier: Vec<_> = earlier.into_iter().flatten().collect();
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

    /// `None` if the call has expired, or has done nothing that a new one could repeat.
    async fn examine(&self, marked: &Marked) -> Option<Earlier> {
        let mut earlier = Earlier {
            id: None,
            answered_unix_ms: marked.answered_unix_ms,
            has_succeeded: false,
            adoptable: None,
            joinable: None,
        };
        let handle = Handle::first_of(marked.secret);
        let mut log = match read_log(&**self.logs, &handle.key(), Instant::now() + PATIENCE / 2).await {
            Ok(log) => log,
            Err(Unseen::Vanished) => return None,
            Err(_) => return Some(earlier),
        };
        let Ok(memory) = Memory::of(&mut log) else { return Some(earlier) };
        let round = log.current_round();
        // Callers with no principal cannot be told apart, and one must not get another's answers.
        let may_be_anothers = self.job.principal.is_none() && memory.has_personal_answers;
        match log.status(round) {
            _ if memory.ran() == Ran::Nothing && memory.refusal().is_some() => return None,
            _ if log.task.as_ref().is_some_and(|task| task.is_cancelled && !task.has_started)
                && memory.ran() == Ran::Nothing =>
            {
                return None;
            }
            status if let Some(task) = &log.task => {
                // Whoever joined a task with no result to give could never call its tool again.
                let has_result = match status {
                    Status::Closed(Closed::Finished { kept, knows_outcome, is_cancelled }) => {
                        earlier.has_succeeded = Final::is_kept_success(kept);
                        *knows_outcome && !is_cancelled
                    }
                    _ => !task.is_cancelled && memory.refusal().is_none(),
                };
                earlier.joinable = (has_result && !may_be_anothers).then_some(TaskId(marked.secret));
            }
            Status::Waiting if memory.ran() == Ran::Nothing => return None,
            // Finishing it would only report the refusal, and the person may now want to go on.
            Status::Running(_) if memory.refusal().is_some() => {}
            Status::Running(_) if may_be_anothers => {}
            Status::Running(writer) if obstacle_to_takeover(&writer, self.job.subject.terms.resumable).is_none() => {
                earlier.adoptable = Some((Handle { round, ..handle }, Arc::new(log.header.clone())));
            }
            Status::Closed(Closed::Finished { kept, .. }) => earlier.has_succeeded = Final::is_kept_success(kept),
            _ => {}
        }
        Some(Earlier { id: Some(CallId::of(&log.header)), ..earlier })
    }

    /// The guards' refusal of this request. The earlier call's next round runs them too. But a denial there
    /// would end that call, and tell this caller of its steps.
    async fn screen(&self) -> Option<Reached> {
        match self.job.env.admission.round() {
            Ok(place) => screen(self.job.clone(), place).await.map(Reached::from),
            Err(no_room) => Some(turn_away(self.job, no_room)),
        }
    }

    /// `None` if none of the rounds is interrupted, or another request gets to it first.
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
            let watcher = Watcher { logs, key: handle.key(), round: handle.round, lease, ends_at_progress: true };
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

impl Earlier {
    /// It is stored, and may be shown again later, so it does not say "ago".
    fn warning(&self, now_unix_ms: u64) -> String {
        let minute = self.answered_unix_ms / 60_000;
        let before = match now_unix_ms.saturating_sub(self.answered_unix_ms) / 60_000 {
            0 => "less than a minute".into(),
            1 => "a minute".into(),
            minutes @ ..120 => format!("{minutes} minutes"),
            minutes => format!("{} hours", minutes / 60),
        };
        format!(
            "Note: this tool {} with the same arguments. That call was answered at {:02}:{:02} UTC, {before} before \
             this one began. Going on may repeat what it did.",
            if self.has_succeeded { "already ran" } else { "may already have run" },
            minute / 60 % 24,
            minute % 60
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_says_when_even_if_the_clocks_disagree() {
        let (minute, at) = (60_000, (20_000 * 1440 + 9 * 60 + 5) * 60_000);
        let earlier = Earlier { id: None, answered_unix_ms: at, has_succeeded: false, adoptable: None, joinable: None };
        for (now, before) in [
            (at - minute, "less than a minute"),
            (at + minute, "a minute"),
            (at + 119 * minute, "119 minutes"),
            (at + 1800 * minute, "30 hours"),
        ] {
            assert!(earlier.warning(now).contains(&format!("at 09:05 UTC, {before} before")), "{before}");
        }
    }
}
