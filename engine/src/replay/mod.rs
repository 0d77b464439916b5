//! Every rule of replay, with no lock, await, store or clock.
//!
//! Each round runs the handler from the top. As it reaches a step, a memo or a question, a [`Replay`]
//! says what to do, and gathers the entries that the log needs for the next round to agree.
//!
//! | File | Rules |
//! |---|---|
//! | This one | Names, what a starting step makes final, and how a round comes to its end |
//! | `memory.rs` | What earlier rounds leave, and what falls with an answer |
//! | `steps.rs` | When a step or memo runs |
//! | `answers.rs` | When an answer counts, and when its question is asked again |
//! | `changes.rs` | What is said of a question that has changed, and when that reopens a final approval |
//! | `warning.rs` | Which question warns of a repeat |
//! | `in_place.rs` | A question that is asked without suspending |
//! | `reviews.rs` | When a review opens, and what its reviewers are told |
//! | `waits.rs` | When a sleep or an event suspends its round |
//! | `receipts.rs` | What comes between an answer's counting and its being handed over |

mod answers;
mod asking;
mod changes;
mod in_place;
mod memory;
mod receipts;
mod reviews;
mod steps;
#[cfg(test)]
mod tests;
mod waits;
mod warning;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;

use self::{asking::OpenQuestion, memory::Run};
pub use self::{
    asking::{Asker, Asking, OpenPage, Suspension},
    in_place::InPlaceQuestion,
    memory::Memory,
    receipts::{Basis, Finding, Receipt, Refused, Standing},
    steps::{Finished, Start, Work},
};
use crate::{
    ending::{Cause, Ran},
    json::{self, Hasher},
    limits::Limits,
    log::{
        self,
        format::{Attempt, CallEvent, Caller, Entry, Wait},
    },
    principal::Principal,
    protocol::{Capability, ProtocolVersion},
    subject::Subject,
};

/// What can be put to the client of this round.
#[derive(Clone, Debug)]
pub struct Client {
    pub version: ProtocolVersion,
    pub capabilities: Vec<Capability>,
    /// Whether URL questions are allowed: the call has a principal, or the server allows anonymous completion.
    pub may_open_pages: bool,
    pub has_principal: bool,
    /// What a proxy declares for it, which is more than its `capabilities`.
    pub relayed: Option<Arc<str>>,
}

impl Client {
    /// What must be stored of this client and its principal, so that an unattended task's rounds can run without a
    /// request.
    pub fn as_caller(&self, principal: Option<&Principal>) -> Caller {
        let capabilities =
            self.relayed.as_deref().map_or_else(|| json::text(&Capability::declare(&self.capabilities)), Into::into);
        Caller {
            scopes: principal.into_iter().flat_map(Principal::scopes).map(Into::into).collect(),
            groups: principal.into_iter().flat_map(Principal::groups).map(Into::into).collect(),
            version: self.version.as_str().into(),
            capabilities,
        }
    }
}

/// What is fixed for one round.
pub struct Setting {
    pub subject: Arc<Subject>,
    pub limits: Limits,
    pub client: Client,
    pub seed: [u8; 16],
    pub attempt: Attempt,
    /// Whether each step is written as it starts and finishes, and not only with the round's reply.
    pub writes_as_it_goes: bool,
    /// Whether the server has an audit sink.
    pub is_audited: bool,
}

