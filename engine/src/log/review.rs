//! A task's reviews, as its votes and expiries leave them.
//!
//! ```text
//!  Open ──a quorum──▶ Approved ──a step starts──▶ final
//!   │  └─a rejection─▶ Rejected   │
//!   └────Expired──▶ Expired ◀─────┘
//! ```
//!
//! A review is never opened again. A later one of the same question, under a new number, replaces it.

use std::sync::Arc;

use super::format::{Answered, Epoch, Open, OpenKind, ReviewTerms, Unreadable, Vote};
use crate::{
    ask::{DOUBT, THE_CALLER},
    json::{Digest, Hasher},
};

/// Oldest first.
#[derive(Clone, Debug, Default)]
pub struct Reviews(Vec<Review>);

#[derive(Clone, Debug)]
pub struct Review {
    pub question: String,
    pub required: bool,
    pub fingerprint: Digest,
    pub terms: Arc<ReviewTerms>,
    pub votes: Vec<Vote>,
    /// For each group, the positions of the votes that count for it. No vote counts for two.
    seats: Vec<Vec<usize>>,
    pub decision: Decision,
    /// Whether it has been opened, or has expired, since the task's last round started.
    pub is_awaited: bool,
    /// Whether a step has started after the approval was handed over, so that the approval can no longer expire.
    pub is_final: bool,
    /// Whether a round has found its question changed, or a later review has replaced it.
    pub is_void: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Open,
    Approved,
    Rejected,
    Expired,
}

/// Derives a review's number from `origin`. The caller must hash something unique, so that no number is used twice.
pub fn number_of(origin: &mut Hasher) -> u64 {
    u64::from_le_bytes(*origin.finish().first_chunk().expect("a digest has 16 bytes"))
}

/// What reviewers are told of a call whose store may have forgotten.
pub fn doubt_note() -> String {
    format!("Note: this call {DOUBT} Going on may repeat what it did.")
}

/// Edits the reviews among questions that have yet to be stored.
pub fn edit_reviews(open: &mut [Open], edit: impl Fn(&mut ReviewTerms)) {
    for question in open {
        if let OpenKind::Review(terms) = &mut question.kind {
            edit(Arc::make_mut(terms));
        }
    }
}

/// The longest time that any review among these questions, or its approval, can wait. It is zero if there is none.
pub fn longest_review_ms(open: &[Open]) -> u64 {
    open.iter().filter_map(Open::review).map(|review| review.open_ms.max(review.lasts_ms)).max().unwrap_or_default()
}

impl Review {
    pub fn of(open: &Open) -> Option<Self> {
        Some(Self {
            question: open.name.clone(),
            required: open.required,
            fingerprint: open.fingerprint,
            terms: open.review()?.clone(),
            votes: Vec::new(),
            seats: vec![Vec::new(); open.review()?.groups.len()],
            decision: Decision::Open,
            is_awaited: true,
            is_final: false,
            is_void: false,
        })
    }

    /// Whether it is open, or holds an approval that the call could go on with.
    fn is_live(&self) -> bool {
        !self.is_void && (self.decision == Decision::Approved || (self.decision == Decision::Open && self.is_awaited))
    }

    /// The deadline that still applies: the one for voting while the review is open, and the one for using the approval
    /// after that.
    pub fn deadline_ms(&self) -> Option<u64> {
        match (self.decision, self.votes.last()) {
            _ if !self.is_live() || self.is_final => None,
            (Decision::Approved, Some(deciding)) => Some(deciding.unix_ms.saturating_add(self.terms.lasts_ms)),
            _ => Some(self.terms.closes_unix_ms()),
        }
    }

    /// Each group's name, its quorum, and how many approvals count for it.
    pub fn groups(&self) -> impl Iterator<Item = (&String, u32, u32)> {
        self.terms.groups.iter().zip(&self.seats).map(|((name, quorum), seats)| (name, *quorum, seats.len() as u32))
    }

    pub fn has_quorum(&self) -> bool {
        self.groups().all(|(_, quorum, approvals)| approvals >= quorum)
    }

    /// Each person has one vote, except that someone who has approved can still reject.
    pub fn takes_vote(&self, is_voter: impl Fn(&str) -> bool, rejects: bool) -> bool {
        self.decision == Decision::Open && (rejects || !self.votes.iter().any(|vote| is_voter(&vote.user)))
    }

    pub fn approvals(&self) -> usize {
        self.votes.iter().filter(|vote| !vote.rejects).count()
    }

    /// Whether this approval would be the last that is needed.
    pub fn is_approved_by(&self, vote: &Vote) -> bool {
        let mut after = self.clone();
        after.take(vote.clone());
        after.decision == Decision::Approved
    }

    fn take(&mut self, vote: Vote) {
        let rejects = vote.rejects;
        self.votes.push(vote);
        if rejects {
            self.decision = Decision::Rejected;
        } else if self.seat(self.votes.len() - 1, &mut vec![false; self.seats.len()]) && self.has_quorum() {
            self.decision = Decision::Approved;
        }
    }

