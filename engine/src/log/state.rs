//! The fold: what a call's log says, as a pure function of its entries. No store, no clock.
//!
//! ```text
//!  Created ─▶ Running ──Suspended──▶ Waiting ──Claimed──▶ Running …        Ended, from any of them ─▶ Done
//!              │   ▲
//!              └───┘  Interrupted, Heartbeat, TakenOver, and what a round remembers (StepStarted … MadeFinal)
//! ```
//!
//! The store's epoch changes whenever it may have lost writes. A call that is not done, and is read in another epoch
//! than it was written in, is therefore in doubt. `Doubted` then takes the place of `Claimed` or `TakenOver`.
//!
//! A round can make the call a task, and then waits with no question. Anyone may add to a task's log: `Answered` while
//! it waits, and `Cancelled`, after which no round starts. A task that waits for [reviews](super::review) gets its
//! answers from `Voted` and `Expired`, and one that [waits](super::waits) goes on after `WaitOver` or `Delivered`.
//!
//! A running round can ask *in place*: `AskedInPlace` gives it a reply as `Suspended` would, and its writer goes on in
//! the next round, which is never claimed. Anyone may add the first `Answered`.
//!
//! A call that is done can still owe [undos](super::undo).
//!
//! The first round has number 0, and the handle for round `n` is given out when round `n - 1` suspends.

use std::sync::Arc;

use super::{
    RoundId,
    format::{
        Answered, Attempt, CallEvent, CallOutcome, Caller, End, Entry, Epoch, Header, Intervention, Note, Open,
        OpenKind, ReviewState, ReviewSummary, TaskHeader, Unreadable,
    },
    review::{Decision, Review, Reviews},
    task::TaskState,
    undo::{UndoState, Undos},
};

#[derive(Clone, Debug)]
pub struct Log {
    pub header: Header,
    pub task: Option<Box<TaskState>>,
    pub revocation: Option<Arc<Intervention>>,
    pub settlement: Option<Arc<Intervention>>,
    /// The credentials and capabilities of the last client. Only an unattended task records them.
    pub caller: Option<Arc<Caller>>,
    /// The arguments as JSON, if the call is a task or may owe undos, and any parameters beside them.
    pub arguments: Option<Arc<str>>,
    pub extras: Option<String>,
    /// Where a task's arguments have secrets that their names do not give away.
    pub secrets: Option<String>,
    /// The last epoch that a round has recorded. A log that has none is never in doubt.
    pub written_in: Option<Epoch>,
    /// The branch that the last doubt started. Later handles carry it, which tells their rounds from lost ones.
    branch: Option<Attempt>,
    /// The last round that was in doubt.
    pub last_doubt: Option<RoundId>,
    /// The writer of a round that someone else has ended, and that round's outcome if it has come since.
    pub cut_short: Option<Writer>,
    pub late_outcome: Option<CallOutcome>,
    pub undos: Undos,
    /// Present if the running round began with a question that its writer asked in place.
    pub in_place: Option<Box<InPlace>>,
    /// Every attempt that has been a round's writer.
    writers: Vec<Attempt>,
    /// For each closed round, its reply, and the attempt that closed it unless that went on.
    replies: Vec<(Option<Attempt>, Closed)>,
    phase: Phase,
}

#[derive(Clone, Debug)]
enum Phase {
    Running(Writer),
    Waiting(Vec<Open>),
    Done,
}

#[derive(Clone, Debug)]
pub struct InPlace {
    /// Absent if the question has been withdrawn.
    pub question: Option<Open>,
    pub answer: Option<Answered>,
}

/// The one attempt that may write a running round.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub attempt: Attempt,
    pub resumable: bool,
    pub has_given_up: bool,
    pub is_interrupted: bool,
    /// Whether it is recorded that nobody will take the round over.
    pub is_interrupted_for_good: bool,
    /// How many writers the round had before this one. A task may outlast many replicas, so a task counts only the
    /// writers that died since a step last finished.
    pub takeovers: u32,
    /// How many of its replay's entries are in the log.
    pub recorded: usize,
}