pub struct Replay {
    setting: Setting,
    memory: Memory,
    phase: Phase,
    /// Whether the round suspends even with no question open.
    is_pausing: bool,
    /// Whether the handler has said that it cannot tell what it did.
    is_outcome_unknown: bool,
    names: BTreeSet<String>,
    /// How often each resource has been read in this round, keyed by a digest of the reader and the URI.
    reads: BTreeMap<String, u32>,
    /// For each answer and memo that has been handed over, the entry that would make it final.
    handed_over: Vec<Entry>,
    /// The run in which the newest of the resolvers' answers came.
    resolved_in: Run,
    /// Runs whose memos are outdated from this point in the handler onwards, because they may have used an answer that
    /// was dropped later.
    outdated_from_here: Vec<Range<Run>>,
    open: Vec<OpenQuestion>,
    /// The sleeps and events that the handler is waiting for.
    waits: Vec<Wait>,
    findings: Vec<Finding>,
    /// Steps that have started, and whose start has no entry yet.
    unrecorded_starts: BTreeSet<String>,
    unwritten: Vec<Bytes>,
    /// `entries` counts what this round has recorded, and `log_bytes` is the size of the whole log including that.
    entries: u64,
    log_bytes: usize,
}

enum Phase {
    Live,
    /// Nothing new starts, and the round suspends whatever the handler does.
    Suspending,
    /// Nothing new starts, and the call ends this way whatever the handler does.
    Ending(Cause),
    Over,
}

/// How a round ends when the engine stops it, in place of the handler returning.
pub enum Halt {
    Suspended(Suspension),
    Ended(Cause),
}

impl Replay {
    pub fn new(setting: Setting, memory: Memory, log_bytes: usize) -> Self {
        let refusal = memory.refusal();
        Self {
            setting,
            memory,
            phase: refusal.map_or(Phase::Live, Phase::Ending),
            is_pausing: false,
            is_outcome_unknown: false,
            names: BTreeSet::new(),
            reads: BTreeMap::new(),
            handed_over: Vec::new(),
            resolved_in: 0,
            outdated_from_here: Vec::new(),
            open: Vec::new(),
            waits: Vec::new(),
            findings: Vec::new(),
            unrecorded_starts: BTreeSet::new(),
            unwritten: Vec::new(),
            entries: 0,
            log_bytes,
        }
    }

    fn record(&mut self, entry: impl Into<Entry>) {
        let entry = entry.into();
        self.write(&entry);
        self.memory.apply(entry).expect("a round records only what its memory allows");
    }

    fn write(&mut self, entry: &Entry) {
        let bytes = entry.encode(self.setting.attempt);
        self.log_bytes += bytes.len();
        self.entries += 1;
        self.unwritten.push(bytes);
    }

    /// The reason why the step, memo or question `name` may not start now, or `None` if it may.
    pub fn obstacle(&self, name: &str) -> Option<Cause> {
        match &self.phase {
            Phase::Live => None,
            Phase::Ending(cause) => Some(cause.clone()),
            Phase::Suspending | Phase::Over => Some(Cause::RoundIsOver(name.into())),
        }
    }

    /// Steps, memos, questions and waits are found by name, so no two in a round can share one.
    pub fn take_name(&mut self, name: &str) -> Result<(), Cause> {
        if let Some(cause) = self.obstacle(name) {
            return Err(cause);
        }
        let is_reserved = self.setting.subject.terms.reserved_names.iter().any(|reserved| reserved == name);
        if is_reserved || !self.names.insert(name.into()) {
            return Err(Cause::NameUsedTwice(name.into()));
        }
        Ok(())
    }

    /// Returns a unique name for one read of a resource, which keeps its steps apart from those of other reads.
    ///
    /// `reader` names the step, memo, resolver or read that makes this read. Reads are counted for each reader, because
    /// a later round may skip a reader, and that must not renumber the reads of the others.
    pub fn name_a_read(&mut self, reader: &[&str], uri: &str) -> String {
        let mut hasher = Hasher::new("read");
        hasher.json(&reader.into()).part(uri);
        let earlier = self.reads.entry(log::printable(&hasher.finish())).or_default();
        *earlier += 1;
        log::printable(&hasher.part(earlier.to_le_bytes()).finish())
    }

    /// Called as a step starts. If these answers and memos could still change, the step's own effect could reopen the
    /// question that allowed it, or a memo that the step had used could be made again.
    fn make_final_what_was_handed_over(&mut self) {
        for entry in std::mem::take(&mut self.handed_over) {
            self.record(entry);
        }
    }

