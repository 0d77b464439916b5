//! The state machine. A call's state is a pure fold over its log: no store, no clock.
//!
//! ```text
//!  Created ─▶ Running ──Suspended──▶ Waiting ──Claimed──▶ Running ──Finished──▶ Done
//!              │   ▲                    ▲                    │
//!              └───┘                    └─────Suspended──────┘
//!   Heartbeat, TakenOver, and what a round remembers (StepStarted … Settled)
//! ```
//!
//! The store's epoch changes whenever it may have lost writes. A call that is not done, and is read in another epoch
//! than it was written in, is therefore in doubt. `Doubted` then takes the place of `Claimed` or `TakenOver`.
//!
//! A round can make the call a task, and then waits with no question. Anyone may add to a task's log:
//! `Answered` while it waits, `Cancelled`, after which no round starts, and `Ended`, which makes it done.
//! A task that waits for [reviews](super::review) gets its answers from `Voted` and `Expired`.
//!
//! The first round has number 0, and the handle for round `n` is given out when round `n - 1`
//! suspends. Expiry and interruption are not events: the log is gone, or a waiter finds it silent.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    RoundId,
    format::{
        self, Attempt, CallEvent, Caller, Entry, Epoch, Header, Intervention, Kept, Note, Open, OpenKind, Unreadable,
    },
    review::Review,
    task::TaskState,
};

#[derive(Debug)]
pub struct CallState {
    pub header: Header,
    pub task: Option<Box<TaskState>>,
    pub revocation: Option<Arc<Intervention>>,
    pub is_settled: bool,
    /// The credentials and capabilities of the last client. Only an unattended task records them.
    pub caller: Option<Arc<Caller>>,
    /// The parameters that a task has stored beside its arguments. An outline leaves them out.
    pub extras: Option<String>,
    /// Where a task's arguments have secrets that their names do not show. An outline leaves it out.
    pub secrets: Option<String>,
    /// The entries that a replay needs, in order. Heartbeats and replies are left out.
    pub history: Vec<Entry>,
    /// `len` counts the folded entries, `bytes` is their total size, and `last` is the newest of them.
    pub len: u64,
    pub bytes: usize,
    pub last: Bytes,
    /// The store's epoch when the entries were read.
    pub read_in: Option<Epoch>,
    /// The epoch that the last round recorded. If an ordinary round recorded none, the log is never in doubt. A task's
    /// round records an epoch only when it has changed, so a task keeps the previous value.
    written_in: Option<Epoch>,
    /// The branch that the last doubt started. Later handles carry it, which tells their rounds from lost ones.
    branch: Option<Attempt>,
    /// The last round that was in doubt.
    pub last_doubt: Option<RoundId>,
    /// The reply of each closed round.
    replies: Vec<Closed>,
    phase: Phase,
}

#[derive(Clone, Debug)]
enum Phase {
    Running(Writer),
    Waiting(Vec<Open>),
    Done,
}

/// The one attempt that may write a running round.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub attempt: Attempt,
    pub resumable: bool,
    pub lease: Duration,
    pub has_given_up: bool,
    /// How many writers the round had before this one. A task may outlast many replicas, so a task counts only the
    /// writers that died since a step last finished.
    pub takeovers: u32,
    knows_outcome: bool,
}

