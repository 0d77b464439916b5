//! The one place where events, audit records and notices of a call are put together.

use std::time::SystemTime;

use serde_json::Value;
use uuid::Uuid;

use super::{Notice, Reporter, observe};
use crate::{
    audit::{Details, Record, RecordKind},
    item::Item,
    json::Hasher,
    log::{
        Address, CallId, ReviewId,
        format::{Answered, Attempt, CallOutcome, Owner},
        review::Review,
    },
    observe::{Event, EventKind, ReviewStage},
    principal::Principal,
    replay::Refused,
    subject::Subject,
    timing::system_time,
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
}

/// The word for an outcome in an `ended` record. A settlement has a record of its own.
fn word(outcome: CallOutcome) -> &'static str {
    match outcome {
        CallOutcome::Succeeded => "succeeded",
        CallOutcome::Failed | CallOutcome::Refused | CallOutcome::Revoked => "failed",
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
    fn record(&self, kind: RecordKind, distinction: impl AsRef<[u8]>, details: Details) -> Record {
        let call = self.call.map_or([0; 16], |call| call.id);
        let id = Hasher::keyed("record", &call).json(&serde_json::json!(kind)).part(distinction).finish();
        Record {
            id: Uuid::from_bytes(id).simple().to_string(),
            time: SystemTime::now(),
            kind,
            server: self.reporter.server.clone(),
            call: self.call.map(|call| call.as_str().into()),
            tool: self.item.name.clone(),
            user: self.caller.map(|caller| caller.user.clone()),
            client: self.caller.and_then(|caller| caller.client.clone()),
            tenant: self.caller.and_then(|caller| caller.tenant.clone()),
            details: Details { arguments: self.arguments.map(Subject::masked_arguments), ..details },
        }
    }

    /// Waits for every sink to take a record, and says whether they have.
    pub async fn audit_now(&self, kind: RecordKind, distinction: impl AsRef<[u8]>, details: Details) -> bool {
        let record = self.record(kind, distinction, details);
        let Err(error) = self.reporter.sinks.deliver(record).await else { return true };
        tracing::error!(call = self.call.map(CallId::as_str), ?error, "the audit sink failed, so the call ends");
        self.observe(EventKind::AuditFailed);
        false
    }

    /// Sends a record that nothing waits for.
    pub fn audit(&self, kind: RecordKind, distinction: impl AsRef<[u8]>, details: impl FnOnce() -> Details) {
        if !self.reporter.is_audited() {
            return;
        }
        let record = self.record(kind, distinction, details());
        let (observers, call, principal) = (self.reporter.observers.clone(), record.call.clone(), self.caller.cloned());
        let item = std::sync::Arc::new(Item { name: self.item.name.clone(), listing: Value::Null, ..*self.item });
        self.reporter.sinks.send(record, move |error| {
            tracing::error!(call, ?kind, ?error, "an audit record is lost");
            let (call_id, principal) = (call.as_deref(), principal.as_ref());
            observe(&observers, &Event { kind: EventKind::AuditFailed, call_id, item: &item, principal });
        });
    }

    /// Audits how the call ended. `attempt`, which ended the call or died in it, makes the record's id unique.
    pub fn audit_ending(&self, attempt: Attempt, outcome: CallOutcome) {
        let distinction = (u128::from(attempt) << 8 | outcome as u128).to_le_bytes();
        Self { arguments: None, ..*self }
            .audit(RecordKind::Ended, distinction, || Details { outcome: Some(word(outcome)), ..Details::default() });
    }

    pub fn observe_ending(&self, outcome: CallOutcome) {
        self.observe(match outcome {
            CallOutcome::Abandoned => EventKind::Abandoned,
            _ => EventKind::Finished { failed: !matches!(outcome, CallOutcome::Succeeded | CallOutcome::Joined) },
        });
    }

    pub fn audit_refusal(&self, Refused { question, answer, message, distinction }: Refused, review: Option<ReviewId>) {
        let (outcome, by, reason) = match answer {
            Answered::Declined | Answered::ChoseNo => ("declined", self.by_caller(), None),
            Answered::Cancelled => ("cancelled", self.by_caller(), None),
            Answered::TimedOut => ("timed_out", Vec::new(), None),
            Answered::PageRefused(reason) => ("rejected", Vec::new(), Some(reason)),
            Answered::Rejected { by, reason } => ("rejected", vec![by], Some(reason)),
            Answered::Expired { .. } => ("expired", Vec::new(), None),
            _ => ("failed", Vec::new(), None),
        };
        let (question, review, outcome) = (Some(question), review.map(|id| id.to_string()), Some(outcome));
        let details = || Details { question, message, by, review, outcome, reason, ..Details::default() };
        self.audit(RecordKind::Refused, distinction, details);
    }

    /// Reports that a review has reached `stage`. `review` must be its state after that change.
    pub fn review(&self, address: Address, review: &Review, stage: ReviewStage) {
        let (id, terms) = (ReviewId { address, number: review.terms.number }, &review.terms);
        let (text, question) = (id.to_string(), review.question.clone());
        self.observe(EventKind::Review { question: &question, review_id: &text, stage });
        match (stage, review.votes.last(), review.answer()) {
            (ReviewStage::Opened, ..) => self.notify(text, review),
            (ReviewStage::Voted, Some(vote), _) if vote.rejection.is_none() => {
                self.audit(RecordKind::Voted, format!("{text} {}", vote.user), || Details {
                    question: Some(question),
                    message: Some(terms.message()),
                    by: vec![vote.user.clone()],
                    review: Some(text.clone()),
                    ..Details::default()
                });
            }
            (ReviewStage::Rejected | ReviewStage::Expired, _, Some(answer)) => {
                // A store that forgets can let one review be rejected twice, or both rejected and expired.
                let distinction = Hasher::new("refusal").part(&text).part(format!("{answer:?}")).finish();
                self.audit_refusal(Refused { question, answer, message: Some(terms.message()), distinction }, Some(id));
            }
            _ => {}
        }
    }

    fn notify(&self, id: String, Review { terms, .. }: &Review) {
        let Some(caller) = Owner::of(self.caller).filter(|_| self.reporter.notifiers.has_recipients()) else { return };
        for (group, quorum) in &terms.groups {
            let notice = Notice {
                server: self.reporter.server.clone(),
                review: id.clone(),
                tool: self.item.name.clone(),
                caller: caller.to_principal(),
                group: group.clone(),
                quorum: *quorum,
                opened_at: system_time(terms.opened_unix_ms),
                expires_at: system_time(terms.closes_unix_ms()),
            };
            let id = id.clone();
            self.reporter.notifiers.send(notice, move |error| tracing::error!(review = id, ?error, "a notice is lost"));
        }
    }
}
