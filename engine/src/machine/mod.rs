//! Every rule of a call's life: what is due, who is alive, and how it ends. No lock, await, store or clock.
//!
//! [`next`] takes a call as it was read, the store's time and what has come. It gives the entries to write and what to
//! do once they are written. If the call has changed by then the write fails, and `next` is asked again.
//!
//! | File | Has |
//! |---|---|
//! | This one | What goes in and what comes out |
//! | `rules/` | The rules |
//! | `record.rs`, `change.rs` | A call as it is stored, and how a decision changes it |
//! | `takeover.rs` | When an interrupted round can be taken over |
//! | `card.rs` | Its card and labels, and how long each part is kept |
//! | `answers.rs` | Which answers a request has brought |
//! | `repeats.rs` | What an earlier call means to an identical one |

mod answers;
mod card;
mod change;
mod record;
mod repeats;
mod rules;
mod takeover;
#[cfg(test)]
mod tests;

use bytes::Bytes;

pub use self::{
    answers::{Response, awaits_only_pages, completed_pages, pages_among},
    card::{CREATED_WITHIN_MS, Labels, Retention},
    record::{CallRecord, NewCall},
    repeats::{Joins, identity_of, repeat, seal_secret},
    rules::{needs_the_waker, next, outcome_of, pause_after},
};
use crate::{
    ending::{Cause, NoRoom, Ran},
    limits::Limits,
    log::{
        EventToken, RoundId,
        format::{Activity, Answered, Attempt, Caller, End, Entry, Epoch, Happened, Outbox, ReceiverId, TaskHeader},
        state::Closed,
    },
    principal::Principal,
    replay::{InPlaceQuestion, Suspension},
    subject::Terms,
};

/// What has come to a call.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// Nothing but the time.
    Time,
    /// A request of its client.
    Visit(&'a Visit),
    /// A word from the runner of a round, with all the entries that its replay has handed over so far.
    Round(&'a [Bytes], News<'a>),
    Vote {
        review: u64,
        voter: &'a Principal,
        ballot: &'a Ballot,
    },
    /// An event's value, as JSON, with a token that has been checked.
    Event {
        token: &'a EventToken,
        value: &'a str,
    },
    Revoke {
        by: &'a str,
        reason: &'a str,
    },
    Settle {
        by: &'a str,
        note: &'a str,
        undoes: bool,
    },
    /// A word from a replica that has come to its undos.
    Undo(UndoNews<'a>),
    /// A word from a replica that has this sink or notifier, and has come to what the call owes it.
    Delivery(ReceiverId, DeliveryNews),
    /// The legacy request that alone could answer this round has ended.
    Abandon(RoundId),
    /// A proxy's upstream no longer has the call's tool as it was, and this round was about to start.
    ToolChanged(RoundId),
    /// Its result has been given to a client that is connected, or has turned out not to be.
    Delivered(bool),
    /// So many calls have ended since that it has no place in the history.
    Forget,
    /// The test kit has every review miss its deadline.
    #[cfg(feature = "crash-hook")]
    ExpireReviews,
}

/// What a client's request brings: a retry with answers, a poll, a cancellation or a repeat.
#[derive(Clone, Default)]
pub struct Visit {
    /// The round of its handle. A poll has none.
    pub round: Option<RoundId>,
    /// By their questions' names or, in a poll, by the keys that those were given.
    pub responses: Vec<(String, Response)>,
    /// What the open pages have been completed or refused with, by their ids.
    pub completions: Vec<(String, Answered)>,
    /// Whether a legacy client's time for every open question is over.
    pub times_out: bool,
    pub cancels: bool,
    /// Whether it has seen its round claimed, by itself or by another.
    pub saw_claim: bool,
    /// Whether it brought no handle, and came to this call by repeating it.
    pub is_repeat: bool,
    /// Its credentials and capabilities, if the call is an unattended task.
    pub caller: Option<Caller>,
}

#[derive(Clone, Copy)]
pub enum News<'a> {
    /// The round goes on. `also` has happened in it, and has no entry. `asking` is any question that it awaits.
    Alive {
        activity: Option<&'a Activity>,
        also: Option<&'a Happened>,
        asking: Option<&'a InPlaceQuestion>,
    },
    /// It has halted at these questions, having run this. If the call is to be a task from here on, it has `task`.
    Suspended {
        questions: &'a Suspension,
        ran: &'a Ran,
        task: Option<&'a NewTask>,
    },
    Ended {
        end: &'a End,
        is_delivered: bool,
    },
    /// It has found that its call repeats the task with this secret.
    Joined([u8; 16]),
    /// Its replica has dropped it.
    Halted,
}

#[derive(Clone, Copy)]
pub enum UndoNews<'a> {
    /// It can make a try.
    Ready,
    /// It lacks their code.
    Unable,
    Alive,
    Finished {
        step: &'a str,
        error: Option<&'a str>,
    },
}

/// `held` is the time of the outbox as this replica has last set it.
#[derive(Clone, Copy)]
pub enum DeliveryNews {
    /// It can make a try, or is in the middle of one.
    Ready { held: Option<u64> },
    /// The receiver has taken all before the position `taken`.
    Tried { held: u64, taken: u64, setback: Option<Setback> },
}

