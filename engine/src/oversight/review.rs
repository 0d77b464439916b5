//! A review as people see it.

use std::{sync::Arc, time::SystemTime};

use serde_json::Value;

use super::named;
use crate::{
    log::{
        ReviewId,
        format::{self, Owner},
        review::{self, Decision},
        state::Log,
    },
    machine::CallRecord,
    principal::Principal,
    secrets,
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
    groups: Vec<ReviewGroup>,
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
    /// It had no quorum in time, or its approval was left unused for too long.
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

/// A group whose approval a [`Review`] needs.
#[derive(Clone, Debug)]
pub struct ReviewGroup {
    name: String,
    quorum: u32,
    approvals: u32,
}

impl ReviewGroup {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many of its members must approve.
    pub fn quorum(&self) -> u32 {
        self.quorum
    }

    /// How many approvals count for it. That of someone who is in several groups moves to where it is needed.
    pub fn approvals(&self) -> u32 {
        self.approvals
    }
}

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

    /// When, by the store's clock.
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

    /// What mrtr has to add: for example that things have changed, or that the tool may already have run.
    pub fn note(&self) -> Option<&str> {
        Some(self.message[self.question_len..].trim_start()).filter(|note| !note.is_empty())
    }

    /// The groups that review it, of which there is at least one.
    pub fn groups(&self) -> &[ReviewGroup] {
        &self.groups
    }

    /// The name of its first group.
    pub fn group(&self) -> &str {
        &self.groups[0].name
    }

    /// How many must approve, in all its groups together.
    pub fn quorum(&self) -> u32 {
        self.groups.iter().map(ReviewGroup::quorum).fold(0, u32::saturating_add)
    }

    /// The votes so far, oldest first. Someone who has approved and then rejected has two.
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

    /// When it opened, by the store's clock.
    pub fn opened_at(&self) -> SystemTime {
        self.opened_at
    }

    /// When it stops taking votes.
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at
    }
}

/// A task's whole arguments, with secrets masked, if its log is still there.
pub(super) fn arguments_of(call: &CallRecord) -> Option<Value> {
    // Only a task records where its secrets are.
    let log = call.log.as_ref().filter(|log| log.task.is_some())?;
    Some(secrets::masked(log.arguments.as_ref()?, log.secrets.as_deref()))
}

fn successor(log: &Log, review: &review::Review) -> Option<u64> {
    let latest = log.reviews().latest_of(&review.question)?.terms.number;
    (latest != review.terms.number).then_some(latest)
}

pub(super) fn state_of(log: &Log, review: &review::Review) -> ReviewState {
    match review.decision {
        Decision::Rejected => ReviewState::Rejected,
        Decision::Expired => ReviewState::Expired,
        _ if successor(log, review).is_some() => ReviewState::Replaced,
        _ if review.is_void => ReviewState::Withdrawn,
        Decision::Approved => ReviewState::Approved,
        Decision::Open if log.is_done() || !review.is_awaited => ReviewState::Withdrawn,
        Decision::Open => ReviewState::Open,
    }
}

impl Review {
    pub(super) fn add_note(&mut self, note: &str) {
        self.message.extend(["\n\n", note]);
    }

    /// The call's reviews that are `wanted`, oldest first.
    pub(super) fn all_of(call: &CallRecord, wanted: impl Fn(&Log, &review::Review) -> bool) -> Vec<Self> {
        let Some(log) = &call.log else { return Vec::new() };
        let arguments = std::cell::LazyCell::new(|| Arc::new(arguments_of(call).unwrap_or_default()));
        let id = |number| ReviewId { address: call.address, number }.to_string();
        let show = |review: &review::Review| {
            let (terms, state) = (&review.terms, state_of(log, review));
            Self {
                id: id(terms.number),
                call_id: call.address.to_string(),
                tool: log.header.name.clone(),
                caller: log.header.principal.as_ref().map_or_else(|| Principal::new(""), Owner::to_principal),
                arguments: arguments.clone(),
                message: terms.message(),
                question_len: terms.text.len(),
                groups: review
                    .groups()
                    .map(|(name, quorum, approvals)| ReviewGroup { name: name.clone(), quorum, approvals })
                    .collect(),
                votes: review.votes.iter().cloned().map(Vote).collect(),
                state,
                replaced_by: successor(log, review).filter(|_| state == ReviewState::Replaced).map(id),
                opened_at: system_time(terms.opened_unix_ms),
                expires_at: system_time(terms.closes_unix_ms()),
            }
        };
        log.reviews().all().iter().filter(|review| wanted(log, review)).map(show).collect()
    }
}
