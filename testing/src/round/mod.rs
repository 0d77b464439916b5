mod review;
mod task;

use std::{collections::VecDeque, fmt, sync::Arc};

use mrtr::oversight::Review;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, OnceCell};

use self::task::Task;
use crate::{Answer, Client, Fault, Question, answer::Scripted, transcript, wire::Messages};

/// A script follows this many rounds that ask nothing, such as waits for a URL's completion.
const MOST_EMPTY_ROUNDS: usize = 10;

/// Where a call stands after one round: waiting with questions, or ended.
///
/// Answering does not use it up, so answering it twice is a resend.
///
/// ```
/// # use mrtr::{Context, ProtocolVersion, Server, Tool};
/// # use mrtr_testing::{Answer, Fleet};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # let reset = |ctx: Context| async move { ctx.confirm("ok", "Reset?").await.map(|_| "Reset") };
/// # let fleet = Fleet::new(2, move || Server::builder("ops", "1.0").tool(Tool::new("reset", reset)));
/// let asked = fleet.client(ProtocolVersion::V2026_07_28).on(0).begin("reset", serde_json::json!({})).await;
/// assert_eq!(asked.question().message(), "Reset?");
/// assert_eq!(asked.on(1).answer([Answer::yes()]).await.text(), "Reset");
/// assert_eq!(asked.on(0).answer([Answer::decline()]).await.text(), "Reset"); // the first answer won
/// # }
/// ```
#[derive(Clone)]
pub struct Round {
    client: Client,
    method: String,
    params: Value,
    questions: Vec<Question>,
    /// A task has none of these while it has questions.
    reviews: Vec<Review>,
    state: State,
    /// Present once the call is known to be a task.
    task: Option<Task>,
}

#[derive(Clone)]
enum State {
    Ended(Result<Value, Fault>),
    /// With the `requestState`, if there is one.
    Modern(Option<String>),
    Legacy(Arc<OpenStream>),
    /// A task, as the extension showed it.
    Polled(Value),
    /// With the text of the tool error that says to call `wait_for_task`.
    Pending(String),
}

struct OpenStream {
    request: Value,
    messages: Mutex<Option<Messages>>,
    /// A resent answer has no reply of its own.
    next: OnceCell<Box<Round>>,
}

impl fmt::Debug for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary())
    }
}

/// # Reading it
impl Round {
    /// The open questions, in the order of their names. A legacy client has one at a time.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    /// The one open question. Panics with the transcript if there is not exactly one.
    #[track_caller]
    pub fn question(&self) -> &Question {
        match &self.questions[..] {
            [only] => only,
            _ => self.fail("expected one question"),
        }
    }

    /// Whether the call goes on. It can with no question, while a URL awaits its completion or a task
    /// is working.
    pub fn is_waiting(&self) -> bool {
        !matches!(self.state, State::Ended(_))
    }

    /// The `requestState`.
    pub fn handle(&self) -> Option<&str> {
        if let State::Modern(handle) = &self.state { handle.as_deref() } else { None }
    }

    fn response(&self) -> Option<&Value> {
        if let State::Ended(Ok(response)) = &self.state { Some(response) } else { None }
    }

    /// The JSON-RPC result that ended the call, which may be a tool error.
    pub fn result(&self) -> Option<&Value> {
        self.response()?.get("result")
    }

    /// The JSON-RPC error that ended the call.
    pub fn error(&self) -> Option<&Value> {
        self.response()?.get("error")
    }

    /// The code of that error.
    pub fn error_code(&self) -> Option<i64> {
        self.error()?["code"].as_i64()
    }

    /// Why there was no response.
    pub fn fault(&self) -> Option<&Fault> {
        if let State::Ended(Err(fault)) = &self.state { Some(fault) } else { None }
    }

    /// Whether the call ended with a result that is no tool error.
    pub fn is_success(&self) -> bool {
        self.result().is_some_and(|result| result["isError"] != true)
    }

    /// The text of a successful result. Panics with the transcript on anything else.
    #[track_caller]
    pub fn text(&self) -> String {
        match self.result().filter(|_| self.is_success()).and_then(transcript::text) {
            Some(text) => text,
            None => self.fail("expected a successful result"),
        }
    }

    /// The message of a tool error or a JSON-RPC error. Panics with the transcript on anything else.
    #[track_caller]
    pub fn failure(&self) -> String {
        let message = self.error().and_then(|error| error["message"].as_str()).map(Into::into);
        match message.or_else(|| self.result().filter(|_| !self.is_success()).and_then(transcript::text)) {
            Some(message) => message,
            None => self.fail("expected an error"),
        }
    }

