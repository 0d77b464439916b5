//! The value of a call's card. It is written with every change, so it is kept small.

use std::fmt;

use bincode::{Decode, Encode, config};
use bytes::Bytes;

use super::{CallOutcome, Epoch, History, Method, Outbox, Owner, ReceiverId, ReviewState, Unreadable};
use crate::{json::Digest, log::RoundId};

const VERSION: u8 = 2;
const LONGEST: usize = 1 << 26;

/// All that a list, the waker, a repeat and most polls need of a call. Times are by the store's clock, since 1970.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Summary {
    /// The start of a digest of the server's name.
    pub server: [u8; 8],
    pub method: Method,
    pub name: String,
    pub revision: Option<String>,
    pub owner: Option<Owner>,
    /// As JSON, with secrets masked and long values cut.
    pub arguments: String,
    pub created_us: u64,
    /// When its log last grew.
    pub updated_ms: u64,
    /// When its client can no longer go on with it, or get its reply.
    pub expires_ms: u64,
    /// How long a question waits, and a reply is kept.
    pub ttl_ms: u64,
    /// Present while a round runs.
    pub lease: Option<Lease>,
    /// When an owed undo can next be tried: the end of a running try's lease, or of the pause after a failed one.
    pub undo_at_ms: u64,
    /// Present if it notices repeats.
    pub identity: Option<Identity>,
    /// Whether a client that was still connected has been given its result.
    pub is_delivered: bool,
    /// Whether it has ever waited with a log that counts as large.
    pub is_large: bool,
    /// Whether so many calls have ended since that it is no longer listed.
    pub is_forgotten: bool,
    /// The name of the rule by which a guard has last decided it.
    pub rule: Option<String>,
    /// One for each sink and notifier of any replica that has written it, so that the others record what they do too.
    pub outboxes: Vec<Outbox>,
    pub history: History,
    pub state: LogSummary,
}

