//! A call of the upstream's tool, prompt or resource, round by round.
//!
//! Each of the upstream's rounds is a step, whose value is what the upstream asked and its `requestState`. So that
//! state stays in the store, any replica goes on from it, and no round is sent twice however often the client resends.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::try_join_all;
use mrtr::{Context, Elicit, Error, Outcome, RawJson, RawMembers, Result, quote_briefly};
use mrtr_client::{Error as ClientError, Round};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Trouble,
    exchange::{Exchange, Patience},
    guard::APPROVAL,
    pool::Pool,
    translate::{self, UNSUPPORTED_VERSION},
};
use crate::policy::WAIT_FOR_TASK;

/// Between two requests to an upstream that asks nothing and is not done, as while a person is at its web page.
const BETWEEN_POLLS: Duration = Duration::from_millis(250);

/// How long a running round waits for the upstream to come back.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
/// A list that is this new was read for the round that is running.
const JUST_NOW: Duration = Duration::from_secs(1);

pub struct Call<'a> {
    pub pool: &'a Arc<Pool>,
    pub ctx: &'a Context,
    pub method: &'a str,
    /// The tool and the revision that a person has approved.
    pub approved: Option<(&'a str, &'a str)>,
    pub patience: Patience,
}

/// Where the upstream has got to. It is stored, as a step's value.
#[derive(Default, Deserialize, Serialize)]
struct Standing {
    /// Present if the upstream has made the call a task of its own, which the proxy's task follows.
    task: Option<String>,
    state: Option<RawJson>,
    /// By their keys.
    questions: Vec<(String, RawJson)>,
}

enum Reached {
    Questions(Standing),
    End(Result<RawJson>),
}

