//! A call that has become a task, which is followed through the Tasks extension or through mrtr's `wait_for_task`.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{Round, State, text_of, tool_error};
use crate::{Client, Error, Question, RawJson, error::start_of, message::Reply};

const GET: &str = "tasks/get";

/// The pause between polls if the server suggests none, and the bounds on what it suggests.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Calls of `wait_for_task` are at least this far apart.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub(super) struct Task {
    id: String,
    status: Option<String>,
    status_message: Option<String>,
    pause: Duration,
    /// The tool error that has said to call `wait_for_task`.
    pending_result: Option<RawJson>,
    /// Whether the task must be followed through `wait_for_task` although the client has the extension. That is so for
    /// the task of a proxy's upstream.
    needs_the_tool: bool,
    /// The keys of the questions that have been answered, since a server may go on showing one for a while.
    answered: Vec<String>,
}

impl Task {
    pub fn unseen(self) -> Self {
        Self { status: None, status_message: None, ..self }
    }
}

/// # Tasks
impl Client {
    /// The task with this id, of which nothing is known until it is [polled](Round::poll).
    pub fn task(&self, id: &str) -> Round {
        let task = Some(Task { id: id.into(), ..Task::default() });
        Round { task, state: State::Pending, ..Round::unsent(self, GET, json!({}).into()) }
    }
}

/// # Tasks
///
/// A client [with the extension](crate::Connector::tasks) is given a task, and polls it. Any other waits in its
/// request, and learns of an mrtr server's task only if that wait runs out. [`answer`](Self::answer) goes on in either
/// way.
impl Round {
    /// The task's id, once the client has been told it.
    pub fn task_id(&self) -> Option<&str> {
        self.task.as_ref().map(|task| task.id.as_str())
    }

    /// Whether it is a task that has not ended, and that no request is open for.
    pub fn is_pending_task(&self) -> bool {
        matches!(self.state, State::Pending)
    }

    /// The tool error with which an mrtr server has said that the task is pending, as it came.
    #[doc(hidden)]
    pub fn pending_result(&self) -> Option<&RawJson> {
        self.task.as_ref()?.pending_result.as_ref().filter(|_| self.is_pending_task())
    }

    /// The task's status, if the extension has shown it: `working`, `input_required`, `completed`, `failed` or
    /// `cancelled`.
    pub fn status(&self) -> Option<&str> {
        self.task.as_ref()?.status.as_deref()
    }

    /// The task's `statusMessage` or, without the extension, the tool error that says to go on waiting.
    pub fn status_message(&self) -> Option<&str> {
        self.task.as_ref()?.status_message.as_deref()
    }

    /// Looks at the task now: with `tasks/get`, or else with `wait_for_task`, which waits a while. It can be repeated
    /// after an error.
    pub async fn poll(&self) -> Result<Self, Error> {
        let id = &self.known_task()?.id;
        match self.uses_extension() {
            true => self.ask_about(GET, json!({"taskId": id}).into()).await,
            false => self.wait_with(json!({"task_id": id})).await,
        }
    }

    pub(super) async fn cancel_task(&self) -> Result<Self, Error> {
        let id = &self.known_task()?.id;
        match self.uses_extension() {
            true => self.then_poll("tasks/cancel", json!({"taskId": id}).into()).await,
            false => self.wait_with(json!({"task_id": id, "cancel": true})).await,
        }
    }

    pub(super) async fn go_on_with_task(&self, responses: Vec<(String, RawJson)>) -> Result<Self, Error> {
        let mut task = self.known_task()?.clone();
        if self.questions.is_empty() {
            tokio::time::sleep(task.pause).await;
            return self.poll().await;
        }
        if self.client.assists() {
            task.answered.extend(responses.iter().map(|(key, _)| key.clone()));
        }
        let params =
            RawJson::object([("taskId", task.id.as_str().into()), ("inputResponses", RawJson::object(responses))]);
        Self { task: Some(task), ..self.clone() }.then_poll("tasks/update", params).await
    }

    fn uses_extension(&self) -> bool {
        self.client.takes_tasks() && self.task.as_ref().is_none_or(|task| !task.needs_the_tool)
    }

    fn known_task(&self) -> Result<&Task, Error> {
        self.task.as_ref().ok_or_else(|| Error::Invalid("the call is not known to be a task".into()))
    }

