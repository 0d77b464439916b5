//! A call that has become a task, which a client follows through the extension or through `wait_for_task`.

use std::time::Duration;

use super::Round;
use crate::Client;

/// The pause between polls starts short, so that a quick task keeps no test waiting, and grows to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// # Tasks
///
/// A client [with the extension](Client::with_tasks) is given a task, and polls it. Any other waits in its
/// request, and learns of the task only if that wait runs out. [`finish`](Self::finish) and
/// [`Client::call`] follow a task to its end either way.
///
/// ```
/// # use mrtr::{Context, Error, ProtocolVersion, Server, Tool};
/// # use mrtr_testing::Fleet;
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// async fn watch(ctx: Context) -> mrtr::Result<()> {
///     ctx.cancelled().await;
///     Err(Error::new("Stopped."))
/// }
///
/// let fleet = Fleet::new(2, || Server::builder("ops", "1.0").tool(Tool::new("watch", watch).task()));
/// let client = fleet.client(ProtocolVersion::V2026_07_28).with_tasks();
/// let task = client.on(0).begin("watch", serde_json::json!({})).await;
/// assert_eq!(task.on(1).poll().await.status(), Some("working"));
/// assert_eq!(task.on(1).cancel_task().await.status(), Some("cancelled"));
/// # }
/// ```
impl Round {
    /// The task's id, once the client has been told it.
    pub fn task_id(&self) -> Option<&str> {
        self.last.as_ref()?.task_id()
    }

    /// The task's status, if the extension has shown it: `working`, `input_required`, `completed`, `failed`
    /// or `cancelled`.
    pub fn status(&self) -> Option<&str> {
        self.last.as_ref().filter(|_| self.fault().is_none())?.status()
    }

    /// The task's `statusMessage` or, without the extension, the tool error that says to go on waiting.
    pub fn status_message(&self) -> Option<&str> {
        self.last.as_ref().filter(|_| self.fault().is_none())?.status_message()
    }

    /// Looks at the task once: with `tasks/get`, or else with `wait_for_task`, which waits a while.
    ///
    /// # Panics
    ///
    /// With the transcript, if the client has not been told a [task's id](Self::task_id). `cancel_task` panics then
    /// too.
    pub async fn poll(&self) -> Self {
        self.expect_a_task();
        self.go_on(|last| async move { last.poll().await }).await
    }

    /// Polls until the task asks, ends, or waits for reviewers, a sleep or an event. A round that is not a working or
    /// sleeping task is returned as it is.
    pub async fn follow(&self) -> Self {
        let mut round = if self.waits.is_empty() { self.clone() } else { self.poll().await };
        while round.is_working() {
            round = round.poll_after_a_pause().await;
        }
        round
    }

    /// Cancels the task, and follows it to its end.
    pub async fn cancel_task(&self) -> Self {
        self.client.note("-> cancels the task".into());
        let id = self.expect_a_task();
        let cancelled = match self.client.connection().await {
            Ok(connection) => connection.task(id).cancel().await.map_err(|error| self.client.fault(error)),
            Err(fault) => Err(fault),
        };
        self.next(cancelled).await.follow().await
    }

    pub(crate) async fn of_task(client: &Client, id: &str) -> Self {
        client.note("-> looks at a task".into());
        match client.connection().await {
            Ok(connection) => Self::unsent(client, Some(connection.task(id))).poll().await,
            Err(fault) => Self::unsent(client, None).next(Err(fault)).await,
        }
    }

    /// Whether it is a task that has work to do, and needs nobody for that.
    pub(crate) fn is_working(&self) -> bool {
        self.is_pending_task()
            && self.questions().is_empty()
            && !self.awaits_reviewers()
            && self.waits.is_empty()
            && !self.status_message().is_some_and(|message| message.contains("for the user to finish on a web page"))
    }

    pub(super) fn is_pending_task(&self) -> bool {
        self.waiting().is_some_and(mrtr_client::Round::is_pending_task)
    }

    fn expect_a_task(&self) -> &str {
        self.task_id().unwrap_or_else(|| self.fail("expected a task"))
    }

    pub(super) async fn poll_after_a_pause(&self) -> Self {
        match self.idle_polls {
            0 => tokio::task::yield_now().await,
            polls => tokio::time::sleep(LONGEST_PAUSE.min(Duration::from_millis(1 << polls.min(20)))).await,
        }
        Self { idle_polls: self.idle_polls + 1, ..self.poll().await }
    }
}
