//! The audit records and notices that tell of a write. They go into the log with it, so none is lost with a replica.

use super::Driver;
use crate::{
    audit::{Details, Record, RecordKind},
    json::Hasher,
    log::{
        ReviewId,
        format::{Answered, CallOutcome, Happened, Outgoing, ReviewState, StoredNotice},
        review::Review,
        state::{Closed, Log, Writer},
    },
    replay::Refused,
    report::CallReporter,
};

impl Driver {
    /// What tells of the happenings that have just been applied to the call. `writer` is its round's from before.
    pub(super) fn outgoing(&self, happened: &[Happened], writer: Option<Writer>) -> Vec<Outgoing> {
        let (mut all, outboxes) = (Vec::new(), &self.summary().outboxes);
        let Some(log) = &self.call.log else { return all };
        if outboxes.iter().any(|outbox| outbox.receiver.is_sink()) {
            self.report(|reporter| {
                let records = happened.iter().flat_map(|happened| self.records_of(reporter, log, happened, writer));
                all.extend(records.map(|record| Outgoing::Record(record.into_text())));
            });
        }
        if outboxes.iter().any(|outbox| !outbox.receiver.is_sink()) {
            all.extend(happened.iter().filter_map(|happened| self.notices_of(log, happened)).flatten());
        }
        all
    }

    fn records_of(&self, to: CallReporter<'_>, log: &Log, happened: &Happened, writer: Option<Writer>) -> Vec<Record> {
        let ending = |attempt, outcome, digest| to.without_arguments().ending(attempt, outcome, digest);
        let act = |kind, by: &String, words: &String| {
            let details = Details { by: vec![by.clone()], reason: Some(words.clone()), ..Details::default() };
            to.record(kind, self.attempt.to_le_bytes(), details)
        };
        vec![match happened {
            Happened::Expired { question } => {
                let (message, answer) = (self.call.memory.shown(question).map(Into::into), Answered::TimedOut);
                let distinction = Hasher::new("expiry").part(question).finish();
                to.refusal(Refused { question: question.clone(), answer, message, distinction }, None)
            }
            Happened::RoundStarted | Happened::TakenOver | Happened::InDoubt => {
                return self.call.memory.new_refusals().into_iter().map(|it| to.refusal(it, None)).collect();
            }
            Happened::Voted { review, .. } | Happened::ReviewExpired { review } => {
                return log.reviews().get(*review).and_then(|it| self.record_of_review(to, it)).into_iter().collect();
            }
            Happened::Interrupted { is_final: true } if let Some(writer) = writer => {
                ending(writer.attempt, CallOutcome::Unknown, None)
            }
            Happened::UndosGivenUp => ending(self.attempt, CallOutcome::Unknown, None),
            Happened::Denied { reason } => to.denial(self.attempt, reason),
            Happened::Revoked { by, reason } => act(RecordKind::Revoked, by, reason),
            Happened::Settled { by, note } => act(RecordKind::Settled, by, note),
            // The interruption has had this record already.
            Happened::Ended(CallOutcome::Unknown | CallOutcome::Settled)
                if writer.is_some_and(|writer| writer.is_interrupted_for_good) =>
            {
                return Vec::new();
            }
            Happened::Ended(outcome) if let Some(Closed::Ended(end)) = log.last_reply() => {
                ending(self.attempt, *outcome, end.account.digest)
            }
            Happened::Ended(outcome) | Happened::EndedLate(outcome) => ending(self.attempt, *outcome, None),
            _ => return Vec::new(),
        }]
    }

    /// The record of the vote or the expiry that has just changed a review.
    fn record_of_review(&self, to: CallReporter<'_>, review: &Review) -> Option<Record> {
        let id = ReviewId { address: self.call.address, number: review.terms.number }.to_string();
        let (question, message) = (review.question.clone(), Some(review.terms.message()));
        if let Some(answer) = review.answer().filter(Answered::is_refusal) {
            // A store that forgets can let one review be rejected twice, or both rejected and expired.
            let distinction = Hasher::new("refusal").part(&id).part(self.attempt.to_le_bytes()).finish();
            return Some(to.refusal(Refused { question, answer, message, distinction }, Some(id)));
        }
        let vote = review.votes.last()?;
        let (distinction, by) = (format!("{id} {}", vote.user), vec![vote.user.clone()]);
        let reason = Some(vote.reason.clone()).filter(|reason| !reason.is_empty());
        let details = Details { question: Some(question), message, by, review: Some(id), reason, ..Details::default() };
        Some(to.record(RecordKind::Voted, distinction, details))
    }

    fn notices_of(&self, log: &Log, happened: &Happened) -> Option<Vec<Outgoing>> {
        let (Happened::ReviewOpened { number, .. }
        | Happened::Voted { review: number, .. }
        | Happened::ReviewExpired { review: number }) = happened
        else {
            return None;
        };
        let (review, caller) = (log.reviews().get(*number)?, log.header.principal.as_ref()?);
        let (state, by) = match review.answer() {
            None if review.votes.is_empty() => (ReviewState::Open, Vec::new()),
            Some(Answered::Approved { approvers, .. }) => (ReviewState::Approved, approvers),
            Some(Answered::Rejected { by, .. }) => (ReviewState::Rejected, vec![by]),
            Some(_) => (ReviewState::Expired, Vec::new()),
            None => return None,
        };
        let notice = |(group, quorum): &(String, u32)| StoredNotice {
            server: self.env.name.clone(),
            review: ReviewId { address: self.call.address, number: *number }.to_string(),
            tool: log.header.name.clone(),
            caller: caller.clone(),
            group: group.clone(),
            quorum: *quorum,
            opened_ms: review.terms.opened_unix_ms,
            expires_ms: review.terms.closes_unix_ms(),
            state,
            since_ms: if state == ReviewState::Open { review.terms.opened_unix_ms } else { self.summary().updated_ms },
            by: by.clone(),
        };
        Some(review.terms.groups.iter().map(|group| Outgoing::Notice(notice(group).into())).collect())
    }
}
