//! A review as people see it.

use std::{borrow::Cow, sync::Arc, time::SystemTime};

use serde_json::Value;

use super::{named, stored::Stored};
use crate::{
    log::{
        ReviewId,
        format::{self, Epoch},
        review::{self, Decision, Reviews},
    },
    principal::Principal,
    timing::system_time,
};

/// A confirmation that was put to reviewers, as it stood when it was read. It holds no handle and no task's id.
///
/// Its message and arguments can hold a model's text. Escape them, and show what is
/// [invisible](crate::is_invisible).
#[derive(Clone, Debug)]
pub struct Review {
    id: String,
    call_id: String,
    tool: String,
    caller: Principal,
    arguments: Arc<Value>,
    message: String,
    question_len: usize,
    group: String,
    quorum: u32,
    votes: Vec<Vote>,
    state: ReviewState,
    replaced_by: Option<String>,
    opened_at: SystemTime,
    expires_at: SystemTime,
}

/// How a [`Review`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReviewState {
    /// It takes votes.
    Open,
    /// It has its quorum.
    Approved,
    /// A reviewer said no.
    Rejected,
    /// It had no quorum in time, or its approval was left unused for as long again.
    Expired,
    /// Its approvals are void, and [another](Review::replaced_by) has opened in its place.
    Replaced,
    /// Its call has ended, or no longer asks this.
    Withdrawn,
}

named!(ReviewState {
    Open: "open",
    Approved: "approved",
    Rejected: "rejected",
    Expired: "expired",
    Replaced: "replaced",
    Withdrawn: "withdrawn",
});

/// One reviewer's yes or no.
#[derive(Clone, Debug)]
pub struct Vote(format::Vote);

impl Vote {
    /// Who voted.
    pub fn user(&self) -> &str {
        &self.0.user
    }

    /// Whether it is a yes.
    pub fn is_approval(&self) -> bool {
        self.0.rejection.is_none()
    }

    /// The reason for a no, if one was given.
    pub fn reason(&self) -> Option<&str> {
        self.0.rejection.as_deref().filter(|reason| !reason.is_empty())
    }

    /// When, by the clock of the replica that took it.
    pub fn at(&self) -> SystemTime {
        system_time(self.0.unix_ms)
    }
}

impl Review {
    /// Its id, which can stand in a URL as it is, and gives nobody a right.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The id of its call, as an [operator](super::Operator::call) knows it.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Who asks, without scopes or groups.
    pub fn caller(&self) -> &Principal {
        &self.caller
    }

    /// The exact arguments that the tool will get, with [secrets](crate::Tool::secret_argument) masked.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// The question's text, and then any note.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The question's text alone.
    pub fn question(&self) -> &str {
        &self.message[..self.question_len]
    }

    /// What mrtr has to add: that things have changed, or that the tool may already have run.
    pub fn note(&self) -> Option<&str> {
        Some(self.message[self.question_len..].trim_start()).filter(|note| !note.is_empty())
    }

    /// The group that reviews it.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// How many must approve.
    pub fn quorum(&self) -> u32 {
        self.quorum
    }

    /// The votes so far, oldest first.
    pub fn votes(&self) -> &[Vote] {
        &self.votes
    }

    /// How it stands.
    pub fn state(&self) -> ReviewState {
        self.state
    }

    /// The id of the newest review in its place.
    pub fn replaced_by(&self) -> Option<&str> {
        self.replaced_by.as_deref()
    }

    /// When it opened, by the clock of the replica that opened it.
    pub fn opened_at(&self) -> SystemTime {
        self.opened_at
    }

    /// About when it stops taking votes. The store's clock decides.
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at
    }
}

/// A call's reviews, as reviewers are shown them.
pub(super) struct Docket<'a> {
    stored: &'a Stored,
    lapsed: &'a [u64],
    pub reviews: Cow<'a, Reviews>,
    /// Present if the call is in a doubt that nobody has recorded yet. `reviews` then shows the reviews that the doubt
    /// will open in this epoch. That way nobody votes on a review that is about to be void, and reading still writes
    /// nothing.
    pub unraised_doubt: Option<Epoch>,
}

impl<'a> Docket<'a> {
    /// `None` unless the call is a task.
    pub fn of(stored: &'a Stored, lapsed: &'a [u64]) -> Option<Self> {
        let (log, task) = (&stored.log, stored.log.task.as_ref()?);
        let goes_on = !task.is_cancelled && lapsed.is_empty() && task.reviews.new_refusals().next().is_none();
        let awaits_reviews = log.open().iter().any(|question| question.review().is_some());
        let unraised_doubt = log.read_in.filter(|_| log.is_in_doubt() && awaits_reviews && goes_on);
        let reviews =
            unraised_doubt.map_or(Cow::Borrowed(&task.reviews), |epoch| Cow::Owned(task.reviews.after_doubt(epoch)));
        Some(Self { stored, lapsed, reviews, unraised_doubt })
    }

    fn successor(&self, review: &review::Review) -> Option<u64> {
        let latest = self.reviews.latest_of(&review.question)?.terms.number;
        (latest != review.terms.number).then_some(latest)
    }

    pub fn state(&self, review: &review::Review) -> ReviewState {
        let log = &self.stored.log;
        let has_lapsed = |review: &review::Review| self.lapsed.contains(&review.terms.number);
        let is_doomed = self
            .reviews
            .new_refusals()
            .chain(self.reviews.live().filter(|other| has_lapsed(other)))
            .any(|other| other.required);
        let is_stopped = log.is_done() || is_doomed || log.task.as_ref().is_some_and(|task| task.is_cancelled);
        match review.decision {
            Decision::Rejected => ReviewState::Rejected,
            Decision::Expired => ReviewState::Expired,
            _ if self.successor(review).is_some() => ReviewState::Replaced,
            _ if has_lapsed(review) => ReviewState::Expired,
            _ if review.is_void => ReviewState::Withdrawn,
            Decision::Approved(_) => ReviewState::Approved,
            Decision::Open if is_stopped || !review.is_awaited => ReviewState::Withdrawn,
            Decision::Open => ReviewState::Open,
        }
    }

    /// The public view of a review, given its call's `arguments`.
    pub fn show(&self, review: &review::Review, arguments: Arc<Value>) -> Review {
        let (stored, terms, state) = (self.stored, &review.terms, self.state(review));
        let id = |number| ReviewId { address: stored.address, number }.to_string();
        Review {
            id: id(terms.number),
            call_id: stored.address.to_string(),
            tool: stored.log.header.name.clone(),
            caller: stored.caller.clone().unwrap_or_else(|| Principal::new("")),
            arguments,
            message: terms.message(),
            question_len: terms.text.len(),
            group: terms.group.clone(),
            quorum: terms.quorum,
            votes: review.votes.iter().cloned().map(Vote).collect(),
            state,
            replaced_by: self.successor(review).filter(|_| state == ReviewState::Replaced).map(id),
            opened_at: system_time(terms.opened_unix_ms),
            expires_at: system_time(terms.opened_unix_ms) + terms.lasts(),
        }
    }

    pub fn show_alone(&self, review: &review::Review) -> Review {
        self.show(review, self.stored.arguments().unwrap_or_default().into())
    }
}