    /// The transcript's lines for this round.
    pub(crate) fn summary(&self) -> String {
        match &self.state {
            State::Ended(Ok(response)) => transcript::response(response),
            State::Ended(Err(fault)) => format!("<- {}", fault.to_string().escape_debug()),
            _ if let Some(review) = self.reviews.first() => format!("<- a task under review: {:?}", review.message()),
            State::Polled(_) | State::Pending(_) if self.questions.is_empty() => "<- a task".into(),
            _ if self.questions.is_empty() => "<- still waiting".into(),
            _ => self.questions.iter().map(transcript::question).collect::<Vec<_>>().join("\n"),
        }
    }

    #[track_caller]
    fn fail(&self, problem: &str) -> ! {
        panic!("{problem}, at:\n{}\n\nThe transcript:\n{}", self.summary(), self.client.transcript())
    }
}

/// # Going on
impl Round {
    /// The same round, to be answered on this replica.
    #[must_use]
    pub fn on(&self, replica: usize) -> Self {
        self.by(&self.client.on(replica))
    }

    /// The same round, to be answered by another client.
    #[must_use]
    pub fn by(&self, client: &Client) -> Self {
        Self { client: client.clone(), ..self.clone() }
    }

    /// The same round, to be answered with a parameter changed: `arguments`, `name` or
    /// `requestState`, say. `null` leaves it out.
    #[must_use]
    pub fn with_param(&self, name: &str, value: impl Serialize) -> Self {
        let mut round = self.clone();
        round.params[name] = json!(value);
        round
    }

    /// Sends one answer for each open question or review, and returns the next round. With none open, it waits a
    /// while for a page or a task.
    ///
    /// # Panics
    ///
    /// With the transcript, if the call has ended or the answers do not fit the questions.
    pub async fn answer(&self, answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers: Vec<_> = answers.into_iter().collect();
        self.try_answer(&answers).await.unwrap_or_else(|problem| self.fail(&problem))
    }

    /// Runs the call to its end with these answers.
    ///
    /// # Panics
    ///
    /// With the transcript, if a question is unexpected or an answer is left over.
    pub async fn finish(&self, answers: impl IntoIterator<Item = Answer>) -> Self {
        let (mut round, mut script, mut empty_rounds) = (self.clone(), VecDeque::from_iter(answers), 0);
        while round.is_waiting() {
            let wanted = round.answers_wanted();
            empty_rounds += usize::from(wanted == 0 && !round.is_working());
            if wanted > script.len() {
                round.fail(if round.reviews.is_empty() { "unexpected question" } else { "unexpected review" });
            } else if empty_rounds > MOST_EMPTY_ROUNDS {
                round.fail("the call waits for a completion that does not come");
            }
            round = round.answer(script.drain(..wanted).collect::<Vec<_>>()).await;
        }
        if !script.is_empty() {
            round.fail(&format!("unused answers {script:?}"));
        }
        round
    }

    /// Cancels a legacy call whose question is open, and returns how its stream ends. A modern
    /// call has no request open between rounds, and is returned as it is. For a task, see
    /// [`cancel_task`](Self::cancel_task).
    pub async fn cancel(&self) -> Self {
        let State::Legacy(open) = &self.state else { return self.clone() };
        self.client.note("-> cancels".into());
        self.go_on(open, Some(json!({"method": "notifications/cancelled", "params": {"requestId": open.request}})))
            .await
    }

    fn answers_wanted(&self) -> usize {
        self.questions.len() + self.reviews.len()
    }

    pub(crate) async fn try_answer(&self, answers: &[Answer]) -> Result<Self, String> {
        if !self.is_waiting() || answers.len() != self.answers_wanted() {
            return Err(format!("{} answers for {} open questions", answers.len(), self.answers_wanted()));
        }
        if !self.reviews.is_empty() {
            return Box::pin(self.vote(answers)).await;
        }
        let mut results = Vec::new();
        for (answer, question) in answers.iter().zip(&self.questions) {
            let result =
                answer.result_for(question).map_err(|why| format!("{answer:?} cannot answer this question: {why}"))?;
            if let Scripted::Complete(_) | Scripted::Refuse(_) = &answer.0 {
                self.visit_page(question, &answer.0).await?;
            }
            self.client.note(transcript::answer(question, result.as_ref()));
            results.push(result);
        }
        let State::Legacy(open) = &self.state else {
            let keyed = self.questions.iter().zip(results);
            let keyed: Map<_, _> =
                keyed.filter_map(|(question, result)| Some((question.key.clone()?, result?))).collect();
            if let State::Polled(_) | State::Pending(_) = self.state {
                return Ok(Box::pin(self.go_on_with_task(keyed)).await);
            }
            let mut params = self.params.as_object().cloned().unwrap_or_default();
            params.entry("requestState").or_insert(self.handle().into());
            params.entry("inputResponses").or_insert(Some(keyed).filter(|keyed| !keyed.is_empty()).into());
            params.retain(|_, value| !value.is_null());
            return Ok(self.send(params.into()).await);
        };
        let id = &self.questions[0].request["id"];
        let message = match (results.remove(0), &answers[0].0) {
            (Some(result), _) => Some(json!({"id": id, "result": result})),
            (_, Scripted::Error(message)) => Some(json!({"id": id, "error": {"code": -32603, "message": message}})),
            _ => None,
        };
        if let (None, Some(hurry)) = (&message, &self.client.state.settings.hurry) {
            hurry();
        }
        Ok(self.go_on(open, message).await)
    }

