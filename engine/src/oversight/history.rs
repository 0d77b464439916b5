//! A call's log, in words for an operator.

use std::time::SystemTime;

use super::stored::Stored;
use crate::{
    log::format::{Answered, Attempt, CallEvent, Entry, Intervention, Note, Open, OpenKind, Vote},
    quote::{quote, quote_briefly},
    timing::system_time,
};

/// One thing in a call's history.
#[derive(Clone, Debug)]
pub struct Happening {
    text: String,
    at: Option<SystemTime>,
}

impl Happening {
    /// A sentence or two for people, whose wording may change.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// When it happened, if that is stored. A task stores most times, and other calls store few.
    pub fn at(&self) -> Option<SystemTime> {
        self.at
    }
}

#[derive(Default)]
struct Historian {
    happenings: Vec<Happening>,
    /// The time from the last `Note::Time`, which precedes the entries that it dates.
    stamp: Option<u64>,
    /// The attempt of an operator's act. Its events are left out, since the claim or takeover with which an operator
    /// ends a call runs nothing.
    operator: Option<Attempt>,
    memo: Option<String>,
}

pub(super) fn history(stored: &Stored) -> Vec<Happening> {
    let mut historian = Historian::default();
    for (attempt, entry) in stored.entries.iter().filter_map(|entry| Entry::decode(entry).ok()) {
        match entry {
            Some(Entry::Note(note)) => historian.note(attempt, note),
            Some(Entry::Event(CallEvent::Created(header))) => {
                let alias =
                    (header.id != stored.address.0).then(|| format!(" Its id in traces is {}.", stored.id.as_str()));
                historian.add_at(format!("The call began.{}", alias.unwrap_or_default()), header.created_unix_ms);
            }
            Some(Entry::Event(_)) if historian.operator == Some(attempt) => {}
            Some(Entry::Event(event)) => historian.event(event),
            None => {}
        }
    }
    historian.happenings
}

impl Historian {
    fn add(&mut self, text: impl Into<String>) {
        self.happenings.push(Happening { text: text.into(), at: self.stamp.take().map(system_time) });
    }

    fn add_at(&mut self, text: String, unix_ms: u64) {
        self.stamp = Some(unix_ms);
        self.add(text);
    }

    fn note(&mut self, attempt: Attempt, note: Note) {
        match note {
            Note::Time(unix_ms) => self.stamp = Some(unix_ms),
            Note::Memo(name) => self.memo = Some(name),
            Note::LeaseGivenUp => self.add("Its replica stopped."),
            Note::Repeats(_) => self.add("It was found to repeat an earlier call."),
            Note::Adopted => self.add("An identical call took it over."),
            Note::Revoked(Intervention { by, text, unix_ms }) => {
                self.operator = Some(attempt);
                self.add_at(format!("{} revoked it: {}", quote_briefly(by), quote(&text)), unix_ms);
            }
            Note::Settled(Intervention { by, text, unix_ms }) => {
                self.operator = Some(attempt);
                self.add_at(format!("{} settled it: {}", quote_briefly(by), quote(&text)), unix_ms);
            }
            Note::Caller(_) | Note::Extras(_) | Note::Secrets(_) | Note::Reprieved(_) => {}
            Note::MemoSettled(_)
            | Note::Epoch(_)
            | Note::OutcomeUnknown
            | Note::Shown { .. }
            | Note::Counted { .. } => {}
        }
    }

    fn event(&mut self, event: CallEvent) {
        match event {
            CallEvent::Created(_) | CallEvent::Heartbeat | CallEvent::Settled { .. } => {}
            CallEvent::Claimed { answers, .. } => {
                self.stamp = None;
                answers.iter().for_each(|(name, answer)| self.answer(name, answer));
                self.add("A round started.");
            }
            CallEvent::Doubted { answers, .. } => {
                self.stamp = None;
                answers.iter().for_each(|(name, answer)| self.answer(name, answer));
                self.add("The store may have lost part of its record.");
            }
            CallEvent::Answered { name, answer } => self.answer(&name, &answer),
            CallEvent::TakenOver { .. } => self.add("Its round was interrupted, and was taken over."),
            CallEvent::StepStarted { name } => self.add(format!("The step {} started.", quote_briefly(name))),
            CallEvent::StepFinished { name, .. } if self.memo.take_if(|memo| *memo == name).is_some() => {}
            CallEvent::StepFinished { name, result } => {
                self.add(format!(
                    "The step {} {}.",
                    quote_briefly(name),
                    if result.is_ok() { "succeeded" } else { "failed" }
                ));
            }
            CallEvent::Reopened { name, changed: true } => {
                self.add(format!("The question {} had changed, so its answer was dropped.", quote_briefly(name)));
            }
            CallEvent::Reopened { name, .. } => self.add(format!("The answer to {} was invalid.", quote_briefly(name))),
            CallEvent::Suspended { open, .. } if open.is_empty() => self.add("It paused for its replica's shutdown."),
            CallEvent::Suspended { open, .. } => open.iter().for_each(|question| self.question(question)),
            CallEvent::BecameTask(task) => self.add_at("It became a task.".into(), task.created_unix_ms),
            CallEvent::BecameTaskAtReviews(task, open) => {
                self.add_at("It became a task.".into(), task.created_unix_ms);
                open.iter().for_each(|question| self.question(question));
            }
            CallEvent::Voted { vote: Vote { user, rejection, unix_ms }, .. } => {
                let verb = rejection.map_or("approved.".into(), |reason| format!("rejected it: {}", quote(&reason)));
                self.add_at(format!("{} {verb}", quote_briefly(user)), unix_ms);
            }
            CallEvent::Expired { .. } => self.add("A review was found to have expired."),
            CallEvent::Cancelled => self.add("Its client cancelled it."),
            CallEvent::Joined { .. } => self.add("It joined the task of an identical call."),
            CallEvent::Finished(_) | CallEvent::Ended { .. } => self.add("It ended."),
        }
    }

    fn question(&mut self, Open { name, kind, .. }: &Open) {
        match kind {
            OpenKind::Doubt => self.add("The client was asked whether to go on."),
            OpenKind::Url { consented: true, .. } => {
                self.add(format!("It waited for the page of {}.", quote_briefly(name)))
            }
            OpenKind::Review(terms) => {
                let text = format!(
                    "The review {} opened, for {} of {}.",
                    quote_briefly(name),
                    terms.quorum,
                    quote_briefly(&terms.group)
                );
                self.add_at(text, terms.opened_unix_ms);
            }
            _ => self.add(format!("The client was asked {}.", quote_briefly(name))),
        }
    }

    fn answer(&mut self, name: &str, answer: &Answered) {
        let fate = match answer {
            Answered::Accepted(_) | Answered::Approved { .. } => "was answered",
            Answered::Consented => "was opened in a browser",
            Answered::Declined | Answered::ChoseNo => "was declined",
            Answered::Cancelled => "was dismissed",
            Answered::TimedOut | Answered::Expired { .. } => "timed out",
            Answered::PageRefused(_) | Answered::Rejected { .. } => "was refused",
            Answered::Malformed | Answered::ClientError(_) => "got an error in place of an answer",
        };
        self.add(format!("The question {} {fate}.", quote_briefly(name)));
    }
}
