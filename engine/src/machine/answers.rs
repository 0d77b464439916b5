//! From a client's responses, and its pages' completions, to the answers that the log records.

use serde_json::Value;

use super::Visit;
use crate::{
    ask::chose_no,
    ending::Cause,
    json,
    limits::Limits,
    log::{
        format::{Answered, Open, OpenKind},
        state::Log,
        task::question_key,
    },
};

pub type Answers = Vec<(String, Answered)>;

/// What came back for a question. Only a legacy client's question can end in `Error` or `TimedOut`.
#[derive(Clone, Debug)]
pub enum Response {
    Result(Value),
    Error(String),
    TimedOut,
}

pub fn classify(kind: &OpenKind, response: &Response) -> Answered {
    let result = match response {
        Response::Result(result) => result,
        Response::Error(message) => return Answered::ClientError(message.chars().take(1000).collect()),
        Response::TimedOut => return Answered::TimedOut,
    };
    match (result["action"].as_str(), kind) {
        (Some("decline"), _) => Answered::Declined,
        (Some("cancel"), _) => Answered::Cancelled,
        (_, OpenKind::Request) => Answered::Accepted(json::text(result)),
        (Some("accept"), OpenKind::Url { .. }) => Answered::Consented,
        (Some("accept"), OpenKind::Confirmation | OpenKind::Doubt) if chose_no(&result["content"]) => Answered::ChoseNo,
        (Some("accept"), _) => Answered::Accepted(json::text(&result["content"])),
        _ => Answered::Malformed,
    }
}

impl Response {
    /// Whether it refuses a question whose kind is not known. It is judged as a response to a confirmation.
    pub fn is_refusal(&self) -> bool {
        classify(&OpenKind::Confirmation, self).is_refusal()
    }
}

/// The new answers to the open questions. A response to anything else, or for another round, is ignored.
pub fn new_answers(log: &Log, visit: &Visit) -> Answers {
    let round = log.current_round();
    let answer = |question: Open| {
        let key = if visit.round.is_some() { question.name.clone() } else { question_key(&question.name, round) };
        let response = visit.responses.iter().find(|(other, _)| *other == key).map(|(_, response)| response);
        let response = if visit.times_out { Some(&Response::TimedOut) } else { response };
        // A task's client is no longer asked a question whose page it has agreed to open.
        let is_asked = visit.round.is_none_or(|own| own == round) && !(log.task.is_some() && is_consented(&question));
        let given = response.filter(|_| is_asked).map(|response| classify(&question.kind, response));
        let completion = |id| visit.completions.iter().find(|(page, _)| page == id).map(|(_, it)| it.clone());
        // A page's completion counts only once the client has agreed to open the page.
        let answer = match (&question.kind, given) {
            (_, Some(refusal)) if refusal.is_refusal() => Some(refusal),
            (OpenKind::Url { id, consented: true }, _) => completion(id),
            (OpenKind::Url { id, .. }, Some(Answered::Consented)) => completion(id).or(Some(Answered::Consented)),
            (_, given) => given,
        };
        Some((question.name, answer?))
    };
    log.unanswered().into_iter().filter_map(answer).collect()
}

pub fn is_consented(question: &Open) -> bool {
    matches!(question.kind, OpenKind::Url { consented: true, .. })
}

pub fn awaits_only_pages(open: &[Open]) -> bool {
    !open.is_empty() && open.iter().all(is_consented)
}

/// The ids of these questions' pages.
pub fn pages_among<'a>(open: impl IntoIterator<Item = &'a Open>) -> impl Iterator<Item = &'a String> {
    open.into_iter().filter_map(|question| if let OpenKind::Url { id, .. } = &question.kind { Some(id) } else { None })
}

/// The ids of the pages whose completions or refusals count with this visit.
pub fn completed_pages(log: &Log, visit: &Visit) -> Vec<String> {
    let answers = new_answers(log, visit);
    let is_over = |question: &&Open| {
        let mut own = answers.iter().filter(|(name, _)| *name == question.name);
        own.any(|(_, answer)| matches!(answer, Answered::Accepted(_) | Answered::PageRefused(_)))
    };
    pages_among(log.open().iter().filter(is_over)).cloned().collect()
}

pub fn check_sizes(answers: &Answers, limits: &Limits, mut log_bytes: usize) -> Result<(), Cause> {
    for (name, answer) in answers {
        if let Answered::Accepted(content) = answer {
            if let Some(excess) = limits.excess(content.len(), log_bytes) {
                return Err(Cause::AnswerOverLimit { question: name.clone(), excess });
            }
            log_bytes += content.len();
        }
    }
    Ok(())
}
