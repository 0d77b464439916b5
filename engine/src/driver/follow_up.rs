//! Who is told of a write, once it is known to have landed: observers, receivers, pages and other replicas.

use super::{Actor, Driver, write::Sent};
use crate::{
    log::{
        ReviewId,
        format::{CallOutcome, Fate, Happened, Owner, Signal, Stage},
        review::{Decision, Review},
    },
    observe::{Action, EventKind, ReviewStage},
    report::CallReporter,
    subject::Terms,
};

impl Driver {
    pub(super) async fn follow_up(&mut self, sent: &Sent) {
        let has = |test: fn(&Happened) -> bool| sent.happened.iter().any(test);
        let starts_a_round = has(|it| matches!(it, Happened::RoundStarted | Happened::TakenOver));
        let answers_in_place = sent.is_awaited && has(|it| matches!(it, Happened::Answered { .. }));
        self.has_opened_a_round |= starts_a_round || answers_in_place || has(|it| *it == Happened::InDoubt);
        self.report(|reporter| sent.happened.iter().for_each(|happened| self.tell(reporter, sent, happened)));
        self.has_reported_end |= has(|it| matches!(it, Happened::Ended(_) | Happened::EndedLate(_)));

        self.deliver_posted(&sent.posted, &sent.leases);
        if self.summary().owes_undos() && has(|it| matches!(it, Happened::Ended(_) | Happened::UndosAsked)) {
            (self.env.start_undos)(self.for_nobody());
        }
        if !sent.closes_pages.is_empty() {
            Box::pin(self.env.pages.close_briefly(sent.closes_pages.clone())).await;
        }
        let is_running = self.summary().state.stage == Stage::Running;
        let is_by_operator = has(|it| matches!(it, Happened::Revoked { .. } | Happened::Settled { .. }));
        // Duplicates poll the card, since a message for each of their rounds would be a fifth round trip.
        let signal = match is_running {
            true if is_by_operator || has(|it| *it == Happened::Cancelled) => Signal::Cancel(self.key.to_string()),
            false if is_by_operator || (sent.was_task && !sent.happened.is_empty()) => {
                Signal::Wake(self.key.to_string())
            }
            _ if sent.is_awaited || (sent.was_task && has(|it| matches!(it, Happened::Asked { .. }))) => {
                Signal::Wake(self.key.to_string())
            }
            _ => return,
        };
        let hub = self.env.hub.clone();
        let sending = self.env.admission.spawn(async move { hub.send(signal).await });
        // A slow bus must not hold up a round's result.
        if !sent.is_by_runner {
            sending.await.ok();
        }
    }

    pub(super) fn report(&self, report: impl FnOnce(CallReporter<'_>)) {
        let (id, rule) = (self.call.id(), self.summary().rule.as_deref());
        let visitor = match &self.actor {
            Actor::Client(job) => return report(CallReporter { rule, ..job.reporter(Some(&id)) }),
            Actor::Visitor(visitor) => Some(visitor),
            Actor::Nobody => None,
        };
        let (terms, owner) = (Terms::of_stored(self.summary()), self.summary().owner.as_ref().map(Owner::to_principal));
        let (reporter, item, caller) = (&self.env.reporter, &terms.item, owner.as_ref());
        report(CallReporter { reporter, call: Some(&id), item, caller, visitor, arguments: None, rule });
    }

    fn tell(&self, reporter: CallReporter<'_>, sent: &Sent, happened: &Happened) {
        match happened {
            Happened::Asked { question, .. } => reporter.observe(EventKind::Asked { question }),
            Happened::Answered { question, fate } => {
                reporter.observe(EventKind::Answered { question, action: action_of(*fate) });
            }
            Happened::RoundStarted | Happened::TakenOver | Happened::InDoubt => self.tell_of_round(reporter, happened),
            Happened::Interrupted { .. } if sent.writer.is_some_and(|writer| !writer.is_interrupted) => {
                reporter.observe(EventKind::Interrupted)
            }
            Happened::BecameTask => reporter.observe(EventKind::BecameTask),
            Happened::ReviewOpened { number, .. } => self.tell_of_review(reporter, *number, ReviewStage::Opened),
            Happened::Voted { review, .. } => self.tell_of_review(reporter, *review, ReviewStage::Voted),
            Happened::ReviewExpired { review } => self.tell_of_review(reporter, *review, ReviewStage::Expired),
            Happened::UndoFinished { step, error } => {
                reporter.observe(EventKind::Undo { step, failed: error.is_some() })
            }
            Happened::UndosGivenUp => reporter.observe(EventKind::UndoGivenUp),
            Happened::Cancelled => reporter.observe(EventKind::TaskCancelled),
            Happened::Revoked { .. } => reporter.observe(EventKind::Revoked),
            Happened::Settled { .. } => reporter.observe(EventKind::Settled),
            Happened::Ended(outcome) | Happened::EndedLate(outcome)
                if !self.has_reported_end && *outcome != CallOutcome::Settled =>
            {
                reporter.observe_ending(*outcome)
            }
            _ => {}
        }
    }

    fn tell_of_round(&self, reporter: CallReporter<'_>, opening: &Happened) {
        match opening {
            Happened::InDoubt => return reporter.observe(EventKind::InDoubt),
            Happened::TakenOver => reporter.observe(EventKind::TakenOver),
            _ => {}
        }
        if self.summary().task().is_some() {
            reporter.observe(EventKind::TaskRoundStarted);
        }
    }

    fn tell_of_review(&self, reporter: CallReporter<'_>, number: u64, stage: ReviewStage) {
        let all = self.call.log.as_ref().map_or(&[][..], |log| log.reviews().all());
        let Some(at) = all.iter().position(|review| review.terms.number == number) else { return };
        let tell = |review: &Review, stage| {
            let id = ReviewId { address: self.call.address, number: review.terms.number }.to_string();
            reporter.observe(EventKind::Review { question: &review.question, review_id: &id, stage });
        };
        let (review, replaced) = (&all[at], all[..at].iter().rfind(|earlier| earlier.question == all[at].question));
        replaced.into_iter().filter(|_| stage == ReviewStage::Opened).for_each(|it| tell(it, ReviewStage::Replaced));
        tell(review, stage);
        match (stage, review.decision) {
            (ReviewStage::Voted, Decision::Approved) => tell(review, ReviewStage::Approved),
            (ReviewStage::Voted, Decision::Rejected) => tell(review, ReviewStage::Rejected),
            _ => {}
        }
    }
}

fn action_of(fate: Fate) -> Action {
    match fate {
        Fate::Accepted | Fate::Consented => Action::Accepted,
        Fate::Declined | Fate::Refused => Action::Declined,
        Fate::Cancelled => Action::Cancelled,
        Fate::TimedOut => Action::TimedOut,
        Fate::Failed => Action::Failed,
    }
}