    /// Finds an approval a place in one of its voter's groups, moving others to their other groups if that makes room.
    /// So the order of the votes does not matter. `tried` marks the groups that this search has been through.
    fn seat(&mut self, vote: usize, tried: &mut [bool]) -> bool {
        for group in self.votes[vote].groups.clone() {
            if tried.get_mut(group).is_none_or(|tried| std::mem::replace(tried, true)) {
                continue;
            }
            let taken = self.seats[group].len();
            if taken < self.terms.groups[group].1 as usize {
                self.seats[group].push(vote);
                return true;
            }
            if let Some(freed) = (0..taken).find(|place| self.seat(self.seats[group][*place], tried)) {
                self.seats[group][freed] = vote;
                return true;
            }
        }
        false
    }

    /// The review that replaces this one when the call is found in doubt in `epoch`. Epochs never repeat, so the new
    /// number is unique.
    ///
    /// The new review decides whether the call goes on at all. It is therefore `required`, even if the handler takes an
    /// `Outcome`.
    fn renewed(&self, epoch: Epoch) -> Open {
        let number = number_of(Hasher::new("renewed").part(self.terms.number.to_le_bytes()).part(epoch.to_le_bytes()));
        let mut terms = ReviewTerms { number, ..(*self.terms).clone() };
        if !terms.notes.contains(&doubt_note()) {
            terms.notes.push(doubt_note());
        }
        let (name, fingerprint) = (self.question.clone(), self.fingerprint);
        Open { name, kind: OpenKind::Review(terms.into()), required: true, fingerprint }
    }

    /// The answer that the decision gives to the review's question, or `None` while the review is open.
    pub fn answer(&self) -> Option<Answered> {
        let users = || self.votes.iter().map(|vote| vote.user.clone());
        Some(match self.decision {
            Decision::Open => return None,
            Decision::Approved => Answered::Approved {
                review: self.terms.number,
                approvers: users().collect(),
                taken_offer: self.terms.offer.clone().filter(|_| self.votes.iter().all(|vote| vote.remembers)),
            },
            Decision::Rejected => {
                Answered::Rejected { by: users().next_back()?, reason: self.votes.last()?.reason.clone() }
            }
            Decision::Expired => Answered::Expired { was_approved: self.has_quorum() },
        })
    }
}

impl Reviews {
    pub const NONE: Self = Self(Vec::new());

    pub fn all(&self) -> &[Review] {
        &self.0
    }

    pub fn get(&self, number: u64) -> Option<&Review> {
        self.0.iter().find(|review| review.terms.number == number)
    }

    pub fn latest_of(&self, question: &str) -> Option<&Review> {
        self.0.iter().rfind(|review| review.question == question)
    }

    pub fn live(&self) -> impl Iterator<Item = &Review> {
        self.0.iter().filter(|review| review.is_live())
    }

    pub fn waited_for(&self) -> impl Iterator<Item = &Review> {
        self.0.iter().filter(|review| review.is_awaited)
    }

    pub fn undecided(&self) -> impl Iterator<Item = &Review> {
        self.waited_for().filter(|review| review.decision == Decision::Open)
    }

    /// The rejected or expired reviews that no round has seen yet.
    pub fn new_refusals(&self) -> impl Iterator<Item = &Review> {
        self.waited_for().filter(|review| matches!(review.decision, Decision::Rejected | Decision::Expired))
    }

    /// The reviews that a doubt opens. If there are none, the doubt is the client's to answer.
    pub fn renewals(&self, epoch: Epoch) -> Vec<Open> {
        self.live().map(|review| review.renewed(epoch)).collect()
    }

    pub(super) fn open(&mut self, open: &[Open]) {
        for review in open.iter().filter_map(Review::of) {
            self.void(&review.question);
            self.0.push(review);
        }
    }

    pub(super) fn start_round(&mut self) {
        self.0.iter_mut().for_each(|review| review.is_awaited = false);
    }

    pub(super) fn void(&mut self, question: &str) {
        self.0.iter_mut().filter(|review| review.question == question).for_each(|review| review.is_void = true);
    }

    pub(super) fn make_final(&mut self, question: &str) {
        self.0.iter_mut().filter(|review| review.question == question).for_each(|review| review.is_final = true);
    }

    fn live_mut(&mut self, number: u64) -> Result<&mut Review, Unreadable> {
        self.0.iter_mut().find(|review| review.terms.number == number && review.is_live()).ok_or(Unreadable::Order)
    }

    /// Applies a vote. `caller` is the user who made the call, and who may vote only if the review is for them.
    pub(super) fn vote(&mut self, number: u64, vote: Vote, caller: &str) -> Result<&Review, Unreadable> {
        let review = self.live_mut(number)?;
        let rejects = vote.rejects;
        let is_for_caller = review.groups().any(|(name, ..)| name == THE_CALLER);
        if (vote.user == caller && !is_for_caller) || !review.takes_vote(|user| user == vote.user, rejects) {
            return Err(Unreadable::Order);
        }
        review.take(vote);
        Ok(review)
    }

    pub(super) fn expire(&mut self, number: u64) -> Result<&Review, Unreadable> {
        let review = self.live_mut(number)?;
        (review.decision, review.is_awaited) = (Decision::Expired, true);
        Ok(review)
    }
}
