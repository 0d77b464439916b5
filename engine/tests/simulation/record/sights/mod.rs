//! The situations that came up, so that a test can see that the seeds reach them all.

mod steps;

use mrtr::oversight::{CallOutcome, CallState, ReviewState};

use super::{
    AnswerInPlace, Effect, Exchange, Heard, Record,
    oversight::{Deed, Fate, Reception},
};
use crate::{
    handlers::{BESIDE, GUARD, PLAN},
    scripts::Script,
};

impl Record {
    pub fn sights(&self) -> Vec<String> {
        let told = |is_legacy: bool, words: &str| {
            let mut replies = self.exchanges.iter().filter(|exchange| exchange.is_legacy == is_legacy);
            replies.any(|exchange| exchange.heard.error().is_some_and(|text| text.contains(words)))
        };
        let fetched = |has_extension: bool| {
            let mut polls = self.exchanges.iter().filter(|exchange| exchange.task.is_some());
            polls.any(|poll| poll.has_extension == has_extension && matches!(poll.heard, Heard::Done(..)))
        };
        let last_seen = || self.oversight.last_seen.iter();
        let grounds = || self.effects.iter().flat_map(|effect| &effect.basis.used);
        let warned = |words: &str| {
            self.openings.iter().any(|opening| opening.warning.as_ref().is_some_and(|warning| warning.contains(words)))
        };
        let is_bare_twice = |at: usize| {
            let is_same = |other: &Effect| (other.call, other.name.as_str()) == (self.effects[at].call, "bare");
            is_same(&self.effects[at]) && self.effects[..at].iter().any(is_same)
        };
        let sights = [
            ("a write to an old primary", !self.split_calls.is_empty()),
            ("an effect repeated after a yes to a doubt", (0..self.effects.len()).any(is_bare_twice)),
            ("a doubt put to a legacy client", self.doubts_approved.iter().any(|(_, name)| name.is_none())),
            ("a warning that the tool may have run", warned("may already have run")),
            ("a warning that the tool ran", warned("already ran")),
            (
                "a call finished by its repeat",
                self.exchanges.iter().any(|exchange| matches!(exchange.heard, Heard::Done(_, true))),
            ),
            (
                "a memo made again",
                (1..self.memos_made.len()).any(|at| self.memos_made[..at].contains(&self.memos_made[at])),
            ),
            ("an effect after a changed question", grounds().any(|ground| ground.fact > 1)),
            ("an effect after a page", grounds().any(|ground| ground.completion.is_some())),
            ("steps named to a legacy client", told(true, "Steps that had run")),
            ("steps named to a modern client", told(false, "Steps that had run")),
            ("a result not kept", told(false, "already ran")),
            ("a result through the extension", fetched(true)),
            ("a result through wait_for_task", fetched(false)),
            ("a cancelled task", self.exchanges.iter().any(|exchange| matches!(exchange.heard, Heard::Cancelled(_)))),
            ("an interrupted task", told(false, "was interrupted. Its outcome")),
            ("a task stopped by a shutdown", told(false, "because its replica was shutting down")),
            (
                "an unknown outcome shown to operators",
                last_seen().any(|it| it.call().outcome() == Some(CallOutcome::Unknown)),
            ),
            (
                "a result that came after its call had been ended",
                last_seen().flat_map(|it| it.history()).any(|it| it.text().contains("came back, and reported")),
            ),
        ];
        let sights = sights.into_iter().filter(|(_, seen)| *seen).map(|(sight, _)| sight.into());
        sights.chain(self.events.iter().map(|(.., event)| event.clone())).collect()
    }

    /// Each sight of oversight and of steps, and whether it came up.
    pub fn sightings(&self, scripts: &[Script]) -> Vec<(&'static str, bool)> {
        let (of_oversight, of_undos) = (self.sightings_of_oversight(scripts), self.sightings_of_undos(scripts));
        [of_oversight, self.sightings_of_retries(), of_undos, self.sightings_of_waits(), self.sightings_in_place()]
            .concat()
    }

