//! When a step or memo runs, and when its recorded result is used.

use super::{Replay, StepResult, memory::Done};
use crate::{
    ending::Cause,
    error::Failure,
    log::format::{CallEvent, Note, StoredError},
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
    Run,
    Reuse(StepResult),
}

impl Replay {
    pub fn start(&mut self, name: &str, work: Work) -> Result<Start, Cause> {
        self.take_name(name)?;
        let done = self.memory.steps.get(name);
        match done.map(|done| (done, &done.result)) {
            Some((done, Some(result))) if work == Work::Step || !self.is_outdated(done, work) => {
                let result = result.clone();
                self.hand_over_memo(name, work);
                return Ok(Start::Reuse(result));
            }
            // The step started and never finished. Only a resumable tool runs it again, since its steps use their
            // idempotency keys.
            Some((_, None)) if work == Work::Step && !self.setting.subject.terms.resumable => {
                return Ok(Start::Reuse(Err(stored(Failure::new(format!(
                    "The step `{name}` of {} was dropped before it finished, so its outcome is unknown. It was not \
                     run again; check whether it took effect.",
                    self.setting.subject.terms.item
                ))))));
            }
            _ => {}
        }
        if let Some(excess) = self.setting.limits.excess(name.len(), self.log_bytes) {
            return Err(Cause::StepOverLimit { step: name.into(), excess });
        }
        if work == Work::Step {
            self.make_final_what_was_handed_over();
            self.note_start(name);
        }
        Ok(Start::Run)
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

    /// Records the result, or an error if the result is too large. Returns what was recorded.
    pub fn finish(&mut self, name: &str, work: Work, result: Result<String, Failure>) -> StepResult {
        let size = result.as_ref().map_or_else(|failure| failure.message.len(), String::len);
        let result = match self.setting.limits.excess(size, self.log_bytes) {
            Some(excess) => Err(Failure::new(format!(
                "`{name}` of {} ran, but its result {excess}.",
                self.setting.subject.terms.item
            ))),
            None => result,
        };
        let result = result.map_err(stored);
        if work != Work::Step {
            self.record(Note::Memo(name.into()));
        }
        self.unrecorded_starts.remove(name);
        self.record(CallEvent::StepFinished { name: name.into(), result: result.clone() });
        self.hand_over_memo(name, work);
        result
    }

    /// Frees the name of a step or memo that was dropped midway, since the handler may reach it again in this round.
    pub fn abandon(&mut self, name: &str) {
        self.names.remove(name);
    }

    fn hand_over_memo(&mut self, name: &str, work: Work) {
        if work != Work::Step && self.memory.steps.get(name).is_some_and(|memo| !memo.is_final) {
            self.handed_over.push(Note::MemoMadeFinal(name.into()).into());
        }
    }
}

fn stored(failure: Failure) -> StoredError {
    StoredError { code: failure.code.0, message: failure.message }
}
