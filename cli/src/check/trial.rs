//! One run of the tool: following its rounds, and counting what it did.

use std::cell::RefCell;

use mrtr_client::{Answer, Client, Error, ProtocolVersion, Question, Round};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{
    Checker, answers,
    case::Case,
    hooks,
    report::{Early, Finding, Verdict},
};
use crate::Stop;

/// The most rounds that a call may take, which is also the official clients' limit.
pub const MOST_ROUNDS: usize = 10;

pub struct Trial<'a> {
    pub checker: &'a Checker<'a>,
    pub version: ProtocolVersion,
    /// Whether the tool has been seen to ask on this version.
    pub is_known_to_ask: bool,
    /// What this run has been asked, in order.
    pub questions: Vec<Question>,
    /// What --count printed before the effects that this case is judged on.
    pub count_before: Option<i64>,
    /// The id of a task that this run has started, and not seen end.
    open_task: RefCell<Option<String>>,
}

impl From<Error> for Early {
    fn from(error: Error) -> Self {
        Self::Found(Verdict::Fail, error.to_string())
    }
}

impl<'a> Trial<'a> {
    pub fn new(checker: &'a Checker<'a>, version: ProtocolVersion, is_known_to_ask: bool) -> Self {
        Self {
            checker,
            version,
            is_known_to_ask,
            questions: Vec::new(),
            count_before: None,
            open_task: RefCell::default(),
        }
    }

    /// `refused` is the index of the question that a refusal is for.
    pub async fn run(&mut self, case: Case, refused: usize) -> Result<Finding, Stop> {
        let options = self.checker.options;
        hooks::reset(options).await?;
        self.count_before = hooks::count(options).await?;
        let connector = self.checker.connector.clone().version(self.version).unassisted();
        let connector = if case == Case::NoCapability { connector.capabilities([]) } else { connector };
        let played = match connector.connect().await {
            Ok(client) => {
                let played = self.play(case, refused, &client).await;
                // Cancel a task that is still open. Otherwise the next case's call could join it, or its effect could
                // be counted in that case.
                if let Some(id) = self.open_task.take() {
                    _ = client.task(&id).cancel().await;
                }
                client.close().await;
                played
            }
            Err(error) => Err(error.into()),
        };
        let evidence = match played {
            Ok(evidence) => evidence,
            Err(Early::Found(verdict, detail)) => return Ok((verdict, detail)),
            Err(Early::Stop(stop)) => return Err(stop),
        };
        let expected = case.expected_effects();
        Ok(match hooks::count(options).await?.zip(self.count_before).map(|(after, before)| after - before) {
            None => (Verdict::Unknown, "only --count can tell how often the effect happened".into()),
            Some(times) if times == expected => (Verdict::Pass, evidence),
            Some(times) => {
                let should = if expected == 0 { "never" } else { "once" };
                (
                    Verdict::Fail,
                    format!("the effect should happen {should}, and the count changed by {times}; {evidence}"),
                )
            }
        })
    }

    pub async fn begin(&self, client: &Client) -> Result<Round, Error> {
        // The list tells the client which arguments to mirror into headers.
        if let Err(error) = client.list_tools().await
            && !matches!(error, Error::Refused(_))
        {
            return Err(error);
        }
        let (tool, arguments) = (&self.checker.options.invocation.tool, &self.checker.arguments);
        let meta = json!({"progressToken": "check", "mrtr/waitMs": 0});
        client.request("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta})).await
    }

    /// Follows a task until it asks or ends.
    pub async fn settle(&self, mut round: Round) -> Result<Round, Early> {
        let deadline = Instant::now() + self.checker.options.target.timeout;
        loop {
            if let Some(id) = round.task_id() {
                self.open_task.replace(round.is_waiting().then(|| id.into()));
            }
            if !round.is_pending_task() || !round.questions().is_empty() {
                return Ok(round);
            }
            let late = |_| {
                Early::Found(Verdict::Unknown, format!("the task did not end within --timeout: {}", describe(&round)))
            };
            round = timeout_at(deadline, round.answer([])).await.map_err(late)??;
        }
    }

    pub async fn answer(&self, round: &Round, answers: Vec<Answer>) -> Result<Round, Early> {
        self.settle(round.answer(answers).await?).await
    }

    pub fn approvals(&self, round: &Round) -> Result<Vec<Answer>, Early> {
        round.questions().iter().map(|question| answers::approval(question, &self.checker.flags)).collect()
    }

    /// Approves until the call ends, or comes to the round of the question with the index `until`. Each round that it
    /// answers is added to `rounds`.
    pub async fn approve(&mut self, mut round: Round, until: usize, rounds: &mut Vec<Round>) -> Result<Round, Early> {
        while round.is_waiting() && self.questions.len() + round.questions().len() <= until {
            if rounds.len() == MOST_ROUNDS {
                return Err(Early::Found(
                    Verdict::Fail,
                    format!("still asking after {MOST_ROUNDS} rounds: {}", describe(&round)),
                ));
            }
            self.questions.extend_from_slice(round.questions());
            rounds.push(round.clone());
            round = self.answer(&round, self.approvals(&round)?).await?;
        }
        Ok(round)
    }
}

/// One line of evidence.
pub fn describe(round: &Round) -> String {
    let asked = |question: &Question| format!("question {:?}", question.message());
    let description = match (round.error(), round.result(), round.text()) {
        (Some(error), ..) => format!("error {error}"),
        (_, Some(_), Some(text)) => format!("{}: {text:?}", if round.is_success() { "result" } else { "tool error" }),
        (_, Some(result), None) => format!("result: {result}"),
        _ if round.questions().is_empty() => {
            round.status_message().map_or("still waiting".into(), |status| format!("{status:?}"))
        }
        _ => round.questions().iter().map(asked).collect::<Vec<_>>().join("; "),
    };
    description.replace('\n', " ").chars().take(300).collect()
}
