mod review;
mod task;
mod waits;

use std::{
    collections::VecDeque,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use mrtr::{
    __private::call_of_task,
    Principal,
    oversight::{OpenQuestion, Review, ReviewState},
};
use mrtr_client::{Error, RawJson};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Answer, Client, Fault, Question, answer::Scripted, transcript};

/// A script follows this many rounds that ask nothing, such as waits for a URL's completion.
const MOST_EMPTY_ROUNDS: usize = 10;
/// A script passes time this often, so that it ends even if the task goes on sleeping for ever.
pub const MOST_SLEEPS: usize = 1000;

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
    /// The client's round. After a fault it is the one before the fault, which still knows the task.
    last: Option<mrtr_client::Round>,
    /// The JSON-RPC response, once the call has ended.
    ending: Option<Result<Value, Fault>>,
    handle: Option<String>,
    /// The task's open reviews. It has none while it has questions.
    reviews: Vec<Review>,
    /// The sleeps and events that the task is at. It has none while it has questions or reviews.
    waits: Vec<OpenQuestion>,
    /// How many polls of a task in a row have found nothing to do.
    idle_polls: u32,
    /// Whether this round's legacy question has been answered. A resend has no reply of its own, and so adds no second
    /// one to the transcript.
    is_answered: Arc<AtomicBool>,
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
        self.waiting().map_or(&[], mrtr_client::Round::questions)
    }

    fn waiting(&self) -> Option<&mrtr_client::Round> {
        self.last.as_ref().filter(|_| self.ending.is_none())
    }

    /// Whether a legacy request is open with its question. Only a legacy question has no name.
    fn is_open_request(&self) -> bool {
        self.questions().first().is_some_and(|question| question.name().is_none())
    }

    /// The one open question. Panics with the transcript if there is not exactly one.
    #[track_caller]
    pub fn question(&self) -> &Question {
        match self.questions() {
            [only] => only,
            _ => self.fail("expected one question"),
        }
    }

    /// Whether the call has yet to end. It can be waiting with no question, while a URL awaits its completion or a task
    /// is working.
    pub fn is_waiting(&self) -> bool {
        self.ending.is_none()
    }

    /// The `requestState`.
    pub fn handle(&self) -> Option<&str> {
        self.handle.as_deref()
    }

    fn response(&self) -> Option<&Value> {
        self.ending.as_ref()?.as_ref().ok()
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
        self.ending.as_ref()?.as_ref().err()
    }

    /// Whether the call ended with a result that is no tool error.
    pub fn is_success(&self) -> bool {
        self.result().is_some_and(|result| result["isError"] != true)
    }

    /// The text of a successful result. Panics with the transcript on anything else.
    #[track_caller]
    pub fn text(&self) -> String {
        match self.result_text().filter(|_| self.is_success()) {
            Some(text) => text,
            None => self.fail("expected a successful result"),
        }
    }

    /// The message of a tool error or a JSON-RPC error. Panics with the transcript on anything else.
    #[track_caller]
    pub fn failure(&self) -> String {
        let message = self.error().and_then(|error| error["message"].as_str()).map(Into::into);
        match message.or_else(|| self.result_text().filter(|_| !self.is_success())) {
            Some(message) => message,
            None => self.fail("expected an error"),
        }
    }

    fn result_text(&self) -> Option<String> {
        self.result().and(self.last.as_ref())?.text()
    }

    /// The transcript's lines for this round.
    pub(crate) fn summary(&self) -> String {
        match &self.ending {
            Some(Ok(response)) => transcript::response(response, self.result_text()),
            Some(Err(fault)) => format!("<- {}", fault.to_string().escape_debug()),
            _ if let Some(review) = self.reviews.first() => format!("<- a task under review: {:?}", review.message()),
            _ if !self.waits.is_empty() => self.waits.iter().map(transcript::wait).collect::<Vec<_>>().join("\n"),
            _ if self.questions().is_empty() => {
                if self.is_pending_task() { "<- a task" } else { "<- still waiting" }.into()
            }
            _ => self.questions().iter().map(transcript::question).collect::<Vec<_>>().join("\n"),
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
        Self { last: self.last.as_ref().map(|last| last.with_param(name, json!(value))), ..self.clone() }
    }

    /// Sends one answer for each open question, review or event, and returns the next round. With none open, it passes
    /// time to the end of a sleep, or else waits a while for a page or a task.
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
        let (mut round, mut script) = (self.clone(), VecDeque::from_iter(answers));
        let (mut empty_rounds, mut sleeps) = (0, 0);
        while round.is_waiting() {
            let wanted = round.answers_wanted();
            sleeps += usize::from(round.is_asleep());
            empty_rounds += usize::from(wanted == 0 && !round.is_working() && round.waits.is_empty());
            if wanted > script.len() {
                round.fail(&format!("unexpected {}", round.what_is_open()));
            } else if empty_rounds > MOST_EMPTY_ROUNDS {
                round.fail("the call waits for a completion that does not come");
            } else if sleeps > MOST_SLEEPS {
                round.fail(&format!("the task has slept {MOST_SLEEPS} times, and does not end"));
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
        if !self.is_open_request() {
            return self.clone();
        }
        self.client.note("-> cancels".into());
        self.go_on(|last| async move { last.cancel().await }).await
    }

    fn answers_wanted(&self) -> usize {
        self.questions().len() + self.reviews.len() + self.events().count()
    }

    pub(crate) fn what_is_open(&self) -> &'static str {
        match (&self.reviews[..], &self.waits[..]) {
            ([], []) => "question",
            ([], _) => "event",
            _ => "review",
        }
    }

    pub(crate) async fn try_answer(&self, answers: &[Answer]) -> Result<Self, String> {
        if !self.is_waiting() || answers.len() != self.answers_wanted() {
            return Err(format!("{} answers for {} open questions", answers.len(), self.answers_wanted()));
        }
        if !self.reviews.is_empty() {
            return Box::pin(self.vote(answers)).await;
        }
        if !self.waits.is_empty() {
            return Box::pin(self.end_waits(answers)).await;
        }
        if answers.is_empty() && self.is_pending_task() {
            return Ok(self.poll_after_a_pause().await);
        }
        let mut given = Vec::new();
        for (answer, question) in answers.iter().zip(self.questions()) {
            let result =
                answer.result_for(question).map_err(|why| format!("{answer:?} cannot answer this question: {why}"))?;
            if let Scripted::Complete(_) | Scripted::Refuse(_) = &answer.0 {
                self.visit_page(question, &answer.0).await?;
            }
            self.client.note(transcript::answer(question, result.as_ref()));
            given.push(match (result, &answer.0) {
                (Some(result), _) => mrtr_client::Answer::raw(result),
                (None, Scripted::Error(message)) => mrtr_client::Answer::fail(-32603, message),
                (None, _) => mrtr_client::Answer::silent(),
            });
        }
        if let Some(fleet) = self.client.fleet().filter(|_| self.is_open_request() && answers == [Answer::silent()]) {
            fleet.hurry();
        }
        Ok(self.go_on(|last| async move { last.answer(given).await }).await)
    }

    async fn visit_page(&self, question: &Question, deed: &Scripted) -> Result<(), String> {
        let server = self.client.fleet().map(|fleet| fleet.server(None));
        let server = server.ok_or("only a server in this process can have its URL questions completed from here")?;
        let visitor = self.client.principal();
        let visiting = async {
            let page = server.url_question(question.url_id().unwrap_or_default(), visitor.as_ref()).await?;
            match deed {
                Scripted::Refuse(reason) => page.refuse(reason).await,
                Scripted::Complete(value) => page.complete(value).await,
                _ => Ok(()),
            }
        };
        match visiting.await {
            // A page that is already completed means that this answer is a resend.
            Ok(()) | Err(mrtr::UrlError::AlreadyCompleted) => Ok(()),
            Err(error) => Err(format!("the URL question cannot be completed: {error}")),
        }
    }

    pub(crate) async fn start(client: &Client, method: &str, params: Value) -> Self {
        client.note(format!("-> {method} {}", transcript::json(&params)));
        let sent = match client.connection().await {
            Ok(connection) => connection.request(method, params).await.map_err(|error| client.fault(error)),
            Err(fault) => Err(fault),
        };
        Self::unsent(client, None).next(sent).await
    }

    fn unsent(client: &Client, last: Option<mrtr_client::Round>) -> Self {
        let (ending, handle, reviews, waits, idle_polls, is_answered) = Default::default();
        Self { client: client.clone(), last, ending, handle, reviews, waits, idle_polls, is_answered }
    }

    /// Runs `deed` on the underlying round, over this client's connection, and returns the round that follows.
    async fn go_on<F>(&self, deed: impl FnOnce(mrtr_client::Round) -> F) -> Self
    where
        F: Future<Output = Result<mrtr_client::Round, Error>>,
    {
        let last = self.last.as_ref().unwrap_or_else(|| self.fail("the call never began"));
        let next = match self.client.connection().await {
            Ok(connection) => Box::pin(deed(last.by(&connection))).await.map_err(|error| self.client.fault(error)),
            Err(fault) => Err(fault),
        };
        self.next(next).await
    }

    async fn next(&self, sent: Result<mrtr_client::Round, Fault>) -> Self {
        let is_resend = self.is_open_request() && sent.is_ok() && self.is_answered.swap(true, Ordering::SeqCst);
        let round = match sent {
            Ok(last) => {
                let (ending, handle) = (response(&last), last.handle().and_then(|handle| handle.read().ok()));
                Self { ending, handle, ..Self::unsent(&self.client, Some(last)) }
            }
            Err(fault) => Self { ending: Some(Err(fault)), ..Self::unsent(&self.client, self.last.clone()) },
        };
        // How often a task is looked at depends on timing, which a transcript must not.
        if !is_resend && (self.task_id().is_none() || !round.is_waiting() || !round.questions().is_empty()) {
            self.client.note(round.summary());
        }
        Box::pin(round.with_details()).await
    }

    /// Adds what the task waits for, which its client is only told in words.
    async fn with_details(mut self) -> Self {
        let call = self.task_id().filter(|_| self.awaits_reviewers() || self.is_said_to_wait()).and_then(call_of_task);
        if let Some(call) = call
            && let Some(server) = self.client.server()
            && let Ok(call) = server.operator(&Principal::new("the test")).call(&call).await
        {
            self.reviews =
                call.reviews().iter().filter(|review| review.state() == ReviewState::Open).cloned().collect();
            self.waits =
                call.questions().iter().filter(|it| self.reviews.is_empty() && waits::is_wait(it)).cloned().collect();
        }
        self
    }
}

fn response(round: &mrtr_client::Round) -> Option<Result<Value, Fault>> {
    let read = |key: &str, json: &RawJson| json.read::<Value>().map(|value| json!({key: value}));
    let response =
        round.result().map(|result| read("result", result)).or(round.error().map(|error| read("error", error)))?;
    Some(response.map_err(|error| Fault::Unusable(error.to_string())))
}