    async fn visit_page(&self, question: &Question, deed: &Scripted) -> Result<(), String> {
        let connection = self.client.connection().await.map_err(|fault| fault.to_string())?;
        let server = connection.wire.http().and_then(|http| http.replicas.server(http.next_replica()));
        let server = server.ok_or("only a server in this process can have its URL questions completed from here")?;
        let visitor = self.client.state.settings.principal.as_ref();
        let visiting = async {
            let page = server.url_question(question.url_id().unwrap_or_default(), visitor).await?;
            match deed {
                Scripted::Refuse(reason) => page.refuse(reason).await,
                Scripted::Complete(value) => page.complete(value).await,
                _ => Ok(()),
            }
        };
        match visiting.await {
            // The answer is a resend.
            Ok(()) | Err(mrtr::UrlError::AlreadyCompleted) => Ok(()),
            Err(error) => Err(format!("the URL question cannot be completed: {error}")),
        }
    }

    pub(crate) async fn start(client: &Client, method: &str, params: Value) -> Self {
        client.note(format!("-> {method} {}", transcript::json(&params)));
        let round = Self::unsent(client, method, params);
        round.send(round.params.clone()).await
    }

    fn unsent(client: &Client, method: &str, params: Value) -> Self {
        let (client, method) = (client.clone(), method.into());
        Self {
            client,
            method,
            params,
            questions: Vec::new(),
            reviews: Vec::new(),
            state: State::Modern(None),
            task: None,
        }
    }

    async fn send(&self, params: Value) -> Self {
        let request = self.client.envelope(&self.method, params);
        let sending = async {
            let connection = self.client.connection().await?;
            self.client.in_time(self.client.send(connection, &request)).await
        };
        self.read(request["id"].clone(), sending.await).await
    }

    async fn go_on(&self, open: &OpenStream, message: Option<Value>) -> Self {
        if let Some(message) = message {
            let telling = async { self.client.tell(self.client.connection().await?, message).await };
            if let Err(fault) = self.client.in_time(telling).await {
                return self.next(Vec::new(), State::Ended(Err(fault)));
            }
        }
        let reading = || async {
            let messages = open.messages.lock().await.take().ok_or(Fault::Closed);
            Box::new(self.read(open.request.clone(), messages).await)
        };
        open.next.get_or_init(reading).await.by(&self.client)
    }

    async fn read(&self, request: Value, messages: Result<Messages, Fault>) -> Self {
        let receiving = async {
            let mut messages = messages?;
            Ok((self.client.receive(self.client.connection().await?, &mut messages, &request).await?, messages))
        };
        match self.client.in_time(receiving).await {
            Err(fault) => self.next(Vec::new(), State::Ended(Err(fault))),
            Ok((message, messages)) if message.get("method").is_some() => {
                let open = OpenStream { request, messages: Mutex::new(Some(messages)), next: OnceCell::new() };
                self.next(vec![Question { name: None, key: None, request: message }], State::Legacy(Arc::new(open)))
            }
            Ok((message, _)) if message["result"]["resultType"] == "input_required" => {
                let questions = questions(&message["result"], |key| key);
                self.next(questions, State::Modern(message["result"]["requestState"].as_str().map(Into::into)))
            }
            Ok((message, _)) => match self.read_task(&message) {
                Some(task) => Box::pin(task.with_reviews()).await,
                None => self.next(Vec::new(), State::Ended(Ok(message))),
            },
        }
    }

    fn next(&self, questions: Vec<Question>, state: State) -> Self {
        let mut params = self.params.clone();
        if let Some(params) = params.as_object_mut() {
            params.retain(|name, _| name != "requestState" && name != "inputResponses");
        }
        let (client, method, task) = (self.client.clone(), self.method.clone(), self.task.clone());
        let round = Self { client, method, params, questions, reviews: Vec::new(), state, task };
        // How often a task is looked at depends on timing, which a transcript must not.
        if self.task.is_none() || !round.is_waiting() || !round.questions.is_empty() {
            self.client.note(round.summary());
        }
        round
    }
}

/// A result's `inputRequests`, in the order of their names.
fn questions(result: &Value, name_of: fn(&str) -> &str) -> Vec<Question> {
    let question = |(key, request): (&String, &Value)| Question {
        name: Some(name_of(key).into()),
        key: Some(key.clone()),
        request: request.clone(),
    };
    let mut questions: Vec<_> = result["inputRequests"].as_object().into_iter().flatten().map(question).collect();
    questions.sort_by(|left, right| left.name.cmp(&right.name));
    questions
}