/// The part of a summary that is made from the log, and so stays as it is once the log has gone.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct LogSummary {
    pub stage: Stage,
    pub round: RoundId,
    pub written_in: Option<Epoch>,
    /// When time alone next changes it.
    pub due_ms: Option<u64>,
    pub is_revoked: bool,
    /// The reason or the note, if an operator has revoked or settled it.
    pub operators_words: Option<String>,
    /// Whether an identical call could repeat something that this one did.
    pub may_have_run: bool,
    /// Whether an identical call can join it, if it is a task, and otherwise take over its round.
    pub can_be_continued: bool,
    pub has_personal_answers: bool,
    /// Whether its running round awaits the answer to a question that it has asked in place.
    pub is_asking: bool,
    /// The size of the log, so that a list can tell what it would cost to read.
    pub log_bytes: u64,
    pub task: Option<Box<TaskSummary>>,
    /// Present if it has ended with steps that have undos, other than after its handler's `Ok`.
    pub undos: Option<Box<UndoSummary>>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct UndoSummary {
    pub is_owed: bool,
    /// Whether they are owed at an operator's wish, and not for the call's ending.
    pub is_asked: bool,
    /// Whether a try of the next has begun, and has no recorded end.
    pub is_running: bool,
    /// Whether a try of the next has failed.
    pub is_delayed: bool,
    /// In words for its client, what has been undone and what has not.
    pub report: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub enum Stage {
    #[default]
    Running,
    Waiting,
    Interrupted,
    Done(CallOutcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Lease {
    /// It is 0 once the runner has given the lease up.
    pub until_ms: u64,
    /// The epoch in which it was last renewed, if that is not the one that the log records.
    pub renewed_in: Option<Epoch>,
}

/// What identical calls find each other by.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Identity {
    /// A digest of the server's name, the principal, the tool, its revision and the arguments.
    pub digest: Digest,
    /// The call's secret, if a repeat may need it. It is sealed under the exact arguments.
    pub sealed_secret: Option<[u8; 16]>,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct TaskSummary {
    pub created_ms: u64,
    /// Whether a round could start now, if a replica with its code were asked.
    pub is_ready: bool,
    pub is_stopping: bool,
    /// If it is unattended, a digest of the credentials and capabilities that it has stored.
    pub caller: Option<[u8; 8]>,
    /// The names of the questions that its client has yet to answer.
    pub questions: Vec<String>,
    pub is_at_doubt: bool,
    pub awaits_pages: bool,
    /// In words, the sleeps and events that it is waiting for.
    pub waits_for: Option<String>,
    /// Whether it has ever waited for those, which makes it unattended whatever its tool says.
    pub has_waited: bool,
    /// Its latest reviews, oldest first. All that are open are among them.
    pub reviews: Vec<ReviewSummary>,
    /// Whether any review is open or approved, so that a doubt goes to reviewers.
    pub has_live_reviews: bool,
    /// The position in the log of the event that closed its last round.
    pub reply_at: u64,
    pub activity: Activity,
}

/// With its text and votes, which are in the history, this is what remains of a review once the log has gone.
#[derive(Clone, Debug, Encode, Decode)]
pub struct ReviewSummary {
    pub number: u64,
    pub state: ReviewState,
    /// Each group's name, its quorum, and how many approvals count for it.
    pub groups: Vec<(String, u32, u32)>,
    pub opened_ms: u64,
    pub closes_ms: u64,
    /// The time of its last vote, or else of its opening.
    pub changed_ms: u64,
    pub replaced_by: Option<u64>,
}

impl TaskSummary {
    pub fn open_reviews(&self) -> impl Iterator<Item = &ReviewSummary> {
        self.reviews.iter().filter(|review| review.state == ReviewState::Open)
    }
}

/// What a task's client is told of its work.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Activity {
    pub progress: Option<Progress>,
    /// In words, the steps that have run and are running.
    pub steps: String,
    /// When a running round last changed either.
    pub changed_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Progress {
    pub done: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { message: Some(message), .. } => f.write_str(message),
            Self { done, total: Some(total), .. } => write!(f, "{done} of {total}"),
            Self { done, .. } => write!(f, "{done}"),
        }
    }
}

impl Summary {
    /// The version byte, the summary in bincode with integers of variable size, and a CRC-32 of all that.
    pub fn encode(&self) -> Bytes {
        super::seal_in((VERSION, self), config::standard())
    }

    pub fn decode(card: &[u8]) -> Result<Self, Unreadable> {
        let body = super::checked(card, VERSION)?;
        match bincode::decode_from_slice(body, config::standard().with_limit::<LONGEST>()) {
            Ok((summary, read)) if read == body.len() => Ok(summary),
            _ => Err(Unreadable::UnknownEvent),
        }
    }

    pub fn task(&self) -> Option<&TaskSummary> {
        self.state.task.as_deref()
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state.stage, Stage::Done(_))
    }

    pub fn owes_undos(&self) -> bool {
        self.state.undos.as_ref().is_some_and(|undos| undos.is_owed)
    }

    /// Whether it has ended, and what its client is to be told depends on undos that have yet to run.
    pub fn is_undoing(&self) -> bool {
        self.state.undos.as_ref().is_some_and(|undos| undos.is_owed && !undos.is_asked)
    }

    /// When the waker is next to act on it. That is `start_ms` if it is an unattended task whose round could start.
    pub fn due_ms(&self, start_ms: u64) -> Option<u64> {
        let can_start = self.is_unattended() && self.task().is_some_and(|task| task.is_ready);
        let undo = self.owes_undos().then_some(self.undo_at_ms);
        let deliveries = self.owed_outboxes().map(|outbox| outbox.at_ms);
        [self.state.due_ms, can_start.then_some(start_ms), undo].into_iter().flatten().chain(deliveries).min()
    }

    pub fn owed_outboxes(&self) -> impl Iterator<Item = &Outbox> {
        self.outboxes.iter().filter(|outbox| outbox.is_owed())
    }

    pub fn owed_to(&self, receiver: ReceiverId) -> Option<Outbox> {
        self.owed_outboxes().find(|outbox| outbox.receiver == receiver).copied()
    }

    pub fn tenant(&self) -> Option<&str> {
        self.owner.as_ref()?.tenant.as_deref()
    }

    pub fn undo_report(&self) -> Option<&str> {
        self.state.undos.as_ref().map(|undos| undos.report.as_str())
    }

    pub fn is_unattended(&self) -> bool {
        self.task().is_some_and(|task| task.caller.is_some())
    }

    /// Whether the store, which is now in `epoch`, may have lost a claim or a takeover that came after this.
    pub fn is_in_doubt(&self, epoch: Option<Epoch>) -> bool {
        !self.is_done() && self.state.written_in.zip(epoch).is_some_and(|(written, read)| written != read)
    }
}
