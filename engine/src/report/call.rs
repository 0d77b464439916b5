//! The one place where the events and audit records of a call are put together.

use serde_json::Value;

use super::{Reporter, observe};
use crate::{
    audit::{Details, Record, RecordKind},
    item::Item,
    json::Hasher,
    log::{
        CallId,
        format::{Answered, Attempt, CallOutcome},
    },
    observe::{Event, EventKind},
    principal::Principal,
    replay::Refused,
    subject::Subject,
};

#[derive(Clone, Copy)]
pub struct CallReporter<'a> {
    pub reporter: &'a Reporter,
    pub call: Option<&'a CallId>,
    pub item: &'a Item,
    pub caller: Option<&'a Principal>,
    /// A reviewer or an operator, if the request is not the caller's.
    pub visitor: Option<&'a Principal>,
    /// The subject with the call's arguments, if the code that reports has them.
    pub arguments: Option<&'a Subject>,
    pub rule: Option<&'a str>,
}

/// The word for an outcome in an `ended` record. A settlement has a record of its own.
fn word(outcome: CallOutcome) -> &'static str {
    match outcome {
        CallOutcome::Succeeded => "succeeded",
        CallOutcome::Failed => "failed",
        CallOutcome::Refused => "declined",
        CallOutcome::Denied => "denied",
        CallOutcome::Revoked => "revoked",
        CallOutcome::Cancelled => "cancelled",
        CallOutcome::Abandoned => "abandoned",
        CallOutcome::Joined => "joined",
        CallOutcome::Unknown | CallOutcome::Settled => "unknown",
    }
}

impl CallReporter<'_> {
    pub fn observe(&self, kind: EventKind<'_>) {
        let (call_id, principal) = (self.call.map(CallId::as_str), self.visitor.or(self.caller));
        observe(&self.reporter.observers, &Event { kind, call_id, item: self.item, principal });
    }

    /// The `by` field of a record for an answer that the caller gave.
    pub fn by_caller(&self) -> Vec<String> {
        self.caller.iter().map(|caller| caller.user.clone()).collect()
    }

    /// Builds a record. Its id is derived from the call, the kind and `distinction`, so a record that is sent again
    /// keeps its id.
    pub fn record(&self, kind: RecordKind, distinction: impl AsRef<[u8]>, details: Details) -> Record {
        let call = self.call.map_or([0; 16], |call| call.id);
        let id = Hasher::keyed("record", &call).json(&serde_json::json!(kind)).part(distinction).finish();
        let (arguments, rule) = (self.arguments.map(Subject::masked_arguments), self.rule.map(Into::into));
        Record {
            call: self.call.map(|call| call.as_str().into()),
            tool: self.item.name.clone(),
            user: self.caller.map(|caller| caller.user.clone()),
            client: self.caller.and_then(|caller| caller.client.clone()),
            tenant: self.caller.and_then(|caller| caller.tenant.clone()),
            ..self.reporter.record(id, kind, Details { arguments, rule, ..details })
        }
    }

    /// Waits for every sink to take a record, and says whether they have.
    pub async fn audit_now(&self, record: Record) -> bool {
        let is_taken = self.reporter.deliver(record).await;
        if !is_taken {
            tracing::error!(call = self.call.map(CallId::as_str), "an audit sink failed, so the call ends");
            self.observe(EventKind::AuditFailed);
        }
        is_taken
    }

    /// Sends a record that nothing waits for, and that no log holds.
    pub fn audit(&self, record: Record) {
        let (observers, call, principal) = (self.reporter.observers.clone(), record.call.clone(), self.caller.cloned());
        let item = std::sync::Arc::new(Item { name: self.item.name.clone(), listing: Value::Null, ..*self.item });
        self.reporter.send(record, move || {
            let (call_id, principal) = (call.as_deref(), principal.as_ref());
            observe(&observers, &Event { kind: EventKind::AuditFailed, call_id, item: &item, principal });
        });
    }

    /// The record of how the call ended. `attempt`, which ended the call or died in it, makes its id unique.
    pub fn ending(&self, attempt: Attempt, outcome: CallOutcome, digest: Option<[u8; 32]>) -> Record {
        let distinction = (u128::from(attempt) << 8 | outcome as u128).to_le_bytes();
        let result_digest = digest.map(|digest| format!("blake3:{}", blake3::Hash::from(digest)));
        let details = Details { outcome: Some(word(outcome).into()), result_digest, ..Details::default() };
        self.record(RecordKind::Ended, distinction, details)
    }

    pub fn denial(&self, attempt: Attempt, reason: &str) -> Record {
        let details = Details { reason: Some(reason.into()), ..Details::default() };
        self.record(RecordKind::Denied, attempt.to_le_bytes(), details)
    }

    pub fn without_arguments(self) -> Self {
        Self { arguments: None, ..self }
    }

    pub fn observe_ending(&self, outcome: CallOutcome) {
        self.observe(match outcome {
            CallOutcome::Abandoned => EventKind::Abandoned,
            _ => EventKind::Finished { failed: !matches!(outcome, CallOutcome::Succeeded | CallOutcome::Joined) },
        });
    }

    pub fn refusal(
        &self,
        Refused { question, answer, message, distinction }: Refused,
        review: Option<String>,
    ) -> Record {
        let (outcome, by, reason) = match answer {
            Answered::Declined | Answered::ChoseNo => ("declined", self.by_caller(), None),
            Answered::Cancelled => ("cancelled", self.by_caller(), None),
            Answered::TimedOut => ("timed_out", Vec::new(), None),
            Answered::PageRefused(reason) => ("rejected", Vec::new(), Some(reason)),
            Answered::Rejected { by, reason } => ("rejected", vec![by], Some(reason)),
            Answered::Expired { .. } => ("expired", Vec::new(), None),
            _ => ("failed", Vec::new(), None),
        };
        let (question, outcome) = (Some(question), Some(outcome.into()));
        let details = Details { question, message, by, review, outcome, reason, ..Details::default() };
        self.record(RecordKind::Refused, distinction, details)
    }
}
