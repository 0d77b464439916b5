//! Finding the reviews that one person may vote on.

use std::{cmp::Reverse, collections::BTreeSet, fmt, sync::Arc};

use futures::future::try_join_all;
use mrtr_store::StoreError;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;

use super::{
    AT_ONCE, MOST_LOOKS, PAGE, Page, Premises, Review, ReviewError, ReviewState,
    listing::tolerant,
    review::Docket,
    stored::{Stored, detached},
};
use crate::{
    limits::clean_reason,
    log::{
        Address, ReviewId,
        format::{Epoch, Pointer},
        review,
    },
    principal::Principal,
    storage::deadline,
};

/// How many closed reviews a replica remembers.
const REMEMBERED: usize = 200_000;

/// The inbox entries whose reviews are known to have closed, so that their calls are not read again while the entries
/// last. A store that loses writes can reopen a review, so each is remembered together with the epoch in which the
/// inbox was read.
pub struct ClosedReviews(Mutex<Option<Cache<EntryInEpoch, ()>>>);

type EntryInEpoch = (Pointer, Option<Epoch>);

impl ClosedReviews {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    fn contains(&self, entry: Pointer, epoch: Option<Epoch>) -> bool {
        self.0.lock().as_ref().is_some_and(|closed| closed.get(&(entry, epoch)).is_some())
    }

    fn insert(&self, entry: Pointer, epoch: Option<Epoch>) {
        self.0.lock().get_or_insert_with(|| Cache::new(REMEMBERED)).insert((entry, epoch), ());
    }
}

/// What one person may review; see [`Server::inbox`](crate::Server::inbox). Reading changes nothing.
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
    pub(crate) premises: Arc<dyn Premises>,
    pub(crate) visitor: Principal,
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("visitor", &self.visitor).finish_non_exhaustive()
    }
}

/// Where a page starts: in which of the visitor's groups, on which sheet, and before which of its entries.
#[derive(Clone, Copy)]
struct Cursor {
    group: usize,
    sheet: u64,
    before: usize,
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        let [group, sheet, before] = text.trim().split('-').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            group: group.parse().ok()?,
            sheet: u64::from_str_radix(sheet, 16).ok()?,
            before: before.parse().ok()?,
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:x}-{}", self.group, self.sheet, self.before)
    }
}

#[derive(Default)]
struct Gathered {
    reviews: Vec<Review>,
    looks: usize,
}

impl Inbox {
    /// Lists the open reviews that the visitor may vote on or has voted on, a group at a time and newest first. The
    /// time that it takes does not grow with the number of waiting calls. A review that has replaced another can appear
    /// on two pages.
    pub async fn list(&self, cursor: Option<&str>) -> Result<Page<Review>, ReviewError> {
        let invalid = || ReviewError::Invalid("that is not a cursor of an inbox".into());
        let cursor = cursor.map(|text| Cursor::parse(text).ok_or_else(invalid)).transpose()?;
        let groups: BTreeSet<_> = self.visitor.groups().collect();
        let (mut gathered, mut next) = (Gathered::default(), None);
        for (index, group) in groups.into_iter().enumerate().skip(cursor.map_or(0, |cursor| cursor.group)) {
            next = self.gather(index, group, cursor.filter(|cursor| cursor.group == index), &mut gathered).await?;
            if next.is_some() {
                break;
            }
        }
        gathered.reviews.sort_by_key(|review| Reverse(review.opened_at()));
        Ok(Page { items: gathered.reviews, next: next.map(|cursor| cursor.to_string()) })
    }