impl Writer {
    fn new(attempt: Attempt, resumable: bool, takeovers: u32) -> Self {
        let (has_given_up, is_interrupted, is_interrupted_for_good, recorded) = Default::default();
        Self { attempt, resumable, has_given_up, is_interrupted, is_interrupted_for_good, takeovers, recorded }
    }
}

#[derive(Clone, Debug)]
pub enum Closed {
    /// The round asked questions. `branch` goes into the handle for the next round.
    Suspended {
        requests: Arc<str>,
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
    Ended(Arc<End>),
}

/// What a request for one round finds.
#[derive(Debug)]
pub enum Status<'a> {
    /// The log has no record that a handle for this round was given out. Either none was, or the store has lost it.
    Unknown,
    Waiting,
    Running,
    Closed(&'a Closed),
}

/// To a replay, a review's decision is an answer like any other.
fn answer_of(review: &Review) -> Option<Entry> {
    Some(CallEvent::Answered { name: review.question.clone(), answer: review.answer()? }.into())
}

impl Log {
    /// The log after its first event, which `attempt` wrote.
    pub fn new(attempt: Attempt, header: Header) -> Self {
        Self {
            header,
            task: None,
            revocation: None,
            settlement: None,
            caller: None,
            arguments: None,
            extras: None,
            secrets: None,
            written_in: None,
            branch: None,
            last_doubt: None,
            cut_short: None,
            late_outcome: None,
            undos: Undos::default(),
            in_place: None,
            writers: vec![attempt],
            replies: Vec::new(),
            phase: Phase::Running(Writer::new(attempt, false, 0)),
        }
    }

