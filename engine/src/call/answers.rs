//! From a client's responses, and its pages' completions, to the answers that a claim records.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;

use crate::{
    ask::chose_no,
    ending::Cause,
    fleet::pages::Pages,
    json,
    limits::Limits,
    log::format::{Answered, Open, OpenKind},
    observe::{Action, EventKind},
    report::Witness,
};

pub type Answers = Vec<(String, Answered)>;

/// What came back for a question. Only a legacy client's question can end in `Error` or `TimedOut`.
#[derive(Debug)]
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

pub fn action_of(answer: &Answered) -> Action {
    match answer {
        Answered::Accepted(_) | Answered::Consented | Answered::Approved { .. } => Action::Accepted,
        Answered::Declined | Answered::ChoseNo | Answered::PageRefused(_) | Answered::Rejected { .. } => {
            Action::Declined
        }
        Answered::Cancelled => Action::Cancelled,
        Answered::TimedOut | Answered::Expired { .. } => Action::TimedOut,
        Answered::Malformed | Answered::ClientError(_) => Action::Failed,
    }
}

/// Tells observers of answers that the log now has.
pub fn observe_answers(witness: Witness<'_>, answers: &Answers) {
    for (question, answer) in answers {
        witness.observe(EventKind::Answered { question, action: action_of(answer) });
    }
}

/// The answers to the open questions as things stand. A response to anything else is ignored.
pub async fn gather(open: &[Open], responses: &[(String, Response)], pages: &Pages) -> Answers {
    let mut answers = Vec::with_capacity(open.len());
    for question in open {
        let response = responses.iter().find(|(name, _)| *name == question.name).map(|(_, response)| response);
        answers.extend(answer_to(question, response, pages).await.map(|answer| (question.name.clone(), answer)));
    }
    answers
}

/// A page's completion counts only once the client has agreed to open the page.
pub async fn answer_to(question: &Open, response: Option<&Response>, pages: &Pages) -> Option<Answered> {
    match (&question.kind, response.map(|response| classify(&question.kind, response))) {
        (_, Some(refusal)) if refusal.is_refusal() => Some(refusal),
        (OpenKind::Url { id, consented: true }, _) => Box::pin(pages.completion(id)).await,
        (OpenKind::Url { id, .. }, Some(Answered::Consented)) => {
            Some(Box::pin(pages.completion(id)).await.unwrap_or(Answered::Consented))
        }
        (_, answer) => answer,
    }
}

pub fn has_pages(open: &[Open]) -> bool {
    open.iter().any(|question| page_of(question).is_some())
}

pub fn awaits_only_completions(open: &[Open]) -> bool {
    open.iter().all(|question| matches!(question.kind, OpenKind::Url { consented: true, .. }))
}

/// Waits until every page is completed or `enough` resolves, and returns the completions that have come by then.
pub async fn await_completions(open: &[Open], pages: &Arc<Pages>, enough: impl Future<Output = ()>) -> Answers {
    let watched = open.iter().filter_map(|question| Some((&question.name, pages.watch(page_of(question)?))));
    let watched: Vec<_> = watched.collect();
    tokio::select! {
        biased;
        _ = join_all(watched.iter().map(|(_, completion)| completion.clone())) => {}
        () = enough => {}
    }
    let completed = watched.iter().filter_map(|(name, completion)| Some((name, completion.peek()?.clone().ok()?)));
    completed.map(|(name, answer)| ((*name).clone(), answer)).collect()
}

fn page_of(question: &Open) -> Option<&str> {
    if let OpenKind::Url { id, .. } = &question.kind { Some(id) } else { None }
}

/// The ids of the pages whose completions or refusals are among the answers.
pub fn completed_pages<'a>(open: &'a [Open], answers: &Answers) -> Vec<&'a str> {
    let is_over = |question: &&Open| {
        answers.iter().any(|(name, answer)| {
            *name == question.name && matches!(answer, Answered::Accepted(_) | Answered::PageRefused(_))
        })
    };
    open.iter().filter(is_over).filter_map(page_of).collect()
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
