//! A call that has become a task, which a client follows through the extension or through `wait_for_task`.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{Round, State, questions};
use crate::{Client, Question, transcript};

const GET: &str = "tasks/get";

/// The pause between polls starts short, so that a quick task keeps no test waiting, and grows to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Task {
    id: String,
    /// How many polls in a row have found nothing to do.
    idle_polls: u32,
}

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
        self.task.as_ref().map(|task| task.id.as_str())
    }

    /// The task's status, if the extension has shown it: `working`, `input_required`, `completed`, `failed`
    /// or `cancelled`.
    pub fn status(&self) -> Option<&str> {
        self.shown()?["status"].as_str()
    }

    /// The task's `statusMessage` or, without the extension, the tool error that says to go on waiting.
    pub fn status_message(&self) -> Option<&str> {
        if let State::Pending(text) = &self.state { Some(text) } else { self.shown()?["statusMessage"].as_str() }
    }

    /// Looks at the task once: with `tasks/get`, or else with `wait_for_task`, which waits a while.
    ///
    /// # Panics
    ///
    /// With the transcript, if there is no [task's id](Self::task_id). So does `cancel_task`.
    pub async fn poll(&self) -> Self {
        self.look(false).await
    }

    /// Polls until the task asks, waits for reviewers, or ends. A round that is no working task's is returned as it is.
    pub async fn follow(&self) -> Self {
        let mut round = self.clone();
        while round.is_working() {
            round = round.go_on_with_task(Map::new()).await;
        }
        round
    }

    /// Cancels the task, and follows it to its end.
    pub async fn cancel_task(&self) -> Self {
        self.client.note("-> cancels the task".into());
        if !self.client.takes_tasks() {
            return self.look(true).await.follow().await;
        }
        self.then_poll("tasks/cancel", json!({})).await.follow().await
    }

    pub(crate) async fn of_task(client: &Client, id: &str) -> Self {
        client.note("-> looks at a task".into());
        Self::unsent(client, GET, Value::Null).with_task(id, 0).poll().await
    }

    /// Whether it is a task that has work to do, and needs nobody for that.
    pub(crate) fn is_working(&self) -> bool {
        matches!(self.state, State::Polled(_) | State::Pending(_))
            && self.questions.is_empty()
            && !self.awaits_reviewers()
            && !self.status_message().is_some_and(|message| message.contains("for the user to finish on a web page"))
    }

    fn shown(&self) -> Option<&Value> {
        match &self.state {
            State::Polled(task) => Some(task),
            State::Ended(Ok(response)) => response.get("task"),
            _ => None,
        }
    }

    fn with_task(mut self, id: &str, idle_polls: u32) -> Self {
        self.task = Some(Task { id: id.into(), idle_polls });
        self
    }

    fn known_task(&self) -> &Task {
        self.task.as_ref().unwrap_or_else(|| self.fail("expected a task"))
    }

    /// Sends another request about the same task.
    async fn ask_about(&self, method: &str, params: Value) -> Self {
        Self { task: self.task.clone(), ..Self::unsent(&self.client, method, params.clone()) }.send(params).await
    }

    async fn look(&self, cancels: bool) -> Self {
        let id = &self.known_task().id;
        match (self.client.takes_tasks(), cancels) {
            (true, _) => self.ask_about(GET, json!({"taskId": id})).await,
            (false, true) => self.wait_with(json!({"task_id": id, "cancel": true})).await,
            (false, false) => self.wait_with(json!({"task_id": id})).await,
        }
    }

    async fn wait_with(&self, arguments: Value) -> Self {
        self.ask_about("tools/call", json!({"name": "wait_for_task", "arguments": arguments})).await
    }

    /// An acknowledgement says nothing of the task, so a poll follows it.
    async fn then_poll(&self, method: &str, mut params: Value) -> Self {
        params["taskId"] = self.known_task().id.as_str().into();
        match self.ask_about(method, params).await {
            acknowledged if acknowledged.is_waiting() => acknowledged.poll().await,
            refused => refused,
        }
    }

    pub(super) async fn go_on_with_task(&self, responses: Map<String, Value>) -> Self {
        let Task { id, idle_polls } = self.known_task();
        if !self.questions.is_empty() {
            return self.clone().with_task(id, 0).then_poll("tasks/update", json!({"inputResponses": responses})).await;
        }
        match *idle_polls {
            0 => tokio::task::yield_now().await,
            polls => tokio::time::sleep(LONGEST_PAUSE.min(Duration::from_millis(1 << polls.min(20)))).await,
        }
        self.clone().with_task(id, idle_polls + 1).poll().await
    }

    /// The round that a response makes, if it speaks of a task.
    pub(super) fn read_task(&self, response: &Value) -> Option<Self> {
        let result = response.get("result")?;
        if let Some(id) = result["_meta"]["mrtr/task"].as_str() {
            return Some(self.next_of_task(id, Vec::new(), State::Pending(transcript::text(result)?)));
        }
        if result["resultType"] == "task" {
            return Some(self.next_of_task(result["taskId"].as_str()?, Vec::new(), State::Polled(result.clone())));
        }
        // A request that a test has made itself is shown as it came.
        let id = &self.task.as_ref().filter(|_| self.method.starts_with("tasks/"))?.id;
        let ended = |mut response: Value| {
            response["task"] = result.clone();
            State::Ended(Ok(response))
        };
        let state = match result["status"].as_str() {
            Some("completed") => ended(json!({"result": result["result"]})),
            Some("failed") => ended(json!({"error": result["error"]})),
            Some("cancelled") => {
                let text = result["statusMessage"].as_str().unwrap_or("The task was cancelled.");
                ended(json!({"result": {"isError": true, "content": [{"type": "text", "text": text}]}}))
            }
            _ => State::Polled(result.clone()),
        };
        Some(self.next_of_task(id, questions(result, without_round), state))
    }

    fn next_of_task(&self, id: &str, questions: Vec<Question>, state: State) -> Self {
        self.next(questions, state).with_task(id, self.task.as_ref().map_or(0, |task| task.idle_polls))
    }
}

fn without_round(key: &str) -> &str {
    let is_round = |round: &str| {
        round.starts_with(|c: char| c.is_ascii_digit()) && round.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
    };
    key.rsplit_once('#').filter(|(_, round)| is_round(round)).map_or(key, |(name, _)| name)
}