    /// The one gate that every change of state passes. Returns what a replay needs to know of the entry.
    pub fn apply(&mut self, attempt: Attempt, entry: Entry) -> Result<Option<Entry>, Unreadable> {
        let is_done = self.is_done();
        match (&mut self.phase, self.task.as_deref_mut(), entry) {
            (Phase::Waiting(_), _, entry @ Entry::Event(CallEvent::Claimed { resumable, .. })) => {
                return self.start_writing(Writer::new(attempt, resumable, 0), entry);
            }
            (Phase::Running(writer), task, entry @ Entry::Event(CallEvent::TakenOver { .. })) if writer.resumable => {
                let takeovers = writer.takeovers + u32::from(task.is_none() || !writer.has_given_up);
                return self.start_writing(Writer::new(attempt, true, takeovers), entry);
            }
            (_, _, entry @ Entry::Event(CallEvent::Doubted { branch, .. })) if !is_done => {
                (self.last_doubt, self.branch) = (Some(self.current_round()), Some(branch));
                return self.start_writing(Writer::new(attempt, false, 0), entry);
            }
            (Phase::Running(writer), _, Entry::Event(CallEvent::Interrupted { is_final })) => {
                (writer.is_interrupted, writer.is_interrupted_for_good) = (true, is_final);
            }
            (Phase::Waiting(open), Some(task), Entry::Event(CallEvent::Answered { name, answer })) => {
                task.answer(open, &name, &answer)?;
                return Ok(Some(CallEvent::Answered { name, answer }.into()));
            }
            (Phase::Running(_), _, Entry::Event(CallEvent::Answered { name, answer })) => {
                let is_open = self.asked_in_place().is_some_and(|question| question.name == name);
                self.in_place.as_mut().filter(|_| is_open).ok_or(Unreadable::Order)?.answer = Some(answer);
            }
            (Phase::Waiting(_), Some(task), Entry::Event(CallEvent::Voted { review, vote })) => {
                let caller = &self.header.principal.as_ref().ok_or(Unreadable::Order)?.user;
                return Ok(answer_of(task.reviews.vote(review, vote, caller)?));
            }
            (_, Some(task), Entry::Event(CallEvent::Expired { review })) if !is_done => {
                return Ok(answer_of(task.reviews.expire(review)?));
            }
            (_, Some(task), Entry::Event(CallEvent::Cancelled)) if !is_done => task.is_cancelled = true,
            (Phase::Waiting(_), Some(_), entry @ Entry::Event(CallEvent::WaitOver { .. })) => return Ok(Some(entry)),
            (_, _, entry @ Entry::Event(CallEvent::Delivered { .. })) if !is_done => return Ok(Some(entry)),
            (_, _, Entry::Event(CallEvent::Ended(end))) if !is_done => {
                self.cut_short = self.writer().filter(|writer| writer.attempt != attempt);
                self.undos.end(&end);
                self.close(attempt, Closed::Ended(end.into()), Phase::Done);
            }
            (Phase::Done, _, Entry::Event(CallEvent::Undo(event))) => self.undos.apply(attempt, event)?,
            (Phase::Done, _, Entry::Event(CallEvent::EndedLate(outcome))) => self.late_outcome = Some(outcome),
            (_, _, Entry::Note(Note::Outgoing(_))) => {}
            (_, _, Entry::Note(Note::Caller(caller))) => self.caller = Some(caller.into()),
            (_, _, Entry::Note(Note::Extras(extras))) => self.extras = Some(extras),
            (_, _, Entry::Note(Note::Secrets(places))) => self.secrets = Some(places),
            (_, _, Entry::Note(Note::Settled(settlement))) => {
                (self.settlement, self.undos.state) = (Some(settlement.into()), UndoState::NotOwed);
            }
            (_, _, Entry::Note(Note::Revoked(revocation))) => self.revocation = Some(revocation.into()),
            (Phase::Running(writer), _, entry) if writer.attempt == attempt => {
                return self.apply_of_writer(attempt, entry);
            }
            // A note is valid anywhere in a log, but those not matched above have an effect only if the round's writer
            // wrote them.
            (_, _, Entry::Note(_)) => {}
            _ => return Err(Unreadable::Order),
        }
        Ok(None)
    }

    fn apply_of_writer(&mut self, attempt: Attempt, entry: Entry) -> Result<Option<Entry>, Unreadable> {
        let Phase::Running(writer) = &mut self.phase else { return Err(Unreadable::Order) };
        match entry {
            Entry::Event(CallEvent::Heartbeat) => {
                (writer.is_interrupted, writer.is_interrupted_for_good) = (false, false)
            }
            Entry::Note(Note::LeaseGivenUp) => writer.has_given_up = true,
            Entry::Note(Note::Resumable) => writer.resumable = true,
            Entry::Note(Note::Epoch(epoch)) => self.written_in = Some(epoch),
            Entry::Note(Note::Adopted) | Entry::Event(CallEvent::Waits(_)) => return Ok(Some(entry)),
            Entry::Event(CallEvent::BecameTask(header)) if self.task.is_none() => {
                return self.become_task(attempt, header, Vec::new());
            }
            Entry::Event(CallEvent::BecameTaskAtReviews(header, open)) if self.task.is_none() => {
                return self.become_task(attempt, header, open);
            }
            Entry::Event(CallEvent::Joined { sealed_secret }) if self.task.is_none() => {
                self.close(attempt, Closed::Joined { sealed_secret }, Phase::Done);
            }
            Entry::Event(CallEvent::Suspended { open, requests }) => {
                let reply = match (&open[..], self.branch) {
                    ([Open { kind: OpenKind::Doubt, .. }], Some(branch)) => Closed::Doubted { branch },
                    (_, branch) => Closed::Suspended { requests: requests.into(), branch },
                };
                return self.suspend(attempt, reply, open);
            }
            Entry::Event(CallEvent::AskedInPlace { mut open, requests }) if !writer.resumable => {
                self.replies.push((None, Closed::Suspended { requests: requests.into(), branch: self.branch }));
                self.in_place = Some(InPlace { question: open.pop(), answer: None }.into());
                return Ok(Some(CallEvent::AskedInPlace { open, requests: String::new() }.into()));
            }
            Entry::Event(
                CallEvent::StepStarted { .. }
                | CallEvent::StepFinished { .. }
                | CallEvent::StepFaulted { .. }
                | CallEvent::Reopened { .. }
                | CallEvent::MadeFinal { .. },
            )
            | Entry::Note(_) => {
                writer.recorded += 1;
                match (&entry, &mut self.task) {
                    (Entry::Event(CallEvent::StepFinished { .. } | CallEvent::StepFaulted { .. }), Some(_)) => {
                        writer.takeovers = 0
                    }
                    (Entry::Event(CallEvent::Reopened { name, .. }), Some(task)) => task.reviews.void(name),
                    (Entry::Event(CallEvent::MadeFinal { name, .. }), Some(task)) => task.reviews.make_final(name),
                    (Entry::Note(Note::Undoable(step)), _) => self.undos.pending.push(step.clone()),
                    (Entry::Note(Note::Arguments(arguments, extras)), _) => {
                        (self.arguments, self.extras) = (Some(arguments.as_str().into()), extras.clone());
                    }
                    _ => {}
                }
                return Ok(Some(entry));
            }
            Entry::Event(_) => return Err(Unreadable::Order),
        }
        Ok(None)
    }

