//! A review as people see it.

use std::{
    cell::LazyCell,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::Value;

use super::{Call, ReviewState, Vote, named};
use crate::{
    ask::without_arguments,
    driver::Driver,
    log::{
        ReviewId,
        format::{self, Happened, ReviewSummary, Summary},
    },
    machine::CallRecord,
    principal::Principal,
    secrets,
    subject::may_it_run,
    timing::system_time,
};

/// A confirmation that was put to reviewers, as it stood when it was read. It holds no handle and no task's id.
///
/// Its message and arguments can hold a model's text. Escape them, and show what is
/// [invisible](crate::is_invisible).
#[derive(Clone, Debug)]
pub struct Review {
    id: String,
    call: Call,
    caller: Principal,
    arguments: Arc<Value>,
    message: String,
    question_len: usize,
    groups: Vec<ReviewGroup>,
    votes: Vec<Vote>,
    state: ReviewState,
    is_whole: bool,
    is_taken_up: bool,
    offer: Option<(String, u64)>,
    replaced_by: Option<String>,
    opened_at: SystemTime,
    expires_at: SystemTime,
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

impl Review {
    /// Its id, which can stand in a URL as it is, and gives nobody a right.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The id of its call, as an [operator](super::Operator::call) knows it.
    pub fn call_id(&self) -> &str {
        self.call.id()
    }

    /// Its call, which says what has come of it.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Whether a round of its call has started since it opened. Until then, nothing that it approves has run.
    pub fn is_taken_up(&self) -> bool {
        self.is_taken_up
    }

    /// Whether it is as its reviewers saw it. Once its call's result is no longer kept, long texts and arguments are
    /// cut.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The key and the time of its [offer](crate::Elicit::offer_to_remember) not to ask again.
    #[doc(hidden)]
    pub fn offer(&self) -> Option<(&str, Duration)> {
        self.offer.as_ref().map(|(key, time_ms)| (key.as_str(), Duration::from_millis(*time_ms)))
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        self.call.tool()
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

    /// The question, for showing beside the [arguments](Self::arguments). A [guard's](crate::ToolCall::question) lists
    /// those, and this leaves out each that reads the same there.
    pub fn question_without_arguments(&self) -> String {
        without_arguments(self.question(), &may_it_run(self.tool()), &Value::clone(&self.arguments).into())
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

/// The call's reviews, oldest first.
pub(super) fn summaries_of(call: &CallRecord) -> Vec<ReviewSummary> {
    match &call.log {
        Some(log) => log.reviews().all().iter().map(|review| log.summary_of(review)).collect(),
        None => call.summary.task().map(|task| task.reviews.clone()).unwrap_or_default(),
    }
}

/// A review's text and votes, as far as its call's history has them.
fn from_history(call: &Summary, number: u64) -> (String, Vec<Vote>) {
    let (mut message, mut votes) = (String::new(), Vec::new());
    for (after_ms, happened) in &call.history.0 {
        match happened {
            Happened::ReviewOpened { number: own, text, .. } if *own == number => message.clone_from(text),
            Happened::Voted { review, user, rejects, reason } if *review == number => {
                votes.push(Vote::new(user, *rejects, reason, call.created_us / 1000 + after_ms));
            }
            _ => {}
        }
    }
    (message, votes)
}

impl Review {
    pub(super) fn add_note(&mut self, note: &str) {
        self.message.extend(["\n\n", note]);
    }

    /// The call's reviews that are `wanted`, oldest first.
    pub(super) fn all_of(driver: &Driver, wanted: impl Fn(&ReviewSummary) -> bool) -> Vec<Self> {
        let (record, call) = (&*driver.call, Call::of(driver));
        let arguments = LazyCell::new(|| Arc::new(arguments_of(record).unwrap_or_else(|| call.arguments().clone())));
        let show = |summary: ReviewSummary| {
            let logged = record.log.as_ref().and_then(|log| log.reviews().get(summary.number));
            let vote = |it: &format::Vote| Vote::new(&it.user, it.rejects, &it.reason, it.unix_ms);
            let (message, votes) = match logged {
                Some(review) => (review.terms.message(), review.votes.iter().map(vote).collect()),
                None => from_history(&record.summary, summary.number),
            };
            let id = |number| ReviewId { address: record.address, number }.to_string();
            let group = |(name, quorum, approvals)| ReviewGroup { name, quorum, approvals };
            Self {
                id: id(summary.number),
                call: call.clone(),
                caller: call.caller().cloned().unwrap_or_else(|| Principal::new("")),
                arguments: arguments.clone(),
                question_len: logged.map_or(message.len(), |review| review.terms.text.len()),
                message,
                groups: summary.groups.into_iter().map(group).collect(),
                votes,
                state: summary.state,
                is_whole: logged.is_some(),
                is_taken_up: logged.is_none_or(|review| !review.is_awaited),
                offer: logged.and_then(|review| review.terms.offer.clone()),
                replaced_by: summary.replaced_by.map(id),
                opened_at: system_time(summary.opened_ms),
                expires_at: system_time(summary.closes_ms),
            }
        };
        summaries_of(record).into_iter().filter(wanted).map(show).collect()
    }
}
