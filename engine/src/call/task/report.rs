//! A task as the extension shows it.

use super::{Poll, TaskNews, TaskTrouble};
use crate::{
    ask::THE_CALLER,
    ending::NoRoom,
    log::{ReviewId, format::ReviewSummary, task::question_key},
    quote::quote_briefly,
    reply::{Final, TaskReport, TaskStatus},
};

pub(super) const WEB_PAGE: &str = "the user to finish on a web page";

impl Poll {
    /// The report that answers the call which became this task. It cannot carry questions or a result, so those come
    /// with the first poll.
    pub fn seed(&self) -> TaskReport {
        self.with_status(TaskStatus::Working, None)
    }

    pub async fn report(&mut self) -> Result<TaskReport, TaskTrouble> {
        let (status, message) = match self.news().await? {
            TaskNews::None => (TaskStatus::Working, self.activity()),
            TaskNews::Questions(questions) => {
                let round = self.driver.summary().state.round;
                let keyed = questions.into_iter().map(|(name, request)| (question_key(&name, round), request));
                (TaskStatus::InputRequired(keyed.collect()), None)
            }
            TaskNews::Ended(end) => match self.fetch(self.kept_result(&end)?).await {
                Final::Result(result) if end.is_cancelled => (TaskStatus::Cancelled, Some(result.texts().join("\n"))),
                Final::Result(result) => (TaskStatus::Completed(result), None),
                Final::Error(error) => (TaskStatus::Failed(error.clone()), Some(error.message.into())),
            },
        };
        Ok(self.with_status(status, message))
    }

    /// The status message of a task that has no question for the client.
    fn activity(&self) -> Option<String> {
        match self.no_room {
            _ if self.driver.summary().is_undoing() => Some("Undoing its steps.".into()),
            _ if self.is_running => self.task().activity.progress.as_ref().map(ToString::to_string),
            Some(no_room @ NoRoom::Upstream) => Some(no_room.to_string()),
            Some(no_room) => Some(format!("{no_room} A later poll will start the task's next round.")),
            None => {
                let awaited = self.awaited_reviews().or_else(|| self.task().waits_for.clone());
                Some(format!("Waiting for {}.", awaited.as_deref().unwrap_or(WEB_PAGE)))
            }
        }
    }

    pub(super) fn awaited_reviews(&self) -> Option<String> {
        let describe = |number, (group, quorum, approvals): &(String, u32, u32)| match &self.driver.env.console {
            Some(console) if group == THE_CALLER => {
                let review = ReviewId { address: self.driver.call.address, number };
                format!("the user to confirm it at {console}/reviews/{review} in a browser")
            }
            _ => format!("a review by the group {} ({approvals} of {quorum} approvals)", quote_briefly(group)),
        };
        let each =
            |review: &ReviewSummary| Vec::from_iter(review.groups.iter().map(|group| describe(review.number, group)));
        let awaited: Vec<_> = self.task().open_reviews().flat_map(each).collect();
        (!awaited.is_empty()).then(|| awaited.join(" and "))
    }

    fn with_status(&self, status: TaskStatus, message: Option<String>) -> TaskReport {
        let (summary, task) = (self.driver.summary(), self.task());
        TaskReport {
            id: self.id.to_string(),
            status,
            message,
            created_unix_ms: task.created_ms,
            updated_unix_ms: summary.updated_ms.max(task.activity.changed_ms).max(task.created_ms),
            ttl_ms: summary.expires_ms.saturating_sub(task.created_ms),
        }
    }
}