    fn become_task(
        &mut self,
        attempt: Attempt,
        header: TaskHeader,
        open: Vec<Open>,
    ) -> Result<Option<Entry>, Unreadable> {
        self.task = Some(Box::new(TaskState::new(&header, self.replies.len() as u32)));
        self.arguments = Some(header.arguments.into());
        self.suspend(attempt, Closed::BecameTask, open)
    }

    fn start_writing(&mut self, writer: Writer, entry: Entry) -> Result<Option<Entry>, Unreadable> {
        (self.phase, self.in_place) = (Phase::Running(writer), None);
        self.writers.push(writer.attempt);
        self.task.as_deref_mut().map_or(Ok(()), TaskState::start_round).map(|()| Some(entry))
    }

    fn suspend(&mut self, attempt: Attempt, reply: Closed, open: Vec<Open>) -> Result<Option<Entry>, Unreadable> {
        match &mut self.task {
            Some(task) => task.reviews.open(&open),
            None if open.iter().any(|question| question.review().is_some()) => return Err(Unreadable::Order),
            None => {}
        }
        self.close(attempt, reply, Phase::Waiting(open.clone()));
        Ok(Some(CallEvent::Suspended { open, requests: String::new() }.into()))
    }

    fn close(&mut self, attempt: Attempt, reply: Closed, phase: Phase) {
        self.replies.push((Some(attempt), reply));
        (self.phase, self.in_place) = (phase, None);
    }

    /// How the most recently closed round ended.
    pub fn last_reply(&self) -> Option<&Closed> {
        self.replies.last().map(|(_, reply)| reply)
    }

    pub fn was_written_by(&self, attempt: Attempt) -> bool {
        self.writers.contains(&attempt)
    }

    pub fn was_closed_by(&self, attempt: Attempt) -> bool {
        self.replies.iter().any(|(closer, _)| *closer == Some(attempt))
    }

    /// The writer of the round that is running, or was until it was interrupted.
    pub fn writer(&self) -> Option<Writer> {
        if let Phase::Running(writer) = self.phase { Some(writer) } else { None }
    }

    /// The questions that await a claim.
    pub fn open(&self) -> &[Open] {
        if let Phase::Waiting(open) = &self.phase { open } else { &[] }
    }