    /// Adds one group's reviews to the page. Returns a cursor if the page fills up before they are all read.
    async fn gather(
        &self,
        group: usize,
        name: &str,
        from: Option<Cursor>,
        gathered: &mut Gathered,
    ) -> Result<Option<Cursor>, StoreError> {
        let roster = self.premises.env().reviews.rosters.inbox(self.visitor.tenant(), name);
        let mut sheets = roster.sheets(deadline()).await?;
        from.into_iter().for_each(|cursor| sheets.skip_to(cursor.sheet));
        while let Some(mut sheet) = sheets.next(deadline()).await? {
            sheet.entries.truncate(from.filter(|cursor| cursor.sheet == sheet.id).map_or(usize::MAX, |it| it.before));
            while !sheet.entries.is_empty() {
                let room = PAGE.saturating_sub(gathered.reviews.len()).min(AT_ONCE);
                if room == 0 || gathered.looks >= MOST_LOOKS {
                    return Ok(Some(Cursor { group, sheet: sheet.id, before: sheet.entries.len() }));
                }
                let newest = sheet.entries.drain(sheet.entries.len().saturating_sub(room)..).rev();
                let unknown = newest.filter(|entry| !self.premises.closed_reviews().contains(*entry, sheets.epoch));
                let looks: Vec<_> = unknown.map(|entry| self.look_at(entry, sheets.epoch)).collect();
                gathered.looks += looks.len();
                for review in try_join_all(looks).await?.into_iter().flatten() {
                    if gathered.reviews.iter().all(|listed| listed.id() != review.id()) {
                        gathered.reviews.push(review);
                    }
                }
            }
        }
        Ok(None)
    }

    /// The review that an entry stands for, if it is open and the visitor's to vote on.
    async fn look_at(&self, entry: Pointer, epoch: Option<Epoch>) -> Result<Option<Review>, StoreError> {
        let Some(stored) = tolerant(Stored::read(&*self.premises, Address(entry.address))).await? else {
            return Ok(None);
        };
        let lapsed = stored.lapsed(&*self.premises).await?;
        let Some(docket) = Docket::of(&stored, &lapsed) else { return Ok(None) };
        // An entry is written before its review, which may be yet to come.
        let Some(review) = docket.reviews.get(entry.number) else { return Ok(None) };
        // The entry stands for the latest review of its question. A review that a doubt opens may have no entry of its
        // own yet, or may have got one after this sheet was read.
        let review = docket.reviews.latest_of(&review.question).expect("it has one of that question");
        if docket.state(review) != ReviewState::Open {
            self.premises.closed_reviews().insert(entry, epoch);
            return Ok(None);
        }
        Ok(self.check_right(&stored, review).is_ok().then(|| docket.show_alone(review)))
    }

    pub(super) fn check_right(&self, stored: &Stored, review: &review::Review) -> Result<(), ReviewError> {
        match stored.caller.as_ref().filter(|caller| caller.tenant == self.visitor.tenant) {
            Some(caller) if self.visitor.is_person(&caller.user) => Err(ReviewError::OwnCall),
            Some(_) if self.visitor.is_in_group(&review.terms.group) => Ok(()),
            _ => Err(ReviewError::Forbidden),
        }
    }

    /// One review, however it stands, for as long as its call is kept.
    pub async fn review(&self, id: &str) -> Result<Review, ReviewError> {
        let id = ReviewId::parse(id).ok_or(ReviewError::Unknown)?;
        let stored = Stored::read(&*self.premises, id.address).await?.ok_or(ReviewError::Unknown)?;
        let lapsed = stored.lapsed(&*self.premises).await?;
        let docket = Docket::of(&stored, &lapsed).ok_or(ReviewError::Unknown)?;
        let review = docket.reviews.get(id.number).ok_or(ReviewError::Unknown)?;
        self.check_right(&stored, review)?;
        Ok(docket.show_alone(review))
    }

    /// Votes yes, and returns the review as it stands after the vote. The vote goes through even if this future is
    /// dropped.
    pub async fn approve(&self, id: &str) -> Result<Review, ReviewError> {
        self.vote(id, None).await
    }

    /// Votes no, which is final. The model reads the reason, quoted. It may be empty, and can have up to 2,000
    /// characters.
    pub async fn reject(&self, id: &str, reason: &str) -> Result<Review, ReviewError> {
        let reason = clean_reason(reason).map_err(|excess| ReviewError::Invalid(format!("the reason {excess}")))?;
        self.vote(id, Some(reason)).await
    }

    async fn vote(&self, id: &str, rejection: Option<String>) -> Result<Review, ReviewError> {
        let (inbox, id) = (self.clone(), ReviewId::parse(id).ok_or(ReviewError::Unknown)?);
        detached(&*self.premises, async move { inbox.cast(id, rejection).await }).await?
    }
}
