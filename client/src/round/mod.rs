//! A call, round by round, in either era.

mod legacy;
mod task;

use std::{fmt, sync::Arc};

use serde::Serialize;
use serde_json::json;

use self::{legacy::OpenRequest, task::Task};
use crate::{
    Answer, Client, Error, Question, RawJson,
    answer::Given,
    error::start_of,
    link::{Exchange, Heard},
    message::Reply,
};

/// Where a request stands: waiting with questions, going on as a task, or ended.
///
/// Answering does not use it up. So after an [`Error`] it can be answered again, which sends the answers a second time.
/// mrtr's servers run nothing twice for that, and others may.
#[derive(Clone)]
pub struct Round {
    client: Client,
    method: String,
    params: RawJson,
    /// What [`with_param`](Self::with_param) has set for the next request alone.
    overrides: Vec<(String, RawJson)>,
    questions: Vec<Question>,
    state: State,
    /// Present once the call is known to be a task.
    task: Option<Task>,
}

#[derive(Clone)]
enum State {
    Ended(Reply),
    /// An `InputRequiredResult`, with its `requestState`.
    Asks(Option<RawJson>),
    /// A legacy request, whose server waits for the answer.
    Open(Arc<OpenRequest>),
    /// A task that has not ended.
    Pending,
}

impl fmt::Debug for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Round");
        match &self.state {
            State::Ended(reply) => shown.field("reply", reply),
            _ => shown.field("questions", &self.questions).field("status", &self.status()),
        };
        shown.finish_non_exhaustive()
    }
}

/// # Requests
impl Client {
    /// Calls a tool, as far as its first question or its end.
    pub async fn call(&self, tool: &str, arguments: impl Serialize) -> Result<Round, Error> {
        self.request("tools/call", RawJson::object([("name", tool.into()), ("arguments", to_json(arguments)?)])).await
    }

    /// Sends any request, and follows it as far as its first question or its end. The client adds to the `_meta` of
    /// `params`, and keeps the rest as it is written. Capabilities or a client's name that are already in `_meta` are
    /// kept.
    pub async fn request(&self, method: &str, params: impl Into<RawJson>) -> Result<Round, Error> {
        let round = Round::unsent(self, method, params.into());
        Box::pin(round.send(&round.params)).await
    }
}

fn to_json(value: impl Serialize) -> Result<RawJson, Error> {
    RawJson::new(value).map_err(|error| Error::Invalid(format!("the request cannot be written as JSON: {error}")))
}

/// # Reading it
impl Round {
    /// The open questions, in the order of their names. A legacy server asks one at a time.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    /// Whether the call has yet to end. It can be waiting with no question, while a page awaits its completion or a
    /// task is working.
    pub fn is_waiting(&self) -> bool {
        !matches!(self.state, State::Ended(_))
    }

    /// The `requestState`, with which a request of your own can go on from here.
    pub fn handle(&self) -> Option<&RawJson> {
        if let State::Asks(handle) = &self.state { handle.as_ref() } else { None }
    }

    /// The result that ended the call, which may be a tool error. A task that was cancelled ends with one.
    pub fn result(&self) -> Option<&RawJson> {
        if let State::Ended(Reply::Result(result)) = &self.state { Some(result) } else { None }
    }

    /// The JSON-RPC error that ended the call.
    pub fn error(&self) -> Option<&RawJson> {
        if let State::Ended(Reply::Error(error)) = &self.state { Some(error) } else { None }
    }

    /// The code of that error.
    pub fn error_code(&self) -> Option<i64> {
        if let State::Ended(reply) = &self.state { reply.error_code() } else { None }
    }

    /// Whether the call ended with a result that is no tool error.
    pub fn is_success(&self) -> bool {
        self.result().is_some_and(|result| result.get("isError").is_none_or(|flag| flag.text() != "true"))
    }

    /// The text in the result of a tool, a prompt or a resource, with a line for each block.
    pub fn text(&self) -> Option<String> {
        text_of(self.result()?)
    }
}

fn text_of(result: &RawJson) -> Option<String> {
    let members = result.members();
    let blocks =
        ["content", "messages", "contents"].iter().find_map(|key| members.get(key).filter(RawJson::is_array))?.items();
    let texts = blocks.into_iter().filter_map(|block| block.get("content").unwrap_or(block).get("text")?.string());
    Some(texts.collect::<Vec<_>>().join("\n"))
}

/// # Going on
impl Round {
    /// The same round, to be answered through another client, such as [`client.on(1)`](Client::on).
    #[must_use]
    pub fn by(&self, client: &Client) -> Self {
        Self { client: client.clone(), ..self.clone() }
    }

    /// The same round, to be answered with a parameter changed: `arguments` or `requestState`, say. `null` leaves it
    /// out. Only a request on 2026-07-28 is sent again, so only that can change.
    #[must_use]
    pub fn with_param(&self, name: &str, value: impl Into<RawJson>) -> Self {
        let mut round = self.clone();
        match name {
            "requestState" | "inputResponses" => round.overrides.push((name.into(), value.into())),
            _ => round.params = self.params.with(name, value),
        }
        round
    }