    fn sightings_in_place(&self) -> Vec<(&'static str, bool)> {
        let answered = || self.answers_in_place.iter().filter(|given| given.answer.is_some());
        let has_result = |test: fn(&Exchange) -> bool| {
            let mut results = self.exchanges.iter().filter(|it| matches!(it.heard, Heard::Done(..)) && test(it));
            results.any(|result| answered().any(|given| Some(given.call) == self.call_of(result)))
        };
        let answers_to = |given: &AnswerInPlace| {
            self.answers.iter().filter(|it| (it.call, &it.question) == (given.call, &given.question)).count()
        };
        let has_missed_its_answer = |given: &AnswerInPlace| given.answer.is_none() && answers_to(given) > 0;
        vec![
            ("a modern client's answer in place", has_result(|it| it.handle.is_some() && it.task.is_none())),
            ("a legacy client's answer in place", has_result(|it| it.is_legacy)),
            ("a task's answer in place", has_result(|it| it.task.is_some())),
            ("several answers to a question in place", answered().any(|given| answers_to(given) > 1)),
            ("an answer in place that came too late", self.answers_in_place.iter().any(has_missed_its_answer)),
        ]
    }

    /// Those of reviews, operators and the audit.
    fn sightings_of_oversight(&self, scripts: &[Script]) -> Vec<(&'static str, bool)> {
        let (oversight, reviews) = (&self.oversight, &self.oversight.reviews);
        let told =
            |words: &str| self.exchanges.iter().any(|it| it.heard.error().is_some_and(|text| text.contains(words)));
        let reviewed = || self.effects.iter().filter(|effect| !effect.basis.reviewed.is_empty());
        let ran_after =
            |question: &str| reviewed().any(|it| it.basis.reviewed.iter().any(|name| name.starts_with(question)));
        let ran_in = |test: fn(&Script) -> bool| reviewed().any(|effect| test(&scripts[self.calls[effect.call].1]));
        let approved_by =
            |count| self.handovers.iter().any(|it| it.approvers.as_ref().is_some_and(|all| all.len() == count));
        let result_for = |is_legacy, has_extension| {
            let mut exchanges =
                self.exchanges.iter().filter(|it| (it.is_legacy, it.has_extension) == (is_legacy, has_extension));
            exchanges.any(|it| {
                matches!(it.heard, Heard::Done(..)) && reviewed().any(|effect| Some(effect.call) == self.call_of(it))
            })
        };
        let is_unattended =
            |effect: &Effect| self.runs.iter().any(|run| run.is_unattended && run.request == effect.request);
        let ballots = || reviews.iter().flat_map(|review| &review.ballots);
        let voted = |fate| ballots().any(|ballot| ballot.fate == fate);
        let raced = reviews.iter().any(|review| {
            let counted = || review.ballots.iter().filter(|ballot| matches!(ballot.fate, Fate::Counted(_)));
            counted().any(|one| counted().any(|other| one.sent < other.sent && Some(other.sent) < one.answered))
        });
        let thought_again = reviews.iter().any(|review| {
            let counted = || review.ballots.iter().filter(|ballot| matches!(ballot.fate, Fate::Counted(_)));
            counted().any(|no| !no.approves && counted().any(|yes| yes.approves && yes.voter.user() == no.voter.user()))
        });
        let changed = |test: fn(u8, u8, u8, u8) -> bool| {
            reviews.iter().any(|new| {
                let mut earlier = reviews.iter().filter(|old| (old.call, &old.question) == (new.call, &new.question));
                new.message.contains("have changed")
                    && earlier.any(|old| test(old.fact, new.fact, old.quorum, new.quorum))
            })
        };
        let ran_twice = reviewed().any(|effect| {
            let is_same = |other: &&Effect| (other.call, &other.name, other.nth_try) == (effect.call, &effect.name, 1);
            !scripts[self.calls[effect.call].1].resumable && reviewed().filter(is_same).count() > 1
        });
        let reviewed_after_step = self.readings.iter().any(|reading| {
            reading.quorum.is_some() && self.effects.iter().any(|it| it.call == reading.call && it.tick < reading.tick)
        });
        let went_on_after_rejection = reviews.iter().any(|review| {
            review
                .rejected_at()
                .is_some_and(|at| self.effects.iter().any(|it| it.call == review.call && it.basis.round_began > at))
        });
        let intervened = |deed, state| oversight.interventions.iter().any(|it| (it.deed, it.found) == (deed, state));
        let ran_after_intervention = oversight
            .interventions
            .iter()
            .any(|it| self.runs.iter().any(|run| run.call == it.call && run.began > it.acknowledged));
        let deliveries = &oversight.deliveries;
        let sent_twice = deliveries.iter().enumerate().any(|(at, delivery)| {
            delivery.record.outcome() == Some("reviewed")
                && deliveries[..at].iter().any(|it| it.record.id() == delivery.record.id())
        });
        vec![
            ("an effect after a guard's review", ran_after(GUARD)),
            ("an effect after a resolver's review", ran_after(PLAN)),
            ("an effect after a handler's review", ran_after("question")),
            ("an effect after two questions at once", ran_after(BESIDE)),
            ("a review after a step", reviewed_after_step),
            ("a reviewed effect of a plain tool", ran_in(|script| !script.resumable && !script.is_task)),
            ("a reviewed effect of a resumable tool", ran_in(|script| script.resumable)),
            ("a reviewed effect of a task", ran_in(|script| script.is_task && !script.is_unattended)),
            ("a reviewed effect with no client", reviewed().any(is_unattended)),
            ("a quorum of one", approved_by(1)),
            ("a quorum of two", approved_by(2)),
            ("a quorum of three", approved_by(3)),
            ("a reviewed result for a legacy client", result_for(true, false)),
            ("a reviewed result through the extension", result_for(false, true)),
            ("a reviewed result through wait_for_task", result_for(false, false)),
            ("two votes at once that both counted", raced),
            ("a vote by the caller", voted(Fate::OwnCall)),
            (
                "a vote by an outsider",
                ballots().any(|it| it.fate == Fate::Forbidden && !it.voter.is_in_group(crate::reviewers::GROUP)),
            ),
            (
                "a vote from another tenant",
                ballots().any(|it| it.fate == Fate::Forbidden && it.voter.is_in_group(crate::reviewers::GROUP)),
            ),
            ("a second vote", voted(Fate::AlreadyVoted)),
            ("a vote whose fate is unknown", voted(Fate::Uncertain)),
            ("a vote on an expired review", voted(Fate::Closed(ReviewState::Expired))),
            ("a vote on a replaced review", voted(Fate::Closed(ReviewState::Replaced))),
            ("a vote on a withdrawn review", voted(Fate::Closed(ReviewState::Withdrawn))),
            ("a rejection", told("was rejected by")),
            ("a rejection by someone who had approved", thought_again),
            ("an effect after a rejection under Outcome", went_on_after_rejection),
            ("a review that expired", told("expired before it was approved")),
            ("an approval that expired", told("expired before that was used")),
            ("a new review of changed facts", changed(|old, new, _, _| old != new)),
            ("a new review of a changed quorum", changed(|old, new, before, after| old == new && before != after)),
            ("an effect repeated after a new review", ran_twice),
            ("a waiting call revoked", intervened(Deed::Revoke, CallState::Waiting)),
            ("a running call revoked", intervened(Deed::Revoke, CallState::Running)),
            ("an interrupted call revoked", intervened(Deed::Revoke, CallState::Interrupted)),
            ("an interrupted call settled", intervened(Deed::Settle, CallState::Interrupted)),
            ("a round approved anew after a lost revocation", ran_after_intervention),
            ("a client told of a revocation", told("An operator revoked")),
            ("a client told of a settlement", told("An operator has settled")),
            ("a call ended by its audit", told("The audit failed")),
            ("a sink that hung", deliveries.iter().any(|delivery| delivery.reception == Reception::Hung)),
            ("a review's record sent twice", sent_twice),
            ("an open review looked for in inboxes", oversight.inboxes_searched > 0),
            ("an unattended call taken up once faults were over", oversight.recoveries > 0),
        ]
    }
}