    /// The question whose answer a running round awaits.
    pub fn asked_in_place(&self) -> Option<&Open> {
        let is_alive = self.writer().is_some_and(|writer| !writer.is_interrupted_for_good);
        self.in_place.as_ref().filter(|asked| is_alive && asked.answer.is_none())?.question.as_ref()
    }

    /// The round that closed last, with its reply.
    pub fn last_closed(&self) -> Option<(RoundId, &Closed)> {
        let number = self.replies.len().checked_sub(1)?;
        Some((RoundId { number: number as u32, branch: self.branch_of(number)? }, self.last_reply()?))
    }

    /// The open questions that still wait for the client or for a page.
    pub fn unanswered(&self) -> Vec<Open> {
        if let Some(question) = self.asked_in_place() {
            return vec![question.clone()];
        }
        self.task.as_ref().map_or_else(|| self.open().to_vec(), |task| task.unanswered(self.open()))
    }

    /// Every review that the call has had, oldest first.
    pub fn reviews(&self) -> &Reviews {
        static NONE: Reviews = Reviews::NONE;
        self.task.as_ref().map_or(&NONE, |task| &task.reviews)
    }

    /// The number of the newest review of the same question, if that is another.
    pub fn successor_of(&self, review: &Review) -> Option<u64> {
        let latest = self.reviews().latest_of(&review.question)?.terms.number;
        (latest != review.terms.number).then_some(latest)
    }

    pub fn state_of(&self, review: &Review) -> ReviewState {
        match review.decision {
            Decision::Rejected => ReviewState::Rejected,
            Decision::Expired => ReviewState::Expired,
            _ if self.successor_of(review).is_some() => ReviewState::Replaced,
            _ if review.is_void => ReviewState::Withdrawn,
            Decision::Approved => ReviewState::Approved,
            Decision::Open if self.is_done() || !review.is_awaited => ReviewState::Withdrawn,
            Decision::Open => ReviewState::Open,
        }
    }

    pub fn summary_of(&self, review: &Review) -> ReviewSummary {
        let (terms, state) = (&review.terms, self.state_of(review));
        ReviewSummary {
            number: terms.number,
            state,
            groups: review.groups().map(|(name, quorum, approvals)| (name.clone(), quorum, approvals)).collect(),
            opened_ms: terms.opened_unix_ms,
            closes_ms: terms.closes_unix_ms(),
            changed_ms: review.votes.last().map_or(terms.opened_unix_ms, |vote| vote.unix_ms),
            replaced_by: self.successor_of(review).filter(|_| state == ReviewState::Replaced),
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    pub fn is_cancelled(&self) -> bool {
        self.task.as_ref().is_some_and(|task| task.is_cancelled)
    }

    /// The round that is waiting or running, or else the one that finished the call.
    pub fn current_round(&self) -> RoundId {
        let number = self.replies.len() - usize::from(self.is_done());
        RoundId { number: number as u32, branch: self.branch_of(number).flatten() }
    }

    /// The branch in the handle for round `number`. The outer `None` means that no such handle was given out, and the
    /// inner one that the call had never been in doubt.
    fn branch_of(&self, number: usize) -> Option<Option<Attempt>> {
        let Some(before) = number.checked_sub(1) else { return Some(None) };
        match &self.replies.get(before)?.1 {
            Closed::Suspended { branch, .. } => Some(*branch),
            Closed::Doubted { branch } => Some(Some(*branch)),
            Closed::BecameTask => self.branch_of(before),
            Closed::Joined { .. } | Closed::Ended(_) => None,
        }
    }

    pub fn status(&self, round: RoundId) -> Status<'_> {
        if self.branch_of(round.number as usize) != Some(round.branch) {
            return Status::Unknown;
        }
        match (self.replies.get(round.number as usize), &self.phase) {
            (Some((_, closed)), _) => Status::Closed(closed),
            (None, Phase::Running(_)) => Status::Running,
            (None, _) => Status::Waiting,
        }
    }
}