    /// Sends one answer for each open question, and returns the next round. With none open, it asks again how the call
    /// stands, after the pause that a task has asked for.
    ///
    /// To drop the future cancels the request that it has open, which does not cancel a task.
    pub async fn answer(&self, answers: impl IntoIterator<Item = Answer>) -> Result<Self, Error> {
        let answers: Vec<_> = answers.into_iter().collect();
        if answers.len() != self.questions.len() {
            return Err(Error::Invalid(format!(
                "{} answers for {} open questions",
                answers.len(),
                self.questions.len()
            )));
        }
        match &self.state {
            State::Ended(_) => Err(Error::Invalid("the call has ended".into())),
            State::Open(request) => Box::pin(self.answer_in_place(request, &answers[0])).await,
            State::Pending => Box::pin(self.go_on_with_task(self.responses(answers))).await,
            State::Asks(handle) => {
                let responses = Some(self.responses(answers)).filter(|responses| !responses.is_empty());
                let params = self
                    .params
                    .with("requestState", handle.clone())
                    .with("inputResponses", responses.map(RawJson::object));
                Box::pin(self.send(
                    &self.overrides.iter().fold(params, |params, (name, value)| params.with(name, value.clone())),
                ))
                .await
            }
        }
    }

    /// Stops the call, as far as the protocol can: it cancels a task, or a legacy request whose question is open.
    /// Between two rounds on 2026-07-28 nothing is open, and nothing is sent.
    ///
    /// It returns how the call then stands. A task may take a while to stop, and a cancelled request ends with
    /// [`Error::Closed`].
    pub async fn cancel(&self) -> Result<Self, Error> {
        match &self.state {
            State::Open(request) => Box::pin(self.cancel_in_place(request)).await,
            _ if self.task.is_some() => Box::pin(self.cancel_task()).await,
            _ => Ok(self.clone()),
        }
    }

    fn responses(&self, answers: Vec<Answer>) -> Vec<(String, RawJson)> {
        let keyed = self.questions.iter().zip(answers).filter_map(|(question, answer)| match answer.0 {
            Given::Result(result) => Some((question.key()?.to_owned(), result)),
            Given::Error(_) | Given::Nothing => None,
        });
        keyed.collect()
    }

    fn unsent(client: &Client, method: &str, params: RawJson) -> Self {
        let (client, method, state) = (client.clone(), method.into(), State::Asks(None));
        Self { client, method, params, overrides: Vec::new(), questions: Vec::new(), state, task: None }
    }

    async fn send(&self, params: &RawJson) -> Result<Self, Error> {
        if self.method == "tools/call" {
            self.client.prepare_call(params).await?;
        }
        let (heard, exchange) = self.client.send(&self.method, params).await?;
        self.after(heard, exchange)
    }

    fn after(&self, heard: Heard, exchange: Exchange) -> Result<Self, Error> {
        let result = match heard {
            Heard::Question(request) => {
                return Ok(self.next(vec![Question::new(None, request)?], State::Open(OpenRequest::new(exchange))));
            }
            Heard::Reply(error @ Reply::Error(_)) => return Ok(self.next(Vec::new(), State::Ended(error))),
            Heard::Reply(Reply::Result(result)) => result,
        };
        let members = result.members();
        // Servers of earlier versions give no `resultType`.
        let kind = members.get("resultType").unwrap_or_else(|| "complete".into());
        match kind.string().as_deref() {
            Some("complete") => self.after_complete(&result, members.get("_meta")),
            Some("input_required") => {
                let (questions, handle) =
                    (Question::all_in(members.get("inputRequests"), false)?, members.get("requestState"));
                match questions.is_empty() && handle.is_none() {
                    true => Err(Error::Unusable(
                        "it requires input, and has neither a question nor a `requestState`".into(),
                    )),
                    false => Ok(self.next(questions, State::Asks(handle))),
                }
            }
            Some("task") if self.client.takes_tasks() || !self.client.assists() => self.after_creation(&result),
            _ => Err(Error::Unusable(format!(
                "its `resultType` is {}, which this client has not offered to take",
                start_of(kind.text())
            ))),
        }
    }

    fn next(&self, questions: Vec<Question>, state: State) -> Self {
        let (client, method, params) = (self.client.clone(), self.method.clone(), self.params.clone());
        // Once a call has ended or asked again, what a task last said of itself no longer holds.
        let task = self.task.clone().map(Task::unseen);
        Self { client, method, params, overrides: Vec::new(), questions, state, task }
    }
}

fn tool_error(text: &str) -> Reply {
    Reply::Result(json!({"isError": true, "content": [{"type": "text", "text": text}]}).into())
}
