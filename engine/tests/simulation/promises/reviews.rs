//! What the design promises of reviews.

use std::{collections::BTreeSet, time::Duration};

use mrtr::oversight::ReviewState;

use super::{Call, LONGEST_REPLY, Verdict, ensure};
use crate::{
    faults::REVIEW_TTL,
    record::{
        Effect, Handover, Reading, Run, Tick,
        oversight::{Ballot, Fate, Review},
    },
};

/// With no fault, the longest from a look at a deadline to the handler's getting the approval.
const CLAIM_TAKES: Duration = Duration::from_secs(3);

impl Call<'_> {
    pub(super) fn keeps_the_promises_of_reviews(&self) -> Verdict {
        self.reviews.iter().try_for_each(|review| self.only_rightful_votes_count(review))?;
        self.handovers().try_for_each(|handover| self.handover_had_its_quorum(handover))?;
        self.effects.iter().try_for_each(|effect| self.run_had_its_own_approval(effect))?;
        self.a_rejection_is_final()?;
        self.no_review_expires_early()
    }

    pub(super) fn handovers(&self) -> impl Iterator<Item = &Handover> {
        self.record.handovers.iter().filter(|handover| handover.reading.call == self.index)
    }

    /// Whether two of its histories may have gone on side by side.
    pub(super) fn is_split(&self) -> bool {
        self.record.split_calls.contains(&self.index)
    }

    /// The users whose yes was sent before then, by right and in time, and may have counted.
    pub(super) fn approvers<'r>(&self, review: &'r Review, before: Tick) -> BTreeSet<&'r str> {
        let may_have_counted = |ballot: &&Ballot| {
            let is_in_time = self.is_in_time(review, ballot);
            // A vote can count in one epoch, and lose its reply, and then be turned away in the next.
            let was_taken = matches!(ballot.fate, Fate::Counted(_) | Fate::Uncertain) || self.has_failed_over;
            ballot.approves && ballot.is_eligible && ballot.sent < before && is_in_time && was_taken
        };
        review.ballots.iter().filter(may_have_counted).map(|ballot| ballot.voter.user()).collect()
    }

    fn is_in_time(&self, review: &Review, ballot: &Ballot) -> bool {
        self.has_clock_jumped || review.noticed.is_none_or(|noticed| ballot.sent_at <= noticed + REVIEW_TTL)
    }

    pub(super) fn has_quorum(&self, review: &Review, before: Tick) -> bool {
        self.approvers(review, before).len() >= review.quorum.into()
    }

    /// Whether exactly these users can have made up its quorum.
    pub(super) fn was_approved_by(&self, review: &Review, users: &[String], before: Tick) -> bool {
        let distinct: BTreeSet<_> = users.iter().map(String::as_str).collect();
        [users.len(), distinct.len()] == [usize::from(review.quorum); 2]
            && distinct.is_subset(&self.approvers(review, before))
    }

    pub(super) fn approved_reviews(&self) -> impl Iterator<Item = &Review> {
        self.reviews.iter().copied().filter(|review| self.has_quorum(review, Tick::MAX))
    }

    fn only_rightful_votes_count(&self, review: &Review) -> Verdict {
        let mut votes = BTreeSet::new();
        for ballot in &review.ballots {
            let is_turned_away = matches!(ballot.fate, Fate::OwnCall | Fate::Forbidden);
            let learned_nothing = is_turned_away || matches!(ballot.fate, Fate::Unknown | Fate::Uncertain);
            ensure!(
                if ballot.is_eligible { !is_turned_away } else { learned_nothing },
                "a right was misjudged: {ballot:?}"
            );
            ensure!(ballot.fate != Fate::Uncertain || !self.world.weather.is_calm(), "with no fault, a vote failed");
            if let Fate::Counted(_) = ballot.fate {
                // Someone who has approved can still reject.
                let is_first = votes.insert((ballot.voter.user(), ballot.approves));
                ensure!(is_first || self.is_split(), "a second vote counted: {ballot:?}");
                let is_in_time = self.is_in_time(review, ballot);
                ensure!(is_in_time, "a vote counted after its review had expired: {ballot:?}");
            }
        }
        Ok(())
    }

    /// Whether a step was reached after an earlier round had this answer, which made it final.
    pub(super) fn was_made_final(&self, question: &str, before: Tick) -> bool {
        let first = self.handovers().find(|handover| handover.reading.question == question);
        let mut steps = self.record.steps_reached.iter().filter(|(call, ..)| *call == self.index);
        first.is_some_and(|first| steps.any(|(_, tick, _)| (first.tick..before).contains(tick)))
    }

    fn handover_had_its_quorum(&self, handover: &Handover) -> Verdict {
        let Handover { reading, tick, fact, approvers, .. } = handover;
        let Some(quorum) = reading.quorum else {
            ensure!(approvers.as_ref().is_none_or(Vec::is_empty), "a client's answer had approvers: {handover:?}");
            return Ok(());
        };
        let is_final = self.was_made_final(&reading.question, reading.tick);
        let backs_it = |review: &&&Review| {
            let is_current = is_final || (review.fact, review.quorum) == (reading.fact, quorum);
            let is_approved = match approvers {
                Some(approvers) => self.was_approved_by(review, approvers, *tick),
                None => self.has_quorum(review, *tick),
            };
            let is_rejected = review.rejected_at().is_some() && !self.is_split();
            let is_the_same = review.question == reading.question && fact.is_none_or(|fact| fact == review.fact);
            is_the_same && is_current && is_approved && !is_rejected
        };
        let backing: Vec<_> = self.reviews.iter().filter(backs_it).collect();
        ensure!(!backing.is_empty(), "no quorum had approved {handover:?}");
        // A round that has the approval and runs long is no approval left unused, so its first handover counts.
        let round_had_it = self.handovers().find(|other| other.tick < *tick && other.request == handover.request);
        let is_fresh = |review: &&&Review| {
            let deciding = review.ballots.iter().find(|ballot| ballot.fate == Fate::Counted(ReviewState::Approved));
            deciding.and_then(|ballot| ballot.answered_at).is_none_or(|at| handover.at <= at + REVIEW_TTL + CLAIM_TAKES)
        };
        let can_be_timed = self.world.weather.is_calm() && !is_final && round_had_it.is_none();
        ensure!(
            !can_be_timed || backing.iter().any(is_fresh),
            "an approval was used after it had expired: {handover:?}"
        );
        Ok(())
    }

    /// No client's yes counts here, and only a takeover lets a step run again under one approval.
    fn run_had_its_own_approval(&self, effect: &Effect) -> Verdict {
        if self.script.resumable && effect.is_hurried {
            return Ok(());
        }
        for question in &effect.basis.reviewed {
            let is_run = |other: &&&Effect| {
                (&other.name, other.nth_try) == (&effect.name, 1)
                    && other.tick <= effect.tick
                    && other.basis.reviewed.contains(question)
            };
            let runs = self.effects.iter().filter(is_run).count().saturating_sub(self.takeovers());
            let approved =
                || self.reviews.iter().filter(|it| it.question == *question && self.has_quorum(it, effect.tick));
            ensure!(runs <= approved().count(), "{} repeated with no new review of {question}", effect.name);
            let warned = approved().filter(|review| review.is_of_a_doubt()).count();
            ensure!(runs <= 1 + warned, "{} repeated after a review of {question} that had no warning", effect.name);
        }
        Ok(())
    }

    fn a_rejection_is_final(&self) -> Verdict {
        for review in &self.reviews {
            let mut readings = self.record.readings.iter();
            let is_required =
                readings.any(|it| it.call == self.index && it.question == review.question && it.is_required);
            if let Some(rejected) = review.rejected_at().filter(|_| is_required) {
                self.nothing_runs_after(rejected, "a rejection")?;
            }
        }
        Ok(())
    }

    /// A store that forgets can lose what stopped the call, and someone can then approve it anew. And a primary
    /// that has been replaced does not learn of it.
    pub(super) fn nothing_runs_after(&self, stopped: Tick, cause: &str) -> Verdict {
        let is_approved_anew = |run: &Run| {
            let mut answers = self.record.answers.iter().filter(|it| it.call == self.index && it.asked_at > stopped);
            let mut reviews = self.reviews.iter().filter(|it| !self.has_quorum(it, stopped));
            // A client's consent to open a page starts a round, and is no answer.
            let mut events = self.record.events.iter().filter(|(call, ..)| *call == Some(self.index));
            self.doubts_approved() > 0
                || events.any(|(_, tick, event)| event.starts_with("Asked") && (stopped..run.began).contains(tick))
                || answers.any(|answer| answer.won_at.is_some_and(|won| won < run.began))
                || reviews.any(|review| self.has_quorum(review, run.began))
        };
        let may_go_on = |run: &&Run| self.is_split() || (self.has_failed_over && is_approved_anew(run));
        let mut later = self.record.runs.iter().filter(|run| run.call == self.index && run.began > stopped);
        later.find(|run| !may_go_on(run)).map_or(Ok(()), |run| Err(format!("a round ran code after {cause}: {run:?}")))
    }

    /// A deadline is set after code has come to the question, by a reading of the store's clock that is as old as a
    /// reply.
    fn no_review_expires_early(&self) -> Verdict {
        for review in self.reviews.iter().filter(|_| !self.has_clock_jumped) {
            let is_of_it =
                |it: &&Reading| (it.call, &it.question, it.fact) == (self.index, &review.question, review.fact);
            let soonest = self.record.readings.iter().find(is_of_it).map(|first| first.at + REVIEW_TTL - LONGEST_REPLY);
            let late = review.ballots.iter().filter(|ballot| ballot.fate == Fate::Closed(ReviewState::Expired));
            if let Some(at) = late.map(|ballot| ballot.answered_at).find(|at| *at < soonest) {
                return Err(format!("{:?} had expired at {at:?}, before {soonest:?}", review.message));
            }
        }
        Ok(())
    }
}
