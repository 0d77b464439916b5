//! What the design promises of the audit trail.

use std::collections::{BTreeMap, BTreeSet};

use mrtr::audit::RecordKind;
use serde_json::json;

use super::{Call, Verdict, ensure};
use crate::record::{
    Handover, Record, Tick,
    oversight::{Delivery, Reception},
};

impl Delivery {
    /// Whether it is of an answer that counted, to a question of the tool's own that suspended it.
    fn is_of_an_answer(&self) -> bool {
        matches!(self.record.kind(), RecordKind::Approved | RecordKind::Answered)
            && !self.question().contains("doubt")
            && !self.question().starts_with("question ")
    }

    fn question(&self) -> &str {
        self.record.question().unwrap_or_default()
    }

    /// The one in the text that was shown.
    fn fact(&self) -> Option<u8> {
        self.record.message()?.split(' ').nth(1)?.parse().ok()
    }
}

pub(super) fn ids_tell_records_apart(record: &Record) -> Verdict {
    let (mut by_id, mut by_review) = (BTreeMap::new(), BTreeMap::new());
    for delivery in record.oversight.deliveries.iter().filter(|delivery| delivery.is_of_an_answer()) {
        let sent = &delivery.record;
        let content = (delivery.call, sent.question(), sent.message(), sent.facts(), sent.by(), sent.review_id());
        let is_the_same = *by_id.entry(sent.id()).or_insert(content) == content;
        ensure!(is_the_same, "different approvals shared an id: {delivery:?}");
        let has_one_id =
            sent.review_id().is_none_or(|review| *by_review.entry(review).or_insert(sent.id()) == sent.id());
        ensure!(has_one_id, "one review's approval had two ids: {delivery:?}");
    }
    Ok(())
}

impl Call<'_> {
    pub(super) fn keeps_the_promises_of_the_audit(&self) -> Verdict {
        if !self.world.weather.is_audited {
            return Ok(());
        }
        self.handovers().try_for_each(|handover| self.was_on_record(handover))?;
        self.has_its_ending_on_record()?;
        self.answers_on_record().try_for_each(|delivery| self.is_of_an_answer_that_counted(delivery))
    }

    /// Only a failover can lose a call so wholly that nothing is left to tell of.
    fn has_its_ending_on_record(&self) -> Verdict {
        let has = |kind| {
            let mut own = self.record.oversight.deliveries.iter().filter(|it| it.call == self.index);
            own.any(|it| it.record.kind() == kind && matches!(it.reception, Reception::Taken(_)))
        };
        let is_owed =
            self.record.last_seen(self.index).is_some() || (has(RecordKind::Approved) && !self.has_failed_over);
        ensure!(!is_owed || has(RecordKind::Ended), "a stored call's ending never reached the sink");
        Ok(())
    }

    fn answers_on_record(&self) -> impl Iterator<Item = &Delivery> {
        self.record.oversight.deliveries.iter().filter(|it| it.call == self.index && it.is_of_an_answer())
    }

    fn was_on_record(&self, handover: &Handover) -> Verdict {
        let reviewers = handover.approvers.as_ref().filter(|_| handover.reading.quorum.is_some());
        let is_its_record = |delivery: &Delivery| {
            matches!(delivery.reception, Reception::Taken(taken) if taken < handover.tick)
                && delivery.question() == handover.reading.question
                && handover.fact.is_none_or(|fact| delivery.fact() == Some(fact))
                && reviewers.is_none_or(|reviewers| delivery.record.by() == reviewers)
        };
        ensure!(self.answers_on_record().any(is_its_record), "the sink had not taken the record of {handover:?}");
        Ok(())
    }

    /// Whether code came to the question in that time, and made it as it had been shown.
    fn was_current(&self, delivery: &Delivery, quorum: Option<u8>, since: Tick) -> bool {
        let mut readings =
            self.record.readings.iter().filter(|it| it.call == self.index && it.question == delivery.question());
        readings.any(|it| {
            (Some(it.fact), it.quorum) == (delivery.fact(), quorum) && (since..delivery.sent).contains(&it.tick)
        })
    }

    fn is_of_an_answer_that_counted(&self, delivery: &Delivery) -> Verdict {
        let sent = &delivery.record;
        let has_its_facts = sent.kind() != RecordKind::Approved || sent.facts() == Some(&json!(delivery.fact()));
        ensure!(has_its_facts, "a record's facts were not those that were shown: {delivery:?}");
        let Some(id) = sent.review_id() else { return self.is_of_a_clients_answer(delivery) };
        let review = self.reviews.iter().find(|review| review.id == id);
        let Some(review) = review.filter(|review| self.was_approved_by(review, sent.by(), delivery.sent)) else {
            return Err(format!("no quorum had approved {delivery:?}"));
        };
        ensure!(sent.message() == Some(&review.message), "{:?} was recorded as {delivery:?}", review.message);
        let first_vote = review.ballots[0].sent;
        // No code asks again for what a step has made final, so a doubt's review of that counts as it is.
        let renews_a_final_one = review.is_of_a_doubt() && self.was_made_final(&review.question, delivery.sent);
        let has_counted = renews_a_final_one || self.was_current(delivery, Some(review.quorum), first_vote);
        ensure!(has_counted, "a stale approval was recorded: {delivery:?}");
        Ok(())
    }

    fn is_of_a_clients_answer(&self, delivery: &Delivery) -> Verdict {
        let is_the_same = |question: &str, fact| question == delivery.question() && fact == delivery.fact();
        let answers = self.record.answers.iter().filter(|it| it.call == self.index && it.by_owner);
        let answers: Vec<_> = answers.filter(|answer| is_the_same(&answer.question, Some(answer.fact))).collect();
        let has_counted = answers.iter().any(|answer| self.was_current(delivery, None, answer.asked_at));
        ensure!(has_counted, "a stale answer was recorded: {delivery:?}");
        let of_the_same = self.answers_on_record().filter(|other| is_the_same(other.question(), other.fact()));
        let ids: BTreeSet<_> = of_the_same.map(|other| other.record.id()).collect();
        let won =
            answers.iter().filter(|answer| answer.won_at.is_some() || delivery.record.kind() == RecordKind::Answered);
        // A yes to a doubt approves the same answers anew, under other ids.
        ensure!(ids.len() <= won.count() + self.doubts_approved(), "one answer had two ids: {delivery:?}");
        Ok(())
    }
}
