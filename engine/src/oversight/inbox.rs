//! The reviews that one person may see and vote on.

use std::{collections::BTreeSet, fmt, sync::Arc};

use mrtr_store::StoreError;

use super::{Page, Review, ReviewError, ReviewState, catch_up, detached, listing, load, review::state_of};
use crate::{
    call::waker::{Toolbox, wake},
    driver::{Actor, Driver},
    limits::clean_reason,
    log::{Address, ReviewId, review, state::Log},
    machine::{Input, Then},
    principal::Principal,
};

const OTHER_REVISION: &str = "Note: this call is of a revision of its tool that this replica does not have. Unless \
                              another has it, an approval will run nothing.";

/// What one person may review; see [`Server::inbox`](crate::Server::inbox). Reading casts no vote and runs no call.
///
/// ```
/// # use mrtr::{Principal, Server, oversight::ReviewError};
/// async fn approve_small_refunds(server: &Server, bea: &Principal) -> Result<(), ReviewError> {
///     let inbox = server.inbox(bea);
///     for review in inbox.list(None).await?.items() {
///         if review.arguments()["cents"].as_u64().is_some_and(|cents| cents < 100_000) {
///             inbox.approve(review.id()).await?;
///         }
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Inbox {
    pub(crate) server: Arc<dyn Toolbox>,
    pub(crate) visitor: Principal,
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("visitor", &self.visitor).finish_non_exhaustive()
    }
}

impl Inbox {
    /// Lists the open reviews that the visitor may vote on or has voted on, newest first. The time that it takes does
    /// not grow with the number of waiting calls.
    pub async fn list(&self, cursor: Option<&str>) -> Result<Page<Review>, ReviewError> {
        let invalid = || ReviewError::Invalid("that is not a cursor of an inbox".into());
        let cursor = cursor.map(|text| listing::cursor_in(text).ok_or_else(invalid)).transpose()?;
        let (env, groups) = (self.server.env(), BTreeSet::from_iter(self.visitor.groups()));
        let labels: Vec<_> = groups.into_iter().map(|group| env.labels.inbox(self.visitor.tenant(), group)).collect();
        Ok(listing::list(env, &labels, &[], cursor, |hit| self.open_reviews(Address::in_key(hit.key()))).await?)
    }

    /// A card has too little of the arguments for someone who is to approve them, so this reads the log.
    async fn open_reviews(&self, address: Option<Address>) -> Result<Vec<Review>, StoreError> {
        let Some(address) = address else { return Ok(Vec::new()) };
        let reading = async {
            let Some(driver) = load(self.server.env(), address, &self.visitor).await? else { return Ok(Vec::new()) };
            let is_open =
                |log: &Log, it: &_| state_of(log, it) == ReviewState::Open && self.check_right(log, it).is_ok();
            Ok(self.shown(&catch_up(driver).await?, is_open))
        };
        // One call that cannot be read must not hide the others.
        reading.await.or_else(|error: StoreError| if error.is_worth_retrying() { Err(error) } else { Ok(Vec::new()) })
    }

    fn check_right(&self, log: &Log, review: &review::Review) -> Result<(), ReviewError> {
        match log.header.principal.as_ref().filter(|caller| caller.tenant == self.visitor.tenant) {
            Some(caller) if self.visitor.is_person(&caller.user) => Err(ReviewError::OwnCall),
            Some(_) if review.groups().any(|(name, ..)| self.visitor.is_in_group(name)) => Ok(()),
            _ => Err(ReviewError::Forbidden),
        }
    }

    /// The call of a review that is the visitor's to vote on.
    async fn call_of(&self, id: ReviewId) -> Result<Driver, ReviewError> {
        let driver = load(self.server.env(), id.address, &self.visitor).await?.ok_or(ReviewError::Unknown)?;
        let log = driver.call.log.as_ref().ok_or(ReviewError::Unknown)?;
        self.check_right(log, log.reviews().get(id.number).ok_or(ReviewError::Unknown)?)?;
        Ok(driver)
    }

    /// One review, however it stands, for as long as its call's result is kept.
    pub async fn review(&self, id: &str) -> Result<Review, ReviewError> {
        let id = ReviewId::parse(id).ok_or(ReviewError::Unknown)?;
        self.show(&catch_up(self.call_of(id).await?).await?, id)
    }

    /// Votes yes, and returns the review as it stands after the vote. The vote goes through even if this future is
    /// dropped.
    pub async fn approve(&self, id: &str) -> Result<Review, ReviewError> {
        self.vote(id, None).await
    }

    /// Votes no, which is final. Until the review is decided, so can someone who has approved it. The model reads the
    /// reason, quoted. It may be empty, and can have up to 2,000 characters.
    pub async fn reject(&self, id: &str, reason: &str) -> Result<Review, ReviewError> {
        let reason = clean_reason(reason).map_err(|excess| ReviewError::Invalid(format!("the reason {excess}")))?;
        self.vote(id, Some(reason)).await
    }

    async fn vote(&self, id: &str, rejection: Option<String>) -> Result<Review, ReviewError> {
        let (inbox, id) = (self.clone(), ReviewId::parse(id).ok_or(ReviewError::Unknown)?);
        detached(self.server.env(), async move { inbox.cast(id, rejection).await }).await?
    }

    async fn cast(&self, id: ReviewId, rejection: Option<String>) -> Result<Review, ReviewError> {
        let mut driver = self.call_of(id).await?;
        let vote = Input::Vote { review: id.number, voter: &self.visitor, rejection: rejection.as_deref() };
        let then = driver.apply(vote).await.map_err(StoreError::from)?;
        let review = self.show(&driver, id)?;
        match (then, review.state()) {
            (Then::Done, ReviewState::Open) => {}
            // The waker would end a rejected call, or start an unattended one, a moment later.
            (Then::Done, _) => {
                driver.actor = Actor::Nobody;
                wake(&self.server, driver).await;
            }
            (_, ReviewState::Open) => return Err(ReviewError::AlreadyVoted),
            (_, closed) => return Err(ReviewError::Closed(closed)),
        }
        Ok(review)
    }

    fn show(&self, driver: &Driver, id: ReviewId) -> Result<Review, ReviewError> {
        self.shown(driver, |_, review| review.terms.number == id.number).pop().ok_or(ReviewError::Unknown)
    }

    /// A vote is taken whatever this replica can run, since another may have the call's revision.
    fn shown(&self, driver: &Driver, wanted: impl Fn(&Log, &review::Review) -> bool) -> Vec<Review> {
        let mut reviews = Review::all_of(&driver.call, wanted);
        if !driver.summary().is_done() && self.server.has_only_other_revisions(driver.summary()) {
            reviews.iter_mut().for_each(|review| review.add_note(OTHER_REVISION));
        }
        reviews
    }
}