impl Call<'_> {
    pub async fn relay(&self, params: &RawJson) -> Result<RawJson> {
        let (params, mut names) = (translate::first_round(params), Names::default());
        let (mut standing, mut answers) = (Standing::default(), None);
        loop {
            // A result ends the call in this round, so it is kept as the call's reply, and not as a step's value too.
            let mut end = None;
            let advancing = async {
                let result = match Box::pin(self.advance(&params, standing, answers)).await {
                    Reached::Questions(standing) => return Ok(Some(standing)),
                    Reached::End(result) => end.insert(result),
                };
                // Operators see how the step ended.
                match result {
                    Ok(result) if result.members().text("isError") != Some("true") => Ok(None),
                    Err(error) if error.is_outcome_unknown() => Err(Error::outcome_unknown("")),
                    _ => Err(Error::new("")),
                }
            };
            let step = self.ctx.step(names.take("upstream"), |_| advancing).await;
            standing = match end {
                Some(result) => return result,
                None => step?.ok_or_else(|| Error::outcome_unknown("The upstream server's reply is lost."))?,
            };
            let asking = standing.questions.iter().map(|(key, request)| self.ask(names.take(key), key, request));
            answers = Some(RawJson::object(Box::pin(try_join_all(asking)).await?));
        }
    }

    /// For a method that cannot ask.
    pub async fn relay_once(&self, params: &RawJson) -> Result<RawJson> {
        let round = self.send(&params.members(), None).await?;
        self.ending(&round).unwrap_or_else(|| Err(Error::new("The upstream server asked a question where it may not.")))
    }

    /// A refusal is the upstream's to deal with, like any answer.
    async fn ask<'k>(&self, name: String, key: &'k str, request: &RawJson) -> Result<(&'k str, RawJson)> {
        let result = match self.ctx.ask_outcome(name, Elicit::from_json(request)).await? {
            Outcome::Accepted(result) => result,
            Outcome::Declined => json!({"action": "decline"}).into(),
            Outcome::Cancelled | Outcome::TimedOut => json!({"action": "cancel"}).into(),
            Outcome::ClientError(message) => {
                return Err(Error::new(format!(
                    "The client failed to ask the upstream server's question: {}.",
                    quote_briefly(message)
                )));
            }
            _ => {
                return Err(Error::new(format!(
                    "The upstream server needs an answer to {}, which this client cannot be asked. Trying again will \
                     not help; tell the user to use a client that can.",
                    quote_briefly(key)
                )));
            }
        };
        Ok((key, result))
    }

    /// Sends a round, and goes on for as long as the upstream neither asks nor ends.
    async fn advance(&self, params: &RawMembers<'_>, mut standing: Standing, mut answers: Option<RawJson>) -> Reached {
        let (began, mut is_under_way) = (Instant::now(), answers.is_some());
        let mut approved = self.approved;
        loop {
            let request = match &standing.task {
                Some(id) => RawMembers::default()
                    .with("name", WAIT_FOR_TASK)
                    .with("arguments", json!({"task_id": id}))
                    .with("_meta", params.get("_meta").map(without_wait)),
                None => params.clone(),
            };
            let request = request.with("requestState", standing.state.take()).with("inputResponses", answers.take());
            let round = match self.send(&request, approved.take()).await {
                Ok(round) => round,
                Err(trouble) => return Reached::End(Err(self.give_up(&trouble, &standing, is_under_way).await)),
            };
            match round.task_id().filter(|_| self.ctx.is_task() && round.is_pending_task()) {
                Some(id) => standing.task = Some(id.into()),
                None if let Some(ending) = self.ending(&round) => return Reached::End(ending),
                None => standing.state = round.handle().cloned(),
            }
            let keyed =
                round.questions().iter().filter_map(|asked| Some((asked.name()?.into(), asked.request().clone())));
            standing.questions = keyed.collect();
            if !standing.questions.is_empty() {
                return Reached::Questions(standing);
            }
            let timeout = self.pool.settings.timeout;
            if self.patience.is_timed && standing.task.is_none() && began.elapsed() > timeout {
                return Reached::End(Err(self
                    .give_up(&Trouble::Silent { time: timeout, was_sent: true }, &standing, true)
                    .await));
            }
            is_under_way = true;
            sleep(BETWEEN_POLLS).await;
        }
    }

    /// Sends a request again only if the upstream has certainly not served it: in a new session or, if it is
    /// `approved`, after an outage that began once its round had been claimed.
    async fn send(&self, params: &RawMembers<'_>, approved: Option<(&str, &str)>) -> Result<Round, Trouble> {
        let (began, mut has_lost_a_session) = (Instant::now(), false);
        loop {
            match self.send_once(params, approved).await {
                Err(Trouble::Client(ClientError::SessionEnded))
                    if !std::mem::replace(&mut has_lost_a_session, true) => {}
                Err(trouble)
                    if approved.is_some()
                        && trouble.is_an_outage()
                        && began.elapsed() < LONGEST_OUTAGE
                        && !self.ctx.is_cancelled() =>
                {
                    sleep(BETWEEN_POLLS).await;
                }
                sent => return sent,
            }
        }
    }

    async fn send_once(&self, params: &RawMembers<'_>, approved: Option<(&str, &str)>) -> Result<Round, Trouble> {
        let (connection, live) = self.pool.connect(self.ctx).await?;
        if let Some((tool, revision)) = approved {
            let listing = Box::pin(self.pool.current_list(&connection, &live, JUST_NOW)).await;
            let is_the_same =
                listing.map_err(Trouble::before_sending)?.get(tool).is_some_and(|now| now.has_revision(revision));
            is_the_same.then_some(()).ok_or(Trouble::Changed)?;
        }
        let exchange =
            Exchange { live: &live, ctx: self.ctx, patience: self.patience, timeout: self.pool.settings.timeout };
        let round = Box::pin(exchange.send(self.method, params)).await?;
        match round.error() {
            Some(error) if error.members().text("code") == Some(UNSUPPORTED_VERSION) => live.give_up(),
            _ if self.method == "tools/call" => live.note_reply(),
            _ => {}
        }
        Ok(round)
    }

    /// A task of the upstream's is the client's to follow, unless the call is a task here too.
    fn ending(&self, round: &Round) -> Option<Result<RawJson>> {
        let error = || Some(Err(translate::error(round.error()?, self.method, self.ctx.protocol_version())));
        round.result().or(round.pending_result()).cloned().map(Ok).or_else(error)
    }

    async fn give_up(&self, trouble: &Trouble, standing: &Standing, is_under_way: bool) -> Error {
        if let (Trouble::Cancelled { .. }, Some(id)) = (trouble, &standing.task) {
            Box::pin(self.cancel_task(id)).await;
        }
        if let Trouble::Silent { .. } = trouble {
            tracing::warn!("{}{}", self.pool.settings.label(), trouble.for_operator());
        }
        match trouble.may_have_run() || standing.task.is_some() {
            true if self.method == "tools/call" => Error::outcome_unknown(trouble.for_model()),
            true => Error::new(trouble.for_model()),
            false => unsent(trouble, is_under_way),
        }
    }

    /// To close a request does not cancel a task.
    async fn cancel_task(&self, id: &str) {
        if let Some(live) = self.pool.of(self.ctx).take_up() {
            let cancelling = live.client.call(WAIT_FOR_TASK, json!({"task_id": id, "cancel": true}));
            _ = tokio::time::timeout(BETWEEN_POLLS * 8, cancelling).await;
        }
    }
}

/// A client's wish for a short wait is about its own request, and would have the proxy poll without a pause.
fn without_wait(meta: RawJson) -> RawJson {
    meta.with("mrtr/waitMs", None::<bool>)
}

fn unsent(trouble: &Trouble, is_under_way: bool) -> Error {
    let consequence = match is_under_way {
        true => "The call stopped there, and what the upstream server had done for it before stands.",
        false => "The call was not run.",
    };
    Error::new(format!("{} {consequence}", trouble.for_model()))
}

/// Steps and questions are found by name, and an upstream can use a key in several rounds. The first use keeps it.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn take(&mut self, wished: &str) -> String {
        let mut candidates = [wished.to_owned()].into_iter().chain((2..).map(|number| format!("{wished} {number}")));
        candidates.find(|name| name != APPROVAL && self.0.insert(name.clone())).expect("there is no end of names")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If this text changes, calls that a released proxy stored no longer go on.
    #[test]
    fn a_steps_value_keeps_its_text() {
        let golden = r#"{"task":"t","state":"s","questions":[["key",{"method":"roots/list"}]]}"#;
        let standing: Standing = serde_json::from_str(golden).unwrap();
        assert_eq!(serde_json::to_string(&standing).unwrap(), golden);
    }
}
