//! From a client's responses to the answers that a claim records.

use serde_json::Value;
use tokio::time::Instant;

use super::Call;
use crate::{
    ask::chose_no,
    json,
    log::format::{Answered, Open, OpenKind},
    observe::Action,
    protocol::ProtocolVersion,
};

/// What came back for a question. Only a legacy client has the last two.
#[derive(Debug)]
#[doc(hidden)]
pub enum Response {
    Result(Value),
    Error(String),
    TimedOut,
}

fn classify(kind: &OpenKind, response: &Response) -> Answered {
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
        (Some("accept"), OpenKind::Confirmation) if chose_no(&result["content"]) => Answered::ChoseNo,
        (Some("accept"), _) => Answered::Accepted(json::text(&result["content"])),
        _ => Answered::Malformed,
    }
}

impl Answered {
    pub(super) fn action(&self) -> Action {
        match self {
            Self::Accepted(_) | Self::Consented => Action::Accepted,
            Self::Declined | Self::ChoseNo => Action::Declined,
            Self::Cancelled => Action::Cancelled,
            Self::TimedOut => Action::TimedOut,
            Self::Malformed | Self::ClientError(_) => Action::Failed,
        }
    }
}

impl Call {
    /// The answers to the open questions; a response to anything else is ignored. `None` where
    /// only URLs' completions are awaited and none has come by `wait_until`: then nothing is
    /// claimed, so the same handle can wait again at no cost.
    pub(super) async fn answers(
        &self,
        open: &[Open],
        responses: &[(String, Response)],
        wait_until: Instant,
    ) -> Result<Option<Vec<(String, Answered)>>, mrtr_store::StoreError> {
        let mut answers = Vec::with_capacity(open.len());
        let mut awaited = Vec::new();
        for question in open {
            let response = responses.iter().find(|(name, _)| *name == question.name);
            let answer = response.map(|(_, response)| classify(&question.kind, response));
            match (&question.kind, answer) {
                (_, Some(answer)) if answer.is_refusal() => answers.push((question.name.clone(), answer)),
                (OpenKind::Url { id, consented: true }, _) => awaited.push((&question.name, id, None)),
                (OpenKind::Url { id, .. }, Some(Answered::Consented)) => {
                    awaited.push((&question.name, id, Some(Answered::Consented)));
                }
                (_, answer) => answers.extend(answer.map(|answer| (question.name.clone(), answer))),
            }
        }
        let only_waiting = awaited.iter().filter(|(.., answer)| answer.is_none()).count() == open.len();
        let until = if only_waiting { wait_until } else { Instant::now() };
        for (name, id, otherwise) in awaited {
            let completion = Box::pin(self.replica.await_completion(id, until, &self.request.cancel)).await?;
            answers.extend(completion.map(Answered::Accepted).or(otherwise).map(|answer| (name.clone(), answer)));
        }
        Ok((!only_waiting || !answers.is_empty()).then_some(answers))
    }

    /// Once its answer is recorded: a refused URL question can no longer be completed, and a
    /// 2025-11-25 client is told of a completion.
    pub(super) async fn wind_up_url(&self, id: &str, refused: bool) {
        if refused {
            self.replica.withdraw_url(id).await;
        } else if self.request.version == ProtocolVersion::V2025_11_25 {
            self.request.notify("notifications/elicitation/complete", serde_json::json!({"elicitationId": id})).await;
        }
    }
}