/// A receiver has not taken something.
#[derive(Clone, Copy, Debug)]
pub struct Setback {
    /// The pause that it has asked for. Otherwise it has failed.
    pub pause_ms: Option<u64>,
    /// From 0 to 1, and another each time.
    pub jitter: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Ballot {
    pub rejects: bool,
    pub reason: String,
    pub remembers: bool,
    /// How many approvals the voter knew of. If there are others by now, this one must not be the deciding one.
    pub approvals_seen: Option<usize>,
}

pub struct NewTask {
    pub header: TaskHeader,
    /// What its later rounds need beside its arguments.
    pub notes: Vec<Entry>,
    pub sealed_secret: Option<[u8; 16]>,
}

/// What the replica that decides can do for the call, and who it does that for.
#[derive(Clone, Copy)]
pub struct Abilities<'a> {
    /// The id under which it writes.
    pub attempt: Attempt,
    pub limits: &'a Limits,
    pub lease_ms: u64,
    /// The call's tool, prompt or resource, if this replica is to run its rounds.
    pub code: Option<&'a Terms>,
    /// Why it cannot start a round now.
    pub no_room: Option<NoRoom>,
    /// Whether its server is a proxy, whose endings name no question and no step.
    pub is_proxy: bool,

    /// The rule by which a guard of its round has decided the call.
    pub rule: Option<&'a str>,
    /// Whether it is running a round of this task.
    pub runs_here: bool,
    pub client_is_legacy: bool,
    pub client_can_confirm: bool,
    /// Whether the call has looked for earlier identical calls, and how many tasks it passed over if it found any.
    pub has_seen_identical_calls: bool,
    pub identical_tasks_seen: u64,
    /// The epoch of a creation, or of a round's closing, that may have landed although its reply was lost.
    pub may_have_landed_in: Option<Option<Epoch>>,
}

/// One write, and what follows it. If it has no entry and no edit, nothing is written.
pub struct Decision {
    /// The entries of a round's replay, which come first.
    pub recorded: Vec<Bytes>,
    pub entries: Vec<Entry>,
    pub edits: Vec<Edit>,
    /// The write is refused unless each label has fewer than so many other calls.
    pub limits: Vec<(Limit, u64)>,
    /// The ids of the pages to close afterwards.
    pub closes_pages: Vec<String>,
    pub then: Then,
}

/// A change to what only the card holds.
#[derive(Debug)]
pub enum Edit {
    LeaseUntil(u64),
    ExpiresAt(u64),
    TimeToLive(u64),
    UndoAt(u64),
    Activity(Activity),
    SealedSecret(Option<[u8; 16]>),
    Large,
    Delivered(bool),
    Forgotten,
    Rule(String),
    Outbox(Outbox),
    /// These three add to the history: a question's name and text, a happening, and entries that the log will not keep.
    Shown(String, String),
    Also(Happened),
    Unlogged(Vec<Bytes>),
}

/// A label that can keep a write from being made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    IdenticalCalls,
    IdenticalTasks,
    OpenCalls,
    OpenTasks,
    LargeCalls,
}

#[derive(Clone, Debug)]
pub enum Then {
    /// Decide again, with the same input.
    Again,
    /// Decide again once the log has been read, since the card is not enough.
    ReadLog,
    /// The input has had all its effect.
    Done,
    /// The input does not apply to the call as it stands.
    Declined,
    /// The approval would decide the review, which is no longer as its voter saw it.
    Outdated,
    /// The writer runs the round that it has just claimed or taken over.
    Run,
    /// The writer tries the next undo.
    Undo,
    /// A round is running.
    Wait,
    /// The round needs only the completions of its pages.
    AwaitPages,
    /// This round has closed in this way.
    Reply(RoundId, Closed),
    /// The call is a task with no running round, and needs nothing that this request can do.
    ShowTask,
    /// The request's round has no reply, for this reason, and what it has run is not known.
    Lost(Cause),
    /// Nothing has changed, and the request may be sent again.
    NoRoom(NoRoom),
    OverLimit(Cause),
    OtherRevision,
    /// The runner's round is someone else's by now.
    Ousted,
    /// The call has expired, or the store has lost the round.
    Gone,
}

impl From<Then> for Decision {
    fn from(then: Then) -> Self {
        let (recorded, entries, edits, limits, closes_pages) = Default::default();
        Self { recorded, entries, edits, limits, closes_pages, then }
    }
}

impl Decision {
    pub fn writes(&self) -> bool {
        !(self.entries.is_empty() && self.edits.is_empty())
    }

    fn add(mut self, entry: impl Into<Entry>) -> Self {
        self.entries.push(entry.into());
        self
    }

    fn add_all<E: Into<Entry>>(mut self, entries: impl IntoIterator<Item = E>) -> Self {
        self.entries.extend(entries.into_iter().map(Into::into));
        self
    }

    fn edit(mut self, edit: Edit) -> Self {
        self.edits.push(edit);
        self
    }

    fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }
}
