//! The hook through which `mrtr-testing` kills a replica in a step or at a result, times out legacy questions, and cuts
//! short pauses and waits. Those are its only uses, and without the feature `crash-hook` nothing can set one.
//!
//! The kit also stands between each replica and its store. What it needs to know of the stored format is here.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::BoxFuture;

#[cfg(feature = "crash-hook")]
use crate::log::{
    Address, ReviewId, TaskId,
    format::{CallEvent, Entry, Note, OpenKind, Stage, Summary, UndoEvent},
};

/// Where in a step a replica can be killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepPoint {
    /// Its start is recorded, and its effect has not begun.
    BeforeEffect,
    /// Its effect is over, and its result is not recorded.
    BeforeRecord,
    AfterRecord,
}

pub trait CrashHook: Send + Sync + 'static {
    /// Returns whether the replica dies here.
    fn at_step(&self, name: &str, point: StepPoint) -> bool;

    /// How long a step pauses before its next try, where its retries say `pause`.
    fn pause_before_retry(&self, pause: Duration) -> Duration;

    /// Ends when a legacy question that is sent after this call should time out.
    fn question_timeout(&self) -> BoxFuture<'static, ()>;

    /// Whether the replica dies as it ends this call, once that is recorded and before its client hears. Its client
    /// then counts as gone.
    fn loses_result(&self) -> bool;

    /// Whether a request waits for a task that is at a review, a sleep or an event.
    fn waits_for_reviewers(&self) -> bool;
}

#[derive(Default)]
pub struct HookSlot(OnceLock<Arc<dyn CrashHook>>);

impl HookSlot {
    pub(crate) fn get(&self) -> Option<&Arc<dyn CrashHook>> {
        self.0.get()
    }

    #[cfg(feature = "crash-hook")]
    pub fn set(&self, hook: Arc<dyn CrashHook>) {
        self.0.get_or_init(|| hook);
    }
}

/// Whether this is the entry with which a halted runner gives up its lease. The kit lets that one
/// through from a killed replica, so that no test waits out a lease.
#[cfg(feature = "crash-hook")]
pub fn gives_up_a_lease(entry: &[u8]) -> bool {
    matches!(Entry::decode(entry), Ok((_, Some(Entry::Note(Note::LeaseGivenUp)))))
}

/// The id by which an operator knows the call that has become this task.
#[cfg(feature = "crash-hook")]
pub fn call_of_task(id: &str) -> Option<String> {
    Some(TaskId::parse(id)?.address().to_string())
}

/// How a call stands, by its card.
#[cfg(feature = "crash-hook")]
#[derive(Debug)]
pub struct Standing {
    /// The id by which an operator knows it.
    pub id: String,
    /// Whether a round or an undo has a lease, which it has not given up.
    pub is_leased: bool,
    /// When the waker is next to act on it, by the store's clock.
    pub due: Option<std::time::SystemTime>,
}

/// What some entries of a call's log record.
#[cfg(feature = "crash-hook")]
#[derive(Debug, Default)]
pub struct Recorded {
    pub creates_call: bool,
    pub is_resumable: bool,
    pub memos: Vec<String>,
    /// If they close a round, the sorted names of the questions that its client is sent.
    pub questions: Option<Vec<String>>,
    /// The id and the name of each review that is left open.
    pub reviews: Vec<(String, String)>,
    pub ends_call: bool,
    pub starts_undo: bool,
}

#[cfg(feature = "crash-hook")]
impl dyn CrashHook {
    /// `None` if the record is not a call's.
    pub fn read_card(key: &str, card: &[u8]) -> Option<Standing> {
        let address = Address::in_key(key).filter(|address| address.key() == key)?;
        let summary = Summary::decode(card).ok()?;
        let is_in_round =
            summary.state.stage == Stage::Running && summary.lease.is_some_and(|lease| lease.until_ms > 0);
        Some(Standing {
            id: address.to_string(),
            is_leased: is_in_round || summary.state.undos.as_ref().is_some_and(|undos| undos.is_running),
            due: summary.due_ms(0).map(crate::timing::system_time),
        })
    }

    pub fn read_entries(key: &str, entries: &[bytes::Bytes]) -> Recorded {
        let is_sent = |kind: &OpenKind| !matches!(kind, OpenKind::Review(_) | OpenKind::Url { consented: true, .. });
        let mut recorded = Recorded::default();
        for entry in entries.iter().filter_map(|entry| Entry::decode(entry).ok()?.1) {
            match entry {
                Entry::Event(CallEvent::Claimed { resumable: true, .. }) | Entry::Note(Note::Resumable) => {
                    recorded.is_resumable = true;
                }
                Entry::Note(Note::Memo(name)) => recorded.memos.push(name),
                Entry::Event(CallEvent::Suspended { open, .. } | CallEvent::BecameTaskAtReviews(_, open)) => {
                    for question in &open {
                        let review = Address::in_key(key).zip(question.review());
                        let id = review.map(|(address, terms)| ReviewId { address, number: terms.number });
                        recorded.reviews.extend(id.map(|id| (id.to_string(), question.name.clone())));
                    }
                    let names = open.into_iter().filter(|it| is_sent(&it.kind)).map(|it| it.name);
                    recorded.questions.insert(names.collect()).sort();
                }
                Entry::Event(CallEvent::Created(_)) => recorded.creates_call = true,
                Entry::Event(CallEvent::Ended(_)) => recorded.ends_call = true,
                Entry::Event(CallEvent::Undo(UndoEvent::Started)) => recorded.starts_undo = true,
                _ => {}
            }
        }
        recorded
    }
}