    /// Makes the call end with `cause`, unless the round is already ending or suspending. A suspending round can ignore
    /// the cause, since the next round will meet it again.
    pub fn end(&mut self, cause: Cause) {
        if self.is_live() {
            self.phase = Phase::Ending(cause);
        }
    }

    /// Makes the round suspend whatever the handler returns. It is called before a spawned task gets an error in place
    /// of an answer, so that the handler cannot turn that error into the call's result.
    pub fn insist_on_suspending(&mut self) {
        if self.is_live() && self.first_open().is_some() {
            self.phase = Phase::Suspending;
        }
    }

    /// Makes the round suspend once nothing is at work, even with no question open. The next round then needs no
    /// answer.
    pub fn pause(&mut self) {
        self.is_pausing = true;
    }

    /// Ends the call if there are `steps` that are no longer polled, and so will never finish. Dropping them leaves
    /// their effects unknown, so the open question is not put to anyone.
    pub fn give_up_on(&mut self, steps: Vec<String>) {
        if let Some(question) = self.first_open().filter(|_| !steps.is_empty()).cloned() {
            self.end(Cause::StepsNotPolled { steps, question });
        }
    }

    /// The name of a question or a wait at which the round is to suspend.
    fn first_open(&self) -> Option<&String> {
        self.open.first().map(|first| &first.open.name).or(self.waits.first().map(|first| &first.name))
    }

    /// Whether the round ends as soon as no step, memo or resolver is at work.
    pub fn wants_to_halt(&self) -> bool {
        self.is_ending() || self.is_pausing || self.first_open().is_some()
    }

    fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Live)
    }

    pub fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Ending(_))
    }

    pub fn is_suspending(&self) -> bool {
        self.is_pausing || matches!(self.phase, Phase::Suspending)
    }

    /// Ends the round. Returns the cause that ends the call, if there is one.
    pub fn close(&mut self) -> Option<Cause> {
        match std::mem::replace(&mut self.phase, Phase::Over) {
            Phase::Ending(cause) => Some(cause),
            _ => None,
        }
    }

    /// Ends a round that [wants to](Self::wants_to_halt).
    pub fn halt(&mut self) -> Halt {
        if let Some(cause) = self.close() {
            return Halt::Ended(cause);
        }
        for name in std::mem::take(&mut self.unrecorded_starts) {
            self.write(&CallEvent::StepStarted { name }.into());
        }
        self.defer_reviews();
        let mut questions = Suspension::of(std::mem::take(&mut self.open));
        // Questions come first, since their answers may end the call, and it may have no client after a wait.
        if questions.open.is_empty() {
            questions.waits = std::mem::take(&mut self.waits);
        }
        self.add_warning(&mut questions);
        self.keep_messages(&questions);
        Halt::Suspended(questions)
    }

    /// Takes the ids of the pages whose questions this round has found to be open no longer.
    pub fn take_outdated_pages(&mut self) -> Vec<String> {
        let Memory { pages, uncompleted_pages, .. } = &mut self.memory;
        uncompleted_pages.extract_if(.., |id| pages.values().all(|page| page.id != *id)).collect()
    }

    /// Takes the ids of the uncompleted pages that must close with this round, which are all but those in `kept`.
    pub fn take_pages_except(&mut self, kept: &[String]) -> Vec<String> {
        self.memory.uncompleted_pages.extract_if(.., |id| !kept.contains(id)).collect()
    }

    /// Takes the entries that the log lacks.
    pub fn take_unwritten(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.unwritten)
    }

    pub fn entries(&self) -> u64 {
        self.entries
    }

    pub fn log_bytes(&self) -> usize {
        self.log_bytes
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn lose_track_of_outcome(&mut self) {
        self.is_outcome_unknown = true;
    }

    pub fn ran(&self) -> Ran {
        if self.is_outcome_unknown { Ran::Unknown } else { self.memory.ran() }
    }
}
