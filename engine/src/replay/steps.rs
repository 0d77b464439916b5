//! When a step or memo runs, and when its recorded result is used.

use rmcp::model::ErrorCode;

use super::{Replay, memory::Done};
use crate::{
    ending::Cause,
    error::{Failure, FailureKind},
    log::format::{CallEvent, Note, StepFault, StoredError},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Step,
    Memo,
    /// A memo inside a resolver. Unlike the handler's memos, it is not outdated by other resolvers' later answers.
    MemoOfResolver,
}

#[derive(Debug)]
pub enum Start {
    Run {
        /// Whether an earlier try has started and not finished, and so may have taken effect.
        is_again: bool,
    },
    /// Holds the recorded value as JSON, or the error.
    Reuse(Result<String, Failure>),
}

/// What a step or memo has given.
pub enum Finished {
    /// Its value as JSON.
    Value(String),
    /// It has succeeded with a value that is not JSON, for this reason.
    NoJson(String),
    Error(Failure),
}

/// How much is kept of an error that is over a limit.
const SHORT_ERROR: usize = 500;

/// The kinds of error that keep their meaning in the log.
const FAULTS: [(FailureKind, StepFault); 2] =
    [(FailureKind::Retryable, StepFault::Retryable), (FailureKind::OutcomeUnknown, StepFault::OutcomeUnknown)];

impl Replay {
    pub fn start(&mut self, name: &str, work: Work) -> Result<Start, Cause> {
        self.take_name(name)?;
        let done = self.memory.steps.get(name);
        let is_again = work == Work::Step && done.is_some_and(|done| done.result.is_none());
        if done.is_some_and(|done| done.result.is_some() && (work == Work::Step || !self.is_outdated(done, work))) {
            return self.result_of(name, work).map(Start::Reuse);
        }
        // Only a resumable tool runs a step again, since its steps use their idempotency keys.
        if is_again && !self.setting.subject.terms.resumable {
            let message = format!(
                "The step `{name}` of {} was dropped before it finished, so its outcome is unknown. It was not run \
                 again; check whether it took effect.",
                self.setting.subject.terms.item
            );
            return Ok(Start::Reuse(Err(Failure { kind: FailureKind::OutcomeUnknown, ..Failure::new(message) })));
        }
        if let Some(excess) = self.setting.limits.excess(name.len(), self.log_bytes) {
            return Err(Cause::StepOverLimit { step: name.into(), excess });
        }
        if work == Work::Step {
            self.make_final_what_was_handed_over();
            self.note_start(name);
        }
        Ok(Start::Run { is_again })
    }

    /// Whether the memo may have been made from something other than the answers that count now.
    fn is_outdated(&self, memo: &Done, work: Work) -> bool {
        let mut outdated_runs = self.memory.outdated_runs.iter().chain(&self.outdated_from_here);
        // The handler starts after its resolvers. So if a resolver was answered after the handler made this memo, the
        // memo was made from an earlier value of that resolver.
        let predates_a_resolver = work == Work::Memo && memo.run < self.resolved_in;
        !memo.is_final && (predates_a_resolver || outdated_runs.any(|runs| runs.contains(&memo.run)))
    }

    /// Where steps are written only with the round's reply, a start matters only if no finish
    /// follows. Leaving it out halves what later rounds read.
    fn note_start(&mut self, name: &str) {
        let started = CallEvent::StepStarted { name: name.into() };
        if self.setting.writes_as_it_goes {
            self.record(started);
        } else {
            self.memory.apply(started.into()).expect("any step can start");
            self.unrecorded_starts.insert(name.into());
        }
    }

    /// Records what the work has given. Returns that as every round will get it, or what ends the call.
    pub fn finish(&mut self, name: &str, work: Work, finished: Finished) -> Result<Result<String, Failure>, Cause> {
        let excess = |text: &String| self.setting.limits.excess(text.len(), self.log_bytes);
        let lost = |why| (Some(StepFault::ValueLost), Err(Failure::new(why)));
        let (fault, result) = match finished {
            Finished::Value(json) => excess(&json).map_or((None, Ok(json)), lost),
            Finished::NoJson(why) => lost(format!("is not JSON ({why})")),
            Finished::Error(mut failure) => {
                if excess(&failure.message).is_some() && failure.message.len() > SHORT_ERROR {
                    failure.message.replace_range(failure.message.floor_char_boundary(SHORT_ERROR).., "…");
                }
                (FAULTS.into_iter().find(|(kind, _)| *kind == failure.kind).map(|(_, fault)| fault), Err(failure))
            }
        };
        if work != Work::Step {
            self.record(Note::Memo(name.into()));
        } else if result.is_ok() || fault == Some(StepFault::ValueLost) {
            self.note_undo(name);
        }
        self.unrecorded_starts.remove(name);
        let result = result.map_err(|failure| StoredError { code: failure.code.0, message: failure.message });
        self.record(match (fault, result) {
            (Some(fault), Err(error)) => CallEvent::StepFaulted { name: name.into(), fault, error },
            (_, result) => CallEvent::StepFinished { name: name.into(), result },
        });
        self.result_of(name, work)
    }

    /// Records that a step which has succeeded has an undo, so that a replica without the tool's code knows it too.
    fn note_undo(&mut self, step: &str) {
        let subject = self.setting.subject.clone();
        if subject.terms.undo_of(step).is_some() {
            if !self.memory.has_arguments {
                self.record(Note::Arguments(
                    subject.arguments_text(),
                    subject.extras().map(|extras| extras.text().into()),
                ));
            }
            self.record(Note::Undoable(step.into()));
        }
    }

    /// Hands over a recorded result. Work that has succeeded never gives an error, since the handler would take that to
    /// mean that nothing had happened.
    fn result_of(&mut self, name: &str, work: Work) -> Result<Result<String, Failure>, Cause> {
        let Done { result, fault, is_final, .. } = &self.memory.steps[name];
        let result = result.clone().expect("it has finished");
        if let (Some(StepFault::ValueLost), Err(error)) = (fault, &result) {
            return Err(Cause::ValueLost { name: name.into(), why: error.message.clone() });
        }
        if work != Work::Step && !is_final {
            self.handed_over.push(Note::MemoMadeFinal(name.into()).into());
        }
        let kind = FAULTS.into_iter().find(|(_, it)| Some(*it) == *fault).map_or(FailureKind::Plain, |(kind, _)| kind);
        Ok(result.map_err(|error| Failure { kind, ..Failure::new(error.message).code(ErrorCode(error.code)) }))
    }

    /// Frees the name of a step or memo that was dropped midway, since the handler may reach it again in this round.
    pub fn abandon(&mut self, name: &str) {
        self.names.remove(name);
    }
}