impl Writer {
    fn new(attempt: Attempt, resumable: bool, lease_ms: u64, takeovers: u32) -> Self {
        Self {
            attempt,
            resumable,
            lease: Duration::from_millis(lease_ms),
            has_given_up: false,
            takeovers,
            knows_outcome: true,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Closed {
    /// The round asked questions. `branch` goes into the handle for the next round.
    Suspended {
        requests: String,
        branch: Option<Attempt>,
    },
    /// The round was in doubt, and closed with the engine's own question of whether to go on.
    Doubted {
        branch: Attempt,
    },
    BecameTask,
    Joined {
        sealed_secret: [u8; 16],
    },
    Finished {
        kept: Kept,
        knows_outcome: bool,
        is_cancelled: bool,
    },
}

/// What a request for one round finds.
#[derive(Debug)]
pub enum Status<'a> {
    /// The log has no record that a handle for this round was given out. Either none was, or the store has lost it.
    Unknown,
    Waiting,
    Running(Writer),
    Closed(&'a Closed),
}

/// To a replay, a review's decision is an answer like any other.
fn answer_of(review: &Review) -> Option<Entry> {
    Some(CallEvent::Answered { name: review.question.clone(), answer: review.answer()? }.into())
}

impl CallState {
    /// Folds a whole log. Returns `None` if there are no entries, which means that the log does not exist.
    pub fn fold(entries: Vec<Bytes>, read_in: Option<Epoch>) -> Result<Option<Self>, Unreadable> {
        if entries.is_empty() {
            return Ok(None);
        }
        let (mut entries, mut len) = (entries.into_iter(), 0);
        let (attempt, header, first) = loop {
            let entry = entries.next().ok_or(Unreadable::Order)?;
            len += 1;
            match format::decode(&entry)? {
                (attempt, Some(CallEvent::Created(header))) => break (attempt, header, entry),
                (_, Some(_)) => return Err(Unreadable::Order),
                (_, None) => {}
            }
        };
        let mut state = Self {
            header,
            task: None,
            revocation: None,
            is_settled: false,
            caller: None,
            extras: None,
            secrets: None,
            history: Vec::new(),
            len,
            bytes: first.len(),
            last: first,
            read_in,
            written_in: None,
            branch: None,
            last_doubt: None,
            replies: Vec::new(),
            phase: Phase::Running(Writer::new(attempt, false, 0, 0)),
        };
        state.extend(entries)?;
        // The first round is written in one append, so it is never found running.
        if state.replies.is_empty() { Err(Unreadable::Order) } else { Ok(Some(state)) }
    }

    pub fn extend(&mut self, entries: impl IntoIterator<Item = Bytes>) -> Result<(), Unreadable> {
        for entry in entries {
            if let (attempt, Some(decoded)) = Entry::decode(&entry)? {
                self.apply(attempt, decoded)?;
            }
            self.len += 1;
            self.bytes += entry.len();
            self.last = entry;
        }
        Ok(())
    }

    /// The one gate that every change of state passes.
    fn apply(&mut self, attempt: Attempt, entry: Entry) -> Result<(), Unreadable> {
        match (&mut self.phase, self.task.as_deref_mut(), entry) {
            (Phase::Waiting(_), _, entry @ Entry::Event(CallEvent::Claimed { resumable, lease_ms, .. })) => {
                self.start_writing(Writer::new(attempt, resumable, lease_ms, 0), entry)?;
            }
            (Phase::Running(writer), task, entry @ Entry::Event(CallEvent::TakenOver { lease_ms }))
                if writer.resumable =>
            {
                let counts = task.is_none() || !writer.has_given_up;
                let successor = Writer::new(attempt, true, lease_ms, writer.takeovers + u32::from(counts));
                self.start_writing(successor, entry)?;
            }
            (Phase::Waiting(_) | Phase::Running(_), _, entry @ Entry::Event(CallEvent::Doubted { branch, .. })) => {
                (self.last_doubt, self.branch) = (Some(self.current_round()), Some(branch));
                self.start_writing(Writer::new(attempt, false, 0, 0), entry)?;
            }
            (Phase::Waiting(open), Some(task), Entry::Event(CallEvent::Answered { name, answer })) => {
                task.answer(open, &name, &answer)?;
                self.history.push(CallEvent::Answered { name, answer }.into());
            }
            (Phase::Waiting(_), Some(task), Entry::Event(CallEvent::Voted { review, vote })) => {
                let caller = &self.header.principal.as_ref().ok_or(Unreadable::Order)?.user;
                self.history.extend(answer_of(task.reviews.vote(review, vote, attempt, caller)?));
            }
            (Phase::Waiting(_), Some(task), Entry::Event(CallEvent::Expired { review })) => {
                self.history.extend(answer_of(task.reviews.expire(review)?));
            }
            (Phase::Waiting(_) | Phase::Running(_), Some(task), Entry::Event(CallEvent::Cancelled)) => {
                task.is_cancelled = true;
            }
            (
                Phase::Waiting(_) | Phase::Running(_),
                Some(_),
                Entry::Event(CallEvent::Ended { kept, knows_outcome, is_cancelled }),
            ) => self.finish(Closed::Finished { kept, knows_outcome, is_cancelled }),
            (_, Some(task), Entry::Note(Note::Time(unix_ms))) => {
                task.updated_unix_ms = task.updated_unix_ms.max(unix_ms)
            }
            (_, Some(task), Entry::Note(Note::Reprieved(epoch))) => task.reprieved_in = Some(epoch),
            (_, _, Entry::Note(Note::Caller(caller))) => self.caller = Some(caller.into()),
            (_, _, Entry::Note(Note::Extras(extras))) => self.extras = Some(extras),
            (_, _, Entry::Note(Note::Secrets(places))) => self.secrets = Some(places),
            (_, _, Entry::Note(Note::Settled(_))) => self.is_settled = true,
            (_, _, Entry::Note(Note::Revoked(revocation))) => {
                self.revocation = Some(revocation.clone().into());
                self.history.push(Note::Revoked(revocation).into());
            }
            (Phase::Running(writer), _, entry) if writer.attempt == attempt => self.apply_of_writer(entry)?,
            // A note is valid anywhere in a log, but those not matched above have an effect only if the round's writer
            // wrote them.
            (_, _, Entry::Note(_)) => {}
            _ => return Err(Unreadable::Order),
        }
        Ok(())
    }

    fn apply_of_writer(&mut self, entry: Entry) -> Result<(), Unreadable> {
        let (Phase::Running(writer), round) = (&mut self.phase, self.replies.len() as u32) else {
            return Err(Unreadable::Order);
        };
        match entry {
            Entry::Event(CallEvent::Heartbeat) | Entry::Note(Note::Time(_) | Note::Reprieved(_)) => {}
            Entry::Note(Note::LeaseGivenUp) => writer.has_given_up = true,
            Entry::Note(Note::OutcomeUnknown) => writer.knows_outcome = false,
            Entry::Note(Note::Epoch(epoch)) => self.written_in = Some(epoch),
            Entry::Event(CallEvent::BecameTask(header)) if self.task.is_none() => {
                self.task = Some(Box::new(TaskState::new(header, round)));
                self.suspend(Closed::BecameTask, Vec::new())?;
            }
            Entry::Event(CallEvent::BecameTaskAtReviews(header, open)) if self.task.is_none() => {
                self.task = Some(Box::new(TaskState::new(header, round)));
                self.suspend(Closed::BecameTask, open)?;
            }
            Entry::Event(CallEvent::Joined { sealed_secret }) if self.task.is_none() => {
                self.finish(Closed::Joined { sealed_secret });
            }
            Entry::Event(CallEvent::Suspended { open, requests }) => {
                let reply = match (&open[..], self.branch) {
                    ([Open { kind: OpenKind::Doubt, .. }], Some(branch)) => Closed::Doubted { branch },
                    (_, branch) => Closed::Suspended { requests, branch },
                };
                self.suspend(reply, open)?;
            }
            Entry::Event(CallEvent::Finished(kept)) => {
                let knows_outcome = writer.knows_outcome;
                self.finish(Closed::Finished { kept, knows_outcome, is_cancelled: false });
            }
            Entry::Event(CallEvent::StepFinished { .. }) if self.task.is_some() => {
                writer.takeovers = 0;
                self.history.push(entry);
            }
            Entry::Event(CallEvent::Reopened { ref name, .. }) if let Some(task) = &mut self.task => {
                task.reviews.void(name);
                self.history.push(entry);
            }
            Entry::Event(CallEvent::Settled { ref name, .. }) if let Some(task) = &mut self.task => {
                task.reviews.make_final(name);
                self.history.push(entry);
            }
            Entry::Event(
                CallEvent::StepStarted { .. }
                | CallEvent::StepFinished { .. }
                | CallEvent::Reopened { .. }
                | CallEvent::Settled { .. },
            )
            | Entry::Note(_) => self.history.push(entry),
            Entry::Event(_) => return Err(Unreadable::Order),
        }
        Ok(())
    }

    fn start_writing(&mut self, writer: Writer, entry: Entry) -> Result<(), Unreadable> {
        self.phase = Phase::Running(writer);
        self.history.push(entry);
        match &mut self.task {
            Some(task) => return task.start_round(),
            None => self.written_in = None,
        }
        Ok(())
    }

    fn suspend(&mut self, reply: Closed, open: Vec<Open>) -> Result<(), Unreadable> {
        match &mut self.task {
            Some(task) => task.reviews.open(&open),
            None if open.iter().any(|question| question.review().is_some()) => return Err(Unreadable::Order),
            None => {}
        }
        self.replies.push(reply);
        self.history.push(CallEvent::Suspended { open: open.clone(), requests: String::new() }.into());
        self.phase = Phase::Waiting(open);
        Ok(())
    }

    fn finish(&mut self, reply: Closed) {
        self.replies.push(reply);
        self.phase = Phase::Done;
    }

    /// The same state without what only a round needs: the history, a task's arguments, and the questions of
    /// earlier rounds. It can be extended like any other.
    pub fn outline(&self) -> Self {
        let last = self.replies.len() - 1;
        let replies = self.replies.iter().enumerate().map(|(round, reply)| match reply {
            Closed::Suspended { branch, .. } if round < last => {
                Closed::Suspended { requests: String::new(), branch: *branch }
            }
            other => other.clone(),
        });
        Self {
            header: self.header.clone(),
            task: self.task.as_ref().map(|task| Box::new(task.outline())),
            revocation: self.revocation.clone(),
            caller: self.caller.clone(),
            extras: None,
            secrets: None,
            history: Vec::new(),
            // A store may return entries as slices of one buffer, and a clone would keep that whole buffer alive.
            last: Bytes::copy_from_slice(&self.last),
            replies: replies.collect(),
            phase: self.phase.clone(),
            ..*self
        }
    }

    /// How the most recently closed round ended.
    pub fn last_reply(&self) -> &Closed {
        self.replies.last().expect("a log is created with its first round's reply")
    }

    /// The writer of the round that is running, or was until it was interrupted.
    pub fn writer(&self) -> Option<Writer> {
        if let Phase::Running(writer) = self.phase { Some(writer) } else { None }
    }

    /// The questions that await a claim.
    pub fn open(&self) -> &[Open] {
        if let Phase::Waiting(open) = &self.phase { open } else { &[] }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// Whether the store may have lost a claim or a takeover that came after these entries.
    pub fn is_in_doubt(&self) -> bool {
        !self.is_done() && self.written_in.zip(self.read_in).is_some_and(|(written, read)| written != read)
    }

    /// Whether a round that starts now has to record its epoch. A task's round does so only if the epoch has changed.
    pub fn next_round_names_epoch(&self) -> bool {
        self.task.is_none() || self.written_in != self.read_in
    }

    /// The round that is waiting or running, or else the one that finished the call.
    pub fn current_round(&self) -> RoundId {
        let number = self.replies.len() - usize::from(self.is_done());
        RoundId { number: number as u32, branch: self.branch_of(number).flatten() }
    }

    /// The branch in the handle for round `number`. The outer `None` means that no such handle was given out, and the
    /// inner one that the call had never been in doubt.
    fn branch_of(&self, number: usize) -> Option<Option<Attempt>> {
        match self.replies.get(number.checked_sub(1)?)? {
            Closed::Suspended { branch, .. } => Some(*branch),
            Closed::Doubted { branch } => Some(Some(*branch)),
            Closed::BecameTask => Some(self.branch_of(number - 1).flatten()),
            Closed::Joined { .. } | Closed::Finished { .. } => None,
        }
    }

    pub fn status(&self, round: RoundId) -> Status<'_> {
        if self.branch_of(round.number as usize) != Some(round.branch) {
            return Status::Unknown;
        }
        match (self.replies.get(round.number as usize), &self.phase) {
            (Some(closed), _) => Status::Closed(closed),
            (None, Phase::Running(writer)) => Status::Running(*writer),
            (None, _) => Status::Waiting,
        }
    }
}
