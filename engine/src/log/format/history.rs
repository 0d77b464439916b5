//! What has happened to a call. Observers and the audit are told each thing, and the card keeps it for operators.

use bincode::{Decode, Encode, config};

use super::{Answered, CallEvent, CallOutcome, End, Entry, Note, Open, OpenKind, UndoEvent, Vote, WaitKind};
use crate::json::{self, Digest, Hasher, shortened};

/// The most bytes of arguments in a card, and of happenings. Together they are 4 KiB.
const LONGEST_ARGUMENTS: usize = 1536;
const LONGEST_HISTORY: usize = 2560;
/// The most bytes of one text in a history, and of one name.
pub const LONGEST_TEXT: usize = 600;
pub const LONGEST_NAME: usize = json::SHORTEST;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Happened {
    Asked {
        question: String,
        text: String,
    },
    AwaitedPage {
        question: String,
    },
    Answered {
        question: String,
        fate: Fate,
    },
    /// Its client never came back to answer it.
    Expired {
        question: String,
    },
    /// A grant stood in for the answer.
    Remembered {
        question: String,
        text: String,
        grant: Digest,
    },
    Reopened {
        question: String,
        changed: bool,
    },
    RoundStarted,
    StepStarted {
        step: String,
    },
    StepFinished {
        step: String,
        /// `None` if the step cannot tell.
        succeeded: Option<bool>,
    },
    Paused,
    Interrupted {
        is_final: bool,
    },
    CameBack,
    TakenOver,
    Warned,
    Adopted,
    InDoubt,
    BecameTask,
    ReviewOpened {
        number: u64,
        question: String,
        groups: Vec<(String, u32)>,
        text: String,
    },
    Voted {
        review: u64,
        user: String,
        rejects: bool,
        reason: String,
    },
    ReviewExpired {
        review: u64,
    },
    Cancelled,
    Revoked {
        by: String,
        reason: String,
    },
    Settled {
        by: String,
        note: String,
    },
    Ended(CallOutcome),
    EndedLate(CallOutcome),
    Waited {
        name: String,
        kind: WaitKind,
    },
    WaitOver {
        name: String,
    },
    EventDelivered,
    UndosAsked,
    UndoFinished {
        step: String,
        error: Option<String>,
    },
    UndosGivenUp,
    /// Each of these two comes just before its call's end, and has the words that the client was given.
    Denied {
        reason: String,
    },
    Failed {
        error: String,
    },
    /// Stands for so many happenings that had no room, and has their digest.
    Cut {
        count: u32,
        digest: Digest,
    },
}

/// What came of a question, without the answer's content.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum Fate {
    Accepted,
    Consented,
    Declined,
    Refused,
    Cancelled,
    TimedOut,
    Failed,
}

impl Fate {
    fn of(answer: &Answered) -> Self {
        match answer {
            Answered::Accepted(_) | Answered::Approved { .. } => Self::Accepted,
            Answered::Consented => Self::Consented,
            Answered::Declined | Answered::ChoseNo => Self::Declined,
            Answered::PageRefused(_) | Answered::Rejected { .. } => Self::Refused,
            Answered::Cancelled => Self::Cancelled,
            Answered::TimedOut | Answered::Expired { .. } => Self::TimedOut,
            Answered::Malformed | Answered::ClientError(_) => Self::Failed,
        }
    }
}

/// Reads what has happened from a log's entries, in their order.
#[derive(Default)]
pub struct Happenings {
    pub all: Vec<Happened>,
    /// The memo whose `StepFinished` comes next.
    memo: Option<String>,
    /// Whether the round that is about to close has reached a sleep or an event.
    is_waiting: bool,
}

impl Happenings {
    pub fn read(&mut self, entry: &Entry) {
        let happened = match entry {
            Entry::Event(event) => return self.read_event(event),
            Entry::Note(Note::Memo(name)) => return self.memo = Some(name.clone()),
            Entry::Note(Note::Warning(_)) => Happened::Warned,
            Entry::Note(Note::Adopted) => Happened::Adopted,
            Entry::Note(Note::Revoked(it)) => Happened::Revoked { by: it.by.clone(), reason: it.text.clone() },
            Entry::Note(Note::Settled(it)) => Happened::Settled { by: it.by.clone(), note: it.text.clone() },
            Entry::Note(_) => return,
        };
        self.all.push(happened);
    }

