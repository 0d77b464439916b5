//! A task that is at a sleep or an event, for which a script passes time or plays the sender.

use mrtr::{
    __private::call_of_task,
    EventError,
    oversight::{OpenQuestion, QuestionKind},
};
use mrtr_client::Error;
use serde_json::{Value, json};

use super::Round;
use crate::{Answer, answer::Scripted, transcript};

pub fn is_wait(open: &OpenQuestion) -> bool {
    matches!(open.kind(), QuestionKind::Sleep | QuestionKind::Event)
}

/// # Sleeps and events
///
/// In a [`Fleet`](crate::Fleet), an event that the task waits for takes an [`Answer`] as a question does. A round that
/// is given no event's value [passes time](crate::Fleet::pass) until its first sleep or deadline is over.
///
/// ```
/// # use std::time::Duration;
/// # use mrtr::{Context, ProtocolVersion, Server, Tool};
/// # use mrtr_testing::{Answer, Fleet};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// async fn deploy(ctx: Context) -> mrtr::Result<String> {
///     let image: String = ctx.event("built").await?.wait().await?;
///     ctx.sleep("soak", Duration::from_secs(600)).await?;
///     Ok(format!("Deployed {image}"))
/// }
///
/// let fleet = Fleet::new(2, || Server::builder("ops", "1.0").tool(Tool::new("deploy", deploy).task()));
/// let building = fleet.client(ProtocolVersion::V2026_07_28).begin("deploy", serde_json::json!({})).await;
/// assert_eq!(building.waits()[0].name(), "built");
/// assert_eq!(building.finish([Answer::event("v7")]).await.text(), "Deployed v7");
/// # }
/// ```
impl Round {
    /// The sleeps and events that the task is at. A client with the extension learns of them at its first
    /// [poll](Self::follow).
    pub fn waits(&self) -> &[OpenQuestion] {
        &self.waits
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &OpenQuestion> {
        self.waits.iter().filter(|wait| wait.kind() == QuestionKind::Event)
    }

    /// Whether it waits for time alone.
    pub(crate) fn is_asleep(&self) -> bool {
        !self.waits.is_empty() && self.events().next().is_none()
    }

    pub(super) fn is_said_to_wait(&self) -> bool {
        let phrases = ["aiting for the event", "aiting for the end of the sleep"];
        self.status_message().is_some_and(|message| phrases.iter().any(|phrase| message.contains(phrase)))
    }

    fn has_the_waits_of(&self, other: &Self) -> bool {
        self.waits.iter().map(OpenQuestion::name).eq(other.waits.iter().map(OpenQuestion::name))
    }

    /// Delivers each event's value or, if there is none, passes time. Then it looks at the task again.
    pub(super) async fn end_waits(&self, answers: &[Answer]) -> Result<Self, String> {
        let (fleet, call) = (self.client.fleet().zip(self.task_id().and_then(call_of_task))).expect("it has waits");
        if answers.iter().all(|answer| *answer == Answer::silent()) {
            // This may be a resend, and the time that the task is due at then belongs to something else.
            let now = self.poll().await;
            if !now.has_the_waits_of(self) {
                return Ok(now);
            }
            self.client.note(format!("{}\n-> time passes", self.summary()));
            fleet.pass_until_due(&call).await;
            self.keep_the_session().await;
            // The clock of a store that is not the kit's cannot be moved.
            let mut now = self.poll().await;
            while now.has_the_waits_of(self) {
                now = now.poll_after_a_pause().await;
            }
            return Ok(now);
        }
        for (answer, event) in answers.iter().zip(self.events()) {
            match &answer.0 {
                Scripted::Event(value) => self.deliver(&call, event, value).await?,
                Scripted::Silent => {}
                _ => return Err(format!("{answer:?} cannot answer an event; see `Answer::event`")),
            }
        }
        Ok(self.poll().await)
    }

    /// A real client's polls would have kept its legacy session alive in the time that has been skipped.
    async fn keep_the_session(&self) {
        if let Ok(connection) = self.client.connection().await
            && connection.session_id().is_some()
            && matches!(connection.request("ping", json!({})).await, Err(Error::Http(_)))
        {
            // If this fails, so does the next poll.
            connection.renew_session().await.ok();
        }
    }

    async fn deliver(&self, call: &str, event: &OpenQuestion, value: &Value) -> Result<(), String> {
        self.client.note(format!("{}\n-> delivered: {}", transcript::wait(event), transcript::json(value)));
        let server = self.client.server().ok_or("the server cannot be reached")?;
        let token = server.__replica().event_token(call, event.name()).await.unwrap_or_default();
        match server.deliver_event(&token, value).await {
            Err(error @ EventError::Invalid(_)) => Err(error.to_string()),
            // Any other error means that the value is a resend, comes too late, or met a dead replica. The next poll
            // shows how the task stands.
            _ => Ok(()),
        }
    }
}
