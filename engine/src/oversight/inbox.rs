//! The reviews that one person may see and vote on.

use std::{collections::BTreeSet, fmt, sync::Arc};

use mrtr_store::{Hit, StoreError};

use super::{
    Approval, Count, Page, Review, ReviewError, ReviewFilter, ReviewState, Servers, catch_up, detached, filter::Scope,
    listing, review::summaries_of,
};
use crate::{
    ask::votes_for,
    call::waker::wake,
    driver::{Actor, Driver},
    limits::clean_reason,
    log::{
        Address, ReviewId,
        format::{Owner, ReviewSummary, Stage, Summary},
    },
    machine::{Ballot, Input, Labels, Then},
    principal::Principal,
    quote::quote,
    subject::Terms,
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
    pub(crate) servers: Servers,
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
        self.find(&ReviewFilter::default(), cursor).await
    }

    /// Lists the reviews of a filter, newest first. A page ends at 50 of them, or at about 8 MiB.
    pub async fn find(&self, filter: &ReviewFilter, cursor: Option<&str>) -> Result<Page<Review>, ReviewError> {
        let invalid = || ReviewError::Invalid("that is not a cursor of an inbox".into());
        let cursor = cursor.map(|text| listing::cursor_in(text).ok_or_else(invalid)).transpose()?;
        let env = self.servers.env();
        let bytes = |hit: &Hit| listing::log_bytes(env, hit);
        let look = |hit: &Hit| self.reviews_at(Address::in_key(hit.key()), filter);
        Ok(listing::list(env, &self.labels(filter.scope), &[], cursor, bytes, look).await?)
    }

    /// Counts the reviews of a filter, whatever it searches for.
    pub async fn count(&self, filter: &ReviewFilter) -> Result<Count, ReviewError> {
        let env = self.servers.env();
        let number = |hit: &Hit| {
            let Some(driver) = self.servers.of_hit(hit, Actor::Nobody) else { return 0 };
            summaries_of(&driver.call).iter().filter(|it| self.is_listed(driver.summary(), it, filter.scope)).count()
        };
        Ok(listing::count(env, &self.labels(filter.scope), number).await?)
    }

    fn labels(&self, scope: Scope) -> Vec<Arc<str>> {
        let tenant = self.visitor.tenant();
        let own = self.servers.env().is_proxy.then(|| Labels::group_of(self.visitor.user()));
        let groups = BTreeSet::from_iter(self.visitor.groups().chain(own.as_deref()));
        self.servers.labels(|labels| match scope {
            Scope::Open => groups.iter().map(|group| labels.inbox(tenant, group)).collect(),
            Scope::Decided => groups.iter().map(|group| labels.decided(tenant, group)).collect(),
            Scope::Own => vec![labels.requests(tenant, self.visitor.user())],
        })
    }

    fn is_listed(&self, call: &Summary, review: &ReviewSummary, scope: Scope) -> bool {
        match self.check_right(call, review) {
            Ok(()) if scope == Scope::Own => {
                call.owner.as_ref().is_some_and(|caller| self.visitor.is_person(&caller.user))
            }
            Ok(()) => scope == if review.state == ReviewState::Open { Scope::Open } else { Scope::Decided },
            Err(why) => scope == Scope::Own && matches!(why, ReviewError::OwnCall),
        }
    }

    /// A card has too little of the arguments for someone who is to approve them, so this reads the log.
    async fn reviews_at(&self, address: Option<Address>, filter: &ReviewFilter) -> Result<Vec<Review>, StoreError> {
        let Some(address) = address else { return Ok(Vec::new()) };
        let reading = async {
            let Some(driver) = self.servers.load(address, &self.visitor).await? else { return Ok(Vec::new()) };
            let driver = catch_up(driver).await?;
            let listed = self.shown(&driver, |review| self.is_listed(driver.summary(), review, filter.scope));
            Ok(listed.into_iter().rev().filter(|review| filter.matches(review)).collect())
        };
        // One call that cannot be read must not hide the others.
        reading.await.or_else(|error: StoreError| if error.is_worth_retrying() { Err(error) } else { Ok(Vec::new()) })
    }

    /// Whether the visitor may vote on the review.
    fn check_right(&self, call: &Summary, review: &ReviewSummary) -> Result<(), ReviewError> {
        match call.owner.as_ref().filter(|caller| caller.tenant == self.visitor.tenant) {
            Some(caller) if review.groups.iter().any(|(name, ..)| votes_for(&self.visitor, name, &caller.user)) => {
                Ok(())
            }
            Some(caller) if self.visitor.is_person(&caller.user) => Err(ReviewError::OwnCall),
            _ => Err(ReviewError::Forbidden),
        }
    }

    /// The call of a review that is the visitor's to vote on or, if they only look, is of their own call.
    async fn call_of(&self, id: ReviewId, only_looks: bool) -> Result<Driver, ReviewError> {
        let driver = self.servers.load(id.address, &self.visitor).await?.ok_or(ReviewError::Unknown)?;
        let review = summaries_of(&driver.call).into_iter().find(|review| review.number == id.number);
        match self.check_right(driver.summary(), &review.ok_or(ReviewError::Unknown)?) {
            Err(ReviewError::OwnCall) if only_looks => Ok(driver),
            right => right.map(|()| driver),
        }
    }

    /// One review of the visitor's groups or of their own call, however it stands, for as long as its call is in the
    /// [history](crate::ServerBuilder::history_ttl).
    pub async fn review(&self, id: &str) -> Result<Review, ReviewError> {
        let id = ReviewId::parse(id).ok_or(ReviewError::Unknown)?;
        self.show(&catch_up(self.call_of(id, true).await?).await?, id)
    }

    /// Votes yes, and returns the review as it stands after the vote. The vote goes through even if this future is
    /// dropped.
    pub async fn approve(&self, id: &str) -> Result<Review, ReviewError> {
        self.approve_with(id, Approval::default()).await
    }

    /// Votes yes, with a comment or on a condition.
    pub async fn approve_with(&self, id: &str, approval: Approval) -> Result<Review, ReviewError> {
        self.vote(id, approval.0).await
    }

    /// Votes no, which is final. Until the review is decided, so can someone who has approved it. The model reads the
    /// reason, quoted. It may be empty, and can have up to 2,000 characters.
    pub async fn reject(&self, id: &str, reason: &str) -> Result<Review, ReviewError> {
        self.vote(id, Ballot { rejects: true, reason: reason.into(), ..Ballot::default() }).await
    }

    async fn vote(&self, id: &str, mut ballot: Ballot) -> Result<Review, ReviewError> {
        ballot.reason =
            clean_reason(&ballot.reason).map_err(|excess| ReviewError::Invalid(format!("the reason {excess}")))?;
        let (inbox, id) = (self.clone(), ReviewId::parse(id).ok_or(ReviewError::Unknown)?);
        detached(self.servers.env(), async move { inbox.cast(id, ballot).await }).await?
    }

    async fn cast(&self, id: ReviewId, ballot: Ballot) -> Result<Review, ReviewError> {
        let mut driver = self.call_of(id, false).await?;
        let vote = Input::Vote { review: id.number, voter: &self.visitor, ballot: &ballot };
        let then = driver.apply(vote).await.map_err(StoreError::from)?;
        let review = self.show(&driver, id)?;
        match (then, review.state()) {
            (Then::Done, ReviewState::Open) => {}
            // The waker would end a rejected call, or start an unattended one, a moment later.
            (Then::Done, _) => {
                driver.actor = Actor::Nobody;
                wake(self.servers.of(&driver), driver).await;
            }
            (Then::Outdated, _) => return Err(ReviewError::Outdated),
            (_, ReviewState::Open) => return Err(ReviewError::AlreadyVoted),
            (_, closed) => return Err(ReviewError::Closed(closed)),
        }
        Ok(review)
    }

    fn show(&self, driver: &Driver, id: ReviewId) -> Result<Review, ReviewError> {
        self.shown(driver, |review| review.number == id.number).pop().ok_or(ReviewError::Unknown)
    }

    /// A vote is taken whatever this replica can run, since another may have the call's revision.
    fn shown(&self, driver: &Driver, wanted: impl Fn(&ReviewSummary) -> bool) -> Vec<Review> {
        let (mut reviews, call) = (Review::all_of(driver, wanted), driver.summary());
        let block = driver
            .env
            .blocks
            .against(call.owner.as_ref().map(Owner::to_principal).as_ref(), &Terms::of_stored(call).item);
        let notes = [
            self.servers.of(driver).has_only_other_revisions(call).then(|| OTHER_REVISION.into()),
            block.map(|block| {
                format!(
                    "Note: an operator has blocked this caller or this tool, with the reason {}. Until that is lifted, \
                         an approval will run nothing.",
                    quote(&block.reason)
                )
            }),
        ];
        for note in notes.iter().flatten().filter(|_| call.state.stage == Stage::Waiting) {
            reviews.iter_mut().for_each(|review| review.add_note(note));
        }
        reviews
    }
}