    fn read_event(&mut self, event: &CallEvent) {
        let answered = |name: &String, answer| Happened::Answered { question: name.clone(), fate: Fate::of(answer) };
        if let CallEvent::Claimed { answers, .. } | CallEvent::Doubted { answers, .. } = event {
            self.all.extend(answers.iter().map(|(name, answer)| answered(name, answer)));
        }
        let happened = match event {
            CallEvent::Claimed { .. } => Happened::RoundStarted,
            CallEvent::Doubted { .. } => Happened::InDoubt,
            CallEvent::Answered { name, answer } => answered(name, answer),
            CallEvent::Heartbeat => Happened::CameBack,
            CallEvent::Interrupted { is_final } => Happened::Interrupted { is_final: *is_final },
            CallEvent::TakenOver { .. } => Happened::TakenOver,
            CallEvent::StepStarted { name } => Happened::StepStarted { step: name.clone() },
            CallEvent::StepFinished { name, .. } | CallEvent::StepFaulted { name, .. }
                if self.memo.take_if(|memo| memo == name).is_some() =>
            {
                return;
            }
            CallEvent::StepFinished { name, result } => {
                Happened::StepFinished { step: name.clone(), succeeded: Some(result.is_ok()) }
            }
            CallEvent::StepFaulted { name, fault, .. } => {
                Happened::StepFinished { step: name.clone(), succeeded: fault.has_succeeded() }
            }
            CallEvent::Reopened { name, changed } => Happened::Reopened { question: name.clone(), changed: *changed },
            CallEvent::Waits(waits) => {
                let waits = waits.iter().filter(|wait| wait.kind != WaitKind::Question);
                self.is_waiting = waits.clone().next().is_some();
                return self
                    .all
                    .extend(waits.map(|wait| Happened::Waited { name: wait.name.clone(), kind: wait.kind }));
            }
            CallEvent::WaitOver { name } => Happened::WaitOver { name: name.clone() },
            CallEvent::Delivered { .. } => Happened::EventDelivered,
            CallEvent::Undo(UndoEvent::Asked) => Happened::UndosAsked,
            CallEvent::Undo(UndoEvent::Finished { step, error }) => {
                Happened::UndoFinished { step: step.clone(), error: error.clone() }
            }
            CallEvent::Undo(UndoEvent::GivenUp) => Happened::UndosGivenUp,
            CallEvent::Suspended { open, .. } if open.is_empty() && !self.is_waiting => Happened::Paused,
            CallEvent::Suspended { open, .. } | CallEvent::AskedInPlace { open, .. } => {
                return self.all.extend(open.iter().map(asked));
            }
            CallEvent::BecameTask(_) => Happened::BecameTask,
            CallEvent::BecameTaskAtReviews(_, open) => {
                return self.all.extend([Happened::BecameTask].into_iter().chain(open.iter().map(asked)));
            }
            CallEvent::Voted { review, vote } => {
                let Vote { user, rejects, reason, .. } = vote.clone();
                Happened::Voted { review: *review, user, rejects, reason }
            }
            CallEvent::Expired { review } => Happened::ReviewExpired { review: *review },
            CallEvent::Cancelled => Happened::Cancelled,
            CallEvent::Joined { .. } => Happened::Ended(CallOutcome::Joined),
            CallEvent::Ended(End { outcome, account, .. }) => {
                self.all.extend(account.denial.clone().map(|reason| Happened::Denied { reason }));
                self.all.extend(account.error.clone().map(|error| Happened::Failed { error }));
                Happened::Ended(*outcome)
            }
            CallEvent::EndedLate(outcome) => Happened::EndedLate(*outcome),
            _ => return,
        };
        self.all.push(happened);
    }

