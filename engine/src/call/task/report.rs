//! A task as the extension shows it.

use std::time::Duration;

use super::{Poll, Trouble};
use crate::{
    ask::InputRequests,
    log::{TaskId, review::Review, state::Closed, task::question_key},
    quote::quote_briefly,
    reply::{Final, TaskReport, TaskStatus},
    timing::{milliseconds, unix_ms},
};

pub(super) const WEB_PAGE: &str = "the user to finish on a web page";

impl TaskReport {
    /// The report for a task that is known to be stored, but cannot be read just now.
    pub(crate) fn unseen(id: TaskId, ttl: Duration) -> Self {
        let (now, ttl_ms) = (unix_ms(), milliseconds(ttl));
        let status = TaskStatus::Working;
        Self { id: id.to_string(), status, message: None, created_unix_ms: now, updated_unix_ms: now, ttl_ms }
    }
}

impl Poll {
    /// The report that answers the call which became this task. It cannot carry questions or a result, so those come
    /// with the first poll.
    pub fn seed(&self) -> TaskReport {
        self.with_status(TaskStatus::Working, None)
    }

    pub async fn report(&self) -> Result<TaskReport, Trouble> {
        let (status, message) = match self.log().last_reply() {
            Closed::Finished { kept, knows_outcome, is_cancelled } => {
                match self.fetch(self.kept_result(kept)?, *knows_outcome).await {
                    Final::Result(result) if *is_cancelled => (TaskStatus::Cancelled, Some(result.texts().join("\n"))),
                    Final::Result(result) => (TaskStatus::Completed(result), None),
                    Final::Error(error) => (TaskStatus::Failed(error.clone()), Some(error.message.into())),
                }
            }
            _ => match self.questions().await? {
                questions if questions.is_empty() => (TaskStatus::Working, self.activity()),
                questions => {
                    let round = self.log().current_round();
                    let keyed = questions.into_iter().map(|(name, request)| (question_key(&name, round), request));
                    (TaskStatus::InputRequired(keyed.collect::<InputRequests>()), None)
                }
            },
        };
        Ok(self.with_status(status, message))
    }

    /// The status message of a task that has no question for the client.
    fn activity(&self) -> Option<String> {
        match (self.sight.beat(), self.no_room) {
            (Some(beat), _) => beat.progress.as_ref().map(ToString::to_string),
            (None, Some(no_room)) => Some(format!("{no_room} A later poll will start the task's next round.")),
            (None, None) => Some(format!("Waiting for {}.", self.awaited_reviews().as_deref().unwrap_or(WEB_PAGE))),
        }
    }

    pub(super) fn awaited_reviews(&self) -> Option<String> {
        let describe = |Review { terms, votes, .. }: &Review| {
            format!(
                "a review by the group {} ({} of {} approvals)",
                quote_briefly(&terms.group),
                votes.len(),
                terms.quorum
            )
        };
        let awaited: Vec<_> = self.task().reviews.undecided().map(describe).collect();
        (!awaited.is_empty()).then(|| awaited.join(" and "))
    }

    fn with_status(&self, status: TaskStatus, message: Option<String>) -> TaskReport {
        let (task, beat) = (self.task(), self.sight.beat());
        let updated_unix_ms = task.updated_unix_ms.max(beat.map_or(0, |beat| beat.changed_unix_ms));
        // A running round keeps renewing the log, so the time to live counts from now.
        let kept_from = if beat.is_some() { unix_ms() } else { updated_unix_ms };
        let age = Duration::from_millis(kept_from.saturating_sub(task.created_unix_ms));
        let ttl_ms = milliseconds(age + if self.log().is_done() { task.ttl } else { task.kept_for() });
        let (id, created_unix_ms) = (self.clients_id().to_string(), task.created_unix_ms);
        TaskReport { id, status, message, created_unix_ms, updated_unix_ms, ttl_ms }
    }
}
