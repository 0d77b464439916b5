//! A vote: one conditional append to the call's own log, so that votes on any replicas can race.

use bytes::Bytes;
use mrtr_store::StoreError;

use super::{
    Inbox, Review, ReviewError, ReviewState,
    review::Docket,
    stored::{Stored, check_time, unreadable},
};
use crate::{
    call::reopen_reviews,
    log::{
        ReviewId,
        format::{self, CallEvent, Vote},
        review::{self, Decision},
    },
    observe::ReviewStage,
    storage::{Journal, deadline, is_written},
    timing::unix_ms,
};

impl Inbox {
    pub(super) async fn cast(&self, id: ReviewId, rejection: Option<String>) -> Result<Review, ReviewError> {
        let (premises, by) = (&*self.premises, deadline());
        loop {
            let mut stored = Stored::read(premises, id.address).await?.ok_or(ReviewError::Unknown)?;
            let lapsed = stored.lapsed(premises).await?;
            let docket = Docket::of(&stored, &lapsed).ok_or(ReviewError::Unknown)?;
            let review = docket.reviews.get(id.number).ok_or(ReviewError::Unknown)?;
            self.check_right(&stored, review)?;
            match docket.state(review) {
                ReviewState::Open if review.votes.iter().any(|vote| self.visitor.is_person(&vote.user)) => {
                    return Err(ReviewError::AlreadyVoted);
                }
                ReviewState::Open => check_time(by)?,
                closed => return Err(ReviewError::Closed(closed)),
            }
            if docket.unraised_doubt.is_some() {
                let witness = stored.witness(premises, &self.visitor);
                is_written(reopen_reviews(premises.env(), witness, id.address, &stored.log, Vec::new()).await)?;
                continue;
            }
            let vote = Vote { user: self.visitor.user.clone(), rejection: rejection.clone(), unix_ms: unix_ms() };
            if let Some(entry) = self.append(&stored, review, vote).await? {
                stored.log.extend([entry]).map_err(unreadable)?;
                return Ok(self.follow_up(&stored, id.number).await);
            }
        }
    }

    /// Returns the vote's entry, or `None` if the log has moved on.
    async fn append(&self, stored: &Stored, review: &review::Review, vote: Vote) -> Result<Option<Bytes>, StoreError> {
        let (env, address, terms) = (self.premises.env(), stored.address, &review.terms);
        let mut journal = Journal::after(&stored.log, env.logs.clone(), address.key());
        let approves = vote.rejection.is_none() && review.is_decided_by_one_more();
        if approves {
            env.reviews.set_deadline(address, journal.attempt, terms.lasts(), deadline()).await?;
        }
        let kept_for = stored.log.task.as_ref().expect("it has a review").kept_for();
        if stored.log.caller.is_some() && (approves || vote.rejection.is_some()) {
            let ttl = kept_for.max(stored.terms.longest_ttl());
            env.reviews.list_as_unattended(&stored.log.header.name, address, ttl, deadline()).await?;
        }
        let event = CallEvent::Voted { review: terms.number, vote };
        let entry = format::encode(journal.attempt, &event);
        journal.interject([event.into()]);
        Ok(is_written(journal.flush(kept_for, deadline()).await)?.then_some(entry))
    }

    /// Reports a recorded vote and acts on it. `stored` must already include the vote.
    async fn follow_up(&self, stored: &Stored, number: u64) -> Review {
        let docket = Docket::of(stored, &[]).expect("it has a review");
        let review = docket.reviews.get(number).expect("it has been voted on");
        let witness = stored.witness(&*self.premises, &self.visitor);
        witness.review(stored.address, review, ReviewStage::Voted);
        match review.decision {
            Decision::Approved(_) => witness.review(stored.address, review, ReviewStage::Approved),
            Decision::Rejected => witness.review(stored.address, review, ReviewStage::Rejected),
            Decision::Open | Decision::Expired => {}
        }
        // An unattended task is advanced before any waiter is woken. Otherwise a race would decide whether its round
        // runs with the stored credentials or with a waiter's.
        if stored.log.caller.is_some() && review.decision != Decision::Open {
            self.premises.clone().attend(stored.address).await;
        }
        stored.wake_waiters(&*self.premises).await;
        docket.show_alone(review)
    }
}