    /// Adds the text of a question that has been asked. Most logs do not have it.
    pub fn show(&mut self, name: &str, message: &str) {
        for happened in self.all.iter_mut().rev() {
            match happened {
                Happened::Asked { question, text } if question == name => {
                    return *text = shortened(message, LONGEST_TEXT);
                }
                _ => {}
            }
        }
    }
}

fn asked(Open { name, kind, .. }: &Open) -> Happened {
    let question = name.clone();
    match kind {
        OpenKind::Url { consented: true, .. } => Happened::AwaitedPage { question },
        OpenKind::Review(terms) => {
            let (number, groups) = (terms.number, terms.groups.clone());
            Happened::ReviewOpened { number, question, groups, text: shortened(&terms.message(), LONGEST_TEXT) }
        }
        _ => Happened::Asked { question, text: String::new() },
    }
}

/// Oldest first, each with the milliseconds since the call began.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct History(pub Vec<(u64, Happened)>);

impl History {
    /// Adds to the history. If it is then too long, steps and waits go from its middle, and then the rest.
    pub fn extend(&mut self, after_ms: u64, happenings: &[Happened]) {
        for happened in happenings {
            self.0.push((after_ms, happened.clone().shortened()));
            while self.0.len() > 4 && super::size_in(self, config::standard()) > LONGEST_HISTORY {
                self.cut_one();
            }
        }
    }

    fn cut_one(&mut self) {
        let is_step = |happened: &_| {
            use Happened::*;
            matches!(
                happened,
                StepStarted { .. } | StepFinished { .. } | UndoFinished { .. } | Waited { .. } | WaitOver { .. }
            )
        };
        let is_cut = |happened: &_| matches!(happened, Happened::Cut { .. });
        let from_the_middle = || (self.0.len() / 2..self.0.len() - 1).chain((0..self.0.len() / 2).rev());
        let step = from_the_middle().find(|at| is_step(&self.0[*at].1));
        let at = step.or_else(|| from_the_middle().find(|at| !is_cut(&self.0[*at].1))).expect("only one is a cut");
        let (after_ms, gone) = self.0.remove(at);
        let cut = self.0.iter().position(|(_, happened)| is_cut(happened)).unwrap_or_else(|| {
            self.0.insert(at, (after_ms, Happened::Cut { count: 0, digest: [0; 16] }));
            at
        });
        if let Happened::Cut { count, digest } = &mut self.0[cut].1 {
            let gone = bincode::encode_to_vec(gone, config::standard()).expect("a vector takes every write");
            (*count, *digest) = (count.saturating_add(1), Hasher::keyed("cut", digest).part(gone).finish());
        }
    }
}

impl Happened {
    fn shortened(mut self) -> Self {
        let cut = |text: &mut String, most| {
            if text.len() > most {
                *text = shortened(text, most);
            }
        };
        match &mut self {
            Self::Remembered { question: name, text, .. }
            | Self::Revoked { by: name, reason: text }
            | Self::Settled { by: name, note: text }
            | Self::UndoFinished { step: name, error: Some(text) }
            | Self::Voted { user: name, reason: text, .. } => {
                cut(name, LONGEST_NAME);
                cut(text, LONGEST_TEXT);
            }
            Self::Denied { reason: text } | Self::Failed { error: text } => cut(text, LONGEST_TEXT),
            Self::Asked { question: name, .. }
            | Self::Expired { question: name }
            | Self::AwaitedPage { question: name }
            | Self::Answered { question: name, .. }
            | Self::Reopened { question: name, .. }
            | Self::ReviewOpened { question: name, .. }
            | Self::Waited { name, .. }
            | Self::WaitOver { name }
            | Self::UndoFinished { step: name, .. }
            | Self::StepStarted { step: name }
            | Self::StepFinished { step: name, .. } => cut(name, LONGEST_NAME),
            _ => {}
        }
        self
    }
}

/// The arguments as a card has them.
pub fn shortened_arguments(arguments: String) -> String {
    json::shortened_arguments(arguments, LONGEST_ARGUMENTS)
}
