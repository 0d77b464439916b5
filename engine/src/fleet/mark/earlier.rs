//! How the calls in a mark stand, and so what an identical call can do about each.

use std::sync::Arc;

use futures::future::join_all;
use mrtr_store::StoreError;
use tokio::time::Instant;

use super::{Mark, Marked};
use crate::{
    ending::{Cause, Ran},
    fleet::takeover::obstacle_to_takeover,
    json::Digest,
    log::{
        CallId, Handle, TaskId,
        format::Header,
        state::{CallState, Closed, Status},
    },
    replay::Memory,
    reply::Final,
    storage::{Logs, PATIENCE, Unseen, read_log},
};

/// How many of a mark's newest calls are looked at.
const MOST_EARLIER: usize = 8;

/// The new call, which is looking for earlier ones.
#[derive(Clone, Copy)]
pub struct Newcomer {
    pub has_principal: bool,
    pub is_resumable: bool,
}

/// An earlier call that has run, or may have, or is a task that may yet.
pub struct Earlier {
    /// `None` if its log cannot be read.
    pub id: Option<CallId>,
    answered_unix_ms: u64,
    has_succeeded: bool,
    /// Its running round, if the newcomer could take that over.
    pub adoptable: Option<(Handle, Arc<Header>)>,
    pub joinable: Option<TaskId>,
    /// The fingerprints of the reviews that it has had.
    pub reviews: Vec<Digest>,
}

impl Mark {
    /// The earlier calls in the mark, newest first. Each read gets half of `PATIENCE`, so that a failing store is still
    /// reported promptly.
    pub async fn earlier(&self, logs: &dyn Logs, newcomer: Newcomer) -> Result<Vec<Earlier>, StoreError> {
        let marked = self.calls(Instant::now() + PATIENCE / 2).await?;
        let earlier = join_all(marked.iter().take(MOST_EARLIER).map(|marked| examine(logs, marked, newcomer))).await;
        Ok(earlier.into_iter().flatten().collect())
    }
}

/// Whether the caller refused the call. A refusal by reviewers or an operator does not count: it is a result, which the
/// model should read before it troubles them again.
fn is_refused_by_caller(memory: &Memory) -> bool {
    match memory.refusal() {
        Some(Cause::Refused { answer, .. }) => !answer.is_of_reviewers(),
        Some(Cause::Revoked { .. }) | None => false,
        Some(_) => true,
    }
}

/// `None` if the call has expired, or has done nothing that a new one could repeat.
async fn examine(logs: &dyn Logs, marked: &Marked, newcomer: Newcomer) -> Option<Earlier> {
    let mut earlier = Earlier {
        id: None,
        answered_unix_ms: marked.answered_unix_ms,
        has_succeeded: false,
        adoptable: None,
        joinable: None,
        reviews: Vec::new(),
    };
    let handle = Handle::first_of(marked.secret);
    let mut log: Box<CallState> = match read_log(logs, &handle.address().key(), Instant::now() + PATIENCE / 2).await {
        Ok(log) => log,
        Err(Unseen::Vanished) => return None,
        Err(_) => return Some(earlier),
    };
    let Ok(memory) = Memory::of(&mut log) else { return Some(earlier) };
    let (round, has_run_nothing) = (log.current_round(), memory.ran() == Ran::Nothing);
    // Callers with no principal cannot be told apart, and one must not get another's answers.
    let may_be_anothers = !newcomer.has_principal && memory.has_personal_answers;
    match (log.status(round), &log.task) {
        _ if has_run_nothing && is_refused_by_caller(&memory) => return None,
        (_, Some(task)) if has_run_nothing && task.is_cancelled && !task.has_started => return None,
        (status, Some(task)) => {
            // Only a task that has or will have a result is joined. Otherwise every repeat would join it, and the
            // caller could never run the tool again.
            let has_result = match status {
                Status::Closed(Closed::Finished { kept, knows_outcome, is_cancelled }) => {
                    earlier.has_succeeded = Final::is_kept_success(kept);
                    *knows_outcome && !is_cancelled
                }
                _ => !task.is_cancelled && !is_refused_by_caller(&memory),
            };
            earlier.joinable = (has_result && !may_be_anothers).then_some(TaskId(marked.secret));
            earlier.reviews = task.reviews.all().iter().map(|review| review.fingerprint).collect();
        }
        (Status::Waiting, _) if has_run_nothing => return None,
        // A refused call is not taken over: that would only report the refusal, and the person may now want to go on.
        (Status::Running(_), _) if memory.refusal().is_some() || may_be_anothers => {}
        (Status::Running(writer), _) if obstacle_to_takeover(&writer, newcomer.is_resumable).is_none() => {
            earlier.adoptable = Some((Handle { round, ..handle }, Arc::new(log.header.clone())));
        }
        (Status::Closed(Closed::Finished { kept, .. }), _) => earlier.has_succeeded = Final::is_kept_success(kept),
        _ => {}
    }
    Some(Earlier { id: Some(CallId::of(&log.header)), ..earlier })
}

impl Earlier {
    /// The warning for the new call's first question. It is stored and may be shown much later, so it does not say
    /// "ago".
    pub fn warning(&self, now_unix_ms: u64) -> String {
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
        let earlier = Earlier {
            id: None,
            answered_unix_ms: at,
            has_succeeded: false,
            adoptable: None,
            joinable: None,
            reviews: Vec::new(),
        };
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