    async fn wait_with(&self, arguments: serde_json::Value) -> Result<Self, Error> {
        let mut params = json!({"name": "wait_for_task", "arguments": arguments});
        // The server's own wait may be longer than the timeout, and a quiet task would then look like a dead server.
        if let Some(timeout) = self.client.channel().settings().timeout.filter(|_| self.client.assists()) {
            let millis = u64::try_from((timeout / 2).as_millis()).unwrap_or(u64::MAX);
            params["_meta"] = json!({"mrtr/waitMs": millis.max(1)});
        }
        let started = Instant::now();
        let mut round = self.ask_about("tools/call", params.into()).await?;
        // The request has done the waiting, so the next one normally follows at once: a result that the server cannot
        // store would be lost if no request were open. There is a pause only if the server did not wait, as when its
        // store is down.
        round.task.iter_mut().for_each(|task| task.pause = SHORTEST_WAIT.saturating_sub(started.elapsed()));
        Ok(round)
    }

    /// An acknowledgement says nothing of the task, so a poll follows it.
    async fn then_poll(&self, method: &str, params: RawJson) -> Result<Self, Error> {
        match self.ask_about(method, params).await? {
            acknowledged if acknowledged.result().is_some() => acknowledged.poll().await,
            refused => Ok(refused),
        }
    }

    /// Sends another request about the same task.
    async fn ask_about(&self, method: &str, params: RawJson) -> Result<Self, Error> {
        let round = Self { task: self.task.clone(), ..Self::unsent(&self.client, method, params) };
        Box::pin(round.send(&round.params)).await
    }

    pub(super) fn after_complete(&self, result: &RawJson, meta: Option<RawJson>) -> Result<Self, Error> {
        if let Some(id) = meta.and_then(|meta| meta.get("mrtr/task")?.string()) {
            let (pending_result, needs_the_tool) = (Some(result.clone()), self.client.takes_tasks());
            let task = Task { id, status_message: text_of(result), pending_result, needs_the_tool, ..Task::default() };
            return Ok(Self { task: Some(task), ..self.next(Vec::new(), State::Pending) });
        }
        // A `tasks/get` that the caller has written itself is shown as it came.
        match self.task.as_ref().filter(|_| self.method == GET) {
            Some(task) => self.after_poll(seen(task.clone(), result), result),
            None => Ok(self.next(Vec::new(), State::Ended(Reply::Result(result.clone())))),
        }
    }

    /// A new task counts as pending whatever its status, since only `tasks/get` gives its questions and its result.
    pub(super) fn after_creation(&self, result: &RawJson) -> Result<Self, Error> {
        let id = result
            .get("taskId")
            .and_then(|id| id.string())
            .ok_or_else(|| unusable("it is a task with no id", result))?;
        let task = Task { pause: SHORTEST_PAUSE, ..seen(Task { id, ..Task::default() }, result) };
        Ok(Self { task: Some(task), ..self.next(Vec::new(), State::Pending) })
    }

    fn after_poll(&self, task: Task, result: &RawJson) -> Result<Self, Error> {
        let outcome = |key| {
            result
                .get(key)
                .filter(RawJson::is_object)
                .ok_or_else(|| unusable(&format!("the task has ended with no `{key}`"), result))
        };
        let (mut questions, mut state) = (Vec::new(), State::Pending);
        match task.status.as_deref() {
            Some("completed") => state = State::Ended(Reply::Result(outcome("result")?)),
            Some("failed") => state = State::Ended(Reply::Error(outcome("error")?)),
            Some("cancelled") => {
                state = State::Ended(tool_error(task.status_message.as_deref().unwrap_or("The task was cancelled.")))
            }
            Some("working" | "input_required") => questions = Question::all_in(result.get("inputRequests"), true)?,
            _ => return Err(unusable("the task has no known status", result)),
        }
        questions.retain(|question| !task.answered.iter().any(|key| question.key() == Some(key)));
        Ok(Self { task: Some(task), ..self.next(questions, state) })
    }
}

fn seen(task: Task, shown: &RawJson) -> Task {
    let shown = shown.members();
    let pause =
        shown.get("pollIntervalMs").and_then(|millis| millis.read().ok()).map_or(USUAL_PAUSE, Duration::from_millis);
    let (status, status_message) = (shown.string("status"), shown.string("statusMessage"));
    Task { status, status_message, pause: pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE), ..task }
}

fn unusable(problem: &str, result: &RawJson) -> Error {
    Error::Unusable(format!("{problem}: {}", start_of(result.text())))
}
